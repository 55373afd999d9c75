package e2e

import (
	"strings"
	"testing"
)

func TestPromise9OrganisationReadsNothingMeantForAnother(t *testing.T) {
	const iban = "XX00GLOBEX0000001"
	b := newConsoleFixture(t, setup{config: "agents: {compact: true}"})
	b.enableOrgAccess("globex")
	person := b.createUser("both@example.com", "acme", "clerk")
	b.mustRunCommand("access", "set", person.email, "--org", "globex", "--role", "clerk")
	all, one := person.connect("*"), person.connect("acme")
	all.call("switch_org", `{"org":"acme"}`).assertOutcome("done")

	source := `countersign.call("recordPayment", {org: "globex", invoice: "6", amount: "1"}) // ` + iban
	script := all.execute(source).assertOutcome("done").Meta.CallID
	for _, call := range [][2]string{
		{"execute", `{"org":"acme","code":"return 1 // IBAN"}`},
		{"noSuchTool", `{"org":"globex","iban":"IBAN"}`},
		{"changeBankDetails", `{"id":"4","iban":"IBAN"}`},
		{"changeBankDetails", `{"org":"globx","id":"4","iban":"IBAN"}`},
		{"changeBankDetails", `{"org":["globex"],"id":"4","iban":"IBAN"}`},
		{"getInvoice", `["IBAN"]`},
		{"getInvoice", `{"iban":"IBAN"}`},
		{"call_tool", `{"org":"acme","tool":"changeBankDetails","arguments":{"org":"globex","iban":"IBAN"}}`},
		{"call_tool", `{"name":"changeBankDetails","arguments":{"iban":"IBAN"}}`},
		{"search_tools", `{"query":"IBAN"}`},
		{"revoke_connection", `{"id":"IBAN"}`},
	} {
		all.post(callBody(call[0], strings.ReplaceAll(call[1], "IBAN", iban)))
	}
	one.call("changeBankDetails", `{"org":"globex","id":"4","iban":%q}`, iban).assertOutcome("not_permitted")
	all.call("searchContacts", `{"query":"in the active one"}`).assertOutcome("done")
	all.call("getInvoice", `{"org":"acme","misspelt":"in the named one"}`).assertOutcome("invalid_arguments")

	inAcme := b.mustRunCommand("audit", "search", "--org", "acme", "--format", "json")
	assertNotContains(t, inAcme, iban)
	assertContains(t, inAcme, "in the active one", "in the named one")
	recordCount := 0
	for _, record := range b.readAuditRecords("call") {
		if strings.Contains(string(record.Args), iban) {
			recordCount++
			assertEqual(t, "the organisation of "+string(record.Args), record.Org, "")
			assertNotContains(t, b.admin.get(acme+"/calls/"+record.CallID).body, iban)
		}
	}
	assertEqual(t, "records in the full export", recordCount, 13)
	assertContains(t, b.mustRunCommand("audit", "search", "--org", "globex", "--call", script), "recordPayment")
	all.call("get_call", `{"id":%q}`, script).assertOutcome("done", `"tool":"execute"`)
	person.connect("*").call("get_call", `{"id":%q}`, script).assertOutcome("done", `"tool":"execute"`)
}
