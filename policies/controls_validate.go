package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

// controlScope is the setting that every control has.
type controlScope struct {
	Orgs []string `yaml:"orgs"` // all, if left out
}

// controlValidator checks one control against the adapters, since a control that finds nothing to read would allow everything.
type controlValidator struct {
	name      string
	node      source.Node
	config    *config.Config
	catalogue Catalogue

	orgs, erps []string // that it covers
	facts      []string // that it reads
}

// resolveScope comes first. It returns the organisations as a set.
func (f *controlValidator) resolveScope(s controlScope) map[string]any {
	all := config.SortedKeys(f.config.Orgs)
	f.orgs = all
	if s.Orgs != nil {
		f.node.RequireKey("orgs", "at least one organisation, or leave it out for all")
		f.orgs = nil
	}
	for i, org := range s.Orgs {
		if f.node.Key("orgs").Index(i).RequireOneOf("organisation", org, all) {
			f.orgs = append(f.orgs, org)
		}
	}
	for _, org := range f.orgs {
		f.erps = append(f.erps, f.config.Orgs[org].ERP)
	}
	f.erps = sortUnique(f.erps)
	return newStringSet(f.orgs)
}

// newStringSet is the form in which OPA's index can ask for a member.
func newStringSet(names []string) map[string]any {
	set := map[string]any{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// A need says what a tool lacks, or nothing.
type toolRequirement func(*adapters.Tool) string

// validateTools checks the tools under a key. Adapters may name them differently, so each ERP must have one, and each must be in some ERP.
func (f *controlValidator) validateTools(key string, names []string, requirements ...toolRequirement) map[string]any {
	node := f.node.Key(key)
	var toolNames []string
	for _, erp := range f.erps {
		toolNames = append(toolNames, config.SortedKeys(f.catalogue[erp])...)
	}
	toolNames = sortUnique(toolNames)
	for i, name := range names {
		toolNode := node.Index(i)
		if node.Keys() != nil {
			toolNode = node.Key(name)
		}
		if !slices.Contains(toolNames, name) && f.erps != nil {
			suggestion := fmt.Sprintf("name the adapter's own under %s", key)
			if node.IsPresent() {
				suggestion = source.SuggestName(name, toolNames)
			}
			toolNode.Errorf("%s needs the tool %s, which no adapter has; %s", f.name, name, suggestion)
			return nil
		}
		for _, erp := range f.erps {
			for _, requirement := range requirements {
				if tool := f.catalogue[erp][name]; tool != nil && requirement(tool) != "" {
					toolNode.Errorf("%s needs %s, which %s lacks in the ERP %s; add it to the adapter", f.name, requirement(tool), name, erp)
				}
			}
		}
	}
	for _, erp := range f.erps {
		if !slices.ContainsFunc(names, func(name string) bool { return f.catalogue[erp][name] != nil }) {
			node.Errorf("%s would do nothing in the ERP %s, which has none of its tools; name one under %s, or list the other organisations under orgs", f.name, erp, key)
		}
	}
	return newStringSet(names)
}

// selectToolsOrDefault takes, if none are named, all that have one of the effects.
func (f *controlValidator) selectToolsOrDefault(names []string, effects ...adapters.Effect) []string {
	if names != nil {
		return names
	}
	for _, erp := range f.erps {
		for name, tool := range f.catalogue[erp] {
			if slices.Contains(effects, tool.Effect) {
				names = append(names, name)
			}
		}
	}
	return sortUnique(names)
}

func requireHistoryKey(key string, predicate func(adapters.HistoryPart) bool) toolRequirement {
	return func(tool *adapters.Tool) string {
		if predicate(tool.History) {
			return ""
		}
		return "the key `" + key + "`"
	}
}

// requireFact takes a type such as "date", or "list of string".
func (f *controlValidator) requireFact(name, kind string) toolRequirement {
	f.facts = append(f.facts, name)
	return func(tool *adapters.Tool) string {
		if fact := tool.Facts[name]; strings.TrimSuffix(fact.Type+" of "+fact.Of, " of ") == kind {
			return ""
		}
		return fmt.Sprintf("the fact %s, of type %s", name, kind)
	}
}

// validateAmounts checks that each tool's amount is a number that every call has, beside a currency.
func (f *controlValidator) validateAmounts(paths map[string]string, requirements ...toolRequirement) map[string]any {
	sources := map[string]any{}
	for tool, path := range paths {
		part, name, _ := strings.Cut(path, ".")
		sources[tool] = map[string]any{"part": part, "field": name}
		if part == "facts" {
			f.facts = append(f.facts, name)
		}
	}
	requireAmount := func(tool *adapters.Tool) string {
		path := paths[tool.Name]
		if numbers, _ := listValuePaths(tool); !slices.Contains(numbers, path) {
			return fmt.Sprintf("the number %s (%s)", cmp.Or(path, "to count"), source.SuggestName(path, numbers))
		}
		var args typeUnion
		args.addSchema("", buildArgumentsSchema(tool), newSingleToolSet(0), false)
		if name, isArgument := strings.CutPrefix(path, "args."); isArgument {
			if _, optional, _ := args.getFieldType(name).getToolSets(); !optional.isEmpty() {
				return "a default for the optional " + path
			}
		}
		return ""
	}
	f.validateTools("amounts", config.SortedKeys(paths), append(requirements, requireAmount, f.requireFact("currency", "string"))...)
	return sources
}

// listRoles is those of the covered organisations, and all that they grant.
func (f *controlValidator) listRoles() (names, permissions []string) {
	for _, org := range f.orgs {
		for name, role := range f.config.GetOrgRoles(org) {
			names, permissions = append(names, name), append(permissions, role.Grants...)
		}
	}
	return sortUnique(names), sortUnique(permissions)
}

// listResultFields is the names, in lower case, that an ERP's results can hold. It is nil if some result is not described.
func (f *controlValidator) listResultFields(erp string) (names []string) {
	var results typeUnion
	for _, tool := range f.catalogue[erp] {
		if tool.Output["properties"] == nil {
			return nil
		}
		results.addSchema("", tool.Output, newSingleToolSet(0), false)
	}
	for ; len(results) > 0; results = results[1:] {
		for name, field := range results[0].fields {
			names, results = append(names, strings.ToLower(name)), append(results, field...)
		}
		results = append(results, results[0].elements...)
	}
	return sortUnique(names)
}
