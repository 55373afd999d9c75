package transport

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const toolsPerPage = 1000

// privateCacheHint lets a client cache a list for a minute, for this caller alone.
var privateCacheHint = mcp.Cacheable{TTLMs: 60_000, CacheScope: "private"}

// toolList is a page of tools that are already encoded.
type toolList struct {
	mcp.ListToolsResult
	descriptors []*toolDescriptor
}

func (l *toolList) toSDKResult() *mcp.ListToolsResult {
	l.Tools = make([]*mcp.Tool, len(l.descriptors))
	for i, descriptor := range l.descriptors {
		l.Tools[i] = descriptor.tool
	}
	return &l.ListToolsResult
}

func (l *toolList) listEncodedTools() []any {
	tools := make([]any, len(l.descriptors))
	for i, descriptor := range l.descriptors {
		tools[i] = descriptor.encoded
	}
	return tools
}

// beginListing applies the rate limit of every kind of list, and returns the caller's organisations.
func (r *mcpRequest) beginListing() ([]pipeline.RequestContext, error) {
	if err := r.pipeline.CheckListRate(r.rc); err != nil {
		return nil, toWireError(r.bindError(err))
	}
	return r.listOrgContexts()
}

func (r *mcpRequest) listOrgContexts() ([]pipeline.RequestContext, error) {
	orgs, err := r.pipeline.ListOrgContexts(r.rc)
	if err != nil {
		r.pipeline.Telemetry.LogLedgerFailure(err)
		return nil, newInternalError("The proxy cannot read its records just now.")
	}
	return orgs, nil
}

// listTools returns the tools that the caller may call in any of its organisations, so switch_org does not change the list.
// A cursor is the name of the next tool.
func (r *mcpRequest) listTools() (mcp.Result, error) {
	orgs, err := r.beginListing()
	if err != nil {
		return nil, err
	}
	cursor, _ := r.params["cursor"].(string)
	agents := r.rc.Snapshot.Config.Agents
	var listRange pipeline.ListRange
	if len(orgs) == 1 && !agents.Compact { // otherwise a page depends on tools outside it
		listRange = pipeline.ListRange{From: orgs[0].Org.Tools[cursor], MaxCount: toolsPerPage + 1}
	}
	tools := r.pipeline.ListPermittedTools(r.rc, orgs, listRange)
	if agents.Compact {
		tools = slices.DeleteFunc(tools, func(tool *adapters.Tool) bool { return !tool.IsBuiltIn() && !slices.Contains(agents.Pinned, tool.Name) })
	}
	if cursor != "" {
		start := slices.IndexFunc(tools, func(tool *adapters.Tool) bool { return tool.Name == cursor })
		if start < 0 {
			return nil, newInvalidParamsError("This cursor is not known; list again from the start.")
		}
		tools = tools[start:]
	}
	page := &toolList{ListToolsResult: mcp.ListToolsResult{Cacheable: privateCacheHint}}
	if len(tools) > toolsPerPage {
		tools, page.NextCursor = tools[:toolsPerPage], tools[toolsPerPage].Name
	}
	for _, tool := range tools {
		page.descriptors = append(page.descriptors, r.getDescriptor(tool))
	}
	return page, nil
}
