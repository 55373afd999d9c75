package transport

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// listResourceTools returns the caller's tools that have a URI: those with variables in it, or those without.
func (r *mcpRequest) listResourceTools(withVariables bool) ([]*adapters.Tool, error) {
	orgs, err := r.beginListing()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(r.pipeline.ListPermittedTools(r.rc, orgs, pipeline.ListRange{}), func(tool *adapters.Tool) bool {
		return tool.URI == "" || strings.Contains(tool.URI, "{") != withVariables
	}), nil
}

func (r *mcpRequest) listResourceTemplates() (mcp.Result, error) {
	tools, err := r.listResourceTools(true)
	if err != nil {
		return nil, err
	}
	list := &mcp.ListResourceTemplatesResult{ResourceTemplates: []*mcp.ResourceTemplate{}, Cacheable: privateCacheHint}
	for _, tool := range tools {
		template := &mcp.ResourceTemplate{URITemplate: tool.URI, Name: tool.Name, Title: tool.Title, Description: tool.Description, MIMEType: "application/json"}
		if r.rc.Caller.AllOrgs {
			template.URITemplate += "{?org}"
		}
		list.ResourceTemplates = append(list.ResourceTemplates, template)
	}
	return list, nil
}

func (r *mcpRequest) listResources() (mcp.Result, error) {
	tools, err := r.listResourceTools(false)
	if err != nil {
		return nil, err
	}
	list := &mcp.ListResourcesResult{Resources: []*mcp.Resource{}, Cacheable: privateCacheHint}
	for _, tool := range tools {
		list.Resources = append(list.Resources, &mcp.Resource{URI: tool.URI, Name: tool.Name, Title: tool.Title, Description: tool.Description, MIMEType: "application/json"})
	}
	list.Resources = append(list.Resources, r.listViews()...)
	return list, nil
}

// readResource returns a view, or else calls the tool whose URI template matches.
func (r *mcpRequest) readResource(ctx context.Context) (mcp.Result, error) {
	uri, _ := r.params["uri"].(string)
	if view := r.readView(uri); view != nil {
		return view, nil
	}
	path, query, _ := strings.Cut(uri, "?")
	parameters, _ := url.ParseQuery(query) // an invalid query names no organisation
	orgs, err := r.listOrgContexts()
	if err != nil {
		return nil, err
	}
	for _, rc := range orgs {
		if query != "" && parameters.Get(adapters.ArgOrg) != rc.Org.ID {
			continue
		}
		for _, tool := range rc.Org.SortedTools {
			args := tool.ParseURIArguments(path)
			if args == nil {
				continue
			}
			if query != "" {
				args[adapters.ArgOrg] = rc.Org.ID
			}
			return r.readResourceWithTool(ctx, uri, tool.Name, args)
		}
	}
	return nil, mcp.ResourceNotFoundError(pipeline.TruncateString(uri, 500))
}

func (r *mcpRequest) readResourceWithTool(ctx context.Context, uri, tool string, args map[string]any) (mcp.Result, error) {
	result, err := r.executeOrFail(ctx, tool, args)
	if err != nil {
		return nil, err
	}
	contents := []*mcp.ResourceContents{{URI: uri, MIMEType: "application/json", Text: string(result.Encoded)}}
	if result.Note != "" {
		contents = append(contents, &mcp.ResourceContents{URI: uri, MIMEType: "text/plain", Text: result.Note})
	}
	return &mcp.ReadResourceResult{Meta: buildResultMeta(result), Contents: contents, Cacheable: mcp.Cacheable{CacheScope: privateCacheHint.CacheScope}}, nil
}
