package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/source"
)

// CheckRoles returns each of the roles once, if there are some and the organisation has them all.
func (c *Config) CheckRoles(org string, roles []string) (checked []string, err error) {
	definedRoles := SortedKeys(c.GetOrgRoles(org))
	if len(roles) == 0 {
		roles = []string{""}
	}
	for _, role := range roles {
		role = strings.TrimSpace(role)
		if !slices.Contains(definedRoles, role) {
			return nil, fmt.Errorf("%s has no role %q; %s", org, role, source.SuggestName(role, definedRoles))
		}
		if !slices.Contains(checked, role) {
			checked = append(checked, role)
		}
	}
	return checked, nil
}
