package ledger

import (
	"context"
	"fmt"
	"math"

	"github.com/countersign-mcp/countersign/audit"
)

// Record appends to the audit log.
func (l *Ledger) Record(record audit.Record) error {
	draft := record.Draft()
	return l.writeWithPrefetch(func(*query) {}, func(tx *transaction) error {
		tx.append(draft)
		return nil
	})
}

func (tx *transaction) append(d *audit.Draft) {
	if tx.lastSeq == 0 {
		tx.lastSeq = tx.getLogSize()
	}
	tx.lastSeq++
	tx.insertEntry(&d.Record, d.At(tx.lastSeq))
}

// insertEntry stores entry, which encodes d.
func (tx *transaction) insertEntry(d *audit.Record, entry audit.Entry) {
	tx.exec(`INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, entry.Seq, toMicros(d.Time), string(d.Kind), d.CallID, d.Org,
		d.Caller, d.CallerName, d.Tool, d.Outcome, d.Reason, string(entry.Body), entry.Hash, d.Script)
	if entry.Details != nil {
		tx.exec(`INSERT INTO details VALUES (?, ?)`, entry.Seq, string(entry.Details))
	}
}

// getLogSize counts sealed records even if someone has deleted them, so that the gap stays and shows.
func (q *query) getLogSize() int64 {
	var last, sealed int64
	q.row(`SELECT coalesce((SELECT max(seq) FROM records), 0), coalesce((SELECT size FROM checkpoint), 0)`, nil, &last, &sealed)
	return max(last, sealed)
}

// getTree grows the last sealed tree by the records since, and reports whether there were any.
// It reads the key after the checkpoint, so that it has the one that a rotation has put in force by then.
func (q *query) getTree(opened *audit.Signer) (signer *audit.Signer, tree *audit.Tree, grown bool) {
	tree = &audit.Tree{}
	var signed string
	var frontier, hash []byte
	sealed := q.row(`SELECT note, frontier FROM checkpoint`, nil, &signed, &frontier)
	signer = opened.Current()
	if sealed {
		resumed, err := signer.Resume(signed, frontier)
		q.fail(err)
		if err != nil {
			return signer, tree, false
		}
		tree = resumed
	}
	var seq int64
	for range q.rows(`SELECT seq, hash FROM records WHERE seq > ? ORDER BY seq`, args(tree.Size()), &seq, &hash) {
		if seq != tree.Size()+1 {
			q.fail(fmt.Errorf("record %d is missing from the ledger", tree.Size()+1))
		}
		q.fail(tree.Add(hash))
		grown = true
	}
	return signer, tree, grown
}

// checkKey refuses work on the keys in a data_dir that is not the servers', where opening has made a new one.
func (l *Ledger) checkKey() error {
	var signed string
	if err := l.read(func(q *query) { q.row(`SELECT note FROM checkpoint`, nil, &signed) }); err != nil || signed == "" {
		return err
	}
	if _, err := l.Signer.Current().Open(signed); err != nil {
		return fmt.Errorf("%s does not have the servers' keys: %w", l.dir, audit.ErrOtherKey)
	}
	return nil
}

// SignCheckpoint signs and stores a checkpoint of all the records so far, and returns it.
func (l *Ledger) SignCheckpoint(ctx context.Context) (signed string, err error) {
	var tree *audit.Tree
	var grown bool
	var signer *audit.Signer
	if err := l.snapshot(ctx, func(q *query) { signer, tree, grown = q.getTree(l.Signer) }); err != nil {
		return "", err
	}
	signed, err = signer.Sign(tree)
	if err != nil || !grown {
		return signed, err
	}
	return signed, l.write(func(tx *transaction) error {
		tx.storeCheckpoint(tree, signed)
		return nil
	})
}

func (tx *transaction) storeCheckpoint(tree *audit.Tree, signed string) {
	tx.exec(`INSERT INTO checkpoint VALUES (1, ?, ?, ?) ON CONFLICT (id) DO UPDATE
		SET size = excluded.size, note = excluded.note, frontier = excluded.frontier WHERE excluded.size > checkpoint.size`,
		tree.Size(), signed, tree.Frontier())
}

const selectEntry = `SELECT records.seq, records.body, hash, details.body FROM records LEFT JOIN details ON details.seq = records.seq `

func (q *query) visitEntries(where string, values []any, visit func(audit.Entry) error) {
	var entry audit.Entry
	for range q.rows(selectEntry+where, values, &entry.Seq, &entry.Body, &entry.Hash, &entry.Details) {
		q.fail(visit(entry))
	}
}

// ReadLog visits every entry written so far, and returns a checkpoint of them. The checkpoint extends the
// sealed one, so it does not vouch for a record that was changed after sealing.
func (l *Ledger) ReadLog(ctx context.Context, begin func(size int64), visit func(audit.Entry) error) (string, error) {
	var signer *audit.Signer
	var tree *audit.Tree
	err := l.snapshot(ctx, func(q *query) {
		signer, tree, _ = q.getTree(l.Signer)
		begin(tree.Size())
		q.visitEntries(`ORDER BY records.seq`, nil, visit)
	})
	if err != nil {
		return "", err
	}
	return signer.Sign(tree)
}

// Search visits the entries that match, oldest first.
func (l *Ledger) Search(ctx context.Context, filter audit.Filter, visit func(audit.Entry) error) error {
	until := int64(math.MaxInt64)
	if !filter.Until.IsZero() {
		until = toMicros(filter.Until)
	}
	where, values := `WHERE at >= ? AND at < ?`, args(toMicros(filter.Since), until)
	if filter.InnerCalls && filter.CallID != "" {
		where += ` AND records.seq IN (SELECT seq FROM records WHERE call_id = ? UNION SELECT seq FROM records WHERE script_call = ? AND script_call != '')`
		values, filter.CallID = append(values, filter.CallID, filter.CallID), ""
	}
	for _, condition := range [][2]string{
		{`org = ?`, filter.Org}, {`tool = ?`, filter.Tool}, {`call_id = ?`, filter.CallID}, {`kind = ?`, filter.Kind},
		{`? IN (caller, caller_name)`, filter.Caller}, {`? IN (outcome, reason)`, filter.Outcome},
	} {
		if condition[1] != "" {
			where, values = where+` AND `+condition[0], append(values, condition[1])
		}
	}
	return l.snapshot(ctx, func(q *query) { q.visitEntries(where+` ORDER BY records.seq`, values, visit) })
}
