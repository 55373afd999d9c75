package ledger

import (
	"errors"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

const (
	// ActionLateOutcome is the action of the alert for an outcome that arrives after its call was settled.
	ActionLateOutcome = "call.late_outcome"
	// ActionOutcomeRecorded is the action of the settlement for an outcome that was committed after its caller was told "unknown".
	ActionOutcomeRecorded = "call.recorded"
)

// LateOutcome describes a call that another process settled before its sender finished it.
type LateOutcome struct {
	CallID           string
	Settled, Outcome State
}

// OnLateOutcome registers notify, which is called once a late outcome is committed. It must precede the first Admit.
func (l *Ledger) OnLateOutcome(notify func(LateOutcome)) { l.replica.notifyLate = notify }

// Finish ends a call that this process admitted: it settles, releases or keeps the holds, stores the reply and records
// the outcome. If another process has settled the call, Finish corrects its state, charges and claim, and records an alert.
// If the commit fails, Review retries it for a write, and releases a read.
func (l *Ledger) Finish(callOutcome CallOutcome) error {
	inFlight := l.findInFlight(callOutcome.CallID)
	if inFlight == nil {
		return ErrSettled
	}
	err := l.commitOutcome(callOutcome, inFlight.admission, false)
	if isStoreFailure(err) && inFlight.admission.Pending != nil {
		inFlight.uncommitted.Store(new(callOutcome))
		return err
	}
	l.replica.inFlight.Delete(callOutcome.CallID)
	return err
}

// isStoreFailure reports whether a later attempt may succeed where commitOutcome returned err.
func isStoreFailure(err error) bool {
	return err != nil && !errors.Is(err, ErrSettled) && !errors.Is(err, errBadValue) && !errors.Is(err, errNotFinal)
}

// retryFinish commits the outcome of call, if its Finish failed.
func (l *Ledger) retryFinish(call *inFlightCall) error {
	callOutcome := call.uncommitted.Load()
	if callOutcome == nil {
		return nil
	}
	if err := l.commitOutcome(*callOutcome, call.admission, true); isStoreFailure(err) {
		return err
	}
	l.replica.inFlight.Delete(callOutcome.CallID)
	return nil
}

// commitOutcome returns ErrSettled if this process has already ended the call, as when only the reply to a commit was lost.
func (l *Ledger) commitOutcome(e CallOutcome, a *Admission, isRetry bool) error {
	if err := e.validate(); err != nil {
		return err
	}
	record := e.Record.Draft()
	var late *LateOutcome
	err := l.writeWithPrefetch(func(q *query) { q.findCallToEnd(e.CallID) }, func(tx *transaction) error {
		late = nil
		call := tx.findCallToEnd(e.CallID)
		if call.server != l.replica.id {
			return ErrSettled
		}
		call.server, call.Caller, call.CallerName, call.Tool = "", a.Caller, a.Intent.CallerName, a.Tool
		tx.append(record)
		if !call.State.IsPending() {
			late = &LateOutcome{CallID: call.ID, Settled: call.State, Outcome: e.State}
			tx.correctSettlement(call, e, a)
			alert := l.NewSettlementRecord(call, e.State, ActionLateOutcome)
			alert.Kind, alert.Change = audit.Alert, map[string]string{"was": string(call.State)}
			tx.append(alert.Draft())
			return nil
		}
		tx.endCall(call, e)
		if isRetry {
			tx.append(l.NewSettlementRecord(call, e.State, ActionOutcomeRecorded).Draft())
		}
		return nil
	})
	if err == nil && late != nil && l.replica.notifyLate != nil {
		l.replica.notifyLate(*late)
	}
	return err
}

// correctSettlement replaces the settled state of call with its sender's outcome.
func (tx *transaction) correctSettlement(call Call, e CallOutcome, a *Admission) {
	wasCharged := call.State == Done || call.State == Partial
	if wasCharged && e.State == Unknown { // the sender knows less than whoever found the write
		tx.execOnCall(call.ID, DedupKeys{}, `UPDATE calls SET server = '' WHERE id = ?`, call.ID)
		return
	}
	reservations := reservation{Credits: a.Credits}
	for _, budgetCharge := range a.Charges {
		reservations.Budgets = append(reservations.Budgets, budgetCharge.Budget)
	}
	call.holds = tx.encode(reservations)
	if !wasCharged {
		tx.restoreCharges(call, a)
		tx.restoreDedupKeys(a)
	}
	tx.endCall(call, e)
}

// restoreCharges reverses release. It checks no limit, since the money may already have moved.
func (tx *transaction) restoreCharges(call Call, a *Admission) {
	timestamp := toMicros(call.Admitted)
	for _, budgetCharge := range a.Charges {
		tx.exec(`INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)`, a.Org, budgetCharge.Name, budgetCharge.Unit, timestamp, a.CallID, budgetCharge.Amount)
		aggregate := tx.getBudgetTotals(account{a.Org, budgetCharge.Budget})
		aggregate.add(aggregate.readTotals(&tx.query), timestamp, budgetCharge.Amount)
		tx.uncountDay(call, budgetCharge.Budget, money.Decimal{}.Sub(budgetCharge.Amount))
	}
	if a.Credits.Sign() > 0 {
		tx.setCredits(a.Org, tx.getCredits(a.Org).Sub(a.Credits))
		tx.uncountDay(call, Budget{Unit: creditsUnit}, money.Decimal{}.Sub(a.Credits))
	}
}

// restoreDedupKeys gives a call its digest and recovery data back, and its idempotency key unless a retry has taken that.
func (tx *transaction) restoreDedupKeys(a *Admission) {
	claim := a.DedupKeys
	if claim.IdempotencyKey != nil && tx.getCall(dedupPredicates[0], claim.IdempotencyKey).ID != "" {
		claim.IdempotencyKey = nil
	}
	tx.execOnCall(a.CallID, claim, `UPDATE calls SET retry_key = ?, digest = ?, pending = ? WHERE id = ?`,
		orNull(claim.IdempotencyKey), orNull(claim.Digest), orNull(a.Pending), a.CallID)
}
