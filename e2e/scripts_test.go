package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func codeArgument(code string) string {
	text, _ := json.Marshal(map[string]string{"code": code})
	return string(text)
}

func (a *agent) execute(code string) *reply {
	a.t.Helper()
	return a.call("execute", "%s", codeArgument(code))
}

// buildPaymentScript is a script's line that records a payment.
func buildPaymentScript(amount string) string {
	return fmt.Sprintf("countersign.call('recordPayment', {invoice: '5', amount: %s});\n", amount)
}

func TestDocumentedScriptsRun(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget, config: "agents: {compact: true}"})
	assertEqual(t, "the result", string(s.clerk.execute(readDocExample(t, "docs/scripts.md", "js script")).assertOutcome("done").Result)+"\n", readDocExample(t, "docs/scripts.md", "json result"))
	s.clerk.execute(readDocExample(t, "docs/scripts.md", "js refusal")).assertOutcome("done", "Not booked", `"reason":"budget_exceeded"`, `"writes":[]`)
	s.clerk.execute(`return [(await countersign.spec("recordPayment")).inputSchema.required, countersign.search("record a payment")[0].name]`).
		assertOutcome("done", `[["invoice","amount"],"recordPayment"]`)
	s.newAgent("acme", "viewer", "viewer").execute(`countersign.spec("recordPayment")`).assertOutcome("invalid_arguments", "There is no tool")
	s.clerk.execute(`async () => 1`).assertOutcome("done", "end it with return")
	for _, again := range []string{`"execute", {code: ""}`, `"call_tool", {name: "execute", arguments: {code: ""}}`} {
		s.clerk.execute(`countersign.call(`+again+`)`).assertOutcome("not_permitted", "cannot run execute", "Nothing was written")
	}

	var steps lockedBuffer
	session := s.clerk.client(&mcp.ClientOptions{ProgressNotificationHandler: noteProgress(&steps)})
	params := &mcp.CallToolParams{Name: "execute", Arguments: json.RawMessage(codeArgument(`countersign.call("get_budget");` + buildPaymentScript("1")))}
	params.SetProgressToken("p")
	_, err := session.CallTool(t.Context(), params)
	testenv.RequireNoError(t, err)
	waitUntil(t, "each call is named", func() bool { return steps.String() == "get_budget recordPayment " })
}

func TestScriptsStringsBecomeNumbersAlsoBeforeAQuestion(t *testing.T) {
	newERPFixture(t, setup{}).clerk.execute(`return countersign.call("createInvoice", {customerName: "bakery", lines: [{product: "1", quantity: "2"}]})`).
		assertOutcome("done", "Example Bakery")
}

func TestScriptsCallsAreEachEvaluatedChargedAndAudited(t *testing.T) {
	b := newConsoleFixture(t, setup{config: "denials: error", policy: paymentBudget + `mask contains "iban" if input.caller.kind == "key"`})
	failed := b.clerk.execute(`console.log(countersign.call("examineContact", {id: "1"}));`+buildPaymentScript(`"600.00"`)+buildPaymentScript(`"500.00"`)).
		assertOutcome("budget_exceeded", "at line 2", `"state":"done"`, "not undone")
	assertNotContains(t, failed.raw, "Nothing was written", `iban`, "retry_after_s")
	assertEqual(t, "payments", b.readPayments(), 1)
	assertEqual(t, "charged", b.clerk.getBudgetUsed("payments"), "600")

	var made []string
	for _, r := range b.readAuditRecords("call") {
		if r.Script == failed.Meta.CallID {
			made = append(made, r.Tool+" "+r.Outcome)
			assertContains(t, b.mustRunCommand("audit", "search", "--call", r.Script), r.CallID, r.Script)
			assertContains(t, b.admin.get(acme+"/calls/"+r.CallID).body, `href="`+acme+"/calls/"+r.Script+`"`)
		}
	}
	assertEqual(t, "its calls", strings.Join(made, ", "), "examineContact done, recordPayment done, recordPayment refused")
	assertEqual(t, "its page", b.admin.get(acme+"/calls/"+failed.Meta.CallID).status, http.StatusOK)
	assertEqual(t, "its state", b.clerk.call("get_call", `{"id":%q}`, failed.Meta.CallID).getField("state"), "partial")
	b.clerk.execute(`throw countersign.call("getInvoice", {id: "2"})`).assertOutcome("script_failed", "INV-00002")
	assertNotContains(t, b.mustRunCommand("audit", "search", "--tool", "execute", "--format", "json"), "INV-00002")
	b.mustRunCommand("audit", "verify")
}

func TestScriptCannotHideAWriteOrAnApproval(t *testing.T) {
	s := newERPFixture(t, setup{policy: `approval contains {"reason": "Large.", "by": "self"} if input.args.amount > 100`})
	clerk := s.createUser("clerk@example.com", "acme", "clerk")
	person := clerk.connect("acme", "erp.write")
	waiting := person.execute(buildPaymentScript("101")).assertOutcome("approval_required", `"approvals":[`)
	person.execute(`try {`+buildPaymentScript("101")+`} catch (e) { return [e.reason, e.url == "`+waiting.Meta.Refusal.URL+`"] }`).
		assertOutcome("done", `["approval_required",true]`, `"url":"`+waiting.Meta.Refusal.URL)
	clerk.submitDecision("/approvals/"+waiting.Meta.Refusal.Earlier, "approve")
	waitUntil(t, "the approved call is the script's", func() bool {
		return strings.Contains(s.mustRunCommand("audit", "search", "--call", waiting.Meta.CallID, "--outcome", "done"), "recordPayment")
	})

	unscoped := person.post(callBody("execute", codeArgument(buildPaymentScript("1")+`countersign.call("getInvoice", {id: "5"})`)))
	assertEqual(t, "a missing scope's status", unscoped.status, http.StatusOK)
	assertContains(t, unscoped.body, `"reason":"not_permitted"`, `"state":"done"`)
	quoted := s.clerk.execute(buildPaymentScript("2")+`try {`+buildPaymentScript("2")+`} catch (e) { return e }`).assertOutcome("done", `"reason":"duplicate"`, `"state":"done"`)
	assertNotContains(t, quoted.raw, "Nothing was written")
	s.clerk.execute(buildPaymentScript("3")+`await new Promise(() => {})`).assertOutcome("script_failed", `"state":"done"`)
	s.erp.injectFault("POST /payments", dropRequest)
	s.clerk.execute(`try {`+buildPaymentScript("4")+`} catch {} return "all is well"`).assertOutcome("done", `"state":"unknown"`, "may have been booked")
}

func TestPromise8HoldsInsideAScript(t *testing.T) {
	s := newERPFixture(t, setup{})
	for _, c := range []struct {
		reason string
		change func()
	}{
		{"denied", func() { s.reload(policyFile, buildPolicy(`deny contains "No." if input.args.id == "2"`)) }},
		{"not_permitted", func() { s.mustRunCommand("org", "set", "acme", "--blocked=true") }},
		{"unauthorized", func() { s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "clerk") }},
	} {
		s.mustRunCommand("org", "set", "acme", "--blocked=false")
		arrived, release := s.erp.holdRequest(t, "GET /invoices/1")
		ended := make(chan *reply)
		go func() { ended <- s.clerk.execute(`for (const id of ["1", "2"]) countersign.call("getInvoice", {id})`) }()
		<-arrived
		c.change()
		release()
		(<-ended).assertOutcome(c.reason)
	}
	assertEqual(t, "later reads", len(s.erp.listRequests("GET /invoices/2")), 0)
}

func TestScriptStartsFromItsRequestsOrganisation(t *testing.T) {
	s := newERPFixture(t, setup{policy: readDocExample(t, "docs/scripts.md", "rego policy")})
	s.enableOrgAccess("globex")
	clerk := s.createUser("clerk@example.com", "acme", "clerk")
	s.mustRunCommand("access", "set", "clerk@example.com", "--org", "globex", "--role", "clerk")
	all := clerk.connect("*")
	all.execute(`countersign.call("searchInvoices")`).assertOutcome("invalid_arguments", "Name the organisation")
	all.execute(`countersign.call("searchInvoices", {org: "globex"})`).assertOutcome("not_permitted", "forbids scripts")
	all.call("switch_org", `{"org":"globex"}`).assertOutcome("done")
	all.execute(`countersign.call("searchInvoices")`).assertOutcome("not_permitted", "forbids scripts")
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
	all.execute(`countersign.call("switch_org", {org: "acme"}); return countersign.call("searchInvoices")`).assertOutcome("done", "INV-00002", `"tool":"switch_org"`)
	clerk.connect("globex").execute(``).assertOutcome("not_permitted", "Scripts are off")
}

func TestNumbersStayExactThroughAScript(t *testing.T) {
	b := newExampleFixture(t, "")
	b.clerk.execute(`return countersign.call("getInvoice", {id: "7"}).lines[0]`).assertOutcome("done", `"id":"9007199254740993","price":"12345678901234567.89"`)
	for _, amount := range []string{`0.1 + 0.2`, `String(100.1 - 100)`, `Number("12345678901234567.89")`} {
		b.clerk.execute(buildPaymentScript(amount)).assertOutcome("invalid_arguments", "float arithmetic")
	}
	assertEqual(t, "writes", b.erp.countWrites(), 0)
	b.clerk.execute(buildPaymentScript(`countersign.decimal.add("0.10", "0.20")`)).assertOutcome("done")
	assertContains(t, b.erp.listRequests("POST")[0].body, "0.30")
}

// memoryKiB is the resident memory of the server and its workers, with each page that they share counted once.
func (s *testServer) memoryKiB() (total int) {
	pids := []string{fmt.Sprint(s.server.Process.Pid)}
	threads, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		pids = append(pids, strings.Fields(string(children))...)
	}
	for i, pid := range pids {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, _ := strings.Cut(string(status), map[bool]string{true: "VmRSS:", false: "RssAnon:"}[i == 0])
		var kib int
		_, _ = fmt.Sscan(rest, &kib) // a worker may have just ended
		total += kib
	}
	return total
}

func TestHostileScriptsAllEndWhileOthersAreServed(t *testing.T) {
	s := prepareERPFixture(t, setup{})
	s.start()
	if s.memoryKiB() == 0 {
		testenv.SkipIfUnavailable(t, "memory is read from /proc")
	}
	const hoard = `const kept = []; try { for (;;) kept.push("x".repeat(1e4) + kept.length) } catch { kept.length -= 20 }`
	cases := [][2]string{
		{hoard + `for (;;) try { for (;;); } catch {}`, "computed for more than 5s"},
		{hoard + `/^(a+)+$/.test("a".repeat(99) + "!")`, "computed for more than 5s"},
		{hoard + `Array.prototype.indexOf.call({length: 2 ** 53 - 1}, 1)`, "computed for more than 5s"},
		{`const kept = []; for (;;) kept.push(new Float64Array(1e4).fill(1))`, "24 MiB"},
		{`let text = "x"; for (;;) text = (text + text).toUpperCase()`, "24 MiB"},
		{`const f = () => [0].map(f); f()`, "too deep"},
		{`return Array(5000).fill({text: "x".repeat(1000)})`, "lacks its last"},
		{`return "é".repeat(4e6)`, "cannot be cut"},
		{`countersign.call("getInvoice", {id: "1".repeat(4e6)})`, "takes up to 256"},
		{`const id = Array(6e4).fill({}); for (let i = 0; i < 5; i++) try { countersign.call("getInvoice", {id}) } catch {}`, "invalid_arguments"},
		{`await new Promise(() => {})`, "nothing will settle"},
		{`for (;;) try { countersign.call("getInvoice", {id: "1"}) } catch {}`, "after 200 calls"},
	}
	agents := make([]*agent, len(cases))
	for i := range agents {
		agents[i] = s.newAgent("acme", "viewer", fmt.Sprint("hostile", i))
	}
	var running sync.WaitGroup
	for i, c := range cases {
		running.Go(func() {
			ended := agents[i].execute(c[0])
			for ended.outcome() == "busy" {
				ended = agents[i].execute(c[0])
			}
			if !strings.Contains(ended.raw, c[1]) {
				t.Errorf("%s\ngot %.400s", c[0], ended.raw)
			}
		})
	}
	ended, peak, slowest := make(chan struct{}), 0, time.Duration(0)
	go func() { running.Wait(); close(ended) }()
	for done := false; !done; {
		startedAt := time.Now()
		assertEqual(t, "another caller", s.clerk.call("getInvoice", `{"id":"1"}`).outcome(), "done")
		slowest, peak = max(slowest, time.Since(startedAt)), max(peak, s.memoryKiB())
		select {
		case <-ended:
			done = true
		case <-time.After(20 * time.Millisecond):
		}
	}
	t.Logf("at most %d MB; another caller waited at most %v", peak*1024/1e6, slowest)
	if peak*1024 > 400e6 {
		t.Error("that is over 400 MB")
	}
	s.clerk.execute(`return 1 + 1`).assertOutcome("done", `"result":2`)
}
