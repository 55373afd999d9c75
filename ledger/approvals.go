package ledger

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/audit"
)

// ApprovalState is what has become of a request for approval.
type ApprovalState string

// A request is pending until its call is admitted, which uses it up, or it ends in another way.
const (
	Pending   ApprovalState = "pending"
	Used      ApprovalState = "used"
	Declined  ApprovalState = "declined"
	Withdrawn ApprovalState = "withdrawn"
	Expired   ApprovalState = "expired"
	Refused   ApprovalState = "refused" // it was approved, but its call no longer passed
)

var (
	// ErrTooManyPending refuses a caller's request while it has its fill of them.
	ErrTooManyPending = errors.New("too many requests are pending")
	// ErrNotPending reports that a request has ended, or has changed since it was seen.
	ErrNotPending = errors.New("the request has ended or changed")
)

// Approval is a call that waits for people, or did.
type Approval struct {
	ID, Org, Caller, CallerName, Tool string
	Digest, Write                     []byte
	State                             ApprovalState
	Version                           int64
	Basis, Request                    []byte
	Created, Expires, Closed          time.Time
	ClosedBy, Reason, Message         string
	Collected                         bool
	Notified                          []string // of its present version
	Signatures                        []Signature
}

// Signature is one person's approval of a request's present version.
type Signature struct {
	Person string
	At     time.Time
}

// Grant is a request that has all its signatures, as Admit must still find it.
type Grant struct {
	Version         int64
	Signers         []Person // whose rights were judged
	BudgetOverrides []Budget // the budgets that they let the call pass
}

const selectApproval = `SELECT id, org, caller, caller_name, tool, digest, write, state, version, basis, request,
	created_at, expires_at, closed_at, closed_by, reason, message, collected, told FROM approvals `

func (q *query) listApprovals(now time.Time, where string, values ...any) (items []Approval) {
	var a Approval
	for range q.rows(selectApproval+where, values, &a.ID, &a.Org, &a.Caller, &a.CallerName, &a.Tool, &a.Digest, &a.Write, &a.State, &a.Version,
		&a.Basis, &a.Request, timeScanner{&a.Created}, timeScanner{&a.Expires}, timeScanner{&a.Closed}, &a.ClosedBy, &a.Reason, &a.Message, &a.Collected, wordsScanner{&a.Notified}) {
		if a.State == Pending && !now.Before(a.Expires) {
			a.State, a.Closed = Expired, a.Expires
		}
		items, a = append(items, a), Approval{}
	}
	for i := range items {
		var signature Signature
		for range q.rows(`SELECT person, signed_at FROM signatures WHERE approval = ? ORDER BY signed_at`, args(items[i].ID), &signature.Person, timeScanner{&signature.At}) {
			items[i].Signatures = append(items[i].Signatures, signature)
		}
	}
	return items
}

func (q *query) getApproval(now time.Time, where string, values ...any) (Approval, error) {
	if found := q.listApprovals(now, where, values...); found != nil {
		return found[0], nil
	}
	return Approval{}, ErrNotFound
}

const latestByDigest = `WHERE digest = ? ORDER BY seq DESC LIMIT 1`

// GetApproval finds a request by its call's id.
func (l *Ledger) GetApproval(id string) (Approval, error) {
	return find(l, func(q *query) (Approval, error) { return q.getApproval(l.now(), `WHERE id = ?`, id) })
}

// GetLatestApproval finds the last time that a caller asked for the same.
func (l *Ledger) GetLatestApproval(digest []byte) (Approval, error) {
	return find(l, func(q *query) (Approval, error) { return q.getApproval(l.now(), latestByDigest, digest) })
}

func (l *Ledger) listApprovals(where string, values ...any) ([]Approval, error) {
	return find(l, func(q *query) ([]Approval, error) { return q.listApprovals(l.now(), where, values...), nil })
}

const stillPending = `INDEXED BY approvals_pending WHERE state = 'pending' AND expires_at > ? `

// ListPendingApprovals lists the requests of an organisation, or of all if org is empty, oldest first.
func (l *Ledger) ListPendingApprovals(org string) ([]Approval, error) {
	return l.listApprovals(stillPending+`AND ? IN (org, '') ORDER BY id`, toMicros(l.now()), org)
}

// ListSignedApprovals lists the pending requests that someone has signed.
func (l *Ledger) ListSignedApprovals() ([]Approval, error) {
	return l.listApprovals(stillPending+`AND EXISTS (SELECT 1 FROM signatures WHERE approval = id) ORDER BY id`, toMicros(l.now()))
}

// AllDestinations is noted as told once no destination is left.
const AllDestinations = "*"

// ListUnnotifiedApprovals lists the pending requests of which someone may not have had a notice.
func (l *Ledger) ListUnnotifiedApprovals() ([]Approval, error) {
	return l.listApprovals(stillPending+`AND told NOT LIKE '%*' ORDER BY id`, toMicros(l.now()))
}

// MarkNotified records that a destination has had a notice of the version that was seen.
func (l *Ledger) MarkNotified(observed Approval, destination string) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`UPDATE approvals SET told = told || ' ' || ? WHERE id = ? AND version = ?`, destination, observed.ID, observed.Version)
		return nil
	})
}

// ListEndedApprovals lists an organisation's requests that ended last.
func (l *Ledger) ListEndedApprovals(org string, limit int) ([]Approval, error) {
	return l.listApprovals(`WHERE org = ? AND state != 'pending' ORDER BY closed_at DESC LIMIT ?`, org, limit)
}

func (tx *transaction) recordApproval(a Approval, actor, action string, details map[string]any) {
	tx.append(audit.Record{
		Time: tx.now, Kind: audit.Admin, CallID: a.ID, Org: a.Org, Caller: actor, Tool: a.Tool, Action: "approval." + action, Details: details,
		Change: map[string]string{"version": strconv.FormatInt(a.Version, 10), "basis": hex.EncodeToString(a.Basis)},
	}.Draft())
}

// RequestApproval returns the caller's pending request for the same, or else stores this one.
func (l *Ledger) RequestApproval(requestedValue Approval, maxPendingCount int) (a Approval, err error) {
	err = l.write(func(tx *transaction) error {
		a, _ = tx.getApproval(tx.now, latestByDigest, requestedValue.Digest)
		if a.State == Pending {
			return nil
		}
		var pending int
		tx.row(`SELECT count(*) FROM approvals `+stillPending+`AND caller = ?`, args(toMicros(tx.now), requestedValue.Caller), &pending)
		if pending >= maxPendingCount {
			return ErrTooManyPending
		}
		a = requestedValue
		a.State, a.Version, a.Created = Pending, 1, tx.now
		tx.exec(`INSERT INTO approvals (id, org, caller, caller_name, tool, digest, write, state, version, basis, request,
			created_at, expires_at, closed_at, closed_by, reason, message, collected, told) VALUES (?, ?, ?, ?, ?, ?, ?, 'pending', 1, ?, ?, ?, ?, 0, '', '', '', FALSE, '')`,
			a.ID, a.Org, a.Caller, a.CallerName, a.Tool, a.Digest, orNull(a.Write), a.Basis, a.Request, toMicros(tx.now), toMicros(a.Expires))
		tx.recordApproval(a, a.Caller, "ask", nil)
		return nil
	})
	return a, err
}

// getPendingApproval is a request that is still as it was seen.
func (tx *transaction) getPendingApproval(id string, version int64) (Approval, error) {
	a, _ := tx.getApproval(tx.now, `WHERE id = ?`, id)
	if a.State != Pending || a.Version != version {
		return a, ErrNotPending
	}
	return a, nil
}

// ReviseApproval replaces what there is to approve. If its basis is another, the signatures so far no longer count.
func (l *Ledger) ReviseApproval(observed Approval, basis, request []byte) error {
	return l.write(func(tx *transaction) error {
		a, ended := tx.getPendingApproval(observed.ID, observed.Version)
		if ended != nil {
			return ended
		}
		if !bytes.Equal(a.Basis, basis) {
			a.Version, a.Basis = a.Version+1, basis
			tx.exec(`DELETE FROM signatures WHERE approval = ?`, a.ID)
			tx.exec(`UPDATE approvals SET told = '' WHERE id = ?`, a.ID)
			tx.recordApproval(a, a.Caller, "revise", nil)
		}
		tx.exec(`UPDATE approvals SET version = ?, basis = ?, request = ? WHERE id = ?`, a.Version, basis, request, a.ID)
		return nil
	})
}

// Sign adds a person's signature to the version that they saw. Signing again changes nothing.
func (l *Ledger) Sign(id string, version int64, signer Person) error {
	return l.write(func(tx *transaction) error {
		a, ended := tx.getPendingApproval(id, version)
		if ended != nil {
			return ended
		}
		if tx.row(`INSERT INTO signatures VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1`, args(id, signer.ID, toMicros(tx.now)), new(int)) {
			tx.recordApproval(a, signer.ID, "sign", map[string]any{"email": signer.Email, "name": signer.Name})
		}
		return nil
	})
}

// CloseApproval ends a pending request without its call. reason and message are what its caller will be told.
func (l *Ledger) CloseApproval(observed Approval, state ApprovalState, actor, reason, message string) error {
	return l.write(func(tx *transaction) error {
		a, ended := tx.getPendingApproval(observed.ID, observed.Version)
		if ended == nil {
			tx.closeApproval(a, state, actor, reason, message)
		}
		return ended
	})
}

// DeclineApproval is CloseApproval for a person's refusal. authorMasks, that person's masks, are recorded with the note.
func (l *Ledger) DeclineApproval(observed Approval, actor, note string, authorMasks []string) error {
	return l.write(func(tx *transaction) error {
		a, ended := tx.getPendingApproval(observed.ID, observed.Version)
		if ended == nil {
			tx.closeApproval(a, Declined, actor, "", note, authorMasks...)
		}
		return ended
	})
}

// ReadDeclinerMasks returns the authorMasks with which a was declined. They are empty if the audit log does not have them.
func (l *Ledger) ReadDeclinerMasks(a Approval) ([]string, error) {
	entries, err := l.ListCallEntries(a.Org, a.ID)
	var details struct {
		AuthorMasks []string `json:"author_masks"`
	}
	for _, entry := range entries {
		if record, _ := entry.Record(); record.Action == "approval."+string(Declined) && entry.Details != nil {
			err = json.Unmarshal(entry.Details, &details)
		}
	}
	return details.AuthorMasks, err
}

func (tx *transaction) closeApproval(a Approval, state ApprovalState, actor, reason, message string, authorMasks ...string) {
	tx.exec(`UPDATE approvals SET state = ?, closed_at = ?, closed_by = ?, reason = ?, message = ? WHERE id = ?`,
		string(state), toMicros(tx.now), actor, reason, message, a.ID)
	details := map[string]any{"message": message}
	if len(authorMasks) > 0 {
		details[audit.AuthorMasksKey] = authorMasks
	}
	tx.recordApproval(a, actor, string(state), details)
}

// ConsumeApproval notes that the caller has been told how a request ended.
func (l *Ledger) ConsumeApproval(id string) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`UPDATE approvals SET collected = TRUE WHERE id = ? AND state != 'pending'`, id)
		return nil
	})
}

// ExpireApprovals records the end of the requests whose time is up. They count as expired even before that.
func (l *Ledger) ExpireApprovals() error {
	const overdue = `INDEXED BY approvals_pending WHERE state = 'pending' AND expires_at <= ? LIMIT 1000`
	if due, err := l.listApprovals(overdue, toMicros(l.now())); due == nil {
		return err
	}
	return l.write(func(tx *transaction) error {
		for _, a := range tx.listApprovals(tx.now, overdue, toMicros(tx.now)) {
			tx.closeApproval(a, Expired, "proxy", "", "")
		}
		return nil
	})
}

// checkGrant makes sure that an approval still stands, with each signer's rights as they were judged.
func (tx *transaction) checkGrant(id string, grant *Grant) error {
	if grant == nil {
		return nil
	}
	_, ended := tx.getPendingApproval(id, grant.Version)
	for _, signer := range grant.Signers {
		if !tx.row(`SELECT 1 FROM people JOIN signatures ON person = id WHERE id = ? AND version = ? AND approval = ?`, args(signer.ID, signer.Version, id), new(int)) {
			return ErrNotPending
		}
	}
	return ended
}

// useApprovals uses up an admitted call's grant. Any other request of its caller for the same write is then moot,
// and must not make that write again.
func (tx *transaction) useApprovals(a Admission) {
	if a.Grant != nil {
		tx.exec(`UPDATE approvals SET state = 'used', closed_at = ? WHERE id = ?`, toMicros(tx.now), a.CallID)
		used, _ := tx.getApproval(tx.now, `WHERE id = ?`, a.CallID)
		tx.recordApproval(used, "proxy", "granted", nil)
	}
	if a.DedupKeys.Digest == nil || tx.noPendingApprovals[a.Caller] {
		return
	}
	if !tx.hasPendingApprovals(a.Caller) {
		tx.noPendingApprovals[a.Caller] = true
		return
	}
	for _, obsolete := range tx.listApprovals(tx.now, `WHERE state = 'pending' AND caller = ? AND write = ?`, a.Caller, a.DedupKeys.Digest) {
		tx.closeApproval(obsolete, Withdrawn, a.Caller, "", "Call "+a.CallID+" made the same write.")
	}
}

// hasPendingApprovals reports whether a caller has any request pending. Most have none, and this question is the same for all their calls.
func (q *query) hasPendingApprovals(caller string) bool {
	return q.row(`SELECT 1 FROM approvals WHERE state = 'pending' AND caller = ? LIMIT 1`, args(caller), new(int))
}
