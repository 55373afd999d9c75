package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestLateOutcomeCorrectsStateChargesAndClaim(t *testing.T) {
	for name, test := range map[string]struct {
		written           bool
		outcome, expected State
		charged           bool
	}{
		"done after not written":     {false, Done, Done, true},
		"partial after not written":  {false, Partial, Partial, true},
		"unknown after not written":  {false, Unknown, Unknown, true},
		"rejected after not written": {false, Rejected, Rejected, false},
		"done after written":         {true, Done, Done, true},
		"unknown after written":      {true, Unknown, Done, true},
		"not sent after written":     {true, NotSent, NotSent, false},
	} {
		t.Run(name, func(t *testing.T) {
			r, daily := newFixture(t, t.TempDir()), limit("10", "day")
			must(r.AddCredits("admin", "acme", decimal("3")))
			a := r.newDedupAdmission(newDedupKeys("k", "w", "r"))
			a.Charges, a.Credits = []Charge{euros("4", daily)}, decimal("3")
			r.must(r.Admit(a))
			r.must(r.Resolve(Resolution{By: "admin", CallID: a.CallID, Written: test.written, Force: true}))
			r.must(r.Finish(r.newOutcome(a.CallID, test.outcome)))

			call, prior := must(r.GetCall(a.CallID)), must(r.FindPriorCalls(a.DedupKeys))
			if call.State != test.expected || (call.Pending != nil) != (test.expected == Unknown) {
				t.Errorf("the call is %+v, expected state %s", call, test.expected)
			}
			if (prior.SameKey.ID != "") != test.charged || (prior.SameWrite.ID != "") != test.charged {
				t.Errorf("a retry meets %+v", prior)
			}
			if alerts := r.search(audit.Filter{Kind: "alert"}); len(alerts) != 1 {
				t.Errorf("got %d alerts, expected 1", len(alerts))
			}
			if test.charged {
				r.assertBudgetUsed(daily, "4")
				r.assertCredits("0")
				if test.expected == Done {
					return
				}
				r.must(r.Resolve(Resolution{By: "admin", CallID: a.CallID}))
			}
			r.assertBudgetUsed(daily, "0")
			r.assertCredits("3")
		})
	}
}

func TestLateOutcomeIsChargedOverTheLimitAfterARetryTookItsKey(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	first := r.newDedupAdmission(newDedupKeys("k", "w", "r"))
	first.Charges = []Charge{euros("8", daily)}
	r.must(r.Admit(first))
	r.must(r.Resolve(Resolution{By: "admin", CallID: first.CallID, Force: true}))
	retry := r.newDedupAdmission(first.DedupKeys)
	retry.Charges = first.Charges
	r.run(retry, Done)
	r.must(r.Finish(r.newOutcome(first.CallID, Done)))
	r.assertBudgetUsed(daily, "16")
	if holder := must(r.FindPriorCalls(first.DedupKeys)).SameKey.ID; holder != retry.CallID {
		t.Errorf("call %s holds the idempotency key, expected the retry", holder)
	}
}

func TestCheckSendableFailsForACallAdmittedBeforeItsServerExpired(t *testing.T) {
	onlyPostgres(t)
	r := newFixture(t, t.TempDir())
	prior, later := r.newPayment(), r.newPayment()
	r.must(r.Admit(prior))
	r.must(r.CheckSendable(prior.CallID))
	epoch := r.store.currentEpoch()
	r.execSQL(`UPDATE servers SET expired = TRUE`)
	testenv.WaitUntil(t, "the server rejoins", func() bool { return r.store.currentEpoch() != epoch })
	if err := r.CheckSendable(prior.CallID); !errors.Is(err, errLeaseExpired) {
		t.Errorf("got %v, expected errLeaseExpired", err)
	}
	r.must(r.Admit(later))
	r.must(r.CheckSendable(later.CallID))
}

func TestLeaseTermIgnoresStepsOfTheClock(t *testing.T) {
	holder := newFixture(t, t.TempDir())
	contender, elapsed := holder.openReplica(), time.Duration(0)
	contender.monotonicNow = func() time.Time { return noon.Add(elapsed) }
	must(holder.AcquireLease("chores", time.Minute))
	holder.setTime(noon.Add(time.Hour))
	if must(contender.AcquireLease("chores", time.Minute)) {
		t.Fatal("a forward step ended the lease")
	}
	holder.setTime(noon.Add(-time.Hour))
	elapsed = time.Minute
	if !must(contender.AcquireLease("chores", time.Minute)) {
		t.Error("the lease outlasted its term after a backward step")
	}
}
