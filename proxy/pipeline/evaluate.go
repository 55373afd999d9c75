package pipeline

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// callFacts is the state of the ERP's record, and of the proxy's earlier writes to it, that policy evaluates.
type callFacts struct {
	values     map[string]any
	provenance policies.FieldProvenance // lets a reader of the audit record apply its own masks to values
	resources  []string                 // the call's own resource and the related ones
	history    *ledger.History
}

// fetchFacts runs the tool's look-ups, then reads the history, so that it has every write that the facts may reflect.
func (p *Pipeline) fetchFacts(ctx context.Context, call *erpCall) (facts callFacts, err error) {
	var failure *adapters.Failure
	facts.values, failure = call.run.LookUpFacts(ctx)
	if failure != nil {
		return facts, p.mapERPFailure(failure, call.newRedactor(facts.values))
	}
	if len(facts.values) > 0 {
		facts.provenance = policies.FindFieldProvenance(facts.values, call.run.ResponseBodies())
	}
	crashPoint("looked_up")
	if !call.tool.History.ReadsHistory() {
		return facts, nil
	}
	facts.resources, failure = call.run.EvalRelatedResources(ctx)
	if failure != nil {
		return facts, p.mapERPFailure(failure, call.newRedactor(facts.values))
	}
	if call.resource != "" {
		facts.resources = append(facts.resources, call.resource)
	}
	if call.Snapshot.Policy.ReadsHistory() {
		facts.history, err = p.readHistory(ctx, call, facts.resources)
	}
	return facts, err
}

func (p *Pipeline) readHistory(ctx context.Context, call *erpCall, resources []string) (*ledger.History, error) {
	history, err := p.Ledger.GetHistory(context.WithoutCancel(ctx), call.Org.ID, resources, call.Caller.ID, call.Caller.Person())
	if err != nil {
		return nil, p.MapStoreError(err)
	}
	// A write without a resource matters only if it may have created one.
	history.Writes = slices.DeleteFunc(history.Writes, func(write ledger.Write) bool {
		tool := call.Org.Tools[write.Tool]
		return write.Resource == "" && (tool == nil || tool.Creates == nil)
	})
	return history, nil
}

// callDecision is the result of policy evaluation.
type callDecision struct {
	policies.Decision
	evaluatedAt time.Time
}

// evaluatedCall is a call that policy has not denied, with everything that the decision rests on.
type evaluatedCall struct {
	*erpCall
	prior    priorCalls
	facts    callFacts
	decision callDecision
}

// evaluatePolicy decides whether the call is denied, needs approval, and what it is charged.
func (p *Pipeline) evaluatePolicy(call *erpCall, prior priorCalls, facts callFacts) (callDecision, error) {
	input := policies.Input{Args: call.args.values, Facts: facts.values, ResponseBodies: call.run.ResponseBodies(), Now: p.Ledger.Now(), RepeatOf: prior.repeatedCallID}
	if facts.history != nil {
		input.History = facts.history.Writes
	}
	result, err := call.Subject.EvaluateCall(call.gate, input, call.BillingKey)
	decision := callDecision{Decision: result, evaluatedAt: input.Now}
	switch {
	case errors.Is(err, policies.ErrNegativeCharge):
		return decision, &CallError{Reason: Denied, Message: policies.NegativeChargeMessage, verdict: new(policies.Deny)}
	case err != nil:
		return decision, p.MapPolicyError(err)
	case decision.Denials != nil:
		return decision, &CallError{Reason: Denied, Message: call.newRedactor(facts.values).redactMessage(strings.Join(decision.Denials, " "))}
	}
	crashPoint("decided")
	return decision, nil
}
