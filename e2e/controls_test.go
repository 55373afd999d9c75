package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestWholePackOfControls(t *testing.T) {
	t.Parallel()
	// The documented settings, at any hour.
	documented := readDocExample(t, "docs/controls.md", "yaml controls")
	hours := documented[strings.Index(documented, "working_hours:"):strings.Index(documented, "allowed_recipients:")]
	const always = "working_hours: {days: [Mon, Tue, Wed, Thu, Fri, Sat, Sun], from: '0:00', until: '24:00'%s}\n"
	s := prepareERPFixture(t, setup{files: map[string]string{"policies/controls/data.yaml": documented}})
	s.writeFile("countersign.yaml", strings.NewReplacer("deal.move]", "deal.move, contact.bank]", "[call.repeat]", "[invoice.review, invoice.board, budget.approve]").
		Replace(readFile(t, s.config)))
	s.mustRunCommand("check")
	s.writeFile("policies/controls/data.yaml", strings.Replace(documented, hours, fmt.Sprintf(always, ""), 1))
	s.start()
	s.mustRunCommand("org", "set", "acme", "--default-send=true")
	person := s.createUser("owner@example.com", "acme", "clerk").connect("acme")
	owned, sibling := s.newAgent("acme", "clerk", "owned", "--owner", "owner@example.com"), s.newAgent("acme", "clerk", "sibling", "--owner", "owner@example.com")

	id := owned.newInvoice(1).assertOutcome("done").getField("id")
	refused := sibling.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied", "You created this record")
	person.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied", "You created this record")
	s.clerk.call("approveInvoice", `{"id":%q}`, id).assertOutcome("done")
	assertContains(t, s.mustRunCommand("policy", "explain", refused.Meta.CallID), "countersign:controls/creator_may_not_approve.rego:7: deny", `"caller_name":"owned"`)

	owned.call("changeBankDetails", `{"id":"1","iban":"XX00EXAMPLE0000000009"}`).assertOutcome("done")
	sibling.pay("2", 10).assertOutcome("denied", "bank details")
	sibling.pay("5", 10).assertOutcome("done")
	s.clerk.pay("2", 11).assertOutcome("done")

	large := owned.newInvoice(200).assertOutcome("done").getField("id")
	s.clerk.call("approveInvoice", `{"id":%q}`, large).assertOutcome("approval_required", "above 5000 EUR")

	s.clerk.pay("5", 3000).assertOutcome("done")
	owned.pay("5", 1990).assertOutcome("done")
	sibling.pay("5", 1).assertOutcome("approval_required")

	s.clerk.call("recordPayment", `{"invoice":"2","amount":5,"date":"2025-12-31"}`).assertOutcome("denied", "closed through 2025-12-31")
	old := owned.call("createInvoice", `{"customer":"1","date":"2025-06-30","lines":[{"product":"1","quantity":1}]}`).assertOutcome("done", "2025-06-30").getField("id")
	s.clerk.call("approveInvoice", `{"id":%q}`, old).assertOutcome("denied", "booked on 2025-06-30")

	person.call("sendInvoice", `{"id":"5"}`).assertOutcome("denied", "not among the allowed recipients")
	person.call("sendInvoice", `{"id":"2"}`).assertOutcome("approval_required")

	assertNotContains(t, s.clerk.call("examineContact", `{"id":"2"}`).assertOutcome("done").raw, "XX00", "billing@")
	assertContains(t, s.newAgent("acme", "controller", "chief").call("examineContact", `{"id":"2"}`).raw, "XX00", "billing@")
	assertEqual(t, "payments", s.readPayments(), 4)

	today := time.Now().UTC()
	holidays := fmt.Sprintf(", holidays: [%s, %s]", today.Format(time.DateOnly), today.AddDate(0, 0, 1).Format(time.DateOnly))
	s.reload("policies/controls/data.yaml", fmt.Sprintf(always, holidays))
	s.clerk.pay("2", 12).assertOutcome("denied", "working hours")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	assertContains(t, s.differences("policy", "replay"), "allow deny false working_hours.rego:6")
}

func TestCreationSettledByHandStillStopsItsCreator(t *testing.T) {
	s := newERPFixture(t, setup{files: map[string]string{"policies/controls/data.yaml": "creator_may_not_approve: {}\n"}})
	s.erp.injectFault("POST /invoices", dropResponse)
	s.erp.injectFault("GET /invoices", respondWith(500, "text/plain", ""))
	callID := s.clerk.newInvoice(1).assertOutcome("outcome_unknown").Meta.CallID
	invoices := s.readBooks().Invoices
	recordID := fmt.Sprint(invoices[len(invoices)-1].ID)

	_, stderr, _ := s.runCommand("calls", "resolve", callID, "--written")
	assertContains(t, stderr, "--record-id")
	s.mustRunCommand("calls", "resolve", callID, "--written", "--record-id", recordID)
	s.clerk.call("approveInvoice", `{"id":%q}`, recordID).assertOutcome("denied", "You created this record")
	s.clerk.call("approveInvoice", `{"id":"1"}`).assertOutcome("done")
}
