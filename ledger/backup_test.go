package ledger

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// populate fills the tables that a copy must keep, and returns a write that was made.
func (r *fixture) populate() Admission {
	r.must(r.RegisterClient("agent", []byte("{}")))
	r.connectClient("agent")
	yes := true
	must(r.SetOrgSettings("admin", "globex", AccessChange{Blocked: &yes}))
	must(r.RequestApproval(Approval{ID: "asked", Org: "acme", Digest: []byte("d"), Basis: []byte("b"), Expires: noon.Add(day)}, 1))
	r.payFor("a note")
	r.must(r.Record(audit.Record{Time: noon, Kind: audit.Call, Tool: "a\x00\xff"}))
	a := r.newDedupAdmission(newDedupKeys("k", "w", "r"))
	a.Charges = []Charge{euros("4", limit("10", "day"))}
	r.run(a, Done)
	must(r.SignCheckpoint(context.Background()))
	return a
}

// assertUsable checks that a copy knows the write, and takes more.
func (r *fixture) assertUsable(made Admission) {
	r.t.Helper()
	r.assertBudgetUsed(limit("10", "day"), "4")
	if must(r.FindPriorCalls(made.DedupKeys)).SameKey.ID != made.CallID || !must(r.GetOrgSettings("globex")).Blocked {
		r.t.Fatal("the claim or the block is lost")
	}
	next := r.run(r.newDedupAdmission(DedupKeys{Resource: made.DedupKeys.Resource}), Done)
	if must(r.FindPriorCalls(made.DedupKeys)).SameResource.ID != next {
		r.t.Fatal("a new write is not the latest")
	}
	must(r.RequestApproval(Approval{ID: "again", Digest: []byte("e"), Basis: []byte("b")}, 2))
	must(r.verify())
}

func assertErrorContains(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %q", err, part)
	}
}

func TestBackupUnderLoadIsRestoredSuspended(t *testing.T) {
	r, file := newFixture(t, t.TempDir()), filepath.Join(t.TempDir(), "backup")
	made, inFlight := r.populate(), r.newPayment()
	r.must(r.Admit(inFlight))
	stop := keepBusy(t, r, &atomic.Int64{})
	err := r.openReplica().Backup(t.Context(), "admin", file)
	stop()
	r.must(err)
	assertErrorContains(t, r.Backup(t.Context(), "admin", file), "new name")
	assertErrorContains(t, Restore(t.Context(), "admin", file, r.dir, r.database), "never overwritten")
	if files := must(os.ReadDir(filepath.Dir(file))); len(files) != 1 || must(files[0].Info()).Mode().Perm()&0o077 != 0 {
		t.Errorf("want one private file, got %v", files)
	}

	for _, database := range []string{"", newDatabase()} {
		restored := &fixture{Ledger: &Ledger{dir: t.TempDir()}, t: t, clock: r.clock, database: database}
		r.must(Restore(t.Context(), "admin", file, restored.dir, database))
		restored = restored.openReplica()
		if restored.Signer.String() != r.Signer.String() || len(must(restored.RecoverOrphanedCalls())) != 1 {
			t.Error("the key is another, or the write in flight is not in doubt")
		}
		if _, err := restored.GetAuthContext("agent"); !errors.Is(err, ErrNotFound) || restored.count("tokens") != 0 || must(restored.GetApproval("asked")).State != Withdrawn {
			t.Error("a connection, a token or a request for approval has outlived the restore")
		}
		if must(restored.AwaitsReopening()).IsZero() {
			t.Error("it is open")
		}
		if !must(restored.openReplica().Reopen("admin", ReopenOptions{})) || !must(restored.AwaitsReopening()).IsZero() {
			t.Error("it was not reopened")
		}
		if _, _, err := restored.GetActiveKey([]byte("hash")); !errors.Is(err, ErrKeySuspended) {
			t.Errorf("LiveKey returned %v, expected ErrKeySuspended", err)
		}
		if err := restored.Admit(restored.newPayment()); !errors.Is(err, ErrWritesSuspended) {
			t.Errorf("Admit returned %v, expected ErrWritesSuspended", err)
		}
		must(restored.openReplica().Reopen("admin", ReopenOptions{AllowKeys: true, AllowWrites: true}))
		restored.assertUsable(made)
	}
}

func TestServerThatStartsDuringARestoreFindsTheLedgerSuspended(t *testing.T) {
	r, file := newFixture(t, t.TempDir()), filepath.Join(t.TempDir(), "backup")
	r.must(r.Backup(t.Context(), "admin", file))
	dir, database := t.TempDir(), newDatabase()
	early := must(Open(t.Context(), dir, database))
	defer early.Close()
	if !must(early.AwaitsReopening()).IsZero() {
		t.Fatal("an empty ledger is shut")
	}
	r.must(Restore(t.Context(), "admin", file, dir, database))
	if must(early.AwaitsReopening()).IsZero() {
		t.Error("it is open")
	}
}

// withOtherKey is a command whose data_dir lacks the key that sealed the log.
func withOtherKey(t *testing.T) *fixture {
	r := newFixture(t, t.TempDir())
	must(r.SignCheckpoint(t.Context()))
	r.must(os.Remove(filepath.Join(r.dir, "keys", "audit.key")))
	return r.openReplica()
}

func TestNoBackupIsMadeWithOtherKeys(t *testing.T) {
	file := filepath.Join(t.TempDir(), "backup")
	if err := withOtherKey(t).Backup(t.Context(), "admin", file); !errors.Is(err, audit.ErrOtherKey) || !isMissing(file) {
		t.Errorf("got %v, or a file was left", err)
	}
}

func TestOtherKeysAreNotRecordedAsRotated(t *testing.T) {
	r := withOtherKey(t)
	before := r.count("records")
	if err := r.Reencrypt("admin", nil, nil); !errors.Is(err, audit.ErrOtherKey) || r.count("records") != before {
		t.Errorf("got %v, or it was recorded", err)
	}
}

func TestOnlyAWholeBackupIsRestored(t *testing.T) {
	r, dir := newFixture(t, t.TempDir()), t.TempDir()
	r.must(r.Backup(t.Context(), "admin", filepath.Join(dir, "whole")))
	whole, target, database := string(must(os.ReadFile(filepath.Join(dir, "whole")))), t.TempDir(), newDatabase()
	for name, text := range map[string]string{"empty": "", "text": "some text\n", "half": whole[:len(whole)/2]} {
		assertErrorContains(t, Restore(t.Context(), "admin", testenv.WriteFile(t, dir, name, text), target, database), "cannot be read as a file that")
	}
	r.must(Restore(t.Context(), "admin", filepath.Join(dir, "whole"), target, database))
}

func TestMovedLedgerContinuesInPostgreSQLAlone(t *testing.T) {
	onlySQLite(t)
	database, r := must(requirePostgres(t).NewDatabase()), newFixture(t, t.TempDir())
	made := r.populate()
	_, err := Open(t.Context(), r.dir, database)
	assertErrorContains(t, err, "countersign move")
	_, err = Move(t.Context(), "admin", r.dir, database)
	assertErrorContains(t, err, "stop it first")

	r.must(r.Close())
	must(Move(t.Context(), "admin", r.dir, database))
	_, err = Open(t.Context(), r.dir, "")
	assertErrorContains(t, err, "the ledger is in PostgreSQL")
	r.database = database
	r = r.openReplica()
	r.assertUsable(made)
	if _, err := r.GetAuthContext("agent"); err != nil || !must(r.AwaitsReopening()).IsZero() {
		t.Errorf("the move has ended a connection, or shut the ledger: %v", err)
	}
}

func TestRotatedKeyVouchesOnlyForItsOwnTime(t *testing.T) {
	server := newCheckpointedLog(t)
	old, before := server.Signer, must(server.SignCheckpoint(t.Context()))
	admin := server.openReplica()
	must(admin.RotateSigningKey("admin"))
	key := must(audit.ParsePublicKey(must(admin.RotateSigningKey("admin")).String()))
	server.run(server.newPayment(), Done)
	after := must(server.SignCheckpoint(t.Context()))
	if _, err := old.Open(after); err == nil {
		t.Error("a running server still signs with the old key")
	}
	verifier := audit.NewVerifier(key, []audit.Checkpoint{must(key.Open(before))})
	must(verifier.Close(must(server.ReadLog(t.Context(), func(int64) {}, verifier.Add))))

	var tree *audit.Tree
	server.must(server.read(func(q *query) { _, tree, _ = q.getTree(old) }))
	_, err := key.Open(must(old.Sign(tree)))
	assertErrorContains(t, err, "retired at record 6")
}
