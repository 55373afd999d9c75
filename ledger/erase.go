package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/countersign-mcp/countersign/audit"
)

const (
	// eraseBatchSize keeps each transaction short, so that calls go on meanwhile.
	eraseBatchSize = 1000
	// eraseBatchBytes keeps it within the disk's reserve, since SQLite overwrites erased text through its write-ahead log.
	eraseBatchBytes = 1 << 20
)

// Erasure selects the records whose details go. All of its set fields must match.
type Erasure struct {
	CallID     string
	Before     time.Time
	Containing string // in the details, or in what the call's caller was told, in any letter case
}

// Erase removes the details of the selected records, and their calls' stored replies, on behalf of an
// administrator. The log still verifies, because an erasure record names them. It returns how many there were.
func (l *Ledger) Erase(ctx context.Context, actor string, erasure Erasure) (erased int, err error) {
	var last int64
	if err := l.read(func(q *query) { last = q.getLogSize() }); err != nil {
		return 0, err
	}
	isDiskLow := l.reserve != nil && l.reserve.isBelow(l.reserve.targetBytes)
	if isDiskLow {
		defer l.reserve.release()()
	}
	for after := int64(0); after < last; {
		if isDiskLow {
			_ = l.store.truncateWAL(ctx) // frees the write-ahead log's space; if it cannot, the write below may still fit
		}
		var selected []erasable
		err := l.snapshot(ctx, func(q *query) { selected, after = q.listErasable(erasure, after, last) })
		if err == nil && selected != nil {
			err = l.write(func(tx *transaction) error { tx.erase(actor, selected); return nil })
		}
		if err != nil {
			return erased, err
		}
		erased += len(selected)
	}
	// Also when nothing matched, since an earlier erasure may have stopped here.
	if err := l.store.truncateWAL(ctx); err != nil {
		return erased, fmt.Errorf("the database's files may still hold erased text; erase again when no export or search is running: %w", err)
	}
	return erased, l.reserve.shrinkDatabase(ctx)
}

type erasable struct {
	seq    int64
	callID string
}

func (tx *transaction) erase(actor string, selected []erasable) {
	record := audit.Record{Time: tx.now, Kind: audit.Erasure, Caller: actor, Action: "audit.erase", Count: len(selected)}
	for _, target := range selected {
		tx.eraseDetails(target)
		record.Erased = audit.Extend(record.Erased, target.seq)
	}
	tx.append(record.Draft())
}

func (tx *transaction) eraseDetails(target erasable) {
	tx.exec(`DELETE FROM details WHERE seq = ?`, target.seq)
	tx.exec(`UPDATE calls SET reply = NULL, message = '' WHERE id = ?`, target.callID)
	tx.exec(`UPDATE approvals SET request = NULL, message = '' WHERE id = ? AND state != 'pending'`, target.callID)
}

// listErasable finds the next records to erase in (after, last], and says how far it looked.
func (q *query) listErasable(erasure Erasure, after, last int64) (selected []erasable, reached int64) {
	const columns = `SELECT details.seq, call_id, at, details.body, reply, coalesce(message, '') FROM details
		JOIN records ON records.seq = details.seq LEFT JOIN calls ON calls.id = call_id WHERE details.seq > ? AND details.seq <= ? `
	text, values := columns+`ORDER BY details.seq`, args(after, last)
	if erasure.CallID != "" {
		text, values = columns+`AND call_id = ? ORDER BY records.seq`, append(values, erasure.CallID)
	}
	requested := needle(foldCase(erasure.Containing))
	var next erasable
	var timestamp time.Time
	var details, reply []byte
	var message string
	later, byteCount := 0, 0
	for range q.rows(text, values, &next.seq, &next.callID, timeScanner{&timestamp}, &details, &reply, &message) {
		if !erasure.Before.IsZero() && !timestamp.Before(erasure.Before) {
			// The log is in the order of time, but for slow calls and a wrong clock. A long run of much later records ends the search.
			if timestamp.Sub(erasure.Before) > 24*time.Hour {
				later++
			}
			if later == 10_000 {
				break
			}
			continue
		}
		later = 0
		if requested == "" || requested.inJSON(details) || requested.inJSON(reply) || requested.in(message) {
			selected, byteCount = append(selected, next), byteCount+len(details)+len(reply)
			if len(selected) == eraseBatchSize || byteCount >= eraseBatchBytes {
				return selected, next.seq
			}
		}
	}
	return selected, last
}

// needle is folded text to look for.
type needle string

func foldCase(text string) string { return norm.NFC.String(cases.Fold().String(text)) }

func (n needle) in(text string) bool { return strings.Contains(foldCase(text), string(n)) }

// inJSON looks at names and values, whatever their escapes, but not at the salt, which matches by chance.
func (n needle) inJSON(data []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return !errors.Is(err, io.EOF) && n.in(string(data))
		}
		kind, read := decoder.StackIndex(decoder.StackDepth())
		if isName := kind == '{' && read%2 == 1; isName && decoder.StackDepth() == 1 && token.String() == audit.SaltKey {
			_ = decoder.SkipValue() // the next read reports any error
		} else if (token.Kind() == '"' || token.Kind() == '0') && n.in(token.String()) {
			return true
		}
	}
}
