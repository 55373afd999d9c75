package ledger

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

func TestLedgersThatStartTogetherShareOneSchemaAndKey(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd name? #1 100%")
	keys, database := make([]string, 4), newDatabase()
	var starts sync.WaitGroup
	for i := range keys {
		starts.Go(func() {
			store, err := Open(t.Context(), dir, database)
			if err == nil {
				keys[i] = store.Signer.String()
				err = store.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	for _, key := range keys {
		if key != keys[0] {
			t.Errorf("the keys differ: %q", keys)
		}
	}
}

func TestEachCommitIsSynced(t *testing.T) {
	onlySQLite(t)
	r := newFixture(t, t.TempDir())
	var journal string
	var synchronous int
	r.must(r.write(func(tx *transaction) error {
		tx.row(`SELECT * FROM pragma_journal_mode, pragma_synchronous`, nil, &journal, &synchronous)
		return nil
	}))
	if full := 2; journal != "wal" || synchronous != full {
		t.Errorf("the journal is %q, and synchronous is %d", journal, synchronous)
	}
}

func TestOnlyItsOwnerCanReadTheLedger(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	r := newFixture(t, filepath.Join(t.TempDir(), "data"))
	r.must(filepath.Walk(r.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
}

func TestNewerFormatIsRejected(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.execSQL(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
	if _, err := Open(t.Context(), r.dir, r.database); err == nil || !strings.Contains(err.Error(), "run a newer one") {
		t.Errorf("got %v", err)
	}
}

func TestClosedLedgerRejectsWork(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.must(errors.Join(r.Close(), r.Close()))
	if r.Admit(r.newPayment()) == nil || r.CheckWritable() == nil {
		t.Error("it still takes work")
	}
}

func TestFullDiskRejectsCallsUntilThereIsRoom(t *testing.T) {
	onlySQLite(t)
	r, daily := newFixture(t, t.TempDir()), limit("10", "day")
	inFlight, refused := r.newPayment(euros("4", daily)), r.newPayment(euros("1", daily))
	r.must(r.Admit(inFlight))
	r.execSQL(`PRAGMA max_page_count = 1`) // SQLite raises it to the present size
	large := map[string]any{"args": strings.Repeat("x", 100<<10)}
	callOutcome := r.newOutcome(inFlight.CallID, Rejected)
	refused.Intent.Details, callOutcome.Record.Details = large, large
	if r.Admit(refused) == nil || r.Finish(callOutcome) == nil || r.CheckWritable() == nil {
		t.Fatal("the full ledger took a write")
	}
	r.assertBudgetUsed(daily, "4")

	r.execSQL(`PRAGMA max_page_count = 1000000`)
	r.must(r.CheckWritable())
	if inDoubt := must(r.RecoverOrphanedCalls()); inDoubt != nil || must(r.GetCall(inFlight.CallID)).State != Rejected {
		t.Errorf("%+v are in doubt, expected the outcome of the failed Finish to be recorded", inDoubt)
	}
	r.assertBudgetUsed(daily, "0")
	r.must(r.Admit(refused))
	must(r.verify())
}

// keepBusy writes without a pause until the returned function is called, and counts the writes.
func keepBusy(t *testing.T, server *fixture, writes *atomic.Int64) (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range 2 * maxBatch {
		callers.Go(func() {
			for ; !stopped.Load(); writes.Add(1) {
				if err := server.Record(audit.Record{Time: noon, Kind: audit.Call}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for writes.Load() == 0 && !t.Failed() {
		time.Sleep(time.Millisecond)
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

// A block matters most when the server is flooded.
func TestAdministratorGetsATurnOnASaturatedLedger(t *testing.T) {
	server, yes := newFixture(t, t.TempDir()), true
	admin := server.openReplica()
	var writes atomic.Int64
	defer keepBusy(t, server, &writes)()
	const changes, commitsEach = 10, 8
	var overtook int64
	for range changes {
		time.Sleep(20 * time.Millisecond)
		before := writes.Load()
		_, err := admin.SetOrgSettings("admin", "acme", AccessChange{Blocked: &yes})
		admin.must(err)
		overtook += writes.Load() - before
	}
	if overtook > changes*commitsEach*maxBatch {
		t.Errorf("%d writes overtook %d changes", overtook, changes)
	}
}
