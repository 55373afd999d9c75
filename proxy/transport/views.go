package transport

import (
	_ "embed"
	"html"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
)

// A view is a page of MCP Apps, in which a host shows a tool's result to a person. It holds no data of its own.
const (
	viewsExtension = "io.modelcontextprotocol/ui"
	viewMIMEType   = "text/html;profile=mcp-app"
	viewPrefix     = "ui://countersign/"

	recordView   = "record"
	tableView    = "table"
	approvalView = "approval"
)

var (
	//go:embed views/page.html
	viewPage string
	//go:embed views/style.css
	viewStyle string
	//go:embed views/script.js
	viewScript string
)

func (r *mcpRequest) canUseViews() bool { return r.rc.Caller.Kind == identity.KindPerson }

// selectView is empty for a tool whose result is for the model alone.
func selectView(tool *adapters.Tool) string {
	fields, _ := tool.Output["properties"].(map[string]any)
	switch {
	case tool.Name == "get_call":
		return approvalView
	case tool.IsBuiltIn() && tool.Name != "call_tool":
		return ""
	case tool.Paging != nil || len(fields) == 1 && fields["items"] != nil:
		return tableView
	default:
		return recordView
	}
}

// buildViewReference asks the host to let a view call nothing but get_call.
func buildViewReference(view string) map[string]any {
	reference := map[string]any{"resourceUri": viewPrefix + view}
	if view != approvalView {
		reference["visibility"] = []string{"model"}
	}
	return reference
}

// listViews returns the caller's views. They declare no domains, so a host lets them load nothing.
func (r *mcpRequest) listViews() (views []*mcp.Resource) {
	if !r.canUseViews() {
		return nil
	}
	for _, name := range []string{approvalView, recordView, tableView} {
		views = append(views, &mcp.Resource{
			URI: viewPrefix + name, Name: name, Title: adapters.FormatTitle(name) + " view", Description: "A page in which a host shows results.",
			MIMEType: viewMIMEType, Meta: mcp.Meta{"ui": map[string]any{"prefersBorder": true}},
		})
	}
	return views
}

// readView is nil unless the caller has this view.
func (r *mcpRequest) readView(uri string) *mcp.ReadResourceResult {
	views := r.listViews()
	index := slices.IndexFunc(views, func(view *mcp.Resource) bool { return view.URI == uri })
	if index < 0 {
		return nil
	}
	page := strings.NewReplacer(
		"{{.View}}", views[index].Name, "{{.Console}}", html.EscapeString(r.pipeline.Identity.BaseURL()), "{{.Style}}", viewStyle, "{{.Script}}", viewScript,
	).Replace(viewPage)
	return &mcp.ReadResourceResult{Cacheable: privateCacheHint, Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: viewMIMEType, Text: page, Meta: views[index].Meta}}}
}
