package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	modernc "modernc.org/sqlite"
)

// lockYieldInterval is how long a process goes on committing before it lets another writer in.
const lockYieldInterval = 20 * time.Millisecond

// sqlite is the store in one file, for the processes of one machine.
type sqlite struct {
	dir, path       string
	created         bool
	files           map[string]fs.FileInfo // the database's, as they were opened
	maintenanceDB   *sql.DB                // for migrations and checkpoints
	readers         sqliteReaders
	writes          sqliteWriteSession
	walCheckpointer *checkpointer
	lastTurn        time.Time
	locks           processLocks
}

func openSQLite(ctx context.Context, dir string) (_ *sqlite, err error) {
	s := &sqlite{locks: processLocks{dataDir: dir}, dir: dir}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Two processes that start together must not both create the schema.
	opening := flock.New(filepath.Join(dir, "open.lock"))
	if err := opening.Lock(); err != nil {
		return nil, err
	}
	defer opening.Close()
	if s.path, err = getSQLitePath(dir); err != nil {
		return nil, err
	}
	s.created = isMissing(s.path)
	if err := createPrivately(s.path); err != nil {
		return nil, err
	}
	// With mode=rw, a connection that is opened later cannot create a database in the place of one that has gone.
	address := "file:" + (&url.URL{Path: filepath.ToSlash(s.path)}).EscapedPath() + "?mode=rw&_busy_timeout=10000"
	const writing = "&_journal_mode=WAL&_synchronous=FULL&_pragma=secure_delete(ON)&_pragma=wal_autocheckpoint(8000)&_pragma=journal_size_limit(67108864)"
	// As SQLite's own builds do. It spares the file's times, and nothing that is needed to read it back.
	_, _ = modernc.Fdatasync(true) // where there is no such call, it syncs as before
	if s.maintenanceDB, err = sql.Open("sqlite", address+writing); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.maintenanceDB.Close())
		}
	}()
	if err := sqliteDialect.migrate(ctx, s.maintenanceDB); err != nil {
		return nil, err
	}
	if err := s.recordFileInfo(); err != nil {
		return nil, err
	}
	s.readers.taken = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8)+2)
	s.readers.connect = func() (*sqliteConnection, error) {
		return connectSQLite(s.maintenanceDB.Driver(), address+"&_query_only=1")
	}
	writer, err := connectSQLite(s.maintenanceDB.Driver(), address+writing)
	if err != nil {
		return nil, err
	}
	s.walCheckpointer = startCheckpointer(s.maintenanceDB)
	s.writes = sqliteWriteSession{conn: writer, insertions: map[string]*insertion{}, insertBatcher: insertBatcher{run: writer.run}, commit: s.commit}
	return s, nil
}

func (s *sqlite) close() error {
	s.walCheckpointer.stop()
	return errors.Join(s.locks.release(), s.readers.close(), s.writes.conn.close(), s.maintenanceDB.Close())
}

func (*sqlite) now() time.Time { return time.Now() }

func (s *sqlite) read() session {
	return &sqliteReadSession{from: &s.readers, ctx: context.Background()}
}

func (s *sqlite) snapshot(ctx context.Context) (session, error) {
	reading := &sqliteReadSession{from: &s.readers, ctx: ctx}
	return reading, reading.hold()
}

func (s *sqlite) begin() (_ session, err error) {
	begin := func() { err = s.writes.run("BEGIN IMMEDIATE", nil) }
	if time.Since(s.lastTurn) < lockYieldInterval {
		begin()
	} else {
		s.withFairnessLock(begin)
		s.lastTurn = time.Now()
	}
	return &s.writes, err
}

func (s *sqlite) commit(err error) error {
	if err = cmp.Or(err, s.check()); err == nil {
		err = s.writes.run("COMMIT", nil)
	}
	if err != nil {
		_ = s.writes.run("ROLLBACK", nil) // fails if SQLite has already rolled back
		return err
	}
	s.walCheckpointer.afterCommit(s.writes.conn)
	return nil
}

// withFairnessLock runs what waits for SQLite's write lock, holding back other writers until it has that lock. SQLite only
// polls, so a busy server would take its lock again and again, and starve the command that revokes a key.
func (s *sqlite) withFairnessLock(begin func()) {
	turn := flock.New(filepath.Join(s.dir, "turn.lock"))
	// The turn gives fairness and no safety, so one that cannot be had is done without.
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		if acquired, err := turn.TryLock(); acquired || err != nil {
			break
		}
	}
	defer turn.Close()
	begin()
}

// truncateWAL empties the write-ahead log, where copies of changed pages stay. That needs a moment without
// older readers, and stops writers while it waits for one, so it waits briefly and often.
func (s *sqlite) truncateWAL(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	connection, err := s.maintenanceDB.Conn(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	if _, err := connection.ExecContext(ctx, `PRAGMA busy_timeout = 100`); err != nil {
		return err
	}
	for {
		var busy bool
		s.withFairnessLock(func() {
			err = connection.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, new(int), new(int))
		})
		if err != nil || !busy {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.New("another reader is at work")
		case <-time.After(400 * time.Millisecond):
		}
	}
}
