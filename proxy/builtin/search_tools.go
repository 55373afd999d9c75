package builtin

import (
	"context"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/proxy/builtin/search"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/snapshot"
)

func buildSearchIndex(active *snapshot.Snapshot) *search.Index {
	tools := map[*adapters.Tool]bool{}
	for _, system := range active.Systems {
		for _, tool := range system.SortedTools {
			if !tool.IsBuiltIn() {
				tools[tool] = true
			}
		}
	}
	return search.New(slices.SortedFunc(maps.Keys(tools), snapshot.CompareTools))
}

func (r *Registry) searchTools(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	orgs, err := call.ListAccessibleOrgs()
	if err != nil {
		return nil, err
	}
	items, seen, limit := []any{}, map[string]bool{}, call.GetInt("limit")
	for _, tool := range r.searchIndex.Get(call.Snapshot, buildSearchIndex).Find(call.GetString("query")) {
		isPermitted := func(rc pipeline.RequestContext) bool { return rc.Org.Tools[tool.Name] == tool && rc.IsPermitted(tool) }
		if seen[tool.Name] || !slices.ContainsFunc(orgs, isPermitted) {
			continue
		}
		seen[tool.Name] = true
		items = append(items, describeTool(call.Pipeline, call.RequestContext, tool))
		if len(items) == limit {
			break
		}
	}
	result, maxBytes := newListResult(items), call.Snapshot.Config.Agents.MaxResultBytes
	result.Encoded = jsonvalue.Encode(result.Value)
	if len(result.Encoded) <= maxBytes || call.ScriptID != "" {
		return result, nil
	}
	if keptCount := pipeline.CountItemsWithinLimit(items, maxBytes); keptCount < len(items) {
		result = newListResult(items[:keptCount])
		result.Note = "This result was cut for its length; search more exactly for other tools."
	}
	return result, nil
}

func describeTool(p *pipeline.Pipeline, rc pipeline.RequestContext, tool *adapters.Tool) map[string]any {
	return map[string]any{
		"name": tool.Name, "title": tool.Title, "description": tool.Description, "effect": string(tool.Effect),
		"inputSchema": p.BuildInputSchema(tool, p.NeedsOrgArgument(rc, tool)), "outputSchema": tool.Output,
	}
}
