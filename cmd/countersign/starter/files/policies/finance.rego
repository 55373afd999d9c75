# Every .rego file in this folder adds to the base policy, which enforces roles and access switches.
# A rule can only restrict: a refusal always wins.
#
# input.args holds the call's arguments. input.facts is read from the ERP just before the decision,
# so an agent cannot misstate it. `countersign check` reports a misspelt name in either.
package countersign

# deny refuses one call. The model reads the message, so say what to do next.
deny contains "This invoice is still a draft. Approve it before recording a payment." if {
	input.tool.name == "recordPayment"
	input.facts.state == "draft"
}

# approval holds a write for a person who has that permission.
# approveInvoice takes only an id: the total, with tax, comes from the ERP.
# abs covers a credit note, whose total is negative.
approval contains {"reason": "The invoice is above 5,000.", "by": "invoice.review"} if {
	input.tool.name == "approveInvoice"
	abs(input.facts.total) > 5000
}

# charge spends from a budget. This one is per customer and shared by all callers,
# so that splitting a payment, or taking another key, gains nothing.
charge contains {
	"budget": concat(":", ["payments", input.facts.customer]),
	"amount": input.args.amount,
	"unit": input.facts.currency,
	"limit": 1000,
	"per": "24h",
} if {
	input.tool.name == "recordPayment"
}

# mask hides a field, at any depth, in all that the caller gets.
mask contains "iban" if not "controller" in input.caller.roles

# forbid takes a tool out of the caller's list. It sees no arguments or facts.
# forbid contains "Stock is frozen for the count." if input.tool.name == "reserveStock"
# rate adds a token bucket to the default ones.
# rate contains {"bucket": "searches", "per_second": 1, "burst": 10} if input.tool.name == "searchContacts"
