package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
)

const idempotentPayment = `{"invoice":"2","amount":100,"idempotency_key":"k"}`

// runOnBothStores passes test the configuration line that selects each store.
func runOnBothStores(t *testing.T, test func(t *testing.T, storeConfig string)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, "") })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, "database: "+newDatabase(t)+"\n") })
}

// buildPausableSetup gives recordPayment a read step, GET /products/1, between Admit and its write.
func buildPausableSetup(t *testing.T, config string) setup {
	before, tool, _ := strings.Cut(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "\n  recordPayment:\n")
	tool = strings.Replace(tool, "\n    steps:\n", "\n    steps:\n      - {name: product, effect: read, request: GET /products/1}\n", 1)
	return setup{adapter: before + "\n  recordPayment:\n" + tool, policy: paymentBudget, config: config, erp: "timeout: 5m,"}
}

// pauseAtRequest starts idempotentPayment, and sends the server SIGSTOP while the ERP holds its request to route.
// resume lets the ERP answer, sends SIGCONT and returns the call's reply.
func (s *erpFixture) pauseAtRequest(route string) (callID string, resume func() *reply) {
	arrived, release := s.erp.holdRequest(s.t, route)
	replies := make(chan *reply, 1)
	go func() {
		result, _ := s.clerk.tryCall("recordPayment", idempotentPayment)
		replies <- result
	}()
	<-arrived
	s.signal(syscall.SIGSTOP)
	return s.readAuditRecords("intent")[0].CallID, func() *reply {
		release()
		s.signal(syscall.SIGCONT)
		return <-replies
	}
}

func (s *testServer) expectResolveRefusal(callID, reason string) {
	s.t.Helper()
	_, stderr, err := s.runCommand("calls", "resolve", callID, "--not-written")
	if err == nil {
		s.t.Fatalf("call %s was settled as not written", callID)
	}
	assertContains(s.t, stderr, reason)
}

func TestPausedReplicaDoesNotSendAWriteThatWasSettled(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, storeConfig string) {
		s := newERPFixture(t, buildPausableSetup(t, storeConfig))
		callID, resume := s.pauseAtRequest("GET /products/1")
		other := &agent{testServer: s.newReplica(), key: s.clerk.key}
		other.reconnect()
		s.expectResolveRefusal(callID, "may still be running")
		s.mustRunCommand("calls", "resolve", callID, "--not-written", "--force")
		assertContains(t, s.mustRunCommand("audit", "search", "--call", callID, "--format", "json"), `"forced":"sender_running"`)
		other.call("recordPayment", idempotentPayment).assertOutcome("done")

		resume()
		waitUntil(t, "the paused call is recorded", func() bool { return len(s.readAuditRecords("alert")) == 1 })
		assertEqual(t, "write requests", s.erp.countWrites(), 1)
		assertEqual(t, "charged", other.getBudgetUsed("payments"), "100")
		s.mustRunCommand("audit", "verify")
	})
}

func TestReplicaThatWasDeclaredDeadSendsNoEarlierCall(t *testing.T) {
	s := newERPFixture(t, buildPausableSetup(t, "database: "+newDatabase(t)))
	s.newReplica()
	callID, resume := s.pauseAtRequest("GET /products/1")
	waitUntil(t, "the replica is declared dead", func() bool { return strings.Contains(s.mustRunCommand("calls", "list"), callID) })
	resume()
	waitUntil(t, "the replica finishes the call", func() bool { return len(s.readAuditRecords("call")) == 1 })
	assertEqual(t, "outcome", s.readAuditRecords("call")[0].Outcome, "not_sent")
	assertEqual(t, "write requests", s.erp.countWrites(), 0)
	s.clerk.call("recordPayment", idempotentPayment).assertOutcome("done")
}

func TestLateOutcomeIsRecordedChargedAndRaised(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, storeConfig string) {
		s := newConsoleFixture(t, buildPausableSetup(t, storeConfig+withMetrics))
		s.mustRunCommand("org", "set", "acme", "--events=true")
		callID, resume := s.pauseAtRequest("POST /payments")
		s.mustRunCommand("calls", "resolve", callID, "--not-written", "--force")
		resume()

		s.awaitMetric("countersign_late_outcomes_total 1")
		assertContains(t, s.mustRunCommand("audit", "search", "--call", callID, "--kind", "alert", "--format", "json"), `"outcome":"done"`, `"call.late_outcome"`, `"was":"not_sent"`)
		assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "100")
		assertEqual(t, "the retry is a replay", s.clerk.call("recordPayment", idempotentPayment).assertOutcome("done").Meta.Replay, true)
		s.clerk.call("recordPayment", `{"invoice":"2","amount":100}`).assertOutcome("duplicate")
		s.admin.connect("acme").call("list_events", `{}`).assertOutcome("done", "write.late_outcome")
		assertEqual(t, "payments", s.readPayments(), 1)
	})
}

func TestResolveRunsRecoverFirst(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	s.erp.injectFault("POST /payments", dropResponse)
	s.erp.injectFault("GET /payments", respondWith(http.StatusInternalServerError, "application/json", `{}`))
	callID := s.clerk.call("recordPayment", idempotentPayment).assertOutcome("outcome_unknown").Meta.CallID
	s.stop()
	s.expectResolveRefusal(callID, "could not search the ERP")
	s.erp.injectFault("GET /payments", nil)
	s.expectResolveRefusal(callID, "found the write")
	s.start()
	assertEqual(t, "the retry is a replay", s.clerk.call("recordPayment", idempotentPayment).assertOutcome("done").Meta.Replay, true)
	assertEqual(t, "payments", s.readPayments(), 1)
}

func TestResolveWaitsForTheRequestOfAKilledServer(t *testing.T) {
	runOnBothStores(t, func(t *testing.T, storeConfig string) {
		s := newERPFixture(t, setup{config: storeConfig, erp: "timeout: 5s,"})
		arrived, release := s.erp.holdRequest(t, "POST /payments")
		go func() { _, _ = s.clerk.send(callBody("recordPayment", idempotentPayment)) }()
		<-arrived
		s.kill()
		s.erp.injectFault("GET /payments", func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
			erp.ServeHTTP(w, r)
			release() // the write lands after the first search
		})
		s.expectResolveRefusal(s.readAuditRecords("intent")[0].CallID, "found the write")
	})
}

func TestConsoleRunsRecoverBeforeItSettles(t *testing.T) {
	b := newConsoleFixture(t, setup{})
	b.erp.injectFault("GET /payments", respondWith(http.StatusInternalServerError, "application/json", `{}`))
	callID := b.createInDoubtCall(40)
	path := acme + "/unsettled/" + callID
	refused := b.admin.submitAction(path, path, "found", "not-written")
	assertEqual(t, "status", refused.status, http.StatusConflict)
	assertContains(t, refused.text(), "could not look for this write")
	assertEqual(t, "status with the override", b.admin.submitAction(path, path, "found", "not-written", "force", "on").status, http.StatusOK)
	assertContains(t, b.mustRunCommand("audit", "search", "--call", callID, "--format", "json"), `"forced":"recovery_failed"`)
}
