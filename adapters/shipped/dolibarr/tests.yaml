# countersign adapter test adapters/shipped/dolibarr/tests.yaml
# The replies have the shapes of Dolibarr 22.0.4's, cut down to the fields that matter.
vars: {company: 1, currency: EUR, country: ES, bank_account: 3}

x-replies:
  # The date is midnight in Madrid.
  - &draft
    {id: '4', ref: (PROV4), ref_ext: TESTREFERENCE, status: '0', socid: '1', date: 1896044400, note_public: 'Rye &amp; oats',
     multicurrency_code: EUR, multicurrency_tx: '1.00000000', total_ht: '39.98000000', total_ttc: '48.38000000', remaintopay: '48.38',
     lines: [{fk_product: '1', product_label: Widget, qty: '2', subprice: '19.99000000', total_ht: '39.98000000'}]}
  - &posted {<<: *draft, ref: IN3001-0001, status: '1'}
  - &find {request: GET /invoices, query: {sqlfilters: '(t.entity:=:1) and (t.type:!=:2) and (t.rowid:=:4)'}}
  - &is_draft {<<: *find, reply: [*draft]}
  - &is_posted {<<: *find, reply: [*posted]}
  - &name {request: GET /thirdparties, query: {sqlfilters: '(t.rowid:in:1)', properties: 'id,name'}, reply: [{id: '1', name: Bakery}]}
  - &contact
    request: GET /thirdparties
    query: {sqlfilters: '(t.entity:=:1) and (t.rowid:=:1)'}
    reply: [{id: '1', name: Bakery, email: '', country_code: ES, multicurrency_code: '', cond_reglement_id: '2'}]
  - &account {request: GET /thirdparties/1/bankaccounts, reply: [{id: '5', default_rib: '1', iban: es91 2100 0418 4502 0005 1332}]}
  - &product {request: GET /products, reply: [{id: '1', type: '0', price: '19.99000000', tva_tx: '21.0000'}]}
  - &order {customer: '1', lines: [{product: '1', quantity: 2}], description: Rye & oats}
  - &invoice
    {id: '4', number: (PROV4), state: draft, date: '2030-01-31', customer: '1', customerName: Bakery, currency: EUR,
     description: Rye & oats, net: '39.98', tax: '8.40', total: '48.38', due: '48.38',
     lines: [{product: '1', name: Widget, quantity: 2, price: '19.99', net: '39.98'}]}
  - &payments {request: GET /invoices/4/payments, reply: [{ref: PAY-1, ref_ext: ''}, {ref: PAY-2, ref_ext: TESTREFERENCE}]}
  - &part_paid {<<: *find, reply: [{<<: *posted, remaintopay: '38.38'}]}
  - &payment {id: PAY-2, invoice: '4', amount: '10.00', currency: EUR, state: posted, due: '38.38'}
  - &deal {id: '1', title: Ovens, socid: '1', opp_status: '4', opp_amount: '5000.00000000'}

tests:
  - name: a quote stays inside the filter, and an empty list is a 404
    call: searchContacts
    args: {query: O'Brien (IE)}
    requests:
      - request: GET /thirdparties
        headers: {DOLAPIKEY: test-api_key, DOLAPIENTITY: 1}
        query:
          sqlfilters: "((t.entity:=:1) and (t.client:>:0)) and ((t.nom:like:'%O_Brien _IE_%') or (t.email:like:'%O_Brien _IE_%'))"
          properties: id,name,email
          sortfield: t.rowid
          page: 0
          limit: 20
        status: 404
    result: {items: []}

  - call: examineContact
    args: {id: '1'}
    requests: [*contact, *account]
    result: {id: '1', name: Bakery, email: null, iban: ES9121000418450200051332, currency: EUR}

  - name: a first account is added, and found after a lost reply
    call: changeBankDetails
    args: {id: '1', iban: ES9121000418450200051332}
    requests:
      - *contact
      - {request: GET /thirdparties/1/bankaccounts, status: 404}
      - {request: POST /thirdparties/1/bankaccounts, body: {iban: ES9121000418450200051332, label: IBAN}, no_reply: true}
      - *account
    facts: {customer: '1', iban: ''}
    result: {id: '1', iban: ES9121000418450200051332}

  - name: the default account is changed
    call: changeBankDetails
    args: {id: '1', iban: DE89370400440532013000}
    requests: [*contact, *account, {request: PUT /thirdparties/1/bankaccounts/5, reply: {id: '5'}}]

  - call: searchProducts
    requests:
      - request: GET /products
        reply: [{id: '1', ref: W1, label: Widget, type: '0', price: '0.12500000', tva_tx: '21.0000', stock_theorique: 10}]
    result: {items: [{id: '1', code: W1, name: Widget, price: '0.125', currency: EUR, taxPercent: '21.00', available: 10}]}

  - name: a foreign invoice is listed in its own currency
    call: searchInvoices
    args: {state: posted}
    requests:
      - request: GET /invoices
        reply:
          - {<<: *posted, total_ttc: '100', remaintopay: '80', multicurrency_code: USD, multicurrency_tx: '1.25', multicurrency_total_ttc: '125'}
      - *name
    result:
      items:
        - {id: '4', number: IN3001-0001, state: posted, date: '2030-01-31', customer: '1', customerName: Bakery, currency: USD,
           total: '125.00', due: '100.00'}

  - {call: getInvoice, args: {id: '4'}, requests: [*is_draft, *name], result: *invoice}

  - name: the reply to a new invoice is a bare number
    call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - request: POST /invoices
        body:
          {socid: '1', type: 0, date: 1896085800, note_public: 'Rye &amp; oats', ref_ext: TESTREFERENCE, cond_reglement_id: '2',
           lines: [{fk_product: '1', qty: 2, subprice: '19.99000000', product_type: '0', tva_tx: '21.0000'}]}
        reply: 4
      - *is_draft
    facts: {customer: '1', currency: EUR, net: 39.98, date: '2030-01-31'}
    result: *invoice

  - name: an invoice whose reply was lost is found
    call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - {request: POST /invoices, no_reply: true}
      - {request: GET /invoices, query: {sqlfilters: "(t.entity:=:1) and (t.type:!=:2) and (t.ref_ext:=:'TESTREFERENCE')"}, reply: [*draft]}
    result: {<<: *invoice, customerName: null}

  - name: a customer abroad is refused
    call: createInvoice
    vars: {country: FR}
    args: *order
    requests: [*contact, *product]
    refusal: denied
    message: another country

  - name: a second approval is a 304
    call: approveInvoice
    args: {id: '4'}
    requests: [*is_posted, *name, *is_posted, {request: POST /invoices/4/validate, status: 304}, *is_posted]
    unchanged: true

  - name: a total that changed during the approval is reported
    call: approveInvoice
    args: {id: '4'}
    requests: [*is_draft, *name, *is_draft, {request: POST /invoices/4/validate, reply: {<<: *posted, total_ttc: '900'}}]
    refusal: partially_written

  - name: a part payment
    call: recordPayment
    args: &ten {invoice: '4', amount: 10}
    requests:
      - *is_posted
      - *is_posted
      - request: POST /invoices/paymentsdistributed
        body:
          {arrayofamounts: {'4': {amount: '10.00', multicurrency_amount: ''}}, datepaye: 1896085800, paymentid: 2, accountid: 3,
           closepaidinvoices: 'yes', ref_ext: TESTREFERENCE}
        reply: 2
      - *payments
      - *part_paid
    facts: {id: '4', state: posted, customer: '1', currency: EUR, total: 48.38, due: 48.38, date: '2030-01-31'}
    result: *payment

  - name: a payment whose reply was lost is found
    call: recordPayment
    args: *ten
    requests: [*is_posted, *is_posted, {request: POST /invoices/paymentsdistributed, no_reply: true}, *payments, *part_paid]
    result: *payment

  - name: SQL in an error stays out of the message
    call: recordPayment
    args: *ten
    requests:
      - *is_posted
      - *is_posted
      - {request: POST /invoices/paymentsdistributed, status: 400, reply: {error: {message: 'Bad Request: Payment error : INSERT INTO'}}}
    refusal: erp_rejected
    message: The ERP refused the request (HTTP 400).

  - {name: a draft is not paid, call: recordPayment, args: *ten, requests: [*is_draft, *is_draft], refusal: denied, message: Only a posted}

  - name: another company's invoice is not paid
    call: recordPayment
    vars: {company: 2}
    args: *ten
    requests: [{request: GET /invoices, query: {sqlfilters: '(t.entity:=:2) and (t.type:!=:2) and (t.rowid:=:4)'}, reply: []}]
    refusal: denied

  - call: searchDeals
    requests: [{request: GET /projects, reply: [*deal]}]
    result: {items: [{id: '1', title: Ovens, customer: '1', stage: proposal, value: '5000.00', currency: EUR}]}

  - call: moveDeal
    args: {id: '1', stage: won}
    requests:
      - {request: GET /projects, reply: [*deal]}
      - {request: PUT /projects/1, body: {opp_status: 6, opp_percent: 100}, reply: {<<: *deal, opp_status: '6'}}
    result: {id: '1', title: Ovens, customer: '1', stage: won, value: '5000.00', currency: EUR}

  - name: a date that changed during the approval is reported
    call: approveInvoice
    args: {id: '4'}
    requests: [*is_draft, *name, *is_draft, {request: POST /invoices/4/validate, reply: {<<: *posted, date: 1897044400}}]
    refusal: partially_written
    message: another day

  - name: a wrong URL is not a missing contact
    call: examineContact
    args: {id: '1'}
    requests: [{request: GET /thirdparties, status: 404, reply_text: Not Found}]
    refusal: erp_rejected
    message: url
