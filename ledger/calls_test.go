package ledger

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

func newDedupKeys(key, write, resource string) DedupKeys {
	return DedupKeys{IdempotencyKey: Fingerprint(key), Digest: Fingerprint(write), Resource: Fingerprint(resource)}
}

// newDedupAdmission is a payment that has just looked for earlier calls.
func (r *fixture) newDedupAdmission(c DedupKeys) Admission {
	a := r.newPayment()
	a.DedupKeys, a.PriorCalls = c, must(r.FindPriorCalls(c))
	return a
}

func TestFingerprintTellsPartsApart(t *testing.T) {
	if bytes.Equal(Fingerprint("ab", "c"), Fingerprint("a", "bc")) || bytes.Equal(Fingerprint("1:a"), Fingerprint("", "a")) {
		t.Error("two lists share a fingerprint")
	}
}

func TestOneOfManyRacingClaimsWins(t *testing.T) {
	for name, c := range map[string]DedupKeys{
		"key": {IdempotencyKey: Fingerprint("k")}, "write": {Digest: Fingerprint("w")}, "resource": {Resource: Fingerprint("r")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, t.TempDir())
			evaluatedFirst := func() Admission {
				a := r.newPayment()
				a.DedupKeys = c
				return a
			}
			if admitted := race(t, r, evaluatedFirst, is[*ConflictError]); admitted != 1 {
				t.Errorf("%d were admitted", admitted)
			}
		})
	}
}

func TestCallEvaluatedDuringAnotherWriteIsStale(t *testing.T) {
	r := newFixture(t, t.TempDir())
	first := r.newDedupAdmission(newDedupKeys("1", "1", "invoice"))
	r.must(r.Admit(first))
	second := r.newDedupAdmission(newDedupKeys("2", "2", "invoice"))
	r.must(r.Finish(r.newOutcome(first.CallID, Done)))
	if err := r.Admit(second); !is[*ConflictError](err) {
		t.Errorf("got %v", err)
	}
	r.run(r.newDedupAdmission(second.DedupKeys), Done)
}

func TestOnlyACallThatMayHaveWrittenKeepsItsClaim(t *testing.T) {
	for state, keeps := range map[State]bool{Done: true, Partial: true, Unknown: true, Rejected: false, NotSent: false} {
		r, c := newFixture(t, t.TempDir()), newDedupKeys("k", "w", "r")
		id := r.run(r.newDedupAdmission(c), state)
		r.restart()
		prior := must(r.FindPriorCalls(c))
		if (prior.SameKey.ID == id) != keeps || (prior.SameWrite.ID == id) != keeps || prior.SameResource.State != state {
			t.Errorf("after %s, a retry meets %+v", state, prior)
		}
		if (prior.SameResource.Pending != nil) != (state == Unknown) {
			t.Errorf("after %s, recovery has %q", state, prior.SameResource.Pending)
		}
	}
}

// A statement that fails takes every call in its commit with it, so a caller's mistake must not get that far.
func TestMistakenCallLeavesTheLedgerWorking(t *testing.T) {
	r, c := newFixture(t, t.TempDir()), newDedupKeys("k", "w", "r")
	first := r.newDedupAdmission(c)
	r.must(r.Admit(first))
	sameID := r.newPayment()
	sameID.CallID = first.CallID
	for name, err := range map[string]error{
		"a key that is taken": r.Admit(r.newDedupAdmission(c)),
		"an id that is taken": r.Admit(sameID),
		"no final state":      r.Settle(r.newOutcome(r.run(r.newPayment(), Unknown), "")),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if r.broken.Load() {
		t.Error("a commit failed")
	}
	if r.IsOrphaned(must(r.GetCall(first.CallID))) {
		t.Error("the first call counts as abandoned")
	}
}

func TestAdmitRechecksTheKeyAndTheOrgSettings(t *testing.T) {
	r, yes := newFixture(t, t.TempDir()), true
	admin := r.openReplica()
	must(admin.SetOrgSettings("admin", "acme", AccessChange{Blocked: &yes}))
	if err := r.Admit(r.newPayment()); !errors.As(err, new(*ConflictError)) {
		t.Errorf("after a block: %v", err)
	}
	r.must(admin.RevokeKey("admin", "acme", "The bot"))
	if err := r.Admit(r.newPayment()); !errors.Is(err, ErrRevoked) {
		t.Errorf("after a revocation: %v", err)
	}
	if _, _, err := r.GetActiveKey([]byte("hash")); !errors.Is(err, ErrNotFound) {
		t.Errorf("the revoked key: %v", err)
	}
}

func TestKeyEndsAtItsExpiry(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.must(r.CreateKey("admin", Key{ID: "brief", Org: "acme", Name: "brief", Expires: noon.Add(time.Hour)}, []byte("brief")))
	if key, _, err := r.GetActiveKey([]byte("brief")); err != nil || key.ID != "brief" {
		t.Fatalf("got %+v, %v", key, err)
	}
	r.setTime(noon.Add(time.Hour))
	a := r.newPayment()
	a.Connection = "brief"
	if _, _, err := r.GetActiveKey([]byte("brief")); !errors.Is(err, ErrNotFound) || !errors.Is(r.Admit(a), ErrRevoked) {
		t.Error("the key still works")
	}
}

func TestCallEndsOnce(t *testing.T) {
	r := newFixture(t, t.TempDir())
	must(r.AddCredits("admin", "acme", decimal("3")))
	a := r.newPayment()
	a.Credits = decimal("3")
	id := r.run(a, Rejected)
	if !errors.Is(r.Finish(r.newOutcome(id, Rejected)), ErrSettled) || !errors.Is(r.Settle(r.newOutcome(id, NotSent)), ErrSettled) {
		t.Error("it ended again")
	}
	r.assertCredits("3")
}

func TestOnlyTheCallsOfADeadServerAreOrphaned(t *testing.T) {
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	write, read := r.newPayment(euros("4", daily)), r.newPayment(euros("1", daily))
	read.Pending = nil
	r.must(errors.Join(r.Admit(write), r.Admit(read)))
	other := r.openReplica()
	if inDoubt := append(must(r.RecoverOrphanedCalls()), must(other.RecoverOrphanedCalls())...); len(inDoubt) > 0 {
		t.Fatalf("while the server lives, %+v are in doubt", inDoubt)
	}
	if err := other.Resolve(Resolution{By: "admin", CallID: write.CallID}); err == nil {
		t.Fatal("a call in flight was resolved")
	}

	r.must(r.Close())
	if inDoubt := must(other.RecoverOrphanedCalls()); len(inDoubt) != 1 || inDoubt[0].State != Unknown || !bytes.Equal(inDoubt[0].Pending, write.Pending) {
		t.Fatalf("%+v are in doubt, want the write", inDoubt)
	}
	other.assertBudgetUsed(daily, "4")
	other.must(other.Resolve(Resolution{By: "admin", CallID: write.CallID, Note: "looked"}))
	other.assertBudgetUsed(daily, "0")
	if trail := other.search(audit.Filter{CallID: write.CallID, Caller: "The bot"}); len(trail) != 3 {
		t.Errorf("the caller's name finds %d records, want the intent, the interruption and the resolution", len(trail))
	}
}
