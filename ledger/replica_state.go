package ledger

import (
	"errors"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/countersign-mcp/countersign/audit"
)

const unsentCacheSize = 10_000

// replicaState is what this process alone knows of its calls.
type replicaState struct {
	id       string
	joined   atomic.Bool
	inFlight sync.Map                 // *inFlightCall, by call id
	unsent   *lru.Cache[string, bool] // ids of those whose Admit failed, though its commit may have gone through

	leases     leaseObserver
	notifyLate func(LateOutcome) // may be nil
}

// RegisterReplica makes this process a server, which may admit calls, and whose leases end with it.
func (l *Ledger) RegisterReplica() error {
	l.replica.joined.Store(true)
	l.maintainReserve()
	return l.store.registerReplica(l.replica.id)
}

// GetServingStatus reports whether a server has ever run on this ledger, and whether one does now.
func (l *Ledger) GetServingStatus() (ever, now bool) { return l.store.getServingStatus() }

// IsOrphaned reports whether a call is marked as being sent, though no server is at work on it.
func (l *Ledger) IsOrphaned(call Call) bool {
	if call.State != Sending {
		return false
	}
	if call.server == l.replica.id {
		inFlight := l.findInFlight(call.ID)
		return inFlight == nil || inFlight.uncommitted.Load() != nil
	}
	return !l.store.isReplicaAlive(call.server)
}

// MarkOrphaned ends an abandoned call. A write becomes unknown, and keeps its holds and its claim.
// A read returned nothing, so it is charged nothing. Nor is a write that this process knows it never sent.
// A write whose Finish failed in this process gets the outcome that Finish was given.
func (l *Ledger) MarkOrphaned(call Call) error {
	if inFlight := l.findInFlight(call.ID); inFlight != nil {
		return l.retryFinish(inFlight)
	}
	callOutcome := CallOutcome{CallID: call.ID, State: Unknown, Message: "The proxy was interrupted while it made this call."}
	if call.Pending == nil || call.server == l.replica.id && l.replica.unsent.Contains(call.ID) {
		callOutcome.State = NotSent
	}
	callOutcome.Record = l.NewSettlementRecord(call, callOutcome.State, "call.interrupted")
	if err := l.end(callOutcome, Sending); !errors.Is(err, ErrSettled) {
		return err
	}
	return nil
}

// RecoverOrphanedCalls abandons what no server is at work on, and lists the writes that are unknown or partial.
func (l *Ledger) RecoverOrphanedCalls() (inDoubt []Call, err error) {
	for _, inFlight := range l.replica.inFlight.Range {
		if err := l.retryFinish(inFlight.(*inFlightCall)); err != nil {
			return nil, err
		}
	}
	calls, err := l.ListUnsettled()
	if err != nil {
		return nil, err
	}
	for _, call := range calls {
		call, err := l.endIfOrphaned(call)
		if err != nil {
			return nil, err
		}
		if call.State == Unknown || call.State == Partial {
			inDoubt = append(inDoubt, call)
		}
	}
	return inDoubt, nil
}

// RecoverCall is Call, but first ends the call if it is abandoned.
func (l *Ledger) RecoverCall(id string) (Call, error) {
	call, err := l.GetCall(id)
	if err != nil {
		return Call{}, err
	}
	return l.endIfOrphaned(call)
}

func (l *Ledger) endIfOrphaned(call Call) (Call, error) {
	if !l.IsOrphaned(call) {
		return call, nil
	}
	if err := l.MarkOrphaned(call); err != nil {
		return Call{}, err
	}
	return l.GetCall(call.ID)
}

// NewSettlementRecord is the record of a change in an earlier call's state.
func (l *Ledger) NewSettlementRecord(call Call, state State, action string) audit.Record {
	return audit.Record{
		Time: l.now(), Kind: audit.Settlement, CallID: call.ID, Org: call.Org, Caller: call.Caller, CallerName: call.CallerName,
		Tool: call.Tool, Outcome: string(state), Action: action,
	}
}
