package adapters

import (
	"slices"
	"strings"

	"github.com/yosida95/uritemplate/v3"
)

func (l *loader) loadURITemplate(tool *Tool) {
	node := tool.Place.Key("uri")
	if tool.URI == "" {
		return
	}
	var err error
	tool.uri, err = uritemplate.New(tool.URI)
	if err != nil || !strings.Contains(tool.URI, "://") || strings.HasPrefix(tool.URI, "ui:") || strings.ContainsAny(tool.URI, "?#*") {
		node.Errorf("uri must be a template with arguments in its path, such as erp://invoices/{id}")
		return
	}
	if tool.Effect != Read {
		node.Errorf("only a read can be a resource; remove uri")
	}
	for _, name := range tool.uri.Varnames() {
		node.RequireOneOf("argument", name, tool.ListArgumentNames())
	}
	required, _ := tool.Input["required"].([]any)
	for _, name := range required {
		if text, _ := name.(string); !slices.Contains(tool.uri.Varnames(), text) {
			node.Errorf("the tool requires %s; put {%[1]s} in the uri", text)
		}
	}
}

// ParseURIArguments reads a resource's URI. It is nil unless that is one of this tool's.
func (t *Tool) ParseURIArguments(uri string) map[string]any {
	if t.uri == nil {
		return nil
	}
	values := t.uri.Match(uri)
	if values == nil {
		return nil
	}
	args := map[string]any{}
	for name, value := range values {
		args[name] = t.ParseArgument(name, strings.Join(value.V, ","))
	}
	return args
}
