// Package ledger is the persistence layer. It exposes all stored state as business operations.
// Each operation runs in one transaction, which is durably committed together with its audit
// record before the operation returns.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/countersign-mcp/countersign/audit"
)

// ErrNotFound reports that there is no such key or call.
var ErrNotFound = errors.New("not found")

// ErrMissing reports that a directory or a database holds no ledger.
var ErrMissing = errors.New("there is no ledger")

// Ledger is safe for concurrent use, also by several processes.
type Ledger struct {
	Signer  *audit.Signer // as it was when the ledger was opened
	Path    string        // of the SQLite file, absolute, or PostgreSQL's URL without its password
	Created bool          // by this Open

	dir          string
	store        store
	reserve      *diskReserve
	now          func() time.Time
	queue        chan *operation
	closing      sync.RWMutex
	closed       bool
	drained      chan struct{}
	broken       atomic.Bool
	reopened     atomic.Bool // known not to wait for that
	replica      replicaState
	shared       sharedReads
	monotonicNow func() time.Time                     // only for durations
	tokenCache   *lru.Cache[string, *tokenCacheEntry] // by an access token's hash

	groupMapping atomic.Pointer[GroupMapping] // nil until SetGroupMapping

	writesAllowed atomic.Bool // a write has been admitted, so writes are not suspended
}

// Open opens a ledger, creating and migrating it as needed. Its keys are in dataDir.
// So is the ledger itself, unless database is a PostgreSQL URL.
func Open(ctx context.Context, dataDir, database string) (*Ledger, error) {
	return openWithKey(ctx, dataDir, database, true)
}

// OpenExisting is Open for work that would mean nothing on a new ledger. It refuses with ErrMissing, and then creates nothing.
func OpenExisting(ctx context.Context, dataDir, database string) (*Ledger, error) {
	return openWithKey(ctx, dataDir, database, false)
}

func openWithKey(ctx context.Context, dataDir, database string, create bool) (*Ledger, error) {
	if err := checkStoreType(dataDir, database); err != nil {
		return nil, err
	}
	l, err := open(ctx, dataDir, database, create)
	if err != nil {
		return nil, err
	}
	if err := l.restoreIfCopiedBackup(); err != nil {
		return nil, errors.Join(fmt.Errorf("restoring the backup that was copied to %s: %w", l.Path, err), l.Close())
	}
	if l.Signer, err = audit.LoadSigner(dataDir); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the ledger's key: %w", err), l.Close())
	}
	l.markDir(database)
	return l, nil
}

func open(ctx context.Context, dataDir, database string, create bool) (*Ledger, error) {
	l := &Ledger{dir: dataDir, monotonicNow: time.Now, queue: make(chan *operation, maxBatch), drained: make(chan struct{})}
	if database != "" {
		store, err := openPostgres(ctx, dataDir, database, create)
		if err != nil {
			return nil, err
		}
		l.store, l.Path, l.Created = store, store.address, store.created
	} else {
		if path, _ := getSQLitePath(dataDir); !create && isMissing(path) {
			return nil, fmt.Errorf("%w at %s", ErrMissing, path)
		}
		store, reserve, err := openSQLiteWithReserve(ctx, dataDir)
		if err != nil {
			return nil, fmt.Errorf("opening the ledger in %s: %w", dataDir, err)
		}
		l.store, l.Path, l.Created = store, store.path, store.created
		l.reserve = reserve
	}
	l.now, l.replica.id = l.store.now, rand.Text()
	l.tokenCache, _ = lru.New[string, *tokenCacheEntry](tokenCacheSize) // fails only for a size below 1
	l.replica.unsent, _ = lru.New[string, bool](unsentCacheSize)
	go l.commitQueued()
	return l, nil
}

// postgresMark is a file in the data_dir of a ledger that is in PostgreSQL.
const postgresMark = "in-postgresql"

// markDir lets a failure pass, since replicas may have the folder read-only, and then no SQLite file can be made there either.
func (l *Ledger) markDir(database string) {
	if path := filepath.Join(l.dir, postgresMark); database != "" && isMissing(path) {
		_ = os.WriteFile(path, []byte(l.Path+"\n"), 0o600)
	}
}

// checkStoreType keeps one data_dir from having two ledgers: a revocation in the wrong one stops nobody.
func checkStoreType(dataDir, database string) error {
	file, err := getSQLitePath(dataDir)
	if mark := filepath.Join(dataDir, postgresMark); database == "" && !isMissing(mark) {
		return fmt.Errorf("%s says that the ledger is in PostgreSQL, but the configuration has no database; set it as the server has it", mark)
	}
	if err == nil && database != "" && !isMissing(file) {
		return fmt.Errorf("database is set, but there is a SQLite ledger at %s; `countersign move` takes it to PostgreSQL", file)
	}
	return err
}

// Dir is the data_dir, which has the keys.
func (l *Ledger) Dir() string { return l.dir }

// Now is the time by the database's clock, which all replicas share.
func (l *Ledger) Now() time.Time { return l.now() }

// Close finishes the queued work. Closing again does nothing.
func (l *Ledger) Close() error {
	l.closing.Lock()
	defer l.closing.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	l.broken.Store(true)
	close(l.queue)
	<-l.drained
	return l.store.close()
}

// CheckWritable only checks that the store is within reach, while commits succeed. After one has failed,
// it tries a write that is larger than a call's, so that no request goes to the ERP whose record could not be kept.
func (l *Ledger) CheckWritable() error {
	if err := l.store.check(); err != nil || !l.broken.Load() {
		return err
	}
	if err := l.reserve.refill(); err != nil {
		return err
	}
	filler := make([]byte, 256<<10)
	_, _ = rand.Read(filler) // SQLite skips a write that changes nothing
	err := l.writeWithPrefetch(func(*query) {}, func(tx *transaction) error {
		tx.exec(`INSERT INTO probe VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET filler = excluded.filler`, filler)
		return nil
	})
	if err == nil {
		l.broken.Store(false)
	}
	return err
}

// RecheckWritable is Writable for a call whose caller has just been looked up, which has checked that the store is within reach.
func (l *Ledger) RecheckWritable() error {
	if !l.broken.Load() {
		return nil
	}
	return l.CheckWritable()
}

func toMicros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// timeScanner scans a stored time.
type timeScanner struct{ into *time.Time }

func (i timeScanner) Scan(stored any) error {
	if value, _ := stored.(int64); value != 0 {
		*i.into = time.UnixMicro(value).UTC()
	}
	return nil
}
