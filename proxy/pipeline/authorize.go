package pipeline

import (
	"cmp"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/policies"
)

// toolAccess is a target with the policy's masks and rate limits for its tool.
type toolAccess struct {
	*toolTarget
	gate    *policies.ToolDecision
	verdict policies.Effect // empty for a tool to which no organisation's policy applies
}

// authorizeTool applies the rules that also filter tools/list. It returns nil if policy was not evaluated.
func (p *Pipeline) authorizeTool(target *toolTarget) (*toolAccess, error) {
	if target.tool.Scope == adapters.ScopeUser {
		access := &toolAccess{toolTarget: target, gate: &policies.ToolDecision{}}
		if target.Caller.Kind != identity.KindPerson {
			return access, &CallError{Reason: NotPermitted, Message: "This tool is for people who have signed in, not for keys."}
		}
		return access, nil
	}
	if target.Subject == nil {
		return nil, &CallError{Reason: NotPermitted, Message: "You are no longer in this organisation."}
	}
	gate, err := target.Subject.EvaluateTool(target.tool)
	if err != nil {
		return nil, p.MapPolicyError(err)
	}
	access := &toolAccess{toolTarget: target, gate: gate, verdict: gate.Verdict()}
	switch {
	case target.Subject.Closed != "" || target.AccessDeniedReason != "":
		return access, &CallError{Reason: NotPermitted, Message: cmp.Or(target.Subject.Closed, target.AccessDeniedReason)}
	case target.IsScriptForbidden():
		return access, &CallError{Reason: NotPermitted, Message: "This organisation's policy forbids scripts.", Advice: "Call its tools directly."}
	case gate.Forbidden != nil:
		return access, &CallError{Reason: NotPermitted, Message: strings.Join(gate.Forbidden, " "), MissingScope: gate.MissingScope}
	case target.BillingKey != nil && target.BillingKey.Org != target.Org.ID:
		return access, &CallError{Reason: NotPermitted, Message: "The key in X-API-Key belongs to another organisation."}
	}
	return access, nil
}
