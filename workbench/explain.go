package workbench

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// Explanation is why policy says what it does of one call.
type Explanation struct {
	CallID      string               `json:"call_id,omitzero"`
	Org         string               `json:"org"`
	Caller      string               `json:"caller"`
	Tool        string               `json:"tool"`
	Revision    string               `json:"policy_revision"`
	Decision    policies.Effect      `json:"decision"`
	Reasons     []string             `json:"reasons"`
	Outcome     string               `json:"outcome,omitzero"` // of a recorded call, after budgets and the ERP had their say
	Access      string               `json:"access"`
	Permission  string               `json:"permission,omitzero"`
	Facts       map[string]any       `json:"facts,omitzero"`
	RuleMatches []policies.RuleMatch `json:"fired"`
}

// Explain judges the call, and traces it.
func (q EvalRequest) Explain() Explanation {
	result := q.evaluate()
	e := Explanation{
		Org: q.Caller.Org, Caller: q.Caller.Name, Tool: q.Tool.Name, Revision: q.Policy.Revision,
		Decision: result.Effect, Reasons: result.Reasons(), RuleMatches: q.listRuleMatches(true),
	}
	if subject, err := q.Policy.NewSubject(q.Caller); err == nil {
		e.Access = fmt.Sprintf("The caller %s use %s: %s.", map[bool]string{true: "may", false: "may not"}[subject.Use.Allowed], e.Org, subject.Use.Why())
	}
	if q.Tool.Permission != "" {
		e.Permission = q.Policy.ExplainGrant(q.Caller, q.Tool.Permission)
	}
	if q.Input != nil {
		e.Facts = q.Input.Facts
	}
	return e
}

// ExplainCall explains a recorded call by the policy of its time, or else by a draft.
// It fails with ledger.ErrNotFound or an Unjudgeable.
func (r *Revisions) ExplainCall(ctx context.Context, id string, draft *policies.Policy) (Explanation, error) {
	var call *recordedCall
	readErr := ledger.ErrNotFound
	// A call that waited for approval has a record for each time that it was judged.
	err := r.store.Search(ctx, audit.Filter{CallID: id, Kind: string(audit.Call)}, func(entry audit.Entry) error {
		if later, err := readRecorded(entry); readErr != nil || err == nil && !later.EvaluatedAt.IsZero() {
			call, readErr = later, err
		}
		return nil
	})
	if err = errors.Join(err, readErr); err != nil {
		return Explanation{}, err
	}
	policy, err := r.Get(call.Policy)
	if err != nil {
		return Explanation{}, fmt.Errorf("%w: %w", errRevision, err)
	}
	if draft != nil {
		policy = draft.WithConfigOf(policy)
	}
	request, err := call.buildEvalRequest(policy, r.store)
	if err != nil {
		return Explanation{}, err
	}
	e := request.Explain()
	e.CallID, e.Outcome = id, strings.TrimSuffix(call.Outcome+", "+call.Reason, ", ")
	return e, nil
}
