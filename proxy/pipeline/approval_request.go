package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// getApprovalDigest is the same for each retry of a call, whatever its idempotency key.
func getApprovalDigest(call *erpCall) []byte {
	return ledger.Fingerprint(call.Org.ID, call.Caller.ID, call.tool.Name, jsonvalue.Canonicalize(call.args.values), call.args.repeatOf)
}

// buildTerms returns the call as an approver would see it now, with permission to exceed the budgets in overrides.
func buildTerms(ctx context.Context, call *evaluatedCall, overrides []ledger.Budget) approvals.ApprovalPayload {
	decision := call.decision
	terms := approvals.ApprovalPayload{
		Args: call.args.values, Facts: call.facts.values, RepeatOf: call.args.repeatOf, Needs: approvals.BuildRequirements(decision.Approvals),
		Credits: decision.Credits.String(), Plan: call.run.PlanRequests(ctx),
	}
	overBudget := approvals.Requirement{Reason: "This call goes over a budget.", By: approvals.OverBudget}
	for _, spend := range decision.Spends {
		terms.Charges = append(terms.Charges, approvals.Charge{Budget: spend.Budget, BudgetTerms: spend.BudgetTerms, Amount: spend.Amount.String()})
		if slices.Contains(overrides, spend.Budget) {
			overBudget.Lifts = append(overBudget.Lifts, spend.Budget)
		}
	}
	if overBudget.Lifts != nil {
		terms.Needs = append(terms.Needs, overBudget)
	}
	if terms.Needs == nil && call.request.approval != nil {
		// Policy no longer requires approval, but the other terms must still be those that were approved.
		terms.Needs = call.request.approval.request.Needs
	}
	return terms
}

// requestApproval stores a request for the call's approval, or finds the existing one. cause is admitCall's
// *approvalRequiredError. It returns a result only as the replay of a call that was approved since.
func (p *Pipeline) requestApproval(ctx context.Context, call *evaluatedCall, cause error, record *callRecord) (*Result, error) {
	if replay, err := p.consumeApprovalResult(call.erpCall); replay != nil || err != nil {
		return replay, err
	}
	var overrides []ledger.Budget
	var overBudgetMessage string
	if required, _ := errors.AsType[*approvalRequiredError](cause); required.overBudget != nil {
		record.isOverBudget = true
		overrides, overBudgetMessage = required.overBudget.Asking, describeOverBudget(required.overBudget, call.gate.Masks)
	}
	baseURL := p.Identity.BaseURL()
	if baseURL == "" {
		return nil, &CallError{
			Reason: ApprovalRequired, Message: describeRequirements(call, nil, buildTerms(ctx, call, overrides).Needs, overBudgetMessage),
			Advice: "Tell the user: nobody can approve until an administrator sets public_url.",
		}
	}
	stored, request, err := p.saveRequest(ctx, call, overrides, record)
	if err != nil {
		return nil, err
	}
	failure := &CallError{
		Reason: ApprovalRequired, Message: describeRequirements(call, request.Facts, request.ListRequirements(), overBudgetMessage),
		Advice: explainUnapprovable(call, request), URL: baseURL + approvals.Path(stored.ID),
	}
	if stored.ID != call.request.id {
		failure.EarlierCallID, failure.isRetry = stored.ID, true
	}
	failure.AwaitsCaller = call.Caller.Kind == identity.KindPerson && failure.Advice == "" &&
		slices.ContainsFunc(request.Needs, func(need approvals.Requirement) bool { return need.By == approvals.Self }) &&
		!slices.ContainsFunc(stored.Signatures, func(signature ledger.Signature) bool { return signature.Person == call.Caller.ID })
	return nil, failure
}

func newApprovalRequest(call *evaluatedCall, terms approvals.ApprovalPayload) *approvals.Request {
	displayed := []any{terms.Args, terms.Facts}
	for _, planned := range terms.Plan {
		displayed = append(displayed, planned.Body)
	}
	request := &approvals.Request{
		ApprovalPayload: terms, Trace: policies.FindFieldProvenance(displayed, call.run.ResponseBodies()), Time: call.request.requestedAt, RetryKey: call.args.idempotencyKey,
		Connection: call.Caller.Connection, Scopes: call.Caller.Scopes, Client: call.ClientName, Requester: call.Caller.Person(),
		Script: getScriptID(call.RequestContext, call.request), AuthorMasks: call.Subject.AuthorMasks(),
	}
	if key := call.BillingKey; key != nil {
		request.Payer, request.PayersOwner = key.ID, key.Owner
	}
	return request
}

// saveRequest stores a new request for the call, or refreshes the pending request for the same call.
func (p *Pipeline) saveRequest(ctx context.Context, call *evaluatedCall, overrides []ledger.Budget, record *callRecord) (ledger.Approval, *approvals.Request, error) {
	if approval := call.request.approval; approval != nil {
		return p.refreshRequest(ctx, call, approval.Approval, overrides, record)
	}
	settings := call.Snapshot.Config.Approvals
	request := newApprovalRequest(call, buildTerms(ctx, call, overrides))
	stored, err := p.Ledger.RequestApproval(ledger.Approval{
		ID: call.request.id, Org: call.Org.ID, Caller: call.Caller.ID, CallerName: call.Caller.Name, Tool: call.tool.Name,
		Digest: getApprovalDigest(call.erpCall), Write: call.claim.Digest,
		Basis: request.PayloadHash(), Request: request.Encode(), Expires: p.Ledger.Now().Add(settings.Expiry),
	}, settings.MaxPending)
	if err != nil || stored.ID == call.request.id {
		return stored, request, p.mapApprovalError(err, settings.MaxPending)
	}
	return p.refreshRequest(ctx, call, stored, overrides, record)
}

// refreshRequest computes the terms that the pending request stored would have if it ran now, and saves them if they
// differ, so that nobody approves facts that are known to be stale.
func (p *Pipeline) refreshRequest(ctx context.Context, call *evaluatedCall, stored ledger.Approval, overrides []ledger.Budget, record *callRecord) (ledger.Approval, *approvals.Request, error) {
	previous, err := approvals.Decode(stored)
	if err != nil {
		return stored, nil, p.MapStoreError(err)
	}
	var billingKeyID string
	if call.BillingKey != nil {
		billingKeyID = call.BillingKey.ID
	}
	if billingKeyID != previous.Payer {
		return stored, previous, nil // its charges are another key's
	}
	// The approved call will run under the first ID and time and keep its overrides, also if a budget's window has since reset.
	call.run.SetCallIdentity(stored.ID, previous.Time)
	overrides = slices.Concat(overrides, previous.BudgetOverrides())
	terms := buildTerms(ctx, call, overrides)
	if call.request.approval == nil && !bytes.Equal(terms.PayloadHash(), stored.Basis) {
		// The facts were computed from the retry's own ID and time, which may be the only difference.
		if call, err = p.reevaluateRequest(ctx, call, stored.ID, record); err != nil {
			return stored, nil, err
		}
		terms = buildTerms(ctx, call, overrides)
	}
	if terms.Needs == nil {
		terms.Needs = previous.Needs
	}
	request := newApprovalRequest(call, terms)
	request.Time, request.RetryKey, request.Script = previous.Time, previous.RetryKey, previous.Script
	request.Earlier, request.Intermediate = previous.Earlier, previous.Intermediate
	request.Trace.Add(previous.Trace)
	basis := request.PayloadHash()
	if !bytes.Equal(basis, stored.Basis) {
		request.Supersede(previous)
		stored.Signatures = nil
	} else if request.Connection == previous.Connection {
		return stored, request, nil
	}
	err = p.Ledger.ReviseApproval(stored, basis, request.Encode())
	return stored, request, p.mapApprovalError(err, call.Snapshot.Config.Approvals.MaxPending)
}

// reevaluateRequest repeats the look-ups and the policy decision for the pending request requestID. It admits nothing.
func (p *Pipeline) reevaluateRequest(ctx context.Context, call *evaluatedCall, requestID string, record *callRecord) (*evaluatedCall, error) {
	facts, err := p.fetchFacts(ctx, call.erpCall)
	record.facts = facts
	var decision callDecision
	if err == nil {
		decision, err = p.evaluatePolicy(call.erpCall, call.prior, facts)
		record.setDecision(decision)
	}
	if failure := AsCallError(err); failure != nil && failure.Reason == Denied {
		failure.EarlierCallID = requestID
		failure.Advice = fmt.Sprintf("This concerns request %s, which waits with the date on which it was made. To ask afresh, end it with withdraw_call.", requestID)
	}
	return &evaluatedCall{call.erpCall, call.prior, facts, decision}, err
}

// mapApprovalError converts an error from storing a request. It returns nil for nil.
func (p *Pipeline) mapApprovalError(err error, maxPending int) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ledger.ErrTooManyPending):
		message := fmt.Sprintf("This call needs approval, and %d of your calls already wait for one.", maxPending)
		return &CallError{Reason: Busy, Message: message, Advice: "Wait until those are decided, or end some with withdraw_call."}
	case errors.Is(err, ledger.ErrNotPending):
		return &CallError{Reason: Busy, Message: "The request for this call's approval has just changed.", RetryAfter: time.Second}
	default:
		return p.MapStoreError(err)
	}
}

// describeRequirements redacts with requestFacts too, since the stored request may rest on other facts than call.
func describeRequirements(call *evaluatedCall, requestFacts map[string]any, requirements []approvals.Requirement, overBudgetMessage string) string {
	redactor := call.newRedactor(call.facts.values)
	redactor.maskedValues = requestFacts
	var sentences []string
	for _, requirement := range requirements {
		reason, approver := redactor.redactMessage(requirement.Reason), "another person with the permission "+requirement.By
		if requirement.By == approvals.Self {
			approver = "the user, in person"
		}
		if requirement.Lifts != nil && overBudgetMessage != "" {
			reason = overBudgetMessage
		}
		sentences = append(sentences, fmt.Sprintf("%s It needs the approval of %s.", reason, approver))
	}
	return strings.Join(sentences, " ")
}

// explainUnapprovable returns advice for the agent if nobody can meet one of request's requirements, and "" otherwise.
func explainUnapprovable(call *evaluatedCall, request *approvals.Request) string {
	isGranted := func(permission string) bool { return call.Snapshot.Policy.IsGranted(call.Org.ID, permission) }
	for _, requirement := range request.ListRequirements() {
		switch {
		case requirement.By != approvals.Self && !slices.ContainsFunc(requirement.Permissions(), isGranted):
			return fmt.Sprintf("Tell the user: nobody can approve until an administrator grants %s to a role.", requirement.By)
		case requirement.By == approvals.Self && request.Requester == call.Caller.ID && request.IsMaskedBy(call.gate.Masks):
			return "Tell the user: they cannot confirm this call, because some of its values are masked for them. Someone who may see them must make it."
		}
	}
	return ""
}
