package ledger

import (
	"os"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func (r *fixture) recordBytes(byteCount int) {
	r.must(r.Record(audit.Record{Time: noon, Kind: audit.Call, Details: map[string]any{"args": strings.Repeat("a", byteCount)}}))
}

// SQLite's automatic checkpoint is disabled, so only the checkpointer can make the database file grow.
func TestCheckpointerCopiesTheWriteAheadLogInTheBackground(t *testing.T) {
	r := newFixtureOn(t, t.TempDir(), "")
	store := r.store.(*sqlite)
	r.must(store.writes.conn.run(`PRAGMA wal_autocheckpoint = 0`, nil))
	const pageBytes, pagesPerRecord = 4096, 20
	const recordCount = minCheckpointPages/pagesPerRecord + 2*commitsPerCheck
	for range recordCount {
		r.recordBytes(pagesPerRecord * pageBytes)
	}
	testenv.WaitUntil(t, "the database file holds the logged pages", func() bool {
		return must(os.Stat(r.Path)).Size() > minCheckpointPages*pageBytes/2
	})
	r.restart()
	must(r.verify())
	if actual := r.count("details"); actual != recordCount+1 {
		t.Errorf("records after a restart: expected %d, actual %d", recordCount+1, actual)
	}
}

func TestWriterFinishesABackgroundCheckpoint(t *testing.T) {
	r := newFixtureOn(t, t.TempDir(), "")
	store := r.store.(*sqlite)
	r.recordBytes(1)
	if checkpoint(store.maintenanceDB, "NOOP") == 0 {
		t.Fatal("a commit left no page to copy")
	}
	store.walCheckpointer.nearlyDone.Store(true)
	r.recordBytes(1)
	if pageCount := checkpoint(store.maintenanceDB, "NOOP"); pageCount != 0 {
		t.Errorf("%d pages are still to be copied, so the write-ahead log cannot restart", pageCount)
	}
}
