package adapters_test

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/membudget"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const testBudgetBytes = 4 << 20

var largeReply = `{"id":"7","text":"` + strings.Repeat("a", 1<<20) + `"}`

// exhaustBudget leaves only the pool for small replies free, until release is called.
func exhaustBudget() (budget *membudget.Budget, release func()) {
	budget = membudget.New(testBudgetBytes)
	pooled, overdraft := budget.NewLease("other"), budget.NewLease("other")
	pooled.ForceResize(testBudgetBytes)
	overdraft.ForceResize(testBudgetBytes)
	return budget, func() {
		pooled.Release()
		overdraft.Release()
	}
}

func (f *fixture) sendWithLease(lease *membudget.Lease) (adapters.Success, *adapters.Failure) {
	return f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{}).Send(adapters.WithAccount(f.Context(), "caller", lease))
}

const readID = "\nsteps: [{name: a, request: POST /a}]\nresult: '{id: .steps.a.id}'"

func TestALargeReadIsBusyWithoutMemoryAndASmallOnePasses(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", readID), withLimits(adapters.Limits{MaxWait: time.Millisecond, BreakerFailures: 1, BreakerPause: time.Hour}))
	budget, _ := exhaustBudget()
	compressed, dense := respondGzipped(t, largeReply), "["+strings.Repeat(`{},`, 2000)+"{}]"
	f.setRoute("POST /a", respondOK(largeReply), respondOK(compressed, "Content-Encoding", "gzip"), respondOK(dense), respondOK(`{"id":"`+strings.Repeat("7", 10<<10)+`"}`))
	for _, name := range []string{"chunked", "compressed", "dense"} {
		lease := budget.NewLease("caller")
		if _, failure := f.sendWithLease(lease); failure == nil || failure.Kind != adapters.Busy || lease.Size() != 0 {
			t.Errorf("a %s reply: failure %+v, with %d bytes held", name, failure, lease.Size())
		}
	}
	if _, failure := f.sendWithLease(budget.NewLease("caller")); failure != nil {
		t.Errorf("a small reply: %+v", failure)
	}
}

func TestAWriteKeepsItsOutcomeWhileItWaitsForMemory(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	f := startFixture(t, buildToolYAML("write", readID), func(s *adapters.Settings) { s.MaxWait, s.Timeout = time.Millisecond, timeout })
	f.setRoute("POST /a", respondOK(largeReply))
	budget, release := exhaustBudget()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		if success, failure := f.sendWithLease(budget.NewLease("caller")); failure != nil || success.Result["id"] != "7" {
			t.Errorf("result %v, failure %+v", success.Result, failure)
		}
	}()
	testenv.WaitUntil(t, "the body is buffered", func() bool { return budget.Used() > 2*testBudgetBytes+int64(len(largeReply)) })
	select {
	case <-finished:
		t.Error("the reply was decoded without memory")
	case <-time.After(timeout):
	}
	release()
	<-finished
	f.assertRequests("POST /a")
}

func TestReadWithTooManyValuesIsRejectedBeforeDecoding(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", readID))
	f.setRoute("POST /a", respondOK(`{"items":[`+strings.Repeat(`{"a":0},`, 100_000)+"0]}"))
	_, failure := f.sendWithLease(membudget.New(testBudgetBytes).NewLease("caller"))
	if failure == nil || failure.Kind != adapters.Unavailable || !strings.Contains(failure.Message, "too many values") {
		t.Errorf("failure %+v", failure)
	}
}

func TestPauseOnOneRPCToolDoesNotAffectOthers(t *testing.T) {
	const definition = `{description: A tool., permission: test.run, effect: read, input: {properties: {}}, steps: [{name: a}], result: '{}'}`
	f := startFixture(t, "name: test\ndefaults: {request: POST /rpc}\ntools:\n  first: "+definition+"\n  second: "+definition+"\n")
	f.setRoute("POST /rpc", respondWith(429, "", "Retry-After", "300"), respondOK(`{}`))
	f.AssertFails("first", `{}`, adapters.Unavailable)
	f.AssertFails("first", `{}`, adapters.Busy, "pause")
	f.AssertSucceeds("second", `{}`)
}
