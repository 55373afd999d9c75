# The first policy revision. Only the ledger's archive of it is read.
package countersign

deny contains "Payments are frozen." if input.tool.name == "recordPayment"

# This release loaded it although no role grants budget.approve.
charge contains {"budget": "soft", "amount": 1, "unit": "calls", "limit": 5, "per": "day", "over": "approval"} if {
	input.tool.name == "recordPayment"
}
