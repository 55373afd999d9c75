# Odoo 19 over JSON-2. docs/odoo.md is the manual.
#   secrets: api_key
#   vars:    company; database, journal, operation_type and stages are optional
name: odoo

auth:
  headers: '{Authorization: "bearer \(.secrets.api_key)"}'
  personal:
    optional: true
    fields: [{secret: api_key, label: Your API key}]

defaults:
  headers: '{"X-Odoo-Database": .org.vars.database?}'
  envelope: '.body + {context: ((.body.context // {}) + {allowed_company_ids: [company]})}'
  value: .reply.body | if type == "object" and has("records") then .records else . end
  # The field debug holds a traceback, and an AccessError names the records that it hides.
  outcomes:
    - when: .reply.body.name? | IN("odoo.exceptions.UserError", "odoo.exceptions.ValidationError")
      is: rejected
      message: .reply.body.message
    - when: .reply.body.name? == "odoo.exceptions.RedirectWarning"
      is: rejected
      message: .reply.body.arguments[0]
    - {when: .reply.status == 403, is: rejected, message: '"The Odoo user lacks a right, or is not in this company."'}
    - {when: .reply.status == 404, is: rejected, message: '"Odoo lacks this record, this database, or the app that this tool needs."'}
    - {when: .reply.status == 409, is: conflict}
    # Odoo 18 has no JSON-2, and redirects these paths.
    - when: .reply.status == 303
      is: unknown
      message: '"Odoo redirected the request (HTTP 303), as Odoo 18 does. This adapter needs the JSON-2 API of Odoo 19 or later."'

definitions: |
  # Amounts are floats, such as 48.380000000000003, and an empty field is false.
  def money: fixed(6) | sub("0{1,4}$"; "");
  def filled: if . == false or . == "" then null else . end;
  def id_text: if . then tostring else null end;
  def company: .org.vars.company | tonumber;
  def ours: ["company_id", "=", company];
  def ours_or_shared: ["company_id", "in", [company, false]];
  def with_id(id): ["id", "=", (id | tonumber)];
  # The operator ilike adds its own % at each end.
  def containing($a; $b): .args.query | values | like as $text | "|", [$a, "ilike", $text], [$b, "ilike", $text];

  # web_search_read and web_save also read related records, in the same transaction.
  def specification: map(if type == "string" then {(.): {}} else map_values({fields: specification}) end) | add;
  def search($domain; $fields): {domain: $domain, specification: ($fields | specification)};
  def save($ids; $values; $fields): {ids: $ids, vals: ($values | compact), specification: ($fields | specification)};
  def paged: {order: "id", offset: .page.offset, limit: .page.size};

  # Odoo's "today" follows the time zone in the context. This is a zone in which it is .call.date, as near noon as possible.
  def call_time_zone:
    (.call.time | capture("T0?(?<hour>\\d+):.*?(?:Z|(?<sign>[+-])0?(?<offset>\\d+):\\d+)$")) as $time
    | (($time.offset // "0" | tonumber) * (if $time.sign == "-" then -1 else 1 end) + 12 - ($time.hour | tonumber)) as $east
    | if $east > 0 then "Etc/GMT-\([$east, 14] | min | decimal)" else "Etc/GMT+\([0 - $east, 12] | min | decimal)" end;

  def contact_fields: ["name", "email", {currency_id: ["name"], bank_ids: ["sanitized_acc_number"]}];
  def iban: .bank_ids[0].sanitized_acc_number // "";

  def our_invoices: ours, ["move_type", "=", "out_invoice"];
  def summary_fields: [
    "name", "state", "payment_state", "invoice_date", "date", "amount_total", "amount_residual",
    "commercial_partner_id", {partner_id: ["display_name"], currency_id: ["name"], matched_payment_ids: ["state", "move_id", "amount"]}
  ];
  def invoice_fields: summary_fields + [
    "ref", "amount_untaxed", "amount_tax",
    {invoice_line_ids: ["display_type", "product_id", "name", "quantity", "price_unit", "price_subtotal"]}
  ];
  def find_invoice(id; $fields): search([our_invoices, with_id(id)]; $fields);
  # A payment may get no journal entry until the bank confirms it. Until then amount_residual leaves it out.
  def due:
    (.payment_state == "in_payment") as $unconfirmed
    | ([.matched_payment_ids[] | select(.move_id | not) | select(.state == "in_process" or (.state == "paid" and $unconfirmed)).amount]
      | add // 0) as $pending
    | if .state == "cancel" then 0 else [.amount_residual - $pending, 0] | max end | money;
  def state:
    if .state == "draft" then "draft"
    elif .state == "cancel" or .payment_state == "reversed" then "cancelled"
    elif .payment_state == "paid" or (due | decimal) == 0 then "paid"
    else "posted" end;
  def summary: {
    id: (.id | tostring), number: (.name | if . == "/" then null else filled end), state: state, date: (.invoice_date | filled),
    customer: (.commercial_partner_id | id_text), customerName: (.partner_id | filled | .display_name),
    currency: .currency_id.name, total: (.amount_total | money), due: due
  };
  def invoice: summary + {
    description: (first(.invoice_line_ids[] | select(.display_type == "line_note") | .name) // null),
    net: (.amount_untaxed | money), tax: (.amount_tax | money),
    lines: [.invoice_line_ids[] | select(.display_type == "product") | {
      product: (.product_id | id_text), name: (.name | filled), quantity, price: (.price_unit | money), net: (.price_subtotal | money)
    }]
  };
  # Posting dates an undated draft today, and moves a draft out of a locked period, to a day that depends on the journal's
  # numbering. The API gives that day only in tax_lock_date_message, beside the earlier lock dates, in the language's date format.
  def booking_date:
    .steps.invoices[0] as $invoice
    | if $invoice.invoice_date | not then .call.date
      elif .steps.lock_notice == null then $invoice.date
      else
        [.steps.languages[0].date_format | scan("[Ymd]")] as $parts
        | [.steps.lock_notice[0].tax_lock_date_message | strings | scan("0?(\\d+)[-/.]0?(\\d+)[-/.]0?(\\d+)")
          | [$parts, .] | transpose | map({(.[0]): (.[1] | tonumber)}) | add | {year: .Y, month: .m, day: .d} | date]
        | max
      end;
  def matches_facts($facts):
    .date == $facts.date and (summary | (.total | decimal) == $facts.total and .currency == $facts.currency and .customer == $facts.customer);
  def priced_lines: INDEX(.steps.products[]; .id) as $products | .steps.contacts[0].currency_id.id as $currency | [
    .args.lines[] | {
      product_id: (.product | tonumber), quantity,
      price_unit: (.price // ($products[.product] | select(.currency_id == $currency) | .lst_price | money | decimal) // null)
    }
  ];
  def payment($id):
    {id: ($id | id_text), invoice: .args.invoice, amount: (.args.amount | money), currency: .facts.currency}
    + ((.steps.after[0] | values | summary | {state, due}) // {});

  def email_addresses: strings | scan("[^,;\\s<>]+@[^,;\\s<>]+");
  # The status of this call's mail to the invoice's customer, from the step messages. It is null if Odoo made no such mail.
  def mail_status:
    .call.reference as $reference | .steps.invoices[0].partner_id.id as $customer
    | first(.steps.messages[] | select(.subject // "" | contains($reference)) | .notification_ids[]
      | select(.res_partner_id == $customer and .notification_type == "email") | .notification_status) // null;
  def mail_result: {id: .args.id, sent: (mail_status == "sent"), queued: (mail_status == "ready")};

  def find_operation_types($clauses):
    search([ours, ["code", "in", ["internal", "outgoing"]], $clauses[]]; ["display_name", "default_location_src_id"]);
  # Without this, free_qty is the sum over all warehouses.
  def at_source_location: {context: {location: .steps.types[0].default_location_src_id}};
  def find_transfer($clause): search([ours, $clause]; ["origin", "state", {move_ids: ["product_uom_qty", "quantity"]}]);
  def reserved: (.state | IN("assigned", "done")) and all(.move_ids[]; .quantity >= .product_uom_qty);
  def reservation($id): {id: ($id | tostring), product: .args.product, quantity: .args.quantity};

  def stages: .org.vars.stages? // {lead: 1, qualified: 2, proposal: 3};
  # A lost deal is archived.
  def find_deals($clauses):
    search([ours_or_shared, ["type", "=", "opportunity"], $clauses[]];
      ["name", "stage_id", "won_status", "expected_revenue", {partner_id: ["commercial_partner_id"], company_currency: ["name"]}])
    + {context: {active_test: false}};
  def deal($stages): .stage_id as $stage | {
    id: (.id | tostring), title: .name, customer: (.partner_id | filled | .commercial_partner_id | id_text),
    stage: (if .won_status | IN("won", "lost") then .won_status else first($stages | to_entries[] | select(.value == $stage) | .key) // null end),
    value: (.expected_revenue | money), currency: .company_currency.name
  };

  def required_groups: [
    {id: "base.group_user", name: "Role / User"},
    {id: "account.group_account_invoice", name: "Accounting / Invoicing"},
    (select(.steps.crm != []) | {id: "sales_team.group_sale_salesman_all_leads", name: "Sales / User: All Documents"}),
    (select(.org.vars.operation_type?) | {id: "stock.group_stock_user", name: "Inventory / User"})
  ];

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
  - &find_contact
    name: contacts
    request: POST /json/2/res.partner/web_search_read
    body: search([ours_or_shared, with_id(.args.id)]; contact_fields)
    require: [{that: '.steps.contacts != []', else: '"There is no such contact. Find its id with searchContacts."'}]
  # A company's own contact has no company_id. Odoo evaluates the clause on ref_company_ids over all companies,
  # archived ones and those that the user cannot see included.
  - &find_account_holder
    name: contacts
    request: POST /json/2/res.partner/web_search_read
    body: search([ours_or_shared, with_id(.args.id), ["ref_company_ids", "=", false]]; contact_fields + ["commercial_partner_id"])
    require:
      - that: .steps.contacts != []
        else: '"There is no such contact, or it is one of the companies in Odoo, whose bank accounts only a person can change there."'
      - that: .steps.contacts[0] | .commercial_partner_id == .id
        else: '"This contact is a person or an address of a firm. Odoo keeps bank accounts on the firm, so give the firm''s id."'
  - &read_invoice
    request: POST /json/2/account.move/web_search_read
    body: find_invoice(.args.id; invoice_fields)
  - &read_paid_invoice
    request: POST /json/2/account.move/web_search_read
    body: find_invoice(.args.invoice; summary_fields)
  - &invoice_exists [&invoice_found {that: '.steps.invoices != []', else: '"There is no such invoice. Find its id with searchInvoices."'}]
  - &read_addressed_invoice
    <<: *read_invoice
    name: invoices
    body: |
      find_invoice(.args.id; summary_fields + [{
        partner_id: ["display_name", "email", "email_normalized"], message_partner_ids: ["email", "partner_share"],
        journal_id: ["incoming_einvoice_notification_email"]
      }])
  - &read_messages
    name: messages
    request: POST /json/2/mail.message/web_search_read
    body: |
      search([["model", "=", "account.move"], ["res_id", "=", (.args.id | tonumber)], ["subject", "like", .call.reference]];
        ["subject", {notification_ids: ["res_partner_id", "notification_type", "notification_status"]}])
  - &mail_not_failed
    - that: mail_status | IN("sent", "ready")
      else: |
        "The mail to the customer was not sent. A person must check the customer's address and Odoo's mail server, and retry it from the invoice in Odoo."
  - &find_operation_type
    name: types
    request: POST /json/2/stock.picking.type/web_search_read
    body: find_operation_types([with_id(.org.vars.operation_type? // 0)])
  - &find_deal
    name: deals
    request: POST /json/2/crm.lead/web_search_read
    body: find_deals([with_id(.args.id)])
    require: [{that: '.steps.deals != []', else: '"There is no such deal. Find its id with searchDeals."'}]
  - &invoice_facts
    id: {type: string, value: '.steps.invoices[0] | summary.id'}
    state: {type: string, value: '.steps.invoices[0] | state'}
    customer: {type: string, value: '.steps.invoices[0] | summary.customer'}
    currency: {type: string, value: '.steps.invoices[0] | summary.currency'}
    total: {type: decimal, value: '.steps.invoices[0] | summary.total'}
    date: {type: date, value: '.steps.invoices[0].date'}

doctor:
  required:
    - {name: user, request: POST /json/2/res.users/context_get, body: '{}'}
    - name: crm
      request: POST /json/2/crm.lead/has_access
      body: '{operation: "read"}'
      outcomes:
        - {when: '.reply.status == 404 and (.reply.body.message? // "" | contains("crm.lead"))', is: empty}
    - name: groups
      for_each: required_groups
      request: POST /json/2/res.users/has_group
      body: '{ids: [.steps.user.uid], group_ext_id: .item.id}'
      require:
        - that: .steps.groups | all
          else: |
            "the Odoo user lacks these groups: \([[required_groups, .steps.groups] | transpose[] | select(.[1] | not) | .[0].name] | join("; "))"
    - name: companies
      when: .steps.groups[0]
      request: POST /json/2/res.company/web_search_read
      body: search([with_id(company)]; ["name"])
      outcomes: [{when: .reply.status == 403, is: empty}]
      require: [{that: '.steps.companies != []', else: '"the Odoo user is not in the company \(company); check the variable company"'}]
    - name: types
      when: .org.vars.operation_type? and (.steps.groups | all) and .steps.companies != []
      request: POST /json/2/stock.picking.type/web_search_read
      body: find_operation_types([])
      require:
        - that: (.org.vars.operation_type? | tonumber) as $id | any(.steps.types[]; .id == $id)
          else: |
            "operation_type is not an active transfer or delivery type of the company; use one of: \([.steps.types[] | "\(.id) (\(.display_name))"] | join(", "))"
  optional:
    - name: bank_group
      request: POST /json/2/res.users/has_group
      body: '{ids: [.steps.user.uid], group_ext_id: "base.group_partner_manager"}'
      require: [{that: .steps.bank_group, else: '"the Odoo user lacks the group Contact / Creation, which changeBankDetails needs"'}]

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers and other contacts whose name or email contains some text, ignoring case. Use it to get the id that
      examineContact, searchInvoices and createInvoice take.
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
        request: POST /json/2/res.partner/web_search_read
        body: search([ours_or_shared, containing("name"; "email")]; ["name", "email"]) + paged
    result: '{items: [.steps.contacts[] | {id: (.id | tostring), name: (.name | filled), email: (.email | filled)}]}'

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one contact's name, email, bank account and currency. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    output: {type: object, properties: {id: *text, name: *text, email: *text, iban: *text, currency: *text}}
    steps: [*find_contact]
    result: |
      .steps.contacts[0]
      | {id: (.id | tostring), name: (.name | filled), email: (.email | filled), iban: (iban | filled), currency: .currency_id.name}

  changeBankDetails:
    title: Change a contact's bank details
    module: contacts
    description: >-
      Replace the number of a contact's first bank account, or add one. Odoo refuses to change an account that a person
      has marked as trusted. The company's own accounts cannot be changed. Get the id from searchContacts.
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
    lookups: [*find_account_holder]
    facts:
      customer: {type: string, value: '.steps.contacts[0].id | tostring'}
      iban: {type: string, value: '.steps.contacts[0] | iban'}
    steps:
      - name: saved
        request: POST /json/2/res.partner.bank/web_save
        body: |
          save([.steps.contacts[0].bank_ids[0].id | values];
            {partner_id: .steps.contacts[0].id, acc_number: .args.iban, bank_id: false}; ["sanitized_acc_number"])
    result: '{id: .args.id, iban: .args.iban}'
    recover:
      steps: [*find_account_holder]
      result: 'select((.steps.contacts[0] | iban) == .args.iban) | {id: .args.id, iban: .args.iban}'

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find products for sale whose code or name contains some text, ignoring case. Each has its list price. Use it to get
      the id that createInvoice and reserveStock take.
    effect: read
    permission: product.read
    input: *by_text
    output: {type: object, properties: {items: {type: array, items: *product}}}
    searches: {query: [code, name]}
    paging: {style: offset}
    steps:
      # Without the app Inventory, asking for operation types or free_qty is an error.
      - {<<: *find_operation_type, when: '.org.vars.operation_type?'}
      - name: products
        request: POST /json/2/product.product/web_search_read
        body: |
          search([ours_or_shared, ["sale_ok", "=", true], containing("default_code"; "name")]; [
            "default_code", "name", "lst_price", {currency_id: ["name"], taxes_id: ["amount_type", "amount"]},
            (select(.steps.types[0]) | "free_qty")
          ]) + paged + if .steps.types[0] then at_source_location else {} end
    result: |
      {items: [.steps.products[] | {
        id: (.id | tostring), code: (.default_code | filled), name, price: (.lst_price | money), currency: .currency_id.name,
        taxPercent: (.taxes_id | if all(.amount_type == "percent") then map(.amount) | add // 0 | money else null end),
        available: .free_qty
      }]}

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: >-
      List sales invoices, oldest first, of one customer, in one state, or all. The total includes tax, and due is what is
      left to pay. The unpaid ones are those in state posted. A firm's invoices include those addressed to its people.
      getInvoice gives the lines.
    effect: read
    permission: invoice.read
    input: {type: object, properties: {customer: *id, state: *state}}
    output: {type: object, properties: {items: {type: array, items: *summary}}}
    searches: {customer: [customer], state: [state]}
    paging: {style: offset}
    steps:
      - name: invoices
        request: POST /json/2/account.move/web_search_read
        body: |
          search([
            our_invoices, (.args.customer | values | tonumber | "|", ["commercial_partner_id", "=", .], ["partner_id", "=", .]),
            (.args.state | values | translate({
              draft: [["state", "=", "draft"]],
              posted: [["state", "=", "posted"], ["payment_state", "not in", ["paid", "in_payment", "reversed"]]],
              paid: [["state", "=", "posted"], ["payment_state", "in", ["paid", "in_payment"]]],
              cancelled: ["|", ["state", "=", "cancel"], ["payment_state", "=", "reversed"]]
            })[])
          ]; summary_fields) + paged
    result: '{items: [.steps.invoices[] | summary]}'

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
    steps: [{<<: *read_invoice, name: invoices, require: *invoice_exists}]
    result: .steps.invoices[0] | invoice

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft sales invoice in the company's currency. Odoo adds the tax. A draft cannot be sent or paid until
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
            request: POST /json/2/res.partner/web_search_read
            body: 'search([ours_or_shared, ["name", "ilike", (.args.customerName | like)]]; ["name", "email"]) + {limit: 26}'
        message: '"Which customer is this invoice for?"'
        choices: '[.steps.matches[]? | {value: (.id | tostring), name, email: (.email | filled)}]'
    lookups:
      - <<: *find_contact
        body: 'search([ours_or_shared, with_id(.args.customer)]; ["commercial_partner_id", {currency_id: ["name"]}])'
      - name: products
        request: POST /json/2/product.product/web_search_read
        body: |
          search([ours_or_shared, ["sale_ok", "=", true], ["id", "in", ([.args.lines[].product | tonumber] | unique)]]; ["lst_price", "currency_id"])
        require:
          - that: '[.args.lines[].product] - [.steps.products[].id | tostring] == []'
            else: '"A line names no such product, or one that is not for sale. Find its id with searchProducts."'
          - that: all(priced_lines[].price_unit; . != null and . == (fixed(2) | decimal))
            else: '"Give each line a price in whole cents, unless its product has such a list price in the company''s currency."'
    facts:
      customer: {type: string, value: '.steps.contacts[0].commercial_partner_id | id_text'}
      currency: {type: string, value: '.steps.contacts[0].currency_id.name'}
      net: {type: decimal, value: 'priced_lines | map(.price_unit * .quantity) | add'}
      date: {type: date, value: .args.date // .call.date}
    steps:
      - name: created
        request: POST /json/2/account.move/web_save
        body: |
          save([]; {
            move_type: "out_invoice", company_id: company, partner_id: .steps.contacts[0].id,
            currency_id: .steps.contacts[0].currency_id.id, invoice_date: .facts.date, ref: .call.reference,
            invoice_line_ids: [priced_lines[], (.args.description | filled | values | {display_type: "line_note", name: .}) | [0, 0, .]]
          }; invoice_fields)
    result: .steps.created[0] | invoice
    recover:
      steps:
        - name: found
          request: POST /json/2/account.move/web_search_read
          body: search([our_invoices, ["ref", "=", .call.reference]]; invoice_fields)
      result: .call.reference as $ours | first(.steps.found[] | select(.ref == $ours)) | invoice

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Post a draft invoice: it gets its final number, and can then be sent and paid.
    effect: write
    permission: invoice.approve
    input: *by_id
    output: *invoice
    audit: [id, number]
    resource: '"invoice:" + .args.id'
    lookups:
      - <<: *read_invoice
        name: invoices
        body: find_invoice(.args.id; invoice_fields + ["tax_lock_date_message"])
        require: *invoice_exists
      - name: languages
        when: .steps.invoices[0] | .state == "draft" and .invoice_date and .tax_lock_date_message
        request: POST /json/2/res.lang/web_search_read
        body: 'search([]; ["code", "date_format"]) + {limit: 1}'
      - <<: *read_invoice
        name: lock_notice
        when: .steps.languages
        body: 'find_invoice(.args.id; ["tax_lock_date_message"]) + {context: {tz: call_time_zone, lang: .steps.languages[0].code}}'
    facts:
      <<: *invoice_facts
      date: {type: date, value: booking_date}
    steps:
      # Guards are steps, so that policy sees the state first, and can refuse in the company's own words.
      - <<: *read_invoice
        name: guard
        when: .facts.state != "draft"
        effect: read
        require: [{that: 'false', else: '"Only a draft can be approved. This invoice is posted, paid or cancelled already."'}]
      # Success is false. An object is a dialog, which may or may not have followed the posting.
      - name: posted
        request: POST /json/2/account.move/action_post
        body: '{ids: [.steps.invoices[0].id], context: {tz: call_time_zone}}'
        leaves: '"a request to post the invoice, whose state getInvoice shows"'
      - <<: *read_invoice
        name: after
        effect: read
        require:
          - that: .steps.after[0].state == "posted"
            else: '"Odoo did not post the invoice. It may need a person''s confirmation there."'
          # Odoo cannot lock the version that policy judged.
          - that: .facts as $facts | .steps.after[0] | matches_facts($facts)
            else: '"The total, currency, customer or booking date changed while the invoice was being approved."'
    result: .steps.after[0] | invoice
    recover:
      steps: [{<<: *read_invoice, name: after}]
      result: .facts as $facts | .steps.after[] | select(.state == "posted" and matches_facts($facts)) | invoice

  sendInvoice:
    title: Send an invoice
    module: invoicing
    description: >-
      Email a posted or paid invoice to its customer and its followers, at the addresses that Odoo holds. A sent mail
      cannot be recalled. sent is true once the mail server has the customer's mail, and queued if Odoo will send it later.
    effect: send
    permission: invoice.send
    input: *by_id
    output: {type: object, properties: {id: *text, sent: {type: boolean}, queued: {type: boolean}}}
    resource: '"invoice:" + .args.id'
    lookups: [{<<: *read_addressed_invoice, require: *invoice_exists}]
    facts:
      <<: *invoice_facts
      # Followers get the mail too. Those with partner_share are outside the company. So may be the journal's "Send Copy To".
      recipients:
        type: list
        of: string
        value: |
          [.steps.invoices[0] | (.partner_id | filled | .email), (.message_partner_ids[] | select(.partner_share) | .email),
            .journal_id.incoming_einvoice_notification_email | email_addresses]
          | unique
    steps:
      - <<: *read_invoice
        name: guard
        when: (.facts.state | IN("posted", "paid") | not) or (.steps.invoices[0].partner_id.email_normalized | not)
        effect: read
        require: [{that: 'false', else: '"Only a posted or paid invoice can be sent, and its customer needs a valid email address."'}]
      # A wizard is a scratch record. Left to itself, this one also sends by post or to a tax authority.
      - name: wizard
        effect: read
        request: POST /json/2/account.move.send.wizard/web_save
        body: |
          save([]; {
            move_id: .steps.invoices[0].id, sending_methods: ["email"], extra_edis: [],
            mail_partner_ids: [[6, 0, [.steps.invoices[0].partner_id.id]]],
            subject: "Invoice \(.steps.invoices[0].name | plain) (\(.call.reference))"
          }; ["sending_methods", "extra_edis", "mail_partner_ids"])
        require:
          - that: |
              .steps.invoices[0].partner_id.id as $customer | .steps.wizard[0]
              | .sending_methods == ["email"] and (.extra_edis // []) == [] and .mail_partner_ids == [$customer]
            else: '"Odoo would send this invoice to others, or by other means. A person must send it there."'
      - name: mail
        request: POST /json/2/account.move.send.wizard/action_send_and_print
        body: '{ids: [.steps.wizard[0].id]}'
        leaves: '"the message on the invoice, which its followers may have received"'
      # Odoo contacts the mail server after it commits, and answers the same whatever happens there.
      - {<<: *read_messages, effect: read, require: *mail_not_failed}
    result: mail_result
    recover:
      steps: [*read_addressed_invoice, *read_messages]
      result: .call.reference as $ours | select(any(.steps.messages[]; .subject // "" | contains($ours))) | mail_result
      require: *mail_not_failed

  recordPayment:
    title: Record a payment
    module: payments
    description: >-
      Record money that a customer has paid on one posted invoice, in the invoice's currency. It may be a part of what is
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
      - <<: *read_paid_invoice
        name: invoices
        body: 'find_invoice(.args.invoice; summary_fields + [{company_id: ["user_fiscalyear_lock_date", "user_hard_lock_date"]}])'
        require:
          - *invoice_found
          # Odoo would book the payment's journal entry on a later day than the fact date. An unset lock date is in the year 1.
          - that: (.args.date // .call.date) > (.steps.invoices[0].company_id | [.user_fiscalyear_lock_date, .user_hard_lock_date] | max)
            else: '"That day is in a period that is locked in Odoo. Ask the user which later day to book the payment on."'
    facts:
      <<: *invoice_facts
      date: {type: date, value: .args.date // .call.date}
      due: {type: decimal, value: '.steps.invoices[0] | due'}
    steps:
      # Odoo would pay a draft or a blocked invoice, take more than is due, and round the amount.
      - <<: *read_paid_invoice
        name: current
        effect: read
        require:
          - that: .steps.current[0] | state == "posted"
            else: '"Only a posted invoice can be paid. approveInvoice posts a draft."'
          - that: .steps.current[0].payment_state != "blocked"
            else: '"Payments on this invoice are blocked in Odoo. A person must unblock it there."'
          - that: .args.amount == (.args.amount | fixed(2) | decimal) and .args.amount <= (.steps.current[0] | due | decimal)
            else: '"The amount must be in whole cents, and no more than is due."'
      - name: wizard
        effect: read
        request: POST /json/2/account.payment.register/web_save
        body: |
          .steps.invoices[0] as $invoice | save([]; {
            amount: .args.amount, currency_id: $invoice.currency_id.id, payment_date: .facts.date, journal_id: .org.vars.journal?,
            communication: "\($invoice.name | plain) \(.call.reference)", group_payment: true, payment_difference_handling: "open"
          }; ["amount", "can_edit_wizard"]) + {context: {active_model: "account.move", active_ids: [$invoice.id]}}
        require:
          # A wizard that cannot be edited ignores its amount, and pays everything.
          - that: .steps.wizard[0].can_edit_wizard and (.steps.wizard[0].amount | money) == (.args.amount | money)
            else: '"Odoo would book another amount. A person must record this payment there."'
      - name: paid
        request: POST /json/2/account.payment.register/action_create_payments
        body: '{ids: [.steps.wizard[0].id]}'
      - {<<: *read_paid_invoice, name: after, effect: read}
    result: payment(.steps.paid.res_id? // null)
    recover:
      steps:
        - name: found
          request: POST /json/2/account.payment/web_search_read
          body: search([ours, ["memo", "like", .call.reference]]; ["memo"])
        - {<<: *read_paid_invoice, name: after, when: '.steps.found != []'}
      result: .call.reference as $ours | payment(first(.steps.found[] | select(.memo // "" | endswith($ours))).id)

  reserveStock:
    title: Reserve stock
    module: stock
    description: >-
      Set aside units of one product, as a transfer that is ready. It reserves the whole quantity or nothing.
      searchProducts shows how many are available.
    effect: write
    permission: stock.reserve
    destructive: false
    input: {type: object, properties: {product: *id, quantity: *quantity}, required: [product, quantity]}
    output: {type: object, properties: {id: *text, product: *text, quantity: {type: integer}}}
    audit: [id]
    resource: '"product:" + .args.product'
    lookups:
      - <<: *find_operation_type
        require:
          - that: .steps.types != []
            else: '"An administrator must name one of the company''s transfer or delivery types in the variable operation_type."'
      - &find_stocked_product
        name: products
        request: POST /json/2/product.product/web_search_read
        body: search([ours_or_shared, with_id(.args.product), ["is_storable", "=", true]]; ["free_qty"]) + at_source_location
        require: [{that: '.steps.products != []', else: '"There is no such product, or its stock is not counted."'}]
    facts:
      product: {type: string, value: '.steps.products[0].id | tostring'}
    steps:
      # Confirming a transfer that cannot be met would set off reordering rules.
      - <<: *find_stocked_product
        name: guard
        when: .steps.products[0].free_qty < .args.quantity
        effect: read
        require:
          - that: .steps.guard[0].free_qty >= .args.quantity
            else: &short '"There is not enough stock. searchProducts shows what is available."'
      - name: transfer
        request: POST /json/2/stock.picking/web_save
        body: |
          save([]; {
            picking_type_id: .steps.types[0].id, origin: .call.reference, move_type: "one",
            move_ids: [[0, 0, {product_id: .steps.products[0].id, product_uom_qty: .args.quantity}]]
          }; ["origin"])
        leaves: '"the transfer with the source document \(.call.reference)"'
        undo:
          - {name: cancelled, request: POST /json/2/stock.picking/action_cancel, body: '{ids: [.steps.transfer[0].id]}'}
      # This answers true however little it could take, and keeps that.
      - name: assigned
        request: POST /json/2/stock.picking/action_assign
        body: '{ids: [.steps.transfer[0].id]}'
        leaves: '"any stock that was assigned to it"'
        undone_by: transfer
      - name: after
        effect: read
        request: POST /json/2/stock.picking/web_search_read
        body: find_transfer(with_id(.steps.transfer[0].id))
        require: [{that: '.steps.after[0] | reserved', else: *short}]
    result: reservation(.steps.transfer[0].id)
    recover:
      proves_all: true
      steps:
        - name: found
          request: POST /json/2/stock.picking/web_search_read
          body: find_transfer(["origin", "=", .call.reference])
      result: .call.reference as $ours | reservation(first(.steps.found[] | select(.origin == $ours and reserved)).id)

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
      - {name: deals, request: POST /json/2/crm.lead/web_search_read, body: 'find_deals([]) + paged'}
    result: 'stages as $stages | {items: [.steps.deals[] | deal($stages)]}'

  moveDeal:
    title: Move a deal
    module: sales
    description: Put a sales deal in another stage. A won deal cannot go straight to lost. Get the id from searchDeals.
    effect: write
    permission: deal.move
    idempotent: true
    input: {type: object, properties: {id: *id, stage: *stage}, required: [id, stage]}
    output: *deal
    resource: '"deal:" + .args.id'
    lookups: [*find_deal]
    facts:
      id: {type: string, value: '.steps.deals[0].id | tostring'}
      stage: {type: string, value: 'stages as $stages | .steps.deals[0] | deal($stages).stage'}
    steps:
      - name: moved
        request: POST /json/2/crm.lead/{method}
        path: '{method: ({won: "action_set_won", lost: "action_set_lost"}[.args.stage] // "write")}'
        body: |
          {ids: [.steps.deals[0].id]} + if .args.stage | IN("won", "lost") then {} else
            stages as $stages | {vals: {stage_id: (.args.stage | translate($stages)), active: true, lost_reason_id: false}}
          end
    result: 'stages as $stages | (.steps.deals[0] | deal($stages)) + {stage: .args.stage}'
    recover:
      steps: [*find_deal]
      result: .args.stage as $stage | stages as $stages | .steps.deals[] | deal($stages) | select(.stage == $stage)
