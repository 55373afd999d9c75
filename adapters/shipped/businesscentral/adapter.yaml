# Dynamics 365 Business Central online, over API v2.0. docs/erps.md is the manual.
#   secrets: client_id, client_secret
#   vars:    tenant, company
name: businesscentral

# Business Central queues a user's further requests.
max_concurrent: 5

auth:
  oauth:
    token_url: '"https://login.microsoftonline.com/\(.org.vars.tenant)/oauth2/v2.0/token"'
    client_id: .secrets.client_id
    client_secret: .secrets.client_secret
    client_auth: body
    scopes: [https://api.businesscentral.dynamics.com/.default]

defaults:
  # A company's records exist only below its own path.
  path: '{company: (.org.vars.company | odata("guid"))}'
  # A replica may not have the last write yet.
  headers: '{"Data-Access-Intent": "ReadWrite"}'
  outcomes:
    # These statuses keep their meaning, whatever the code.
    - {when: .reply.status == 429, is: retry}
    - {when: .reply.status == 401, is: reauthenticate}
    - {when: .reply.status == 408 or .reply.status >= 500, is: unknown}
    - {when: 'error_code == "Request_EntityChanged"', is: conflict}
    - when: error_code == "Internal_CompanyNotFound"
      is: rejected
      message: '"Business Central has no company with the id in the variable company."'
    - when: error_code | startswith("Application_") or . == "Internal_InvalidTableRelation"
      is: rejected
      message: .reply.body.error.message | sub("\\s*CorrelationId:.*"; "")
    # The others come under 4xx too, and posting commits as it goes.
    - {when: 'error_code | startswith("Internal_")', is: unknown}
    - {when: .reply.status == 403, is: rejected, message: '"The app lacks a permission in Business Central."'}
    - when: .reply.status == 404
      is: rejected
      message: '"Business Central has no API at this address. An administrator must check the ERP''s url and its environment."'

definitions: |
  def money: fixed(6) | sub("0{1,4}$"; "");
  def filled: if . == "" or . == "00000000-0000-0000-0000-000000000000" then null else . end;
  def error_code: .reply.body.error.code? // "";
  def page_size: {Prefer: "odata.maxpagesize=\(.page.size)"};

  def state:
    if .status | IN("Draft", "In_x0020_Review", "In Review") then "draft"
    elif .status == "Canceled" then "cancelled"
    elif .status == "Paid" or (.status == "Corrective" and .remainingAmount == 0) then "paid"
    else "posted" end;
  # Open is also the status of a draft that has been released. Only a posted one is among postedSalesInvoices.
  def current: .steps.posted as $posted | .steps.invoice | .id as $id
    | if .status == "Open" and all($posted.value[]; .apiId != $id) then .status = "Draft" else . end;
  def summary: {
    id, number, state: state, date: .invoiceDate, customer: .customerId, customerName, currency: .currencyCode,
    total: (.totalAmountIncludingTax | money), due: (.remainingAmount | money)
  };
  def invoice: summary + {
    description: (first(.salesInvoiceLines[]? | select(.lineType == "Comment") | .description) // null),
    net: (.totalAmountExcludingTax | money), tax: (.totalTaxAmount | money),
    lines: [.salesInvoiceLines[]? | select(.lineType != "Comment") | {
      product: (.itemId | filled), name: .description, quantity, price: (.unitPrice | money), net: (.amountExcludingTax | money)
    }]
  };
  # The receivable, the currency and "Prices Including VAT" are the bill-to customer's, who may differ from the sell-to customer.
  def bill_to: (.billToCustomerId | filled) // .customerId;
  def has_terms($facts): bill_to == $facts.customer and .currencyCode == $facts.currency;
  def matches_facts($facts): has_terms($facts) and .totalAmountIncludingTax == $facts.total and .postingDate == $facts.date;
  # The field keeps only capitals.
  def recovered_draft: (.call.reference | ascii_upcase) as $ours | first(.steps.found.value[] | select(.externalDocumentNumber == $ours));
  # An item's price is for its base unit, in the company's currency.
  def priced_lines:
    INDEX(.steps.products[]; .id) as $items | (.steps.contact.currencyCode == .steps.company.value[0].currencyCode) as $local | [
      .args.lines[] | $items[.product] as $item | {
        lineType: "Item", itemId: .product, unitOfMeasureId: ($item.baseUnitOfMeasureId | filled), quantity, discountPercent: 0,
        unitPrice: (.price // ($item | select($local and (.priceIncludesTax | not)) | .unitPrice) // null)
      }
    ];

x-schemas:
  # Capitals would make one record two resources.
  - &id {type: string, pattern: '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'}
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
    properties: {id: *text, title: *text, stage: *stage, value: *money, currency: *text}

x-steps:
  - &missing_record [{when: '.reply.status == 404 and error_code == "Internal_RecordNotFound"', is: ok, value: '{}'}]
  - &read_company {name: company, request: 'GET /v2.0/companies({company})/companyInformation', query: '{"$select": "currencyCode"}'}
  - &read_contact
    name: contact
    request: GET /v2.0/companies({company})/customers({customer})
    path: '{customer: (.args.id | odata("guid"))}'
    outcomes: *missing_record
    require: [{that: .steps.contact.id != null, else: '"There is no such contact. Find its id with searchContacts."'}]
  - &by_invoice '{id: (.args.id | odata("guid"))}'
  - &read_invoice
    name: invoice
    request: GET /v2.0/companies({company})/salesInvoices({id})
    path: *by_invoice
    query: '{"$expand": "salesInvoiceLines"}'
    outcomes: *missing_record
    require: [{that: .steps.invoice.id != null, else: '"There is no such invoice. Find its id with searchInvoices."'}]
  - &check_posted
    name: posted
    when: .steps.invoice.status == "Open"
    request: GET /microsoft/automate/v1.0/companies({company})/postedSalesInvoices
    query: '{"$filter": "number eq \(.steps.invoice.number | odata)", "$select": "apiId"}'
  - &invoice_facts
    id: {type: string, value: .steps.invoice.id}
    state: {type: string, value: current | state}
    customer: {type: string, value: .steps.invoice | bill_to}
    currency: {type: string, value: .steps.invoice.currencyCode}
    total: {type: decimal, value: .steps.invoice.totalAmountIncludingTax}
    date: {type: date, value: .steps.invoice.postingDate}

# One filter cannot join two fields by "or", and contains(tolower()) needs the schema version 2.1.
tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers whose name contains some text, ignoring case. Text with an @ is looked for in the email address. Use
      it to get the id that examineContact, searchInvoices and createInvoice take.
    effect: read
    permission: contact.read
    input: *by_text
    output:
      type: object
      properties:
        items: {type: array, items: {type: object, properties: {id: *text, name: *text, email: *text}}}
    searches: {query: [name, email]}
    paging: {style: link, next: '.steps.contacts["@odata.nextLink"]'}
    steps:
      - name: contacts
        request: GET /v2.0/companies({company})/customers
        headers: page_size
        query: |
          {
            "$schemaversion": "2.1", "$select": "id,displayName,email",
            "$filter": (.args.query | if filled == null then null
              elif contains("@") then "contains(tolower(email),\(ascii_downcase | odata))"
              else "contains(tolower(displayName),\(ascii_downcase | odata))" end)
          }
    result: '{items: [.steps.contacts.value[] | {id, name: .displayName, email: (.email | filled)}]}'

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one customer's name, email and currency. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    output: {type: object, properties: {id: *text, name: *text, email: *text, currency: *text}}
    steps: [*read_contact]
    result: '.steps.contact | {id, name: .displayName, email: (.email | filled), currency: .currencyCode}'

  changeBankDetails:
    unsupported: API v2.0 has no entity for a customer's bank accounts.

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find an item by its whole code, or else items whose name contains some text, ignoring case. Each has its price
      before tax, and the units on hand. Use it to get the id that createInvoice takes.
    effect: read
    permission: product.read
    input: *by_text
    output: {type: object, properties: {items: {type: array, items: *product}}}
    searches: {query: [code, name]}
    paging: {style: link, next: '.steps.products["@odata.nextLink"]'}
    steps:
      - *read_company
      - name: coded
        when: .args.query // "" | test("^[A-Za-z0-9_/-]{1,20}$")
        request: GET /v2.0/companies({company})/items
        query: '{"$filter": "number eq \(.args.query | ascii_upcase | odata)", "$select": "number"}'
      - name: products
        request: GET /v2.0/companies({company})/items
        headers: page_size
        query: |
          {
            "$schemaversion": "2.1", "$select": "id,number,displayName,type,unitPrice,priceIncludesTax,inventory",
            "$filter": (if (.args.query | filled) == null then null
              elif .steps.coded.value[0] then "number eq \(.steps.coded.value[0].number | odata)"
              else "contains(tolower(displayName),\(.args.query | ascii_downcase | odata))" end)
          }
    result: |
      .steps.company.value[0].currencyCode as $currency | {items: [.steps.products.value[] | {
        id, code: .number, name: .displayName, price: (if .priceIncludesTax then null else .unitPrice | money end),
        currency: $currency, available: (if .type == "Inventory" then .inventory else null end)
      }]}

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: >-
      List sales invoices of one customer, in one state, or all. The total includes tax, and due is what is left to pay. A
      draft that has been released is listed as posted; getInvoice gives its true state, and the lines.
    effect: read
    permission: invoice.read
    input: {type: object, properties: {customer: *id, state: *state}}
    output: {type: object, properties: {items: {type: array, items: *summary}}}
    searches: {customer: [customer], state: [state]}
    paging: {style: link, next: '.steps.invoices["@odata.nextLink"]'}
    steps:
      - name: invoices
        request: GET /v2.0/companies({company})/salesInvoices
        headers: page_size
        query: |
          {
            "$select": "id,number,status,invoiceDate,customerId,customerName,currencyCode,totalAmountIncludingTax,remainingAmount",
            "$filter": ([
              if .args.customer then "customerId eq \(.args.customer | odata("guid"))" else null end,
              if .args.state then .args.state | translate({
                draft: "status eq 'Draft' or status eq 'In_x0020_Review'", posted: "status eq 'Open' or status eq 'Corrective'",
                paid: "status eq 'Paid' or status eq 'Corrective'", cancelled: "status eq 'Canceled'"
              }) else null end
            ] | all_of)
          }
    result: '.args.state as $state | {items: [.steps.invoices.value[] | summary | select($state == null or .state == $state)]}'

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
    steps: [*read_invoice, *check_posted]
    result: current | invoice

  createInvoice:
    title: Create a draft invoice
    module: invoicing
    description: >-
      Create a draft sales invoice in the customer's currency. Business Central adds the tax. A draft cannot be sent until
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
        description: {type: string, maxLength: 100, default: ''}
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
            request: GET /v2.0/companies({company})/customers
            query: |
              {
                "$schemaversion": "2.1", "$select": "id,displayName,email", "$top": 26,
                "$filter": "contains(tolower(displayName),\(.args.customerName | ascii_downcase | odata))"
              }
        message: '"Which customer is this invoice for?"'
        choices: '[.steps.matches.value[]? | {value: .id, name: .displayName, email: (.email | filled)}]'
    lookups:
      - {<<: *read_contact, path: '{customer: (.args.customer | odata("guid"))}'}
      - *read_company
      - name: products
        for_each: '[.args.lines[].product] | unique'
        request: GET /v2.0/companies({company})/items({item})
        path: '{item: (.item | odata("guid"))}'
        outcomes: *missing_record
        require:
          - that: all(.steps.products[]; .id != null)
            else: '"A line names no such product. Find its id with searchProducts."'
          - that: all(priced_lines[].unitPrice; . != null and . == (fixed(2) | decimal))
            else: '"Give each line a price in whole cents, unless its product has such a list price in the customer''s currency."'
    facts:
      customer: {type: string, value: .steps.contact.id}
      currency: {type: string, value: .steps.contact.currencyCode}
      net: {type: decimal, value: 'priced_lines | map(.unitPrice * .quantity) | add'}
      date: {type: date, value: .args.date // .call.date}
    steps:
      # A deep insert, so the invoice and its lines are saved together or not at all.
      - name: created
        request: POST /v2.0/companies({company})/salesInvoices
        body: |
          {
            customerId: .args.customer, externalDocumentNumber: .call.reference, invoiceDate: .facts.date, postingDate: .facts.date,
            salesInvoiceLines: [priced_lines[], (.args.description | filled | values | {lineType: "Comment", description: .})]
          } | compact
        outcomes:
          # Unlike posting, an insert is one transaction.
          - when: .reply.status < 500 and error_code == "Internal_RecordNotFound"
            is: rejected
            message: .reply.body.error.message | sub("\\s*CorrelationId:.*"; "")
        leaves: '"the draft invoice with the external document number \(.call.reference)"'
        undo:
          # DELETE would also remove an invoice that someone has posted meanwhile.
          - name: stale
            effect: read
            request: GET /v2.0/companies({company})/salesInvoices({id})
            path: &by_created '{id: (.steps.created.id | odata("guid"))}'
            require: [{that: .steps.stale.status == "Draft", else: '"It is no longer a draft."'}]
          - name: deleted
            request: DELETE /v2.0/companies({company})/salesInvoices({id})
            path: *by_created
            if_match: .etags.stale
      # Reading a draft is what brings its totals up to date.
      - name: draft
        effect: read
        request: GET /v2.0/companies({company})/salesInvoices({id})
        path: *by_created
        query: '{"$expand": "salesInvoiceLines"}'
        # The API shows neither a customer's bill-to customer nor its "Prices Including VAT", so only the draft can tell.
        require:
          - that: .facts as $facts | .steps.draft | has_terms($facts)
            else: '"Business Central bills another customer for this one, or in another currency. A person must create this invoice there."'
          - that: .steps.draft.pricesIncludeTax != true
            else: '"This customer''s prices include tax in Business Central, and these are net prices. A person must create this invoice there."'
    result: .steps.draft | invoice
    recover:
      steps:
        - name: found
          request: GET /v2.0/companies({company})/salesInvoices
          query: '{"$filter": "externalDocumentNumber eq \(.call.reference | ascii_upcase | odata)", "$expand": "salesInvoiceLines"}'
      result: recovered_draft | invoice
      require:
        - that: .facts as $facts | recovered_draft | has_terms($facts) and .pricesIncludeTax != true
          else: '"The draft exists, but bills another customer or currency, or its prices include tax. A person must correct or delete it."'

  approveInvoice:
    title: Approve an invoice
    module: invoicing
    description: >-
      Post a draft invoice: it gets its final number, keeps its id, and can then be sent. This cannot be taken back.
    effect: write
    permission: invoice.approve
    input: *by_id
    output: *invoice
    audit: [id, number]
    resource: '"invoice:" + .args.id'
    lookups: [*read_invoice, *check_posted]
    facts: *invoice_facts
    steps:
      # Guards are steps, so that policy sees the state first, and can refuse in the company's own words.
      - <<: *read_invoice
        name: guard
        when: .facts.state != "draft"
        effect: read
        require: [{that: 'false', else: '"Only a draft can be approved. This invoice is posted, paid or cancelled already."'}]
      - name: post
        request: POST /v2.0/companies({company})/salesInvoices({id})/Microsoft.NAV.post
        path: *by_invoice
        leaves: '"the posted invoice"'
      - <<: *read_invoice
        name: after
        effect: read
        require:
          # No document says that an action heeds If-Match.
          - that: .facts as $facts | .steps.after | matches_facts($facts)
            else: '"The total, currency, customer or date changed while the invoice was being approved."'
    result: .steps.after | invoice
    recover:
      steps: [*read_invoice, *check_posted]
      result: .facts as $facts | current | select(matches_facts($facts)) | invoice | select(.state | IN("posted", "paid"))

  sendInvoice:
    title: Send an invoice
    module: invoicing
    description: >-
      Email a posted or paid invoice to its customer, at the address that Business Central holds. Business Central queues
      the mail and sends it later, so the result is queued, not sent. It cannot be recalled.
    effect: send
    permission: invoice.send
    input: *by_id
    output: {type: object, properties: {id: *text, sent: {type: boolean}, queued: {type: boolean}}}
    resource: '"invoice:" + .args.id'
    lookups:
      - *read_invoice
      - *check_posted
      - {<<: *read_contact, path: '{customer: (.steps.invoice | bill_to | odata("guid"))}'}
    facts:
      <<: *invoice_facts
      # Business Central chooses the invoice's address, or else the bill-to customer's.
      recipients: {type: list, of: string, value: '[.steps.invoice.email, .steps.contact.email | scan("[^,;\\s<>]+@[^,;\\s<>]+")] | unique'}
    steps:
      # The action would send a draft, and a notice for a cancelled invoice.
      - <<: *read_invoice
        name: guard
        when: .facts | (.state | IN("posted", "paid") | not) or .recipients == []
        effect: read
        require: [{that: 'false', else: '"Only a posted or paid invoice can be sent, and its customer needs an email address."'}]
      # It takes no reference and leaves no trace in the API, so there is no recover.
      - name: mail
        request: POST /v2.0/companies({company})/salesInvoices({id})/Microsoft.NAV.send
        path: *by_invoice
    result: '{id: .args.id, sent: false, queued: true}'

  recordPayment:
    unsupported: API v2.0 can add a line to a payment journal, but has no action that posts that line alone.

  reserveStock:
    unsupported: API v2.0 has no entity for reservations.

  searchDeals:
    title: Search deals
    module: sales
    description: List the sales deals, each with its stage and value. Any deal in progress counts as qualified.
    effect: read
    permission: deal.read
    input: {type: object, properties: {}}
    output: {type: object, properties: {items: {type: array, items: *deal}}}
    paging: {style: link, next: '.steps.deals["@odata.nextLink"]'}
    steps:
      - *read_company
      - name: deals
        request: GET /v2.0/companies({company})/opportunities
        headers: page_size
        query: '{"$select": "id,description,status,estimatedValue"}'
    result: |
      .steps.company.value[0].currencyCode as $currency | {items: [.steps.deals.value[] | {
        id, title: .description, value: (.estimatedValue | money), currency: $currency,
        stage: (.status | gsub("_x0020_"; " ") | translate({"Not Started": "lead", "In Progress": "qualified", Won: "won", Lost: "lost"}))
      }]}

  moveDeal:
    unsupported: An opportunity's status is read-only in API v2.0.
