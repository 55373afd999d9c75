package ledger

import (
	"context"
	"database/sql"
	"sync/atomic"
)

const (
	commitsPerCheck    = 16
	minCheckpointPages = 3000
)

// checkpointer copies the write-ahead log into the database while commits go on. In a large ledger those pages lie far apart,
// and no call should wait for them. It only saves time: if it fails or falls behind, SQLite's own checkpoint does the work.
type checkpointer struct {
	commits    int
	wake       chan struct{}
	stopped    chan struct{}
	nearlyDone atomic.Bool
}

func startCheckpointer(db *sql.DB) *checkpointer {
	c := &checkpointer{wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go func() {
		defer close(c.stopped)
		for range c.wake {
			if checkpoint(db, "NOOP") >= minCheckpointPages {
				checkpoint(db, "PASSIVE")
				checkpoint(db, "PASSIVE") // what was committed meanwhile
				c.nearlyDone.Store(true)
			}
		}
	}()
	return c
}

// checkpoint returns how many of the log's pages are still to be copied.
func checkpoint(db *sql.DB, mode string) (left int) {
	var logged, copied int
	_ = db.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(`+mode+`)`).Scan(new(bool), &logged, &copied)
	return logged - copied
}

// afterCommit has the writer copy the last few pages, since the log starts afresh only if none is left when a write begins.
func (c *checkpointer) afterCommit(writer *sqliteConnection) {
	if c.nearlyDone.Swap(false) {
		_ = writer.run(`PRAGMA wal_checkpoint(PASSIVE)`, nil)
	}
	c.commits++
	if c.commits%commitsPerCheck == 0 && len(c.wake) == 0 {
		c.wake <- struct{}{}
	}
}

func (c *checkpointer) stop() {
	close(c.wake)
	<-c.stopped
}
