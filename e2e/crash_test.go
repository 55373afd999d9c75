package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestCrashAtEachStepGivesOneWrite(t *testing.T) {
	t.Parallel()
	const payment = `{"invoice":"2","amount":"100","idempotency_key":%q}`
	for _, crash := range []struct {
		step, point string
		booked      int    // when the process dies
		retry       string // with the same key
		replay      bool
	}{
		{"5", "claim_checked", 0, "done", false},
		{"6", "looked_up", 0, "done", false},
		{"7", "decided", 0, "done", false},
		{"8", "admitted", 0, "outcome_unknown", false},
		{"9", "sent", 1, "done", true},
		{"10", "classified", 1, "done", true},
		{"11", "finished", 1, "done", true},
	} {
		t.Run("after step "+crash.step, func(t *testing.T) {
			t.Parallel()
			s := prepareERPFixture(t, setup{policy: paymentBudget, erp: "timeout: 5s,"}) // `calls resolve` waits that long
			s.binary = crashingBinary
			s.start("COUNTERSIGN_CRASH_AT=" + crash.point)
			if actual, err := s.clerk.send(callBody("recordPayment", fmt.Sprintf(payment, "k"))); err == nil {
				t.Fatalf("the server lived to answer %s", actual.body)
			}
			<-s.exited
			assertEqual(t, "booked at the crash", s.readPayments(), crash.booked)

			s.start()
			retry := s.clerk.call("recordPayment", payment, "k").assertOutcome(crash.retry)
			assertEqual(t, "replayed", retry.Meta.Replay, crash.replay)
			s.clerk.call("recordPayment", payment, "a new key").assertOutcome("duplicate")
			assertEqual(t, "charged or held", s.clerk.getBudgetUsed("payments"), "100")
			if crash.retry == "outcome_unknown" {
				s.mustRunCommand("calls", "resolve", retry.Meta.CallID, "--not-written")
				s.clerk.call("recordPayment", payment, "k").assertOutcome("done")
			}
			assertEqual(t, "writes", s.erp.countWrites(), 1)
			assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "100")
			s.mustRunCommand("audit", "verify")
		})
	}
}

func TestStartUpFindsAWriteThatACrashLeft(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	s.erp.injectFault("POST /payments", func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		erp.ServeHTTP(w, r)
		s.kill()
	})
	if actual, err := s.clerk.send(callBody("recordPayment", `{"invoice":"2","amount":"100"}`)); err == nil {
		t.Fatalf("the server lived to answer %s", actual.body)
	}
	<-s.exited
	s.start()
	waitUntil(t, "the write is found", func() bool { return len(s.readAuditRecords("settlement")) == 2 })
	s.clerk.call("get_call", `{"id":%q}`, s.readAuditRecords("intent")[0].CallID).assertOutcome("done", `"state":"done"`, `"amount":"100.00"`)
	assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "100")
}

// limitFiles makes every write to a file fail past an offset, as on a disk that is full or has turned read-only.
func (s *testServer) limitFiles(bytes string) {
	s.t.Helper()
	if s.database != "" {
		s.fillPostgres(bytes != "unlimited")
		return
	}
	if _, err := exec.LookPath("prlimit"); err != nil {
		testenv.SkipIfUnavailable(s.t, "prlimit, from util-linux, is not installed")
	}
	testenv.RequireNoError(s.t, exec.Command("prlimit", "--pid", strconv.Itoa(s.server.Process.Pid), "--fsize="+bytes+":").Run())
}

func TestPromise2UnwritableLedgerRejectsEveryCall(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
	s.limitFiles("0")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"2"}`).assertOutcome("busy", "cannot keep its records")
	assertEqual(t, "writes", s.erp.countWrites(), 1)
	requests := len(s.erp.listRequests(""))
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"2"}`).assertOutcome("busy")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("busy")
	assertEqual(t, "requests", len(s.erp.listRequests("")), requests)
	ready, err := http.Get("http://" + s.host() + "/readyz")
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, ready.Body.Close())
	assertEqual(t, "/readyz", ready.StatusCode, http.StatusServiceUnavailable)

	s.limitFiles("unlimited")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"2"}`).assertOutcome("done")
	assertEqual(t, "charged", s.clerk.getBudgetUsed("payments"), "3")
	s.mustRunCommand("audit", "verify")
}

func TestPromise7NoDataIsReturnedWithoutItsRecord(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	for _, call := range []struct{ route, tool, arguments, refusal string }{
		{"GET /contacts/1", "examineContact", `{"id":"1"}`, "busy"},
		{"POST /payments", "recordPayment", `{"invoice":"2","amount":"12.34","idempotency_key":"k"}`, "outcome_unknown"},
	} {
		arrived, release := s.erp.holdRequest(t, call.route)
		answered := make(chan *reply)
		go func() { answered <- s.clerk.call(call.tool, "%s", call.arguments) }()
		<-arrived
		s.limitFiles("0")
		release()
		assertNotContains(t, (<-answered).assertOutcome(call.refusal).raw, "Bakery", "12.34")
		s.limitFiles("unlimited")
		s.clerk.call(call.tool, "%s", call.arguments).assertOutcome("done")
	}
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestDiskThatFillsUpStopsTheWrites(t *testing.T) {
	if *onPostgres {
		t.Skip("is of SQLite's files")
	}
	s := newERPFixture(t, setup{})
	log, err := os.Stat(filepath.Join(s.dir, "data", "ledger.db-wal"))
	testenv.RequireNoError(t, err)
	s.limitFiles(strconv.FormatInt(log.Size()+500_000, 10))
	outcomes := map[string]int{}
	for i := range 100 {
		outcomes[s.clerk.call("recordPayment", `{"invoice":"5","amount":"1.%02d"}`, i).outcome()]++
	}
	if outcomes["done"] == 0 || outcomes["busy"] == 0 || s.readPayments() != outcomes["done"]+outcomes["outcome_unknown"] {
		t.Errorf("%d payments for %v", s.readPayments(), outcomes)
	}
	s.kill()
	assertEqual(t, "writes with a record", len(s.readAuditRecords("intent")), s.readPayments())
}
