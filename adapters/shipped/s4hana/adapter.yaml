# SAP S/4HANA over its OData V2 services. docs/erps.md is the manual.
#   secrets: user, password
#   vars:    company; client and language are optional; plant, storage_location and reserve_location for reserveStock
name: s4hana

auth:
  basic: '{user: .secrets.user, password: .secrets.password}'
  csrf:
    request: GET /API_RESERVATION_DOCUMENT_SRV/
    query: '{"sap-client": .org.vars.client?}'

defaults:
  query: '{"sap-client": .org.vars.client?}'
  value: .reply.body.d | .results // .
  outcomes:
    - {when: .reply.status == 400, is: rejected, message: .reply.body.error.message.value}
    - {when: .reply.status == 403, is: rejected, message: '"The SAP user lacks an authorisation, or the service is not active."'}
    # A sign-in page, or XML.
    - {when: '.reply.status < 300 and .reply.body.d? == null', is: unknown}

definitions: |
  def money: fixed(6) | sub("0{1,4}$"; "");
  def filled: if . == "" then null else . end;
  # A numeric key comes with or without its leading zeros.
  def key: if test("^[0-9]+$") then sub("^0+(?<digit>[0-9])"; .digit) else . end;
  def ours: "CompanyCode eq \(.org.vars.company | tostring | odata_v2)";
  def paged: {"$top": .page.size, "$skip": .page.offset};
  def among_customers(ids): ids | unique | map("Customer eq \(odata_v2)") | join(" or ");
  def email:
    [.to_BusinessPartnerAddress.results[]?.to_EmailAddress.results[]]
    | first((.[] | select(.IsDefaultEmailAddress)), .[0]) | .EmailAddress;
  def contact: {id: (.Customer | key), name: .BusinessPartnerFullName, email: email};

  # Category M is an invoice, as apart from a credit memo, a cancellation or a pro forma.
  def our_invoices: "\(ours) and SDDocumentCategory eq 'M'";
  def state:
    if .BillingDocumentIsCancelled then "cancelled"
    elif .OverallBillingStatus != "A" then "draft"
    elif .InvoiceClearingStatus == "C" then "paid"
    else "posted" end;
  def summary($customers): (.SoldToParty | key) as $customer | {
    id: (.BillingDocument | key), number: (.BillingDocument | key), state: state, date: (.BillingDocumentDate | date),
    customer: $customer, customerName: (first($customers[]? | select((.Customer | key) == $customer) | .CustomerName) // null),
    currency: .TransactionCurrency, total: (.TotalGrossAmount | money)
  };

  def in_store: "Plant eq \(.org.vars.plant? // "" | tostring | odata_v2) and StorageLocation eq \(.org.vars.storage_location? // "" | tostring | odata_v2)";
  def reservation($id): {id: ($id | key), product: .args.product, quantity: .args.quantity};

x-schemas:
  - &id {type: string, minLength: 1, maxLength: 10}
  - &text {type: string}
  - &money {type: string, description: 'An exact decimal, such as "19.90".'}
  - &state {type: string, enum: [draft, posted, paid, cancelled]}
  - &quantity {type: integer, minimum: 1, maximum: 1000000}
  - &by_id {type: object, properties: {id: *id}, required: [id]}
  - &by_text
    type: object
    properties:
      query: {type: string, maxLength: 40, description: Text to look for. Leave it out to list all.}
  - &product
    type: object
    properties: {id: *text, code: *text, name: *text}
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
  - &invoice
    type: object
    properties:
      <<: *summary_fields
      net: *money
      tax: *money
      lines:
        type: array
        items: {type: object, properties: {product: *text, name: *text, quantity: {type: number}, price: *money, net: *money}}

x-steps:
  - &name_customers
    name: customers
    when: .steps.invoices != []
    request: GET /API_BUSINESS_PARTNER/A_Customer
    query: '{"$filter": among_customers([.steps.invoices[].SoldToParty]), "$select": "Customer,CustomerName"}'

tools:
  searchContacts:
    title: Search contacts
    module: contacts
    description: >-
      Find customers whose name contains some text, in the same letter case. Use it to get the id that examineContact and
      searchInvoices take.
    effect: read
    permission: contact.read
    input: *by_text
    output:
      type: object
      properties:
        items: {type: array, items: {type: object, properties: {id: *text, name: *text, email: *text}}}
    searches: {query: [name]}
    paging: {style: offset, max_size: 50}
    steps:
      # No entity has both the name and the company code.
      - name: named
        when: .args.query | filled
        request: GET /API_BUSINESS_PARTNER/A_Customer
        query: '{"$filter": "substringof(\(.args.query | odata_v2),CustomerName)", "$select": "Customer", "$top": 51}'
        require: [{that: .steps.named | length <= 50, else: '"More than 50 customers match. Give more of the name."'}]
      - name: customers
        when: .steps.named != []
        request: GET /API_BUSINESS_PARTNER/A_CustomerCompany
        query: |
          paged + {
            "$select": "Customer", "$orderby": "Customer",
            "$filter": ([ours, if .steps.named then among_customers([.steps.named[].Customer]) else null end] | all_of)
          }
      - name: partners
        when: .steps.customers | length > 0
        request: GET /API_BUSINESS_PARTNER/A_BusinessPartner
        query: |
          {
            "$filter": among_customers([.steps.customers[].Customer]), "$expand": "to_BusinessPartnerAddress/to_EmailAddress",
            "$select": "Customer,BusinessPartnerFullName,to_BusinessPartnerAddress/to_EmailAddress"
          }
    # A customer whose partner record is hidden keeps its place, since a short page would end the list.
    result: |
      INDEX(.steps.partners[]? | contact; .id) as $contacts
      | {items: [.steps.customers[]?.Customer | key | $contacts[.] // {id: .}]}

  examineContact:
    title: Examine a contact
    module: contacts
    description: Read one customer's name, email and bank account. Get the id from searchContacts.
    effect: read
    permission: contact.read
    uri: erp://contacts/{id}
    input: *by_id
    output: {type: object, properties: {id: *text, name: *text, email: *text, iban: *text}}
    steps:
      - name: customers
        request: GET /API_BUSINESS_PARTNER/A_CustomerCompany
        query: '{"$filter": "\(ours) and Customer eq \(.args.id | odata_v2)", "$select": "Customer"}'
        require: [{that: '.steps.customers != []', else: &no_contact '"There is no such contact. Find its id with searchContacts."'}]
      - name: partners
        request: GET /API_BUSINESS_PARTNER/A_BusinessPartner
        query: |
          {"$filter": among_customers([.steps.customers[].Customer]), "$expand": "to_BusinessPartnerAddress/to_EmailAddress,to_BusinessPartnerBank"}
        require: [{that: '.steps.partners != []', else: *no_contact}]
    result: |
      .call.date as $today | .steps.partners[0] | contact + {iban: (first(
        .to_BusinessPartnerBank.results[] | select(((.ValidityStartDate | date) // $today) <= $today and ((.ValidityEndDate | date) // $today) >= $today)
        | .IBAN | filled | values
      ) // null)}

  changeBankDetails:
    unsupported: SAP keeps a bank key and an account number with each IBAN, and this tool takes neither.

  searchProducts:
    title: Search products
    module: stock
    description: >-
      Find products whose code or name contains some text. The name must be in the same letter case. Use it to get the id
      that reserveStock takes.
    effect: read
    permission: product.read
    input: *by_text
    output: {type: object, properties: {items: {type: array, items: *product}}}
    searches: {query: [code, name]}
    paging: {style: offset}
    steps:
      - name: products
        request: GET /API_PRODUCT_SRV/A_ProductDescription
        query: |
          paged + {
            "$orderby": "Product",
            "$filter": ([
              "Language eq \(.org.vars.language? // "EN" | odata_v2)",
              (.args.query | if filled == null then null
                else "substringof(\(ascii_upcase | odata_v2),Product) or substringof(\(odata_v2),ProductDescription)" end)
            ] | all_of)
          }
    result: '{items: [.steps.products[] | {id: .Product, code: .Product, name: .ProductDescription}]}'

  searchInvoices:
    title: Search invoices
    module: invoicing
    description: >-
      List sales invoices, oldest first, of one customer, in one state, or all. The total includes tax. A draft has not
      reached accounting yet, and a posted one is not cleared. getInvoice gives the lines.
    effect: read
    permission: invoice.read
    input: {type: object, properties: {customer: *id, state: *state}}
    output: {type: object, properties: {items: {type: array, items: *summary}}}
    searches: {customer: [customer], state: [state]}
    paging: {style: offset, max_size: 50}
    steps:
      - name: invoices
        request: GET /API_BILLING_DOCUMENT_SRV/A_BillingDocument
        query: |
          paged + {
            "$orderby": "CreationDate,BillingDocument",
            "$filter": ([
              our_invoices,
              if .args.customer then "SoldToParty eq \(.args.customer | odata_v2)" else null end,
              if .args.state then .args.state | translate({
                draft: "BillingDocumentIsCancelled eq false and OverallBillingStatus ne 'A'",
                posted: "BillingDocumentIsCancelled eq false and OverallBillingStatus eq 'A' and InvoiceClearingStatus ne 'C'",
                paid: "BillingDocumentIsCancelled eq false and OverallBillingStatus eq 'A' and InvoiceClearingStatus eq 'C'",
                cancelled: "BillingDocumentIsCancelled eq true"
              }) else null end
            ] | all_of)
          }
      - *name_customers
    result: '.steps.customers as $customers | {items: [.steps.invoices[] | summary($customers)]}'

  getInvoice:
    title: Get an invoice
    module: invoicing
    description: Read one sales invoice with its lines, its state and its total with tax.
    effect: read
    permission: invoice.read
    uri: erp://invoices/{id}
    input: *by_id
    output: *invoice
    steps:
      - name: invoices
        request: GET /API_BILLING_DOCUMENT_SRV/A_BillingDocument
        query: '{"$filter": "\(our_invoices) and BillingDocument eq \(.args.id | odata_v2)", "$expand": "to_Item"}'
        require: [{that: '.steps.invoices != []', else: '"There is no such invoice. Find its id with searchInvoices."'}]
      - *name_customers
    result: |
      .steps.customers as $customers | .steps.invoices[0] | summary($customers) + {
        net: (.TotalNetAmount | money), tax: (.TaxAmount | money),
        lines: [.to_Item.results[] | (.BillingQuantity | decimal) as $quantity | {
          product: (.Material | filled), name: .BillingDocumentItemText, quantity: $quantity, net: (.NetAmount | money),
          price: (if $quantity == 0 then null else (.NetAmount | decimal) / $quantity | money end)
        }]
      }

  createInvoice:
    unsupported: SAP bills sales orders and deliveries. The billing service cannot create a document.

  approveInvoice:
    unsupported: The V2 billing service can only read, print and cancel.

  sendInvoice:
    unsupported: The V2 billing service can only read, print and cancel.

  recordPayment:
    unsupported: SAP posts and clears payments through SOAP services.

  reserveStock:
    title: Reserve stock
    module: stock
    description: >-
      Reserve units of one product for a transfer to the storage location that is kept for this. It reserves the whole
      quantity or nothing.
    effect: write
    permission: stock.reserve
    destructive: false
    input: {type: object, properties: {product: {type: string, minLength: 1, maxLength: 40}, quantity: *quantity}, required: [product, quantity]}
    output: {type: object, properties: {id: *text, product: *text, quantity: {type: integer}}}
    audit: [id]
    resource: '"product:" + .args.product'
    lookups:
      - name: products
        request: GET /API_PRODUCT_SRV/A_ProductPlant
        query: |
          {"$filter": "Product eq \(.args.product | odata_v2) and Plant eq \(.org.vars.plant? // "" | tostring | odata_v2)", "$select": "Product"}
        require:
          - that: all(.org.vars.plant?, .org.vars.storage_location?, .org.vars.reserve_location?; . != null)
            else: '"An administrator must set the variables plant, storage_location and reserve_location."'
          # SAP also takes other spellings, which would make one product several resources.
          - that: .steps.products[0].Product == .args.product
            else: '"The plant has no such product. Find its id with searchProducts."'
    facts:
      product: {type: string, value: '.steps.products[0].Product'}
    steps:
      # Whether SAP refuses a reservation beyond the stock, or only warns in a header, is a matter of its settings.
      - name: stock
        effect: read
        request: GET /API_MATERIAL_STOCK_SRV/A_MatlStkInAcctMod
        query: |
          {
            "$filter": "Material eq \(.args.product | odata_v2) and \(in_store) and InventoryStockType eq '01' and InventorySpecialStockType eq ''",
            "$select": "MatlWrhsStkQtyInMatlBaseUnit"
          }
      - name: claims
        effect: read
        request: GET /API_RESERVATION_DOCUMENT_SRV/A_ReservationDocumentItem
        query: |
          {
            "$filter": ([
              "Product eq \(.args.product | odata_v2) and \(in_store) and DebitCreditCode eq 'H'",
              "ReservationItemIsFinallyIssued eq false and ReservationItmIsMarkedForDeltn eq false"
            ] | all_of),
            "$select": "ResvnItmRequiredQtyInBaseUnit,ResvnItmWithdrawnQtyInBaseUnit"
          }
        value: .reply.body.d
        require:
          - that: .steps.claims.__next == null
            else: '"The product has more open reservations than SAP lists at once. A person must reserve it there."'
          - that: |
              ([.steps.stock[].MatlWrhsStkQtyInMatlBaseUnit | decimal] | add // 0) as $stock
              | ([.steps.claims.results[] | (.ResvnItmRequiredQtyInBaseUnit | decimal) - (.ResvnItmWithdrawnQtyInBaseUnit | decimal)] | add // 0) as $claimed
              | $stock - $claimed >= .args.quantity
            else: '"There is not enough stock."'
      # Movement type 311 is a transfer between two storage locations.
      - name: reserved
        request: POST /API_RESERVATION_DOCUMENT_SRV/A_ReservationDocumentHeader
        body: |
          (.org.vars.plant? | tostring) as $plant | {
            GoodsMovementType: "311", ReservationDate: (.call.date | date_odata),
            IssuingOrReceivingPlant: $plant, IssuingOrReceivingStorageLoc: (.org.vars.reserve_location? | tostring),
            to_ReservationDocumentItem: {results: [{
              Product: .args.product, Plant: $plant, StorageLocation: (.org.vars.storage_location? | tostring),
              ResvnItmRequiredQtyInBaseUnit: (.args.quantity | tostring), ReservationItemText: .call.reference
            }]}
          }
    result: reservation(.steps.reserved.Reservation)
    recover:
      steps:
        - name: found
          request: GET /API_RESERVATION_DOCUMENT_SRV/A_ReservationDocumentItem
          query: '{"$filter": "Product eq \(.args.product | odata_v2) and ReservationItemText eq \(.call.reference | odata_v2)"}'
      result: .call.reference as $ours | reservation(first(.steps.found[] | select(.ReservationItemText == $ours)).Reservation)

  searchDeals:
    unsupported: These services hold no deals.

  moveDeal:
    unsupported: These services hold no deals.
