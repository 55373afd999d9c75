listen: 127.0.0.1:0
public_url: http://localhost:8080 # tokens are bound to it, so it cannot follow the test's port
data_dir: data
policies: policies

erps:
  books:
    adapter: books.yaml
    url: ${ERP_URL}
    personal_logins: true
    secrets: {api_key: shared-test-key}

orgs:
  acme: {erp: books, timezone: Europe/Madrid, vars: {company: 1}}

roles:
  clerk: {grants: [invoice.read, payment.record]}
  approver: {grants: [invoice.read, payment.approve]}
  treasurer: {grants: [invoice.read, payment.release]}

# Every duration is 100 years, so that nothing expires before a test opens the ledger.
budgets:
  total: {tools: [recordPayment], amount: args.amount, limit: {EUR: 1000}, per: 36500d}
approvals: {expiry: 36500d}
audit: {retention: 36500d}
