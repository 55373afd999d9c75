package ledger

import (
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Every setting is local to one transaction. Behind a transaction-mode pooler, a session setting would be lost, and would leak to other clients.
const (
	// Every query is written for an index and nested loops. A plan made from the statistics of a small table would scan it long after it has grown.
	plannerSettings = `set_config('enable_seqscan', 'off', TRUE), set_config('enable_hashjoin', 'off', TRUE), set_config('enable_mergejoin', 'off', TRUE),
		set_config('jit', 'off', TRUE), set_config('plan_cache_mode', 'force_generic_plan', TRUE)`
	durableCommit = `CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', TRUE) END`
	// A replica that is paused or partitioned while it holds the write lock must not block the others for long.
	writerSettings = plannerSettings + `, ` + durableCommit + `, set_config('idle_in_transaction_session_timeout', '5s', TRUE),
		set_config('tcp_user_timeout', '5s', TRUE), set_config('lock_timeout', '10s', TRUE)`
	// A slow disk must not delay the heartbeat.
	heartbeatSettings = `set_config('synchronous_commit', 'off', TRUE)`
)

// errStandby fails a server's reads too, since a standby may not have the latest revocation.
var errStandby = errors.New("the database server is a standby")

// buildSetupStatement returns the first statement of a transaction. It applies settings and, unless it is empty, searchPath.
// Its first column is true on a standby.
func buildSetupStatement(settings, searchPath string) string {
	text := `SELECT pg_is_in_recovery(), ` + settings
	if searchPath == "" {
		return text
	}
	return text + `, set_config('search_path', E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(searchPath) + `', TRUE)`
}

// checkPrimary handles the result of a setup statement. A command may read from a standby.
func (p *postgres) checkPrimary(rows pgx.Rows) error {
	if p.server.Load() != nil && rows.Next() && rows.RawValues()[0][0] != 0 {
		return errStandby
	}
	return nil
}

func isReadOnlyError(err error) bool {
	const readOnlyTransaction = "25006"
	return errors.Is(err, errStandby) || sqlState(err) == readOnlyTransaction
}
