# countersign adapter test adapters/shipped/businesscentral/tests.yaml
# Written from Microsoft's reference, $metadata and AL source for API v2.0. They prove the mapping, not Business Central.
url: https://erp.example.com/v2.0/Production/api
vars: {tenant: example.com, company: cccccccc-0000-0000-0000-000000000001}

always:
  - request: POST https://login.microsoftonline.com/example.com/oauth2/v2.0/token
    form:
      {grant_type: client_credentials, client_id: test-client_id, client_secret: test-client_secret,
       scope: 'https://api.businesscentral.dynamics.com/.default'}
    reply: {access_token: the-token, token_type: Bearer, expires_in: 3599}
  - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/companyInformation
    reply: {value: [{currencyCode: EUR}]}

x-replies:
  - &id aaaaaaaa-0000-0000-0000-000000000004
  - &customer bbbbbbbb-0000-0000-0000-000000000007
  - &item dddddddd-0000-0000-0000-000000000001
  - &draft
    {id: *id, number: S-1001, externalDocumentNumber: TESTREFERENCE, status: Draft, invoiceDate: '2030-01-31', postingDate: '2030-01-31',
     customerId: *customer, billToCustomerId: *customer, customerName: Bakery, email: '', currencyCode: EUR, pricesIncludeTax: false,
     totalAmountExcludingTax: 39.98, totalTaxAmount: 8.4, totalAmountIncludingTax: 48.38, remainingAmount: 48.38,
     salesInvoiceLines: [{lineType: Item, itemId: *item, description: Widget, quantity: 2, unitPrice: 19.99, amountExcludingTax: 39.98},
                         {lineType: Comment, description: Rye}]}
  - &read GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices(aaaaaaaa-0000-0000-0000-000000000004)
  - &is_draft {request: *read, reply: *draft}
  - &is_open {request: *read, reply: {<<: *draft, status: Open}}
  - &is_posted
    request: GET /microsoft/automate/v1.0/companies(cccccccc-0000-0000-0000-000000000001)/postedSalesInvoices
    query: {$filter: number eq 'S-1001', $select: apiId}
    headers: {Data-Access-Intent: ReadWrite}
    reply: {value: [{apiId: *id}]}
  - &not_posted {<<: *is_posted, reply: {value: []}}
  - &post POST /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices(aaaaaaaa-0000-0000-0000-000000000004)/Microsoft.NAV.post
  - &send POST /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices(aaaaaaaa-0000-0000-0000-000000000004)/Microsoft.NAV.send
  - &invoice
    {id: *id, number: S-1001, state: draft, date: '2030-01-31', customer: *customer, customerName: Bakery, currency: EUR, description: Rye,
     net: '39.98', tax: '8.40', total: '48.38', due: '48.38', lines: [{product: *item, name: Widget, quantity: 2, price: '19.99', net: '39.98'}]}
  - &contact
    request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/customers(bbbbbbbb-0000-0000-0000-000000000007)
    reply: {id: *customer, displayName: Bakery, email: pay@example.com, currencyCode: EUR}
  - &product
    request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/items(dddddddd-0000-0000-0000-000000000001)
    reply: &widget
      {id: *item, number: W1, displayName: Widget, type: Inventory, unitPrice: 19.99, priceIncludesTax: false, inventory: 5,
       baseUnitOfMeasureId: 00000000-0000-0000-0000-000000000000}
  - &order {customer: *customer, lines: [{product: *item, quantity: 2}], description: Rye}
  - &parent bbbbbbbb-0000-0000-0000-000000000008
  - &create POST /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices
  - &created {request: *create, status: 201, reply: {id: *id}}
  - &is_versioned {request: *read, reply: {<<: *draft, '@odata.etag': W/"1"}}
  - &deleted
    request: DELETE /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices(aaaaaaaa-0000-0000-0000-000000000004)
    headers: {If-Match: W/"1"}
    status: 204

tests:
  - name: a search doubles a quote, and asks the server to page
    call: searchContacts
    args: &search {query: O'Brien, limit: 1}
    requests:
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/customers
        query: {$schemaversion: '2.1', $select: 'id,displayName,email', $filter: "contains(tolower(displayName),'o''brien')"}
        headers: {Authorization: Bearer the-token, Prefer: odata.maxpagesize=1}
        reply:
          value: [{id: *customer, displayName: O'Brien, email: ''}]
          '@odata.nextLink': https://elsewhere.example.com/v2.0/Production/api/v2.0/companies(cccccccc-0000-0000-0000-000000000001)/customers?$skiptoken=7
    result: {items: [{id: *customer, name: O'Brien, email: null}]}
    more: true

  - name: the next page stays on the configured host
    call: searchContacts
    args: *search
    next_page: true
    requests:
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/customers?$skiptoken=7
        reply: {value: []}
    more: false

  - call: examineContact
    args: {id: *customer}
    requests: [*contact]
    result: {id: *customer, name: Bakery, email: pay@example.com, currency: EUR}

  - name: a product is sought by its code first
    call: searchProducts
    args: {query: w1}
    requests:
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/items
        query: {$filter: number eq 'W1', $select: number}
        reply: {value: [{number: W1}]}
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/items
        query: {$schemaversion: '2.1', $select: 'id,number,displayName,type,unitPrice,priceIncludesTax,inventory', $filter: number eq 'W1'}
        reply: {value: [*widget]}
    result: {items: [{id: *item, code: W1, name: Widget, price: '19.99', currency: EUR, available: 5}]}

  - name: a corrective invoice is listed by what is left to pay
    call: searchInvoices
    args: {customer: *customer, state: paid}
    requests:
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices
        query:
          $select: id,number,status,invoiceDate,customerId,customerName,currencyCode,totalAmountIncludingTax,remainingAmount
          $filter: (customerId eq bbbbbbbb-0000-0000-0000-000000000007) and (status eq 'Paid' or status eq 'Corrective')
        reply: {value: [{<<: *draft, status: Corrective}]}
    result: {items: []}

  - {name: a released draft is a draft, call: getInvoice, args: &by_id {id: *id}, requests: [*is_open, *not_posted], result: *invoice}

  - name: another company's invoice is not below this one's path
    call: approveInvoice
    args: *by_id
    requests: [{request: *read, status: 404, reply: {error: {code: Internal_RecordNotFound, message: It does not exist.}}}]
    refusal: denied
    message: no such invoice

  - call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - request: POST /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices
        body:
          {customerId: *customer, externalDocumentNumber: TESTREFERENCE, invoiceDate: '2030-01-31', postingDate: '2030-01-31',
           salesInvoiceLines: [{lineType: Item, itemId: *item, quantity: 2, unitPrice: 19.99, discountPercent: 0},
                               {lineType: Comment, description: Rye}]}
        status: 201
        reply: {id: *id}
      - *is_draft
    facts: {customer: *customer, currency: EUR, net: 39.98, date: '2030-01-31'}
    result: *invoice

  - name: an invoice is found after a 504
    call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - request: POST /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices
        status: 504
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices
        query: {$filter: externalDocumentNumber eq 'TESTREFERENCE', $expand: salesInvoiceLines}
        reply: {value: [*draft]}
    result: *invoice

  - name: a list price does not serve another currency
    call: createInvoice
    args: *order
    requests: [{<<: *contact, reply: {id: *customer, currencyCode: USD}}, *product]
    refusal: denied
    message: Give each line a price

  - call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 204}, *is_open]
    result: {<<: *invoice, state: posted}

  - name: a refusal is passed on
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 400, reply: {error: {code: Application_DialogException, message: 'Too early.  CorrelationId: 1.'}}}]
    refusal: erp_rejected
    message: Too early.

  - name: a posting that only released the draft stays unknown
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 400, reply: {error: {code: Internal_DataNotFoundFilter}}}, *is_open, *not_posted]
    refusal: outcome_unknown

  - name: a posting whose reply was lost is found
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, no_reply: true}, *is_open, *is_posted]
    result: {<<: *invoice, state: posted}

  - call: sendInvoice
    args: *by_id
    requests: [*is_open, *is_posted, *contact, {request: *send, status: 204}]
    facts: {id: *id, state: posted, customer: *customer, currency: EUR, total: 48.38, date: '2030-01-31', recipients: [pay@example.com]}
    result: {id: *id, sent: false, queued: true}

  - {name: a released draft is not sent, call: sendInvoice, args: *by_id, requests: [*is_open, *not_posted, *contact, *is_open], refusal: denied}

  - call: searchDeals
    requests:
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/opportunities
        reply: {value: [{id: *id, description: Ovens, status: In_x0020_Progress, estimatedValue: 5000}]}
    result: {items: [{id: *id, title: Ovens, stage: qualified, value: '5000.00', currency: EUR}]}

  - name: a draft in the bill-to customer's currency is deleted
    call: createInvoice
    args: *order
    requests: [*contact, *product, *created, {request: *read, reply: {<<: *draft, billToCustomerId: *parent, currencyCode: USD}}, *is_versioned, *deleted]
    refusal: erp_rejected
    message: were undone

  - name: a draft that bills another customer is deleted
    call: createInvoice
    args: *order
    requests: [*contact, *product, *created, {request: *read, reply: {<<: *draft, billToCustomerId: *parent}}, *is_versioned, *deleted]
    refusal: erp_rejected
    message: another customer

  - name: a net price is not billed as gross
    call: createInvoice
    args: *order
    requests: [*contact, *product, *created, &is_gross {request: *read, reply: {<<: *draft, pricesIncludeTax: true}}, *is_versioned, *deleted]
    refusal: erp_rejected
    message: include tax

  - name: a draft that was posted meanwhile is not deleted
    call: createInvoice
    args: *order
    requests: [*contact, *product, *created, *is_gross, *is_open]
    refusal: partially_written
    message: TESTREFERENCE

  - name: a recovered draft in another currency is no success
    call: createInvoice
    args: *order
    requests:
      - *contact
      - *product
      - {request: *create, no_reply: true}
      - {request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/salesInvoices, reply: {value: [{<<: *draft, currencyCode: USD}]}}
    refusal: partially_written

  - name: the party and the mail's fallback address are the bill-to customer's
    call: sendInvoice
    args: *by_id
    requests:
      - {request: *read, reply: {<<: *draft, status: Paid, billToCustomerId: *parent}}
      - request: GET /v2.0/companies(cccccccc-0000-0000-0000-000000000001)/customers(bbbbbbbb-0000-0000-0000-000000000008)
        reply: {id: *parent, email: group@example.com}
      - {request: *send, status: 204}
    facts: {id: *id, state: paid, customer: *parent, currency: EUR, total: 48.38, date: '2030-01-31', recipients: [group@example.com]}

  - name: a currency that changed during the posting is reported
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 204}, {request: *read, reply: {<<: *draft, status: Open, currencyCode: USD}}]
    refusal: partially_written

  - name: a 429 with an application code can be retried
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 429, reply: {error: {code: Application_TooManyRequests, message: Too many requests.}}}]
    refusal: erp_unavailable

  - name: a timeout with an application code is reconciled
    call: approveInvoice
    args: *by_id
    requests: [*is_draft, {request: *post, status: 504, reply: {error: {code: Application_Timeout, message: Timed out.}}}, *is_open, *is_posted]
    result: {<<: *invoice, state: posted}

  - name: a missing record rejects a create
    call: createInvoice
    args: *order
    requests: [*contact, *product, {request: *create, status: 404, reply: {error: {code: Internal_RecordNotFound, message: The VAT Posting Setup does not exist.}}}]
    refusal: erp_rejected
    message: VAT Posting Setup

  - name: a wrong URL is not a missing contact
    call: examineContact
    args: {id: *customer}
    requests: [{<<: *contact, status: 404, reply: {error: {code: BadRequest_NotFound, message: No HTTP resource was found.}}}]
    refusal: erp_rejected
    message: url
