package ledger

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync"
)

// sqliteConnection prepares each text once. It goes to the driver itself, since database/sql would add a fifth to a statement's cost.
type sqliteConnection struct {
	driver.Conn
	prepared map[string]driver.Stmt
	bound    []driver.NamedValue
}

func connectSQLite(through driver.Driver, address string) (*sqliteConnection, error) {
	conn, err := through.Open(address)
	if err != nil {
		return nil, err
	}
	return &sqliteConnection{Conn: conn, prepared: map[string]driver.Stmt{}}, nil
}

func (c *sqliteConnection) bind(text string, args []any) (statement driver.Stmt, err error) {
	statement = c.prepared[text]
	if statement == nil {
		if statement, err = c.Prepare(text); err != nil {
			return nil, err
		}
		c.prepared[text] = statement
	}
	c.bound = c.bound[:0]
	for i := 0; i < len(args) && err == nil; i++ {
		c.bound = append(c.bound, driver.NamedValue{Ordinal: i + 1})
		c.bound[i].Value, err = driver.DefaultParameterConverter.ConvertValue(args[i])
	}
	return statement, err
}

func (c *sqliteConnection) run(text string, args []any) error {
	statement, err := c.bind(text, args)
	if err == nil {
		_, err = statement.(driver.StmtExecContext).ExecContext(context.Background(), c.bound)
	}
	clear(c.bound)
	return err
}

// query calls closed when its rows are.
func (c *sqliteConnection) query(ctx context.Context, text string, args []any, closed func()) (cursor, error) {
	statement, err := c.bind(text, args)
	var rows driver.Rows
	if err == nil {
		rows, err = statement.(driver.StmtQueryContext).QueryContext(context.Background(), c.bound)
	}
	clear(c.bound)
	if err != nil {
		closed()
		return nil, err
	}
	return &sqliteRows{rows: rows, ctx: ctx, closed: closed}, nil
}

func (c *sqliteConnection) close() error {
	for _, statement := range c.prepared {
		_ = statement.Close() // it repeats the statement's last error
	}
	return c.Close()
}

type sqliteRows struct {
	rows   driver.Rows
	ctx    context.Context
	closed func()
	row    []driver.Value
	err    error
}

func (r *sqliteRows) Next() bool {
	if r.row == nil {
		r.row = make([]driver.Value, len(r.rows.Columns()))
	}
	r.err = r.ctx.Err()
	if r.err == nil {
		r.err = r.rows.Next(r.row)
	}
	return r.err == nil
}

func (r *sqliteRows) Scan(dest ...any) error { return assign(r.row, dest) }

func (r *sqliteRows) Err() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

func (r *sqliteRows) Close() error {
	defer r.closed()
	return r.rows.Close()
}

// sqliteReaders is the connections that read. It opens them as they are needed, and hands out the one that was used last.
type sqliteReaders struct {
	connect func() (*sqliteConnection, error)
	taken   chan struct{}
	mutex   sync.Mutex
	idle    []*sqliteConnection
	closed  bool
}

func (p *sqliteReaders) acquire(ctx context.Context) (conn *sqliteConnection, err error) {
	select {
	case p.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	} else if err = errClosed; !p.closed {
		conn, err = p.connect()
	}
	if err != nil {
		<-p.taken
	}
	return conn, err
}

func (p *sqliteReaders) release(conn *sqliteConnection) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	<-p.taken
	if p.closed {
		_ = conn.close() // it has only read
	} else {
		p.idle = append(p.idle, conn)
	}
}

func (p *sqliteReaders) close() (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, conn := range p.idle {
		err = errors.Join(err, conn.close())
	}
	p.idle, p.closed = nil, true
	return err
}

// sqliteReadSession takes a connection for each statement, until it holds one for a transaction.
type sqliteReadSession struct {
	from *sqliteReaders
	ctx  context.Context
	held *sqliteConnection
}

func (s *sqliteReadSession) hold() (err error) {
	if s.held != nil {
		return nil
	}
	if s.held, err = s.from.acquire(s.ctx); err != nil {
		return err
	}
	if err = s.held.run("BEGIN", nil); err != nil {
		return s.end(err)
	}
	return nil
}

func (*sqliteReadSession) execute(string, []any, [][]byte) error {
	return errors.New("a read cannot write")
}

func (s *sqliteReadSession) Query(text string, args []any) (cursor, error) {
	if s.held != nil {
		return s.held.query(s.ctx, text, args, func() {})
	}
	conn, err := s.from.acquire(s.ctx)
	if err != nil {
		return nil, err
	}
	return conn.query(s.ctx, text, args, func() { s.from.release(conn) })
}

// prefetch lets the reads share one lock, and one filling of the page cache, which each commit empties.
func (s *sqliteReadSession) prefetch(func(*query)) error { return s.hold() }

func (s *sqliteReadSession) end(err error) error {
	if s.held != nil {
		_ = s.held.run("COMMIT", nil) // fails if SQLite has already rolled back
		s.from.release(s.held)
		s.held = nil
	}
	return err
}

// sqliteWriteSession is the one session that writes.
type sqliteWriteSession struct {
	conn       *sqliteConnection
	insertions map[string]*insertion // by text; nil for other statements
	insertBatcher
	commit func(error) error
}

// orRollback spares SQLite a journal for undoing just one statement of several rows.
func orRollback(insert string) string {
	return "INSERT OR ROLLBACK" + strings.TrimPrefix(insert, "INSERT")
}

func (s *sqliteWriteSession) execute(text string, args []any, _ [][]byte) error {
	dest, existing := s.insertions[text]
	if !existing {
		dest = parseInsertion(text, orRollback)
		s.insertions[text] = dest
	}
	if dest != nil {
		return s.addRow(dest, args)
	}
	if err := s.insertBefore(text); err != nil {
		return err
	}
	return s.run(text, args)
}

func (s *sqliteWriteSession) Query(text string, args []any) (cursor, error) {
	if err := s.insertBefore(text); err != nil {
		return nil, err
	}
	return s.conn.query(context.Background(), text, args, func() {})
}

// prefetch has no round trips to save.
func (*sqliteWriteSession) prefetch(func(*query)) error { return nil }

func (s *sqliteWriteSession) end(err error) error {
	if err == nil {
		err = s.insertBefore("")
	}
	s.waiting = nil
	return s.commit(err)
}
