package ledger

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// stateCheckInterval is how long CheckSendable relies on the last time that it, or Admit, saw a call as Sending.
const stateCheckInterval = time.Second

var errNotInFlight = errors.New("this process has not admitted the call")

// inFlightCall is what the admitting process knows of a call until its outcome is committed.
type inFlightCall struct {
	admission   *Admission
	epoch       int64     // of the server's lease, before Admit
	confirmedAt time.Time // only the goroutine that runs the call uses it

	uncommitted atomic.Pointer[CallOutcome] // the outcome of a write whose Finish failed
}

func (l *Ledger) findInFlight(callID string) *inFlightCall {
	value, _ := l.replica.inFlight.Load(callID)
	call, _ := value.(*inFlightCall)
	return call
}

// CheckSendable must precede each write request of an admitted call. It fails if this server was declared dead after
// Admit, even if it has rejoined since, or if another process has changed the call's state.
// It queries the store only if the heartbeat or the state was not confirmed recently.
func (l *Ledger) CheckSendable(callID string) error {
	call := l.findInFlight(callID)
	if call == nil {
		return errNotInFlight
	}
	// The lease comes first, since after a pause it waits for the database connection to recover.
	if err := l.store.checkLease(call.epoch); err != nil || isWithin(stateCheckInterval, call.confirmedAt) {
		return err
	}
	checkedAt := time.Now()
	stored, err := l.GetCall(callID)
	if err != nil {
		return err
	}
	if stored.State != Sending {
		return fmt.Errorf("another process has set the call's state to %s", stored.State)
	}
	call.confirmedAt = checkedAt
	return l.store.checkLease(call.epoch)
}

// isWithin reports whether less than limit has elapsed since start on both clocks: the monotonic one stops while a machine is suspended.
func isWithin(limit time.Duration, start time.Time) bool {
	now := time.Now()
	return now.Sub(start) < limit && now.Round(0).Sub(start) < limit
}
