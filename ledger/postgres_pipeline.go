package ledger

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// maxPending bounds the memory of a long transaction.
const maxPending = 2000

// pipeline is a session on PostgreSQL. It holds statements back until one needs an answer, and sends them together.
// A batch of calls thus takes two round trips: the lock with all that is foreseen, then the writes with the commit.
type pipeline struct {
	store   *postgres
	pool    *connectionPool
	health  context.Context
	ctx     context.Context
	cleanUp func()
	conn    *pgxpool.Conn // from the first round trip on

	inTransaction, writes bool
	isSetUp               bool // the current transaction, explicit or implicit, has its setup statement
	pending               *statementBatch
	insertBatcher
	prefetchCache
}

func (p *postgres) newPipeline(ctx context.Context, pool *connectionPool) *pipeline {
	s := &pipeline{store: p, pool: pool, health: ctx, ctx: ctx, cleanUp: func() {}, pending: &statementBatch{}}
	s.run = func(text string, values []any) error {
		s.add(text, values, nil)
		return nil
	}
	return s
}

// add appends a statement to the next round trip. Outside an explicit transaction, each round trip is an implicit one.
func (s *pipeline) add(text string, values []any, handler rowsHandler) {
	if !s.isSetUp {
		s.isSetUp = true
		s.pending.add(s.pool.setupStatement, nil, s.store.checkPrimary)
	}
	s.pending.add(text, values, handler)
}

// translation is a statement as PostgreSQL takes it.
type translation struct {
	text    string
	tables  []string // that it names; one that writes does so to the first
	reads   bool
	inserts *insertion
}

var tableName = regexp.MustCompile(`(?:FROM|JOIN|INTO|^UPDATE)\s+(\w+)`)

func (p *postgres) translate(text string) *translation {
	if existing, ok := p.translations.Load(text); ok {
		return existing.(*translation)
	}
	t := &translation{text: translateToPostgres(text), reads: strings.HasPrefix(text, "SELECT"), inserts: parseInsertion(text, translateToPostgres)}
	for _, match := range tableName.FindAllStringSubmatch(text, -1) {
		t.tables = append(t.tables, match[1])
	}
	p.translations.Store(text, t)
	return t
}

func postgresValues(args []any) (values []any, err error) {
	values = make([]any, len(args))
	for i, arg := range args {
		if values[i], err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return nil, err
		}
		if text, ok := values[i].(string); ok {
			values[i] = toPostgresText(text)
		}
	}
	return values, nil
}

func (s *pipeline) queue(statement *translation, args []any, handler rowsHandler) error {
	values, err := postgresValues(args)
	if err = cmp.Or(err, s.insertBefore(statement.text)); err != nil {
		return err
	}
	s.add(statement.text, values, handler)
	return nil
}

// send returns the rows of the last pending statement.
func (s *pipeline) send() (_ *streamingRows, err error) {
	if s.conn == nil {
		if s.conn, err = s.pool.Acquire(s.ctx); err != nil {
			return nil, err
		}
	}
	batch := s.pending
	s.pending, s.isSetUp = &statementBatch{}, s.inTransaction
	return batch.send(s.ctx, s.conn.Conn())
}

func (s *pipeline) flush() error {
	handlers := s.pending.handlers
	if len(handlers) == 0 {
		return nil
	}
	rows, err := s.send()
	if err != nil {
		return err
	}
	return cmp.Or(handlers[len(handlers)-1].consume(rows.Rows), rows.Close())
}

func (s *pipeline) begin(text string) error {
	s.inTransaction = true
	s.pending.add(text, nil, nil)
	return context.Cause(s.health)
}

func (s *pipeline) execute(text string, args []any, callKeys [][]byte) error {
	statement := s.store.translate(text)
	s.noteChange(statement, callKeys)
	var err error
	if statement.inserts == nil {
		err = s.queue(statement, args, nil)
	} else if args, err = postgresValues(args); err == nil {
		err = s.addRow(statement.inserts, args)
	}
	if err != nil || len(s.pending.handlers) < maxPending {
		return err
	}
	return s.flush()
}

func (s *pipeline) Query(text string, args []any) (cursor, error) {
	statement := s.store.translate(text)
	if rows, ok := s.lookup(statement, args); ok {
		return &bufferedRows{rest: rows}, nil
	}
	s.noteChange(statement, nil)
	if err := s.queue(statement, args, nil); err != nil {
		return nil, err
	}
	rows, err := s.send()
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (s *pipeline) prefetch(reads func(*query)) error {
	s.prefetchCache = prefetchCache{answers: map[queryKey]*[][]any{}, changedTables: map[string]bool{}, changedCalls: map[string]bool{}}
	q := &query{session: recordingSession{s}}
	reads(q)
	if q.err != nil {
		return q.err
	}
	if s.writes {
		// Last, so that the time is after the lock was taken. A newer replica may have migrated the ledger meanwhile.
		s.add(`SELECT (`+selectVersion+`), `+clockMicros, nil, func(rows pgx.Rows) error {
			var version, now int64
			if _, err := pgx.ForEachRow(rows, []any{&version, &now}, func() error { return nil }); err != nil {
				return err
			}
			s.store.setClock(now)
			return checkVersion(version, s.store.version)
		})
	}
	return s.flush()
}

func (s *pipeline) end(err error) error {
	defer s.cleanUp()
	if err == nil && s.inTransaction && s.conn != nil {
		_ = s.insertBefore("") // it only queues them
		s.add(`COMMIT`, nil, nil)
		err = s.flush()
	}
	if isReadOnlyError(err) {
		s.discardConnections()
	} else if err != nil && s.inTransaction && s.conn != nil {
		_, _ = s.conn.Exec(s.ctx, `ROLLBACK`) // if this fails, the pool closes the connection
	}
	if s.conn != nil {
		s.conn.Release()
	}
	// The classes for bad data, a broken constraint, and a limit such as the size of an indexed value.
	if state := sqlState(err); state != "" && slices.Contains([]string{"22", "23", "54"}, state[:2]) {
		return fmt.Errorf("%w: %w", errBadValue, err)
	}
	if err != nil {
		return cmp.Or(context.Cause(s.health), err)
	}
	return nil
}

// discardConnections follows contact with a read-only server, so that later statements reconnect and can reach the primary.
// It closes the current connection inside a transaction, which makes a pooler close its server connection too.
func (s *pipeline) discardConnections() {
	if !s.inTransaction {
		_, _ = s.conn.Exec(s.ctx, `BEGIN`) // the connection is closed in any case
	}
	_ = s.conn.Conn().Close(s.ctx)
	s.store.readers.Reset()
	s.store.writer.Reset()
}
