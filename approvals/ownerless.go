package approvals

import (
	"slices"
	"strings"
)

// OwnerlessReason explains the additional need of a request that uses a key without an owner.
const OwnerlessReason = "A key without an owner is used, and an approver might be its holder, so one more person must approve."

// UsesOwnerlessKey reports whether the caller or the paying key had no owner when the request was made.
// It is false for an erased request.
func (r *Request) UsesOwnerlessKey() bool {
	return r.Connection != "" && r.Requester == "" || r.Payer != "" && r.PayersOwner == ""
}

// ListRequirements returns Needs, followed by one more need if the request uses a key without an owner.
// That need is derived and never stored, so it is not part of Basis. Any permission of the other needs meets it,
// or OverBudget if they name none.
func (r *Request) ListRequirements() []Requirement {
	if len(r.Needs) == 0 || !r.UsesOwnerlessKey() {
		return r.Needs
	}
	var permissions []string
	for _, requirement := range r.Needs {
		if requirement.By != Self && !slices.Contains(permissions, requirement.By) {
			permissions = append(permissions, requirement.By)
		}
	}
	if permissions == nil {
		permissions = []string{OverBudget}
	}
	additional := Requirement{Reason: OwnerlessReason, By: strings.Join(permissions, " or "), alternatives: permissions}
	return append(slices.Clone(r.Needs), additional)
}

// Permissions returns the permissions of which any one meets the need.
func (n Requirement) Permissions() []string {
	if n.alternatives == nil {
		return []string{n.By}
	}
	return n.alternatives
}

func haveCommonElement(a, b []string) bool {
	return slices.ContainsFunc(a, func(element string) bool { return slices.Contains(b, element) })
}
