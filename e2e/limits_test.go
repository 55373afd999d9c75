package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestTokenBuckets(t *testing.T) {
	s := newERPFixture(t, setup{
		config: "rate_limits: {connection: {per_second: 0.01, burst: 4}, list: {per_second: 0.01, burst: 1}}",
		policy: `rate contains {"bucket": "searches", "per_second": 0.1, "burst": 1} if input.tool.name == "searchContacts"`,
	})
	other := s.newAgent("acme", "clerk", "other")
	s.clerk.call("searchContacts", `{}`).assertOutcome("done")
	other.call("searchContacts", `{}`).assertOutcome("rate_limited", "searches")
	for range 3 {
		s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	}
	limited := s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("rate_limited", "retry_after_s: ").Meta.Refusal
	if limited.Code != -31429 || limited.RetryAfter < 60 || limited.RetryAfter > 100 {
		t.Errorf("refusal: %+v", limited)
	}
	other.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	assertEqual(t, "a list has its own bucket", s.clerk.post(listBody).Error.Code, 0)
	again := s.clerk.post(listBody)
	assertEqual(t, "a second list", [2]int{again.status, again.Error.Code}, [2]int{http.StatusOK, -31429})
}

func TestFloodIsAuditedAsCounts(t *testing.T) {
	s := newERPFixture(t, setup{config: "rate_limits: {}"})
	anonymous := &agent{testServer: s.testServer, key: "csk_wrong"}
	limited := 0
	for range 1000 {
		anonymous.post(listBody)
		if strings.Contains(s.clerk.post(callBody("getInvoice", `{}`)).body, "rate_limited") {
			limited++
		}
	}
	s.stop()
	counted, records := map[string]int{}, s.readAuditRecords("count")
	for _, r := range records {
		counted[r.Reason] += r.Count
	}
	assertEqual(t, "counts", fmt.Sprint(counted), fmt.Sprintf("map[rate_limited:%d unauthorized:1000]", limited))
	assertEqual(t, "calls with a record", len(s.readAuditRecords("call")), 1000-limited)
	if limited == 0 || len(records) > 40 {
		t.Errorf("the default limits refused %d calls, in %d records", limited, len(records))
	}
}

func TestConfiguredBudgets(t *testing.T) {
	s := newApprovalFixture(t, setup{config: `budgets:
  searches: {role: viewer, each: caller, tools: [searchDeals], limit: {calls: 2}, per: day}
  intern: {caller: intern, limit: {calls: 1}, per: 1h}
  paid: {tools: [recordPayment], amount: args.amount, currency: facts.currency, limit: {EUR: 100.10}, per: month}
  big: {orgs: [acme], tools: [createInvoice], amount: facts.net, limit: {EUR: 50}, per: year, over: approval}`})
	viewer, intern := s.newAgent("acme", "viewer", "viewer"), s.newAgent("acme", "viewer", "intern")
	for _, caller := range []*agent{viewer, s.clerk} {
		caller.call("searchDeals", `{}`).assertOutcome("done")
		caller.call("searchDeals", `{}`).assertOutcome("done")
		caller.call("searchDeals", `{}`).assertOutcome("budget_exceeded", "2 calls per day")
	}
	intern.call("getInvoice", `{"id":"99"}`).assertOutcome("denied", "no such invoice")
	intern.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	intern.call("getInvoice", `{"id":"2"}`).assertOutcome("budget_exceeded")
	intern.call("get_budget", `{}`).assertOutcome("done", `"budget":"intern","left":"0"`, "resets_at")

	s.clerk.call("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":2}]}`).assertOutcome("approval_required", "The budget big")
	assertEqual(t, "held for an approval", s.clerk.getBudgetUsed("big"), "0")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"100"}`).assertOutcome("done")
	s.kill()
	s.start()
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"0.11"}`).assertOutcome("budget_exceeded", "0.10 is left")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"0.10"}`).assertOutcome("done")

	s.enableOrgAccess("globex")
	s.newAgent("globex", "clerk", "clerk").call("recordPayment", `{"invoice":"6","amount":"1"}`).assertOutcome("denied", "no limit in USD")
	assertEqual(t, "writes", s.erp.countWrites(), 2)
}

func TestUnitsAndOrganisationsAreNeverAddedTogether(t *testing.T) {
	s := newERPFixture(t, setup{policy: `
charge contains {"budget": "all", "amount": input.args.amount, "unit": unit, "limit": 100, "per": "day"} if { some unit in ["EUR", "points"] }`})
	s.enableOrgAccess("globex")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"60"}`).assertOutcome("done")
	s.newAgent("globex", "clerk", "clerk").call("recordPayment", `{"invoice":"6","amount":"100"}`).assertOutcome("done")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"40"}`).assertOutcome("done")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"0.01"}`).assertOutcome("budget_exceeded")
}

func TestPrepaidCredits(t *testing.T) {
	s := newERPFixture(t, setup{adapter: `name: priced
auth: {headers: '{"X-Api-Key": .secrets.api_key, "X-Company": "1"}'}
tools:
  getDeal:
    {description: d, effect: read, permission: deal.read, cost: 1.5, input: {properties: {id: {type: string}}},
     steps: [{name: deal, request: 'GET /deals/{id}'}], result: '.steps.deal | {id}'}`})
	s.clerk.call("getDeal", `{"id":"1"}`).assertOutcome("insufficient_credits", "countersign credits add")
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
	s.mustRunCommand("credits", "add", "acme", "10")
	s.clerk.call("getDeal", `{"id":"99"}`).assertOutcome("erp_rejected")
	assertEqual(t, "outcomes", fmt.Sprint(runConcurrently(20, func(int) string { return s.clerk.call("getDeal", `{"id":"1"}`).outcome() })), "map[done:6 insufficient_credits:14]")
	s.kill()
	s.start()
	assertEqual(t, "left", s.clerk.call("get_budget", `{}`).getField("credits"), "1.0")
}

func TestERPThatIsSlowOrWordyIsCutOff(t *testing.T) {
	s := newERPFixture(t, setup{erp: "timeout: 1s, max_reply_bytes: 20000,"})
	s.erp.injectFault("GET /invoices/2", respondWith(200, "application/json", `"`+strings.Repeat("x", 20000)+`"`))
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("erp_unavailable")
	s.erp.holdRequest(t, "GET /invoices/1")
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("erp_unavailable")
}

func TestPromise9BudgetGivesAwayNoMaskedFact(t *testing.T) {
	adapter := strings.Replace(readFile(t, "../example/books.yaml"), "      id: {type: string, value:", "      account: {type: string, value: .steps.invoice.iban}\n      id: {type: string, value:", 1)
	b := newExampleFixture(t, `mask contains "total"
charge contains {"budget": concat(":", ["to", input.facts.account]), "amount": input.facts.total + 1, "unit": "EUR", "limit": 700, "per": "day"}
	if input.args.invoice == "8"`, adapter)
	b.reload("countersign.yaml", readFile(t, b.config)+"budgets: {exposure: {tools: [recordPayment], amount: facts.total, limit: {EUR: 1300}, per: day}}\n")
	var reported strings.Builder
	for i, step := range [][2]string{{"8", "done"}, {"8", "budget_exceeded"}, {"7", "done"}, {"7", "budget_exceeded"}} {
		reported.WriteString(b.clerk.call("recordPayment", `{"invoice":%q,"amount":%d}`, step[0], i+1).assertOutcome(step[1]).Content[0].Text)
	}
	reported.WriteString(b.clerk.call("get_budget", `{}`).assertOutcome("done", "exposure", "to:[masked]").Content[0].Text)
	assertNotContains(t, regexp.MustCompile(`call_id: \w{26}`).ReplaceAllString(reported.String(), ""), "XX00EXAMPLE", "605", "606", "1210", "94")
}
