package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	postgresReaders = 8
	// takeWriteLock is for one schema, so that ledgers in others do not wait.
	takeWriteLock = `SELECT pg_advisory_xact_lock(hashtext('countersign'), hashtext(current_schema()))`
	selectVersion = `SELECT coalesce(max(version_id), 0) FROM goose_db_version`
	clockMicros   = `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`
)

// postgres is the store that replicas share.
type postgres struct {
	address                        string
	created                        bool
	version                        int64 // that this program knows
	readers, writer, heartbeatPool *connectionPool
	translations                   sync.Map // a statement's text to its *translation

	clock     atomic.Pointer[clockReading]
	health    atomic.Pointer[connectionHealth]
	server    atomic.Pointer[string] // once it has joined
	heartbeat heartbeat
	locks     processLocks
	stop      context.CancelFunc
	stopping  sync.WaitGroup
}

// clockReading was made by the database a little before it arrived, so the ledger's time is never ahead of the database's.
type clockReading struct{ read, arrived time.Time }

func (p *postgres) setClock(micros int64) {
	p.clock.Store(&clockReading{time.UnixMicro(micros), time.Now()})
}

func (p *postgres) now() time.Time {
	clock := p.clock.Load()
	return clock.read.Add(time.Since(clock.arrived))
}

func openPostgres(ctx context.Context, dataDir, database string, create bool) (*postgres, error) {
	config, err := pgxpool.ParseConfig(database)
	if err != nil {
		// The error quotes the URL, and cannot always find the password in a faulty one.
		return nil, errors.New("database cannot be read; write it as postgres://USER:PASSWORD@HOST:5432/NAME, with special characters percent-encoded, and check the files that it names")
	}
	target := config.ConnConfig
	target.ConnectTimeout = cmp.Or(target.ConnectTimeout, databaseTimeout)
	target.RuntimeParams["application_name"] = cmp.Or(target.RuntimeParams["application_name"], "countersign")
	// Poolers track client_encoding and application_name for each client, and refuse search_path as a startup parameter.
	target.RuntimeParams["client_encoding"] = "UTF8"
	searchPath := target.RuntimeParams["search_path"]
	delete(target.RuntimeParams, "search_path")
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return enableStatementCache(ctx, conn, searchPath) }
	if !strings.Contains(database, "pool_max_conns") {
		config.MaxConns = postgresReaders
	}
	address := url.URL{Scheme: "postgres", User: url.User(target.User), Host: net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))), Path: target.Database}
	p := &postgres{address: address.String(), locks: processLocks{dataDir: dataDir}, stop: func() {}}
	_, p.version = postgresDialect.listMigrations()
	p.health.Store(newConnectionHealth())
	p.readers = newPool(config, config.MaxConns, buildSetupStatement(plannerSettings, searchPath))
	// A broken connection can take a while to close, so the two that need only one have a spare.
	p.writer = newPool(config, 2, buildSetupStatement(writerSettings, searchPath))
	p.heartbeatPool = newPool(config, 2, buildSetupStatement(heartbeatSettings, searchPath))
	if err = p.prepare(ctx, create, searchPath); err == nil {
		err = p.sendHeartbeat(ctx)
	}
	if err != nil {
		_ = p.close()
		if errors.Is(err, ErrMissing) {
			return nil, fmt.Errorf("%w at %s", err, p.address)
		}
		return nil, fmt.Errorf("opening the ledger at %s: %w", p.address, err)
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.stopping.Go(func() { p.monitorHealth(ctx) })
	return p, nil
}

// connectionPool is a pool with the statement that begins each of its transactions.
type connectionPool struct {
	*pgxpool.Pool
	setupStatement string
}

func newPool(config *pgxpool.Config, size int32, setupStatement string) *connectionPool {
	config = config.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = size, 0, 0
	pool, _ := pgxpool.NewWithConfig(context.Background(), config) // fails only for a size below 1
	return &connectionPool{pool, setupStatement}
}

func sqlState(err error) string {
	if rejection, ok := errors.AsType[*pgconn.PgError](err); ok {
		return rejection.Code
	}
	return ""
}

func (p *postgres) close() error {
	p.stop()
	p.stopping.Wait()
	p.leave()
	for _, pool := range []*connectionPool{p.readers, p.writer, p.heartbeatPool} {
		pool.Close()
	}
	return nil
}

func (p *postgres) read() session { return p.newPipeline(p.health.Load().ctx, p.readers) }

func (p *postgres) snapshot(ctx context.Context) (session, error) {
	s := p.newPipeline(p.health.Load().ctx, p.readers)
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithCancel(s.ctx)
	unwatch := context.AfterFunc(ctx, cancel)
	s.cleanUp = func() { unwatch(); cancel() }
	return s, s.begin(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
}

// begin needs READ COMMITTED, under which each statement after the lock sees all that the last holder wrote.
func (p *postgres) begin() (session, error) {
	s := p.newPipeline(p.health.Load().ctx, p.writer)
	s.writes = true
	return s, cmp.Or(s.begin(`BEGIN ISOLATION LEVEL READ COMMITTED`), s.execute(takeWriteLock, nil, nil))
}

// truncateWAL leaves that to PostgreSQL's vacuum and its recycling of the write-ahead log.
func (*postgres) truncateWAL(context.Context) error { return nil }
