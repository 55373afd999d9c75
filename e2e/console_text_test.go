package e2e

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
)

func TestPromise9ConsoleAppliesTheViewersMasks(t *testing.T) {
	// The fact has another name than the ERP's field, which is what the mask knows.
	renamed := strings.Replace(readFile(t, "../example/books.yaml"), "      id: {type: string, value:", "      account: {type: string, value: .steps.invoice.iban}\n      id: {type: string, value:", 1)
	renamed += "defaults: {outcomes: [{when: .reply.status == 422, is: rejected, message: .reply.body.message}]}\n"
	b := newExampleFixture(t, `mask contains "total" if input.caller.name == "masked@example.com"
mask contains "amount" if input.caller.name == "no-amounts@example.com"
deny contains sprintf("%s owes %v.", [input.facts.account, input.facts.total]) if input.args.amount == 2
approval contains {"reason": sprintf("To %s.", [input.facts.account]), "by": "payment.approve"} if input.args.amount == 3
charge contains {"budget": concat(":", ["to", input.facts.account]), "amount": input.facts.total + 1, "unit": "EUR", "limit": 1300, "per": "day"}
	if input.tool.name == "recordPayment"`, renamed)
	b.reload("countersign.yaml", strings.Replace(readFile(t, b.config), "roles:\n", "roles:\n  auditor: {grants: [activity.read, budgets.read, calls.resolve]}\n", 1))
	b.mustRunCommand("access", "set", b.createUser("open@example.com", "acme", "auditor").email, "--org", "acme", "--role", "auditor", "--role", "approver")
	payer := b.newAgent("acme", "clerk", "payer", "--role", "approver")
	paths := []string{"/approvals", acme + "/activity", acme + "/budgets", acme + "/unsettled"}
	pay := func(invoice, amount, outcome string) string {
		id := payer.call("recordPayment", `{"invoice":%q,"amount":%q}`, invoice, amount).assertOutcome(outcome).Meta.CallID
		paths = append(paths, acme+"/calls/"+id)
		return id
	}
	pay("8", "47.11", "done")
	pay("8", "2", "denied")
	paths = append(paths, "/approvals/"+pay("8", "3", "approval_required"))
	b.erp.injectFault("POST /payments", respondWith(422, "application/json", `{"message":"XX00EXAMPLE2 is closed"}`))
	pay("8", "4", "erp_rejected")
	b.erp.injectFault("POST /payments", dropRequest)
	b.mustRunCommand("calls", "resolve", pay("9", "5", "outcome_unknown"), "--written", "--note", "Seen on XX00EXAMPLE1.")
	pay("7", "6", "budget_exceeded")
	paths = append(paths, acme+"/calls/"+payer.call("recordPayment", `{"iban":"XX00EXAMPLE3","padding":%q}`, strings.Repeat("x", 20000)).assertOutcome("invalid_arguments").Meta.CallID)

	read := func(email string, roles ...string) (text string) {
		viewer := b.newAnonymousSession()
		viewer.submitAction(b.createInvitation(email, append([]string{"--org", "acme", "--role", "auditor"}, roles...)...), "/invitation", "password", password, "again", password)
		for _, path := range paths {
			actual := viewer.get(path)
			assertEqual(t, path, actual.status, 200)
			text += actual.text() + "\n"
		}
		return text
	}
	secrets := []string{"XX00EXAMPLE1", "XX00EXAMPLE2", "XX00EXAMPLE3", "605", "606", "1,212", " 88 "}
	assertContains(t, read("open@example.com", "--role", "approver"), append(secrets, "47.11", "52.11")...)
	masked := read("masked@example.com")
	assertNotContains(t, masked, append(secrets, "Seen on")...)
	assertContains(t, masked, "[masked] owes [masked].", "To [masked].", "to:[masked]", "is withheld", "Its figures are masked")
	assertNotContains(t, read("no-amounts@example.com", "--role", "approver"), "47.11", "52.11")
}

func TestMarkupInAnyFieldStaysText(t *testing.T) {
	const markup = `"'><x-bad a=b>{{.}}`
	quoted, _ := json.Marshal(markup + "\u202e")
	b := newConsoleFixture(t, setup{policy: `deny contains input.args.description if input.args.customer == "2"
approval contains {"reason": input.args.description, "by": "payment.approve"} if input.args.customer == "3"
charge contains {"budget": text, "amount": 1, "unit": text, "limit": 5, "per": "day"} if {
	input.tool.name == "createInvoice"
	text := object.get(input.args, "description", "none")
}`})
	var pages []page
	shows := func(actual page) {
		t.Helper()
		assertContains(t, actual.body, "&lt;x-bad")
		pages = append(pages, actual)
	}
	made := b.admin.submitAction("/", keysPath, "name", markup, "role", "clerk", "life", "30")
	shows(made)
	marked := b.newBearerAgent(made.secret(t))
	for customer, outcome := range map[string]string{"1": "done", "2": "denied", "3": "approval_required"} {
		id := marked.call("createInvoice", `{"customer":%q,"description":%s,"lines":[{"product":"1","quantity":1}]}`, customer, quoted).assertOutcome(outcome).Meta.CallID
		if outcome == "approval_required" {
			shows(b.admin.get("/approvals"))
			shows(b.createUser("second@example.com", "acme", "approver").submitDecision("/approvals/"+id, "decline", "reason", markup))
		}
		shows(b.admin.get(acme + "/calls/" + id))
	}
	marked.post(callBody(markup+"\n", `{}`))
	var odd struct {
		Meta struct {
			ID string `json:"countersign/call_id"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(b.clerk.post(callBody("getInvoice", `{`+string(quoted)+`:1}`), "User-Agent", markup).Result, &odd)
	shows(b.admin.get(acme + "/calls/" + odd.Meta.ID))
	b.clerk = marked
	inDoubt := b.createInDoubtCall(1)
	shows(b.admin.get(acme + "/unsettled"))
	b.admin.submitAction("/", acme+"/unsettled/"+inDoubt, "found", "written", "note", markup)
	b.admin.submitAction("/", peoplePath, "email", "named@example.com", "name", markup, "role", "viewer").secret(t)
	program := b.register(markup)
	program.exchange(b.admin.consent(program, "acme"))
	query := url.QueryEscape(markup)
	for _, path := range []string{
		"/", acme + "/activity", acme + "/activity?caller=" + query + "&from=" + query, acme + "/activity?outcome=" + query, acme + "/calls/" + inDoubt,
		acme + "/budgets", peoplePath, peoplePath + "?q=" + query, peoplePath + "/" + b.getUserID("person", "named@example.com"), keysPath,
	} {
		shows(b.admin.get(path))
	}
	shows(b.admin.submitAction("/", peoplePath, "email", markup+"@", "role", "viewer"))
	shows(b.admin.submitAction("/", keysPath, "name", markup, "role", markup))
	shows(b.admin.submitAction("/", acme+"/credits", "amount", markup))
	for _, actual := range append(pages, b.admin.get(acme+"/budgets?page="+query+"&"+query+"=1")) {
		assertNotContains(t, actual.body, "<x-bad", "\u202e", "<script", " style=")
		assertContains(t, actual.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
}
