package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// ListAccessibleSkills returns the skills whose tools the caller may all call in one of orgs, if that permits list_skills.
func ListAccessibleSkills(orgs []pipeline.RequestContext) map[string]*adapters.Skill {
	skills := map[string]*adapters.Skill{}
	for _, rc := range orgs {
		isForbidden := func(tool string) bool { return !rc.IsPermitted(rc.Org.Tools[tool]) }
		if isForbidden("list_skills") {
			continue
		}
		for name, skill := range rc.Org.Skills {
			isInstalled := skill.App == "" || slices.Contains(strings.Fields(rc.Caller.Access.Apps), skill.App)
			if skills[name] == nil && isInstalled && !slices.ContainsFunc(skill.Tools, isForbidden) {
				skills[name] = skill
			}
		}
	}
	return skills
}

func describeSkill(skill *adapters.Skill) map[string]any {
	return map[string]any{"name": skill.Name, "title": skill.Title, "description": skill.Description, "tools": skill.Tools}
}

func listSkills(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	orgs, err := call.ListAccessibleOrgs()
	if err != nil {
		return nil, err
	}
	skills := ListAccessibleSkills(orgs)
	if name := call.GetString("name"); name != "" {
		if skills[name] == nil {
			return nil, newArgumentError(fmt.Sprintf("name: you have no skill %q; %s", name, source.SuggestName(name, config.SortedKeys(skills))))
		}
		value := describeSkill(skills[name])
		value["guide"] = skills[name].Guide
		return &pipeline.Result{Value: value}, nil
	}
	items := []any{}
	for _, name := range config.SortedKeys(skills) {
		items = append(items, describeSkill(skills[name]))
	}
	return newListResult(items), nil
}
