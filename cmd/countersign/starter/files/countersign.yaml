# Paths are relative to this file. A running server reloads it, and the policies, when they change.
listen: 127.0.0.1:8080
data_dir: data # the ledger and its keys: back it up, and keep it out of git
policies: policies

# People sign in at the listen address. For clients on other machines, put a reverse proxy with TLS in front:
# public_url: https://mcp.example.com
# trusted_proxies: [127.0.0.1]

erps:
  sample:
    # The path of your own file, or a shipped adapter: businesscentral, dolibarr, erpnext, odoo, s4hana, sample, tryton
    adapter: sample
    url: http://127.0.0.1:18400 # where `countersign sample-erp` listens
    secrets:
      # This key is public. Read a real one from the environment: api_key: ${ERP_API_KEY}
      api_key: sample-erp-key

# A key belongs to one organisation, and a person to each in which they have a role (`countersign person invite`).
# An organisation has no access until `countersign org set` opens it.
orgs:
  acme:
    name: Acme Sample Works
    erp: sample
    timezone: UTC # where a budget's days and months begin
    vars: {company: 1} # the adapter takes the company from here, never from an argument

# A caller lists and runs only the tools whose permission its role grants.
# mcp.use and mcp.send let a role's people in, and let them send, where the organisation's defaults are off.
roles:
  viewer:
    grants: [contact.read, product.read, invoice.read, deal.read]
  clerk:
    inherits: [viewer]
    grants: [invoice.create, invoice.approve, payment.record, stock.reserve, deal.move]
  controller:
    inherits: [clerk]
    # Only a person can send or approve: a key cannot, whatever its role.
    grants: [invoice.send, invoice.review, contact.bank, call.repeat, budget.approve]
  admin:
    # In the console nobody gives a role with more than they hold, so this one holds the others.
    inherits: [controller]
    grants: [activity.read, policy.read, calls.resolve, budgets.read, credits.manage, people.manage, keys.manage, org.manage]

# A budget needs no Rego. With each: person, a person and all their keys share one limit, so a second key gains nothing.
# budgets:
#   daily-invoices: {tools: [createInvoice], each: person, limit: {calls: 200}, per: day}
