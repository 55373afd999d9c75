package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	modernc "modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

const (
	reserveFile = "reserve"
	// maxReserveBytes holds a checkpoint of a full write-ahead log, and reserveWorkBytes more.
	maxReserveBytes  = 48 << 20
	reserveWorkBytes = 16 << 20
	// minOpenBytes is the free space below which opening the ledger releases the reserve.
	minOpenBytes = 1 << 20
	// maxVacuumBytes bounds the data that a vacuum rewrites, and so its memory and the time for which it blocks writers.
	maxVacuumBytes = 32 << 20

	reserveCheckInterval = 200 * time.Millisecond
	pageBytes            = 4096
)

var errDiskFull = errors.New("the disk of data_dir is full, and only administration can use its reserve; free some space, or run `countersign audit erase`")

// diskReserve is a preallocated file beside a SQLite ledger. An operation that is not a call's releases it if the disk
// is full, and refills it afterwards. A server creates it, and refuses calls while it is incomplete.
//
// A nil *diskReserve is valid and does nothing. That is the case on PostgreSQL, and where the disk's size is unknown.
type diskReserve struct {
	dir         string
	targetBytes int64
	store       *sqlite // nil until the ledger is open
}

func newDiskReserve(dir string) *diskReserve {
	_, total, err := getDiskSpace(dir)
	if err != nil || total == 0 {
		return nil
	}
	return &diskReserve{dir: dir, targetBytes: min(maxReserveBytes, total/4)}
}

// openSQLiteWithReserve is openSQLite that also succeeds on a full disk.
func openSQLiteWithReserve(ctx context.Context, dir string) (*sqlite, *diskReserve, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	reserve := newDiskReserve(dir)
	defer reserve.releaseIfBelow(minOpenBytes)()
	store, err := openSQLite(ctx, dir)
	if err != nil || reserve == nil {
		return store, nil, err
	}
	reserve.store = store
	if reserve.targetBytes < maxReserveBytes {
		// The reserve must be able to hold a checkpoint, so a smaller one needs a shorter write-ahead log.
		logBytes := max(reserve.targetBytes-reserveWorkBytes, reserve.targetBytes/4)
		if err := store.writes.conn.run(`PRAGMA wal_autocheckpoint = `+strconv.FormatInt(max(1, logBytes/pageBytes), 10), nil); err != nil {
			return nil, nil, errors.Join(err, store.close())
		}
	}
	return store, reserve, nil
}

func (r *diskReserve) getPath() string { return filepath.Join(r.dir, reserveFile) }

// newLock returns the lock that users of the released space share, and that refill takes exclusively.
func (r *diskReserve) newLock() *flock.Flock { return flock.New(r.getPath() + ".lock") }

// isBelow reports whether the disk has fewer than byteCount bytes available.
func (r *diskReserve) isBelow(byteCount int64) bool {
	if r == nil {
		return false
	}
	available, _, err := getDiskSpace(r.dir)
	return err == nil && available < byteCount
}

// releaseIfBelow is release if the disk has fewer than byteCount bytes available.
func (r *diskReserve) releaseIfBelow(byteCount int64) (refill func()) {
	if !r.isBelow(byteCount) {
		return func() {}
	}
	return r.release()
}

// release frees the reserve's space until the returned function is called. It ignores errors: the caller's write reports them.
func (r *diskReserve) release() (refill func()) {
	if _, err := os.Stat(r.getPath()); err != nil {
		return func() {}
	}
	lock := r.newLock()
	_ = lock.RLock()
	_ = os.Truncate(r.getPath(), 0)
	return func() {
		_ = lock.Close()
		_ = r.refill()
	}
}

// refill grows the reserve as far as the disk allows. It returns errDiskFull if the reserve is in use or incomplete.
// Any other failure, such as a file system without fallocate, leaves the ledger without a reserve and is no error.
func (r *diskReserve) refill() error {
	if r == nil {
		return nil
	}
	if info, err := os.Stat(r.getPath()); err == nil && info.Size() >= r.targetBytes {
		return nil
	}
	lock := r.newLock()
	defer lock.Close()
	if locked, err := lock.TryLock(); err == nil && !locked {
		return errDiskFull
	}
	if err := r.grow(); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return errDiskFull
	}
	return nil
}

// grow returns ENOSPC unless the reserve reaches its required size. Free pages of the database count for up to half
// of targetBytes: an erasure in a large ledger frees only those, and the write-ahead log then needs the other half.
func (r *diskReserve) grow() error {
	file, err := os.OpenFile(r.getPath(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	available, _, err := getDiskSpace(r.dir)
	if err != nil {
		return err
	}
	required := r.targetBytes
	if r.store != nil {
		_, freeBytes := r.store.measureDatabase(context.Background())
		required -= min(freeBytes, r.targetBytes/2)
	}
	attainable := info.Size() + available
	size := min(r.targetBytes, attainable, max(required, attainable-r.targetBytes/2))
	if size > info.Size() {
		if err := allocateFile(file, size); err != nil {
			return err
		}
	}
	if max(size, info.Size()) < required {
		return syscall.ENOSPC
	}
	return nil
}

// maintainReserve creates the reserve, and marks the ledger as broken whenever that is incomplete, until the ledger is closed.
// Writable then refuses calls until refill succeeds.
func (l *Ledger) maintainReserve() {
	if l.reserve == nil {
		return
	}
	check := func() {
		l.closing.RLock()
		defer l.closing.RUnlock()
		if !l.closed && l.reserve.refill() != nil {
			l.broken.Store(true)
		}
	}
	check()
	go func() {
		ticker := time.NewTicker(reserveCheckInterval)
		defer ticker.Stop()
		for {
			select {
			case <-l.drained:
				return
			case <-ticker.C:
				check()
			}
		}
	}()
}

// isDiskFull reports whether SQLite rolled a transaction back for lack of space.
func isDiskFull(err error) bool {
	failure, ok := errors.AsType[*modernc.Error](err)
	return ok && (failure.Code() == sqlitelib.SQLITE_FULL || failure.Code() == sqlitelib.SQLITE_IOERR_SHMSIZE)
}

// retryWithReserve answers a batch that failed with cause on a full disk. A call's operation fails; any other runs again in the reserve's space.
func (l *Ledger) retryWithReserve(batch []*operation, cause error) {
	l.broken.Store(true)
	checkpoint(l.reserve.store.maintenanceDB, "PASSIVE") // if the database has free pages for it, the write-ahead log can be reused
	for _, op := range batch {
		if op.reads != nil {
			l.completeBatch([]*operation{op}, cause)
			continue
		}
		refill := l.reserve.release()
		retried, err := l.commit([]*operation{op}, nil)
		refill()
		l.completeBatch(retried, err)
	}
}

// measureDatabase returns the bytes of the database's pages that are in use and that are free, or zeros if it cannot be read.
func (s *sqlite) measureDatabase(ctx context.Context) (usedBytes, freeBytes int64) {
	_ = s.maintenanceDB.QueryRowContext(ctx, `SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&usedBytes, &freeBytes)
	return usedBytes, freeBytes
}

// shrinkDatabase returns the database's free pages to the file system, if they are most of it and the rest is small.
// Otherwise they stay in the file, and later records reuse them.
func (r *diskReserve) shrinkDatabase(ctx context.Context) error {
	if r == nil {
		return nil
	}
	usedBytes, freeBytes := r.store.measureDatabase(ctx)
	if freeBytes < max(usedBytes, minOpenBytes) || usedBytes > maxVacuumBytes || r.isBelow(usedBytes+minOpenBytes) {
		return nil
	}
	// A temporary file could be on the full disk, or on a read-only one.
	if _, err := r.store.maintenanceDB.ExecContext(ctx, `PRAGMA busy_timeout = 10000; PRAGMA temp_store = MEMORY; VACUUM`); err != nil {
		return fmt.Errorf("shrinking the database: %w", err)
	}
	return r.store.truncateWAL(ctx)
}
