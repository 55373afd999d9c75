package ledger

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// faultProxy is the network between one replica and PostgreSQL.
type faultProxy struct {
	target  string
	loseAck atomic.Bool // of the next commit that admits a call
	silent  atomic.Bool
	trips   atomic.Int64
}

// openBehindProxy is another server on the same ledger.
func (r *fixture) openBehindProxy(t *testing.T) (*fixture, *faultProxy) {
	address := must(url.Parse(r.database))
	listener, n := must(net.Listen("tcp", "127.0.0.1:0")), &faultProxy{target: address.Host}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go n.carry(client)
		}
	}()
	far := *r
	address.Host = listener.Addr().String()
	far.database = address.String()
	return far.openReplica(), n
}

func (n *faultProxy) carry(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", n.target)
	if err != nil {
		return
	}
	var committing atomic.Bool
	pass := func(from io.Reader, to io.Writer, sound func([]byte) bool) {
		for buffer := make([]byte, 1<<20); ; {
			size, err := from.Read(buffer)
			for n.silent.Load() {
				time.Sleep(10 * time.Millisecond)
			}
			if err != nil || !sound(buffer[:size]) {
				return
			}
			_, _ = to.Write(buffer[:size])
		}
	}
	go func() {
		defer server.Close()
		pass(client, server, func(data []byte) bool {
			if bytes.Contains(data, []byte("acme")) {
				n.trips.Add(1)
			}
			committing.Store(bytes.Contains(data, []byte(`"kind":"intent"`)) && n.loseAck.Swap(false) || committing.Load())
			return true
		})
	}()
	pass(server, client, func(data []byte) bool { return !committing.Load() || !bytes.Contains(data, []byte("COMMIT")) })
}

func TestCommitWhoseAnswerIsLostHoldsUntilItsServerReleasesIt(t *testing.T) {
	onlyPostgres(t)
	other, daily := newFixture(t, t.TempDir()), limit("10", "day")
	r, network := other.openBehindProxy(t)
	a := r.newDedupAdmission(newDedupKeys("k", "w", "r"))
	a.Charges = []Charge{euros("4", daily)}
	network.loseAck.Store(true)
	if r.Admit(a) == nil {
		t.Fatal("a call whose commit is in doubt may be sent")
	}
	if inDoubt := must(other.RecoverOrphanedCalls()); inDoubt != nil || must(other.FindPriorCalls(a.DedupKeys)).SameKey.State != Sending {
		t.Fatalf("the claim does not stand, or %+v are in doubt", inDoubt)
	}
	other.assertBudgetUsed(daily, "4")

	if inDoubt := must(r.RecoverOrphanedCalls()); inDoubt != nil || must(r.GetCall(a.CallID)).State != NotSent {
		t.Fatalf("its own server does not know that it was never sent: %+v", inDoubt)
	}
	other.assertBudgetUsed(daily, "0")
	other.run(other.newDedupAdmission(a.DedupKeys), Done)
	must(r.verify())
}

func TestBatchTakesTwoRoundTrips(t *testing.T) {
	onlyPostgres(t)
	r, network := newFixture(t, t.TempDir()).openBehindProxy(t)
	var batch []*operation
	for i := range 21 {
		a := r.newPayment(euros("1", limit("100", "month")))
		a.DedupKeys = newDedupKeys(a.CallID, a.CallID, a.CallID)
		if i == 0 {
			r.run(a, Done) // the day's first charge
		} else {
			batch = append(batch, &operation{reads: a.reads, apply: func(tx *transaction) error { return tx.admit(a, a.Intent.Draft(), "server") }})
		}
	}
	before := network.trips.Load()
	must(r.commit(batch, nil))
	if trips := network.trips.Load() - before; trips != 2 {
		t.Errorf("%d round trips", trips)
	}
	r.assertBudgetUsed(limit("100", "month"), "21")
}

func TestReplicaThatIsCutOffRejectsQuicklyAndIsTakenForDead(t *testing.T) {
	onlyPostgres(t)
	t.Parallel()
	other := newFixture(t, t.TempDir())
	r, network := other.openBehindProxy(t)
	write := r.newPayment()
	r.must(r.Admit(write))
	if !must(r.AcquireLease("chores", time.Hour)) || must(other.AcquireLease("chores", time.Hour)) {
		t.Fatal("the lease is not the first's alone")
	}
	defer network.silent.Store(false)
	// It falls silent while it has the write lock.
	if err := r.write(func(*transaction) error { network.silent.Store(true); return nil }); err == nil {
		t.Fatal("a write went through")
	}
	if _, _, err := r.GetActiveKey([]byte("hash")); err == nil || !strings.Contains(err.Error(), "is away") || r.CheckWritable() == nil {
		t.Errorf("got %v", err)
	}
	testenv.WaitUntil(t, "the other takes over", func() bool {
		return len(must(other.RecoverOrphanedCalls())) == 1 && must(other.AcquireLease("chores", time.Hour))
	})

	network.silent.Store(false)
	testenv.WaitUntil(t, "it is back", func() bool { return r.CheckWritable() == nil })
	r.must(r.Finish(r.newOutcome(write.CallID, Done)))
	if must(r.AcquireLease("chores", time.Hour)) {
		t.Error("it still counts the lease as its own")
	}
}

func TestOutageMakesNoReplicaLookDead(t *testing.T) {
	onlyPostgres(t)
	t.Parallel()
	server := must(testservers.StartPostgres())
	t.Cleanup(server.Close)
	first := newFixtureOn(t, t.TempDir(), must(server.NewDatabase()))
	r, network := first.openBehindProxy(t)
	write := r.newPayment()
	r.must(r.Admit(write))
	server.Crash()
	testenv.WaitUntil(t, "calls are refused", func() bool { return first.CheckWritable() != nil && r.CheckWritable() != nil })
	time.Sleep(6 * time.Second) // longer than a dead replica's silence
	network.silent.Store(true)  // and it is the last to be back
	defer network.silent.Store(false)
	r.must(server.Start())
	testenv.WaitUntil(t, "the first is back", func() bool { return first.CheckWritable() == nil })
	command := must(Open(t.Context(), first.dir, first.database))
	defer command.Close()
	for _, evaluate := range []*Ledger{first.Ledger, first.openReplica().Ledger} {
		if inDoubt := must(evaluate.RecoverOrphanedCalls()); inDoubt != nil {
			t.Errorf("%+v are in doubt", inDoubt)
		}
	}
	time.AfterFunc(200*time.Millisecond, func() { network.silent.Store(false) })
	if inDoubt := must(command.RecoverOrphanedCalls()); inDoubt != nil { // waits for a heartbeat
		t.Errorf("%+v are in doubt for a command", inDoubt)
	}
	testenv.WaitUntil(t, "it is back", func() bool { return r.CheckWritable() == nil })
	r.must(r.Finish(r.newOutcome(write.CallID, Done)))
}

func TestValueThatPostgreSQLRejectsFailsOnlyItsOwnCall(t *testing.T) {
	onlyPostgres(t)
	r, daily := newFixture(t, t.TempDir()), limit("1000", "day")
	huge := euros("1", daily)
	for range 500 { // too long for an index, even compressed
		huge.Name += r.newPayment().CallID
	}
	var made atomic.Int64
	admitted := race(t, r, func() Admission {
		if made.Add(1)%10 == 0 {
			return r.newPayment(euros("1", daily), huge)
		}
		return r.newPayment(euros("1", daily))
	}, func(err error) bool { return errors.Is(err, errBadValue) })
	if admitted != 270 || r.broken.Load() {
		t.Errorf("%d were admitted", admitted)
	}
	r.assertBudgetUsed(daily, "270")
	must(r.verify())
}

func TestLedgersTimeIsTheDatabases(t *testing.T) {
	onlyPostgres(t)
	l := must(Open(t.Context(), t.TempDir(), newDatabase()))
	defer l.Close()
	l.store.(*postgres).setClock(toMicros(noon)) // as if this machine's clock had jumped
	var stamped time.Time
	testenv.RequireNoError(t, l.write(func(tx *transaction) error { stamped = tx.now; return nil }))
	if time.Since(stamped).Abs() > time.Minute {
		t.Errorf("a write is stamped %s", stamped)
	}
}

func TestRunningReplicaStopsWritingToANewerFormat(t *testing.T) {
	onlyPostgres(t)
	r := newFixture(t, t.TempDir())
	r.execSQL(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
	if err := r.Record(audit.Record{Time: noon, Kind: audit.Call}); err == nil || !strings.Contains(err.Error(), "run a newer one") || r.CheckWritable() == nil {
		t.Errorf("got %v", err)
	}
}
