package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const (
	largeInvoices = `approval contains {"reason": "The invoice is above 5,000.", "by": "payment.approve"} if {
	input.tool.name == "recordPayment"
	input.facts.total > 5000
}`
	largePayment = `{"invoice":"5","amount":"900.00","idempotency_key":"k"}`
)

// approvalFixture is a shop with people who can approve.
type approvalFixture struct {
	*erpFixture
	approver *browserSession
}

func buildApprovalConfig(u setup, erpURL string) string {
	return strings.Replace(u.configText(erpURL), "roles:\n", `roles:
  approver: {inherits: [clerk], grants: [payment.approve, call.repeat, budget.approve]}
  treasurer: {grants: [payment.release]}
`, 1)
}

func newApprovalFixture(t *testing.T, u setup) *approvalFixture {
	t.Helper()
	o := newOwnerlessOffice(t, u)
	o.assignOwner("clerk", "keyholder@example.com")
	return o
}

// getApprovalURL is the path of the page that a refusal names.
func (r *reply) getApprovalURL() string {
	r.t.Helper()
	address, err := url.Parse(r.assertOutcome("approval_required").Meta.Refusal.URL)
	testenv.RequireNoError(r.t, err)
	return address.Path
}

func (v *browserSession) submitDecision(link, answer string, fields ...string) page {
	v.t.Helper()
	form := v.get(link)
	if form.status != http.StatusOK {
		form = v.get("/")
	}
	return v.submit(form, link, append(fields, "answer", answer)...)
}

func (a *agent) getApprovalState(link string) string {
	a.t.Helper()
	return a.call("get_call", `{"id":%q}`, strings.TrimPrefix(link, "/approvals/")).assertOutcome("done").getField("state")
}

func TestPromise6ApprovalCoversOneCallOnce(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + paymentBudget})
	asked := o.clerk.call("recordPayment", largePayment).assertOutcome("approval_required", o.baseURL()+"/approvals/")
	link := asked.getApprovalURL()
	again := o.clerk.call("recordPayment", `{"invoice":"5","amount":900,"idempotency_key":"another"}`)
	assertEqual(t, "the same request", again.getApprovalURL()+again.Meta.CallID, link+asked.Meta.CallID)
	assertEqual(t, "state and hold", o.clerk.getApprovalState(link)+o.clerk.getBudgetUsed("payments"), "awaiting_approval0")

	assertContains(t, o.approver.get("/approvals").body, link, "Record a payment")
	form := o.approver.get(link)
	assertContains(t, form.body, "The invoice is above 5,000.", "12,100.00", "900.00", "keyholder@example.com", "test-agent/1", "payments:2", "POST /payments", asked.Meta.CallID)
	assertEqual(t, "opening the link", o.erp.countWrites(), 0)

	second := o.createUser("second@example.com", "acme", "approver")
	forms, people := []page{form, second.get(link)}, []*browserSession{o.approver, second}
	runConcurrently(8, func(i int) string { people[i%2].submit(forms[i%2], link, "answer", "approve"); return "" })
	assertContains(t, o.approver.get(link).body, "Approved and done")
	assertEqual(t, "payments", fmt.Sprint(o.erp.countWrites(), o.clerk.getApprovalState(link), o.clerk.getBudgetUsed("payments")), "1done900")
	assertContains(t, o.erp.listRequests("POST")[0].body, asked.Meta.CallID)
	assertEqual(t, "the retry", o.clerk.call("recordPayment", largePayment).assertOutcome("done", "replay").Meta.CallID, asked.Meta.CallID)
	o.clerk.call("recordPayment", `{"invoice":"5","amount":900}`).assertOutcome("duplicate")

	if o.clerk.call("recordPayment", `{"invoice":"5","amount":"9"}`).getApprovalURL() == link {
		t.Error("another call has the same approval")
	}
	assertEqual(t, "payments at the end", o.erp.countWrites(), 1)
	assertContains(t, o.mustRunCommand("audit", "export"), `"action":"approval.sign"`, `"approved_by":"per_`)
}

func TestPromise6NoAgentAndNoRequesterCanApprove(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices})
	own := o.approver.connect("acme")
	owned := o.newAgent("acme", "approver", "owned", "--owner", o.approver.email)
	for i, requester := range []*agent{own, owned} {
		link := requester.call("recordPayment", `{"invoice":"5","amount":%d}`, i+1).getApprovalURL()
		form := o.approver.get(link)
		assertNotContains(t, form.body, `value="approve"`, "has no owner")
		assertEqual(t, "by the requester", o.approver.submit(form, link, "answer", "approve", "version", "1").status, http.StatusForbidden)
	}

	link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	body := o.approver.get(link).form("answer", "approve")
	for _, token := range []string{own.key, owned.key} {
		assertEqual(t, "by a bearer", o.newAnonymousSession().do(http.MethodPost, link, body, "Authorization", "Bearer "+token, "X-API-Key", token).url.Path, "/signin")
	}
	assertEqual(t, "from another site", o.approver.do(http.MethodPost, link, body, "Sec-Fetch-Site", "same-site").status, http.StatusForbidden)
	assertEqual(t, "by a GET", o.approver.get(link+"?"+body).header.Get("X-Frame-Options"), "DENY")
	for _, outsider := range []*browserSession{o.createUser("clerk@example.com", "acme", "clerk"), o.createUser("abroad@example.com", "globex", "approver")} {
		assertEqual(t, outsider.email, outsider.submitDecision(link, "approve", "version", "1").status, http.StatusNotFound)
		assertNotContains(t, outsider.get("/approvals").body, link)
	}
	o.mustRunCommand("access", "set", o.approver.email, "--org", "acme", "--role", "clerk")
	assertEqual(t, "by one who lost the role", o.approver.do(http.MethodPost, link, body).status, http.StatusNotFound)
	assertEqual(t, "writes", o.erp.countWrites(), 0)
}

func TestPromise6ChangedFactsAreAskedAgain(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + "\n" + `deny contains "Too little is due." if input.facts.due < 1000`})
	link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	stale := o.approver.get(link)
	o.postToERP("/payments", `{"invoice":5,"amount":"100"}`)
	again := o.approver.submit(stale, link, "answer", "approve")
	assertContains(t, again.body, "has changed", "<ins><bdi>12,000.00", "<del><bdi>12,100.00")
	assertEqual(t, "the old page", o.approver.submit(stale, link, "answer", "approve").status, http.StatusConflict)
	assertEqual(t, "the retry", o.clerk.call("recordPayment", largePayment).getApprovalURL(), link)
	assertEqual(t, "writes", o.erp.countWrites(), 0)
	assertContains(t, o.approver.submit(again, link, "answer", "approve").body, "Approved and done")

	// An approval lifts no deny.
	link = o.clerk.call("recordPayment", `{"invoice":"5","amount":1}`).getApprovalURL()
	o.postToERP("/payments", `{"invoice":5,"amount":"11000"}`)
	assertContains(t, o.approver.submitDecision(link, "approve").body, "then refused", "Too little is due.")
	assertEqual(t, "in the end", fmt.Sprint(o.clerk.getApprovalState(link), o.erp.countWrites()), "refused1")
}

func TestSeveralApprovalsNeedDifferentPeople(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + "\n" + `approval contains {"reason": "Release.", "by": "payment.release"} if input.tool.name == "recordPayment"`})
	both, treasurer := o.createUser("both@example.com", "acme", "approver"), o.createUser("treasurer@example.com", "acme", "treasurer")
	o.mustRunCommand("access", "set", both.email, "--org", "acme", "--role", "approver", "--role", "treasurer")
	link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	both.submitDecision(link, "approve")
	both.submitDecision(link, "approve", "version", "1")
	assertEqual(t, "one person twice", o.erp.countWrites(), 0)

	o.mustRunCommand("access", "set", both.email, "--org", "acme", "--role", "clerk")
	assertNotContains(t, o.approver.submitDecision(link, "approve").body, "Approved and done")
	assertEqual(t, "with a signer who lost the role", o.erp.countWrites(), 0)
	assertContains(t, treasurer.submitDecision(link, "approve").body, "Approved and done")
	assertEqual(t, "writes", o.erp.countWrites(), 1)
}

func TestRequestIsDeclinedWithdrawnOrLeft(t *testing.T) {
	u := setup{policy: largeInvoices, config: "approvals: {max_pending: 2}"}
	o := newApprovalFixture(t, u)
	declined := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	assertContains(t, o.approver.submitDecision(declined, "decline").body, "Give a reason")
	assertContains(t, o.approver.submitDecision(declined, "decline", "reason", "<i>Disputed</i>").body, "Declined by approver@example.com", "&lt;i&gt;Disputed")
	for range 2 {
		o.clerk.call("recordPayment", largePayment).assertOutcome("denied", "<i>Disputed</i>")
	}
	assertEqual(t, "approving it after all", o.approver.submitDecision(declined, "approve", "version", "1").status, http.StatusConflict)

	pay := func(amount int) *reply { return o.clerk.call("recordPayment", `{"invoice":"5","amount":%d}`, amount) }
	withdrawn, revoked := pay(1), pay(2).getApprovalURL()
	pay(3).assertOutcome("busy", "withdraw_call")
	o.newAgent("acme", "clerk", "other").call("withdraw_call", `{"id":%q}`, withdrawn.Meta.CallID).assertOutcome("invalid_arguments")
	o.clerk.call("withdraw_call", `{"id":%q}`, withdrawn.Meta.CallID).assertOutcome("done")
	assertContains(t, o.approver.submitDecision(withdrawn.getApprovalURL(), "approve", "version", "1").body, "Withdrawn")

	u.config = "approvals: {expiry: 1s}"
	o.reload("countersign.yaml", buildApprovalConfig(u, o.erp.url))
	expired := pay(3).getApprovalURL()
	waitUntil(t, "the request expires", func() bool { return o.clerk.getApprovalState(expired) == "expired" })
	assertContains(t, o.approver.submitDecision(expired, "approve", "version", "1").body, "expired")
	assertEqual(t, "asked anew", pay(3).getApprovalURL() != expired, true)

	o.mustRunCommand("key", "revoke", "--org", "acme", "--name", "clerk")
	assertContains(t, o.approver.submitDecision(revoked, "approve").body, "then refused", "has ended")
	assertEqual(t, "writes", o.erp.countWrites(), 0)
}

func TestApprovingNeedsARecentSignIn(t *testing.T) {
	u := setup{policy: largeInvoices}
	o := newApprovalFixture(t, u)
	link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	form := o.approver.get(link)
	u.config = "approvals: {sign_in_within: 5s}"
	o.reload("countersign.yaml", buildApprovalConfig(u, o.erp.url))
	waitUntil(t, "the sign-in is old", func() bool { return o.approver.get(link).url.Path == "/signin" })
	signIn := o.approver.submit(form, link, "answer", "approve")
	assertContains(t, signIn.body, "confirm who you are")
	form = o.approver.submit(signIn, "/signin", "email", o.approver.email, "password", password)
	assertEqual(t, "signing in again", fmt.Sprint(form.url.Path, o.erp.countWrites()), link+"0")
	assertContains(t, o.approver.submit(form, link, "answer", "approve").body, "Approved and done")
}

func TestApprovalLiftsOnlyABudgetThatAsks(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + paymentBudget,
		config: "budgets: {soft: {tools: [recordPayment], amount: args.amount, limit: {EUR: 300}, per: day, over: approval}}"})
	large := o.clerk.call("recordPayment", `{"invoice":"5","amount":290}`).getApprovalURL()
	over := o.clerk.call("recordPayment", `{"invoice":"2","amount":500}`).assertOutcome("approval_required", "budget.approve").getApprovalURL()
	assertContains(t, o.approver.get(over).body, "Over the limit")
	assertContains(t, o.approver.submitDecision(over, "approve").body, "Approved and done")
	assertEqual(t, "used", o.clerk.getBudgetUsed("soft"), "500")
	o.clerk.call("recordPayment", `{"invoice":"2","amount":1}`).assertOutcome("approval_required")

	// The first was approved while it fitted. Now it does not, which its approver has not seen.
	assertContains(t, o.approver.submitDecision(large, "approve").body, "has changed", "goes over a budget")
	o.clerk.call("recordPayment", `{"invoice":"5","amount":1001}`).assertOutcome("budget_exceeded")
	assertEqual(t, "writes", o.erp.countWrites(), 1)
}

func TestDeliberateRepeatAndARead(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: `approval contains {"reason": "Bank details.", "by": "payment.approve"} if input.tool.name == "examineContact"`})
	first := o.clerk.call("recordPayment", `{"invoice":"2","amount":5}`).assertOutcome("done").Meta.CallID
	repeat := func() *reply {
		return o.clerk.call("recordPayment", `{"invoice":"2","amount":5,"repeat_of":%q}`, first)
	}
	assertContains(t, o.approver.submitDecision(repeat().getApprovalURL(), "approve").body, "A second time", "Approved and done")
	repeat().assertOutcome("done", "replay")
	repeat().assertOutcome("duplicate")
	assertEqual(t, "payments", o.readPayments(), 2)

	read := func() *reply { return o.clerk.call("examineContact", `{"id":"1"}`) }
	o.approver.submitDecision(read().getApprovalURL(), "approve")
	read().assertOutcome("done", "Example Bakery")
	read().assertOutcome("approval_required")
}

func TestPageShowsTextAsTextUnderTheViewersMasks(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: `approval contains {"reason": sprintf("The net is %v.", [input.facts.net]), "by": "payment.approve"} if input.tool.name == "createInvoice"
mask contains "net" if input.caller.kind == "person"`})
	link := o.clerk.call("createInvoice", `{"customer":"1","description":"<script>x</script>\u202e","lines":[{"product":"1","quantity":7}]}`).getApprovalURL()
	for _, body := range []string{o.approver.get(link).body, o.approver.get("/approvals").body} {
		assertContains(t, body, "The net is [masked].")
		assertNotContains(t, body, "218.75", "<script>", "\u202e")
	}
	assertContains(t, o.approver.get(link).body, "&lt;script&gt;x&lt;/script&gt;‹U&#43;202E›")
}

func TestSendingIsConfirmedByItsOwnPerson(t *testing.T) {
	o := newApprovalFixture(t, setup{})
	o.mustRunCommand("org", "set", "acme", "--default-send=true")
	person := o.createUser("clerk@example.com", "acme", "clerk")
	connected := person.connect("acme")
	link := connected.call("sendInvoice", `{"id":"2"}`).getApprovalURL()
	assertEqual(t, "by another", o.approver.submitDecision(link, "approve", "version", "1").status, http.StatusNotFound)
	assertContains(t, person.submitDecision(link, "approve").body, "Approved and done")
	assertEqual(t, "mails", len(o.readBooks().Mails), 1)

	// A client that can open a page is asked to, and its answer approves nothing.
	send := func(invoice, more string) (result struct {
		ResultType, RequestState string
		InputRequests            map[string]struct{ Params struct{ Mode, URL string } }
	}, body string) {
		actual := connected.post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sendInvoice","arguments":{"id":"`+invoice+`"},`+more+
			strings.Replace(modernMeta, "{}", `{"elicitation":{"url":{}}}`, 1)+`}}`, "MCP-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "sendInvoice")
		_ = json.Unmarshal(actual.Result, &result)
		return result, actual.body
	}
	asked, _ := send("5", "")
	page := asked.InputRequests["approval"].Params
	assertEqual(t, "asked", asked.ResultType+page.Mode, "input_requiredurl")
	answer := func(action string) string {
		return fmt.Sprintf(`"requestState":%q,"inputResponses":{"approval":{"action":%q}},`, asked.RequestState, action)
	}
	_, body := send("3", answer("accept"))
	assertContains(t, body, "-32602")
	_, body = send("5", answer("cancel"))
	assertContains(t, body, "approval_required", `"resultType":"complete"`)
	answered := make(chan string)
	go func() { _, body := send("5", answer("accept")); answered <- body }()
	time.Sleep(500 * time.Millisecond)
	assertEqual(t, "mails before the person acts", len(o.readBooks().Mails), 1)
	person.submitDecision(strings.TrimPrefix(page.URL, o.baseURL()), "approve")
	assertContains(t, <-answered, `"sent":true`)
	assertEqual(t, "mails", len(o.readBooks().Mails), 2)
}

func TestCrashAfterApprovalGivesOneWriteOrNone(t *testing.T) {
	for point, expected := range map[string]string{"looked_up": "done1", "admitted": "unknown0", "sent": "done1"} {
		t.Run(point, func(t *testing.T) {
			o := newApprovalFixture(t, setup{policy: largeInvoices})
			link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
			form := o.approver.get(link).form("answer", "approve")
			o.stop()
			o.binary = crashingBinary
			o.start("COUNTERSIGN_CRASH_AT=" + point)
			if actual, err := o.approver.client.Post(o.baseURL()+link, "application/x-www-form-urlencoded", strings.NewReader(form)); err == nil {
				t.Fatal("the server lived to answer", actual.Status, actual.Body.Close())
			}
			<-o.exited
			o.start()
			waitUntil(t, "the call is "+expected, func() bool { return fmt.Sprint(o.clerk.getApprovalState(link), o.readPayments()) == expected })
			o.approver.do(http.MethodPost, link, form)
			assertEqual(t, "after approving again", fmt.Sprint(o.clerk.getApprovalState(link), o.erp.countWrites()), expected)
		})
	}
}

func TestApprovalOutlastsAnERPThatIsUnavailable(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices})
	link := o.clerk.call("recordPayment", largePayment).getApprovalURL()
	o.erp.injectFault("GET /invoices/5", dropRequest)
	assertContains(t, o.approver.submitDecision(link, "approve").body, "tries again")
	o.erp.injectFault("GET /invoices/5", nil)
	waitUntil(t, "the call is made", func() bool { return o.clerk.getApprovalState(link) == "done" })
	assertEqual(t, "writes", o.erp.countWrites(), 1)
}
