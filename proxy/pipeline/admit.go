package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// errConflict reports that the ledger changed since the call was evaluated.
var errConflict = errors.New("the ledger changed during policy evaluation")

// approvalRequiredError reports that a call could be admitted once it is approved.
type approvalRequiredError struct {
	overBudget *ledger.OverBudget // the budgets that ask for approval, if any
}

func (*approvalRequiredError) Error() string { return "the call needs approval" }

// admission permits one sendRequest. Only admitCall creates it.
type admission struct {
	*evaluatedCall
	isReserved bool // the ledger holds reservations for the call, so Finish must follow
}

// admitCall reserves the call's budgets, claims its write and records buildIntent's record, in one transaction.
// Besides a *CallError it returns errConflict or an *approvalRequiredError.
func (p *Pipeline) admitCall(ctx context.Context, call *evaluatedCall, buildIntent func() audit.Record) (*admission, error) {
	decision := call.decision
	needsApproval := decision.Approvals != nil || call.request.approval != nil
	if !call.isWrite() && decision.Spends == nil && decision.Credits.Sign() == 0 && !needsApproval {
		return &admission{evaluatedCall: call}, nil // a free read has nothing to reserve
	}
	caller, grant := call.Caller, findGrant(ctx, call)
	request := ledger.Admission{
		CallID: call.request.id, Org: call.Org.ID, Caller: caller.ID, Connection: caller.Connection, Tool: call.tool.Name,
		Access: caller.Access, Version: caller.Version, Person: caller.Person(),
		DedupKeys: call.claim, PriorCalls: call.prior.matches, History: call.facts.history,
		Charges: decision.Spends, Credits: decision.Credits, Location: call.Org.Location,
		Grant: grant, NeedsApproval: needsApproval && grant == nil,
		Intent: buildIntent(),
	}
	if call.BillingKey != nil {
		request.BillingKey = call.BillingKey.ID
	}
	if call.isWrite() {
		masks := call.gate.Masks
		request.Pending = recoveryPayload{
			Args: call.args.values, Facts: call.facts.values, Time: call.request.requestedAt,
			Masks: masks, MaskedValues: masks.TraceMaskedFields(call.run.ResponseBodies()),
		}.encode()
	}
	if err := p.Ledger.Admit(request); err != nil {
		return nil, p.mapAdmitError(err, call.gate.Masks)
	}
	crashPoint("admitted")
	return &admission{evaluatedCall: call, isReserved: true}, nil
}

func (p *Pipeline) mapAdmitError(err error, masks policies.Masks) error {
	overBudget, _ := errors.AsType[*ledger.OverBudget](err)
	credits, _ := errors.AsType[*ledger.InsufficientCredits](err)
	switch {
	case errors.As(err, new(*ledger.ConflictError)):
		return errConflict
	case errors.Is(err, ledger.ErrNeedsApproval) || overBudget != nil && overBudget.Limit.AskApproval:
		return &approvalRequiredError{overBudget: overBudget}
	case overBudget != nil:
		return &CallError{Reason: BudgetExceeded, Message: describeOverBudget(overBudget, masks), RetryAfter: overBudget.RetryAfter}
	case credits != nil:
		message := fmt.Sprintf("This call costs %s credits, and %s are left. An administrator can add more with `countersign credits add`.", credits.Needed, credits.Balance)
		return &CallError{Reason: InsufficientCredits, Message: message}
	case errors.Is(err, ledger.ErrWritesSuspended):
		message := "Writes are suspended: the proxy was restored from a backup, and cannot tell whether this write was made since. " +
			"An administrator can run `countersign reopen --allow-writes`."
		return &CallError{Reason: NotPermitted, Message: message}
	case errors.Is(err, ledger.ErrNotPending):
		return &CallError{Reason: Busy, Message: "The approval, or an approver's rights, changed while the call was judged."}
	default:
		return p.MapStoreError(err)
	}
}

func describeOverBudget(over *ledger.OverBudget, masks policies.Masks) string {
	budget, showsAmounts := masks.RedactBudget(over.Spend.Budget, over.Spend.Sources)
	if !showsAmounts {
		return fmt.Sprintf("This call would pass the limit of the budget %s.", budget.Name)
	}
	return fmt.Sprintf("The budget %s allows %s %s per %s; %s is left, and this call needs %s.",
		budget.Name, over.Limit.Amount, budget.Unit, over.Limit.Per, over.Left, over.Spend.Amount)
}
