package ledger

import (
	"math/bits"
	"regexp"
	"strings"
)

// maxInsertRows bounds the statements that are prepared for one insert: one for each power of two up to it.
const maxInsertRows = 32

var plainInsert = regexp.MustCompile(`^INSERT INTO (\w+) VALUES (\(\?(?:, \?)*\))$`)

// insertion is a statement that inserts one row and does nothing else.
type insertion struct {
	table string
	texts []string // for 1, 2, 4 and more rows
}

// parseInsertion is nil for any other statement.
func parseInsertion(text string, translateSQL func(string) string) *insertion {
	parts := plainInsert.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	dest := &insertion{table: parts[1]}
	for rows := 1; rows <= maxInsertRows; rows *= 2 {
		dest.texts = append(dest.texts, translateSQL(text+strings.Repeat(", "+parts[2], rows-1)))
	}
	return dest
}

// insertBatcher holds inserted rows back until more have come, since a statement costs a store more than a row.
type insertBatcher struct {
	run     func(text string, values []any) error
	waiting []insertBatch
}

type insertBatch struct {
	*insertion
	rows   int
	values []any
}

func (g *insertBatcher) addRow(dest *insertion, values []any) error {
	for i := range g.waiting {
		if w := &g.waiting[i]; w.insertion == dest && w.rows < maxInsertRows {
			w.rows, w.values = w.rows+1, append(w.values, values...)
			return nil
		}
	}
	err := g.insertBefore(dest.table)
	g.waiting = append(g.waiting, insertBatch{dest, 1, append(make([]any, 0, 8*len(values)), values...)})
	return err
}

// insertBefore inserts the rows of each table that a statement names. The empty one takes all.
func (g *insertBatcher) insertBefore(statement string) (err error) {
	retained := g.waiting[:0]
	for _, w := range g.waiting {
		if statement != "" && !strings.Contains(statement, w.table) {
			retained = append(retained, w)
			continue
		}
		for width := len(w.values) / w.rows; w.rows > 0 && err == nil; {
			power := bits.Len(uint(w.rows)) - 1
			err = g.run(w.texts[power], w.values[:width<<power])
			w.rows, w.values = w.rows-1<<power, w.values[width<<power:]
		}
	}
	clear(g.waiting[len(retained):])
	g.waiting = retained
	return err
}
