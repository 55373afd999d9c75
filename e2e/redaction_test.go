package e2e

import (
	"strings"
	"testing"
)

// spacedIBAN respells an IBAN in lower case, in groups with mixed separators.
func spacedIBAN(iban string) string {
	return strings.ToLower(iban[:4] + " " + iban[4:8] + "\u00a0" + iban[8:12] + "-" + iban[12:])
}

func (s *erpFixture) readIBAN() string {
	s.t.Helper()
	return s.newAgent("acme", "viewer", "unmasked").call("examineContact", `{"id":"1"}`).assertOutcome("done").getField("iban")
}

const invoiceWithDescription = `{"customer":"1","description":%q,"idempotency_key":%q,"lines":[{"product":"1","quantity":1}]}`

func TestPromise9MaskedValueIsRedactedInAResultsOtherFields(t *testing.T) {
	b := newExampleFixture(t, "")
	b.erp.injectFault("GET /invoices/7", respondWith(200, "application/json", `{"id":"7","customer":"C-1","state":"posted","currency":"EUR","total":"605.00",
		"iban":"XX00EXAMPLE1","payee":{"iban":"XX00EXAMPLE3"},"lines":[{"text":"Pay xx00 exam\u00a0ple-1, or XX00.EXAMPLE.3, in EUR","id":7}]}`))
	const expected = "Pay [masked], or [masked], in EUR"
	b.clerk.call("getInvoice", `{"id":"7"}`).assertOutcome("done", expected, `"id":7`, `"currency":"EUR"`)
	script := b.clerk.execute(`const text = countersign.call("getInvoice", {id: "7"}).lines[0].text; console.log(text); return text`).assertOutcome("done", expected)
	assertNotContains(t, strings.ToLower(script.raw), "xx00")
	b.newAgent("acme", "approver", "approver").call("getInvoice", `{"id":"7"}`).assertOutcome("done", "XX00.EXAMPLE.3")
}

func TestPromise9MaskedValueIsRedactedInReplaysAndRecoveredResults(t *testing.T) {
	s := newERPFixture(t, setup{policy: `mask contains "iban" if input.caller.name == "clerk"`})
	text := "Pay to " + spacedIBAN(s.readIBAN())

	first := s.clerk.call("createInvoice", invoiceWithDescription, text, "first").assertOutcome("done", `"Pay to [masked]"`)
	s.clerk.call("createInvoice", invoiceWithDescription, text, "first").assertOutcome("done", "replay", `"Pay to [masked]"`)
	s.clerk.call("get_call", `{"id":%q}`, first.Meta.CallID).assertOutcome("done", `"Pay to [masked]"`)

	// Only the first attempt's look-up returned the IBAN.
	s.erp.injectFault("POST /invoices", dropResponse)
	s.erp.injectFault("GET /invoices", respondWith(500, "text/plain", ""))
	lost := s.clerk.call("createInvoice", invoiceWithDescription, text+" too", "lost").assertOutcome("outcome_unknown")
	s.erp.injectFault("POST /invoices", nil)
	s.erp.injectFault("GET /invoices", nil)
	var recovered *reply
	waitUntil(t, "the write is recovered", func() bool {
		recovered = s.clerk.call("get_call", `{"id":%q}`, lost.Meta.CallID)
		return recovered.getField("state") == "done"
	})
	recovered.assertOutcome("done", `"Pay to [masked] too"`)

	later := s.newAgent("acme", "clerk", "later")
	later.call("createInvoice", invoiceWithDescription, text+" later", "k").assertOutcome("done", "Pay to xx")
	s.reload(policyFile, buildPolicy(`mask contains "iban"`))
	assertNotContains(t, later.call("createInvoice", invoiceWithDescription, text+" later", "k").assertOutcome("done", "replay", `"state":"draft"`).raw, "Pay to xx")
}

func TestConflictRetryChecksMasksAgainAndKeepsItsRequests(t *testing.T) {
	adapter := strings.Replace(readSampleAdapterWithoutReadKey(t), "  recordPayment:\n", "  recordPayment:\n    searches: {invoice: [number]}\n", 1)
	s := newERPFixture(t, setup{adapter: adapter, policy: `mask contains "number" if not "controller" in input.caller.roles`})
	person := s.createUser("p@example.com", "acme", "controller")
	connected := person.connect("acme")
	arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
	answered := make(chan *reply)
	go func() { answered <- connected.call("recordPayment", `{"invoice":"2","amount":"1"}`) }()
	<-arrived
	s.mustRunCommand("access", "set", person.email, "--org", "acme", "--role", "clerk")
	release()
	(<-answered).assertOutcome("denied", "masked for you")
	assertEqual(t, "writes", s.erp.countWrites(), 0)

	s.mustRunCommand("access", "set", person.email, "--org", "acme", "--role", "controller")
	arrived, release = s.erp.holdRequest(t, "GET /invoices/2")
	go func() { answered <- connected.call("recordPayment", `{"invoice":"2","amount":"1"}`) }()
	<-arrived
	s.mustRunCommand("access", "set", person.email, "--org", "acme", "--role", "controller", "--role", "viewer")
	lookUpsBefore := len(s.erp.listRequests("GET /invoices/2")) - 1
	release()
	record := s.mustRunCommand("audit", "search", "--kind", "call", "--format", "json", "--call", (<-answered).assertOutcome("done").Meta.CallID)
	assertEqual(t, "recorded look-ups", strings.Count(record, `"path":"/invoices/2"`), len(s.erp.listRequests("GET /invoices/2"))-lookUpsBefore)
}

func TestPromise9ResultFieldInTheAuditLogIsRedactedForItsViewer(t *testing.T) {
	adapter := strings.Replace(readSampleAdapterWithoutReadKey(t), "    audit: [id]\n", "    audit: [id, customerName]\n", 1)
	b := newConsoleFixture(t, setup{adapter: adapter, policy: `mask contains "iban" if input.caller.kind == "person"`})
	b.erp.injectFault("GET /invoices/8", respondWith(200, "application/json",
		`{"id":"8","status":"0","date":0,"customer_name":"Bakery, `+spacedIBAN(b.readIBAN())+`","total":1,"due":1,"net":1,"tax":0,"lines":[]}`))
	created := b.clerk.newInvoice(1).assertOutcome("done", "Bakery, xx")
	assertContains(t, b.admin.get(acme+"/calls/"+created.Meta.CallID).text(), "Bakery, [masked]")
}
