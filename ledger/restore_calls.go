package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

// restoredServer is the server of an imported call. No process has this id, so a call that never ended becomes unknown.
const restoredServer = "restored"

// CallRebuilder derives from audit records what only the adapters and the configuration can tell.
// A record's Details are nil if they were erased. An error means that the call's effects cannot be rebuilt.
type CallRebuilder interface {
	// RebuildAdmission returns the Claim, Pending, Spends, Credits and Location of an intent record's call,
	// or nil if the record admitted nothing.
	RebuildAdmission(ctx context.Context, intent audit.Record) (*Admission, error)
	// RebuildCreated returns Ending.Created for the record that ended call as done or partial.
	RebuildCreated(ctx context.Context, call Call, record audit.Record) ([]byte, error)
}

// applyIntent stores the call, its claim and its holds as Admit did. It checks no limit: the call was admitted.
func (im *importer) applyIntent(ctx context.Context, tx *transaction, record audit.Record) {
	admission, err := im.export.Calls.RebuildAdmission(ctx, record)
	if err == nil && admission != nil {
		admission.Charges, err = mergeCharges(admission.Charges)
	}
	if err != nil {
		im.lostCalls[record.CallID] = err
		return
	}
	if admission == nil {
		return
	}
	a := *admission
	a.CallID, a.Org, a.Tool = record.CallID, record.Org, record.Tool
	if tx.row(`SELECT 1 FROM calls WHERE id = ? OR retry_key = ?`, args(a.CallID, orNull(a.DedupKeys.IdempotencyKey)), new(int)) {
		im.lostCalls[a.CallID] = errDedupKeyInUse
		return
	}
	tx.exec(`INSERT INTO calls (id, org, caller, caller_name, person, tool, state, server, retry_key, digest, resource, admitted_at, changed_at, holds, pending, message)
		VALUES (?, ?, ?, ?, ?, ?, 'sending', ?, ?, ?, ?, ?, ?, ?, ?, '')`, a.CallID, a.Org, record.Caller, record.CallerName, im.findPerson(tx, record.Caller), a.Tool,
		restoredServer, orNull(a.DedupKeys.IdempotencyKey), orNull(a.DedupKeys.Digest), orNull(a.DedupKeys.Resource), toMicros(tx.now), toMicros(tx.now), tx.restoreReservations(a), orNull(a.Pending))
	if a.DedupKeys.Resource != nil {
		tx.keepOldWrite(a.DedupKeys.Resource)
	}
	if a.Pending != nil {
		im.report.WriteCount++
	}
}

// findPerson returns the owner of the key with the id caller, or caller itself if it is not a key.
func (im *importer) findPerson(tx *transaction, caller string) string {
	if owner, isNewKey := im.newKeyOwners[caller]; isNewKey {
		return owner
	}
	person := caller
	tx.row(`SELECT owner FROM keys WHERE id = ?`, args(caller), &person)
	return person
}

// restoreReservations charges a's budgets and credits, and returns the value of calls.holds.
// A record lacks the sources of a budget's name, which masks need. So a budget that the backup does not have is
// enforced at once, but is listed only from its next charge on.
func (tx *transaction) restoreReservations(a Admission) []byte {
	reservations, now := reservation{Credits: a.Credits}, toMicros(tx.now)
	for _, budgetCharge := range a.Charges {
		reservations.Budgets = append(reservations.Budgets, budgetCharge.Budget)
		tx.exec(`INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)`, a.Org, budgetCharge.Name, budgetCharge.Unit, now, a.CallID, budgetCharge.Amount)
		aggregate := tx.getBudgetTotals(account{a.Org, budgetCharge.Budget})
		aggregate.add(aggregate.readTotals(&tx.query), now, budgetCharge.Amount)
		if latest := tx.getDayAt(aggregate.account, math.MaxInt64); latest.Day != "" {
			budgetCharge.BudgetTerms = BudgetTerms{Limits: latest.charged.Limits, Sources: latest.charged.Sources, Configured: latest.charged.Configured}
			tx.countDay(a, budgetCharge)
		}
	}
	if a.Credits.Sign() > 0 {
		tx.setCredits(a.Org, tx.getCredits(a.Org).Sub(a.Credits))
		tx.countDay(a, Charge{Budget: Budget{Unit: creditsUnit}, Amount: a.Credits})
	}
	return tx.encode(reservations)
}

// restoredMessages replace what a caller was told of a failure. A record's message may be unmasked, so it is not used.
var restoredMessages = map[State]string{
	Done:     "",
	Rejected: "The ERP rejected this call.",
	NotSent:  "This call was not sent.",
	Partial:  "The ERP holds part of this call; an administrator can find the details by the call id.",
	Unknown:  "The ERP's answer to this call is not known.",
}

// applyOutcome ends a call as Finish or Settle did. The reply is not in the record, so a retry is told that it is not kept.
func (im *importer) applyOutcome(ctx context.Context, tx *transaction, record audit.Record) {
	state := State(record.Outcome)
	message, isEnding := restoredMessages[state]
	if !isEnding {
		return
	}
	wroteNothing := state == Rejected || state == NotSent
	if _, isLost := im.lostCalls[record.CallID]; isLost {
		im.wroteNothing[record.CallID] = wroteNothing
	}
	call := tx.getCall(`WHERE id = ?`, record.CallID)
	switch {
	case call.ID == "" || call.State == Done || call.State == Partial && state == Unknown:
		return
	case call.State == Rejected || call.State == NotSent:
		if !wroteNothing {
			im.lostCalls[call.ID] = errors.New("its outcome arrived after it was settled as not written")
		}
		return
	}
	var created []byte
	if state == Done || state == Partial {
		var err error
		if created, err = im.export.Calls.RebuildCreated(ctx, call, record); err != nil {
			im.lostCalls[call.ID] = err
		}
	}
	if record.Kind == audit.Call {
		call.server = "" // its sender has finished
	}
	tx.now = record.Time.Add(time.Duration(record.DurationUS) * time.Microsecond)
	tx.endCall(call, CallOutcome{State: state, Message: message, Created: created})
	if record.Kind == audit.Settlement {
		im.report.SettlementCount++
	}
}

// reportLostCalls suspends writes if any call's effects are missing.
func (im *importer) reportLostCalls() {
	maps.DeleteFunc(im.lostCalls, func(id string, _ error) bool { return im.wroteNothing[id] })
	if len(im.lostCalls) == 0 {
		return
	}
	first := slices.Min(slices.Collect(maps.Keys(im.lostCalls)))
	im.report.WriteSuspension = fmt.Sprintf("call %s cannot be rebuilt: %v (calls affected: %d)", first, im.lostCalls[first], len(im.lostCalls))
}
