package pipeline

import (
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

// ListRange is the part of an organisation's tools that one page needs. The zero value is all of them.
type ListRange struct {
	From     *adapters.Tool
	MaxCount int
}

// ListPermittedTools returns the tools that authorizeTool would allow in any of orgs, in list order.
// A tool that several ERPs have is taken from the first organisation that permits it.
func (p *Pipeline) ListPermittedTools(rc RequestContext, orgs []RequestContext, listRange ListRange) []*adapters.Tool {
	var tools []*adapters.Tool
	var policyErr error
	for _, org := range orgs {
		candidates := org.Org.SortedTools
		if listRange.From != nil {
			start, _ := slices.BinarySearchFunc(candidates, listRange.From, snapshot.CompareTools)
			candidates = candidates[start:]
		}
		for _, tool := range candidates {
			if listRange.MaxCount > 0 && len(tools) == listRange.MaxCount || errors.Is(policyErr, policies.ErrEvalTimeout) {
				break
			}
			if tool.Scope == adapters.ScopeUser {
				continue
			}
			if gate, err := org.Subject.EvaluateTool(tool); err != nil {
				policyErr = err
			} else if gate.Forbidden == nil {
				tools = append(tools, tool)
			}
		}
	}
	if policyErr != nil {
		p.Telemetry.Metrics.CountPolicyError()
		p.Telemetry.Log.Error("the policy failed, so tools are not listed", zap.Error(policyErr))
	}
	if len(orgs) > 1 {
		tools = removeDuplicateNames(tools)
	}
	for name, tool := range rc.Snapshot.BuiltIn {
		isListed := p.BuiltIns[name].IsListed
		if tool.Scope == adapters.ScopeUser && rc.Caller.Kind == identity.KindPerson && (isListed == nil || isListed(orgs)) {
			tools = append(tools, tool)
		}
	}
	slices.SortFunc(tools, snapshot.CompareTools)
	return tools
}

func removeDuplicateNames(tools []*adapters.Tool) []*adapters.Tool {
	seen := map[string]bool{}
	return slices.DeleteFunc(tools, func(tool *adapters.Tool) bool {
		isDuplicate := seen[tool.Name]
		seen[tool.Name] = true
		return isDuplicate
	})
}

// NeedsOrgArgument reports whether tool's input schema has the org argument for rc's caller.
func (p *Pipeline) NeedsOrgArgument(rc RequestContext, tool *adapters.Tool) bool {
	return p.BuiltIns[tool.Name].RequiresOrg || rc.Caller.AllOrgs && tool.Scope != adapters.ScopeUser && tool.Scope != adapters.ScopeAllOrgs
}

// BuildInputSchema returns tool's input schema as callers see it, with or without the org argument.
func (p *Pipeline) BuildInputSchema(tool *adapters.Tool, withOrg bool) map[string]any {
	schema := tool.GetCallerView().Input
	if !withOrg {
		return schema
	}
	schema = maps.Clone(schema)
	properties, _ := schema["properties"].(map[string]any)
	properties = maps.Clone(properties)
	description := "An id from list_orgs."
	if tool.Effect != adapters.Read || p.BuiltIns[tool.Name].RequiresOrg {
		required, _ := schema["required"].([]any)
		schema["required"] = append(slices.Clone(required), adapters.ArgOrg)
	} else {
		description += " Without it, the active one."
	}
	properties[adapters.ArgOrg] = map[string]any{"type": "string", "description": description}
	schema["properties"] = properties
	return schema
}
