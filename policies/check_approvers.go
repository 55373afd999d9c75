package policies

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

// BudgetApprovalPermission lets its holder approve a call that exceeds a budget with `over: approval`.
const BudgetApprovalPermission = "budget.approve"

// approverReference is a rule's use of one of proxyPermissions as the permission of an approver.
type approverReference struct {
	permission string
	location   *ast.Location
}

// recordApproverReferences collects the proxy's own permissions that an element of ruleName needs from an approver.
// checkFields checks all other permissions, which exist only if a role grants them.
func (c *checker) recordApproverReferences(ruleName string, element *inferredType, location *ast.Location) {
	var permissions []string
	switch ruleName {
	case "approval":
		permissions, _ = element.fields["by"].listStringLiterals()
	case "charge":
		if modes, _ := element.fields["over"].listStringLiterals(); slices.Contains(modes, "approval") {
			permissions = []string{BudgetApprovalPermission}
		}
	}
	for _, permission := range permissions {
		if slices.Contains(proxyPermissions, permission) {
			c.approverReferences = append(c.approverReferences, approverReference{permission, location})
		}
	}
}

// IsGranted reports whether any role of the organisation org grants permission.
func (p *Policy) IsGranted(org, permission string) bool {
	for _, role := range p.roles[org] {
		if slices.Contains(role.permissions, permission) {
			return true
		}
	}
	return false
}

// checkApprovers returns a fault for each rule and configured budget that asks for an approval that no role could give.
// A rule may apply to only some organisations, so a grant in any of them satisfies it.
func (p *Policy) checkApprovers() error {
	var diagnostics source.Diagnostics
	orgs := config.SortedKeys(p.config.Orgs)
	references := slices.Clone(p.approverReferences)
	for _, app := range p.apps {
		references = append(references, app.approverReferences...)
	}
	for _, reference := range references {
		if !slices.ContainsFunc(orgs, func(org string) bool { return p.IsGranted(org, reference.permission) }) {
			diagnostics.Add(reference.location.File, reference.location.Row,
				"no role grants %q, so nobody could approve; grant it in the configuration", reference.permission)
		}
	}
	for _, budget := range p.config.Budgets {
		for _, org := range orgs {
			if budget.Over == "approval" && p.budgetAppliesIn(budget, org) && !p.IsGranted(org, BudgetApprovalPermission) {
				budget.Place.WithDiagnostics(&diagnostics).Key("over").Errorf(
					"no role of %s grants %q, so nobody could approve; grant it, or use over: refuse", org, BudgetApprovalPermission)
			}
		}
	}
	return diagnostics.Err()
}

// budgetAppliesIn reports whether budget can count any call in the organisation org.
func (p *Policy) budgetAppliesIn(budget *config.Budget, org string) bool {
	_, hasRole := p.roles[org][budget.Role]
	hasTool := slices.ContainsFunc(budget.Tools, func(name string) bool { return p.Tools(org)[name] != nil })
	return (budget.Orgs == nil || slices.Contains(budget.Orgs, org)) && (budget.Role == "" || hasRole) && (len(budget.Tools) == 0 || hasTool)
}
