# `countersign policy test` runs these. They need no ERP: each gives the facts that the ERP would.
x-invoice: &invoice {id: "7", state: posted, customer: "1", currency: EUR, total: 605, date: 2030-01-07}

tests:
  - name: a draft cannot be paid
    caller: {roles: [clerk]}
    tool: recordPayment
    args: {invoice: "7", amount: 100}
    facts: {<<: *invoice, state: draft, due: 605}
    expect: deny
    messages: [still a draft]

  - name: a payment spends from its customer's budget
    caller: {roles: [clerk]}
    tool: recordPayment
    args: {invoice: "7", amount: 100}
    facts: {<<: *invoice, due: 605}
    expect: allow
    charges: [{budget: "payments:1", amount: 100, limit: 1000}]

  - name: a large invoice needs a reviewer
    caller: {roles: [clerk]}
    tool: approveInvoice
    args: {id: "7"}
    facts: {<<: *invoice, state: draft, total: 5000.01}
    expect: approval
    approvers: [invoice.review]

  - name: a viewer sees no bank account
    caller: {roles: [viewer]}
    tool: examineContact
    expect: listed
    masks: [iban]
