package ledger

import (
	"errors"
	"fmt"
	"strconv"
)

var (
	// ErrKeySuspended reports a restored key that may have been revoked since the backup. It matches ErrNotFound.
	ErrKeySuspended = fmt.Errorf("%w: the key is suspended after a restore", ErrNotFound)
	// ErrWritesSuspended refuses a write that may repeat one made since the backup.
	ErrWritesSuspended = errors.New("writes are suspended after a restore")
)

// Suspension is what a restored ledger refuses until an administrator allows it.
type Suspension struct {
	KeyCount int // suspended keys that are not revoked
	Writes   bool
}

// ReopenOptions selects the suspensions that Reopen lifts.
type ReopenOptions struct {
	AllowKeys, AllowWrites bool
}

func (tx *transaction) suspendKeys() {
	tx.exec(`UPDATE keys SET suspended = TRUE WHERE revoked_at = 0`)
}

func (tx *transaction) suspendWrites() {
	tx.exec(`INSERT INTO write_suspension VALUES (1) ON CONFLICT DO NOTHING`)
}

func (tx *transaction) resumeKeys() { tx.exec(`UPDATE keys SET suspended = FALSE WHERE suspended`) }

func (tx *transaction) resumeWrites() { tx.exec(`DELETE FROM write_suspension`) }

func (q *query) areWritesSuspended() bool {
	return q.row(`SELECT 1 FROM write_suspension`, nil, new(int))
}

func (q *query) readSuspension() (suspension Suspension) {
	q.row(`SELECT count(*) FROM keys WHERE suspended AND revoked_at = 0`, nil, &suspension.KeyCount)
	suspension.Writes = q.areWritesSuspended()
	return suspension
}

// ReadSuspension returns the suspensions that are in force.
func (l *Ledger) ReadSuspension() (suspension Suspension, err error) {
	err = l.read(func(q *query) { suspension = q.readSuspension() })
	return suspension, err
}

// checkWritesAllowed returns ErrWritesSuspended if a is a write and writes are suspended.
// Only a restore suspends them, and only an empty ledger is restored into, so after the first
// admitted write (see Admit) this runs no statement.
func (l *Ledger) checkWritesAllowed(tx *transaction, a *Admission) error {
	if a.Pending != nil && !l.writesAllowed.Load() && tx.areWritesSuspended() {
		return ErrWritesSuspended
	}
	return nil
}

// Reopen lets a restored ledger serve and lifts the suspensions that options selects, on behalf of the
// administrator by. Each change gets an audit record. It reports whether the ledger was awaiting reopening.
func (l *Ledger) Reopen(actor string, options ReopenOptions) (waited bool, err error) {
	err = l.write(func(tx *transaction) error {
		waited = !tx.getBackupTime().IsZero()
		if waited {
			tx.exec(`DELETE FROM restored`)
			tx.recordAdmin(actor, "", "ledger.reopen", nil)
		}
		suspension := tx.readSuspension()
		if options.AllowKeys && suspension.KeyCount > 0 {
			tx.resumeKeys()
			tx.recordAdmin(actor, "", "ledger.allow_keys", map[string]string{"key_count": strconv.Itoa(suspension.KeyCount)})
		}
		if options.AllowWrites && suspension.Writes {
			tx.resumeWrites()
			tx.recordAdmin(actor, "", "ledger.allow_writes", nil)
		}
		return nil
	})
	return waited, err
}
