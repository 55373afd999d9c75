package policies

import (
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

// Effect is policy's word on a call, before any budget is counted.
type Effect string

// The verdicts.
const (
	Forbid          Effect = "forbid"
	Deny            Effect = "deny" // also when the policy fails
	RequireApproval Effect = "approval"
	Allow           Effect = "allow"
	NotEvaluated    Effect = "listed" // the gate lets it through, and the rest is not known
)

// Effect is never Forbid, which is the gate's to say.
func (d Decision) Effect() Effect {
	switch {
	case d.Denials != nil:
		return Deny
	case d.Approvals != nil:
		return RequireApproval
	default:
		return Allow
	}
}

// CheckMaskedFilter is the refusal of arguments that would reveal a masked field, or empty.
func (g *ToolDecision) CheckMaskedFilter(tool *adapters.Tool, args map[string]any) string {
	if argument := g.Masks.FindMaskedFilterArgument(tool, args); argument != "" && tool.Scope != adapters.ScopeAllOrgs { // those tools search no record
		return fmt.Sprintf("The argument %s would search or sort by a field that is masked for you.", argument)
	}
	return ""
}

// EvalResult is all that policy says of a call that is not being made.
type EvalResult struct {
	Effect Effect
	Decision
	ToolDecision *ToolDecision // nil if it failed
	Err          error
}

// Evaluate takes a call through the steps of a real one that concern policy. Without a call, it stops after the gate.
func (s *Subject) Evaluate(tool *adapters.Tool, call *Input, billingKey *Caller) (j EvalResult) {
	j.ToolDecision, j.Err = s.EvaluateTool(tool)
	if j.Err != nil {
		return EvalResult{Effect: Deny, Err: j.Err}
	}
	j.Effect = j.ToolDecision.Verdict()
	if j.Effect == Forbid || call == nil {
		return j
	}
	if denyReason := j.ToolDecision.CheckMaskedFilter(tool, call.Args); denyReason != "" {
		j.Denials = []string{denyReason}
	} else {
		j.Decision, j.Err = s.EvaluateCall(j.ToolDecision, *call, billingKey)
	}
	j.Effect = j.Decision.Effect()
	if j.Err != nil {
		j.Effect = Deny
	}
	return j
}

// Reasons is why the call is not simply allowed.
func (j EvalResult) Reasons() (reasons []string) {
	switch {
	case errors.Is(j.Err, ErrNegativeCharge):
		return []string{NegativeChargeMessage}
	case j.Err != nil:
		return []string{"The policy failed: " + j.Err.Error()}
	case j.Effect == Forbid:
		return j.ToolDecision.Forbidden
	}
	for _, approval := range j.Approvals {
		reasons = append(reasons, fmt.Sprintf("%s (by %s)", approval.Reason, approval.By))
	}
	return append(reasons, j.Denials...)
}

// CallerAttributes is what an audit record keeps of its caller, beyond the id, name and roles, so that the input can be made again.
type CallerAttributes struct {
	Owner         string          `json:"owner,omitzero"`
	Client        string          `json:"client,omitzero"`
	Scopes        []string        `json:"scopes"`
	Use           ledger.Override `json:"use_mcp,omitzero"`
	Send          ledger.Override `json:"send_mcp,omitzero"`
	DefaultAccess bool            `json:"default_access,omitzero"`
	DefaultSend   bool            `json:"default_send,omitzero"`
	Blocked       bool            `json:"blocked,omitzero"`
	SendBlocked   bool            `json:"send_blocked,omitzero"`
	Apps          string          `json:"apps,omitzero"`
}

func getCallerAttributes(c Caller) CallerAttributes {
	unlessInherited := func(override ledger.Override) ledger.Override {
		return ledger.Override(strings.TrimPrefix(string(override), string(ledger.Inherit)))
	}
	return CallerAttributes{
		c.Owner, c.Client, c.Scopes, unlessInherited(c.Use), unlessInherited(c.Send),
		c.Access.DefaultAccess, c.Access.DefaultSend, c.Access.Blocked, c.Access.SendBlocked, c.Access.Apps,
	}
}

// ToCaller is the one whose rights these were.
func (r CallerAttributes) ToCaller(id, name, org string, roles []string) Caller {
	kind := identity.KindKey
	if strings.HasPrefix(id, identity.PersonPrefix) {
		kind = identity.KindPerson
	}
	access := ledger.Access{DefaultAccess: r.DefaultAccess, DefaultSend: r.DefaultSend, Blocked: r.Blocked, SendBlocked: r.SendBlocked, Apps: r.Apps}
	return Caller{
		ID: id, Kind: kind, Name: name, Owner: r.Owner, Client: r.Client, Scopes: r.Scopes,
		Membership: ledger.Membership{Org: org, Roles: roles, Use: r.Use, Send: r.Send, Access: access},
	}
}

// NewSyntheticCaller is a person or a key with these roles and every scope, in an organisation that is open for use and sending.
func NewSyntheticCaller(kind, name, org string, roles ...string) Caller {
	id := map[string]string{identity.KindPerson: identity.PersonPrefix, identity.KindKey: "key_"}[kind] + name
	return CallerAttributes{Scopes: identity.Scopes, DefaultAccess: true, DefaultSend: true}.ToCaller(id, name, org, roles)
}
