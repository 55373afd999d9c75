// Package builtin implements the tools that the proxy runs itself, one to a file. The pipeline has authorized and
// validated a call before it reaches one, and audits it afterwards.
//
// A tool's name, scope and schemas are its contract, in adapters/builtin, where policy checks can read them.
package builtin

import (
	"github.com/countersign-mcp/countersign/proxy/builtin/search"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/proxy/script"
	"github.com/countersign-mcp/countersign/snapshot"
)

// Registry holds the built-in tools and their state.
type Registry struct {
	scripts     script.Pool
	searchIndex snapshot.Cache[*search.Index]
}

// ListTools returns the implementation of each contract in adapters.BuiltInTools.
func (r *Registry) ListTools() map[string]pipeline.BuiltIn {
	return map[string]pipeline.BuiltIn{
		"get_call":          {Run: getCall, FindOrg: findCallOrg},
		"withdraw_call":     {Run: withdrawCall, FindOrg: findCallOrg},
		"get_budget":        {Run: getBudget},
		"list_orgs":         {Run: listOrgs},
		"switch_org":        {Run: switchOrg, RequiresOrg: true},
		"list_connections":  {Run: listConnections},
		"revoke_connection": {Run: revokeConnection},
		"list_events":       {Run: listEvents, IsListed: hasEventsEnabled},
		"list_skills":       {Run: listSkills},
		"search_tools":      {Run: r.searchTools},
		"execute":           {Run: r.execute},
		"call_tool":         {Run: rejectWrapper, Unwrap: unwrapCallTool},
		"read_more":         {Run: rejectWrapper, Unwrap: unwrapReadMore},
	}
}

// StopIdleWorkers ends the script workers that have been idle too long.
func (r *Registry) StopIdleWorkers() { r.scripts.StopExpiredWorkers() }

// Close ends all script workers.
func (r *Registry) Close() { r.scripts.Close() }

func newArgumentError(message string) error {
	return &pipeline.CallError{Reason: pipeline.InvalidArguments, Message: message}
}

func newListResult(items []any) *pipeline.Result {
	return &pipeline.Result{Value: map[string]any{"items": items}}
}
