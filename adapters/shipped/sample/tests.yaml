# countersign adapter test adapters/shipped/sample/tests.yaml
vars: {company: 1}

x-replies:
  - &invoice {id: '2', company: '1', status: '1', customer: '1', currency: EUR, total: '48.38000000', due: '48.38000000'}
  - &read_invoice {request: GET /invoices/2, reply: *invoice}

tests:
  - name: a search escapes its text
    call: searchContacts
    args: {query: 100%, limit: 1}
    requests:
      - request: GET /contacts
        query: {filter: '%100\%%', page: 0, limit: 1}
        headers: {X-Api-Key: test-api_key, X-Company: 1}
        reply: [{id: '1', name: 100% Rye, email: rye@example.com, iban: XX00}]
    result: {items: [{id: '1', name: 100% Rye, email: rye@example.com}]}
    more: true

  - name: the page after the last is a 404
    call: searchContacts
    args: {query: 100%, limit: 1}
    next_page: true
    requests:
      - request: GET /contacts
        query: {filter: '%100\%%', page: 1, limit: 1}
        status: 404
    result: {items: []}
    more: false

  - name: a payment is read back
    call: recordPayment
    args: {invoice: '2', amount: '19.90'}
    requests:
      - *read_invoice
      - request: POST /payments
        body: {invoice: '2', amount: '19.90', date: 1896048000, reference: TESTREFERENCE}
        reply: 17
      - request: GET /invoices/2
        reply: {<<: *invoice, due: '28.48000000'}
    facts: {id: '2', state: posted, customer: '1', currency: EUR, total: 48.38, due: 48.38, date: '2030-01-31'}
    result: {id: '17', invoice: '2', amount: '19.90', currency: EUR, state: posted, due: '28.48'}

  - name: another company's invoice is not paid
    call: recordPayment
    vars: {company: 2}
    args: {invoice: '2', amount: '19.90'}
    requests: [*read_invoice]
    refusal: denied
    message: There is no such invoice.

  - name: a payment that is not found after a 500 stays unknown
    call: recordPayment
    args: {invoice: '2', amount: '19.90'}
    requests:
      - *read_invoice
      - {request: POST /payments, status: 500, reply_text: 'SQL error'}
      - {request: 'GET /payments?reference=TESTREFERENCE', status: 404}
    refusal: outcome_unknown
