# The adapter for the sample ERP (`countersign sample-erp`). docs/sample-erp.md describes both.
# It needs the secret api_key, and `vars: {company: 1}` in each organisation.
name: sample

auth:
  headers: '{"X-Api-Key": .secrets.api_key}'

defaults:
  headers: '{"X-Company": (.org.vars.company | tostring)}'
  outcomes:
    - {when: .reply.status == 304, is: already_done}
    # Only a 400 carries a message that is fit for the model. A 500 holds SQL.
    - {when: .reply.status == 400, is: rejected, message: .reply.body.error.message}

definitions: |
  # The ERP's by-id routes ignore X-Company, so each tool checks whose record it has read.
  def ours(record): (record | .company) == (.org.vars.company | tostring);
  def state: .status | translate({"0": "draft", "1": "posted", "2": "paid", "3": "cancelled"});
  def containing: if . == null then null else "%\(like)%" end;
  def summary: {
    id, number, state: state, date: (.date | date), customer, customerName: .customer_name, currency,
    total: (.total | fixed(2)), due: (.due | fixed(2))
  };
  def invoice: summary + {
    description, net: (.net | fixed(2)), tax: (.tax | fixed(2)),
    lines: [.lines[] | {product, name: .label, quantity, price: (.price | fixed(2)), net: (.net | fixed(2))}]
  };
  def deal: {id, title, customer, stage, value: (.value | fixed(2)), currency};
  # The lines of createInvoice, at the prices that policy judges and the ERP receives.
  def priced_lines: .steps.products as $products | [
    .args.lines | to_entries[] | .key as $i | .value
    | {product, quantity, price: ((.price // $products[$i].price) | decimal)}
  ];

x-schemas:
  # The ERP also takes 007 for 7, which would make one record two resources.
  - &id {type: string, pattern: '^[1-9][0-9]{0,17}$'}
  - &text {type: string}
  - &money {type: string, description: 'An exact decimal, such as "19.90".'}
  - &state {type: string, enum: [draft, posted, paid, cancelled]}
  - &stage {type: string, enum: [lead, qualified, proposal, won, lost]}
  - &day {type: string, format: date, description: 'The day to book it on, such as "2030-01-31". The default is today.'}
  - &quantity {type: integer, minimum: 1, maximum: 1000000}
  - &by_id
    type: object
    properties:
      id: *id
    required: [id]
  - &by_text
    type: object
    properties:
      query: {type: string, maxLength: 100, description: Text to look for. Leave it out to list all.}
  - &invoice
    type: object
    properties:
      id: *text
      number: *text
      state: *state
      date: *text
      customer: *text
      customerName: *text
      description: *text
      currency: *text
      net: *money
      tax: *money
      total: *money
      due: *money
      lines:
        type: array
        items:
          type: object
          properties: {product: *text, name: *text, quantity: {type: integer}, price: *money, net: *money}
  - &deal
    type: object
    properties: {id: *text, title: *text, customer: *text, stage: *stage, value: *money, currency: *text}

x-outcomes:
  - &empty_list
    - {when: .reply.status == 404, is: empty}
  # A missing record goes on to fail the same condition as another company's, so nobody can tell them apart.
  - &missing_record
    - {when: .reply.status == 404, is: ok, value: '{}'}

x-invoice:
  - &read_invoice
    name: invoice
    request: GET /invoices/{id}
    outcomes: *missing_record
    require: &our_invoice
      - that: ours(.steps.invoice)
        else: '"There is no such invoice. Find its id with searchInvoices."'
  - &invoice_facts
    id: {type: string, value: .steps.invoice.id}
    state: {type: string, value: .steps.invoice | state}
    customer: {type: string, value: .steps.invoice.customer}
    currency: {type: string, value: .steps.invoice.currency}
    total: {type: decimal, value: .steps.invoice.total | fixed(2) | decimal}
    date: {type: date, value: .steps.invoice.date | date}

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers whose name or email contains some text, ignoring case.
      Use it to get the id that examineContact, searchInvoices and createInvoice take.
    effect: read
    permission: contact.read
    input: *by_text
    searches: {query: [name, email]}
    paging: {style: page}
    steps:
      - name: contacts
        request: GET /contacts
        query: '{filter: (.args.query | containing), page: .page.number, limit: .page.size}'
        outcomes: *empty_list
    result: '{items: [.steps.contacts[] | {id, name, email}]}'
    output:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties: {id: *text, name: *text, email: *text}

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one customer's name, email, bank account and currency. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    steps:
      - name: contact
        request: GET /contacts/{id}
        outcomes: *missing_record
        require: &our_contact
          - that: ours(.steps.contact)
            else: '"There is no such contact. Find its id with searchContacts."'
    result: .steps.contact | {id, name, email, iban, currency}
    output:
      type: object
      properties: {id: *text, name: *text, email: *text, iban: *text, currency: *text}

  changeBankDetails:
    title: Change a contact's bank details
    module: contacts
    description: Replace the bank account that the ERP holds for one customer. Get the id from searchContacts.
    effect: write
    idempotent: true
    permission: contact.bank
    input:
      type: object
      properties:
        id: *id
        iban: {type: string, pattern: '^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$', description: In capitals and without spaces.}
      required: [id, iban]
    resource: '"contact:" + .args.id'
    lookups:
      - name: contact
        request: GET /contacts/{id}
        outcomes: *missing_record
        require: *our_contact
    facts:
      customer: {type: string, value: .steps.contact.id}
      iban: {type: string, value: .steps.contact.iban}
    steps:
      - name: changed
        request: PUT /contacts/{id}
        body: '{iban: .args.iban}'
    result: '{id: .args.id, iban: .args.iban}'
    output:
      type: object
      properties: {id: *text, iban: *text}
    recover:
      steps:
        - name: found
          request: GET /contacts/{id}
      result: .args.iban as $iban | .steps.found | select(.iban == $iban) | {id, iban}

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find products whose code or name contains some text, ignoring case. Each has its price before tax,
      and the units that are available to reserve. Use it to get the id that createInvoice and reserveStock take.
    effect: read
    permission: product.read
    input: *by_text
    searches: {query: [code, name]}
    paging: {style: page}
    steps:
      - name: products
        request: GET /products
        query: '{filter: (.args.query | containing), page: .page.number, limit: .page.size}'
        outcomes: *empty_list
    result: |
      {items: [.steps.products[] | {
        id, code, name, price: (.price | fixed(2)), currency,
        taxPercent: (.tax_percent | fixed(2)), available: (.stock - .reserved)
      }]}
    output:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties:
              id: *text
              code: *text
              name: *text
              price: *money
              currency: *text
              taxPercent: *text
              available: {type: integer}

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: >-
      List sales invoices, oldest first, of one customer, in one state, or all. The total includes tax,
      and due is what is left to pay. The unpaid ones are those in state posted. getInvoice gives the lines.
    effect: read
    permission: invoice.read
    input:
      type: object
      properties:
        customer: *id
        state: *state
    searches: {customer: [customer], state: [state]}
    paging: {style: page}
    steps:
      - name: invoices
        request: GET /invoices
        query: |
          {
            customer: .args.customer, page: .page.number, limit: .page.size,
            status: (.args.state | if . then translate({draft: 0, posted: 1, paid: 2, cancelled: 3}) else null end)
          }
        outcomes: *empty_list
    result: '{items: [.steps.invoices[] | summary]}'
    output:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties:
              id: *text
              number: *text
              state: *state
              date: *text
              customer: *text
              customerName: *text
              currency: *text
              total: *money
              due: *money

  getInvoice:
    title: Get an invoice
    module: invoicing
    description: >-
      Read one sales invoice with its lines, its state, its total with tax, and what is still due.
      It takes the id from searchInvoices or createInvoice, not the invoice's number.
    effect: read
    permission: invoice.read
    uri: erp://invoices/{id}
    input: *by_id
    steps: [*read_invoice]
    result: .steps.invoice | invoice
    output: *invoice

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft sales invoice for one customer. The ERP adds the tax. A draft cannot be sent or paid
      until approveInvoice posts it. Get the ids from searchContacts and searchProducts.
    effect: write
    destructive: false
    permission: invoice.create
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
              price:
                type: string
                format: decimal
                minimum: 0 # a negative line would hide another from policy's net
                description: The price of one unit before tax, in whole cents. The default is the product's own.
            required: [product, quantity]
        description: {type: string, maxLength: 500, default: ''}
        date: *day
      required: [customer, lines]
    creates: '"invoice:" + .result.id'
    searches: {customerName: [name, email]}
    questions:
      - argument: customer
        uses: [customerName]
        read: searchContacts
        steps:
          - name: matches
            when: .args.customerName
            request: GET /contacts
            query: '{filter: (.args.customerName | containing), limit: 26}'
            outcomes: *empty_list
        message: '"Which customer is this invoice for?"'
        choices: '[.steps.matches // [] | .[] | {value: .id, name, email}]'
    lookups:
      - name: contact
        request: GET /contacts/{customer}
        outcomes: *missing_record
        require: *our_contact
      - name: products
        for_each: .args.lines
        request: GET /products/{product}
        path: '{product: .item.product}'
        outcomes: *missing_record
        require:
          - that: '. as $call | all(.steps.products[]; . as $product | $call | ours($product))'
            else: '"A line names no such product. Find its id with searchProducts."'
    facts:
      customer: {type: string, value: .steps.contact.id}
      currency: {type: string, value: .steps.contact.currency}
      net: {type: decimal, value: 'priced_lines | map(.price * .quantity) | add | fixed(2) | decimal'}
      date: {type: date, value: .args.date // .call.date}
    steps:
      - name: created
        request: POST /invoices
        body: |
          {
            customer: .args.customer, description: .args.description, reference: .call.reference,
            date: (.facts.date | date_epoch), lines: (priced_lines | map(.price |= tostring))
          } | compact
      - name: draft
        effect: read
        request: GET /invoices/{id}
        path: '{id: (.steps.created | tostring)}'
    result: 'if .steps.draft then .steps.draft | invoice else {id: (.steps.created | tostring), state: "draft"} end'
    output: *invoice
    audit: [id]
    recover:
      steps:
        - name: found
          request: GET /invoices
          query: '{reference: .call.reference}'
          outcomes: *empty_list
      result: .call.reference as $ours | first(.steps.found[] | select(.reference == $ours)) | invoice

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Post a draft invoice: it gets its final number, and can then be sent and paid. This cannot be taken back.
      An invoice that is already posted or paid is left as it is.
    effect: write
    permission: invoice.approve
    input: *by_id
    resource: '"invoice:" + .args.id'
    lookups: [*read_invoice]
    facts: *invoice_facts
    steps:
      - name: validated
        request: POST /invoices/{id}/validate
      # A second validation answers with no body.
      - name: current
        when: .steps.validated == null
        effect: read
        request: GET /invoices/{id}
    result: '(.steps.validated // .steps.current | if . then invoice else null end) // {id: .args.id}'
    output: *invoice
    audit: [id, number]
    recover:
      steps:
        - name: found
          request: GET /invoices/{id}
      result: .steps.found | invoice | select(.state == "posted" or .state == "paid")

  sendInvoice:
    title: Send an invoice
    module: invoicing
    description: >-
      Email a posted or paid invoice to its customer, at the address that the ERP holds. A sent mail cannot be recalled.
    effect: send
    permission: invoice.send
    input: *by_id
    resource: '"invoice:" + .args.id'
    lookups:
      - *read_invoice
      - name: contact
        request: GET /contacts/{id}
        path: '{id: .steps.invoice.customer}'
    facts:
      <<: *invoice_facts
      recipients: {type: list, of: string, value: '[.steps.contact.email]'}
    steps:
      - name: mail
        request: POST /invoices/{id}/send
        body: '{to: .facts.recipients[0], reference: .call.reference}'
    result: '{id: .args.id, sent: true, queued: false}'
    output:
      type: object
      properties: {id: *text, sent: {type: boolean}, queued: {type: boolean}}
    recover:
      steps:
        - name: found
          request: GET /mails
          query: '{reference: .call.reference}'
          outcomes: *empty_list
      result: '.call.reference as $ours | first(.steps.found[] | select(.reference == $ours)) | {id: .invoice, sent: true, queued: false}'

  recordPayment:
    title: Record a payment
    module: payments
    description: >-
      Record money that a customer has paid on one posted invoice, in the invoice's currency. It may be a part of
      what is due, but not more. The result has the payment's id, and the invoice's new state and amount due.
    effect: write
    destructive: false
    permission: payment.record
    input:
      type: object
      properties:
        invoice: *id
        amount: {type: string, format: decimal, exclusiveMinimum: 0, description: 'Above zero, in whole cents, such as "19.90".'}
        date: *day
      required: [invoice, amount]
    resource: '"invoice:" + .args.invoice'
    related: '"contact:" + .facts.customer'
    lookups:
      - name: invoice
        request: GET /invoices/{invoice}
        outcomes: *missing_record
        require: *our_invoice
    facts:
      <<: *invoice_facts
      date: {type: date, value: .args.date // .call.date}
      due: {type: decimal, value: .steps.invoice.due | fixed(2) | decimal}
    steps:
      # The ERP would pay a draft. This guard is a step, not a look-up, so that policy
      # sees the state first, and can refuse in the company's own words.
      - name: draft
        when: .facts.state == "draft"
        effect: read
        request: GET /invoices/{invoice}
        require:
          - that: 'false'
            else: '"The invoice is a draft. Post it with approveInvoice before recording a payment."'
      - name: payment
        request: POST /payments
        body: '{invoice: .args.invoice, amount: (.args.amount | tostring), date: (.facts.date | date_epoch), reference: .call.reference}'
      - name: after
        effect: read
        request: GET /invoices/{invoice}
    result: |
      {id: (.steps.payment | tostring), invoice: .args.invoice, amount: (.args.amount | fixed(2)), currency: .facts.currency}
      + (.steps.after | if . then summary | {state, due} else {} end)
    output:
      type: object
      properties: {id: *text, invoice: *text, amount: *money, currency: *text, state: *state, due: *money}
    audit: [id]
    recover:
      steps:
        - name: found
          request: GET /payments
          query: '{reference: .call.reference}'
          outcomes: *empty_list
        - name: after
          when: .steps.found != []
          request: GET /invoices/{invoice}
      result: |
        .call.reference as $ours | .steps.after as $invoice | first(.steps.found[] | select(.reference == $ours))
        | {id, invoice, amount: (.amount | fixed(2))} + ($invoice | summary | {currency, state, due})

  reserveStock:
    title: Reserve stock
    module: stock
    description: >-
      Set aside units of one product, so that nobody else can take them. It reserves the whole quantity or nothing.
      searchProducts shows how many are available.
    effect: write
    destructive: false
    permission: stock.reserve
    input:
      type: object
      properties:
        product: *id
        quantity: *quantity
      required: [product, quantity]
    resource: '"product:" + .args.product'
    lookups:
      - name: product
        request: GET /products/{product}
        outcomes: *missing_record
        require:
          - that: ours(.steps.product)
            else: '"There is no such product. Find its id with searchProducts."'
    facts:
      product: {type: string, value: .steps.product.id}
    steps:
      - name: reservation
        request: POST /reservations
        body: '{product: .args.product, quantity: .args.quantity, reference: .call.reference}'
        leaves: '"reservation \(.steps.reservation | fixed(0))"'
        undo:
          - name: cancelled
            request: POST /reservations/{id}/cancel
            path: '{id: (.steps.reservation | tostring)}'
      # With too little stock the ERP answers false, and keeps what it could take.
      - name: assigned
        request: POST /reservations/{id}/assign
        path: '{id: (.steps.reservation | tostring)}'
        undone_by: reservation
        leaves: '"the stock that it holds, which is less than was asked for"'
        require:
          - that: .steps.assigned == true
            else: '"There is not enough stock. searchProducts shows what is available."'
    result: '{id: (.steps.reservation | tostring), product: .args.product, quantity: .args.quantity}'
    output:
      type: object
      properties: {id: *text, product: *text, quantity: {type: integer}}
    audit: [id]
    recover:
      proves_all: true
      steps:
        - name: found
          request: GET /reservations
          query: '{reference: .call.reference}'
          outcomes: *empty_list
      # A reservation that is not whole is no success: it stays unknown until an administrator settles it.
      result: |
        .call.reference as $ours | first(.steps.found[] | select(.reference == $ours and .assigned == .quantity))
        | {id, product, quantity}

  searchDeals:
    title: Search deals
    module: sales
    description: List the sales deals, each with its customer, stage and value. Use it to get the id that moveDeal takes.
    effect: read
    permission: deal.read
    input: {type: object, properties: {}}
    paging: {style: page}
    steps:
      - name: deals
        request: GET /deals
        query: '{page: .page.number, limit: .page.size}'
        outcomes: *empty_list
    result: '{items: [.steps.deals[] | deal]}'
    output:
      type: object
      properties:
        items: {type: array, items: *deal}

  moveDeal:
    title: Move a deal
    module: sales
    description: Put a sales deal in another stage. A won deal cannot be moved again. Get the id from searchDeals.
    effect: write
    idempotent: true
    permission: deal.move
    input:
      type: object
      properties:
        id: *id
        stage: *stage
      required: [id, stage]
    resource: '"deal:" + .args.id'
    lookups:
      - name: deal
        request: GET /deals/{id}
        outcomes: *missing_record
        require:
          - that: ours(.steps.deal)
            else: '"There is no such deal. Find its id with searchDeals."'
    facts:
      id: {type: string, value: .steps.deal.id}
      stage: {type: string, value: .steps.deal.stage}
    steps:
      - name: moved
        request: PUT /deals/{id}
        body: '{stage: .args.stage}'
    result: '(.steps.deal | deal) + {stage: .args.stage}'
    output: *deal
    recover:
      steps:
        - name: found
          request: GET /deals/{id}
      result: .args.stage as $stage | .steps.found | select(.stage == $stage) | deal

skills:
  invoice-a-customer:
    title: Invoice a customer
    description: Bill a customer for products, from finding them to a posted invoice.
    tools: [searchContacts, searchProducts, createInvoice, approveInvoice]
    guide: |
      1. Find the customer with `searchContacts`, and each product with `searchProducts`. If several match, ask the user.
      2. Call `createInvoice`. Leave `price` out unless the user named one. The ERP adds the tax.
      3. Show the user the draft's total. A draft cannot be sent or paid, and costs nothing to leave.
      4. When they agree, call `approveInvoice`. If it needs approval, give the user the link; the proxy then posts it by itself.
  record-a-payment:
    title: Record a payment
    description: Book money that a customer has paid against their invoice.
    tools: [searchInvoices, getInvoice, recordPayment]
    guide: |
      1. Find the invoice with `searchInvoices`. Tools take its `id`, not its number.
      2. Check with `getInvoice` that it is posted, and that the amount is no more than `due`.
      3. Call `recordPayment` once, with the whole amount and a new `idempotency_key`. Never split it to pass a limit.
      4. After `outcome_unknown`, ask `get_call`. Do not send it again with another key.
  review-receivables:
    title: Review what customers owe
    description: List the open invoices, and what is due from each customer.
    tools: [searchInvoices]
    guide: |
      1. Call `searchInvoices`, and follow `nextCursor` until there is none.
      2. Keep the posted invoices, and add up `due` for each customer. Never add two currencies together.
  send-an-invoice:
    title: Send an invoice
    description: Email a posted invoice to its customer.
    tools: [getInvoice, examineContact, sendInvoice]
    guide: |
      1. Check with `getInvoice` that it is posted, and tell the user the address that `examineContact` has.
      2. Call `sendInvoice`. The user confirms on a page, since an email cannot be taken back.
  win-a-deal:
    title: Win a deal
    description: Mark a deal as won, and set its goods aside.
    tools: [searchDeals, moveDeal, searchProducts, reserveStock]
    guide: |
      1. Find the deal with `searchDeals`, and check the stock with `searchProducts`.
      2. Call `reserveStock` for each product. If one is short, tell the user before you go on.
      3. Call `moveDeal` with the stage `won`.
