package ledger

import (
	"context"
	"fmt"
	"time"
)

// store is SQLite or PostgreSQL. All above it is the same for both.
type store interface {
	read() session
	// snapshot sees the ledger at one moment.
	snapshot(context.Context) (session, error)
	// begin shuts out every other writer until its session ends, which it must even after an error. So positions
	// in the log become visible in their order.
	begin() (session, error)
	// check fails quickly if the store is known to be out of reach.
	check() error
	now() time.Time
	truncateWAL(context.Context) error

	registerReplica(server string) error
	// isReplicaAlive errs on the side of life.
	isReplicaAlive(server string) bool
	// mayBeRunning also returns true for a server that was declared dead, if its process is known to exist.
	mayBeRunning(server string) bool
	// currentEpoch changes when this server rejoins after it was declared dead.
	currentEpoch() int64
	// checkLease fails unless this server has been alive, for all other processes, since it read epoch.
	checkLease(epoch int64) error
	getServingStatus() (ever, now bool)
	close() error
}

// session runs statements in order. One that fails may be reported by a later one, or by end.
type session interface {
	// execute is told, if it changes just one row of calls, the id and the claims by which that row is found.
	execute(text string, args []any, ofCall [][]byte) error
	// Query returns a cursor, which must be closed before the next statement.
	Query(text string, args []any) (cursor, error)
	prefetch(reads func(*query)) error
	// end commits, unless it is given an error.
	end(error) error
}

type cursor interface {
	Next() bool
	Scan(into ...any) error
	Err() error
	Close() error
}

// offsetClause skips a number of rows. SQLite needs a limit for that.
const offsetClause = `LIMIT 1000000000 OFFSET ?`

// query runs statements until one fails, and keeps that error. Whoever made it checks err at the end.
type query struct {
	session
	err error
}

// read runs queries outside any transaction.
func (l *Ledger) read(run func(*query)) (err error) {
	q := &query{session: l.store.read()}
	defer func() {
		if err = q.end(q.err); err != nil {
			err = fmt.Errorf("reading the ledger: %w", err)
		}
	}()
	run(q)
	return nil
}

// snapshot runs queries that all see the ledger at one moment.
func (l *Ledger) snapshot(ctx context.Context, run func(*query)) (err error) {
	q := &query{}
	if q.session, err = l.store.snapshot(ctx); err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	defer func() { err = q.end(q.err) }()
	run(q)
	return nil
}

func (q *query) fail(err error) {
	if q.err == nil {
		q.err = err
	}
}

// prefetchReads lets the store fetch in one round trip what is about to be read. reads finds no rows, and must change nothing.
// It only saves time: a query that was not foreseen, or whose answer a write may have changed since, is asked as usual.
func (q *query) prefetchReads(reads func(*query)) {
	if q.err == nil {
		q.err = q.prefetch(reads)
	}
}

func (q *query) exec(text string, args ...any) {
	if q.err == nil {
		q.err = q.execute(text, args, nil)
	}
}

// execOnCall changes one row of calls, and keeps what was foreseen of the others. claim is what the row gains.
// So a query on calls may be foreseen in a transaction only if it selects by an id or a claim.
func (q *query) execOnCall(id string, claim DedupKeys, text string, args ...any) {
	if q.err == nil {
		q.err = q.execute(text, args, [][]byte{[]byte(id), claim.IdempotencyKey, claim.Digest, claim.Resource})
	}
}

// row scans the first row, and reports whether there is one.
func (q *query) row(text string, args []any, dest ...any) (found bool) {
	q.rows(text, args, dest...)(func() bool { found = true; return false })
	return found && q.err == nil
}

// rows scans each row in turn, for a range statement.
func (q *query) rows(text string, args []any, dest ...any) func(yield func() bool) {
	return func(yield func() bool) {
		if q.err != nil {
			return
		}
		rows, err := q.Query(text, args)
		q.fail(err)
		if err != nil {
			return
		}
		defer func() { q.fail(rows.Close()) }()
		for q.err == nil && rows.Next() {
			q.fail(rows.Scan(dest...))
			if q.err != nil || !yield() {
				return
			}
		}
		q.fail(rows.Err())
	}
}

func args(values ...any) []any { return values }

// orNull stores empty bytes as NULL.
func orNull(data []byte) any {
	if len(data) == 0 {
		return nil
	}
	return data
}
