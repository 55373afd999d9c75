# countersign adapter test adapters/shipped/erpnext/tests.yaml
# Written from the source of ERPNext 15.39 and Frappe 15.45. They prove the mapping, not ERPNext.
vars: {company: Acme}

x-replies:
  - &list POST /api/method/frappe.client.get_list
  - &draft
    {name: SINV/1, company: Acme, is_return: 0, docstatus: 0, modified: '2030-01-20 10:00:00.000001', posting_date: '2030-01-20',
     set_posting_time: 0, customer: Bakery, customer_name: The Bakery, currency: EUR, party_account_currency: EUR, debit_to: Debtors - A,
     po_no: TESTREFERENCE, net_total: 39.98, total_taxes_and_charges: 8.4, grand_total: 48.38, rounded_total: 48.0, outstanding_amount: 48.0,
     items: [{item_code: W1, item_name: Widget, qty: 2.0, net_rate: 19.99, net_amount: 39.98}]}
  - &posted {<<: *draft, docstatus: 1}
  - &read GET /api/resource/Sales%20Invoice/SINV%2F1
  - &is_draft {request: *read, reply: {data: *draft}}
  - &is_posted {request: *read, reply: {data: *posted}}
  - &invoice
    {id: SINV/1, number: SINV/1, state: draft, date: '2030-01-20', customer: Bakery, customerName: The Bakery, currency: EUR,
     description: null, net: '39.98', tax: '8.40', total: '48.00', due: '48.00',
     lines: [{product: W1, name: Widget, quantity: 2, price: '19.99', net: '39.98'}]}
  - &contact {request: GET /api/resource/Customer/Bakery, reply: {data: {name: Bakery, customer_name: The Bakery, email_id: pay@example.com}}}
  - &company {request: GET /api/resource/Company/Acme, reply: {data: {default_currency: EUR, default_bank_account: Bank - A}}}
  - &account {request: *list, reply: {message: [{name: Main, iban: ES91 2100 0418 4502 0005 1332, company: null, modified: then}]}}
  - &items {request: *list, reply: {message: [{name: W1, item_name: Widget, stock_uom: Nos}]}}
  - &prices
    request: *list
    reply:
      message:
        - {item_code: W1, uom: Nos, currency: EUR, price_list_rate: 21.0, valid_from: '2029-06-01'}
        - {item_code: W1, uom: Nos, currency: EUR, price_list_rate: 19.99, valid_from: '2029-01-01', customer: Bakery}
        - {item_code: W1, uom: Nos, currency: EUR, price_list_rate: 30.0, valid_from: '2031-01-01'}
        - {item_code: W1, uom: Box, currency: EUR, price_list_rate: 200.0, valid_from: '2030-01-01'}
  - &party {request: GET /api/method/erpnext.accounts.party.get_party_details, reply: {message: {currency: EUR, selling_price_list: Retail}}}
  - &vat [{charge_type: On Net Total, account_head: VAT - A, rate: 21.0}]
  - &order {customer: Bakery, lines: [{product: W1, quantity: 2}]}
  - &bank {request: *list, reply: {message: [{name: Bank - A}]}}
  - &part_paid {request: *read, reply: {data: {<<: *posted, outstanding_amount: 38.0}}}
  - &payment {id: PAY-1, invoice: SINV/1, amount: '10.00', currency: EUR, state: posted, due: '38.00'}
  - &doctype GET /api/method/frappe.desk.form.load.getdoctype
  - &no_workflow {request: *doctype, reply: {docs: [{__workflow_docs: []}]}}
  - &has_workflow
    request: *doctype
    reply:
      docs:
        - __workflow_docs:
            - {doctype: Workflow, states: [{state: Pending, doc_status: '0'}, {state: Rejected, doc_status: '0'}, {state: Approved, doc_status: '1'}]}
            - {doctype: Workflow State, name: Pending}
  - &invoice_workflow {<<: *has_workflow, query: {doctype: Sales Invoice}}
  - &may_approve
    request: POST /api/method/frappe.model.workflow.get_transitions
    body: {doc: &identity '{"doctype":"Sales Invoice","name":"SINV/1"}'}
    reply: {message: [{action: Approve, next_state: Approved}, &reject {action: Reject, next_state: Rejected}]}
  - &apply {request: POST /api/method/frappe.model.workflow.apply_workflow, body: {doc: *identity, action: Approve}}
  - &unremarked {<<: *draft, po_no: ABCDEFGHIJKLMNOPQRSTUVWXYZ}
  - &mail POST /api/method/frappe.core.doctype.communication.email.make
  - &mails GET /api/method/frappe.desk.form.load.get_communications
  - &deal
    {name: OPP-1, company: Acme, title: Ovens, opportunity_from: Customer, party_name: Bakery, status: Open, sales_stage: Needs Analysis,
     opportunity_amount: 5000.0, currency: EUR, modified: then}

tests:
  - call: searchContacts
    args: {query: 100%, limit: 1}
    requests:
      - request: *list
        headers: {Authorization: 'token test-api_key:test-api_secret'}
        body:
          {doctype: Customer, fields: [name, customer_name, email_id], filters: [[disabled, '=', 0]], order_by: name asc,
           or_filters: [[customer_name, like, '%100_%'], [email_id, like, '%100_%']], limit_start: 0, limit_page_length: 1}
        reply: {message: [{name: Rye, customer_name: 100% Rye, email_id: ''}]}
    result: {items: [{id: Rye, name: 100% Rye, email: null}]}
    more: true

  - call: examineContact
    args: {id: Bakery}
    requests: [*contact, *account, *company]
    result: {id: Bakery, name: The Bakery, email: pay@example.com, iban: ES9121000418450200051332, currency: EUR}

  - name: a refusal is taken from its three wrappings, without the traceback
    call: changeBankDetails
    args: {id: Bakery, iban: DE00370400440532013000}
    requests:
      - *contact
      - *account
      - *no_workflow
      - request: PUT /api/resource/Bank%20Account/Main
        body: {iban: DE00370400440532013000, bank_account_no: '', branch_code: '', modified: then}
        status: 417
        reply: {exc_type: ValidationError, exc: '["Traceback"]', _server_messages: '["{\"message\": \"<b>IBAN</b> is not valid\"}"]'}
    facts: {customer: Bakery, iban: ES9121000418450200051332}
    refusal: erp_rejected
    message: IBAN is not valid

  - name: a product has today's general price
    call: searchProducts
    requests:
      - *items
      - *prices
      - {request: *list, reply: {message: [{name: Stores - A}]}}
      - {request: *list, reply: {message: [{item_code: W1, actual_qty: 10.0, reserved_qty: 3.0}]}}
    result: {items: [{id: W1, code: W1, name: Widget, price: '21.00', currency: EUR, available: 7}]}

  - call: searchInvoices
    args: {state: posted}
    requests:
      - request: *list
        body:
          doctype: Sales Invoice
          filters: [[company, '=', Acme], [is_return, '=', 0], [docstatus, '=', 1], [outstanding_amount, '>', 0]]
          fields: [name, docstatus, posting_date, customer, customer_name, currency, conversion_rate, party_account_currency,
                   grand_total, rounded_total, outstanding_amount]
          order_by: creation asc
          limit_start: 0
          limit_page_length: 20
        reply: {message: []}
    result: {items: []}

  - {call: getInvoice, args: {id: SINV/1}, requests: [*is_draft], result: *invoice}

  - {name: another company's invoice, call: getInvoice, vars: {company: Other}, args: {id: SINV/1}, requests: [*is_draft], refusal: denied}

  - name: another spelling of a name
    call: approveInvoice
    args: {id: sinv/1}
    requests: [{request: GET /api/resource/Sales%20Invoice/sinv%2F1, reply: {data: *draft}}]
    refusal: denied

  - name: an invoice gets the customer's price and the default taxes
    call: createInvoice
    args: *order
    requests:
      - *contact
      - *party
      - request: GET /api/method/erpnext.controllers.accounts_controller.get_default_taxes_and_charges
        query: {master_doctype: Sales Taxes and Charges Template, company: Acme}
        reply: {message: {taxes_and_charges: VAT 21, taxes: *vat}}
      - *items
      - *prices
      - request: POST /api/resource/Sales%20Invoice
        body:
          {company: Acme, customer: Bakery, currency: EUR, po_no: TESTREFERENCE, posting_date: '2030-01-31', set_posting_time: 1, remarks: No Remarks,
           selling_price_list: Retail, ignore_pricing_rule: 1, taxes_and_charges: VAT 21, taxes: *vat,
           items: [{item_code: W1, qty: 2, uom: Nos, rate: 19.99, price_list_rate: 19.99}]}
        reply: {data: *draft}
    facts: {customer: Bakery, currency: EUR, net: 39.98, date: '2030-01-31'}
    result: *invoice

  - name: an invoice under a tax rule is found after a lost reply
    call: createInvoice
    args: *order
    requests:
      - *contact
      - {<<: *party, reply: {message: {currency: EUR, taxes_and_charges: Reduced}}}
      - {request: GET /api/method/erpnext.controllers.accounts_controller.get_taxes_and_charges, reply: {message: *vat}}
      - *items
      - *prices
      - {request: POST /api/resource/Sales%20Invoice, no_reply: true}
      - {request: *list, reply: {message: [{name: SINV/1}]}}
      - *is_draft
    result: *invoice

  - name: a draft is submitted, and policy sees the day that it moves to
    call: approveInvoice
    args: {id: SINV/1}
    requests:
      - *is_draft
      - *no_workflow
      - {request: PUT /api/resource/Sales%20Invoice/SINV%2F1, body: {docstatus: 1, modified: '2030-01-20 10:00:00.000001'}, reply: {data: *posted}}
    facts: {id: SINV/1, state: draft, customer: Bakery, currency: EUR, total: 48, date: '2030-01-31'}
    result: {<<: *invoice, state: posted}

  - name: a draft that changed meanwhile
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *no_workflow, {request: PUT /api/resource/Sales%20Invoice/SINV%2F1, status: 417, reply: {exc_type: TimestampMismatchError}}]
    refusal: busy

  - name: a mail whose reply was lost is found
    call: sendInvoice
    args: {id: SINV/1}
    requests:
      - *is_posted
      - *contact
      - request: POST /api/method/frappe.core.doctype.communication.email.make
        body:
          {doctype: Sales Invoice, name: SINV/1, recipients: [pay@example.com], send_email: 1, print_format: Standard,
           subject: Invoice SINV/1, content: &content 'Please find invoice SINV/1 attached.<br>Reference: TESTREFERENCE'}
        no_reply: true
      - {request: GET /api/method/frappe.desk.form.load.get_communications, reply: {message: [{content: *content}]}}
    result: {id: SINV/1, sent: false, queued: true}

  - {name: a draft is not sent, call: sendInvoice, args: {id: SINV/1}, requests: [*is_draft, *contact, *is_draft], refusal: denied}

  - call: recordPayment
    args: &ten {invoice: SINV/1, amount: '10.00'}
    requests:
      - *is_posted
      - *company
      - *bank
      - *no_workflow
      - request: POST /api/resource/Payment%20Entry
        body:
          {docstatus: 1, payment_type: Receive, company: Acme, party_type: Customer, party: Bakery, paid_from: Debtors - A, paid_to: Bank - A,
           paid_amount: 10, received_amount: 10, posting_date: '2030-01-31', reference_date: '2030-01-31', reference_no: TESTREFERENCE,
           references: [{reference_doctype: Sales Invoice, reference_name: SINV/1, allocated_amount: 10}]}
        reply: {data: {name: PAY-1}}
      - *part_paid
    result: *payment

  - name: a payment is found after a 500 that is not from Frappe's handler
    call: recordPayment
    args: *ten
    requests:
      - *is_posted
      - *company
      - *bank
      - *no_workflow
      - {request: POST /api/resource/Payment%20Entry, status: 500, reply_text: Internal Server Error}
      - {request: *list, reply: {message: [{name: PAY-1, reference_no: TESTREFERENCE}]}}
      - *part_paid
    result: *payment

  - {name: a draft is not paid, call: recordPayment, args: *ten, requests: [*is_draft, *company, *bank], refusal: denied, message: Only a posted}

  - call: searchDeals
    requests: [{request: *list, reply: {message: [*deal]}}]
    result: {items: [{id: OPP-1, title: Ovens, customer: Bakery, stage: qualified, value: '5000.00', currency: EUR}]}

  - call: moveDeal
    args: {id: OPP-1, stage: won}
    requests:
      - {request: GET /api/resource/Opportunity/OPP-1, reply: {data: *deal}}
      - *no_workflow
      - {request: PUT /api/resource/Opportunity/OPP-1, body: {status: Converted, modified: then}, reply: {data: {<<: *deal, status: Converted}}}
    result: {id: OPP-1, title: Ovens, customer: Bakery, stage: won, value: '5000.00', currency: EUR}

  - name: a draft under a workflow is submitted by the workflow's action
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *invoice_workflow, *may_approve, *is_draft, {<<: *apply, reply: {message: *posted}}]
    result: {<<: *invoice, state: posted}

  - name: a draft that the workflow does not let this user submit
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *invoice_workflow, {<<: *may_approve, reply: {message: [*reject]}}]
    refusal: denied
    message: approval workflow

  - name: a draft that the workflow rejected
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *invoice_workflow, {<<: *may_approve, reply: {message: []}}]
    refusal: denied
    message: approval workflow

  - name: a draft under a workflow that changed meanwhile
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *invoice_workflow, *may_approve, {request: *read, reply: {data: {<<: *draft, modified: later}}}]
    refusal: denied
    message: changed during this call

  - name: a workflow that submits in the background is reconciled
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, *invoice_workflow, *may_approve, *is_draft, {<<: *apply, reply: {}}, *is_posted]
    result: {<<: *invoice, state: posted}

  - name: nothing is submitted if the workflow cannot be read
    call: approveInvoice
    args: {id: SINV/1}
    requests: [*is_draft, {request: *doctype, reply: {docs: [{name: Sales Invoice}]}}]
    refusal: erp_unavailable

  - name: a payment does not bypass its workflow
    call: recordPayment
    args: *ten
    requests: [*is_posted, *company, *bank, {<<: *has_workflow, query: {doctype: Payment Entry}}]
    refusal: denied
    message: approval workflow

  - name: a bank change does not bypass its workflow
    call: changeBankDetails
    args: &new_iban {id: Bakery, iban: DE00370400440532013000}
    requests: [*contact, *account, {<<: *has_workflow, query: {doctype: Bank Account}}]
    refusal: denied
    message: approval workflow

  - name: a deal does not bypass its workflow
    call: moveDeal
    args: {id: OPP-1, stage: won}
    requests: [{request: GET /api/resource/Opportunity/OPP-1, reply: {data: *deal}}, {<<: *has_workflow, query: {doctype: Opportunity}}]
    refusal: denied
    message: approval workflow

  - name: a company's own bank account is not a customer's
    call: changeBankDetails
    args: *new_iban
    requests:
      - *contact
      - request: *list
        body:
          doctype: Bank Account
          filters: [[party_type, '=', Customer], [party, '=', Bakery], [is_default, '=', 1], [disabled, '=', 0], [is_company_account, '=', 0]]
          fields: [name, iban, company, modified]
          limit_page_length: 0
        reply: {message: []}
    refusal: denied

  - name: an internal customer's bank account is not changed
    call: changeBankDetails
    args: *new_iban
    requests: [{<<: *contact, reply: {data: {name: Bakery, is_internal_customer: 1}}}, *account, *no_workflow]
    refusal: denied
    message: own companies

  - name: a 500 with exc_type was rolled back
    call: recordPayment
    args: *ten
    requests: [*is_posted, *company, *bank, *no_workflow, {request: POST /api/resource/Payment%20Entry, status: 500, reply: {exc_type: TypeError}}]
    refusal: erp_rejected
    message: TypeError

  - name: a deadlock can be retried
    call: recordPayment
    args: *ten
    requests: [*is_posted, *company, *bank, *no_workflow, {request: POST /api/resource/Payment%20Entry, status: 508, reply: {exc_type: QueryDeadlockError}}]
    refusal: erp_unavailable

  - name: a draft without remarks does not get the call's reference as its description
    call: approveInvoice
    args: {id: SINV/1}
    requests:
      - {request: *read, reply: {data: *unremarked}}
      - *no_workflow
      - request: PUT /api/resource/Sales%20Invoice/SINV%2F1
        body: {docstatus: 1, modified: '2030-01-20 10:00:00.000001', remarks: No Remarks}
        reply: {data: {<<: *posted, remarks: No Remarks}}
    result: {<<: *invoice, state: posted}

  - name: remarks that quote a call's reference are no description
    call: getInvoice
    args: {id: SINV/1}
    requests: [{request: *read, reply: {data: {<<: *unremarked, remarks: Against Customer Order ABCDEFGHIJKLMNOPQRSTUVWXYZ}}}]
    result: *invoice

  - name: a queued mail is not sent
    call: sendInvoice
    args: {id: SINV/1}
    requests: [*is_posted, *contact, {request: *mail, reply: {message: {name: COM-1, emails_not_sent_to: ''}}}]
    result: {id: SINV/1, sent: false, queued: true}

  - name: an excluded recipient is an error
    call: sendInvoice
    args: {id: SINV/1}
    requests: [*is_posted, *contact, {request: *mail, reply: {message: {name: COM-1, emails_not_sent_to: pay@example.com}}}]
    refusal: partially_written

  - name: a recovered mail is sent once ERPNext says so
    call: sendInvoice
    args: {id: SINV/1}
    requests: [*is_posted, *contact, {request: *mail, no_reply: true}, {request: *mails, reply: {message: [{content: *content, delivery_status: Sent}]}}]
    result: {id: SINV/1, sent: true, queued: false}

  - name: a recovered mail that failed is no success
    call: sendInvoice
    args: {id: SINV/1}
    requests: [*is_posted, *contact, {request: *mail, no_reply: true}, {request: *mails, reply: {message: [{content: *content, delivery_status: Error}]}}]
    refusal: partially_written

  - name: a wrong URL is not a missing contact
    call: examineContact
    args: {id: Bakery}
    requests: [{request: GET /api/resource/Customer/Bakery, status: 404, reply_text: Not Found}]
    refusal: erp_rejected
    message: url

  - name: a missing contact
    call: examineContact
    args: {id: Bakery}
    requests: [{request: GET /api/resource/Customer/Bakery, status: 404, reply: {exc_type: DoesNotExistError}}]
    refusal: denied
    message: no such contact
