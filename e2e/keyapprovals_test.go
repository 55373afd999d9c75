package e2e

import (
	"net/http"
	"regexp"
	"testing"
)

func TestPromise6OwnerlessKeyNeedsOneMoreApprover(t *testing.T) {
	o := newOwnerlessOffice(t, setup{policy: largeInvoices + paymentBudget})
	second := o.createUser("second@example.com", "acme", "approver")
	payer := o.createUser("payer@example.com", "acme", "clerk").connect("acme")
	firstCall := o.clerk.pay("2", 1).assertOutcome("done").Meta.CallID

	const explanation = "A key without an owner"
	// Each request is made after the previous payment, which changes the invoice's facts.
	for cause, requestApproval := range map[string]func() string{
		"rule": func() string {
			return o.clerk.pay("5", 5).assertOutcome("approval_required", explanation).getApprovalURL()
		},
		"repeat": func() string {
			return o.clerk.call("recordPayment", `{"invoice":"2","amount":1,"repeat_of":%q}`, firstCall).assertOutcome("approval_required", explanation).getApprovalURL()
		},
		"paying key": func() string {
			body := payer.post(callBody("recordPayment", `{"invoice":"5","amount":7}`), "X-API-Key", o.clerk.key).body
			assertContains(t, body, explanation)
			return regexp.MustCompile(`/approvals/\w+`).FindString(body)
		},
	} {
		link := requestApproval()
		writeCount := o.erp.countWrites()
		assertContains(t, o.approver.submitDecision(link, "approve").body, explanation, "waits for someone else")
		o.approver.submitDecision(link, "approve", "version", "1")
		assertEqual(t, cause+": writes after one approver", o.erp.countWrites(), writeCount)
		assertContains(t, second.submitDecision(link, "approve").body, "Approved and done")
	}
}

func TestOwnerlessKeyNeedsTwoApproversToPassABudget(t *testing.T) {
	hooks := newFaultInjectingProxy(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	o := newOwnerlessOffice(t, setup{config: `budgets: {takings: {tools: [recordPayment], amount: args.amount, limit: {EUR: 10}, per: day, over: approval}}
approvals: {webhooks: [{url: "` + hooks.url + `/slack", format: slack}]}`})
	link := o.clerk.pay("2", 11).getApprovalURL()
	waitUntil(t, "a notice is sent", func() bool { return len(hooks.listRequests("POST")) > 0 })
	assertContains(t, hooks.listRequests("POST")[0].body, "one more person must approve")
	o.approver.submitDecision(link, "approve")
	assertEqual(t, "writes after one approver", o.erp.countWrites(), 0)

	// The request keeps the needs that it had when it was made.
	o.assignOwner("clerk", "owner@example.com")
	assertEqual(t, "link of the retry", o.clerk.pay("2", 11).getApprovalURL(), link)
	assertContains(t, o.createUser("second@example.com", "acme", "approver").submitDecision(link, "approve").body, "Approved and done")
}

func TestPromise6NoOwnerOfATransferredKeyApprovesItsCalls(t *testing.T) {
	o := newOwnerlessOffice(t, setup{policy: largeInvoices + "\n" + `approval contains {"reason": "Twice.", "by": "call.repeat"} if input.args.amount == 2`})
	previous, next := o.createUser("previous@example.com", "acme", "approver"), o.createUser("next@example.com", "acme", "approver")
	key := o.newAgent("acme", "clerk", "nightly", "--owner", previous.email)
	waiting, halfSigned := key.pay("5", 1).getApprovalURL(), key.pay("5", 2).getApprovalURL()
	next.submitDecision(halfSigned, "approve")

	o.createInvitation("outsider@example.com", "--org", "globex", "--role", "clerk")
	_, problem, _ := o.runCommand("key", "set", "--org", "acme", "--name", "nightly", "--owner", "outsider@example.com")
	assertContains(t, problem, "cannot own a key of acme")
	_, problem, _ = o.runCommand("key", "set", "--org", "acme", "--name", "missing", "--owner", next.email)
	assertContains(t, problem, `no key named "missing"`)
	o.mustRunCommand("key", "set", "--org", "acme", "--name", "nightly", "--owner", next.email)
	assertContains(t, o.mustRunCommand("audit", "export"), `"action":"key.set"`, `"previous_owner":"per_`)

	for _, link := range []string{waiting, key.pay("5", 3).getApprovalURL()} {
		previous.submitDecision(link, "approve", "version", "1")
		next.submitDecision(link, "approve", "version", "1")
	}
	o.approver.submitDecision(halfSigned, "approve")
	assertEqual(t, "writes approved by an owner", o.erp.countWrites(), 0)

	o.mustRunCommand("person", "disable", previous.email)
	assertEqual(t, "status after the previous owner left", key.status(), http.StatusOK)
	assertContains(t, o.approver.submitDecision(waiting, "approve").body, "Approved and done")
}
