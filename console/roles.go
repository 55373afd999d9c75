package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/policies"
)

// roleChoice is a role in a form.
type roleChoice struct {
	policies.RoleGrant
	Chosen bool
}

// listRoleChoices is all the organisation's roles, with whether the viewer may give each.
func (v *pageRequest) listRoleChoices(selected []string) (choices []roleChoice, err error) {
	viewer, err := identity.AsCaller(v.session.Person).ForOrg(v.ledger, v.snapshot.Config, v.org.ID)
	if err != nil {
		return nil, err
	}
	for _, role := range config.SortedKeys(v.snapshot.Config.GetOrgRoles(v.org.ID)) {
		grant, err := v.snapshot.Policy.EvaluateRoleGrant(viewer, role, v.org.SortedTools)
		if err != nil {
			return nil, err
		}
		choices = append(choices, roleChoice{grant, slices.Contains(selected, role)})
	}
	slices.SortStableFunc(choices, func(a, b roleChoice) int { return len(a.Permissions) - len(b.Permissions) })
	return choices, nil
}

// parseSelectedRoles is the form's roles, in place of those that are held. Every form that gives a role reads it here.
// A role that the viewer may not give is refused, unless it is held: then it stays.
func (v *pageRequest) parseSelectedRoles(currentRoles []string) (roles []string, err error) {
	selected := v.r.PostForm["role"]
	if selected != nil {
		if selected, err = v.snapshot.Config.CheckRoles(v.org.ID, selected); err != nil {
			return nil, newBadRequestError(formatRejection(err))
		}
	}
	choices, err := v.listRoleChoices(selected)
	for _, choice := range choices {
		isHeld := slices.Contains(currentRoles, choice.Role)
		if choice.Chosen && !isHeld && !choice.Allowed() {
			return nil, httpError{http.StatusForbidden, "You cannot give the role " + choice.Role + ". " + choice.Why()}
		}
		if choice.Chosen || isHeld && !choice.Allowed() {
			roles = append(roles, choice.Role)
		}
	}
	return roles, err
}

// requireSelectedRoles is chosenRoles for what is new.
func (v *pageRequest) requireSelectedRoles() ([]string, error) {
	roles, err := v.parseSelectedRoles(nil)
	if err == nil && roles == nil {
		err = newBadRequestError("Choose at least one role.")
	}
	return roles, err
}

// Why says what keeps the viewer from giving the role.
func (c roleChoice) Why() string {
	if c.RevealsMaskedFields {
		return "It sees fields that are masked for you."
	}
	return "It holds what you lack: " + strings.Join(c.MissingPermissions, ", ") + "."
}
