package ledger

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	statementCacheKey     = "countersign.statements"
	maxPreparedStatements = 512
)

// statementCache maps SQL text to the name of its prepared statement on one connection. It is nil behind a pooler.
type statementCache map[string]string

// enableStatementCache gives conn a statementCache if it is connected directly to PostgreSQL, that is, if the PID of its
// BackendKeyData is the backend's. PgBouncer generates its own BackendKeyData.
func enableStatementCache(ctx context.Context, conn *pgx.Conn, searchPath string) error {
	var backendPID int64
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&backendPID); err != nil {
		return err
	}
	if backendPID != int64(conn.PgConn().PID()) {
		return nil
	}
	if searchPath != "" {
		// A statement is prepared before the setup statement of its transaction runs.
		if _, err := conn.Exec(ctx, `SELECT set_config('search_path', $1, FALSE)`, pgx.QueryExecModeExec, searchPath); err != nil {
			return err
		}
	}
	conn.PgConn().CustomData()[statementCacheKey] = statementCache{}
	return nil
}

// prepareStatement returns the name of the prepared statement for text, or "" if conn has no cache or its cache is full.
func prepareStatement(ctx context.Context, conn *pgconn.PgConn, text string) (string, error) {
	cache, _ := conn.CustomData()[statementCacheKey].(statementCache)
	if name := cache[text]; name != "" || cache == nil || len(cache) >= maxPreparedStatements {
		return name, nil
	}
	name := "countersign_" + strconv.Itoa(len(cache))
	if _, err := conn.Prepare(ctx, name, text, nil); err != nil {
		return "", err
	}
	cache[text] = name
	return name, nil
}
