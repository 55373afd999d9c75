package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestConnectionToAllOrganisations(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.enableOrgAccess("globex")
	person := s.createUser("both@example.com", "acme", "viewer")
	s.mustRunCommand("access", "set", person.email, "--org", "globex", "--role", "clerk")
	all := person.connect("*")
	union := all.toolNames()
	assertContains(t, union, "recordPayment", "list_orgs", "switch_org")
	assertNotContains(t, all.call("list_orgs", `{}`).assertOutcome("done", `"id":"acme"`, `"id":"globex"`).raw, `"active":true`)
	all.call("getInvoice", `{"id":"2"}`).assertOutcome("invalid_arguments", "Name the organisation")

	all.call("switch_org", `{"org":"Acme Works"}`).assertOutcome("not_permitted", "list_orgs shows the ids")
	all.call("switch_org", `{"org":"globex"}`).assertOutcome("done", "globex (globex)")
	assertEqual(t, "the list after a switch", all.toolNames(), union)
	all.call("list_orgs", `{}`).assertOutcome("done", `"active":true,"id":"globex"`)
	all.call("getInvoice", `{"id":"6"}`).assertOutcome("done", "globex (globex)")
	all.call("getInvoice", `{"id":"2"}`).assertOutcome("denied", "no such invoice")
	all.call("getInvoice", `{"id":"2","org":"acme"}`).assertOutcome("done", "Acme Works (acme)")
	all.call("recordPayment", `{"invoice":"6","amount":1}`).assertOutcome("invalid_arguments", "a write never can")
	all.call("recordPayment", `{"invoice":"2","amount":1,"org":"acme"}`).assertOutcome("not_permitted", "payment.record")
	all.call("recordPayment", `{"invoice":"6","amount":1,"org":"globex","userId":"someone"}`).assertOutcome("invalid_arguments", "userId")
	paid := all.call("recordPayment", `{"invoice":"6","amount":1,"org":"globex"}`).assertOutcome("done")
	all.call("switch_org", `{"org":"acme"}`).assertOutcome("done")
	all.call("get_call", `{"id":%q}`, paid.Meta.CallID).assertOutcome("done", "globex (globex)", `"state":"done"`)
	for _, tool := range all.listTools() {
		if tool.Name == "recordPayment" {
			assertContains(t, fmt.Sprint(tool.InputSchema), "required:[invoice amount org]")
		}
	}

	one := person.connect("acme")
	assertNotContains(t, one.toolNames(), "recordPayment")
	one.call("getInvoice", `{"id":"6","org":"globex"}`).assertOutcome("not_permitted")
	one.call("switch_org", `{"org":"globex"}`).assertOutcome("not_permitted")
	assertNotContains(t, one.call("list_orgs", `{}`).assertOutcome("done").raw, "globex")
	s.clerk.call("list_orgs", `{}`).assertOutcome("not_permitted")
	s.clerk.call("getInvoice", `{"id":"6","org":"globex"}`).assertOutcome("not_permitted")

	s.mustRunCommand("access", "set", person.email, "--org", "acme", "--no-roles")
	all.call("getInvoice", `{"id":"2","org":"acme"}`).assertOutcome("not_permitted")
	all.call("getInvoice", `{"id":"2"}`).assertOutcome("invalid_arguments")
	assertEqual(t, "a connection to that one", one.status(), http.StatusUnauthorized)
	s.mustRunCommand("org", "set", "globex", "--blocked=true")
	assertEqual(t, "with access to none", all.status(), http.StatusForbidden)
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestWiderScopeIsAskedForOnlyWhereItWouldHelp(t *testing.T) {
	s := newERPFixture(t, setup{})
	payment := callBody("recordPayment", `{"invoice":"2","amount":1}`)
	reader := s.createUser("clerk@example.com", "acme", "clerk").connect("acme", "erp.read")
	assertNotContains(t, reader.toolNames(), "recordPayment")
	actual := reader.post(payment)
	assertEqual(t, "status", actual.status, http.StatusForbidden)
	assertContains(t, actual.header.Get("WWW-Authenticate"), `error="insufficient_scope"`, `scope="erp.read erp.write"`, "resource_metadata")

	viewer := s.createUser("viewer@example.com", "acme", "viewer")
	for _, connected := range []*agent{viewer.connect("acme", "erp.read"), viewer.connect("acme")} {
		actual = connected.post(payment)
		assertContains(t, fmt.Sprint(actual.status, actual.body), "200", "not_permitted")
	}
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
}

func TestBlockBeatsASettingWhichBeatsARoleWhichBeatsTheDefault(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.reload("countersign.yaml", strings.Replace(setup{}.configText(s.erp.url), "[call.repeat]", "[mcp.use, mcp.send]", 1))
	person := s.createUser("p@example.com", "acme", "clerk")
	connected := person.connect("acme")
	for _, step := range []struct {
		command, use, send string
	}{
		{"org set acme --default-access=true", "true (the organisation's default is on)", "false (the organisation's default is off)"},
		{"org set acme --default-send=true", "true", "true (the organisation's default is on)"},
		{"org set acme --default-access=false --default-send=false", "false (the organisation's default is off)", "false"},
		{"access set p@example.com --org acme --role controller", "true (a role grants it)", "true (a role grants it)"},
		{"access set p@example.com --org acme --send block", "true", "false (the person's own setting blocks it)"},
		{"access set p@example.com --org acme --use block --send allow", "false (the person's own setting blocks it)", "false"},
		{"access set p@example.com --org acme --role clerk --use allow", "true (the person's own setting allows it)", "true"},
		{"org set acme --send-blocked=true", "true", "false (the organisation is blocked)"},
		{"org set acme --send-blocked=false --blocked=true", "false (the organisation is blocked)", "false"},
	} {
		s.mustRunCommand(strings.Fields(step.command)...)
		assertContains(t, s.mustRunCommand("access", "show", person.email), "useMcp:  "+step.use, "sendMcp: "+step.send)
		list := connected.post(listBody)
		assertEqual(t, step.command, fmt.Sprint(list.status == http.StatusOK, strings.Contains(list.body, `"name":"sendInvoice"`)),
			strings.Fields(step.use)[0]+" "+strings.Fields(step.send)[0])
	}
	s.mustRunCommand("org", "set", "acme", "--blocked=false")
	connected.call("sendInvoice", `{"id":"2"}`).assertOutcome("approval_required")
	assertEqual(t, "a key with mcp.use, while the default is off", s.newAgent("acme", "controller", "key").status(), http.StatusForbidden)
}

func TestPromise8PersonsRightsAreRecheckedAtAdmission(t *testing.T) {
	s := newERPFixture(t, setup{})
	person := s.createUser("p@example.com", "acme", "clerk")
	for _, change := range [][2]string{
		{"access set p@example.com --org acme --role viewer", "not_permitted"},
		{"access set p@example.com --org acme --no-roles", "unauthorized"},
		{"access set p@example.com --org acme --use block", "not_permitted"},
		{"person disable p@example.com", "unauthorized"},
	} {
		s.mustRunCommand("access", "set", person.email, "--org", "acme", "--role", "clerk", "--use", "inherit")
		connected := person.connect("acme")
		arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
		answered := make(chan response)
		go func() { answered <- connected.post(callBody("recordPayment", `{"invoice":"2","amount":"1"}`)) }()
		<-arrived
		s.mustRunCommand(strings.Fields(change[0])...)
		release()
		assertContains(t, (<-answered).body, `"reason":"`+change[1]+`"`)
	}
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestPeopleListAndRevokeTheirOwnConnections(t *testing.T) {
	s := newERPFixture(t, setup{})
	person := s.createUser("p@example.com", "acme", "viewer")
	oldest, middle, newest := person.connect("acme"), person.connect("*"), person.connect("acme")
	list := func(arguments string, values ...any) (page struct {
		Total      int
		NextCursor string
		Items      []struct{ ID, ClientID, Name, CreatedAt, ExpiresAt, RevokedAt string }
	}) {
		actual := newest.call("list_connections", arguments, values...).assertOutcome("done")
		assertNotContains(t, actual.raw, oldest.key, newest.key, "csr_")
		testenv.RequireNoError(t, json.Unmarshal(actual.Result, &page))
		return page
	}
	first := list(`{"limit":2}`)
	last := list(`{"limit":2,"cursor":%q}`, first.NextCursor)
	assertEqual(t, "pages", fmt.Sprint(first.Total, len(first.Items), len(last.Items), last.NextCursor, last.Items[0].Name), "3 2 1Test agent")
	newest.call("list_connections", `{"limit":101}`).assertOutcome("invalid_arguments")

	id := last.Items[0].ID
	other := s.createUser("other@example.com", "acme", "controller").connect("acme")
	other.call("revoke_connection", `{"id":%q}`, id).assertOutcome("invalid_arguments", "no connection")
	other.call("list_connections", `{"cursor":%q}`, id).assertOutcome("invalid_arguments")
	assertEqual(t, "after another's attempt", oldest.status(), http.StatusOK)
	receipt := newest.call("revoke_connection", `{"id":%q}`, id).assertOutcome("done")
	assertEqual(t, "revoked", oldest.status(), http.StatusUnauthorized)
	assertEqual(t, "a repeat", string(middle.call("revoke_connection", `{"id":%q}`, id).assertOutcome("done").Result), string(receipt.Result))
	assertEqual(t, "still listed", list(`{}`).Items[2].RevokedAt, receipt.getField("revokedAt"))

	person.submit(person.get("/"), "/account/connections/"+first.Items[1].ID+"/revoke")
	assertEqual(t, "revoked on the page", middle.status(), http.StatusUnauthorized)
	s.mustRunCommand("connection", "revoke", first.Items[0].ID)
	assertEqual(t, "revoked by an administrator", newest.status(), http.StatusUnauthorized)
}

func TestKeyBesideAPersonsTokenPaysAndAddsNoRight(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget, config: "budgets: {script: {caller: script, tools: [recordPayment], amount: args.amount, limit: {EUR: 10}, per: day}}"})
	script := s.newAgent("acme", "controller", "script")
	clerk, viewer := s.createUser("clerk@example.com", "acme", "clerk").connect("acme"), s.createUser("viewer@example.com", "acme", "viewer").connect("acme")
	pay := func(who *agent, amount, key string) response {
		return who.post(callBody("recordPayment", `{"invoice":"2","amount":`+amount+`}`), "X-API-Key", key)
	}
	assertContains(t, pay(viewer, "6", script.key).body, "not_permitted")
	assertNotContains(t, pay(clerk, "6", script.key).body, "isError")
	assertContains(t, pay(clerk, "5", script.key).body, "The budget script")
	assertEqual(t, "charged", script.getBudgetUsed("script")+" "+clerk.getBudgetUsed("payments"), "6 6")
	assertContains(t, pay(clerk, "5", s.newAgent("globex", "clerk", "script").key).body, "another organisation")
	wrong := pay(clerk, "5", "csk_wrong")
	assertContains(t, fmt.Sprint(wrong.status, wrong.body), "401", "The key in X-API-Key is unknown")
	assertEqual(t, "the key alone", pay(s.newBearerAgent(""), "1", script.key).status, http.StatusUnauthorized)
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestPayingKeysBudgetRejectsAUnitThatItHasNoLimitIn(t *testing.T) {
	s := newERPFixture(t, setup{config: "budgets: {script: {caller: script, tools: [recordPayment], amount: args.amount, currency: facts.currency, limit: {JPY: 10}, per: day}}"})
	clerk := s.createUser("clerk@example.com", "acme", "clerk").connect("acme")
	paid := clerk.post(callBody("recordPayment", `{"invoice":"2","amount":6}`), "X-API-Key", s.newAgent("acme", "clerk", "script").key)
	assertContains(t, paid.body, "The budget script has no limit in EUR")
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestLimitOfConnectionsIsReadInAnyRepresentation(t *testing.T) {
	s := newERPFixture(t, setup{})
	person := s.createUser("p@example.com", "acme", "viewer")
	person.connect("acme")
	connected := person.connect("acme")
	for limit, items := range map[string]int{"1": 1, "1.0": 1, "1e0": 1, "10e-1": 1, "1e2": 2} {
		body := connected.post(callBody("list_connections", `{"limit":`+limit+`}`)).body
		assertEqual(t, "items with the limit "+limit, strings.Count(body, `"clientId":`), items)
	}
	connected.call("list_connections", `{"limit":null}`).assertOutcome("invalid_arguments", "limit")
	connected.call("list_connections", `{"cursor":null}`).assertOutcome("done", `"total":2`)
}

func personalAdapter(t *testing.T) string {
	return strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "\nauth:\n",
		"\nauth:\n  "+strings.Replace(readDocExample(t, "docs/erp-sign-in.md", "yaml personal"), "\n", "\n  ", 1), 1)
}

func TestPersonsOwnERPLogin(t *testing.T) {
	s := newERPFixture(t, setup{adapter: personalAdapter(t)})
	person := s.createUser("p@example.com", "acme", "clerk")
	connected := person.connect("acme")
	connected.call("getInvoice", `{"id":"2"}`).assertOutcome("not_permitted", s.baseURL()+"/account/erp/sample")
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)

	form := person.get("/account/erp/sample")
	assertContains(t, person.submit(form, form.url.Path, "secret.api_key", "a-key-of-my-own").body, "is linked")
	connected.call("getInvoice", `{"id":"2"}`).assertOutcome("erp_unavailable")
	for _, request := range s.erp.listRequests("") {
		assertEqual(t, "the key that the ERP got", request.header.Get("X-Api-Key"), "a-key-of-my-own")
	}
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	person.submit(form, form.url.Path, "secret.api_key", "sample-erp-key")
	connected.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	assertEqual(t, "stored in the clear", strings.Contains(s.readStoredData()+s.log.String(), "a-key-of-my-own"), false)
	person.submit(form, form.url.Path, "unlink", "yes")
	connected.call("getInvoice", `{"id":"2"}`).assertOutcome("not_permitted")
}
