name: books
auth:
  headers: '{"X-Api-Key": .secrets.api_key}'
  personal:
    optional: true
    fields: [{secret: api_key, label: API key}]

tools:
  getInvoice:
    description: Read one invoice.
    effect: read
    permission: invoice.read
    input: {type: object, properties: {id: {type: string}}, required: [id]}
    steps: [{name: invoice, request: 'GET /invoices/{id}'}]
    result: .steps.invoice | {total}

  recordPayment:
    description: Apply one payment to one invoice.
    effect: write
    permission: payment.record
    cost: 1
    input:
      type: object
      properties:
        invoice: {type: string}
        amount: {type: string, format: decimal}
        note: {type: string}
      required: [invoice, amount]
    resource: '"invoice:" + .args.invoice'
    lookups: [{name: invoice, request: 'GET /invoices/{invoice}'}]
    facts:
      customer: {type: string, value: .steps.invoice.customer}
      total: {type: decimal, value: .steps.invoice.total}
      date: {type: date, value: .call.date}
    steps:
      - name: payment
        request: POST /payments
        body: '{invoice: .args.invoice, amount: .args.amount, date: .facts.date, time: .call.time, reference: .call.reference}'
    result: .steps.payment | {id}
    recover:
      steps: [{name: found, request: GET /payments, query: '{reference: .call.reference}'}]
      result: .call.reference as $ours | first(.steps.found[] | select(.reference == $ours)) | {id}
