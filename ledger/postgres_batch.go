package ledger

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// statementBatch is the statements of one round trip. Behind a pooler, each runs as the unnamed statement, so the
// batch depends on no session state. There, pgx.Batch would either describe the statements first, outside the transaction
// that has their search_path, or send every []byte as hexadecimal text.
type statementBatch struct {
	statements []boundStatement
	handlers   []rowsHandler // one for each statement; nil discards its rows
}

type boundStatement struct {
	text       string
	parameters [][]byte
	formats    []int16
}

type rowsHandler func(pgx.Rows) error

var binaryResults = []int16{pgx.BinaryFormatCode}

// add appends a statement. values must come from postgresValues. The server infers the parameters' types.
func (b *statementBatch) add(text string, values []any, handler rowsHandler) {
	parameters, formats := make([][]byte, len(values)), make([]int16, len(values))
	for i, value := range values {
		switch value := value.(type) {
		case nil:
		case []byte:
			parameters[i], formats[i] = value, pgx.BinaryFormatCode
		case string:
			parameters[i] = []byte(value)
		default:
			parameters[i] = fmt.Append(nil, value)
		}
	}
	b.statements = append(b.statements, boundStatement{text, parameters, formats})
	b.handlers = append(b.handlers, handler)
}

// send runs the batch and calls the handlers of all statements but the last, whose rows it returns. The caller must close them.
func (b *statementBatch) send(ctx context.Context, conn *pgx.Conn) (*streamingRows, error) {
	var wire pgconn.Batch
	for _, statement := range b.statements {
		name, err := prepareStatement(ctx, conn.PgConn(), statement.text)
		if err != nil {
			return nil, err
		}
		if name == "" {
			wire.ExecParams(statement.text, statement.parameters, nil, statement.formats, binaryResults)
		} else {
			wire.ExecPrepared(name, statement.parameters, statement.formats, binaryResults)
		}
	}
	results := conn.PgConn().ExecBatch(ctx, &wire)
	for i := 0; results.NextResult(); i++ {
		rows := &streamingRows{pgx.RowsFromResultReader(conn.TypeMap(), results.ResultReader()), results}
		if i == len(b.handlers)-1 {
			return rows, nil
		}
		if err := b.handlers[i].consume(rows.Rows); err != nil {
			_ = results.Close() // err is the first failure
			return nil, err
		}
	}
	if err := results.Close(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("PostgreSQL returned fewer than %d results", len(b.handlers))
}

// consume passes rows to the handler, if there is one, and closes them.
func (h rowsHandler) consume(rows pgx.Rows) error {
	if h != nil {
		if err := h(rows); err != nil {
			rows.Close()
			return err
		}
	}
	rows.Close()
	return rows.Err()
}
