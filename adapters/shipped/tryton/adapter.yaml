# Tryton 6.0 over JSON-RPC, with the modules account_invoice and stock. docs/tryton.md is the manual.
#   secrets: user, password
#   vars:    database, company; payment_method and warehouse where Tryton has several
name: tryton

definitions: |
  def company: .org.vars.company | tonumber;
  def rpc($method; $params; $context): {id: 1, method: $method, params: [$params[], ($context + {company: company})]};
  def rpc($method; $params): rpc($method; $params; {});

  # Records are found by searching. Reading a missing id gives a permission error.
  def search($method; $domain; $fields): rpc($method; [$domain, 0, null, [["id", "ASC"]], $fields]);
  def search_page($method; $domain; $order; $fields):
    rpc($method; [$domain, .page.offset, .page.size, [["id", $order]], $fields]);
  def containing: "%\(. | like)%";
  def chosen($id): if $id == null then [] else ["id", "=", ($id | tonumber)] end;

  # Tryton would read a JSON number as a float.
  def to_decimal: {__class__: "Decimal", decimal: tostring};
  def to_date: date_parts | {__class__: "date", year, month, day};
  def blank_to_null: if . == "" then null else . end;
  def id_text: if . == null then null else tostring end;

  # The company in the context only sets defaults. This clause is what keeps companies apart.
  def our_invoices: [["company", "=", company], ["type", "=", "out"]];
  def invoice_fields: [
    "number", "state", "party", "invoice_date", "accounting_date", "description", "reference", "currency.code", "currency.digits",
    "currency.rounding", "untaxed_amount", "total_amount", "amount_to_pay", "_timestamp"
  ];
  def find_invoice($clause; $fields): search("model.account.invoice.search_read"; [our_invoices, $clause]; $fields);
  def find_invoice($id): find_invoice(["id", "=", ($id | tonumber)]; invoice_fields);
  # A credit note is an invoice with a negative amount. A search by amount misses an invoice without lines.
  def is_credit_note: any(.net, .total; decimal < 0);
  def without_credit_notes: ["OR", [["untaxed_amount", ">=", 0], ["total_amount", ">=", 0]], ["lines", "=", null]];
  def unposted: .state == "draft" or .state == "validated";
  def booked: .state == "posted" or .state == "paid";
  def summary:
    .["currency."].digits as $digits
    | {
        id: (.id | tostring),
        number,
        state: (if unposted then "draft" else .state end),
        customer: (.party | tostring),
        date: (.invoice_date | date),
        description: (.description | blank_to_null),
        currency: .["currency."].code,
        net: (.untaxed_amount.decimal | fixed($digits)),
        total: (.total_amount.decimal | fixed($digits)),
        due: (.amount_to_pay.decimal | fixed($digits))
      };

  # A draft's stored total may leave out tax. The step "taxed" has Tryton work it out, without saving.
  def draft_ids: [.steps.invoices[] | select(unposted) | .id];
  def invoices:
    ([draft_ids, .steps.taxed // []] | transpose | map({key: (.[0] | tostring), value: .[1][0].total_amount}) | from_entries) as $totals
    | [.steps.invoices[] | if unposted then .total_amount = $totals[.id | tostring] else . end | summary];
  def invoice: invoices[0];

  # Makes a write fail if the invoice has changed since policy judged it.
  def unchanged: .steps.invoices[0] | {_timestamp: {"account.invoice,\(.id | fixed(0))": ._timestamp}};

  # Tryton rounds halves to the even neighbour.
  def round_to($unit):
    (. / $unit) as $exact | ($exact | round) as $up
    | (if $up - $exact == 0.5 and $up % 2 == 1 then $up - 1 else $up end) * $unit;
  # Tryton keeps quantities as floats, which hold 15 digits.
  def is_quantity: . > 0 and . < 1000000000 and . == (fixed(6) | decimal);
  def product_ids: [.args.lines[].product] | unique;
  def new_lines:
    (.steps.products | map({key: (.id | tostring), value: .list_price_uom.decimal}) | from_entries) as $prices
    | ([product_ids, .steps.lineDefaults] | transpose | map({key: .[0], value: .[1][0]}) | from_entries) as $defaults
    | [.args.lines[] | $defaults[.product] as $default | {
        type: "line",
        product: (.product | tonumber),
        quantity,
        unit_price: (.price // $prices[.product] | to_decimal),
        unit: $default.unit,
        account: $default.account,
        taxes: [$default.taxes.add[]?[1].id]
      }];

  def pay_context: .steps.invoices[0].id as $id | {active_model: "account.invoice", active_id: $id, active_ids: [$id]};
  def find_payment:
    search("model.account.move.search_read";
      [["company", "=", company], ["description", "=", .call.reference]]; ["description"]);
  def payment:
    .call.reference as $ours
    | {
        id: (first(.steps.moves[]? | select(.description == $ours) | .id | tostring) // null),
        invoice: .args.invoice,
        amount: (.args.amount | tostring),
        currency: .facts.currency
      } + ((.steps.after[0] | values | summary | {state, due}) // {});

  def reservation($id):
    {id: ($id | tostring), product: .args.product, quantity: (.args.quantity | tostring)};

auth:
  personal:
    optional: true
    fields: [{secret: user, label: User name, visible: true}, {secret: password, label: Password}]
  login:
    body: '{id: 1, method: "common.db.login", params: [.secrets.user, {password: .secrets.password}]}'
    value: '{user: .reply.body.result[0], key: .reply.body.result[1]}'
  headers: |
    ([.secrets.user, (.session.user | tostring), .session.key] | join(":") | @base64) as $token
    | {Authorization: "Session \($token | plain)"}

defaults:
  request: POST /{database}/
  path: '{database: .org.vars.database}'
  value: .reply.body.result
  # Errors come under HTTP 200. These three are raised only inside the transaction, so they prove a rollback.
  # Any other may come after the commit, and may hold a traceback.
  outcomes:
    - when: .reply.body.error[0]? == "UserError"
      is: rejected
      message: .reply.body.error[1][0]
    - when: .reply.body.error[0]? == "UserWarning"
      is: rejected
      message: '"Tryton raised a warning that a person must confirm there: \(.reply.body.error[1][1:] | map(select(. != "")) | join(" "))"'
    - when: .reply.body.error[0]? == "ConcurrencyException"
      is: conflict
    - when: .reply.status == 200 and (.reply.body | type != "object" or (has("result") | not))
      is: unknown

x-schemas:
  # Tryton's own spelling of an id: no sign, space or leading zero.
  - &idPattern '^[1-9][0-9]{0,9}$'
  - &invoiceInput
    type: object
    properties:
      id: {type: string, pattern: *idPattern, description: The invoice's id. This is not its number.}
    required: [id]
  - &invoiceOutput
    type: object
    properties:
      id: {type: string}
      number: {type: string, description: Given when the invoice is posted.}
      state: {type: string, enum: [draft, posted, paid, cancelled]}
      customer: {type: string, description: The contact's id.}
      date: {type: string}
      description: {type: string}
      currency: {type: string}
      net: {type: string, description: Without tax.}
      total: {type: string, description: With tax.}
      due: {type: string, description: Left to pay. Zero unless the invoice is posted.}

x-invoice:
  - &findInvoice
    name: invoices
    body: find_invoice(.args.id)
    require: &invoiceExists
      - that: .steps.invoices != []
        else: '"There is no such invoice."'
      - that: .steps.invoices[0] | summary | is_credit_note | not
        else: &creditNote '"This is a credit note, not an invoice. A person must handle it in Tryton."'
  - &taxDrafts
    name: taxed
    when: draft_ids != []
    body: rpc("model.account.invoice.on_change"; [draft_ids, ["lines"]])
  - &taxDraft
    <<: *taxDrafts
    require: [{that: invoice | is_credit_note | not, else: *creditNote}]
  - &invoiceFacts
    id: {type: string, value: invoice.id}
    state: {type: string, value: invoice.state}
    customer: {type: string, value: invoice.customer}
    currency: {type: string, value: invoice.currency}
    total: {type: decimal, value: invoice.total}
    # The day that it is booked on.
    date: {type: date, value: '(.steps.invoices[0] | .accounting_date // .invoice_date | date) // .call.date'}

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers and other contacts by part of a name or email address, or by their whole code.
      Without a query it lists them all. Use a result's id as the customer of an invoice.
    effect: read
    permission: contact.read
    input:
      type: object
      properties:
        query: {type: string, maxLength: 200, description: Plain text. It has no wildcards.}
    searches: {query: [name, email, code]}
    paging: {style: offset}
    output:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              code: {type: string}
              name: {type: string}
              email: {type: string}
    steps:
      - name: parties
        body: |
          search_page("model.party.party.search_read";
            .args.query | if . == null then [] else [
              "OR",
              ["name", "ilike", containing],
              ["code", "=", .],
              ["contact_mechanisms", "where", [["type", "=", "email"], ["value", "ilike", containing]]]
            ] end;
            "ASC"; ["code", "name", "email"])
    result: '{items: [.steps.parties[] | {id: (.id | tostring), code, name, email: (.email | blank_to_null)}]}'

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one contact with its tax id, email, phone and addresses. searchInvoices gives its invoices.
    effect: read
    permission: contact.read
    input:
      type: object
      properties:
        id: {type: string, pattern: *idPattern, description: The contact's id from searchContacts.}
      required: [id]
    output:
      type: object
      properties:
        id: {type: string}
        code: {type: string}
        name: {type: string}
        email: {type: string}
        phone: {type: string}
        taxId: {type: string}
        addresses:
          type: array
          items:
            type: object
            properties:
              street: {type: string}
              postalCode: {type: string}
              city: {type: string}
              country: {type: string}
    steps:
      - name: parties
        body: |
          search("model.party.party.search_read"; [["id", "=", (.args.id | tonumber)]]; [
            "code", "name", "email", "phone", "tax_identifier.code",
            "addresses.street", "addresses.postal_code", "addresses.city", "addresses.country.code"
          ])
        require:
          - that: .steps.parties != []
            else: '"There is no such contact."'
    result: |
      .steps.parties[0] | {
        id: (.id | tostring),
        code,
        name,
        email: (.email | blank_to_null),
        phone: (.phone | blank_to_null),
        taxId: .["tax_identifier."].code,
        addresses: [.["addresses."][] | {street, postalCode: .postal_code, city, country: .["country."].code}]
      }

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find goods and services by part of a name or code. Without a query it lists them all.
      Use a result's id as the product of an invoice line or a reservation.
    effect: read
    permission: product.read
    input:
      type: object
      properties:
        query: {type: string, maxLength: 200, description: Plain text. It has no wildcards.}
    searches: {query: [name, code]}
    paging: {style: offset}
    output:
      type: object
      properties:
        items:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              code: {type: string}
              name: {type: string}
              type: {type: string, description: Only goods can be reserved.}
              unit: {type: string}
              price: {type: string, description: The list price of one unit without tax.}
    steps:
      - name: products
        body: |
          search_page("model.product.product.search_read";
            .args.query | if . == null then [] else ["OR", ["name", "ilike", containing], ["code", "ilike", containing]] end;
            "ASC"; ["code", "name", "type", "default_uom.name", "list_price_uom"])
    result: |
      {items: [.steps.products[] | {
        id: (.id | tostring), code, name, type, unit: .["default_uom."].name, price: .list_price_uom.decimal
      }]}

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: List customer invoices, newest first. Those in the state "posted" are the ones still to be paid.
    effect: read
    permission: invoice.read
    input:
      type: object
      properties:
        customer: {type: string, pattern: *idPattern, description: The contact's id from searchContacts.}
        state: {type: string, enum: [draft, posted, paid, cancelled]}
    searches: {customer: [customer], state: [state]}
    paging: {style: offset}
    output:
      type: object
      properties:
        items: {type: array, items: *invoiceOutput}
    steps:
      - name: invoices
        body: |
          search_page("model.account.invoice.search_read";
            [
              our_invoices,
              without_credit_notes,
              (.args.customer | values | ["party", "=", tonumber]),
              (.args.state | values | ["state", "in", (if . == "draft" then ["draft", "validated"] else [.] end)])
            ];
            "DESC"; invoice_fields)
      - *taxDrafts
    result: '{items: invoices}'

  getInvoice:
    title: Get an invoice
    module: invoicing
    description: Read one customer invoice with its lines, its total with tax, and what is left to pay.
    effect: read
    permission: invoice.read
    input: *invoiceInput
    output:
      type: object
      properties:
        id: {type: string}
        number: {type: string, description: Given when the invoice is posted.}
        state: {type: string, enum: [draft, posted, paid, cancelled]}
        customer: {type: string, description: The contact's id.}
        date: {type: string}
        description: {type: string}
        currency: {type: string}
        net: {type: string, description: Without tax.}
        total: {type: string, description: With tax.}
        due: {type: string, description: Left to pay. Zero unless the invoice is posted.}
        lines:
          type: array
          items:
            type: object
            properties:
              product: {type: string}
              description: {type: string}
              quantity: {type: string}
              price: {type: string}
              net: {type: string}
    steps:
      - *findInvoice
      - *taxDraft
      - name: lines
        body: |
          rpc("model.account.invoice.line.search_read"; [
            [["invoice", "=", .steps.invoices[0].id], ["type", "=", "line"]], 0, null, null,
            ["product", "description", "quantity", "unit_digits", "unit_price", "amount"]
          ])
    result: |
      invoice + {lines: [.steps.lines[] | .unit_digits as $digits | {
        product: (.product | id_text),
        description: (.description | blank_to_null),
        quantity: (.quantity | fixed($digits)),
        price: .unit_price.decimal,
        net: .amount.decimal
      }]}

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft customer invoice in the company's currency. Tryton supplies the address, payment term,
      accounts and taxes. Nothing is booked, and nothing can be paid, until approveInvoice posts it.
    effect: write
    destructive: false
    permission: invoice.create
    input:
      type: object
      properties:
        customer: {type: string, pattern: *idPattern, description: The contact's id from searchContacts.}
        lines:
          type: array
          minItems: 1
          maxItems: 50
          items:
            type: object
            properties:
              product: {type: string, pattern: *idPattern, description: The product's id from searchProducts.}
              quantity: {type: string, format: decimal, description: Above zero. In the product's unit.}
              price: {type: string, format: decimal, description: For one unit without tax. The default is the list price.}
            required: [product, quantity]
        description: {type: string, maxLength: 200, default: ''}
      required: [customer, lines]
    output: *invoiceOutput
    audit: [id]
    # Tryton's create fills in nothing from the customer or the products. Its form does, by the
    # on_change methods, which only read.
    creates: '"invoice:" + .result.id'
    lookups:
      - name: companies
        body: search("model.company.company.search_read"; [["id", "=", company]]; ["currency.code", "currency.rounding"])
        require:
          - that: .steps.companies != []
            else: '"Tryton has no company with the id in the variable company. An administrator must correct it."'
          - that: all(.args.lines[]; (.quantity | is_quantity) and (.price // 0) >= 0)
            else: '"A quantity must be above zero and below a billion, with at most six decimals. A price cannot be negative."'
      - name: parties
        body: search("model.party.party.search_read"; [["id", "=", (.args.customer | tonumber)]]; ["id"])
        require:
          - that: .steps.parties != []
            else: '"There is no such customer."'
      - name: products
        body: search("model.product.product.search_read"; [["id", "in", (product_ids | map(tonumber))]]; ["list_price_uom"])
        require:
          - that: (.steps.products | length) == (product_ids | length)
            else: '"A line names a product that does not exist."'
          - that: |
              [.steps.products[] | select(.list_price_uom == null) | .id | tostring] as $unpriced
              | all(.args.lines[]; .price != null or (.product | IN($unpriced[]) | not))
            else: '"A product has no list price. Give its line a price."'
      - name: defaults
        body: |
          rpc("model.account.invoice.on_change";
            [{company: company, type: "out", party: .steps.parties[0].id}, ["party", "type"]])
      - name: receivable
        body: |
          rpc("model.account.invoice.on_change_with";
            [{company: company, type: "out", party: .steps.parties[0].id}, ["account"]])
      - name: lineDefaults
        for_each: product_ids
        body: |
          rpc("model.account.invoice.line.on_change";
            [{company: company, invoice_type: "out", party: .steps.parties[0].id, product: (.item | tonumber)}, ["product"]])
      - name: taxes
        body: |
          rpc("model.account.invoice.on_change"; [{
            company: company, type: "out", party: .steps.parties[0].id,
            currency: .steps.companies[0]["currency."].id, lines: new_lines
          }, ["lines"]])
    facts:
      customer: {type: string, value: '.steps.parties[0].id | tostring'}
      currency: {type: string, value: '.steps.companies[0]["currency."].code'}
      net:
        type: decimal
        value: |
          (.steps.companies[0]["currency."].rounding.decimal | decimal) as $unit
          | [new_lines[] | .quantity * (.unit_price.decimal | decimal) | round_to($unit)] | add
      # The draft has no date. Posted now, it would get this one.
      date: {type: date, value: .call.date}
    steps:
      # One request, so the invoice, its lines and its taxes are saved together or not at all.
      - name: created
        body: |
          rpc("model.account.invoice.create"; [[
            (.steps.defaults[0] | {journal, invoice_address, payment_term, party_tax_identifier}) + {
              company: company,
              type: "out",
              party: .steps.parties[0].id,
              account: .steps.receivable.account,
              currency: .steps.companies[0]["currency."].id,
              description: (.args.description | blank_to_null),
              reference: .call.reference,
              lines: [["create", (new_lines | map(.taxes |= [["add", .]]))]],
              taxes: [["create", [
                .steps.taxes[0].taxes.add[]?[1] | {tax, account, description, legal_notice, sequence, base, amount, manual}
              ]]]
            }
          ]])
      - name: after
        effect: read
        body: find_invoice(.steps.created[0])
    result: '(.steps.after[0] | values | summary) // {id: (.steps.created[0] | tostring), state: "draft"}'
    recover:
      steps:
        - name: found
          body: find_invoice(["reference", "=", .call.reference]; invoice_fields)
      result: .call.reference as $ours | first(.steps.found[] | select(.reference == $ours)) | summary

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Post a draft customer invoice: it gets its number and is booked. It can then be paid and sent, but no
      longer changed. This does not email the customer.
    effect: write
    permission: invoice.approve
    input: *invoiceInput
    output: *invoiceOutput
    audit: [number]
    resource: '"invoice:" + .args.id'
    lookups:
      - *findInvoice
      - *taxDraft
      # Tryton's today may differ from the organisation's.
      - name: today
        when: .steps.invoices[0] | .accounting_date == null and .invoice_date == null
        body: rpc("model.ir.date.today"; [])
    facts:
      <<: *invoiceFacts
      date: {type: date, value: '(.steps.invoices[0] | .accounting_date // .invoice_date) // .steps.today | date'}
    steps:
      # Posting needs a session that has never been idle for long. Posting nothing tests that in a read,
      # which signs in again if it must.
      - name: fresh
        effect: read
        body: rpc("model.account.invoice.post"; [[]])
        require:
          # In any other state Tryton does nothing, and answers as it does on success.
          - that: .facts.state == "draft"
            else: '"Only a draft can be approved. This invoice is posted, paid or cancelled already."'
      - name: post
        body: rpc("model.account.invoice.post"; [[.steps.invoices[0].id]]; unchanged)
        leaves: '"a request to post the invoice, which Tryton accepted"'
      - name: after
        effect: read
        body: find_invoice(.args.id)
        require:
          - that: .steps.after[0] | booked
            else: '"Tryton did not post the invoice. It may need another person''s approval there."'
          # The version does not cover a line that was edited without its invoice.
          - that: (.steps.after[0] | summary.total | decimal) == .facts.total
            else: '"Tryton posted the invoice, but its total changed while it was being approved."'
    result: .steps.after[0] | summary
    recover:
      steps:
        - name: found
          body: find_invoice(.args.id)
      result: .facts.total as $total | first(.steps.found[] | select(booked)) | summary | select((.total | decimal) == $total)

  sendInvoice:
    title: Email an invoice
    module: invoicing
    description: >-
      Email a posted or paid invoice to its customer, at the address that Tryton holds, with the printed
      invoice attached. Tryton does not report delivery, so the result is queued, not sent. It cannot be taken back.
    effect: send
    permission: invoice.send
    input: *invoiceInput
    output:
      type: object
      properties:
        id: {type: string}
        sent: {type: boolean}
        queued: {type: boolean}
        email: {type: string, description: The recipient.}
    resource: '"invoice:" + .args.id'
    lookups:
      - *findInvoice
      - *taxDraft
      - name: emails
        body: |
          rpc("model.party.contact_mechanism.search_read";
            [[["party", "=", .steps.invoices[0].party], ["type", "=", "email"]], 0, null, null, ["value", "invoice"]])
        # An address marked for invoices comes first. On SQLite, true is 1.
        value: 'first(.reply.body.result | (.[] | select(.invoice == true or .invoice == 1)), .[0]) | {to: .value}'
    facts:
      <<: *invoiceFacts
      recipients: {type: list, of: string, value: '[.steps.emails.to | blank_to_null | values]'}
    steps:
      - name: reports
        effect: read
        body: search("model.ir.action.report.search_read"; [["report_name", "=", "account.invoice"]]; ["id"])
        require:
          - that: .facts | booked
            else: '"Only a posted or paid invoice can be sent."'
          - that: .facts.recipients != []
            else: '"The customer has no email address in Tryton."'
      - name: mail
        body: |
          .steps.invoices[0] as $invoice
          | rpc("model.ir.email.send"; [
              .steps.emails.to, "", "",
              "Invoice \($invoice.number | @html | plain)",
              "Please find invoice \($invoice.number | @html | plain) attached.<br/>Reference: \(.call.reference)",
              [], ["account.invoice", $invoice.id], [.steps.reports[0].id], []
            ])
        outcomes:
          # Tryton connects to its mail server just before it commits, and rolls back if it cannot.
          - when: .reply.body.error[0]? | strings | test("^.Errno [0-9]+. Connection refused$")
            is: retry
    # Tryton submits the message after it commits, and only logs the mail server's refusal.
    result: '{id: .args.id, sent: false, queued: true, email: .steps.emails.to}'
    recover:
      steps:
        - name: found
          body: |
            search("model.ir.email.search_read"; [
              ["resource", "=", "account.invoice,\(.args.id | fixed(0))"], ["body", "like", (.call.reference | containing)]
            ]; ["body", "recipients"])
      result: |
        .call.reference as $ours | .args.id as $id
        | first(.steps.found[] | select(.body | endswith($ours))) | {id: $id, sent: false, queued: true, email: .recipients}

  recordPayment:
    title: Record a payment
    module: payments
    description: >-
      Book money received against one posted customer invoice, dated today and in the invoice's currency.
      A part payment leaves the invoice posted; paying all that is due makes it paid. More than is due is refused.
    effect: write
    destructive: false
    permission: payment.record
    input:
      type: object
      properties:
        invoice: {type: string, pattern: *idPattern, description: The invoice's id. This is not its number.}
        amount: {type: string, format: decimal, description: Above zero.}
      required: [invoice, amount]
    output:
      type: object
      properties:
        id: {type: string, description: The id of the payment's account move.}
        invoice: {type: string}
        amount: {type: string}
        currency: {type: string}
        state: {type: string, description: The invoice's state afterwards.}
        due: {type: string, description: Left to pay afterwards.}
    audit: [id]
    resource: '"invoice:" + .args.invoice'
    related: '"contact:" + .facts.customer'
    lookups:
      - name: invoices
        body: find_invoice(.args.invoice)
        require: *invoiceExists
      - *taxDraft
    facts:
      <<: *invoiceFacts
      date: {type: date, value: .call.date}
      due: {type: decimal, value: invoice.due}
    steps:
      - name: methods
        effect: read
        body: |
          search("model.account.invoice.payment.method.search_read";
            [["company", "=", company], chosen(.org.vars.payment_method?)]; ["id"])
        require:
          - that: .facts.state == "posted" and .facts.due > 0
            else: '"Only a posted invoice with something left to pay can be paid."'
          # Tryton would round the amount, and book nothing for zero.
          - that: |
              (.steps.invoices[0]["currency."].rounding.decimal | decimal) as $unit
              | .args.amount | . > 0 and . == round_to($unit)
            else: '"The amount must be above zero, with no more decimals than the currency has."'
          - that: .steps.methods | length == 1
            else: '"The company has no payment method, or several. An administrator must name one in the variable payment_method."'
      # This is the request that needs a fresh session. As a read, it signs in again if it must.
      - name: wizard
        effect: read
        body: rpc("wizard.account.invoice.pay.create"; []; pay_context)
      # Straight to the state "pay": "choice" answers a part payment with a form, and books nothing.
      - name: pay
        body: |
          rpc("wizard.account.invoice.pay.execute"; [
            .steps.wizard[0],
            {
              start: {
                amount: (.args.amount | to_decimal),
                currency: .steps.invoices[0]["currency."].id,
                payment_method: .steps.methods[0].id,
                date: (.call.date | to_date),
                description: .call.reference
              },
              ask: {type: "partial"}
            },
            "pay"
          ]; pay_context + unchanged)
        outcomes:
          - when: .reply.body.result.view? != null
            is: unknown
      # The wizard does not say what it booked.
      - name: moves
        effect: read
        body: find_payment
      - name: after
        effect: read
        body: find_invoice(.args.invoice)
    finally:
      - name: closed
        effect: read
        when: .steps.wizard != null
        body: rpc("wizard.account.invoice.pay.delete"; [.steps.wizard[0]])
    result: payment
    recover:
      steps:
        - name: moves
          body: find_payment
        - name: after
          body: find_invoice(.args.invoice)
      result: payment | select(.id != null)

  reserveStock:
    title: Reserve stock
    module: stock
    description: >-
      Set goods aside, as an assigned internal shipment from the warehouse's storage to its output zone.
      It reserves the whole quantity or nothing.
    effect: write
    destructive: false
    permission: stock.reserve
    input:
      type: object
      properties:
        product: {type: string, pattern: *idPattern, description: The product's id from searchProducts.}
        quantity: {type: string, format: decimal, description: Above zero. In the product's unit.}
      required: [product, quantity]
    output:
      type: object
      properties:
        id: {type: string, description: The id of the internal shipment.}
        product: {type: string}
        quantity: {type: string}
    audit: [id]
    resource: '"product:" + .args.product'
    lookups:
      - name: products
        body: |
          search("model.product.product.search_read";
            [["id", "=", (.args.product | tonumber)], ["type", "=", "goods"], ["consumable", "=", false]]; ["default_uom"])
        require:
          - that: .steps.products != []
            else: '"There is no such product, or its stock is not counted."'
          - that: .args.quantity | is_quantity
            else: '"The quantity must be above zero and below a billion, with at most six decimals."'
    facts:
      product: {type: string, value: '.steps.products[0].id | tostring'}
    steps:
      - name: warehouses
        effect: read
        body: |
          search("model.stock.location.search_read";
            [["type", "=", "warehouse"], chosen(.org.vars.warehouse?)]; ["storage_location", "output_location"])
        require:
          - that: .steps.warehouses | length == 1
            else: '"Tryton has no warehouse, or several. An administrator must name one in the variable warehouse."'
      - name: shipment
        body: |
          (.steps.warehouses[0] | {from_location: .storage_location, to_location: .output_location}) as $route
          | rpc("model.stock.shipment.internal.create"; [[$route + {
              company: company,
              reference: .call.reference,
              moves: [["create", [$route + {
                company: company, product: .steps.products[0].id, uom: .steps.products[0].default_uom, quantity: .args.quantity
              }]]]
            }]])
        leaves: '"the internal shipment with the reference \(.call.reference)"'
        # Cancelling frees the stock. The group Stock may not delete a shipment.
        undo:
          - name: cancel
            body: rpc("model.stock.shipment.internal.cancel"; [.steps.shipment])
          - name: cancelled
            effect: read
            body: rpc("model.stock.shipment.internal.read"; [.steps.shipment, ["state"]])
            require:
              - that: .steps.cancelled[0].state == "cancelled"
                else: '"Tryton did not cancel the shipment."'
      - name: waiting
        body: rpc("model.stock.shipment.internal.wait"; [.steps.shipment])
        leaves: '"its request for stock"'
        undone_by: shipment
      # When stock is short this answers false, yet keeps what it found.
      - name: assigned
        body: rpc("model.stock.shipment.internal.assign_try"; [.steps.shipment])
        leaves: '"any stock that was assigned to it"'
        undone_by: shipment
        require:
          - that: .steps.assigned == true
            else: '"There is not enough stock."'
    result: reservation(.steps.shipment[0])
    recover:
      proves_all: true
      steps:
        - name: found
          body: |
            search("model.stock.shipment.internal.search_read";
              [["company", "=", company], ["reference", "=", .call.reference]]; ["reference", "state"])
      result: |
        .call.reference as $ours
        | reservation(first(.steps.found[] | select(.reference == $ours and (.state | IN("assigned", "shipped", "done")))).id)

  changeBankDetails:
    module: contacts
    unsupported: Bank accounts belong to Tryton's module bank, which this adapter does not use.

  searchDeals: &noDeals
    module: sales
    unsupported: Deals belong to Tryton's module sale_opportunity, which this adapter does not use.

  moveDeal: *noDeals

skills:
  invoice-a-customer:
    title: Invoice a customer
    description: Bill a customer for products, from finding them to a posted invoice.
    tools: [searchContacts, searchProducts, createInvoice, approveInvoice]
    guide: |
      1. Find the customer with `searchContacts`, and each product with `searchProducts`. If several match, ask the user.
      2. Call `createInvoice`, with quantities in each product's `unit`. A product without a list price needs a `price`.
      3. Show the user the draft's total, which includes tax. Nothing is booked yet.
      4. When they agree, call `approveInvoice`. If it needs approval, give the user the link; the proxy then posts it by itself.
      5. If Tryton raises a warning, pass its text on. Only a person can confirm it, in Tryton. The same goes for credit notes.
  record-a-payment:
    title: Record a payment
    description: Book money that a customer has paid against their invoice.
    tools: [searchInvoices, recordPayment]
    guide: |
      1. Find the invoice with `searchInvoices` and the state `posted`. Tools take its `id`, not its number.
      2. Check that the amount is in the invoice's currency and no more than `due`. The payment is dated today.
      3. Call `recordPayment` once, with the whole amount and a new `idempotency_key`. Never split it to pass a limit.
      4. After `outcome_unknown`, ask `get_call`. Do not send it again with another key.
  review-receivables:
    title: Review what customers owe
    description: List the open invoices, and what is due from each customer.
    tools: [searchInvoices, examineContact]
    guide: |
      1. Call `searchInvoices` with the state `posted`, and follow `nextCursor` until there is none.
      2. Add up `due` for each `customer` and currency. `examineContact` gives a customer's name.
      3. Tell the user that credit notes are not in these sums.
  send-an-invoice:
    title: Send an invoice
    description: Email a posted invoice to its customer.
    tools: [getInvoice, sendInvoice]
    guide: |
      1. Check with `getInvoice` that it is posted or paid.
      2. Call `sendInvoice`. The user confirms on a page, since an email cannot be taken back.
      3. Tell the user that Tryton accepted the email for the address in `email`. It does not report delivery.
  reserve-stock:
    title: Reserve stock
    description: Set goods aside in the warehouse.
    tools: [searchProducts, reserveStock]
    guide: |
      1. Find the product with `searchProducts`. Only one of the type `goods` can be reserved.
      2. Call `reserveStock`, with the quantity in the product's `unit`. If stock is short, nothing is reserved: tell the user.
