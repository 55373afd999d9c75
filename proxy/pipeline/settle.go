package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
)

// ResolveCall settles a write as an administrator found it, after running its tool's recover.
//
// It refuses "not written" with ledger.ErrFoundInERP if recover finds the write. Unless resolution.Force is set, it also refuses it
// with ledger.ErrSenderRunning or ledger.ErrRecoveryFailed, and it waits for a request that may still be in flight,
// or returns ledger.ErrRequestInFlight if ctx would end first.
// onWait is called with the duration before any such wait.
func (r *Recoverer) ResolveCall(ctx context.Context, resolution ledger.Resolution, onWait func(time.Duration)) error {
	call, err := r.ledger.RecoverCall(resolution.CallID)
	if err != nil {
		return err
	}
	if call.State == ledger.Sending && !resolution.Force {
		return ledger.ErrSenderRunning
	}
	if resolution.Written {
		return r.resolveAsWritten(ctx, call, resolution)
	}
	if !call.State.IsPending() && call.State != ledger.Partial {
		return r.ledger.Resolve(resolution) // for its error
	}
	// The status is read before recover runs, so that a write which lands in between is not missed.
	status := r.ledger.CheckSender(call)
	wait := r.getInFlightTime(call, status)
	if wait > 0 && !resolution.Force {
		// This first search only saves a wait that would end in a refusal.
		if found, err := r.recoverCall(ctx, call); found {
			return ledger.ErrFoundInERP
		} else if err != nil {
			return err
		}
		if err := waitForRequest(ctx, wait, onWait); err != nil {
			return err
		}
	} else if wait > 0 {
		resolution.Overridden = append(resolution.Overridden, "request_in_flight")
	}
	found, err := r.recoverCall(ctx, call)
	switch {
	case found:
		return errors.Join(ledger.ErrFoundInERP, err)
	case status == ledger.SenderRunning && !resolution.Force:
		return ledger.ErrSenderRunning
	case errors.Is(err, ledger.ErrRecoveryFailed) && resolution.Force:
		resolution.Overridden = append(resolution.Overridden, "recovery_failed")
	case err != nil:
		return err
	}
	return r.ledger.Resolve(resolution)
}

// resolveAsWritten ignores a failure of recover, since "written" keeps the charges and the claim.
func (r *Recoverer) resolveAsWritten(ctx context.Context, call ledger.Call, resolution ledger.Resolution) error {
	if found, _ := r.recoverCall(ctx, call); found {
		recovered, err := r.ledger.GetCall(call.ID)
		if err != nil || recovered.State == ledger.Done {
			return err
		}
	} else if call.State.IsPending() {
		var err error
		if resolution, err = r.identifyCreatedRecord(ctx, call, resolution); err != nil {
			return err
		}
	}
	return r.ledger.Resolve(resolution)
}

// identifyCreatedRecord returns resolution with the resource that its RecordID names, if call's tool creates one.
// Without that, the call would be missing from the record's history, and its creator could approve it.
func (r *Recoverer) identifyCreatedRecord(ctx context.Context, call ledger.Call, resolution ledger.Resolution) (ledger.Resolution, error) {
	active := r.getSnapshot()
	var err error
	switch {
	case active == nil && resolution.RecordID != "":
		err = errors.New("the record's id cannot be stored, since the files are not loaded")
	case active == nil || active.Orgs[call.Org] == nil:
	case active.Orgs[call.Org].Tools[call.Tool] == nil || active.Orgs[call.Org].Tools[call.Tool].Creates == nil:
	case resolution.RecordID != "":
		record := audit.Record{Details: map[string]any{"result": map[string]any{"id": resolution.RecordID}}}
		resolution.Created, err = CallRebuilder{Snapshot: active}.evaluateCreates(ctx, call, record)
	case !active.Policy.ReadsHistory():
	case resolution.Force:
		resolution.Overridden = append(resolution.Overridden, "record_id")
	default:
		err = ledger.ErrRecordIDRequired
	}
	return resolution, err
}

// getInFlightTime returns how much longer a request of call may be in flight. A lost sender began its last request
// before the call became unknown. The result is at most the ERP's timeout, also if the database's clock has stepped back.
func (r *Recoverer) getInFlightTime(call ledger.Call, status ledger.SenderStatus) time.Duration {
	active := r.getSnapshot()
	if status != ledger.SenderLost || active == nil || active.Orgs[call.Org] == nil {
		return 0
	}
	timeout := active.Orgs[call.Org].ERP.RequestTimeout()
	return min(timeout, timeout-r.ledger.Now().Sub(call.Changed))
}

func waitForRequest(ctx context.Context, wait time.Duration, onWait func(time.Duration)) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < wait {
		return fmt.Errorf("%w for another %s", ledger.ErrRequestInFlight, wait.Round(time.Second))
	}
	onWait(wait)
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
