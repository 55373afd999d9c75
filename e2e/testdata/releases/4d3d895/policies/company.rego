package countersign

approval contains {"reason": "The invoice is above 5,000.", "by": permission} if {
	input.tool.name == "recordPayment"
	input.facts.total > 5000
	some permission in ["payment.approve", "payment.release"]
}

deny contains "This invoice has a payment already." if {
	input.tool.name == "recordPayment"
	count(input.history) > 0
}

charge contains {
	"budget": concat(":", ["payments", input.facts.customer]),
	"amount": input.args.amount,
	"unit": "EUR",
	"limit": 1000,
	"per": "36500d",
} if {
	input.tool.name == "recordPayment"
}
