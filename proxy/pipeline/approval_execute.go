package pipeline

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

const approvalLeaseTTL = 5 * time.Minute

// approvedRequest is an approval request that has all its signatures.
type approvedRequest struct {
	ledger.Approval
	request   *approvals.Request
	approvers []ledger.Person
}

// retryableReasons may clear without any action, so they leave an approval pending.
var retryableReasons = []Reason{ApprovalRequired, Busy, ERPUnavailable}

// RunApproval executes the call of the request id if that has all its signatures, with the requester's current rights.
// It is safe to call at any time and on any replica, since Admit consumes an approval once.
func (p *Pipeline) RunApproval(ctx context.Context, id string) {
	_, _, _ = p.approvalGroup.Do(id, func() (any, error) {
		err := p.executeIfApproved(context.WithoutCancel(ctx), id)
		if err != nil && !errors.Is(err, ledger.ErrNotPending) && !errors.Is(err, ledger.ErrLeaseHeld) && !errors.Is(err, identity.ErrProviderUnavailable) {
			p.Telemetry.LogLedgerFailure(err)
		}
		return nil, nil
	})
}

func (p *Pipeline) executeIfApproved(ctx context.Context, id string) error {
	active := p.GetSnapshot()
	approval, err := p.Ledger.GetApproval(id)
	if err != nil || approval.State != ledger.Pending {
		return err
	}
	request, err := approvals.Decode(approval)
	if err != nil {
		return err
	}
	quorum, err := approvals.EvaluateQuorum(p.Ledger, active, approval, request, p.Identity.NewRevalidator(ctx))
	if err != nil || !quorum.IsComplete() {
		return err
	}
	// Admit would stop a second replica too, but only after that had recorded an error under the call's ID.
	return p.Ledger.WithLease(ctx, "approval "+id, approvalLeaseTTL, func() error {
		if current, err := p.Ledger.GetApproval(id); err != nil || current.State != ledger.Pending {
			return err
		}
		return p.executeApproved(ctx, active, &approvedRequest{approval, request, quorum.Signers()})
	})
}

// executeApproved closes the request if its call fails for good before Admit consumes the approval.
func (p *Pipeline) executeApproved(ctx context.Context, active *snapshot.Snapshot, approved *approvedRequest) error {
	request := approved.request
	closeAsRefused := func(reason Reason, message string) error {
		return p.Ledger.CloseApproval(approved.Approval, ledger.Refused, "proxy", string(reason), message)
	}
	rc, err := p.restoreRequestContext(ctx, active, request)
	if errors.Is(err, identity.ErrUnauthenticated) {
		return closeAsRefused(Unauthorized, "The connection or key that asked for it has ended.")
	}
	if err != nil {
		return err
	}
	args := maps.Clone(request.Args)
	for name, value := range map[string]string{adapters.ArgOrg: approved.Org, adapters.ArgIdempotencyKey: request.RetryKey, adapters.ArgRepeatOf: request.RepeatOf} {
		if value != "" {
			args[name] = value
		}
	}
	result, err := p.Execute(ctx, rc, Request{Tool: approved.Tool, Arguments: args, id: approved.ID, requestedAt: request.Time, approval: approved})
	switch failure := AsCallError(err); {
	case failure == nil && !result.Call.isReserved:
		return closeAsRefused(Duplicate, "Call "+result.ReplayOf+" had already made this write.")
	case failure != nil && !failure.Call.isReserved && !slices.Contains(retryableReasons, failure.Reason):
		return closeAsRefused(failure.Reason, failure.Message)
	default:
		return nil
	}
}

// restoreRequestContext authenticates the connection and the billing key that made request again.
func (p *Pipeline) restoreRequestContext(ctx context.Context, active *snapshot.Snapshot, request *approvals.Request) (RequestContext, error) {
	rc := RequestContext{Snapshot: active, ClientName: request.Client}
	if request.Payer != "" {
		billingKey, err := p.Identity.Resume(ctx, active.Config, request.Payer)
		if err != nil {
			return rc, err
		}
		rc.BillingKey = &billingKey
	}
	caller, err := p.Identity.Resume(ctx, active.Config, request.Connection)
	if err != nil {
		return rc, err
	}
	caller.Scopes = request.Scopes
	return rc.WithCaller(caller)
}

// findGrant returns the call's approval, if the call is still exactly what was approved.
func findGrant(ctx context.Context, call *evaluatedCall) *ledger.Grant {
	approved := call.request.approval
	if approved == nil {
		return nil
	}
	overrides := approved.request.BudgetOverrides()
	if !bytes.Equal(buildTerms(ctx, call, overrides).PayloadHash(), approved.Basis) {
		return nil
	}
	return &ledger.Grant{Version: approved.Version, Signers: approved.approvers, BudgetOverrides: overrides}
}
