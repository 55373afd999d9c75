package policies

import (
	"errors"
	"slices"
	"strings"

	"github.com/casbin/casbin/v2"
	"github.com/casbin/casbin/v2/model"

	"github.com/countersign-mcp/countersign/internal/config"
)

const roleModel = `
[request_definition]
r = role, permission
[policy_definition]
p = role, permission
[role_definition]
g = _, _
[policy_effect]
e = some(where (p.eft == allow))
[matchers]
m = g(r.role, p.role) && r.permission == p.permission
`

// rolePrefix keeps roles apart from callers, with whom they share a namespace in Casbin.
const rolePrefix = "role:"

// grants is roles with all that they inherit, and the permissions of them all.
type grants struct{ roles, permissions []string }

// roleGraph is one organisation's roles, each expanded. It decides nothing: Rego does.
type roleGraph map[string]grants

func expandRoles(roles map[string]config.Role) (roleGraph, error) {
	rbac, err := model.NewModelFromString(roleModel)
	if err != nil {
		return nil, err
	}
	enforcer, err := casbin.NewEnforcer(rbac)
	if err != nil {
		return nil, err
	}
	var errs []error
	for name, role := range roles {
		for _, parent := range role.Inherits {
			_, err := enforcer.AddRoleForUser(rolePrefix+name, rolePrefix+parent)
			errs = append(errs, err)
		}
		for _, permission := range role.Grants {
			_, err := enforcer.AddPermissionForUser(rolePrefix+name, permission)
			errs = append(errs, err)
		}
	}
	graph := roleGraph{}
	for name := range roles {
		inherited, errRoles := enforcer.GetImplicitRolesForUser(rolePrefix + name)
		rules, errRules := enforcer.GetImplicitPermissionsForUser(rolePrefix + name)
		errs = append(errs, errRoles, errRules)
		expanded := grants{roles: []string{name}}
		for _, role := range inherited {
			expanded.roles = append(expanded.roles, strings.TrimPrefix(role, rolePrefix))
		}
		for _, rule := range rules {
			expanded.permissions = append(expanded.permissions, rule[1])
		}
		graph[name] = expanded
	}
	return graph, errors.Join(errs...)
}

// resolveGrants joins a caller's roles. One that the configuration no longer has gives nothing.
func (g roleGraph) resolveGrants(roles []string) (all grants) {
	for _, role := range roles {
		all.roles = append(all.roles, g[role].roles...)
		all.permissions = append(all.permissions, g[role].permissions...)
	}
	return grants{sortUnique(all.roles), sortUnique(all.permissions)}
}

func sortUnique(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
