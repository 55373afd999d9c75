package ledger

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

// newCheckpointedLog has six records: the key's, then five calls.
func newCheckpointedLog(t *testing.T) *fixture {
	r := newFixture(t, t.TempDir())
	for range 5 {
		r.must(r.Record(audit.Record{Time: noon, Kind: audit.Call, Outcome: "done", Details: map[string]any{"args": "500"}}))
	}
	must(r.SignCheckpoint(t.Context()))
	return r
}

func TestVerifyCoversWhatIsNotYetSealed(t *testing.T) {
	r := newCheckpointedLog(t)
	r.restart()
	r.run(r.newPayment(), Done)
	if report, err := r.verify(); err != nil || report.Records != 8 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestTamperedLedgerFailsAtThePosition(t *testing.T) {
	forged := audit.Record{Time: noon, Kind: audit.Call, Outcome: "refused"}.Draft().At(3)
	for name, c := range map[string]struct {
		tamper   func(*fixture)
		expected string
	}{
		"edited":         {func(r *fixture) { r.execSQL(`UPDATE records SET body = replace(body, 'done', 'lost') WHERE seq = 3`) }, "record 3 was edited"},
		"details edited": {func(r *fixture) { r.execSQL(`UPDATE details SET body = replace(body, '500', '5') WHERE seq = 4`) }, "record 4 was edited"},
		"details gone":   {func(r *fixture) { r.execSQL(`DELETE FROM details WHERE seq = 4`) }, "record 4 was edited"},
		"removed":        {func(r *fixture) { r.execSQL(`DELETE FROM records WHERE seq = 2`) }, "record 2 is missing"},
		"cut off":        {func(r *fixture) { r.execSQL(`DELETE FROM records WHERE seq > 4`) }, "record 5 is missing"},
		"rehashed": {func(r *fixture) {
			r.execSQL(`UPDATE records SET body = ?, hash = ? WHERE seq = 3`, string(forged.Body), forged.Hash)
			r.execSQL(`UPDATE details SET body = ? WHERE seq = 3`, string(forged.Details))
		}, "do not match the signed checkpoint"},
		"tree replaced": {func(r *fixture) { r.execSQL(`UPDATE checkpoint SET frontier = ?`, make([]byte, 96)) }, "does not match its last checkpoint"},
		"key replaced": {func(r *fixture) {
			r.must(os.Remove(filepath.Join(r.dir, "keys", "audit.key")))
			r.restart()
		}, "restore the key"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newCheckpointedLog(t)
			c.tamper(r)
			if _, err := r.verify(); err == nil || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("got %v, want %q", err, c.expected)
			}
			// Going on must not heal it.
			r.run(r.newPayment(), Done)
			_, _ = r.SignCheckpoint(t.Context())
			if _, err := r.verify(); err == nil || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("after more work: got %v, want %q", err, c.expected)
			}
		})
	}
}

func TestLogVerifiesWhileItGrows(t *testing.T) {
	server := newFixture(t, t.TempDir())
	auditor := server.openReplica()
	defer keepBusy(t, server, &atomic.Int64{})()
	var last int64
	for range 3 {
		must(server.SignCheckpoint(t.Context()))
		server.must(server.Record(audit.Record{Time: noon, Kind: audit.Reload}))
		must(auditor.SignCheckpoint(t.Context()))
		report, err := auditor.verify()
		if err != nil || report.Records <= last {
			t.Fatalf("after %d records: %+v, %v", last, report, err)
		}
		last = report.Records
	}
}

func TestSearchFilters(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for hour, record := range []audit.Record{
		{CallID: "a", Org: "acme", Caller: "key_1", CallerName: "ann", Tool: "getInvoice", Outcome: "done"},
		{CallID: "b", Org: "acme", Caller: "key_2", CallerName: "bob", Tool: "recordPayment", Outcome: "refused", Reason: "denied"},
		{CallID: "c", Org: "globex", Caller: "key_1", CallerName: "ann", Tool: "recordPayment", Outcome: "done"},
	} {
		record.Kind, record.Time = audit.Call, noon.Add(time.Duration(hour+1)*time.Hour)
		r.must(r.Record(record))
	}
	for filter, expected := range map[audit.Filter][]int64{
		{}:                                       {1, 2, 3, 4},
		{Kind: "admin"}:                          {1},
		{Caller: "ann"}:                          {2, 4},
		{Caller: "key_2"}:                        {3},
		{Outcome: "denied"}:                      {3},
		{Tool: "recordPayment", Outcome: "done"}: {4},
		{Org: "globex"}:                          {4},
		{CallID: "b"}:                            {3},
		{Tool: "%"}:                              nil,
		{Since: noon.Add(time.Hour), Until: noon.Add(3 * time.Hour)}: {2, 3},
	} {
		var actual []int64
		for _, entry := range r.search(filter) {
			actual = append(actual, entry.Seq)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%+v finds %v, want %v", filter, actual, expected)
		}
	}
}
