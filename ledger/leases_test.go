package ledger

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

func TestLeaseEndsWithItsTermOrItsHolder(t *testing.T) {
	first := newFixture(t, t.TempDir())
	second := first.openReplica()
	expected := func(when string, r *fixture, acquired bool) {
		if must(r.AcquireLease("chores", time.Minute)) != acquired {
			t.Fatalf("%s: want %t", when, acquired)
		}
	}
	expected("at first", first, true)
	first.setTime(noon.Add(40 * time.Second))
	expected("renewed", first, true)
	expected("just after that", second, false)
	first.setTime(noon.Add(90 * time.Second))
	expected("within the renewed term", second, false)
	first.setTime(noon.Add(101 * time.Second))
	expected("after it", second, true)
	expected("once it is taken", first, false)
	second.must(second.Close())
	expected("once its holder has gone", first, true)
}

func TestCommandKeepsItsLeaseForItsTerm(t *testing.T) {
	server := newFixture(t, t.TempDir())
	command := must(Open(t.Context(), server.dir, server.database))
	defer command.Close()
	command.now = server.now
	if !must(command.AcquireLease("renew", time.Minute)) || must(server.AcquireLease("renew", time.Minute)) {
		t.Fatal("the server took it over")
	}
	server.setTime(noon.Add(time.Minute))
	if !must(server.AcquireLease("renew", time.Minute)) {
		t.Error("it outlasted its term")
	}
}

func TestServersDoWorkAloneInTurn(t *testing.T) {
	first := newFixture(t, t.TempDir())
	var working, done atomic.Int64
	var servers sync.WaitGroup
	for _, r := range []*fixture{first, first.openReplica(), first.openReplica()} {
		servers.Go(func() {
			err := r.WithLease(t.Context(), "recheck", time.Minute, func() error {
				defer working.Add(-1)
				if working.Add(1) == 1 {
					done.Add(1)
				}
				time.Sleep(100 * time.Millisecond)
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	servers.Wait()
	if done.Load() != 3 || first.count("leases") != 0 {
		t.Errorf("%d worked alone", done.Load())
	}
}

func TestStretchOfTheLogIsShadowedOnce(t *testing.T) {
	r := newFixture(t, t.TempDir())
	observed, next, difference := must(r.GetShadowProgress()), ShadowProgress{"draft", 1, noon}, []audit.Record{{Time: noon, Kind: audit.Shadow}}
	r.must(r.AdvanceShadow(observed, next, difference))
	if err := r.openReplica().AdvanceShadow(observed, next, difference); !is[*ConflictError](err) || len(r.search(audit.Filter{Kind: "shadow"})) != 1 {
		t.Errorf("got %v", err)
	}
	r.must(r.AdvanceShadow(must(r.GetShadowProgress()), ShadowProgress{}, nil))
}

// A reader that follows the log by position must never pass a record that is yet to appear.
func TestCursorMissesNoRecordOfAnyServer(t *testing.T) {
	first := newFixture(t, t.TempDir())
	const each = 60
	var writers sync.WaitGroup
	for _, r := range []*fixture{first, first.openReplica(), first.openReplica()} {
		writers.Go(func() {
			for range each {
				if err := r.Record(audit.Record{Time: noon, Kind: audit.Alert}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for reached := int64(0); reached < 1+3*each && !t.Failed(); {
		entries, next, err := first.ListEvents(reached, 1000)
		if err != nil || int64(len(entries)) != next-reached {
			t.Errorf("%d records from %d to %d: %v", len(entries), reached, next, err)
		}
		reached = next
	}
	writers.Wait()
}
