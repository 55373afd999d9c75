package pipeline

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/monitor"
	"github.com/countersign-mcp/countersign/snapshot"
)

// ActionRecovered is the audit action of a write whose response was lost, and that was found in the ERP.
const ActionRecovered = "call.recovered"

// Recoverer searches the ERP for writes of unknown outcome, and settles them. Commands use it without a Pipeline.
type Recoverer struct {
	ledger      *ledger.Ledger
	identity    *identity.Service
	getSnapshot func() *snapshot.Snapshot
	telemetry   *monitor.Telemetry

	reconcileGroup singleflight.Group
}

// NewRecoverer returns a Recoverer. getSnapshot may return nil if the configuration could not be loaded; recovery then fails.
func NewRecoverer(store *ledger.Ledger, service *identity.Service, getSnapshot func() *snapshot.Snapshot, telemetry *monitor.Telemetry) *Recoverer {
	return &Recoverer{ledger: store, identity: service, getSnapshot: getSnapshot, telemetry: telemetry}
}

// recoverWrite runs the tool's recover on redactor.run. A nil response proves nothing: the write may still arrive.
// partialMessage is set if the ERP holds only part of the write.
func (r *Recoverer) recoverWrite(ctx context.Context, orgID string, redactor redactor) (response *erpResponse, partialMessage string, err error) {
	value, err := redactor.run.Recover(ctx)
	if err != nil {
		return nil, "", fmt.Errorf("%w: %w", ledger.ErrRecoveryFailed, err)
	}
	if value == nil {
		return nil, "", nil
	}
	if partial := redactor.run.DescribePartialRecovery(ctx); partial != "" {
		partialMessage = redactor.redactMessage(partial)
	}
	response = r.buildResponse(ctx, orgID, redactor, value)
	response.isRecovered = true
	return response, partialMessage, nil
}

func (r *Recoverer) logFailure(ctx context.Context, callID string, err error) {
	if !errors.Is(err, ledger.ErrRecoveryFailed) {
		r.telemetry.LogLedgerFailure(err)
	} else if ctx.Err() == nil {
		r.telemetry.Log.Warn("looking for a write failed", zap.String("call_id", callID), zap.Error(err))
	}
}

// Reconcile settles the write callID if its outcome is unknown and recover finds it. Concurrent callers share one search.
func (r *Recoverer) Reconcile(ctx context.Context, callID string) {
	_, _, _ = r.reconcileGroup.Do(callID, func() (any, error) {
		call, err := r.ledger.RecoverCall(callID)
		if err == nil && call.State == ledger.Unknown {
			_, err = r.recoverCall(ctx, call)
		}
		if err != nil {
			r.logFailure(ctx, callID, err)
		}
		return nil, nil
	})
}

// recoverCall runs the recover of a pending call's tool, if it has one, and settles an unknown call whose write it finds.
// It returns ledger.ErrRecoveryFailed if the ERP could not be searched.
func (r *Recoverer) recoverCall(ctx context.Context, call ledger.Call) (isFound bool, err error) {
	if !call.State.IsPending() || call.Pending == nil {
		return false, nil
	}
	active := r.getSnapshot()
	if active == nil {
		return false, fmt.Errorf("%w: the files are not loaded", ledger.ErrRecoveryFailed)
	}
	org := active.Orgs[call.Org]
	if org == nil || org.Tools[call.Tool] == nil {
		return false, fmt.Errorf("%w: the configuration has no tool %s in the organisation %s", ledger.ErrRecoveryFailed, call.Tool, call.Org)
	}
	if org.Tools[call.Tool].Recover == nil {
		return false, nil
	}
	payload, err := decodeRecoveryPayload(call.Pending)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ledger.ErrRecoveryFailed, err)
	}
	login, isUsable, err := findERPLogin(r.identity, org, call.Caller)
	if err != nil {
		return false, err
	}
	if !isUsable {
		return false, fmt.Errorf("%w: the caller has no ERP login", ledger.ErrRecoveryFailed)
	}
	tool := org.Tools[call.Tool]
	run := org.ERP.NewExecution(tool, adapters.Call{
		ID: call.ID, Time: payload.Time, Org: org.Org, Args: payload.Args, Facts: payload.Facts, Login: login, Observe: r.telemetry.NewERPObserver(org.ERPName),
	})
	response, partialMessage, err := r.recoverWrite(ctx, org.ID, redactor{
		callID: call.ID, tool: tool, masks: payload.Masks, run: run, args: payload.Args, facts: payload.Facts, maskedValues: payload.MaskedValues,
	})
	if response == nil {
		return false, err
	}
	if err := r.settleRecovered(call, response, partialMessage); !errors.Is(err, ledger.ErrSettled) {
		return true, err
	}
	return true, nil
}

// settleRecovered settles call as done or, if partialMessage is set, as partial.
func (r *Recoverer) settleRecovered(call ledger.Call, response *erpResponse, partialMessage string) error {
	outcome := ledger.CallOutcome{CallID: call.ID, State: ledger.Done, Created: response.createdResource}
	stored := storedResponse{Masks: response.masks}
	if partialMessage != "" {
		outcome.State, outcome.Message = ledger.Partial, call.Message+" "+partialMessage
	} else {
		stored.Result, stored.MaskedFields = response.result.Value, response.result.MaskedFields
	}
	outcome.Reply, outcome.Record = stored.encode(), r.ledger.NewSettlementRecord(call, outcome.State, ActionRecovered)
	if outcome.State == ledger.Done && response.auditFields != nil {
		outcome.Record.Details = map[string]any{"result": response.auditFields}
	}
	return r.ledger.Settle(outcome)
}
