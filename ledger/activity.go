package ledger

import (
	"context"
	"sort"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

const (
	// scanBatchSize is how many records activity looks at between two looks at the clock. Indexes would slow every write instead.
	scanBatchSize = 1000
	// maxCallDuration bounds how far the log is out of the order of time, since a call's record bears the time of its start.
	maxCallDuration = time.Hour
)

// Activity is a page of an organisation's records, newest first.
type Activity struct {
	Records []audit.Record // without their details
	Before  int64          // where the next page starts, or 0 if there is none
	Reached time.Time      // how far back it looked, if it gave up before the page was full
}

// ListActivity lists the records that match, below the position before unless that is 0. It leaves out intents.
// It stops early once it has searched for longer than patience. It never reads details, so no filter can find a masked value.
func (l *Ledger) ListActivity(ctx context.Context, filter audit.Filter, before int64, limit int, timeout time.Duration) (page Activity, err error) {
	deadline := time.Now().Add(timeout)
	where, values := `org = ? AND kind NOT IN ('intent', 'shadow')`, args(filter.Org)
	and := func(requested bool, condition string, more ...any) {
		if requested {
			where, values = where+` AND `+condition, append(values, more...)
		}
	}
	and(filter.Kind != "", `kind = ?`, filter.Kind)
	and(filter.Tool != "", `tool = ?`, filter.Tool)
	and(filter.Outcome != "", `? IN (outcome, reason)`, filter.Outcome)
	and(!filter.Since.IsZero(), `at >= ?`, toMicros(filter.Since))
	and(!filter.Until.IsZero(), `at < ?`, toMicros(filter.Until))
	err = l.snapshot(ctx, func(q *query) {
		if filter.Caller != "" {
			// An administrator's change bears only their id.
			person := filter.Caller
			q.row(`SELECT id FROM people WHERE email = ?`, args(filter.Caller), &person)
			and(true, `(caller = ? OR caller_name = ?)`, person, filter.Caller)
		}
		first, end := q.getSpan(filter)
		if before > 0 {
			end = min(end, before)
		}
		for end > first {
			start := max(first, end-scanBatchSize)
			var entry audit.Entry
			for range q.rows(`SELECT seq, body FROM records WHERE `+where+` AND seq >= ? AND seq < ? ORDER BY seq DESC`, append(values, start, end), &entry.Seq, &entry.Body) {
				if len(page.Records) == limit {
					page.Before = entry.Seq + 1
					return
				}
				record, err := entry.Record()
				q.fail(err)
				page.Records = append(page.Records, record)
			}
			end = start
			if end > first && !time.Now().Before(deadline) {
				page.Before, page.Reached = end, q.getTimeAt(end)
				return
			}
		}
	})
	return page, err
}

// getSpan is the positions, from first up to end, outside which no record has a time that the filter wants.
func (q *query) getSpan(filter audit.Filter) (first, end int64) {
	size := q.getLogSize()
	position := func(t time.Time) int64 {
		return 1 + int64(sort.Search(int(size), func(i int) bool { return !q.getTimeAt(int64(i) + 1).Before(t) }))
	}
	first, end = 1, size+1
	if !filter.Since.IsZero() {
		first = position(filter.Since.Add(-maxCallDuration))
	}
	if !filter.Until.IsZero() {
		end = position(filter.Until.Add(maxCallDuration))
	}
	return first, end
}

func (q *query) getTimeAt(seq int64) (timestamp time.Time) {
	q.row(`SELECT at FROM records WHERE seq >= ? ORDER BY seq LIMIT 1`, args(seq), timeScanner{&timestamp})
	return timestamp
}

// ListCallEntries is the audit records of one call in an organisation, oldest first.
func (l *Ledger) ListCallEntries(org, id string) (entries []audit.Entry, err error) {
	err = l.read(func(q *query) {
		q.visitEntries(`WHERE call_id = ? AND call_id != '' AND org = ? ORDER BY records.seq`, args(id, org), func(entry audit.Entry) error {
			entries = append(entries, entry)
			return nil
		})
	})
	if err == nil && entries == nil {
		err = ErrNotFound
	}
	return entries, err
}

// ListInDoubtCalls lists the oldest of an organisation's unknown and partial writes, and counts them all.
func (l *Ledger) ListInDoubtCalls(org string, offset, limit int) (calls []Call, total int, err error) {
	const inDoubt = unsettled + ` AND state != 'sending' AND org = ? `
	err = l.read(func(q *query) {
		var call Call
		for range q.rows(selectCall+inDoubt+`ORDER BY seq LIMIT ? OFFSET ?`, args(org, limit, offset), call.columns()...) {
			calls = append(calls, call)
		}
		q.row(`SELECT count(*) FROM calls `+inDoubt, args(org), &total)
	})
	return calls, total, err
}
