package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"
)

// prepare creates or migrates the schema, if it is not current.
func (p *postgres) prepare(ctx context.Context, create bool, searchPath string) error {
	var stored int64
	q := &query{session: p.newPipeline(ctx, p.readers)}
	q.row(selectVersion, nil, &stored)
	const undefinedTable = "42P01"
	if err := q.end(q.err); err != nil && sqlState(err) != undefinedTable {
		return err
	}
	if stored >= p.version {
		return checkVersion(stored, p.version)
	}
	p.created = stored == 0
	if p.created && !create {
		return ErrMissing
	}
	config := p.readers.Config().ConnConfig
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // no named prepared statements
	db := stdlib.OpenDB(*config)
	defer db.Close()
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	if err := p.migrate(ctx, tx, searchPath); err != nil {
		_ = tx.Rollback() // closing db also ends the transaction
		return err
	}
	return tx.Commit()
}

// migrate applies the missing migrations in tx, under the write lock, so that replicas which start together take turns.
// goose's provider would use several transactions, which neither the lock nor search_path could span.
func (p *postgres) migrate(ctx context.Context, tx *sql.Tx, searchPath string) error {
	if _, err := tx.ExecContext(ctx, buildSetupStatement(durableCommit, searchPath)+"; "+takeWriteLock); err != nil {
		return err
	}
	var encoding string
	var hasVersionTable bool
	const inspect = `SELECT current_setting('server_encoding'), to_regclass('goose_db_version') IS NOT NULL`
	if err := tx.QueryRowContext(ctx, inspect).Scan(&encoding, &hasVersionTable); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s; create one with ENCODING 'UTF8'", encoding)
	}
	versions, err := database.NewStore(postgresDialect.name, goose.DefaultTablename)
	if err != nil {
		return err
	}
	if !hasVersionTable {
		if err := errors.Join(versions.CreateVersionTable(ctx, tx), versions.Insert(ctx, tx, database.InsertRequest{Version: 0})); err != nil {
			return err
		}
	}
	stored, err := versions.GetLatestVersion(ctx, tx)
	if err != nil {
		return err
	}
	steps, _ := postgresDialect.listMigrations()
	slices.SortFunc(steps, func(a, b *goose.Migration) int { return cmp.Compare(a.Version, b.Version) })
	for _, step := range steps {
		if step.Version <= stored {
			continue
		}
		if err := step.UpFnContext(ctx, tx); err != nil {
			return fmt.Errorf("migration %d: %w", step.Version, err)
		}
		if err := versions.Insert(ctx, tx, database.InsertRequest{Version: step.Version}); err != nil {
			return err
		}
	}
	return checkVersion(stored, p.version)
}
