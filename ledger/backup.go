package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/keyfile"
)

// A backup of either store is a SQLite ledger with one more table, so a newer program can migrate it like any other.
const createBackupKeys = `CREATE TABLE backup_keys (name TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT`

var errNotEmpty = errors.New("it already holds a ledger, which is never overwritten")

// Backup writes the ledger as it is at one moment, with its keys, to a new file. Calls go on meanwhile.
func (l *Ledger) Backup(ctx context.Context, actor, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; give the backup a new name", path)
	}
	if err := l.checkKey(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(path), ".backup")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	backup, err := open(ctx, dir, "", true)
	if err != nil {
		return err
	}
	err = backup.write(func(tx *transaction) error {
		tx.fail(l.snapshot(ctx, func(q *query) { copyRows(ctx, tx.listTables(), q, tx) }))
		keys, err := keyfile.ReadAll(l.dir)
		tx.fail(err)
		tx.exec(createBackupKeys)
		for name, text := range keys {
			tx.exec(`INSERT INTO backup_keys VALUES (?, ?)`, name, text)
		}
		tx.exec(`INSERT INTO restored VALUES (?)`, toMicros(tx.now))
		return nil
	})
	if err = errors.Join(err, backup.Close()); err == nil {
		err = keyfile.Rename(backup.Path, path)
	}
	if err != nil {
		return err
	}
	if err := l.write(func(tx *transaction) error { tx.recordAdmin(actor, "", "ledger.backup", nil); return nil }); err != nil {
		return fmt.Errorf("the backup is whole, but the audit log has no record of it: %w", err)
	}
	return nil
}

// Restore fills an empty ledger and the keys in dataDir from the backup at path. The ledger then awaits Reopen,
// with its keys and all writes suspended.
func Restore(ctx context.Context, actor, path, dataDir, database string) error {
	_, _, err := RestoreWithExport(ctx, actor, path, dataDir, database, nil)
	return err
}

// RestoreWithExport is Restore that also applies export, unless that is nil. It then suspends only what the export cannot rebuild.
// It returns the time of the backup. If it fails, the ledger stays empty.
func RestoreWithExport(ctx context.Context, actor, path, dataDir, database string, export *AuditExport) (backedUp time.Time, report *ExportReport, err error) {
	if err := cmp.Or(checkStoreType(dataDir, database), os.MkdirAll(dataDir, 0o700)); err != nil {
		return backedUp, nil, err
	}
	dir, err := os.MkdirTemp(dataDir, ".restore")
	if err != nil {
		return backedUp, nil, err
	}
	defer os.RemoveAll(dir)
	backup, keys, err := openBackup(ctx, path, dir)
	if err != nil {
		return backedUp, nil, fmt.Errorf("%s cannot be read as a file that `countersign backup` wrote: %w", path, err)
	}
	defer backup.Close()
	if export != nil {
		if report, err = importExport(ctx, actor, backup, keys, dataDir, export); err != nil {
			return backedUp, nil, fmt.Errorf("the audit export cannot be applied, and nothing was restored: %w", err)
		}
	}
	err = copyLedger(ctx, backup, dataDir, database, func(tx *transaction) {
		backedUp = tx.getBackupTime()
		tx.finishRestore(actor, report, dataDir, keys)
	})
	return backedUp, report, err
}

// finishRestore turns a backup's rows into a restored ledger, and writes keys to dataDir. report is nil if no export was applied.
func (tx *transaction) finishRestore(actor string, report *ExportReport, dataDir string, keys map[string]string) {
	tx.revokeRenewableState()
	change := map[string]string{"backed_up": tx.getBackupTime().Format(time.RFC3339)}
	if report == nil {
		tx.suspendKeys()
		tx.suspendWrites()
	} else {
		change["export_reaches"] = report.LastRecordTime.Format(time.RFC3339)
	}
	suspension := tx.readSuspension()
	change["keys_suspended"] = strconv.FormatBool(suspension.KeyCount > 0)
	change["writes_suspended"] = strconv.FormatBool(suspension.Writes)
	tx.recordAdmin(actor, "", "ledger.restore", change)
	if tx.err == nil {
		tx.fail(keyfile.WriteAll(dataDir, keys))
	}
}

// restoreIfCopiedBackup restores a SQLite ledger in place if its file is a backup that was copied into data_dir.
// Such a file would otherwise keep its sessions, keys and pending approvals.
func (l *Ledger) restoreIfCopiedBackup() error {
	isBackup := func(q *query) bool {
		return q.row(`SELECT 1 FROM sqlite_schema, restored WHERE name = 'backup_keys'`, nil, new(int))
	}
	if _, isSQLite := l.store.(*sqlite); !isSQLite {
		return nil
	}
	if copied, err := find(l, func(q *query) (bool, error) { return isBackup(q), nil }); err != nil || !copied {
		return err
	}
	return l.write(func(tx *transaction) error {
		if isBackup(&tx.query) { // unless another process came first
			keys := tx.readBackupKeys()
			tx.exec(`DROP TABLE backup_keys`)
			tx.finishRestore("proxy", nil, l.dir, keys)
		}
		return nil
	})
}

func (q *query) readBackupKeys() map[string]string {
	keys := map[string]string{}
	var name, text string
	for range q.rows(`SELECT name, text FROM backup_keys`, nil, &name, &text) {
		keys[name] = text
	}
	return keys
}

// openBackup works on a copy in dir, since opening may migrate it.
func openBackup(ctx context.Context, path, dir string) (backup *Ledger, keys map[string]string, err error) {
	original, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer original.Close()
	file, err := os.Create(filepath.Join(dir, sqliteFile))
	if err != nil {
		return nil, nil, err
	}
	_, err = io.Copy(file, original)
	if errors.Join(err, file.Close()) != nil {
		return nil, nil, cmp.Or(err, io.ErrShortWrite)
	}
	if backup, err = open(ctx, dir, "", false); err != nil {
		return nil, nil, cmp.Or(errors.Unwrap(err), err) // without the copy's path
	}
	err = backup.read(func(q *query) { keys = q.readBackupKeys() })
	if err != nil {
		return nil, nil, errors.Join(err, backup.Close())
	}
	return backup, keys, nil
}

// revokeRenewableState ends all that people can get again by themselves. Any of it may have been revoked or used up since the backup.
func (tx *transaction) revokeRenewableState() {
	tx.exec(`DELETE FROM tokens`)
	tx.exec(`UPDATE connections SET revoked_at = ? WHERE revoked_at = 0`, toMicros(tx.now))
	// A provider takes the second use of a refresh token for theft.
	tx.exec(`UPDATE people SET secret = NULL, checked_at = 0 WHERE issuer != ''`)
	for _, a := range tx.listApprovals(tx.now, `WHERE state = 'pending'`) {
		tx.closeApproval(a, Withdrawn, "proxy", "", "The proxy was restored from a backup. This call may have been made since, so look before asking again.")
	}
}

// Move takes the SQLite ledger in dataDir to an empty PostgreSQL database. It returns the file's new name, under which nothing opens it.
func Move(ctx context.Context, actor, dataDir, database string) (retired string, err error) {
	source, err := open(ctx, dataDir, "", false)
	if err != nil {
		return "", err
	}
	defer source.Close()
	if _, now := source.GetServingStatus(); now {
		return "", fmt.Errorf("a server is running on %s; stop it first", source.Path)
	}
	if err := source.restoreIfCopiedBackup(); err != nil {
		return "", err
	}
	// The source's write lock keeps out any change that the copy would miss.
	err = source.write(func(*transaction) error {
		return copyLedger(ctx, source, dataDir, database, func(tx *transaction) { tx.recordAdmin(actor, "", "ledger.move", nil) })
	})
	if err = errors.Join(err, source.Close()); err != nil {
		return "", err
	}
	retired = source.Path + ".moved"
	return retired, keyfile.Rename(source.Path, retired)
}

// copyLedger copies a SQLite ledger into an empty one and finishes it, all in one transaction.
func copyLedger(ctx context.Context, source *Ledger, dataDir, database string, finish func(*transaction)) error {
	target, err := open(ctx, dataDir, database, true)
	if err != nil {
		return err
	}
	defer target.Close()
	err = target.write(func(tx *transaction) error {
		if tx.getLogSize() > 0 {
			return errNotEmpty
		}
		tx.fail(source.snapshot(ctx, func(q *query) { copyRows(ctx, q.listTables(), q, tx) }))
		if database != "" {
			tx.exec(postgresRenumbering)
		}
		finish(tx)
		return nil
	})
	if err != nil {
		return fmt.Errorf("filling %s: %w", target.Path, err)
	}
	target.markDir(database)
	return nil
}

type table struct {
	name    string
	columns int
}

// listTables lists those of a SQLite ledger that a copy needs. Triggers make the stamps.
func (q *query) listTables() (items []table) {
	var t table
	for range q.rows(`SELECT name, ncol FROM pragma_table_list WHERE schema = 'main' AND name NOT LIKE 'sqlite%'
		AND name NOT IN ('goose_db_version', 'backup_keys', 'stamps', 'leases', 'probe')`, nil, &t.name, &t.columns) {
		items = append(items, t)
	}
	return items
}

func copyRows(ctx context.Context, tables []table, from *query, to *transaction) {
	for _, t := range tables {
		values, dest := make([]any, t.columns), make([]any, t.columns)
		for i := range values {
			dest[i] = &values[i]
		}
		insert := `INSERT INTO "` + t.name + `" VALUES (?` + strings.Repeat(", ?", t.columns-1) + `)`
		for range from.rows(`SELECT * FROM "`+t.name+`"`, nil, dest...) {
			for i, value := range values {
				// SQLite keeps a BOOLEAN as a number. Both stores read text as the column's own type.
				if number, ok := value.(int64); ok {
					values[i] = strconv.FormatInt(number, 10)
				}
			}
			to.exec(insert, values...)
			from.fail(cmp.Or(to.err, ctx.Err()))
		}
	}
}

func (q *query) getBackupTime() (timestamp time.Time) {
	q.row(`SELECT min(backed_up_at) FROM restored`, nil, timeScanner{&timestamp})
	return timestamp
}

// AwaitsReopening gives the time of the backup that the ledger was restored from, until it has been reopened.
func (l *Ledger) AwaitsReopening() (backedUp time.Time, err error) {
	// Only an empty ledger is restored into, so one that was seen with records, and then open, stays so.
	if !l.reopened.Load() {
		var records int64
		err = l.read(func(q *query) { records, backedUp = q.getLogSize(), q.getBackupTime() })
		l.reopened.Store(err == nil && records > 0 && backedUp.IsZero())
	}
	return backedUp, err
}
