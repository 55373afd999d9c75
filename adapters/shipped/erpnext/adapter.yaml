# ERPNext 15 over Frappe's REST API. docs/erps.md is the manual.
#   secrets: api_key, api_secret
#   vars:    company; price_list, bank_account and print_format are optional
name: erpnext

auth:
  headers: '{Authorization: "token \(.secrets.api_key):\(.secrets.api_secret)"}'
  personal:
    optional: true
    fields: [{secret: api_key, label: Your API key, visible: true}, {secret: api_secret, label: Your API secret}]

defaults:
  # Lists are posted, since a page's filters can outgrow a URL.
  request: POST /api/method/frappe.client.get_list
  value: .reply.body | .message // .data
  outcomes:
    - {when: '.reply.body.exc_type? == "TimestampMismatchError"', is: conflict}
    - {when: '.reply.body.exc_type? | IN("InReadOnlyMode", "SessionStopped", "QueryDeadlockError", "QueryTimeoutError")', is: retry}
    - {when: .reply.status == 403, is: rejected, message: '"The ERPNext user lacks a permission."'}
    # The messages are HTML in JSON in JSON. The field exc holds a traceback.
    - when: .reply.status == 417 or .reply.body.exc_type? == "OutgoingEmailError"
      is: rejected
      message: .reply.body._server_messages | fromjson | last | fromjson | .message | gsub("<[^>]*>"; "")
    # Frappe sets exc_type only in the handler that rolls back. An error in or after the commit has none.
    - when: .reply.status == 500 and (.reply.body.exc_type? | type) == "string"
      is: rejected
      message: '"ERPNext failed with \(.reply.body.exc_type), and rolled the request back. Its Error Log says why."'
    - when: .reply.status == 404 and .reply.body.exc_type? == null
      is: rejected
      message: '"ERPNext has no API at this address. An administrator must check the ERP''s url."'

definitions: |
  def money: fixed(6) | sub("0{1,4}$"; "");
  def filled: if . == "" then null else . end;
  def list($doctype; $filters; $fields): {doctype: $doctype, filters: $filters, fields: $fields, limit_page_length: 0};
  def paged($order): {order_by: $order, limit_start: .page.offset, limit_page_length: .page.size};
  # Frappe doubles a backslash, so a wildcard cannot be escaped.
  def containing($fields): {or_filters: [.args.query | values | "%\(sqlfilter)%" as $pattern | $fields[] | [., "like", $pattern]]};
  def ours: ["company", "=", .org.vars.company];
  def price_list: .org.vars.price_list? // "Standard Selling";
  def iban: .[0].iban // "" | ascii_upcase | gsub(" "; "");

  def prices_of($items; $list): list("Item Price";
    [["item_code", "in", [$items[].name]], ["price_list", "=", $list]];
    ["item_code", "uom", "customer", "batch_no", "valid_from", "valid_upto", "currency", "price_list_rate"]);
  # An item's price for its stock unit: the customer's own before the general one, then the latest.
  def price($prices; $customer; $day): . as $item | [
    $prices[]? | select(.item_code == $item.name and .uom == $item.stock_uom and (.batch_no | filled) == null)
    | select((.customer | IN(null, "", $customer)) and (.valid_from // $day) <= $day and (.valid_upto // $day) >= $day)
  ] | max_by([.customer == $customer and $customer != null, .valid_from]);
  def priced_lines:
    . as $call | INDEX(.steps.products[]; .name) as $items | [
      .args.lines[] | $items[.product] as $item | {
        item_code: .product, qty: .quantity, uom: $item.stock_uom,
        rate: (.price // (
          $item | price($call.steps.prices; $call.args.customer; $call.args.date // $call.call.date)
          | select(.currency == $call.steps.party.currency) | .price_list_rate
        ) // null)
      }
    ];

  # On submission, ERPNext fills empty remarks with "Against Customer Order" and po_no, which holds the call's reference.
  def no_remarks: "No Remarks";
  def has_call_reference: .po_no // "" | test("^[A-Z0-9]{26}$");
  def description:
    .po_no as $reference | has_call_reference as $is_ours | .remarks | filled
    | if . == null or . == no_remarks or ($is_ours and contains($reference)) then null else . end;

  # The active Workflow of the doctype in a reply of getdoctype, or null. A reply that cannot tell is an error.
  def workflow:
    .reply.body.docs[0] | if has("__workflow_docs") then .__workflow_docs else error("the reply has no __workflow_docs") end
    | (first(.[]? | select(.doctype == "Workflow")) | {submitted_states: [.states[] | select((.doc_status | tostring) == "1") | .state]}) // null;
  # The actions that submit the invoice and that its Workflow allows this user now. Frappe applies an action's last transition.
  def submit_actions:
    .steps.workflow.submitted_states as $states
    | [INDEX(.steps.transitions[]?; .action)[] | select(.next_state | IN($states[])) | .action];
  def submitted: .steps.submitted // .steps.applied;

  def state: if .docstatus == 0 then "draft" elif .docstatus == 2 then "cancelled" elif .outstanding_amount > 0 then "posted" else "paid" end;
  def summary: {
    id: .name, number: .name, state: state, date: .posting_date, customer, customerName: .customer_name, currency,
    total: (if (.rounded_total // 0) == 0 then .grand_total else .rounded_total end | money),
    # What is outstanding is kept in the currency of the customer's account.
    due: (
      if .docstatus == 2 then 0
      elif .party_account_currency == .currency then .outstanding_amount
      else .outstanding_amount / .conversion_rate | fixed(2) end | money
    )
  };
  def invoice: summary + {
    description: description, net: (.net_total | money), tax: (.total_taxes_and_charges // 0 | money),
    lines: [.items[] | {product: .item_code, name: .item_name, quantity: .qty, price: (.net_rate | money), net: (.net_amount | money)}]
  };
  def payment($id):
    {id: $id, invoice: .args.invoice, amount: (.args.amount | money), currency: .facts.currency}
    + ((.steps.after | values | summary | {state, due}) // {});

  # The Communication that this call made, if any.
  def recovered_mail: .call.reference as $ours | first(.steps.found[]? | select(.content // "" | contains($ours)));
  def is_sent: .delivery_status | IN("Sent", "Opened", "Read", "Clicked");
  def is_queued: .delivery_status | IN(null, "", "Sending", "Scheduled");

  def stage:
    if .status == "Converted" then "won"
    elif .status | IN("Lost", "Closed") then "lost"
    elif .status == "Quotation" or (.sales_stage | IN("Proposal/Price Quote", "Negotiation/Review")) then "proposal"
    elif .sales_stage | IN(null, "", "Prospecting") then "lead"
    else "qualified" end;
  def deal: {
    id: .name, title, customer: (if .opportunity_from == "Customer" then .party_name else null end),
    stage: stage, value: (.opportunity_amount // 0 | money), currency
  };

x-schemas:
  - &id {type: string, minLength: 1, maxLength: 140, description: 'Spelt exactly as a search gave it.'}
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
    properties: {id: *text, code: *text, name: *text, price: *money, currency: *text, available: {type: number}}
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

# Frappe finds a record under any letter case. Each look-up compares the name, so that one record is one resource.
x-steps:
  # A missing record goes on to fail the same condition as another company's.
  - &missing_record [{when: '.reply.body.exc_type? | IN("PermissionError", "DoesNotExistError")', is: ok, value: '{}'}]
  # Frappe checks a Workflow only when its state field changes, so a plain save or submission would bypass it.
  # Only a System Manager can list Workflows. This is how the form reads them.
  - &read_workflow
    name: workflow
    effect: read
    request: GET /api/method/frappe.desk.form.load.getdoctype
    value: workflow
  - &price_permission
    - when: .reply.status == 403
      is: rejected
      message: &no_price_permission '"The ERPNext user needs read access to Item Price."'
  - &read_company {name: company, request: 'GET /api/resource/Company/{company}', path: '{company: .org.vars.company}'}
  - &read_contact
    name: contact
    request: GET /api/resource/Customer/{id}
    outcomes: *missing_record
    require: [{that: .steps.contact.name == .args.id, else: &no_contact '"There is no such contact. Find its id with searchContacts."'}]
  - &bank_accounts
    name: accounts
    body: |
      list("Bank Account"; [
        ["party_type", "=", "Customer"], ["party", "=", .args.id], ["is_default", "=", 1], ["disabled", "=", 0],
        ["is_company_account", "=", 0]
      ]; ["name", "iban", "company", "modified"])
    value: .org.vars.company as $company | .reply.body.message | map(select(.company | IN(null, "", $company)))
  - &read_invoice
    name: invoice
    request: GET /api/resource/Sales%20Invoice/{id}
    outcomes: *missing_record
    require:
      - that: .steps.invoice.name == .args.id and .steps.invoice.company == .org.vars.company and .steps.invoice.is_return == 0
        else: &no_invoice '"There is no such invoice. Find its id with searchInvoices."'
  - &read_deal
    name: deal
    request: GET /api/resource/Opportunity/{id}
    outcomes: *missing_record
    require:
      - that: .steps.deal.name == .args.id and .steps.deal.company == .org.vars.company
        else: '"There is no such deal. Find its id with searchDeals."'
  - &invoice_facts
    id: {type: string, value: .steps.invoice.name}
    state: {type: string, value: .steps.invoice | state}
    customer: {type: string, value: .steps.invoice.customer}
    currency: {type: string, value: .steps.invoice.currency}
    total: {type: decimal, value: .steps.invoice | summary.total}
    # Submitting moves a draft to today, unless its date is fixed.
    date: {type: date, value: '(.steps.invoice | select(.docstatus > 0 or .set_posting_time == 1) | .posting_date) // .call.date'}

doctor:
  required:
    - name: prices
      body: 'list("Item Price"; []; ["name"]) + {limit_page_length: 1}'
      outcomes: [{when: .reply.status == 403, is: ok, value: 'null'}]
      require: [{that: .steps.prices != null, else: *no_price_permission}]

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers whose name or email contains some text, ignoring case. Use it to get the id that examineContact,
      searchInvoices and createInvoice take.
    effect: read
    permission: contact.read
    input: *by_text
    output:
      type: object
      properties:
        items: {type: array, items: {type: object, properties: {id: *text, name: *text, email: *text}}}
    searches: {query: [name, email]}
    paging: {style: offset}
    steps:
      - name: contacts
        body: |
          list("Customer"; [["disabled", "=", 0]]; ["name", "customer_name", "email_id"])
          + containing(["customer_name", "email_id"]) + paged("name asc")
    result: '{items: [.steps.contacts[] | {id: .name, name: .customer_name, email: (.email_id | filled)}]}'

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one customer's name, email, bank account and currency. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    output: {type: object, properties: {id: *text, name: *text, email: *text, iban: *text, currency: *text}}
    steps: [*read_contact, *bank_accounts, *read_company]
    result: |
      (.steps.contact | {id: .name, name: .customer_name, email: (.email_id | filled)})
      + {iban: (.steps.accounts | iban | filled), currency: ((.steps.contact.default_currency | filled) // .steps.company.default_currency)}

  changeBankDetails:
    title: Change a contact's bank details
    module: contacts
    description: Replace the IBAN of a customer's default bank account. Get the id from searchContacts.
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
      - *read_contact
      - <<: *bank_accounts
        require:
          - that: .steps.accounts != []
            else: '"The customer has no default bank account. A person must add one in ERPNext, which needs its bank."'
    facts:
      customer: {type: string, value: .steps.contact.name}
      iban: {type: string, value: .steps.accounts | iban}
    steps:
      - <<: *read_workflow
        query: '{doctype: "Bank Account"}'
        require:
          - that: .steps.contact.is_internal_customer != 1
            else: '"This customer is one of the site''s own companies. A person must change its bank account in ERPNext."'
          - that: .steps.workflow == null
            else: '"Bank accounts have an approval workflow in ERPNext. A person must make this change there."'
      - name: changed
        request: PUT /api/resource/Bank%20Account/{account}
        path: '{account: .steps.accounts[0].name}'
        body: '{iban: .args.iban, bank_account_no: "", branch_code: "", modified: .steps.accounts[0].modified}'
    result: '{id: .args.id, iban: .args.iban}'
    recover:
      steps: [*bank_accounts]
      result: 'select((.steps.accounts | iban) == .args.iban) | {id: .args.id, iban: .args.iban}'

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find items for sale whose code or name contains some text, ignoring case. Each has its list price, and the units
      that no sales order has claimed. Use it to get the id that createInvoice takes.
    effect: read
    permission: product.read
    input: *by_text
    output: {type: object, properties: {items: {type: array, items: *product}}}
    searches: {query: [code, name]}
    paging: {style: offset}
    steps:
      - name: products
        body: |
          list("Item"; [["disabled", "=", 0], ["is_sales_item", "=", 1], ["has_variants", "=", 0]]; ["name", "item_name", "stock_uom"])
          + containing(["name", "item_name"]) + paged("name asc")
      - name: prices
        when: .steps.products != []
        body: prices_of(.steps.products; price_list)
        outcomes: *price_permission
      - name: warehouses
        when: .steps.products != []
        body: list("Warehouse"; [ours, ["is_group", "=", 0]]; ["name"])
      - name: bins
        when: .steps.warehouses | length > 0
        body: |
          list("Bin"; [["item_code", "in", [.steps.products[].name]], ["warehouse", "in", [.steps.warehouses[].name]]];
            ["item_code", "actual_qty", "reserved_qty"])
    result: |
      . as $call | {items: [.steps.products[] | .name as $id | price($call.steps.prices; null; $call.call.date) as $price | {
        id: $id, code: $id, name: .item_name, price: (($price.price_list_rate | values | money) // null), currency: $price.currency,
        available: ([$call.steps.bins[]? | select(.item_code == $id) | .actual_qty - .reserved_qty] | add)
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
    paging: {style: offset}
    steps:
      - name: invoices
        body: |
          list("Sales Invoice"; [
            ours, ["is_return", "=", 0], (.args.customer | values | ["customer", "=", .]),
            (.args.state | values | translate({
              draft: [["docstatus", "=", 0]], cancelled: [["docstatus", "=", 2]],
              posted: [["docstatus", "=", 1], ["outstanding_amount", ">", 0]], paid: [["docstatus", "=", 1], ["outstanding_amount", "<=", 0]]
            })[])
          ]; [
            "name", "docstatus", "posting_date", "customer", "customer_name", "currency", "conversion_rate",
            "party_account_currency", "grand_total", "rounded_total", "outstanding_amount"
          ]) + paged("creation asc")
    result: '{items: [.steps.invoices[] | summary]}'

  getInvoice:
    title: Get an invoice
    module: invoicing
    description: Read one sales invoice with its lines, its state, its total with tax, and what is still due.
    effect: read
    permission: invoice.read
    uri: erp://invoices/{id}
    input: *by_id
    output: *invoice
    steps: [*read_invoice]
    result: .steps.invoice | invoice

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft sales invoice in the customer's currency. ERPNext adds the tax. A draft cannot be sent or paid until
      approveInvoice posts it. Get the ids from searchContacts and searchProducts.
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
            body: |
              list("Customer"; [["disabled", "=", 0], ["customer_name", "like", "%\(.args.customerName | sqlfilter)%"]];
                ["name", "customer_name", "email_id"]) + {limit_page_length: 26}
        message: '"Which customer is this invoice for?"'
        choices: '[.steps.matches[]? | {value: .name, name: .customer_name, email: (.email_id | filled)}]'
    lookups:
      - name: contact
        request: GET /api/resource/Customer/{customer}
        outcomes: *missing_record
        require: [{that: .steps.contact.name == .args.customer, else: *no_contact}]
      # An invoice that is made through the API gets no tax rows. These are the reads by which ERPNext's form finds them.
      - name: party
        request: GET /api/method/erpnext.accounts.party.get_party_details
        query: |
          {
            party_type: "Customer", party: .args.customer, company: .org.vars.company, doctype: "Sales Invoice",
            posting_date: (.args.date // .call.date), price_list: price_list
          }
      - name: ruleTaxes
        when: .steps.party.taxes_and_charges | filled
        request: GET /api/method/erpnext.controllers.accounts_controller.get_taxes_and_charges
        query: '{master_doctype: "Sales Taxes and Charges Template", master_name: .steps.party.taxes_and_charges}'
      - name: defaultTaxes
        when: .steps.party.taxes_and_charges | filled | not
        request: GET /api/method/erpnext.controllers.accounts_controller.get_default_taxes_and_charges
        query: '{master_doctype: "Sales Taxes and Charges Template", company: .org.vars.company}'
      - name: products
        body: list("Item"; [["name", "in", ([.args.lines[].product] | unique)]]; ["name", "stock_uom"])
        require:
          - that: '[.args.lines[].product] - [.steps.products[].name] == []'
            else: '"A line names no such product. Find its id with searchProducts."'
      - name: prices
        body: prices_of(.steps.products; .steps.party.selling_price_list // price_list)
        outcomes: *price_permission
        require:
          - that: all(priced_lines[].rate; . != null and . == (fixed(2) | decimal))
            else: '"Give each line a price in whole cents, unless its product has such a list price in the customer''s currency."'
    facts:
      customer: {type: string, value: .steps.contact.name}
      currency: {type: string, value: .steps.party.currency}
      net: {type: decimal, value: 'priced_lines | map(.rate * .qty) | add'}
      date: {type: date, value: .args.date // .call.date}
    steps:
      # Any field of the body is saved, docstatus too, so each is named here.
      - name: created
        request: POST /api/resource/Sales%20Invoice
        body: |
          {
            company: .org.vars.company, customer: .args.customer, currency: .facts.currency, po_no: .call.reference,
            posting_date: .facts.date, set_posting_time: 1, remarks: ((.args.description | filled) // no_remarks),
            selling_price_list: (.steps.party.selling_price_list // price_list),
            # A pricing rule would replace a rate, and the list price would replace a rate of zero.
            ignore_pricing_rule: 1, items: (priced_lines | map(.price_list_rate = .rate)),
            taxes_and_charges: ((.steps.party.taxes_and_charges | filled) // .steps.defaultTaxes.taxes_and_charges),
            taxes: (.steps.ruleTaxes // .steps.defaultTaxes.taxes)
          } | compact
    result: .steps.created | invoice
    recover:
      steps:
        - name: found
          body: list("Sales Invoice"; [ours, ["po_no", "=", .call.reference]]; ["name"])
        - name: invoice
          when: .steps.found != []
          request: GET /api/resource/Sales%20Invoice/{name}
          path: '{name: .steps.found[0].name}'
      result: select(.steps.invoice.po_no == .call.reference) | .steps.invoice | invoice

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Submit a draft invoice: it is booked, and can then be sent and paid, but no longer changed. If the company has an
      approval workflow in ERPNext, the draft must be at a step from which this user may submit it.
    effect: write
    permission: invoice.approve
    input: *by_id
    output: *invoice
    audit: [id, number]
    resource: '"invoice:" + .args.id'
    lookups: [*read_invoice]
    facts: *invoice_facts
    steps:
      # Guards are steps, so that policy sees the state first, and can refuse in the company's own words.
      - name: guard
        when: .facts.state != "draft"
        effect: read
        request: GET /api/resource/Sales%20Invoice/{id}
        require: [{that: 'false', else: '"Only a draft can be approved. This invoice is posted, paid or cancelled already."'}]
      - {<<: *read_workflow, query: '{doctype: "Sales Invoice"}'}
      - name: transitions
        when: .steps.workflow != null
        effect: read
        request: POST /api/method/frappe.model.workflow.get_transitions
        body: '{doc: ({doctype: "Sales Invoice", name: .args.id} | tojson)}'
        require:
          - that: submit_actions | length == 1
            else: '"The company''s approval workflow in ERPNext does not offer this user exactly one action that submits the invoice. A person must approve it there."'
      # apply_workflow takes no version, so compare it just before. It also takes no remarks.
      - name: current
        when: .steps.workflow != null
        effect: read
        request: GET /api/resource/Sales%20Invoice/{id}
        require:
          - that: .steps.current.modified == .steps.invoice.modified
            else: '"The invoice changed during this call. Read it again before you approve it."'
          - that: .steps.current | (.remarks | filled) != null or (has_call_reference | not)
            else: '"ERPNext would describe this invoice by an internal reference. A person must fill in its Remarks there first."'
      - name: applied
        when: .steps.workflow != null
        request: POST /api/method/frappe.model.workflow.apply_workflow
        body: '{doc: ({doctype: "Sales Invoice", name: .args.id} | tojson), action: submit_actions[0]}'
        outcomes:
          # A doctype that is submitted in the background returns no document.
          - {when: '.reply.status == 200 and .reply.body.message.docstatus? != 1', is: unknown}
        leaves: '"the submitted invoice"'
        require:
          - that: .facts as $facts | .steps.applied | summary | (.total | decimal) == $facts.total and .currency == $facts.currency and .customer == $facts.customer
            else: '"The total, currency or customer changed while the invoice was being approved."'
      # With modified, Frappe refuses an invoice that has changed since policy judged it.
      - name: submitted
        when: .steps.workflow == null
        request: PUT /api/resource/Sales%20Invoice/{id}
        body: '.steps.invoice | {docstatus: 1, modified} + (if (.remarks | filled) == null and has_call_reference then {remarks: no_remarks} else {} end)'
        leaves: '"the submitted invoice"'
        require:
          - that: (.steps.submitted | summary.total | decimal) == .facts.total
            else: '"ERPNext worked out another total as it submitted the invoice."'
    result: submitted | invoice
    recover:
      proves_all: true # only one of the two writes runs
      steps: [*read_invoice]
      result: .facts.total as $total | .steps.invoice | select(.docstatus == 1) | invoice | select((.total | decimal) == $total)

  sendInvoice:
    title: Send an invoice
    module: invoicing
    description: >-
      Email a posted or paid invoice to its contact, or else to its customer, at the address that ERPNext holds. ERPNext
      queues the mail and sends it later, so the result is queued, not sent. It cannot be recalled.
    effect: send
    permission: invoice.send
    input: *by_id
    output: {type: object, properties: {id: *text, sent: {type: boolean}, queued: {type: boolean}}}
    resource: '"invoice:" + .args.id'
    lookups:
      - *read_invoice
      - {name: contact, request: 'GET /api/resource/Customer/{customer}', path: '{customer: .steps.invoice.customer}'}
    facts:
      <<: *invoice_facts
      recipients:
        type: list
        of: string
        value: '[(.steps.invoice.contact_email | filled) // .steps.contact.email_id // "" | scan("[^,;\\s<>]+@[^,;\\s<>]+")]'
    steps:
      - name: guard
        when: .facts | (.state | IN("posted", "paid") | not) or .recipients == []
        effect: read
        request: GET /api/resource/Sales%20Invoice/{id}
        require: [{that: 'false', else: '"Only a posted or paid invoice can be sent, and its customer needs an email address."'}]
      - name: mail
        request: POST /api/method/frappe.core.doctype.communication.email.make
        body: |
          {
            doctype: "Sales Invoice", name: .args.id, recipients: .facts.recipients, send_email: 1,
            print_format: (.org.vars.print_format? // "Standard"), subject: "Invoice \(.args.id | plain)",
            content: "Please find invoice \(.args.id | @html | plain) attached.<br>Reference: \(.call.reference)"
          }
        leaves: '"the mail, which may still go to other recipients"'
        require:
          - that: .steps.mail.emails_not_sent_to == ""
            else: '"ERPNext excluded a recipient from the mail."'
    result: '{id: .args.id, sent: false, queued: true}'
    recover:
      steps:
        # A list of Communication leaves out the mail of accounts that are not the user's.
        - name: found
          request: GET /api/method/frappe.desk.form.load.get_communications
          query: '{doctype: "Sales Invoice", name: .args.id, limit: 100}'
      result: '.args.id as $id | recovered_mail | {id: $id, sent: is_sent, queued: is_queued}'
      require: [{that: recovered_mail | is_sent or is_queued, else: '"ERPNext recorded the mail, but could not send it."'}]

  recordPayment:
    title: Record a payment
    module: payments
    description: >-
      Record money that a customer has paid on one posted invoice in the company's currency. It may be a part of what is
      due, but not more. The result has the payment's id, and the invoice's new state and amount due.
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
    lookups:
      - name: invoice
        request: GET /api/resource/Sales%20Invoice/{invoice}
        outcomes: *missing_record
        require:
          - that: .steps.invoice.name == .args.invoice and .steps.invoice.company == .org.vars.company and .steps.invoice.is_return == 0
            else: *no_invoice
      - *read_company
    facts:
      <<: *invoice_facts
      date: {type: date, value: .args.date // .call.date}
      due: {type: decimal, value: .steps.invoice | summary.due}
    steps:
      - name: accounts
        effect: read
        body: |
          list("Account"; [
            ours, ["name", "=", .org.vars.bank_account? // .steps.company.default_bank_account // ""],
            ["account_currency", "=", .steps.company.default_currency]
          ]; ["name"])
        require:
          - that: .facts.state == "posted"
            else: '"Only a posted invoice can be paid. approveInvoice posts a draft."'
          - that: '[.facts.currency, .steps.invoice.party_account_currency, .steps.company.default_currency] | unique | length == 1'
            else: '"The invoice is in a foreign currency. A person must record this payment in ERPNext."'
          - that: .args.amount == (.args.amount | fixed(2) | decimal) and .args.amount <= .facts.due
            else: '"The amount must be in whole cents, and no more than is due."'
          - that: .steps.accounts | length == 1
            else: '"An administrator must name a bank account in the company''s currency in the variable bank_account."'
      - <<: *read_workflow
        query: '{doctype: "Payment Entry"}'
        require:
          - that: .steps.workflow == null
            else: '"Payments have an approval workflow in ERPNext. A person must record this payment there."'
      # One request saves and submits it. ERPNext's own get_payment_entry would take an early payment discount off the amount.
      - name: payment
        request: POST /api/resource/Payment%20Entry
        body: |
          {
            docstatus: 1, payment_type: "Receive", company: .org.vars.company, party_type: "Customer", party: .facts.customer,
            paid_from: .steps.invoice.debit_to, paid_to: .steps.accounts[0].name,
            paid_amount: .args.amount, received_amount: .args.amount,
            posting_date: .facts.date, reference_date: .facts.date, reference_no: .call.reference,
            references: [{reference_doctype: "Sales Invoice", reference_name: .args.invoice, allocated_amount: .args.amount}]
          }
      - {name: after, effect: read, request: 'GET /api/resource/Sales%20Invoice/{invoice}'}
    result: payment(.steps.payment.name)
    recover:
      steps:
        - name: found
          body: list("Payment Entry"; [ours, ["docstatus", "=", 1], ["reference_no", "=", .call.reference]]; ["name", "reference_no"])
        - {name: after, when: '.steps.found != []', request: 'GET /api/resource/Sales%20Invoice/{invoice}'}
      result: .call.reference as $ours | payment(first(.steps.found[] | select(.reference_no == $ours)).name)

  reserveStock:
    unsupported: ERPNext reserves stock only for a line of a sales order.

  searchDeals:
    title: Search deals
    module: sales
    description: List the sales deals, each with its customer, stage and value. Use it to get the id that moveDeal takes.
    effect: read
    permission: deal.read
    input: {type: object, properties: {}}
    output: {type: object, properties: {items: {type: array, items: *deal}}}
    paging: {style: offset}
    steps:
      - name: deals
        body: |
          list("Opportunity"; [ours];
            ["name", "title", "opportunity_from", "party_name", "status", "sales_stage", "opportunity_amount", "currency"])
          + paged("creation asc")
    result: '{items: [.steps.deals[] | deal]}'

  moveDeal:
    title: Move a deal
    module: sales
    description: Put a sales deal in another stage, unless it has an open quotation. Get the id from searchDeals.
    effect: write
    permission: deal.move
    idempotent: true
    input: {type: object, properties: {id: *id, stage: *stage}, required: [id, stage]}
    output: *deal
    resource: '"deal:" + .args.id'
    lookups: [*read_deal]
    facts:
      id: {type: string, value: .steps.deal.name}
      stage: {type: string, value: .steps.deal | stage}
    steps:
      - name: guard
        when: .steps.deal.status == "Quotation"
        effect: read
        request: GET /api/resource/Opportunity/{id}
        require: [{that: 'false', else: '"The deal has an open quotation, and is won or lost with it."'}]
      - <<: *read_workflow
        query: '{doctype: "Opportunity"}'
        require:
          - that: .steps.workflow == null
            else: '"Deals have an approval workflow in ERPNext. A person must move this deal there."'
      - name: moved
        request: PUT /api/resource/Opportunity/{id}
        body: |
          {modified: .steps.deal.modified} + (.args.stage | translate({
            lead: {status: "Open", sales_stage: "Prospecting"}, qualified: {status: "Open", sales_stage: "Qualification"},
            proposal: {status: "Open", sales_stage: "Proposal/Price Quote"}, won: {status: "Converted"}, lost: {status: "Lost"}
          }))
    result: .steps.moved | deal
    recover:
      steps: [*read_deal]
      result: .args.stage as $stage | .steps.deal | deal | select(.stage == $stage)
