package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// sampleWith is the sample adapter with one more key on a tool.
func sampleWith(t *testing.T, tool, key string) string {
	return strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "\n  "+tool+":\n", "\n  "+tool+":\n    "+key+"\n", 1)
}

func TestKnownKeyReplaysTheFirstResult(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	const whole = `{"invoice":"2","amount":%s,"idempotency_key":"k"}`
	first := s.clerk.call("recordPayment", whole, `"605.00"`).assertOutcome("done")
	requests := len(s.erp.listRequests(""))

	// The invoice is now paid, so a fresh judgement would refuse.
	replay := s.clerk.call("recordPayment", whole, `605`).assertOutcome("done", "replay")
	assertEqual(t, "replay", fmt.Sprint(replay.Meta.Replay, replay.Meta.CallID, string(replay.Result)), fmt.Sprint(true, first.Meta.CallID, string(first.Result)))
	s.clerk.call("recordPayment", whole, `604`).assertOutcome("invalid_arguments", "other arguments")
	s.clerk.call("moveDeal", `{"id":"1","stage":"won","idempotency_key":"k"}`).assertOutcome("invalid_arguments", first.Meta.CallID)
	assertEqual(t, "requests", len(s.erp.listRequests("")), requests)
	assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "605")

	other := s.newAgent("acme", "clerk", "other")
	other.call("recordPayment", whole, `605`).assertOutcome("duplicate")
	other.call("moveDeal", `{"id":"1","stage":"won","idempotency_key":"k"}`).assertOutcome("done")
	other.call("get_call", `{"id":%q}`, first.Meta.CallID).assertOutcome("invalid_arguments", "no call")

	assertContains(t, string(first.Result), `"amount"`)
	s.reload(policyFile, buildPolicy(`mask contains "amount"`))
	assertNotContains(t, s.clerk.call("recordPayment", whole, `605`).assertOutcome("done", "Masked").raw, "605.00")
	assertNotContains(t, s.clerk.call("get_call", `{"id":%q}`, first.Meta.CallID).assertOutcome("done", `"state":"done"`, `"result"`).raw, "605.00")
	s.reload(policyFile, buildPolicy(`forbid contains "No more." if input.tool.name == "recordPayment"`))
	s.clerk.call("recordPayment", whole, `605`).assertOutcome("not_permitted")
	assertNotContains(t, s.clerk.call("get_call", `{"id":%q}`, first.Meta.CallID).assertOutcome("done").raw, "605.00")
}

func TestSameWriteIsADuplicate(t *testing.T) {
	s := newERPFixture(t, setup{})
	first := s.clerk.call("recordPayment", `{"invoice":"2","amount":5.0,"idempotency_key":"a"}`).assertOutcome("done").Meta.CallID
	for _, again := range []string{`{"amount":"5.00","invoice":"2","idempotency_key":"b"}`, `{"invoice":"2","amount":5e0,"idempotency_key":null,"repeat_of":""}`} {
		refused := s.clerk.call("recordPayment", "%s", again).assertOutcome("duplicate", first, "repeat_of").Meta
		assertEqual(t, "the earlier call", refused.Refusal.Earlier, first)
		s.clerk.call("get_call", `{"id":%q}`, refused.CallID).assertOutcome("done", `"state":"refused"`, `"reason":"duplicate"`)
	}
	// A key cannot approve its own repeat, whatever its role.
	s.newAgent("acme", "controller", "controller").call("recordPayment", `{"invoice":"2","amount":5,"repeat_of":%q}`, first).assertOutcome("approval_required", "call.repeat")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":6,"repeat_of":%q}`, first).assertOutcome("invalid_arguments", "repeat_of")
	assertEqual(t, "payments", s.readPayments(), 1)

	for _, stage := range []string{"proposal", "lead", "proposal", "proposal"} {
		s.clerk.call("moveDeal", `{"id":"1","stage":%q}`, stage).assertOutcome("done")
	}
}

func TestWindowEnds(t *testing.T) {
	s := newERPFixture(t, setup{adapter: sampleWith(t, "recordPayment", "duplicate_window: 2s")})
	pay := func() string { return s.clerk.call("recordPayment", `{"invoice":"2","amount":5}`).outcome() }
	started := time.Now()
	assertEqual(t, "first", pay(), "done")
	waitUntil(t, "the window ends", func() bool { return pay() == "done" })
	assertEqual(t, "the window was kept", time.Since(started) >= 2*time.Second, true)
}

func TestEachCallIDServesOneRepeat(t *testing.T) {
	s := newERPFixture(t, setup{adapter: sampleWith(t, "recordPayment", "repeat_without_approval: true")})
	const repeat = `{"invoice":"2","amount":5,"repeat_of":%q,"idempotency_key":"%v"}`
	arrived, release := s.erp.holdRequest(t, "POST /payments")
	answered := make(chan *reply)
	go func() { answered <- s.clerk.call("recordPayment", repeat, "", "first") }()
	<-arrived
	first := s.clerk.call("recordPayment", repeat, "", "second").assertOutcome("duplicate", "just now").Meta.Refusal.Earlier
	s.clerk.call("recordPayment", repeat, first, "second").assertOutcome("duplicate", "just now")
	s.clerk.call("get_call", `{"id":%q}`, first).assertOutcome("done", `"state":"sending"`)
	release()
	assertEqual(t, "the first call", (<-answered).assertOutcome("done").Meta.CallID, first)

	s.clerk.call("recordPayment", repeat, first, "first").assertOutcome("invalid_arguments", "new key")
	assertEqual(t, "outcomes", fmt.Sprint(runConcurrently(10, func(i int) string { return s.clerk.call("recordPayment", repeat, first, i).outcome() })), "map[done:1 duplicate:9]")
	assertEqual(t, "payments", s.readPayments(), 2)
}

func TestWriteThatWroteNothingNeverBlocksItsRetry(t *testing.T) {
	s := newERPFixture(t, setup{policy: `deny contains "Not yet." if input.tool.name == "recordPayment"`})
	pay := func() *reply {
		return s.clerk.call("recordPayment", `{"invoice":"2","amount":600,"idempotency_key":"k"}`)
	}
	pay().assertOutcome("denied")
	s.reload(policyFile, buildPolicy(paymentBudget))
	for status, reason := range map[int]string{400: "erp_rejected", 429: "erp_unavailable", 412: "busy", 401: "erp_unavailable"} {
		s.erp.injectFault("POST /payments", respondWith(status, "application/json", `{}`))
		pay().assertOutcome(reason, "Nothing was written.")
		assertEqual(t, "held", s.clerk.getBudgetUsed("payments"), "0")
	}
	s.erp.injectFault("POST /payments", nil)
	assertEqual(t, "a replay", pay().assertOutcome("done").Meta.Replay, false)
	assertEqual(t, "payments", s.readPayments(), 1)
}

func TestRacingRetriesWriteOnce(t *testing.T) {
	s := newERPFixture(t, setup{})
	const invoice = `{"customer":"1","lines":[{"product":"1","quantity":%d}],"idempotency_key":"%v"}`
	assertEqual(t, "one key", fmt.Sprint(runConcurrently(20, func(int) string { return s.clerk.call("createInvoice", invoice, 1, "k").outcome() })), "map[done:20]")
	assertEqual(t, "many keys", fmt.Sprint(runConcurrently(20, func(i int) string { return s.clerk.call("createInvoice", invoice, 2, i).outcome() })), "map[done:1 duplicate:19]")
	assertEqual(t, "one key, many writes", fmt.Sprint(runConcurrently(20, func(i int) string { return s.clerk.call("createInvoice", invoice, 3+i, "j").outcome() })), "map[done:1 invalid_arguments:19]")
	assertEqual(t, "writes", s.erp.countWrites(), 3)
}

func TestWritesToOneResourceAreEvaluatedOnFreshFacts(t *testing.T) {
	s := newERPFixture(t, setup{policy: `deny contains "Leave 100 unpaid." if input.facts.due - input.args.amount < 100`})
	outcomes := runConcurrently(12, func(i int) string {
		return s.clerk.call("recordPayment", `{"invoice":"2","amount":"100.%02d"}`, i).outcome()
	})
	assertEqual(t, "in one process", fmt.Sprint(outcomes), "map[denied:7 done:5]")

	// Another process shares no queue, so only the ledger can tell that its facts are old.
	replica := newTestServer(t, nil)
	replica.config = s.config
	replica.start()
	late := s.newAgent("acme", "clerk", "late")
	late.testServer = replica
	looked, paid := make(chan struct{}), make(chan struct{})
	s.erp.injectFault("GET /invoices/5", func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		s.erp.injectFault("GET /invoices/5", nil)
		erp.ServeHTTP(w, r) // buffered until this returns
		close(looked)
		<-paid
	})
	answered := make(chan *reply)
	go func() { answered <- late.call("recordPayment", `{"invoice":"5","amount":"1000"}`) }()
	<-looked
	s.clerk.call("recordPayment", `{"invoice":"5","amount":"11050"}`).assertOutcome("done")
	close(paid)
	(<-answered).assertOutcome("denied", "Leave 100")
}

func TestLostReplyIsRecoveredAtOnce(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.erp.injectFault("POST /payments", dropResponse)
	assertEqual(t, "payment", s.clerk.call("recordPayment", `{"invoice":"2","amount":5}`).assertOutcome("done").getField("id"), fmt.Sprint(len(s.readBooks().Payments)))
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestAdministratorSettlesWhatCannotBeFound(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	pay := func(amount int) *reply {
		return s.clerk.call("recordPayment", `{"invoice":"2","amount":%d,"idempotency_key":"%[1]d"}`, amount)
	}
	s.erp.injectFault("POST /payments", dropRequest)
	lost := pay(5).assertOutcome("outcome_unknown").Meta.CallID
	pay(5).assertOutcome("outcome_unknown")
	assertContains(t, s.mustRunCommand("calls", "list"), lost)
	s.mustRunCommand("calls", "resolve", lost, "--not-written")
	assertEqual(t, "held", s.clerk.getBudgetUsed("payments"), "0")

	booked := pay(6).assertOutcome("outcome_unknown").Meta.CallID
	s.mustRunCommand("calls", "resolve", booked, "--written")
	s.erp.injectFault("POST /payments", nil)
	pay(6).assertOutcome("done", "replay", "not kept")
	pay(5).assertOutcome("done")
	assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "11")
	assertEqual(t, "requests", s.erp.countWrites(), 3)
	settled := s.readAuditRecords("settlement")
	assertEqual(t, "audited", fmt.Sprint(settled[0].Action, settled[0].Outcome, settled[1].Outcome), fmt.Sprint("calls.resolve", "not_sent", "done"))
}

func TestEarlierStepsAreUndone(t *testing.T) {
	s := newERPFixture(t, setup{})
	const tooMany = `{"product":"3","quantity":5,"idempotency_key":"k"}`
	s.clerk.call("reserveStock", tooMany).assertOutcome("erp_rejected", "undone")
	assertEqual(t, "reserved", s.readBooks().Products[2].Reserved, 0)

	next := len(s.readBooks().Reservations) + 1
	s.erp.injectFault(fmt.Sprintf("POST /reservations/%d/cancel", next), respondWith(400, "application/json", `{}`))
	partial := s.clerk.call("reserveStock", tooMany).assertOutcome("partially_written", "Left in the ERP", fmt.Sprintf("reservation %d", next))
	writes := s.erp.countWrites()
	s.clerk.call("reserveStock", tooMany).assertOutcome("partially_written", fmt.Sprintf("reservation %d", next))
	s.clerk.call("reserveStock", `{"product":"3","quantity":5}`).assertOutcome("duplicate", "part of")
	s.clerk.call("get_call", `{"id":%q}`, partial.Meta.CallID).assertOutcome("done", `"state":"partial"`, "Left in the ERP")
	assertEqual(t, "writes", s.erp.countWrites(), writes)
}

func TestWriteOutlivesItsClientAndAStop(t *testing.T) {
	s := newERPFixture(t, setup{})
	arrived, release := s.erp.holdRequest(t, "POST /payments")
	ctx, hangUp := context.WithCancel(t.Context())
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url(), strings.NewReader(callBody("recordPayment", `{"invoice":"2","amount":5}`)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	go func() { <-arrived; hangUp() }()
	if actual, err := s.clerk.RoundTrip(request); err == nil {
		t.Fatal(actual.Status, actual.Body.Close())
	}
	time.AfterFunc(time.Second, release)
	s.stop()
	assertEqual(t, "outcome", s.readAuditRecords("call")[0].Outcome, "done")
	assertEqual(t, "payments", s.readPayments(), 1)
}

func TestFindingOneOfSeveralWritesIsNoSuccess(t *testing.T) {
	s := newERPFixture(t, setup{adapter: `name: several
auth: {headers: '{"X-Api-Key": .secrets.api_key, "X-Company": "1"}'}
tools:
  payEach:
    description: d
    effect: write
    permission: payment.record
    input: {properties: {amounts: {type: array, items: {type: string}}}}
    steps: [{name: paid, for_each: .args.amounts, request: POST /payments, body: '{invoice: 2, amount: .item, reference: .call.reference}'}]
    result: '{}'
    recover:
      steps: [{name: found, request: GET /payments, query: '{reference: .call.reference}'}]
      result: .steps.found[0] | {id}`})
	s.erp.injectFault("POST /payments", dropResponse)
	s.clerk.call("payEach", `{"amounts":["1","2"]}`).assertOutcome("partially_written", "at least part")
	s.erp.injectFault("GET /payments", dropRequest)
	const later = `{"amounts":["3","4"],"idempotency_key":"k"}`
	s.clerk.call("payEach", later).assertOutcome("outcome_unknown")
	s.erp.injectFault("GET /payments", nil)
	s.clerk.call("payEach", later).assertOutcome("partially_written", "at least part")
	assertEqual(t, "payments", s.readPayments(), 2)
}
