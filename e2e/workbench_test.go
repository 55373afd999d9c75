package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const ownInvoices = `deny contains "You made this invoice." if {
	input.tool.name == "approveInvoice"
	some write in input.history
	write.tool == "createInvoice"
	write.caller == input.caller.id
}`

func (a *agent) newInvoice(quantity int) *reply {
	return a.call("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":%d}]}`, quantity)
}

func (a *agent) pay(invoice string, amount int) *reply {
	return a.call("recordPayment", `{"invoice":%q,"amount":%d}`, invoice, amount)
}

// draft writes a folder with one file of rules.
func (s *testServer) draft(text string) string {
	s.writeFile("draft/draft.rego", buildPolicy(text))
	return filepath.Join(s.dir, "draft")
}

// differences puts each line of JSON as "before after newly_allowed rules".
func (s *testServer) differences(args ...string) string {
	s.t.Helper()
	var all []string
	for line := range strings.Lines(s.mustRunCommand(append(args, "--json")...)) {
		var c struct {
			Before, After string
			Looser        bool `json:"newly_allowed"`
			Rules         []string
		}
		testenv.RequireNoError(s.t, json.Unmarshal([]byte(line), &c))
		all = append(all, fmt.Sprint(c.Before, " ", c.After, " ", c.Looser, " ", filepath.Base(strings.Join(c.Rules, " "))))
	}
	return strings.Join(all, "; ")
}

func (s *testServer) replay(draft string, flags ...string) string {
	s.t.Helper()
	return s.differences(append([]string{"policy", "replay", "--policies", s.draft(draft)}, flags...)...)
}

func TestHistoryHasWhoCreatedARecord(t *testing.T) {
	s := newERPFixture(t, setup{policy: ownInvoices + "\n" + `mask contains "id"`})
	s.clerk.newInvoice(1).assertOutcome("done")
	id := fmt.Sprint(len(s.readBooks().Invoices))
	refused := s.clerk.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied", "You made this")
	s.clerk.call("approveInvoice", `{"id":"1"}`).assertOutcome("done")
	s.newAgent("acme", "clerk", "other").call("approveInvoice", `{"id":%q}`, id).assertOutcome("done")
	assertContains(t, s.mustRunCommand("policy", "explain", refused.Meta.CallID), "company.rego:3: deny", `"resource":"invoice:`+id+`"`, `"caller_name":"clerk"`)

	// The ERP has the invoice before the proxy knows its id.
	s.erp.injectFault("POST /invoices", dropResponse)
	s.erp.injectFault("GET /invoices", dropRequest)
	s.clerk.newInvoice(2).assertOutcome("outcome_unknown")
	id = fmt.Sprint(len(s.readBooks().Invoices))
	s.clerk.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied")
	s.erp.injectFault("GET /invoices", nil)
	waitUntil(t, "the invoice is found", func() bool { return len(s.readAuditRecords("settlement")) > 0 })
	s.clerk.call("approveInvoice", `{"id":%q}`, id).assertOutcome("denied")
}

func TestReplayNamesTheRuleBehindEachChange(t *testing.T) {
	const live = `deny contains "Not thirteen." if input.args.amount == 13
approval contains {"reason": "Large.", "by": "call.repeat"} if input.args.amount == 90
`
	s := newERPFixture(t, setup{policy: live + paymentBudget})
	viewer := s.newAgent("acme", "viewer", "viewer")
	created := s.clerk.newInvoice(1).assertOutcome("done")
	s.clerk.call("approveInvoice", `{"id":%q}`, created.getField("id")).assertOutcome("done")
	s.clerk.pay("5", 13).assertOutcome("denied")
	s.clerk.pay("5", 90).assertOutcome("approval_required")
	s.clerk.pay("5", 400).assertOutcome("done")
	s.clerk.pay("5", 500).assertOutcome("done")
	s.clerk.pay("5", 200).assertOutcome("budget_exceeded")
	s.clerk.pay("5", 500).assertOutcome("duplicate")
	s.clerk.call("get_budget", `{}`).assertOutcome("done")
	viewer.pay("5", 1).assertOutcome("not_permitted")
	s.stop()
	requests, log := len(s.erp.listRequests("")), s.mustRunCommand("audit", "export")

	budget := func(limit string) string { return strings.Replace(paymentBudget, "1000", limit, 1) }
	assertEqual(t, "the same policy", s.replay(live+paymentBudget), "")
	assertEqual(t, "history", s.replay(live+paymentBudget+ownInvoices), "allow deny false draft.rego:8")
	assertEqual(t, "a lower limit", s.replay(live+budget("850")), "allow over_budget false draft.rego:6; over_budget allow true company.rego:6")
	assertEqual(t, "a late start", s.replay(live+budget("1050"), "--since", s.readAuditRecords("call")[6].Time.Format(time.RFC3339Nano)), "")
	assertEqual(t, "no rules", s.replay(""), "deny allow true company.rego:3; approval allow true company.rego:4; over_budget allow true company.rego:6")
	assertEqual(t, "another approver", s.replay(strings.Replace(live, "call.repeat", "self", 1)+paymentBudget), "approval approval true company.rego:4")
	assertEqual(t, "a built-in tool", s.replay(live+paymentBudget+`forbid contains "No." if input.tool.name == "get_budget"`), "allow forbid false draft.rego:8")

	report, problems, err := s.runCommand("policy", "replay", "--policies", s.draft(""), "--fail-on-allow")
	assertContains(t, report, "company.rego:3 of the earlier policy: deny -> allow, 1 call", "Not thirteen.", "Judged 9 calls: 3 changed, 3 newly allowed.", "Could not judge 1 call: it ended before")
	assertEqual(t, "the pipeline", fmt.Sprint(err, strings.TrimSpace(problems)), "exit status 1the draft newly allows 3 calls")
	assertEqual(t, "the ERP and the log", fmt.Sprint(len(s.erp.listRequests("")), s.mustRunCommand("audit", "export")), fmt.Sprint(requests, log))

	// A call is replayed with the roles of its time.
	s.writeFile("countersign.yaml", strings.Replace(setup{}.configText("${UNSET}"), "[contact.read,", "[payment.record, contact.read,", 1))
	assertEqual(t, "then", s.replay(live+paymentBudget), "")
	assertEqual(t, "today", s.replay(live+paymentBudget, "--todays-config"), "forbid listed true access.rego:12")
	s.mustRunCommand("audit", "erase", "--call", created.Meta.CallID)
	assertContains(t, s.mustRunCommand("policy", "replay"), "1 call: its arguments and facts have been erased")
}

func TestReplayCountsWhoeverLetsACallPassABudget(t *testing.T) {
	const large = `approval contains {"reason": "Large.", "by": "call.repeat"} if input.args.amount > 200
`
	const budget = `charge contains {"budget": "paid", "amount": input.args.amount, "unit": "EUR", "limit": 100, "per": "24h", "over": "approval"} if {
	input.tool.name == "recordPayment"
}
`
	s := newApprovalFixture(t, setup{policy: large + budget})
	s.clerk.pay("5", 250).assertOutcome("approval_required")
	s.stop()

	assertEqual(t, "the same policy", s.replay(large+budget), "")
	assertEqual(t, "a higher limit", s.replay(large+strings.Replace(budget, "100", "900", 1)), "approval approval true company.rego:4")
	assertEqual(t, "the budget alone", s.replay(budget), "approval approval true company.rego:3")
}

func TestReplayCannotEvaluateAFactThatWasNotRead(t *testing.T) {
	adapter := readFile(t, "../adapters/shipped/sample/adapter.yaml")
	s := newERPFixture(t, setup{adapter: adapter})
	s.clerk.call("moveDeal", `{"id":"1","stage":"won"}`).assertOutcome("done")
	s.stop()
	before, after, _ := strings.Cut(adapter, "  moveDeal:")
	s.writeFile("adapter.yaml", before+"  moveDeal:"+strings.Replace(after, "    facts:\n", "    facts:\n      frozen: {type: boolean, value: 'true'}\n", 1))
	assertContains(t, s.mustRunCommand("policy", "replay", "--policies", s.draft(`deny contains "Frozen." if input.facts.frozen`)), "Could not judge 1 call: the draft reads the fact frozen")
}

func TestExplainShowsRulesValuesAndThePermission(t *testing.T) {
	s := newERPFixture(t, setup{files: map[string]string{"policies/limits/data.yaml": "large: 5000"}, policy: `large if input.facts.total > data.limits.large
deny contains "Too large." if {
	input.tool.name == "recordPayment"
	large
}`})
	id := s.newAgent("acme", "controller", "chief").pay("5", 7).assertOutcome("denied").Meta.CallID
	expected := []string{"company.rego:4: deny \"Too large.\"", "input.facts.total = 12100", "data.limits.large = 5000", "role controller, which inherits clerk, which grants payment.record"}
	described := []string{"policy", "explain", "--org", "acme", "--tool", "recordPayment", "--args", `{"invoice":"5","amount":"7"}`}
	assertContains(t, s.mustRunCommand(append(described, "--caller", "chief")...), expected...)
	requests := len(s.erp.listRequests(""))
	assertContains(t, s.mustRunCommand(append(described, "--role", "viewer")...), "forbid", "None of the caller's roles (viewer) grants payment.record")
	_, problems, _ := s.runCommand(append(described, "--role", "clerk", "--facts", `{"totl":1}`)...)
	assertContains(t, problems, `did you mean "total"`)

	s.reload(policyFile, buildPolicy(""))
	assertContains(t, s.mustRunCommand("policy", "explain", strings.ToLower(id)), expected...)
	assertContains(t, s.mustRunCommand("policy", "explain", id, "--policies", s.draft(""), "--json"), `"decision":"allow"`, `"outcome":"refused, denied"`)
	assertEqual(t, "requests", fmt.Sprint(len(s.erp.listRequests("")), s.erp.countWrites()), fmt.Sprint(requests, 0))
}

func TestShadowRecordsDifferencesAndChangesNoAnswer(t *testing.T) {
	s := newERPFixture(t, setup{config: "shadow: draft", policy: `deny contains "Not thirteen." if input.args.amount == 13`,
		files: map[string]string{"draft/draft.rego": buildPolicy(`deny contains "Not seven." if input.args.amount == 7`)}})
	s.clerk.pay("5", 7).assertOutcome("done")
	s.clerk.pay("5", 8).assertOutcome("done")
	s.clerk.pay("5", 13).assertOutcome("denied")
	waitUntil(t, "both differences are recorded", func() bool {
		return s.differences("policy", "shadow") == "allow deny false draft.rego:3; deny allow true company.rego:3"
	})

	s.reload("draft/draft.rego", "not Rego")
	assertContains(t, s.log.String(), "the shadow policy has faults")
	s.reload(policyFile, buildPolicy(""))
	s.clerk.pay("5", 13).assertOutcome("done")
	_, problems, _ := s.runCommand("check")
	assertContains(t, problems, "draft.rego:1")
	s.mustRunCommand("audit", "verify")
}

func TestMatrixAndItsDifferences(t *testing.T) {
	s := newERPFixture(t, setup{})
	first := s.readAuditRecords("reload")[0].Policy
	s.newAgent("acme", "viewer", "=cmd")
	s.createInvitation("clerk@example.com", "--org", "acme", "--role", "clerk")
	matrix := func(flags ...string) string {
		return s.mustRunCommand(append([]string{"policy", "matrix", "--org", "acme", "--format", "csv"}, flags...)...)
	}
	assertContains(t, matrix(), "tool,clerk,controller,viewer\n", "recordPayment,yes,yes,no\n", "sendInvoice,yes,yes,no\n")
	assertContains(t, matrix("--by", "person"), "tool,clerk@example.com\n", "recordPayment,yes\n", "sendInvoice,no\n")
	assertContains(t, matrix("--by", "key"), "'=cmd")

	s.reload(policyFile, buildPolicy(`forbid contains "Frozen." if { input.tool.name == "moveDeal"; not "controller" in input.caller.roles }`))
	assertContains(t, s.mustRunCommand("policy", "revisions"), first)
	assertEqual(t, "since the first revision", matrix("--against", first), "role,change,tool\nclerk,loses,moveDeal\n")
	assertEqual(t, "a draft", matrix("--policies", s.draft(""), "--against", filepath.Join(s.dir, "policies")), "role,change,tool\nclerk,gains,moveDeal\n")
}

func TestConsoleExplainsUnderTheViewersMasks(t *testing.T) {
	o := newConsoleFixture(t, setup{config: "shadow: draft", files: map[string]string{"draft/draft.rego": buildPolicy("")}, policy: `mask contains "total" if "activity-read" in input.caller.roles
deny contains sprintf("Twice the total is %v.", [input.facts.total * 2]) if input.args.amount == 7`})
	path := acme + "/calls/" + o.clerk.pay("5", 7).assertOutcome("denied").Meta.CallID
	assertContains(t, o.admin.get(path).text(), "company.rego:4", "input.facts.total 12100", "the role clerk, which grants payment.record")
	reader := o.createUser("reader@example.com", "acme", "activity-read")
	assertNotContains(t, reader.get(path).body, "company.rego")
	assertEqual(t, "the matrix without the permission", reader.get(acme+"/matrix").status, http.StatusForbidden)
	o.mustRunCommand("access", "set", reader.email, "--org", "acme", "--role", "activity-read", "--role", "policy-read")
	_, explained, _ := strings.Cut(reader.get(path).text(), "Why policy decided so")
	assertContains(t, explained, "input.facts.total [masked]", "input.args.amount 7")
	assertNotContains(t, explained, "12100", "24200")
	assertContains(t, reader.get(acme+"/matrix?by=person").text(), "admin@example.com reader@example.com", "recordPayment yes no")
	waitUntil(t, "the difference shows", func() bool {
		return strings.Contains(reader.get(acme+"/shadow").text(), "deny allow Newly allowed company.rego:4")
	})

	b := o.browser()
	b.signIn(o.admin.email)
	for name, page := range map[string]string{"explanation": path, "matrix": acme + "/matrix", "shadow": acme + "/shadow"} {
		b.visit(page)
		b.screenshot(name)
	}
}
