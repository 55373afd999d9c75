package ledger

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"
)

func overBudget(t *testing.T, err error) *OverBudget {
	t.Helper()
	over, ok := errors.AsType[*OverBudget](err)
	if !ok {
		t.Fatalf("got %v, want a refusal over budget", err)
	}
	return over
}

// race admits 300 calls at once through two ledgers on one directory, and counts those that got in.
func race(t *testing.T, first *fixture, admission func() Admission, refused func(error) bool) int64 {
	servers := []*fixture{first, first.openReplica()}
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 30 {
		callers.Go(func() {
			for range 10 {
				if err := servers[i%2].Admit(admission()); err == nil {
					admitted.Add(1)
				} else if !refused(err) {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	return admitted.Load()
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func TestConcurrentCallsNeverExceedABudget(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	if admitted := race(t, r, func() Admission { return r.newPayment(euros("0.07", daily)) }, is[*OverBudget]); admitted != 142 {
		t.Errorf("%d calls of 0.07 were admitted under a limit of 10, want 142", admitted)
	}
	r.assertBudgetUsed(daily, "9.94")
	if report, err := r.verify(); err != nil || report.Records != 1+142 {
		t.Errorf("the log has %+v, %v; want the key and an intent for each call", report, err)
	}
}

func TestConcurrentCallsNeverOverdrawCredits(t *testing.T) {
	r := newFixture(t, t.TempDir())
	must(r.AddCredits("admin", "acme", decimal("100")))
	costly := func() Admission {
		a := r.newPayment()
		a.Credits = decimal("1.5")
		return a
	}
	if admitted := race(t, r, costly, is[*InsufficientCredits]); admitted != 66 {
		t.Errorf("%d calls of 1.5 were admitted on 100 credits, want 66", admitted)
	}
	r.assertCredits("1")
}

func TestLimitIsReachedExactly(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("0.3", "day")
	r.run(r.newPayment(euros("0.1", daily)), Done)
	r.run(r.newPayment(euros("0.2", daily)), Done)
	if over := overBudget(t, r.Admit(r.newPayment(euros("0.000000000000000001", daily)))); over.Left.Sign() != 0 {
		t.Errorf("%s is left", over.Left)
	}
}

func TestUnitsNamesAndOrganisationsCountApart(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	r.run(r.newPayment(euros("10", daily)), Done)
	dollars, refunds, otherScope := euros("10", daily), euros("10", daily), r.newPayment(euros("10", daily))
	dollars.Unit, refunds.Name, otherScope.Org = "USD", "refunds", "globex"
	r.run(r.newPayment(dollars, refunds), Done)
	r.run(otherScope, Done)
	r.assertBudgetUsed(daily, "10")
}

func TestTwoChargesOnOneBudgetAddUp(t *testing.T) {
	r, daily, monthly := newFixture(t, t.TempDir()), limit("10", "day"), limit("100", "month")
	_ = overBudget(t, r.Admit(r.newPayment(euros("6", monthly), euros("6", daily))))
	id := r.run(r.newPayment(euros("4", daily), euros("5", daily)), Unknown)
	r.assertBudgetUsed(daily, "9")
	r.must(r.Settle(r.newOutcome(id, NotSent)))
	r.assertBudgetUsed(daily, "0")
}

func TestNegativeChargeRefillsNothing(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	r.run(r.newPayment(euros("10", daily)), Done)
	if r.Admit(r.newPayment(euros("-5", daily))) == nil {
		t.Error("it was admitted")
	}
	r.assertBudgetUsed(daily, "10")
}

func TestCalendarWindowFollowsTheOrganisationsZone(t *testing.T) {
	madrid := must(time.LoadLocation("Europe/Madrid"))
	for per, c := range map[string]struct{ spent, resets string }{
		"day":   {"2030-03-30T23:00:00Z", "2030-03-31T22:00:00Z"}, // a day of 23 hours
		"month": {"2030-09-30T22:00:00Z", "2030-10-31T23:00:00Z"},
		"year":  {"2030-12-31T23:00:00Z", "2031-12-31T23:00:00Z"},
	} {
		t.Run(per, func(t *testing.T) {
			r := newFixture(t, t.TempDir())
			spent, resets := must(time.Parse(time.RFC3339, c.spent)), must(time.Parse(time.RFC3339, c.resets))
			admitAt := func(now time.Time) error {
				r.setTime(now)
				a := r.newPayment(euros("10", limit("10", per)))
				a.Location = madrid
				return r.Admit(a)
			}
			r.must(admitAt(spent.Add(-time.Microsecond)))
			r.must(admitAt(spent))
			if over := overBudget(t, admitAt(resets.Add(-time.Second))); over.RetryAfter != time.Second {
				t.Errorf("retry after %s, want 1s", over.RetryAfter)
			}
			if usage := must(r.GetUsage(t.Context(), "acme", "bot", madrid, nil)); len(usage) != 1 || !usage[0].Resets.Equal(resets) {
				t.Errorf("usage %+v, want a reset at %s", usage, resets)
			}
			r.must(admitAt(resets))
		})
	}
}

func TestRollingWindowHasRoomExactlyWhenItSaid(t *testing.T) {
	r, rolling := newFixture(t, t.TempDir()), limit("10", "24h")
	for hour, amount := range []string{"2", "3", "5"} {
		r.setTime(noon.Add(time.Duration(hour) * time.Hour))
		r.run(r.newPayment(euros(amount, rolling)), Done)
	}
	wait := overBudget(t, r.Admit(r.newPayment(euros("4", rolling)))).RetryAfter
	if wait != 23*time.Hour {
		t.Fatalf("retry after %s, want 23h, when the second charge leaves", wait)
	}
	if never := overBudget(t, r.Admit(r.newPayment(euros("11", rolling)))); never.RetryAfter != 0 {
		t.Errorf("an amount above the limit is told to wait %s", never.RetryAfter)
	}
	r.setTime(r.now().Add(wait - time.Microsecond))
	_ = overBudget(t, r.Admit(r.newPayment(euros("4", rolling))))
	r.setTime(r.now().Add(time.Microsecond))
	r.run(r.newPayment(euros("4", rolling)), Done)
}

func TestOnlyACallThatWroteNothingReleasesItsReservations(t *testing.T) {
	for name, c := range map[string]struct {
		state     State
		unchanged bool
		retained  string
	}{
		"done": {Done, false, "4"}, "unknown": {Unknown, false, "4"}, "partial": {Partial, false, "4"},
		"rejected": {Rejected, false, "0"}, "not sent": {NotSent, false, "0"},
		"done before": {Done, true, "0"}, "unknown, wrongly called unchanged": {Unknown, true, "4"},
	} {
		t.Run(name, func(t *testing.T) {
			r, daily := newFixture(t, t.TempDir()), limit("10", "day")
			must(r.AddCredits("admin", "acme", decimal("4")))
			a := r.newPayment(euros("4", daily))
			a.Credits = decimal("4")
			r.must(r.Admit(a))
			r.assertBudgetUsed(daily, "4")
			r.assertCredits("0")
			callOutcome := r.newOutcome(a.CallID, c.state)
			callOutcome.Unchanged = c.unchanged
			r.must(r.Finish(callOutcome))
			r.restart()
			r.assertBudgetUsed(daily, c.retained)
			r.assertCredits(decimal("4").Sub(decimal(c.retained)).String())
		})
	}
}

func TestReleasingYesterdaysHoldGivesTodayNothing(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	yesterdays := r.run(r.newPayment(euros("10", daily)), Unknown)
	r.setTime(noon.AddDate(0, 0, 1))
	r.run(r.newPayment(euros("10", daily)), Done)
	r.must(r.Settle(r.newOutcome(yesterdays, NotSent)))
	r.assertBudgetUsed(daily, "10")
}

func TestRefusalHoldsNothing(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	tight := euros("2", limit("1", "day"))
	tight.Name = "tight"
	underfunded, unapproved := r.newPayment(euros("5", daily)), r.newPayment(euros("5", daily))
	underfunded.Credits, unapproved.NeedsApproval = decimal("1"), true
	_ = overBudget(t, r.Admit(r.newPayment(euros("5", daily), tight)))
	if err := r.Admit(underfunded); !is[*InsufficientCredits](err) {
		t.Errorf("without credits: %v", err)
	}
	if err := r.Admit(unapproved); !errors.Is(err, ErrNeedsApproval) {
		t.Errorf("without approval: %v", err)
	}
	r.assertBudgetUsed(daily, "0")
	if calls := must(r.ListUnsettled()); len(calls) > 0 {
		t.Errorf("calls were stored: %+v", calls)
	}
}

func TestLimitThatRejectsComesBeforeOneThatAsks(t *testing.T) {
	r, asks, refuses := newFixture(t, t.TempDir()), limit("5", "day"), limit("8", "month")
	asks.AskApproval = true
	if !overBudget(t, r.Admit(r.newPayment(euros("6", asks, refuses)))).Limit.AskApproval {
		t.Error("6 was refused outright")
	}
	if overBudget(t, r.Admit(r.newPayment(euros("9", asks, refuses)))).Limit.AskApproval {
		t.Error("9 may be approved")
	}
}

func TestUsageListsTheBudgetsThatACallerHasMet(t *testing.T) {
	r := newFixture(t, t.TempDir())
	met, configured := euros("4", limit("10", "24h")), euros("1", limit("100", "day"))
	met.Sources, configured.Name, configured.Configured = map[string]string{"facts.customer": "7"}, "configured", true
	r.run(r.newPayment(met, configured), Done)
	usage := must(r.GetUsage(t.Context(), "acme", "bot", time.UTC, []Charge{configured}))
	if len(usage) != 2 || usage[0].Left.String() != "99" || usage[1].Left.String() != "6" || usage[1].Sources["facts.customer"] != "7" {
		t.Errorf("usage is %+v", usage)
	}
	if others := must(r.GetUsage(t.Context(), "acme", "other", time.UTC, nil)); len(others) > 0 {
		t.Errorf("another caller sees %+v", others)
	}
}
