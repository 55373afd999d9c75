package ledger

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

// Revision is a policy that has been in force.
type Revision struct {
	ID      string
	Started time.Time // the last time that it did
}

// SavePolicyRevision keeps the policy that a record names as now in force.
func (l *Ledger) SavePolicyRevision(record audit.Record, archive []byte) error {
	draft := record.Draft()
	return l.write(func(tx *transaction) error {
		tx.exec(`INSERT INTO revisions VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET at = excluded.at`, record.Policy, toMicros(tx.now), archive)
		tx.append(draft)
		return nil
	})
}

// ListRevisions lists them, the latest first.
func (l *Ledger) ListRevisions() (items []Revision, err error) {
	err = l.read(func(q *query) {
		var r Revision
		for range q.rows(`SELECT id, at FROM revisions ORDER BY at DESC`, nil, &r.ID, timeScanner{&r.Started}) {
			items = append(items, r)
		}
	})
	return items, err
}

// GetArchive is what Enforce kept of a revision.
func (l *Ledger) GetArchive(revision string) (archive []byte, err error) {
	err = l.read(func(q *query) { q.row(`SELECT archive FROM revisions WHERE id = ?`, args(revision), &archive) })
	if err == nil && archive == nil {
		err = ErrNotFound
	}
	return archive, err
}

// GetLogSize is the position of the last record.
func (l *Ledger) GetLogSize() (size int64, err error) {
	err = l.read(func(q *query) { size = q.getLogSize() })
	return size, err
}

// ListCallsBetween reads the records of answered calls after one position, up to and with another.
func (l *Ledger) ListCallsBetween(after, through int64) (entries []audit.Entry, err error) {
	err = l.read(func(q *query) {
		q.visitEntries(`WHERE records.seq > ? AND records.seq <= ? AND kind = 'call' ORDER BY records.seq`, args(after, through), func(entry audit.Entry) error {
			entries = append(entries, entry)
			return nil
		})
	})
	return entries, err
}

// ListDifferences reads an organisation's latest records of what a shadow policy would have decided, the latest first.
func (l *Ledger) ListDifferences(ctx context.Context, org string, limit int, visit func(audit.Entry) error) error {
	return l.snapshot(ctx, func(q *query) {
		q.visitEntries(`WHERE kind = 'shadow' AND org = ? ORDER BY records.seq DESC LIMIT ?`, args(org, limit), visit)
	})
}

// ListCharges visits what a budget was charged in a stretch of time, in order.
func (l *Ledger) ListCharges(org string, budget Budget, from, before time.Time, visit func(time.Time, money.Decimal)) error {
	return l.read(func(q *query) {
		var timestamp time.Time
		var amount money.Decimal
		for range q.rows(chargesBetween, args(org, budget.Name, budget.Unit, toMicros(from), toMicros(before)), timeScanner{&timestamp}, &amount) {
			visit(timestamp, amount)
		}
	})
}

// ShadowProgress is how far through the log a draft has been tried. It is zero while there is no draft.
type ShadowProgress struct {
	Revision string
	Position int64
	Reached  time.Time // when the log ended at that position
}

func (q *query) getShadowProgress() (p ShadowProgress) {
	q.row(`SELECT revision, seq, at FROM shadow_progress`, nil, &p.Revision, &p.Position, timeScanner{&p.Reached})
	return p
}

// GetShadowProgress lets a server go on where another has stopped.
func (l *Ledger) GetShadowProgress() (ShadowProgress, error) {
	return find(l, func(q *query) (ShadowProgress, error) { return q.getShadowProgress(), nil })
}

// AdvanceShadow records the differences in a stretch of the log, once: it is *Stale if the progress is no longer as it was seen.
func (l *Ledger) AdvanceShadow(observed, next ShadowProgress, differences []audit.Record) error {
	return l.write(func(tx *transaction) error {
		if tx.getShadowProgress() != observed {
			return &ConflictError{}
		}
		tx.exec(`INSERT INTO shadow_progress VALUES (1, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, seq = excluded.seq, at = excluded.at`,
			next.Revision, next.Position, toMicros(next.Reached))
		for _, difference := range differences {
			tx.append(difference.Draft())
		}
		return nil
	})
}
