package ledger

import (
	"errors"
	"testing"
)

func (r *fixture) writeTo(resource, tool string) Admission {
	a := r.newPayment()
	a.Tool, a.DedupKeys.Resource = tool, Resource("acme", resource)
	a.PriorCalls = must(r.FindPriorCalls(a.DedupKeys))
	return a
}

func TestNoFloodOfWritesHidesAnEarlierOne(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.run(r.writeTo("contact:1", "changeBank"), Done)
	last := r.run(r.writeTo("contact:1", "changeBank"), Done)
	r.run(r.writeTo("contact:1", "changeBank"), Rejected)
	for range 3 * recentWrites {
		r.run(r.writeTo("contact:1", "addNote"), Done)
	}
	writes := must(r.GetHistory(t.Context(), "acme", []string{"contact:1"}, "bot", "")).Writes
	if len(writes) != recentWrites+2 || writes[0].CallID != last {
		t.Errorf("%d writes, the first of them %+v", len(writes), writes[0])
	}
	if otherOrg := must(r.GetHistory(t.Context(), "globex", []string{"contact:1"}, "bot", "")).Writes; otherOrg != nil {
		t.Errorf("another organisation sees %v", otherOrg)
	}
}

func TestWriteToARelatedResourceOutdatesAEvaluation(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for resource, stale := range map[string]bool{"contact:1": true, "contact:2": false} {
		payment := r.writeTo("invoice:1", "recordPayment")
		payment.History = must(r.GetHistory(t.Context(), "acme", []string{"invoice:1", "contact:1"}, "bot", ""))
		r.run(r.writeTo(resource, "changeBank"), Done)
		if err := r.Admit(payment); errors.As(err, new(*ConflictError)) != stale {
			t.Errorf("after a write to %s: %v", resource, err)
		}
	}
}
