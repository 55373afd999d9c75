# Dolibarr 22 over its REST API. docs/erps.md is the manual.
#   secrets: api_key
#   vars:    company, currency, country; bank_account, payment_type and warehouse are optional
name: dolibarr

auth:
  headers: '{DOLAPIKEY: .secrets.api_key}'
  personal:
    optional: true
    fields: [{secret: api_key, label: Your API key}]

defaults:
  headers: '{DOLAPIENTITY: (.org.vars.company | tostring)}'
  # Many error texts hold SQL, so few are passed on.
  outcomes:
    - when: .reply.status == 400
      is: rejected
      message: .reply.body.error.message | select(test("(is mandatory[A-Za-z ]*|remain to pay .[0-9.]+.)$"))
    - {when: .reply.status == 403, is: rejected, message: '"The Dolibarr user lacks a permission, or a module is switched off."'}
    - when: .reply.status == 404 and .reply.text != ""
      is: rejected
      message: '"Dolibarr has no API at this address. An administrator must check the ERP''s url."'
    - {when: .reply.status == 501, is: rejected, message: '"A module that this tool needs is switched off in Dolibarr."'}

definitions: |
  def money: fixed(6) | sub("0{1,4}$"; "");
  def filled: if . == "" then null else . end;
  # A note is HTML.
  def unmarked:
    gsub("<[^>]*>"; "")
    | gsub("&(?<name>lt|gt|amp|quot|apos|#39);"; .name | translate({lt: "<", gt: ">", amp: "&", quot: "\"", apos: "'", "#39": "'"}));
  # A day is read as the server's midnight, and written as any moment in it. These offsets serve UTC-10 to UTC+13.
  def day: decimal + 13 * 3600 | date;
  def moment: date_epoch + 10.5 * 3600 | floor;

  # The by-id routes return other companies' invoices, so every record is found by a filter.
  def ours: "(t.entity:=:\(.org.vars.company))";
  def with_id(id): "(t.rowid:=:\(id | only("[0-9]+")))";
  def with_ids(ids): "(t.rowid:in:\(ids | unique | map(only("[0-9]+")) | join(",")))";
  # Type 2 is a credit note. Paying one would send money out.
  def our_invoices: "\(ours) and (t.type:!=:2)";
  def our_deals: "\(ours) and (t.usage_opportunity:=:1)";
  def paged: {sortfield: "t.rowid", page: .page.number, limit: .page.size};

  def bank_account: first(.[] | select(.default_rib == "1" and (.iban | filled))) // null;
  def iban: bank_account.iban // "" | ascii_upcase | gsub(" "; "");

  def state: .status | translate({"0": "draft", "1": "posted", "2": "paid", "3": "cancelled"});
  # The plain amounts are in the company's currency, whatever the invoice's is.
  def rate: .multicurrency_tx // 1 | decimal;
  def summary($customers): .socid as $customer | {
    id, number: .ref, state: state, date: (.date | day), customer: $customer,
    customerName: (first($customers[]? | select(.id == $customer) | .name) // null), currency: .multicurrency_code,
    total: (if rate == 1 then .total_ttc else .multicurrency_total_ttc end | money),
    due: (if .status | IN("2", "3") then 0 else (.remaintopay | decimal) * rate end | fixed(2))
  };
  def summary: summary([]);
  def invoice($customers): (rate == 1) as $own | summary($customers) as $summary
    | (if $own then .total_ht else .multicurrency_total_ht end | decimal) as $net
    | $summary + {
        description: (.note_public // "" | unmarked | filled), net: ($net | money), tax: (($summary.total | decimal) - $net | money),
        lines: [.lines[] | {
          product: .fk_product, name: ((.product_label | filled) // .desc), quantity: (.qty | decimal),
          price: (if $own then .subprice else .multicurrency_subprice end | money),
          net: (if $own then .total_ht else .multicurrency_total_ht end | money)
        }]
      };
  # The API fills in nothing from a line's product, and would take any text as a price of zero.
  def priced_lines: INDEX(.steps.products[]; .id) as $products | [
    .args.lines[] | $products[.product] as $product | {
      fk_product: .product, qty: .quantity, subprice: (.price // $product.price | decimal),
      product_type: $product.type, tva_tx: $product.tva_tx, vat_src_code: $product.default_vat_code, fk_unit: $product.fk_unit
    }
  ];
  def payment:
    .call.reference as $ours
    | {
        id: (first(.steps.payments[]? | select(.ref_ext == $ours) | .ref) // null),
        invoice: .args.invoice, amount: (.args.amount | money), currency: .facts.currency
      } + ((.steps.after[0] | values | summary | {state, due}) // {});

  def stage: {"1": "lead", "2": "qualified", "3": "proposal", "4": "proposal", "5": "proposal", "6": "won", "7": "lost"}[.opp_status // "1"];
  def deal($currency): {id, title, customer: .socid, stage: stage, value: ((.opp_amount | filled) // 0 | money), currency: $currency};

x-schemas:
  # The ERP also takes 007 for 7, which would make one record two resources.
  - &id {type: string, pattern: '^[1-9][0-9]{0,8}$'}
  - &text {type: string}
  - &money {type: string, description: 'An exact decimal, such as "19.90".'}
  - &state {type: string, enum: [draft, posted, paid, cancelled]}
  - &stage {type: string, enum: [lead, qualified, proposal, won, lost]}
  - &day {type: string, format: date, description: 'The day to book it on, such as "2030-01-31". The default is today.'}
  - &quantity {type: integer, minimum: 1, maximum: 1000000}
  - &by_id {type: object, properties: {id: *id}, required: [id]}
  - &by_text
    type: object
    properties:
      query: {type: string, maxLength: 100, description: Text to look for. Leave it out to list all.}
  - &product
    type: object
    properties: {id: *text, code: *text, name: *text, price: *money, currency: *text, taxPercent: *text, available: {type: number}}
  - &summary
    type: object
    properties: &summary_fields
      id: *text
      number: *text
      state: *state
      date: *text
      customer: *text
      customerName: *text
      currency: *text
      total: *money
      due: *money
  - &invoice
    type: object
    properties:
      <<: *summary_fields
      description: *text
      net: *money
      tax: *money
      lines:
        type: array
        items: {type: object, properties: {product: *text, name: *text, quantity: {type: number}, price: *money, net: *money}}
  - &deal
    type: object
    properties: {id: *text, title: *text, customer: *text, stage: *stage, value: *money, currency: *text}

x-steps:
  # Some lists answer 404 when they are empty. A 404 that is not JSON is the web server's.
  - &empty_list [{when: .reply.status == 404 and .reply.text == "", is: empty}]
  - &find_contact
    name: contacts
    request: GET /thirdparties
    query: '{sqlfilters: "\(ours) and \(with_id(.args.id))"}'
    outcomes: *empty_list
    require: [{that: '.steps.contacts != []', else: '"There is no such contact. Find its id with searchContacts."'}]
  - &bank_accounts {name: accounts, request: 'GET /thirdparties/{id}/bankaccounts', outcomes: *empty_list}
  - &read_invoice
    request: GET /invoices
    query: '{sqlfilters: "\(our_invoices) and \(with_id(.args.id))"}'
  - &read_paid_invoice
    request: GET /invoices
    query: '{sqlfilters: "\(our_invoices) and \(with_id(.args.invoice))"}'
  - &invoice_exists [{that: '.steps.invoices != []', else: '"There is no such invoice. Find its id with searchInvoices."'}]
  - &name_customers
    name: customers
    when: .steps.invoices != []
    request: GET /thirdparties
    query: '{sqlfilters: with_ids([.steps.invoices[].socid]), properties: "id,name"}'
    outcomes: *empty_list
  - &find_deal
    name: deals
    request: GET /projects
    query: '{sqlfilters: "\(our_deals) and \(with_id(.args.id))"}'
    outcomes: *empty_list
    require: [{that: '.steps.deals != []', else: '"There is no such deal. Find its id with searchDeals."'}]
  - &invoice_facts
    id: {type: string, value: '.steps.invoices[0].id'}
    state: {type: string, value: '.steps.invoices[0] | state'}
    customer: {type: string, value: '.steps.invoices[0].socid'}
    currency: {type: string, value: '.steps.invoices[0] | summary.currency'}
    total: {type: decimal, value: '.steps.invoices[0] | summary.total'}
    date: {type: date, value: '.steps.invoices[0].date | day'}

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers and prospects whose name or email contains some text, ignoring case. Use it to get the id that
      examineContact, searchInvoices and createInvoice take.
    effect: read
    permission: contact.read
    input: *by_text
    output:
      type: object
      properties:
        items: {type: array, items: {type: object, properties: {id: *text, name: *text, email: *text}}}
    searches: {query: [name, email]}
    paging: {style: page}
    steps:
      - name: contacts
        request: GET /thirdparties
        query: |
          paged + {
            properties: "id,name,email",
            sqlfilters: ([
              "\(ours) and (t.client:>:0)",
              if .args.query then "(t.nom:like:'%\(.args.query | sqlfilter)%') or (t.email:like:'%\(.args.query | sqlfilter)%')" else null end
            ] | all_of)
          }
        outcomes: *empty_list
    result: '{items: [.steps.contacts[] | {id, name, email: (.email | filled)}]}'

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one customer's name, email, bank account and currency. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    output: {type: object, properties: {id: *text, name: *text, email: *text, iban: *text, currency: *text}}
    steps: [*find_contact, *bank_accounts]
    result: |
      (.steps.contacts[0] | {id, name, email: (.email | filled)})
      + {iban: (.steps.accounts | iban | filled), currency: ((.steps.contacts[0].multicurrency_code | filled) // .org.vars.currency)}

  changeBankDetails:
    title: Change a contact's bank details
    module: contacts
    description: >-
      Replace the IBAN of a customer's default bank account, or add their first account. Get the id from searchContacts.
    effect: write
    permission: contact.bank
    idempotent: true
    input:
      type: object
      properties:
        id: *id
        iban: {type: string, pattern: '^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$', description: In capitals and without spaces.}
      required: [id, iban]
    output: {type: object, properties: {id: *text, iban: *text}}
    resource: '"contact:" + .args.id'
    lookups:
      - *find_contact
      - <<: *bank_accounts
        require:
          # The list does not tell a bank account from a card.
          - that: .steps.accounts | . == [] or bank_account != null
            else: '"The contact''s default account has no IBAN. A person must change it in Dolibarr."'
    facts:
      customer: {type: string, value: '.steps.contacts[0].id'}
      iban: {type: string, value: .steps.accounts | iban}
    steps:
      - name: changed
        when: .steps.accounts != []
        request: PUT /thirdparties/{id}/bankaccounts/{account}
        path: '{account: (.steps.accounts | bank_account.id)}'
        # The other fields describe the old account.
        body: '{iban: .args.iban, bic: "", bank: "", code_banque: "", code_guichet: "", number: "", cle_rib: ""}'
      - name: added
        when: .steps.accounts == []
        request: POST /thirdparties/{id}/bankaccounts
        body: '{iban: .args.iban, label: "IBAN"}'
    result: '{id: .args.id, iban: .args.iban}'
    recover:
      proves_all: true
      steps: [*bank_accounts]
      result: 'select((.steps.accounts | iban) == .args.iban) | {id: .args.id, iban: .args.iban}'

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find products and services for sale whose code or name contains some text, ignoring case. Each has its price before
      tax. Use it to get the id that createInvoice takes.
    effect: read
    permission: product.read
    input: *by_text
    output: {type: object, properties: {items: {type: array, items: *product}}}
    searches: {query: [code, name]}
    paging: {style: page}
    steps:
      - name: products
        request: GET /products
        query: |
          paged + {
            includestockdata: 1, properties: "id,ref,label,type,price,tva_tx,stock_theorique",
            sqlfilters: ([
              "\(ours) and (t.tosell:=:1)",
              if .args.query then "(t.ref:like:'%\(.args.query | sqlfilter)%') or (t.label:like:'%\(.args.query | sqlfilter)%')" else null end
            ] | all_of)
          }
        outcomes: *empty_list
    result: |
      .org.vars.currency as $currency | {items: [.steps.products[] | {
        id, code: .ref, name: .label, price: (.price | money), currency: $currency, taxPercent: (.tva_tx | money),
        available: (if .type == "0" and .stock_theorique then .stock_theorique | decimal else null end)
      }]}

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: >-
      List sales invoices, oldest first, of one customer, in one state, or all. The total includes tax, and due is what is
      left to pay. The unpaid ones are those in state posted. getInvoice gives the lines.
    effect: read
    permission: invoice.read
    input: {type: object, properties: {customer: *id, state: *state}}
    output: {type: object, properties: {items: {type: array, items: *summary}}}
    searches: {customer: [customer], state: [state]}
    paging: {style: page}
    steps:
      - name: invoices
        request: GET /invoices
        query: |
          paged + {
            sqlfilters: our_invoices, thirdparty_ids: .args.customer,
            status: (.args.state | if . == "posted" then "unpaid" else . end),
            properties: "id,ref,status,date,socid,total_ttc,remaintopay,multicurrency_code,multicurrency_tx,multicurrency_total_ttc"
          }
      - *name_customers
    result: '.steps.customers as $customers | {items: [.steps.invoices[] | summary($customers)]}'

  getInvoice:
    title: Get an invoice
    module: invoicing
    description: >-
      Read one sales invoice with its lines, its state, its total with tax, and what is still due. It takes the id from
      searchInvoices or createInvoice, not the invoice's number.
    effect: read
    permission: invoice.read
    uri: erp://invoices/{id}
    input: *by_id
    output: *invoice
    steps:
      - {<<: *read_invoice, name: invoices, require: *invoice_exists}
      - *name_customers
    result: .steps.customers as $customers | .steps.invoices[0] | invoice($customers)

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft sales invoice for a customer in the company's own country and currency. Prices are before tax, and
      each line gets its product's tax rate. A draft cannot be paid until approveInvoice posts it.
    effect: write
    permission: invoice.create
    destructive: false
    input:
      type: object
      properties:
        customer: *id
        customerName: {type: string, minLength: 1, maxLength: 100, description: 'Part of a name, in place of customer. If several match, the user chooses.'}
        lines:
          type: array
          minItems: 1
          maxItems: 20
          items:
            type: object
            properties:
              product: *id
              quantity: *quantity
              price: {type: string, format: decimal, minimum: 0, description: 'Of one unit, in whole cents. The default is the list price.'}
            required: [product, quantity]
        description: {type: string, maxLength: 500, default: ''}
        date: *day
      required: [customer, lines]
    output: *invoice
    audit: [id]
    creates: '"invoice:" + .result.id'
    searches: {customerName: [name]}
    questions:
      - argument: customer
        uses: [customerName]
        read: searchContacts
        steps:
          - name: matches
            when: .args.customerName
            request: GET /thirdparties
            query: |
              {sqlfilters: "\(ours) and (t.client:>:0) and (t.nom:like:'%\(.args.customerName | sqlfilter)%')", properties: "id,name,email", limit: 26}
            outcomes: *empty_list
        message: '"Which customer is this invoice for?"'
        choices: '[.steps.matches[]? | {value: .id, name, email: (.email | filled)}]'
    lookups:
      - <<: *find_contact
        query: '{sqlfilters: "\(ours) and \(with_id(.args.customer))"}'
      - name: products
        request: GET /products
        query: '{sqlfilters: "\(ours) and (t.tosell:=:1) and \(with_ids([.args.lines[].product]))"}'
        outcomes: *empty_list
        require:
          - that: '[.args.lines[].product] - [.steps.products[].id] == []'
            else: '"A line names no product that is for sale. Find its id with searchProducts."'
          - that: all(.args.lines[].price | values; . == (fixed(2) | decimal))
            else: '"A price must be in whole cents."'
          # Dolibarr's form works out the tax and the exchange rate for these. Its API does not.
          - that: |
              .org.vars.country as $country | .org.vars.currency as $currency | .steps.contacts[0]
              | (.country_code | IN(null, "", $country)) and (.multicurrency_code | IN(null, "", $currency))
            else: '"The customer is in another country or currency. A person must create this invoice in Dolibarr."'
    facts:
      customer: {type: string, value: '.steps.contacts[0].id'}
      currency: {type: string, value: .org.vars.currency}
      net: {type: decimal, value: 'priced_lines | map(.subprice * .qty | fixed(2) | decimal) | add'}
      date: {type: date, value: .args.date // .call.date}
    steps:
      - name: created
        request: POST /invoices
        body: |
          (.steps.contacts[0] | {cond_reglement_id, mode_reglement_id}) + {
            socid: .args.customer, type: 0, date: (.facts.date | moment), note_public: (.args.description | @html),
            ref_ext: .call.reference, lines: (priced_lines | map(.subprice |= tostring))
          } | compact
        outcomes:
          # This text follows a rollback.
          - when: '.reply.status == 500 and .reply.body.error.message == "Internal Server Error: Error creating invoice"'
            is: rejected
            message: '"Dolibarr could not create the invoice. Its log says why."'
      - name: draft
        effect: read
        request: GET /invoices
        query: '{sqlfilters: "\(our_invoices) and \(with_id(.steps.created))"}'
    result: |
      .steps.contacts as $customers
      | (.steps.draft[0] | values | invoice($customers)) // {id: (.steps.created | tostring), state: "draft"}
    recover:
      steps:
        - name: found
          request: GET /invoices
          query: |
            {sqlfilters: "\(our_invoices) and (t.ref_ext:=:'\(.call.reference)')"}
      result: .call.reference as $ours | first(.steps.found[] | select(.ref_ext == $ours)) | invoice([])

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Post a draft invoice: it gets its final number, and can then be paid. An invoice that is already posted or paid is
      left as it is.
    effect: write
    permission: invoice.approve
    input: *by_id
    output: *invoice
    audit: [id, number]
    resource: '"invoice:" + .args.id'
    lookups:
      - {<<: *read_invoice, name: invoices, require: *invoice_exists}
      - *name_customers
    facts: *invoice_facts
    steps:
      # Guards are steps, so that policy sees the state first, and can refuse in the company's own words.
      - <<: *read_invoice
        name: current
        effect: read
        require:
          - that: .steps.current[0] | state != "cancelled"
            else: '"The invoice is cancelled."'
      - name: validated
        request: POST /invoices/{id}/validate
        body: '{idwarehouse: (.org.vars.warehouse? // 0), notrigger: 0}'
        outcomes:
          - {when: .reply.status == 304, is: already_done}
          - when: .reply.status == 500 and (.reply.body.error.message // "" | contains("Error when validating Invoice"))
            is: rejected
            message: '"Dolibarr would not validate the invoice. It may lack lines, or the customer a mandatory detail."'
        leaves: '"the posted invoice"'
        require:
          # Dolibarr cannot lock the version that policy judged.
          - that: .steps.validated == null or (.steps.validated | .remaintopay = 0 | summary.total | decimal) == .facts.total
            else: '"The total changed while the invoice was being approved."'
          # The setting FAC_FORCE_DATE_VALIDATION moves the invoice to today.
          - that: .steps.validated == null or (.steps.validated.date | day) == .facts.date or (.steps.validated.date | decimal | date) == .facts.date
            else: '"Dolibarr booked the invoice on another day than its draft had."'
      - {<<: *read_invoice, name: after, effect: read}
    result: '.steps.customers as $customers | (.steps.after[0] | values | invoice($customers)) // {id: .args.id}'
    recover:
      steps: [{<<: *read_invoice, name: after}]
      result: .facts.total as $total | .steps.after[] | invoice([]) | select((.state | IN("posted", "paid")) and (.total | decimal) == $total)

  sendInvoice:
    unsupported: Dolibarr's REST API cannot send an invoice.

  recordPayment:
    title: Record a payment
    module: payments
    description: >-
      Record money that a customer has paid on one posted invoice in the company's currency. It may be a part of what is
      due, but not more. The result has the payment's reference as its id, and the invoice's new state and amount due.
    effect: write
    permission: payment.record
    destructive: false
    input:
      type: object
      properties:
        invoice: *id
        amount: {type: string, format: decimal, exclusiveMinimum: 0, description: 'Above zero, in whole cents, such as "19.90".'}
        date: *day
      required: [invoice, amount]
    output: {type: object, properties: {id: *text, invoice: *text, amount: *money, currency: *text, state: *state, due: *money}}
    audit: [id]
    resource: '"invoice:" + .args.invoice'
    related: '"contact:" + .facts.customer'
    lookups: [{<<: *read_paid_invoice, name: invoices, require: *invoice_exists}]
    facts:
      <<: *invoice_facts
      date: {type: date, value: .args.date // .call.date}
      due: {type: decimal, value: '.steps.invoices[0] | summary.due'}
    steps:
      # Dolibarr would pay a draft, and round the amount.
      - <<: *read_paid_invoice
        name: current
        effect: read
        require:
          - that: .steps.current[0] | state == "posted"
            else: '"Only a posted invoice can be paid. approveInvoice posts a draft."'
          - that: .facts.currency == .org.vars.currency
            else: '"The invoice is in a foreign currency. A person must record this payment in Dolibarr."'
          - that: .args.amount | . == (fixed(2) | decimal)
            else: '"The amount must be in whole cents."'
      # POST /invoices/{id}/payments would ignore the amount, and pay all that is due.
      - name: paid
        request: POST /invoices/paymentsdistributed
        body: |
          {
            arrayofamounts: {(.args.invoice): {amount: (.args.amount | fixed(2)), multicurrency_amount: ""}},
            datepaye: (.facts.date | moment), paymentid: (.org.vars.payment_type? // 2), accountid: (.org.vars.bank_account? // 0),
            closepaidinvoices: "yes", ref_ext: .call.reference
          }
      - {name: payments, effect: read, request: 'GET /invoices/{invoice}/payments'}
      - {<<: *read_paid_invoice, name: after, effect: read}
    result: payment
    recover:
      steps:
        - {name: payments, request: 'GET /invoices/{invoice}/payments'}
        - {<<: *read_paid_invoice, name: after}
      result: payment | select(.id != null)

  reserveStock:
    unsupported: Dolibarr has no reservations of stock.

  searchDeals:
    title: Search deals
    module: sales
    description: List the sales deals, each with its customer, stage and value. Use it to get the id that moveDeal takes.
    effect: read
    permission: deal.read
    input: {type: object, properties: {}}
    output: {type: object, properties: {items: {type: array, items: *deal}}}
    paging: {style: page}
    steps:
      - name: deals
        request: GET /projects
        query: 'paged + {sqlfilters: our_deals, properties: "id,title,socid,opp_status,opp_amount"}'
        outcomes: *empty_list
    result: '.org.vars.currency as $currency | {items: [.steps.deals[] | deal($currency)]}'

  moveDeal:
    title: Move a deal
    module: sales
    description: Put a sales deal in another stage. Get the id from searchDeals.
    effect: write
    permission: deal.move
    idempotent: true
    input: {type: object, properties: {id: *id, stage: *stage}, required: [id, stage]}
    output: *deal
    resource: '"deal:" + .args.id'
    lookups: [*find_deal]
    facts:
      id: {type: string, value: '.steps.deals[0].id'}
      stage: {type: string, value: '.steps.deals[0] | stage'}
    steps:
      - name: moved
        request: PUT /projects/{id}
        body: |
          .args.stage | {
            opp_status: translate({lead: 1, qualified: 2, proposal: 3, won: 6, lost: 7}),
            opp_percent: translate({lead: 0, qualified: 20, proposal: 40, won: 100, lost: 0})
          }
    result: .org.vars.currency as $currency | .steps.moved | deal($currency)
    recover:
      steps: [*find_deal]
      result: .args.stage as $stage | .org.vars.currency as $currency | .steps.deals[] | deal($currency) | select(.stage == $stage)
