package pipeline

import (
	"errors"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// consumeApprovalResult responds to the retry of a call whose approval request has closed since. It returns nil, nil if
// there is nothing to report. Each result is reported once, so that the same call can be requested again later.
// A decline applies to its idempotency key until the request would have expired.
func (p *Pipeline) consumeApprovalResult(call *erpCall) (*Result, error) {
	if call.request.approval != nil {
		return nil, nil
	}
	approval, err := p.Ledger.GetLatestApproval(getApprovalDigest(call))
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return nil, p.MapStoreError(err)
	}
	now := p.Ledger.Now()
	request, err := approvals.Decode(approval)
	if err != nil || approval.State == ledger.Pending || approval.State == ledger.Expired || now.Sub(approval.Closed) > call.Snapshot.Config.Approvals.Expiry {
		return nil, nil
	}
	hasSameKey := request.RetryKey == call.args.idempotencyKey
	if approval.Collected && (approval.State != ledger.Declined || !hasSameKey || now.After(approval.Expires)) {
		return nil, nil
	}
	if approval.State != ledger.Used {
		message := p.DescribeClosedApproval(call.RequestContext, approval, call.gate.Masks)
		return p.markResultReported(approval.ID, nil, &CallError{Reason: getClosingReason(approval), Message: message, EarlierCallID: approval.ID, isRetry: true})
	}
	approvedCall, err := p.Ledger.GetCall(approval.ID)
	switch {
	case err != nil:
		return nil, p.MapStoreError(err)
	case approvedCall.State == ledger.Sending:
		return nil, &CallError{Reason: Busy, Message: "This call is approved, and is being sent.", EarlierCallID: approval.ID, RetryAfter: time.Second}
	case !hasSameKey && approvedCall.State != ledger.Rejected && approvedCall.State != ledger.NotSent:
		return nil, nil
	}
	result, err := replayResponse(approvedCall, call.gate.Masks)
	if approvedCall.State == ledger.Unknown {
		return result, err
	}
	return p.markResultReported(approval.ID, result, err)
}

// markResultReported records that the caller has learnt how the request closed, and returns result and callErr.
func (p *Pipeline) markResultReported(approvalID string, result *Result, callErr error) (*Result, error) {
	if err := p.Ledger.ConsumeApproval(approvalID); err != nil {
		return nil, p.MapStoreError(err)
	}
	return result, callErr
}

func getClosingReason(approval ledger.Approval) Reason {
	reason := Reason(approval.Reason)
	_, isKnown := errorSpecs[reason]
	// The retry's own connection is valid, whatever became of the one that made the request.
	if approval.State == ledger.Refused && isKnown && reason != Unauthorized {
		return reason
	}
	return Denied
}

// DescribeClosedApproval tells rc's caller, who has masks on the request's tool, why approval was closed.
func (p *Pipeline) DescribeClosedApproval(rc RequestContext, approval ledger.Approval, masks policies.Masks) string {
	var summary string
	switch approval.State {
	case ledger.Declined:
		summary = "A person declined this call, and gave this reason:"
	case ledger.Withdrawn:
		summary = "The request for approval was withdrawn."
	case ledger.Expired:
		summary = "Nobody approved this call in time."
	case ledger.Refused:
		summary = "This call was approved, but was then refused:"
	}
	request, errDecode := approvals.Decode(approval)
	allMasks, errMasks := rc.ListAllMasks()
	if errDecode != nil || errMasks != nil {
		return summary
	}
	return strings.TrimSpace(summary + " " + request.ShowClosingMessage(p.Ledger, approval, masks, allMasks))
}
