package ledger

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

// isOnDisk reports whether any of the database's files holds the text.
func (r *fixture) isOnDisk(text string) bool {
	for _, path := range must(filepath.Glob(filepath.Join(r.dir, "ledger.db*"))) {
		if bytes.Contains(must(os.ReadFile(path)), []byte(text)) {
			return true
		}
	}
	return false
}

// payFor makes a write that has the text everywhere that a call keeps business data.
func (r *fixture) payFor(text string) string {
	a := r.newPayment()
	a.Intent.Details, a.Pending = map[string]any{"args": map[string]any{"note": text}}, []byte(text)
	r.must(r.Admit(a))
	callOutcome := r.newOutcome(a.CallID, Done)
	callOutcome.Reply, callOutcome.Message, callOutcome.Record.Details = fmt.Appendf(nil, `{"note":%q}`, text), text, a.Intent.Details
	r.must(r.Finish(callOutcome))
	return a.CallID
}

func (r *fixture) assertErasedCount(erasure Erasure, expected int) {
	r.t.Helper()
	if actual, err := r.Erase(context.Background(), "admin", erasure); actual != expected || err != nil {
		r.t.Fatalf("%+v erased %d records, want %d; %v", erasure, actual, expected, err)
	}
}

func TestErasedTextIsGoneFromTheFiles(t *testing.T) {
	onlySQLite(t)
	server := newFixture(t, t.TempDir())
	// Of many sizes, so that rows overflow, and pages split and merge.
	for i := range 150 {
		padding := strings.Repeat("x", i*i%5000)
		server.payFor(padding + "Erika Mustermann" + padding)
		server.payFor("John Stays" + padding)
	}
	must(server.SignCheckpoint(t.Context()))
	if !server.isOnDisk("Mustermann") {
		t.Fatal("the text was never there")
	}
	server.openReplica().assertErasedCount(Erasure{Containing: "erika mustermann"}, 300)
	if server.isOnDisk("Mustermann") || !server.isOnDisk("John Stays") {
		t.Error("the files hold the erased text, or lack the other")
	}
	if report, err := server.verify(); err != nil || report.Erased != 300 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestErasedWriteIsStillADuplicate(t *testing.T) {
	r, c := newFixture(t, t.TempDir()), newDedupKeys("k", "w", "r")
	id := r.run(r.newDedupAdmission(c), Done)
	r.payFor("other")
	r.assertErasedCount(Erasure{CallID: id}, 2)
	if prior := must(r.FindPriorCalls(c)); prior.SameKey.ID != id || prior.SameWrite.ID != id {
		t.Errorf("a retry meets %+v", prior)
	}
}

func TestErasureMatchesTextHoweverItIsStored(t *testing.T) {
	for needle, callOutcome := range map[string]CallOutcome{
		"smith & sons": {Reply: []byte(`{"name":"Smith \u0026 Sons"}`)},
		"Zoe\u0308":    {Record: audit.Record{Details: map[string]any{"facts": []any{"ZOË"}}}},
		"STRASSE":      {Record: audit.Record{Details: map[string]any{"args": "Hauptstraße"}}},
		`"Bo"`:         {Record: audit.Record{Details: map[string]any{"args": map[string]any{`Robert "Bo" Lee`: true}}}},
		"4711":         {Reply: []byte(`{"id":4711}`)},
		"Ann Lee":      {Message: "Ann Lee has no account"},
	} {
		r := newFixture(t, t.TempDir())
		a := r.newPayment()
		r.must(r.Admit(a))
		callOutcome.CallID, callOutcome.State, callOutcome.Record.CallID, callOutcome.Record.Time = a.CallID, Done, a.CallID, noon
		r.must(r.Finish(callOutcome))
		if must(r.Erase(t.Context(), "admin", Erasure{Containing: needle})) == 0 {
			t.Errorf("%q was not found", needle)
		}
	}
}

func TestErasureNeverMatchesASalt(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for range 20 {
		r.payFor("1")
	}
	r.assertErasedCount(Erasure{Containing: "Q"}, 0)
	r.assertErasedCount(Erasure{Containing: "salt"}, 0)
}

func TestRetentionErasesAllThatIsOldAndNothingElse(t *testing.T) {
	r := newFixture(t, t.TempDir())
	// One record from a clock that was years ahead must not shield those after it.
	r.must(r.Record(audit.Record{Time: noon.AddDate(5, 0, 0), Kind: audit.Reload}))
	const old = 2*eraseBatchSize + 10
	var writers sync.WaitGroup
	for range old {
		writers.Go(func() {
			if err := r.Record(audit.Record{Time: noon, Kind: audit.Call}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	r.setTime(noon.Add(time.Hour))
	recent := r.payFor("recent")
	r.assertErasedCount(Erasure{Before: r.now()}, 1+old)
	r.assertErasedCount(Erasure{Before: r.now()}, 0)
	if report, err := r.verify(); err != nil || report.Erased != 1+old || must(r.GetCall(recent)).Reply == nil {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestErasureSaysWhenAReaderKeepsTheTextOnDisk(t *testing.T) {
	onlySQLite(t)
	r := newFixture(t, t.TempDir())
	r.payFor("Mustermann")
	_, err := r.ReadLog(t.Context(), func(int64) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if erased, err := r.Erase(ctx, "admin", Erasure{Containing: "Mustermann"}); erased != 2 || err == nil || !strings.Contains(err.Error(), "erase again") {
			t.Errorf("during an export: erased %d, %v", erased, err)
		}
	}, func(audit.Entry) error { return nil })
	r.must(err)
	r.assertErasedCount(Erasure{Containing: "Mustermann"}, 0)
	if r.isOnDisk("Mustermann") {
		t.Error("the second erasure left the text")
	}
}

func TestErasureFinishesOnASaturatedLedger(t *testing.T) {
	server := newFixture(t, t.TempDir())
	admin, id := server.openReplica(), server.payFor("Mustermann")
	defer keepBusy(t, server, &atomic.Int64{})()
	admin.assertErasedCount(Erasure{CallID: id}, 2)
	if server.isOnDisk("Mustermann") {
		t.Error("the text is still there")
	}
}
