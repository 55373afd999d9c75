package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
)

const refuseDrafts = `deny contains "Approve the draft first." if input.facts.state == "draft"`

func TestPromise1RejectedCallChangesNothing(t *testing.T) {
	s := newERPFixture(t, setup{policy: `
deny contains "Nothing above 10,000 is paid by an agent." if input.facts.total > 10000
forbid contains "Stock is frozen." if input.tool.name == "reserveStock"
` + paymentBudget})
	viewer := s.newAgent("acme", "viewer", "viewer")

	viewer.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("not_permitted", "payment.record")
	s.clerk.call("reserveStock", `{"product":"1","quantity":1}`).assertOutcome("not_permitted", "Stock is frozen.")
	s.clerk.call("sendInvoice", `{"id":"2"}`).assertOutcome("not_permitted", "A key cannot")
	assertEqual(t, "requests for unlisted tools", len(s.erp.listRequests("")), 0)

	s.clerk.call("recordPayment", `{"invoice":"5","amount":"1"}`).assertOutcome("denied", "Nothing above 10,000", "Nothing was written.")
	assertEqual(t, "writes", s.erp.countWrites(), 0)
	assertEqual(t, "held", s.clerk.getBudgetUsed("payments"), "0")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestPromise2DoubtIsARefusal(t *testing.T) {
	s := newERPFixture(t, setup{})
	const charge = `charge contains object.union({"budget": "b", "amount": 1, "unit": "EUR", "limit": 9, "per": "day"}, %s)`
	// max and object.union hide a value from the checks at load, so that the call meets it.
	for _, inDoubt := range []string{
		`deny contains "never" if input.args.amount / (input.facts.total - 605) > 1`,
		`deny contains "never" if max([input.facts.state]) < 5`,
		`deny contains "never" if to_number(input.facts.currency) > 1`,
		"tier := 1 if input.facts.total > 1\ntier := 2 if input.facts.total > 2\n" + `deny contains "never" if tier > 5`,
		`deny contains "never" if { some a in numbers.range(1, 90000); some b in numbers.range(1, 90000); a + b < 0 }`,
		`approval contains max(["a text, not an object"])`,
		fmt.Sprintf(charge, `{"amount": -1}`),
		fmt.Sprintf(charge, `{"amount": "1"}`),
		fmt.Sprintf(charge, `{"per": "fortnight"}`),
		`mask contains max([7])`,
		`rate contains {"bucket": "b", "per_second": 1 - 1, "burst": 1}`,
		`charge contains {"budget": "b", "amount": 1, "unit": "EUR", "limit": {"USD": 9}[input.facts.currency], "per": "day"}`,
	} {
		s.reload(policyFile, buildPolicy(inDoubt))
		if actual := s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`); actual.outcome() != "denied" {
			t.Errorf("under %s\ngot %s", inDoubt, actual.raw)
		}
	}
	assertContains(t, s.log.String(), "company.rego:3: lt: cannot compare string with number", "ran for more than 1s")
	assertNotContains(t, s.log.String(), `\"EUR\"`, "1 at")
	s.reload(policyFile, buildPolicy(""))
	s.erp.injectFault("GET /invoices/2", func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		whole := httptest.NewRecorder()
		erp.ServeHTTP(whole, r)
		respondWith(200, "application/json", strings.Replace(whole.Body.String(), `"EUR"`, "null", 1))(w, r, erp)
	})
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("denied", "policy cannot judge")
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestPromise3WhatPolicyEvaluatedIsWhatTheERPReceives(t *testing.T) {
	b := newExampleFixture(t, `
deny contains "Too much." if input.args.amount > 12345678901234567.89
deny contains "Not exact." if { input.args.amount == 100.10; input.args.amount - 100 != 0.1 }`)
	b.reload("policies/finance.rego", buildPolicy(""))
	for _, amount := range []string{`12345678901234567.89`, `9007199254740993`, `100.10`} {
		for i, representation := range []string{amount, `"` + amount + `"`} {
			assertContains(t, b.clerk.post(callBody("createInvoice", fmt.Sprintf(`{"customer":"C%d","amount":%s}`, i, representation))).body, `"state":"draft"`)
			sent := b.erp.listRequests("POST")
			assertContains(t, sent[len(sent)-1].body, `"amount":`+amount+`,`)
		}
	}
	writes := b.erp.countWrites()
	assertContains(t, b.clerk.post(callBody("createInvoice", `{"customer":"C","amount":12345678901234567.90}`)).body, "Too much.")
	for _, twoReadings := range []string{
		callBody("createInvoice", `{"customer":"C","amount":1,"amount":9999}`),
		callBody("createInvoice", `{"customer":"C","amount":1,"am\u006funt":9999}`),
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"getInvoice","Name":"createInvoice","arguments":{"id":"7"}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/list","Method":"tools/call","params":{"name":"createInvoice"}}`,
		"[" + callBody("createInvoice", `{"customer":"C","amount":1}`) + "]",
		callBody("createInvoice", `{"customer":"C","amount":1}`) + `{}`,
		callBody("createInvoice", "{\"customer\":\"\xff\",\"amount\":1}"),
	} {
		assertEqual(t, twoReadings, b.clerk.post(twoReadings, "MCP-Protocol-Version", "2025-03-26").status, http.StatusBadRequest)
	}
	b.clerk.call("createInvoice", `{"customer":"C","amount":1,"Amount":9999}`).assertOutcome("invalid_arguments", `"Amount"`)
	assertEqual(t, "requests", len(b.erp.listRequests("")), writes)
}

func TestPromise4WriteIsSentAtMostOnce(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	const payment = `{"invoice":"2","amount":"100","idempotency_key":%q}`
	s.erp.injectFault("POST /payments", dropResponse)
	s.erp.injectFault("GET /payments", respondWith(503, "text/html", "down"))

	first := s.clerk.call("recordPayment", payment, "a").assertOutcome("outcome_unknown", "may have been booked")
	id := first.Meta.CallID
	assertEqual(t, "the retry's call id", s.clerk.call("recordPayment", payment, "a").assertOutcome("outcome_unknown").Meta.CallID, id)
	s.clerk.call("recordPayment", payment, "b").assertOutcome("duplicate", id)
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"100","repeat_of":%q}`, id).assertOutcome("duplicate", "cannot be repeated")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"7"}`).assertOutcome("busy", id)
	assertEqual(t, "state", s.clerk.call("get_call", `{"id":%q}`, id).getField("state"), "unknown")
	assertEqual(t, "held", s.clerk.getBudgetUsed("payments"), "100")

	s.erp.injectFault("GET /payments", nil)
	waitUntil(t, "the write is reconciled with no help", func() bool { return len(s.readAuditRecords("settlement")) == 1 })
	replay := s.clerk.call("recordPayment", payment, "a").assertOutcome("done", "replay")
	assertEqual(t, "payment", replay.getField("id"), fmt.Sprint(len(s.readBooks().Payments)))
	assertEqual(t, "writes", s.erp.countWrites(), 1)
	assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "100")
}

func TestPromise5NoCallIsAdmittedOverABudget(t *testing.T) {
	s := newERPFixture(t, setup{policy: `charge contains {"budget": "invoiced", "amount": input.facts.net, "unit": "EUR", "limit": 1000, "per": "month"}
		if input.tool.name == "createInvoice"`})
	// A second process on the same ledger.
	other := s.newAgent("acme", "clerk", "other")
	other.testServer = s.newReplica()

	outcomes := runConcurrently(80, func(i int) string {
		return []*agent{s.clerk, other}[i%2].call("createInvoice",
			`{"customer":"1","description":"%d","lines":[{"product":"1","quantity":1,"price":"30.30"}]}`, i).outcome()
	})
	assertEqual(t, "outcomes", fmt.Sprint(outcomes), "map[budget_exceeded:47 done:33]")
	assertEqual(t, "invoices", len(s.readBooks().Invoices)-len(sampleerp.New().Snapshot().Invoices), 33)
	// One process's batch may take it all, and a caller is shown only a budget that it was charged to.
	assertEqual(t, "used", max(s.clerk.getBudgetUsed("invoiced"), other.getBudgetUsed("invoiced")), "999.9")
}

// runConcurrently counts the outcomes of n calls made at once.
func runConcurrently(n int, call func(i int) string) map[string]int {
	outcomes := map[string]int{}
	var mutex sync.Mutex
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			outcome := call(i)
			mutex.Lock()
			defer mutex.Unlock()
			outcomes[outcome]++
		})
	}
	calls.Wait()
	return outcomes
}

func TestPromise7RecordIsOnDiskFirst(t *testing.T) {
	s := newERPFixture(t, setup{})
	read := s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.kill()
	calls := s.readAuditRecords("call")
	assertEqual(t, "the read's record", calls[len(calls)-1].CallID, read.Meta.CallID)

	s.start()
	arrived, _ := s.erp.holdRequest(t, "POST /payments")
	go func() { _, _ = s.clerk.tryCall("recordPayment", `{"invoice":"2","amount":"12.30"}`) }()
	<-arrived
	s.kill()
	intents := s.readAuditRecords("intent")
	if len(intents) != 1 {
		t.Fatalf("a write reached the ERP with %d intents on disk", len(intents))
	}
	assertContains(t, s.erp.listRequests("POST")[0].body, intents[0].CallID)
	assertEqual(t, "arguments", string(intents[0].Args), `{"amount":12.30,"invoice":"2"}`)
}

func TestPromise8RevocationHoldsFromTheNextRequest(t *testing.T) {
	s := newERPFixture(t, setup{})
	read := callBody("getInvoice", `{"id":"2"}`)
	assertEqual(t, "at first", s.clerk.post(read).status, http.StatusOK)
	s.mustRunCommand("org", "set", "acme", "--blocked=true")
	assertEqual(t, "blocked", s.clerk.post(read).status, http.StatusForbidden)
	s.mustRunCommand("org", "set", "acme", "--blocked=false")
	assertEqual(t, "unblocked", s.clerk.post(read).status, http.StatusOK)

	// It also holds for a write that is already being judged.
	for reason, change := range map[string][]string{
		"unauthorized":  {"key", "revoke", "--org", "acme", "--name", "unauthorized"},
		"not_permitted": {"org", "set", "acme", "--blocked=true"},
	} {
		payer := s.newAgent("acme", "clerk", reason)
		arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
		answered := make(chan response)
		go func() { answered <- payer.post(callBody("recordPayment", `{"invoice":"2","amount":"1"}`)) }()
		<-arrived
		s.mustRunCommand(change...)
		release()
		actual := <-answered
		assertContains(t, actual.body, `"reason":"`+reason+`"`)
		assertEqual(t, reason+" is a 401", actual.status == http.StatusUnauthorized, reason == "unauthorized")
		s.mustRunCommand("org", "set", "acme", "--blocked=false")
	}
	s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "clerk")
	assertEqual(t, "revoked", s.clerk.post(read).status, http.StatusUnauthorized)
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestPromise9MaskedValueReachesTheCallerNowhere(t *testing.T) {
	s := newERPFixture(t, setup{policy: `
mask contains "iban" if not "controller" in input.caller.roles
mask contains "customer" if input.caller.name == "stranger"
mask contains "total" if input.caller.name == "stranger"
mask contains "email" if input.caller.name == "stranger"
deny contains sprintf("The total %v is too high.", [input.facts.total]) if input.facts.total > 10000
` + paymentBudget})
	iban := s.readBooks().Contacts[0].IBAN
	assertContains(t, s.newAgent("acme", "controller", "controller").call("examineContact", `{"id":"1"}`).raw, iban)
	contact := s.clerk.call("examineContact", `{"id":"1"}`).assertOutcome("done", "Masked for you by policy: iban")
	assertNotContains(t, contact.raw+s.clerk.call("searchContacts", `{}`).assertOutcome("done").raw, iban)

	anonymous := s.newAgent("acme", "clerk", "stranger")
	s.clerk.call("recordPayment", `{"invoice":"5","amount":"1"}`).assertOutcome("denied", "12100")
	assertNotContains(t, anonymous.call("recordPayment", `{"invoice":"5","amount":"1"}`).assertOutcome("denied", "[masked]").raw, "12100")
	anonymous.call("searchInvoices", `{"customer":"1"}`).assertOutcome("denied", "masked for you")
	anonymous.call("searchContacts", `{"query":"bakery"}`).assertOutcome("denied", "masked for you")
	anonymous.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
	anonymous.call("get_budget", `{}`).assertOutcome("done", `"payments:[masked]"`)

	// An ERP's error may quote what no reply held.
	s.erp.injectFault("POST /payments", respondWith(400, "application/json", `{"error":{"code":400,"message":"IBAN `+iban+` is closed"}}`))
	assertNotContains(t, s.clerk.call("recordPayment", `{"invoice":"2","amount":"2"}`).assertOutcome("erp_rejected").raw, iban)
	s.erp.injectFault("GET /contacts/1", respondWith(500, "text/plain", "SELECT failed near "+iban+" with sample-erp-key"))
	assertNotContains(t, s.clerk.call("examineContact", `{"id":"1"}`).assertOutcome("erp_unavailable").raw, iban, "SELECT", sampleerp.APIKey, strings.TrimPrefix(s.erp.url, "http://"))

	assertNotContains(t, s.log.String(), iban, "12100", sampleerp.APIKey, s.clerk.key)
	assertNotContains(t, s.mustRunCommand("audit", "export"), sampleerp.APIKey, s.clerk.key)
	assertNotContains(t, fmt.Sprint(s.erp.listRequests("")), s.clerk.key, anonymous.key)
}
