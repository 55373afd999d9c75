package ledger

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// prefetchCache is the answers that were fetched ahead, and what has been written since.
type prefetchCache struct {
	answers       map[queryKey]*[][]any
	changedTables map[string]bool
	changedCalls  map[string]bool // by their ids and claims
}

type queryKey struct {
	statement *translation
	args      string
}

func newQueryKey(statement *translation, args []any) queryKey {
	key := make([]byte, 0, 128)
	for _, arg := range args {
		start := len(key)
		switch arg := arg.(type) {
		case string:
			key = append(key, arg...)
		case []byte:
			key = append(key, arg...)
		default:
			key = fmt.Append(key, arg)
		}
		key = binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
	}
	return queryKey{statement, string(key)}
}

func (f *prefetchCache) noteChange(statement *translation, callKeys [][]byte) {
	switch {
	case statement.reads || f.answers == nil:
	case callKeys != nil:
		for _, key := range callKeys {
			f.changedCalls[string(key)] = true
		}
	case statement.tables == nil:
		clear(f.answers)
	default:
		f.changedTables[statement.tables[0]] = true
	}
}

// lookup gives an answer that no write since can have changed.
func (f *prefetchCache) lookup(statement *translation, args []any) ([][]any, bool) {
	if f.answers == nil {
		return nil, false
	}
	rows := f.answers[newQueryKey(statement, args)]
	if rows == nil || slices.ContainsFunc(statement.tables, func(table string) bool { return f.changedTables[table] }) {
		return nil, false
	}
	if slices.Contains(statement.tables, "calls") && (f.namesChangedCall(args) || slices.ContainsFunc(*rows, f.namesChangedCall)) {
		return nil, false
	}
	return *rows, true
}

func (f *prefetchCache) namesChangedCall(values []any) bool {
	return slices.ContainsFunc(values, func(value any) bool {
		text, _ := value.(string)
		if bytes, ok := value.([]byte); ok {
			text = string(bytes)
		}
		return text != "" && f.changedCalls[text]
	})
}

// recordingSession is a session that finds no rows, and queues each question for the pipeline's next round trip.
type recordingSession struct{ *pipeline }

func (r recordingSession) Query(text string, args []any) (cursor, error) {
	statement := r.store.translate(text)
	requestedValue, answer := newQueryKey(statement, args), new([][]any)
	if r.answers[requestedValue] != nil {
		return &bufferedRows{}, nil
	}
	err := r.queue(statement, args, func(rows pgx.Rows) (err error) {
		*answer, err = pgx.CollectRows(rows, getRowValues)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.answers[requestedValue] = answer
	return &bufferedRows{}, nil
}

type bufferedRows struct {
	row  []any
	rest [][]any
}

func (r *bufferedRows) Next() bool {
	if len(r.rest) == 0 {
		return false
	}
	r.row, r.rest = r.rest[0], r.rest[1:]
	return true
}

func (r *bufferedRows) Scan(dest ...any) error { return assign(r.row, dest) }
func (*bufferedRows) Err() error               { return nil }
func (*bufferedRows) Close() error             { return nil }

type streamingRows struct {
	pgx.Rows
	results *pgconn.MultiResultReader
}

func (r *streamingRows) Scan(dest ...any) error {
	values, err := getRowValues(r.Rows)
	if err != nil {
		return err
	}
	return assign(values, dest)
}

func (r *streamingRows) Close() error {
	r.Rows.Close()
	return r.results.Close()
}

// getRowValues gives a row in the types that SQLite's driver has, and bool.
func getRowValues(row pgx.CollectableRow) ([]any, error) {
	values, err := row.Values()
	for i, value := range values {
		switch value := value.(type) {
		case string:
			values[i] = fromPostgresText(value)
		case int32:
			values[i] = int64(value)
		}
	}
	return values, err
}
