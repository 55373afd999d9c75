# countersign adapter test adapters/shipped/s4hana/tests.yaml
# Written from SAP's descriptions of these services. They prove the mapping, not S/4HANA.
vars: {company: '1710', client: '100', plant: '1710', storage_location: 171A, reserve_location: 171R}

x-replies:
  - &ours {request: GET /API_BUSINESS_PARTNER/A_CustomerCompany, reply: {d: {results: [{Customer: '0000000007'}]}}}
  - &partner
    request: GET /API_BUSINESS_PARTNER/A_BusinessPartner
    reply:
      d:
        results:
          - Customer: '7'
            BusinessPartnerFullName: O'Brien
            to_BusinessPartnerAddress: {results: [{to_EmailAddress: {results: [{EmailAddress: pay@example.com, IsDefaultEmailAddress: true}]}}]}
            to_BusinessPartnerBank:
              results:
                - {IBAN: DE89370400440532013000, ValidityStartDate: null, ValidityEndDate: /Date(1600000000000+0000)/}
                - {IBAN: ES9121000418450200051332, ValidityStartDate: /Date(1600000000000+0000)/, ValidityEndDate: /Date(253402300799000+0000)/}
  - &name {request: GET /API_BUSINESS_PARTNER/A_Customer, reply: {d: {results: [{Customer: '7', CustomerName: O'Brien}]}}}
  - &billing GET /API_BILLING_DOCUMENT_SRV/A_BillingDocument
  - &document
    {BillingDocument: '0090000004', BillingDocumentDate: /Date(1896048000000)/, SoldToParty: '7', TransactionCurrency: EUR,
     BillingDocumentIsCancelled: false, OverallBillingStatus: A, InvoiceClearingStatus: A,
     TotalNetAmount: '39.980', TaxAmount: '8.400', TotalGrossAmount: '48.380',
     to_Item: {results: [{Material: W1, BillingDocumentItemText: Widget, BillingQuantity: '2.000', NetAmount: '39.980'}]}}
  - &summary {id: '90000004', number: '90000004', state: posted, date: '2030-01-31', customer: '7', customerName: O'Brien, currency: EUR, total: '48.38'}
  - &product {request: GET /API_PRODUCT_SRV/A_ProductPlant, reply: {d: {results: [{Product: W1}]}}}
  - &stock {request: GET /API_MATERIAL_STOCK_SRV/A_MatlStkInAcctMod, reply: {d: {results: [{MatlWrhsStkQtyInMatlBaseUnit: '10'}]}}}
  - &claims
    request: GET /API_RESERVATION_DOCUMENT_SRV/A_ReservationDocumentItem
    reply: {d: {results: [{ResvnItmRequiredQtyInBaseUnit: '8', ResvnItmWithdrawnQtyInBaseUnit: '1'}]}}
  - &token
    request: GET /API_RESERVATION_DOCUMENT_SRV/
    query: {sap-client: '100'}
    headers: {X-CSRF-Token: Fetch}
    reply_headers: {X-CSRF-Token: the-token, Set-Cookie: SAP_SESSIONID=s; Path=/}
  - &reserve POST /API_RESERVATION_DOCUMENT_SRV/A_ReservationDocumentHeader
  - &three {product: W1, quantity: 3}

tests:
  - name: a name is sought, then kept to the company
    call: searchContacts
    args: {query: O'B}
    requests:
      - {<<: *name, query: {sap-client: '100', $filter: "substringof('O''B',CustomerName)", $select: Customer, $top: 51}}
      - <<: *ours
        query: {sap-client: '100', $filter: (CompanyCode eq '1710') and (Customer eq '7'), $select: Customer, $orderby: Customer, $top: 20, $skip: 0}
      - *partner
    result: {items: [{id: '7', name: O'Brien, email: pay@example.com}]}

  - {name: no name matches, call: searchContacts, args: {query: x}, requests: [{<<: *name, reply: {d: {results: []}}}], result: {items: []}}

  - name: the bank account is the one that is valid today
    call: examineContact
    args: {id: '7'}
    requests: [*ours, *partner]
    result: {id: '7', name: O'Brien, email: pay@example.com, iban: ES9121000418450200051332}

  - call: searchProducts
    args: {query: wid}
    requests:
      - request: GET /API_PRODUCT_SRV/A_ProductDescription
        query:
          {sap-client: '100', $orderby: Product, $top: 20, $skip: 0,
           $filter: "(Language eq 'EN') and (substringof('WID',Product) or substringof('wid',ProductDescription))"}
        reply: {d: {results: [{Product: WID1, ProductDescription: Widget}]}}
    result: {items: [{id: WID1, code: WID1, name: Widget}]}

  - call: searchInvoices
    requests: [{request: *billing, reply: {d: {results: [{<<: *document, InvoiceClearingStatus: C}]}}}, *name]
    result: {items: [{<<: *summary, state: paid}]}

  - call: getInvoice
    args: {id: '90000004'}
    requests: [{request: *billing, reply: {d: {results: [*document]}}}, *name]
    result: {<<: *summary, net: '39.98', tax: '8.40', lines: [{product: W1, name: Widget, quantity: 2, price: '19.99', net: '39.98'}]}

  - name: another company's invoice
    call: getInvoice
    vars: {company: '1010'}
    args: {id: '90000004'}
    requests:
      - request: *billing
        query: {sap-client: '100', $expand: to_Item, $filter: CompanyCode eq '1010' and SDDocumentCategory eq 'M' and BillingDocument eq '90000004'}
        reply: {d: {results: []}}
    refusal: denied

  - {name: a sign-in page is no list, call: searchInvoices, requests: [{request: *billing, reply_text: Log on}], refusal: erp_unavailable}

  - name: a reservation carries the token and its cookie
    call: reserveStock
    args: *three
    requests:
      - *product
      - *stock
      - *claims
      - *token
      - request: *reserve
        headers: {X-CSRF-Token: the-token, Cookie: SAP_SESSIONID=s}
        body:
          GoodsMovementType: '311'
          ReservationDate: /Date(1896048000000)/
          IssuingOrReceivingPlant: '1710'
          IssuingOrReceivingStorageLoc: 171R
          to_ReservationDocumentItem:
            results: [{Product: W1, Plant: '1710', StorageLocation: 171A, ResvnItmRequiredQtyInBaseUnit: '3', ReservationItemText: TESTREFERENCE}]
        status: 201
        reply: {d: {Reservation: '0000012345'}}
    facts: {product: W1}
    result: &reservation {id: '12345', product: W1, quantity: 3}

  - name: a reservation whose reply was lost is found
    call: reserveStock
    args: *three
    requests:
      - *product
      - *stock
      - *claims
      - *token
      - {request: *reserve, no_reply: true}
      - {<<: *claims, reply: {d: {results: [{Reservation: '12345', ReservationItemText: TESTREFERENCE}]}}}
    result: *reservation

  - name: a refusal is passed on
    call: reserveStock
    args: *three
    requests: [*product, *stock, *claims, *token, {request: *reserve, status: 400, reply: {error: {message: {lang: en, value: It is locked.}}}}]
    refusal: erp_rejected
    message: It is locked.

  - name: open reservations count against the stock
    call: reserveStock
    args: {product: W1, quantity: 4}
    requests: [*product, *stock, *claims]
    refusal: denied
    message: not enough stock
