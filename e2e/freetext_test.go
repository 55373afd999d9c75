package e2e

import (
	"strings"
	"testing"
)

const (
	// unknownIBAN is in no response of the ERP, so no redaction by value can find it.
	unknownIBAN   = "XX00 OTHER 0000 0000 77"
	maskedOutside = `mask contains "iban" if not "bank" in input.caller.roles
`
	invoicesNeedApproval = `approval contains {"reason": "An invoice.", "by": "payment.approve"} if input.tool.name == "createInvoice"
`
)

// addUnmaskedAdmin returns an administrator who, unlike b.admin, is exempt from maskedOutside.
func (b *consoleFixture) addUnmaskedAdmin() *browserSession {
	b.t.Helper()
	admin := b.createUser("unmasked@example.com", "acme", "admin")
	b.mustRunCommand("access", "set", admin.email, "--org", "acme", "--role", "admin", "--role", "bank")
	return admin
}

func TestPromise9FreeTextIsWithheldFromAViewerWithMasksThatItsAuthorLacked(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: maskedOutside + `deny contains input.args.description if input.args.customer == "2"`})
	unmaskedAdmin := b.addUnmaskedAdmin()
	makeCalls := func(author *agent) (paths []string) {
		for _, made := range []*reply{
			author.execute(`return 1 // ` + unknownIBAN).assertOutcome("done"),
			author.execute(`throw new Error("` + unknownIBAN + `")`).assertOutcome("script_failed"),
			author.call("getInvoice", `{"id":"2",%q:1}`, unknownIBAN).assertOutcome("invalid_arguments"),
			author.call("getInvoice", `{"id":%q}`, unknownIBAN).assertOutcome("invalid_arguments"),
			author.call("searchContacts", `{"query":%q}`, unknownIBAN).assertOutcome("done"),
			author.call("search_tools", `{"query":%q}`, unknownIBAN).assertOutcome("done"),
			author.call("createInvoice", `{"customer":"2","description":%q,"lines":[{"product":"1","quantity":1}]}`, unknownIBAN).assertOutcome("denied"),
		} {
			paths = append(paths, acme+"/calls/"+made.Meta.CallID)
		}
		return paths
	}
	for _, path := range makeCalls(b.newAgent("acme", "clerk", "unmasked", "--role", "bank")) {
		assertContains(t, strings.ToUpper(unmaskedAdmin.get(path).text()), "0000 0000 77")
		masked := b.admin.get(path).text()
		assertNotContains(t, masked, "0000")
		assertContains(t, masked, "is withheld")
	}
	for _, path := range makeCalls(b.clerk) {
		assertContains(t, b.admin.get(path).text(), "0000 0000 77")
	}

	for author, isShown := range map[*browserSession]bool{unmaskedAdmin: false, b.admin: true} {
		amount := len(author.email)
		id := b.createInDoubtCall(amount)
		author.submitAction("/", acme+"/unsettled/"+id, "found", "written", "note", "Seen on "+unknownIBAN)
		assertEqual(t, "the note of "+author.email+" is shown", strings.Contains(b.admin.get(acme+"/calls/"+id).text(), unknownIBAN), isShown)
		assertContains(t, unmaskedAdmin.get(acme+"/calls/"+id).text(), unknownIBAN)
	}
}

func TestPromise9ApproverReadsOrdinaryTextButNoMaskedValue(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: maskedOutside + invoicesNeedApproval})
	author, auditor := b.newAgent("acme", "clerk", "unmasked", "--role", "bank", "--owner", b.addUnmaskedAdmin().email), b.createUser("auditor@example.com", "acme", "activity-read")
	knownIBAN := author.call("examineContact", `{"id":"1"}`).assertOutcome("done").getField("iban")

	const ordinary = "Consulting, 3 days in March"
	link := author.call("createInvoice", invoiceWithDescription, ordinary, "ordinary").getApprovalURL()
	assertContains(t, b.admin.get(link).text(), ordinary)
	assertNotContains(t, auditor.get(link).text()+auditor.get("/approvals").text(), "Consulting")
	assertContains(t, b.admin.submitDecision(link, "approve").text(), "Approved and done")

	for _, iban := range []string{unknownIBAN, spacedIBAN(knownIBAN)} {
		link := author.call("createInvoice", invoiceWithDescription, "Pay to "+iban, iban).getApprovalURL()
		shown := b.admin.get(link).text()
		assertNotContains(t, strings.ToLower(shown+b.admin.get("/approvals").text()), "xx00")
		assertContains(t, shown, "You cannot approve this")
		b.admin.submitDecision(link, "approve")
		assertEqual(t, "the state", author.getApprovalState(link), "awaiting_approval")
	}
}

func TestPromise9DeclineNoteIsWithheldFromWhoeverHasMoreMasks(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: maskedOutside + invoicesNeedApproval})
	unmaskedAdmin := b.addUnmaskedAdmin()
	for author, isShown := range map[*browserSession]bool{unmaskedAdmin: false, b.admin: true} {
		link := b.clerk.call("createInvoice", invoiceWithDescription, author.email, author.email).getApprovalURL()
		id := strings.TrimPrefix(link, "/approvals/")
		author.submitDecision(link, "decline", "reason", "Use "+unknownIBAN)
		for where, text := range map[string]string{
			"the retry":    b.clerk.call("createInvoice", invoiceWithDescription, author.email, author.email).assertOutcome("denied", "declined").raw,
			"get_call":     b.clerk.call("get_call", `{"id":%q}`, id).raw,
			"the approval": b.admin.get(link).text(),
			"the call":     b.admin.get(acme + "/calls/" + id).text(),
		} {
			assertEqual(t, where+" shows the note of "+author.email, strings.Contains(text, unknownIBAN), isShown)
		}
		assertContains(t, unmaskedAdmin.get(link).text(), unknownIBAN)
	}
}

func TestPromise9BudgetNamedAfterAMaskedFactIsHiddenEverywhere(t *testing.T) {
	b := newExampleFixture(t, `charge contains {"budget": concat(":", ["to", lower(substring(input.facts.iban, 2, -1))]), "amount": 1, "unit": "calls", "limit": 1, "per": "day"}
	if input.tool.name == "recordPayment"`,
		strings.Replace(readFile(t, "../example/books.yaml"), "      id: {type: string, value:", "      iban: {type: string, value: .steps.invoice.iban}\n      id: {type: string, value:", 1))
	b.reload("countersign.yaml", strings.Replace(readFile(t, b.config), "roles:\n", "roles:\n  auditor: {grants: [activity.read, budgets.read, policy.read]}\n", 1))
	b.mustRunCommand("org", "set", "acme", "--events=true")
	auditor := b.createUser("auditor@example.com", "acme", "auditor")
	paid := b.clerk.call("recordPayment", `{"invoice":"7","amount":"1"}`).assertOutcome("done")
	for _, text := range []string{
		b.clerk.call("recordPayment", `{"invoice":"8","amount":"1"}`).assertOutcome("budget_exceeded").raw,
		b.clerk.call("get_budget", `{}`).raw,
		auditor.connect("acme").call("list_events", `{}`).raw,
		auditor.get(acme + "/budgets").text(),
		auditor.get(acme + "/calls/" + paid.Meta.CallID).text(),
	} {
		assertContains(t, text, "to:[masked]")
		assertNotContains(t, strings.ToLower(text), "00example1")
	}
}

func TestPromise9UnknownToolNameIsWithheldFromAMaskedViewer(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: maskedOutside})
	b.newAgent("acme", "clerk", "unmasked", "--role", "bank").execute(`try { countersign.call("` + unknownIBAN + `", {}) } catch {}`).assertOutcome("done")
	assertContains(t, b.addUnmaskedAdmin().get(acme+"/activity").text(), unknownIBAN)
	masked := b.admin.get(acme + "/activity").text()
	assertNotContains(t, masked, unknownIBAN)
	assertContains(t, masked, "An unknown tool")
}
