package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

var (
	// ErrRevoked refuses a call whose connection ended after it was authenticated.
	ErrRevoked = errors.New("the connection has ended")
	// ErrNeedsApproval refuses a call that could be admitted but for its approvals.
	ErrNeedsApproval = errors.New("the call needs approval")
	// ErrSettled refuses to end a call that something else has ended.
	ErrSettled = errors.New("the call is already settled")

	errDedupKeyInUse = errors.New("another call has this id or idempotency key")
	errNotFinal      = errors.New("a call cannot end in this state")
)

// ConflictError refuses a call that was judged on a ledger which has since changed. It must be judged again.
type ConflictError struct{}

func (*ConflictError) Error() string { return "the ledger changed while the call was judged" }

// Admission is a call that policy allows, with all that it was judged on.
type Admission struct {
	CallID, Org, Caller, Connection, Tool string

	Access     Access
	Version    int64  // of the person; 0 for a key
	BillingKey string // a key whose budgets a person's call also spends
	DedupKeys  DedupKeys
	PriorCalls PriorCalls
	Person     string   // who answers for the call
	History    *History // if policy read it

	Charges       []Charge
	Credits       money.Decimal
	Location      *time.Location // of the organisation's days and months
	NeedsApproval bool
	Grant         *Grant // the approval that it uses up

	Pending []byte // nil for a read
	Intent  audit.Record
}

// Admit is the one place where a call becomes allowed. In one transaction it rechecks the connection and the
// earlier calls, holds the budgets and credits, claims the write and records the intent. Finish must follow it.
//
// It refuses with ErrRevoked, ErrWritesSuspended, *Stale, *OverBudget, *InsufficientCredits, ErrNeedsApproval or ErrNotPending, and then holds nothing.
func (l *Ledger) Admit(a Admission) (err error) {
	if a.Charges, err = mergeCharges(a.Charges); err != nil {
		return err
	}
	a.Location = cmp.Or(a.Location, time.UTC)
	intent := a.Intent.Draft()
	inFlight := &inFlightCall{admission: &a, epoch: l.store.currentEpoch(), confirmedAt: time.Now()}
	if _, taken := l.replica.inFlight.LoadOrStore(a.CallID, inFlight); taken {
		return errDedupKeyInUse
	}
	var stored bool
	err = l.writeWithPrefetch(a.reads, func(tx *transaction) error {
		if err := l.checkWritesAllowed(tx, &a); err != nil {
			return err
		}
		rejection := tx.admit(a, intent, l.replica.id)
		stored = rejection == nil
		return rejection
	})
	if err == nil {
		if a.Pending != nil {
			l.writesAllowed.Store(true)
		}
		l.replica.unsent.Remove(a.CallID) // an approved call is tried again under its id
		return nil
	}
	if stored {
		l.replica.unsent.Add(a.CallID, true)
	}
	l.replica.inFlight.Delete(a.CallID)
	return err
}

func (tx *transaction) admit(a Admission, intent *audit.Draft, server string) error {
	now := tx.getAuthState(a.Connection, a.Org)
	if !tx.now.Before(now.ends) || a.BillingKey != "" && !tx.now.Before(tx.getAuthState(a.BillingKey, a.Org).ends) {
		return ErrRevoked
	}
	if now.version != a.Version || now.access != a.Access || !tx.priorCallsUnchanged(a.DedupKeys, &a.PriorCalls) || tx.isHistoryStale(a.History) {
		return &ConflictError{}
	}
	if err := tx.checkGrant(a.CallID, a.Grant); err != nil {
		return err
	}
	// The database would refuse it too, but by failing every call in this commit.
	if a.PriorCalls.SameKey.ID != "" {
		return errDedupKeyInUse
	}
	plan, rejection := tx.planReservations(a)
	if rejection == nil && a.NeedsApproval {
		rejection = ErrNeedsApproval
	}
	if rejection != nil {
		return rejection
	}
	timestamp := toMicros(tx.now)
	tx.execOnCall(a.CallID, a.DedupKeys, `INSERT INTO calls (id, org, caller, caller_name, person, tool, state, server, retry_key, digest, resource, admitted_at, changed_at, holds, pending, message)
			VALUES (?, ?, ?, ?, ?, ?, 'sending', ?, ?, ?, ?, ?, ?, ?, ?, '')`, a.CallID, a.Org, a.Caller, a.Intent.CallerName, a.Person, a.Tool, server,
		orNull(a.DedupKeys.IdempotencyKey), orNull(a.DedupKeys.Digest), orNull(a.DedupKeys.Resource), timestamp, timestamp, tx.reserve(a, plan), orNull(a.Pending))
	if a.PriorCalls.SameResource.ID != "" {
		tx.keepOldWrite(a.DedupKeys.Resource)
	}
	tx.useApprovals(a)
	tx.append(intent)
	return nil
}

type authState struct {
	version int64
	ends    time.Time // zero if the connection has ended
	access  Access
}

// getAuthState reads them once for a run of admissions and endings, none of which changes any.
func (tx *transaction) getAuthState(connection, org string) authState {
	key := [2]string{connection, org}
	existing, ok := tx.authStates[key]
	if !ok {
		existing.version, existing.ends = tx.getCredentialState(connection)
		existing.access = tx.getAccess(org)
		tx.authStates[key] = existing
	}
	return existing
}

// reads is what most admissions read.
func (a *Admission) reads(q *query) {
	q.getCredentialState(a.Connection)
	q.getCredentialState(a.BillingKey)
	q.getAccess(a.Org)
	q.priorCallsUnchanged(a.DedupKeys, &a.PriorCalls)
	q.isHistoryStale(a.History)
	q.hasPendingApprovals(a.Caller)
	for _, budgetCharge := range a.Charges {
		q.getTotals(a.Org, budgetCharge.Budget)
		q.getDayAt(account{a.Org, budgetCharge.Budget}, math.MaxInt64)
	}
}

// getCredentialState is the version of a person's rights, and when their connection, or a key, ends. That is zero if it was ended.
func (q *query) getCredentialState(connection string) (version int64, ends time.Time) {
	if connection != "" {
		q.row(`SELECT 0, coalesce(nullif(expires_at, 0), ?2) FROM keys WHERE id = ?1 AND revoked_at = 0
			UNION ALL SELECT version, expires_at FROM connections JOIN people ON people.id = person
			WHERE connections.id = ?1 AND revoked_at = 0 AND disabled_at = 0`, args(connection, math.MaxInt64), &version, timeScanner{&ends})
	}
	return version, ends
}

// CallOutcome is what became of an admitted call.
type CallOutcome struct {
	CallID    string
	State     State
	Unchanged bool   // done, but the ERP already had it, so nothing is charged
	Created   []byte // the resource that the result names
	Reply     []byte
	Message   string
	Record    audit.Record
}

// Settle ends an unknown or partial write, once the ERP or an administrator has told its fate.
func (l *Ledger) Settle(callOutcome CallOutcome) error { return l.end(callOutcome, Unknown, Partial) }

func (e *CallOutcome) validate() error {
	if !slices.Contains([]State{Done, Rejected, NotSent, Partial, Unknown}, e.State) {
		return fmt.Errorf("%w: %q", errNotFinal, e.State)
	}
	return nil
}

// end returns ErrSettled unless the call's state is among from.
func (l *Ledger) end(e CallOutcome, from ...State) error {
	if err := e.validate(); err != nil {
		return err
	}
	record := e.Record.Draft()
	return l.writeWithPrefetch(func(q *query) { q.findCallToEnd(e.CallID) }, func(tx *transaction) error {
		call := tx.findCallToEnd(e.CallID)
		if !slices.Contains(from, call.State) {
			return ErrSettled
		}
		if call.server == l.replica.id && l.findInFlight(call.ID) == nil {
			call.server = ""
		}
		tx.endCall(call, e)
		tx.append(record)
		return nil
	})
}

func (q *query) findCallToEnd(id string) (call Call) {
	q.row(`SELECT id, org, state, server, admitted_at, holds FROM calls WHERE id = ?`, args(id),
		&call.ID, &call.Org, &call.State, &call.server, timeScanner{&call.Admitted}, &call.holds)
	return call
}

// endCall applies e to a call that is charged. It also stores call.server, which is empty once the sender has finished.
func (tx *transaction) endCall(call Call, e CallOutcome) {
	wroteNothing := e.State == Rejected || e.State == NotSent
	if wroteNothing || e.State == Done && e.Unchanged {
		tx.release(call)
	}
	if wroteNothing {
		tx.execOnCall(call.ID, DedupKeys{}, `UPDATE calls SET retry_key = NULL, digest = NULL WHERE id = ?`, call.ID)
	}
	if e.State == Done || wroteNothing {
		call.holds = nil
	}
	tx.execOnCall(call.ID, DedupKeys{}, `UPDATE calls SET state = ?, server = ?, changed_at = ?, holds = ?, pending = CASE WHEN ? THEN pending END, reply = ?, message = ?, created = coalesce(?, created) WHERE id = ?`,
		string(e.State), call.server, toMicros(tx.now), orNull(call.holds), e.State == Unknown, orNull(e.Reply), e.Message, orNull(e.Created), call.ID)
}
