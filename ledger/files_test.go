package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/audit"
)

func newMovableFixture(t *testing.T) *fixture {
	onlySQLite(t)
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be moved")
	}
	return newFixture(t, filepath.Join(t.TempDir(), "data"))
}

func TestLedgerWhoseFilesHaveGoneTakesNoWrite(t *testing.T) {
	for name, lose := range map[string]func(*fixture) error{
		"directory moved":   func(r *fixture) error { return os.Rename(r.dir, r.dir+".old") },
		"directory deleted": func(r *fixture) error { return os.RemoveAll(r.dir) },
		"database deleted":  func(r *fixture) error { return os.Remove(r.Path) },
		"log deleted":       func(r *fixture) error { return os.Remove(r.Path + "-wal") },
		"index deleted":     func(r *fixture) error { return os.Remove(r.Path + "-shm") },
		"directory replaced": func(r *fixture) error {
			err := os.Rename(r.dir, r.dir+".old")
			r.openReplica()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newMovableFixture(t)
			r.must(r.CheckWritable())
			r.must(lose(r))
			// In this order, the first finds it out before any commit has failed.
			for _, err := range []error{r.CheckWritable(), r.Admit(r.newPayment()), r.Record(audit.Record{Time: noon, Kind: audit.Call}), r.CheckWritable()} {
				if err == nil || !strings.Contains(err.Error(), "moved, deleted or replaced") {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

func TestEachLookUpOfACallerNoticesAMovedLedger(t *testing.T) {
	for name, lookUp := range map[string]func(*fixture){
		"key":        func(r *fixture) { _, _, _ = r.GetActiveKey([]byte("hash")) },
		"token":      func(r *fixture) { _, _ = r.GetAuthContextByToken([]byte("hash")) },
		"connection": func(r *fixture) { _, _ = r.GetAuthContext("any") },
	} {
		r := newMovableFixture(t)
		r.must(os.Rename(r.dir, r.dir+".old"))
		lookUp(r)
		if r.RecheckWritable() == nil {
			t.Errorf("not after that of a %s", name)
		}
	}
}

func TestLedgerThatIsPutBackContinues(t *testing.T) {
	r, daily := newMovableFixture(t), limit("10", "day")
	r.must(os.Rename(r.dir, r.dir+".old"))
	if r.Admit(r.newPayment(euros("4", daily))) == nil {
		t.Fatal("the moved ledger admitted a call")
	}
	r.must(os.Rename(r.dir+".old", r.dir))
	r.must(r.CheckWritable())
	r.run(r.newPayment(euros("1", daily)), Done)
	r.assertBudgetUsed(daily, "1")
	must(r.verify())
}

func TestAnotherProcessComingAndGoingLeavesTheFilesInPlace(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.restart()
	other := r.openReplica()
	must(other.Erase(t.Context(), "admin", Erasure{Containing: "bot"}))
	r.must(other.Close())
	r.must(r.CheckWritable())
	r.run(r.newPayment(), Done)
}

func TestOnlyOpenCreatesALedgerAndSaysSo(t *testing.T) {
	dir, database := filepath.Join(t.TempDir(), "data"), newDatabase()
	if _, err := OpenExisting(t.Context(), dir, database); !errors.Is(err, ErrMissing) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory was created")
	}
	for _, expected := range []bool{true, false} {
		store := must(Open(t.Context(), dir, database))
		if err := store.Close(); err != nil || store.Created != expected {
			t.Errorf("Created is %t, want %t; %v", store.Created, expected, err)
		}
	}
}
