package adapters

import (
	"embed"
	"errors"
	"sync"

	"github.com/countersign-mcp/countersign/internal/source"
)

// Scope says whose policy applies to a built-in tool. It is empty for an ERP's tool.
type Scope string

// The scopes of built-in tools.
const (
	// ScopeOrg tools run in one organisation, like an ERP's.
	ScopeOrg Scope = "org"
	// ScopeAllOrgs tools serve all of a connection's organisations at once, so none needs to be active.
	ScopeAllOrgs Scope = "all_orgs"
	// ScopeUser tools concern the person and the connection. No organisation's policy applies to them.
	ScopeUser Scope = "user"
)

//go:embed builtin
var builtInContracts embed.FS

// BuiltInTools returns the contracts of the tools that the proxy runs itself, by name. Callers must not modify them.
// No adapter may use these names.
func BuiltInTools() map[string]*Tool { return loadBuiltInTools() }

var loadBuiltInTools = sync.OnceValue(func() map[string]*Tool {
	combined := map[string]*Tool{}
	for file, scope := range map[string]Scope{"org": ScopeOrg, "all_orgs": ScopeAllOrgs, "wrappers": ScopeAllOrgs, "user": ScopeUser} {
		contracts, errRead := builtInContracts.ReadFile("builtin/" + file + ".yaml")
		tools, err := ParseToolDeclarations(file+".yaml", string(contracts))
		if err := errors.Join(errRead, err); err != nil {
			panic(err) // the files are part of the binary
		}
		for name, tool := range tools {
			tool.Scope, tool.IsWrapper = scope, file == "wrappers"
			combined[name] = tool
		}
	}
	return combined
})

// IsBuiltIn reports whether the proxy runs the tool itself.
func (t *Tool) IsBuiltIn() bool { return t.Scope != "" }

// HasSideEffects reports whether the tool does more than read. A built-in tool that does declares destructive.
func (t *Tool) HasSideEffects() bool {
	return t.Effect != Read || t.IsBuiltIn() && t.Destructive != nil
}

// RunsOtherTools reports whether the tool is a wrapper or runs a script.
func (t *Tool) RunsOtherTools() bool {
	return t.IsWrapper || t.Scope == ScopeAllOrgs && t.HasSideEffects()
}

// ParseToolDeclarations reads tools that have schemas and no steps. Their effect is read.
func ParseToolDeclarations(file, text string) (map[string]*Tool, error) {
	var diagnostics source.Diagnostics
	var tools map[string]*Tool
	source.Parse(file, text, &diagnostics).Decode(&tools)
	cached := validatorCache{}
	for name, tool := range tools {
		tool.Name, tool.Effect = name, Read
		tool.compileSchemas(cached)
	}
	return tools, diagnostics.Err()
}
