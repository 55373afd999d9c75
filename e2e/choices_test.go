package e2e

import (
	"strings"
	"testing"
)

const invoiceByName = `{"customerName":%q,"lines":[{"product":"1","quantity":1}]}`

func readSampleAdapterWithoutReadKey(t *testing.T) string {
	t.Helper()
	return strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "        read: searchContacts\n", "", 1)
}

// newShopWithTypist adds the role typist, which may create invoices but not search contacts.
// Its adapter names no read tool for its question, which must therefore be inferred.
func newShopWithTypist(t *testing.T, policy string) *erpFixture {
	t.Helper()
	t.Parallel()
	u := setup{policy: policy, adapter: readSampleAdapterWithoutReadKey(t)}
	s := prepareERPFixture(t, u)
	s.writeFile("countersign.yaml", strings.Replace(u.configText(s.erp.url), "roles:\n", "roles:\n  typist: {grants: [invoice.create]}\n", 1))
	s.start()
	return s
}

func TestPromise1CallerWhoMayNotSearchGetsNoChoices(t *testing.T) {
	s := newShopWithTypist(t, `deny contains "Be more exact." if { input.tool.name == "searchContacts"; count(input.args.query) < 2 }
mask contains "name" if { input.tool.name == "searchContacts"; input.caller.name == "masked" }
approval contains {"reason": "A search.", "by": "call.repeat"} if { input.tool.name == "searchContacts"; input.caller.name == "supervised" }`)
	typist := s.newAgent("acme", "typist", "typist")
	for _, name := range []string{"ex", "bakery", "nobody"} {
		assertNotContains(t, typist.call("createInvoice", invoiceByName, name).assertOutcome("invalid_arguments", "missing customer", "contact.read").raw, "Bakery", "matches")
	}
	assertNotContains(t, typist.execute(`countersign.call("createInvoice", {customerName: "ex", lines: [{product: "1", quantity: 1}]})`).assertOutcome("invalid_arguments").raw, "Bakery")
	s.clerk.call("createInvoice", invoiceByName, "e").assertOutcome("denied", "Be more exact.")
	s.newAgent("acme", "clerk", "masked").call("createInvoice", invoiceByName, "ex").assertOutcome("denied", "masked for you")
	s.newAgent("acme", "clerk", "supervised").call("createInvoice", invoiceByName, "ex").assertOutcome("invalid_arguments", "A search.", "/approvals/")
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
	typist.newInvoice(1).assertOutcome("done")
}

func TestChoicesAreChargedRateLimitedAndAuditedAsARead(t *testing.T) {
	s := newShopWithTypist(t, `charge contains {"budget": "searches", "amount": 1, "unit": "calls", "limit": 3, "per": "day"} if {
	input.tool.name == "searchContacts"
	input.caller.name == "clerk"
}
rate contains {"bucket": "searches", "per_second": 0.001, "burst": 1} if { input.tool.name == "searchContacts"; input.caller.name == "limited" }`)
	s.clerk.call("createInvoice", `{"lines":[{"product":"1","quantity":1}]}`).assertOutcome("invalid_arguments", "missing customer")
	s.clerk.call("createInvoice", invoiceByName, "e").assertOutcome("invalid_arguments", "Example Bakery")
	s.clerk.call("createInvoice", invoiceByName, "nobody").assertOutcome("invalid_arguments", "nothing in the ERP matches")
	s.clerk.call("createInvoice", invoiceByName, "bakery").assertOutcome("done")
	assertEqual(t, "charged", s.clerk.getBudgetUsed("searches"), "3")
	s.clerk.call("createInvoice", invoiceByName, "shipping").assertOutcome("budget_exceeded", "searches")
	assertEqual(t, "searches", len(s.erp.listRequests("GET /contacts?")), 3)

	var recorded []string
	for _, record := range s.readAuditRecords("call") {
		if record.Tool == "searchContacts" {
			recorded = append(recorded, record.Outcome+" "+string(record.Args))
		}
	}
	assertEqual(t, "records", strings.Join(recorded, ", "), `done {"query":"e"}, done {"query":"nobody"}, done {"query":"bakery"}, refused {"query":"shipping"}`)
	assertEqual(t, "recorded requests", strings.Count(s.mustRunCommand("audit", "search", "--tool", "searchContacts", "--format", "json"), `"path":"/contacts"`), 3)

	limited := s.newAgent("acme", "clerk", "limited")
	limited.call("createInvoice", invoiceByName, "e").assertOutcome("invalid_arguments", "Example Bakery")
	limited.call("createInvoice", invoiceByName, "e").assertOutcome("rate_limited")
}
