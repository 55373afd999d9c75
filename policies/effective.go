package policies

import (
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

// EffectiveAccess is a person's access to one organisation, and why.
type EffectiveAccess struct {
	Org         string   `json:"org"`
	Roles       []string `json:"roles"`
	Permissions []string `json:"-"`
	Use         bool     `json:"useMcp"`
	UseWhy      string   `json:"useMcpWhy"`
	Send        bool     `json:"sendMcp"`
	SendWhy     string   `json:"sendMcpWhy"`
}

// GetEffectiveAccess asks the same base policy that judges calls.
func (p *Policy) GetEffectiveAccess(store *ledger.Ledger, person ledger.Person, org string) (EffectiveAccess, error) {
	caller, err := identity.AsCaller(person).ForOrg(store, p.config, org)
	if err != nil || caller.Org == "" {
		const why = "the person has no role here, and so is no member"
		return EffectiveAccess{Org: org, Roles: []string{}, UseWhy: why, SendWhy: why}, err
	}
	s, err := p.NewSubject(caller)
	if err != nil {
		return EffectiveAccess{}, err
	}
	if !person.Disabled.IsZero() {
		const why = "the person is disabled"
		return EffectiveAccess{Org: org, Roles: s.Roles, Permissions: s.Permissions, UseWhy: why, SendWhy: why}, nil
	}
	return EffectiveAccess{org, s.Roles, s.Permissions, s.Use.Allowed, s.Use.Why(), s.Send.Allowed, s.Send.Why()}, nil
}

// CollectMasks is all that any of the tools masks, for data that may have come from any of them.
func (s *Subject) CollectMasks(tools []*adapters.Tool) (masks Masks, err error) {
	for _, tool := range tools {
		gate, err := s.EvaluateTool(tool)
		if err != nil {
			return nil, err
		}
		masks = append(masks, gate.Masks...)
	}
	return sortUnique(masks), nil
}

// RoleGrant is a role, as one caller might give it to another.
type RoleGrant struct {
	Role                string
	Permissions         []string
	MissingPermissions  []string // its permissions that the giver does not hold
	RevealsMaskedFields bool     // it would show the giver a field that is masked for them
}

// Allowed reports whether the role gives nothing that its giver lacks.
func (o RoleGrant) Allowed() bool { return o.MissingPermissions == nil && !o.RevealsMaskedFields }

// EvaluateRoleGrant judges a role of the giver's organisation, which has these tools.
func (p *Policy) EvaluateRoleGrant(grantor Caller, role string, tools []*adapters.Tool) (RoleGrant, error) {
	grant := RoleGrant{Role: role, Permissions: p.roles[grantor.Org].resolveGrants([]string{role}).permissions}
	current, err := p.NewSubject(grantor)
	if err != nil {
		return grant, err
	}
	for _, permission := range grant.Permissions {
		if !slices.Contains(current.Permissions, permission) {
			grant.MissingPermissions = append(grant.MissingPermissions, permission)
		}
	}
	if grant.MissingPermissions != nil || slices.Contains(current.Roles, role) {
		return grant, nil
	}
	grantor.Roles = append(slices.Clone(grantor.Roles), role)
	withRole, err := p.NewSubject(grantor)
	for i := 0; i < len(tools) && err == nil && !grant.RevealsMaskedFields; i++ {
		var before, after *ToolDecision
		before, err = current.EvaluateTool(tools[i])
		if err != nil || len(before.Masks) == 0 {
			continue
		}
		if after, err = withRole.EvaluateTool(tools[i]); err == nil {
			grant.RevealsMaskedFields = !after.Masks.ContainsAll(before.Masks)
		}
	}
	return grant, err
}
