// Package importer writes an adapter from an OpenAPI, Swagger or OData description. docs/import.md describes it.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
)

// Options choose the operations, and correct what the importer makes of a parameter's name.
type Options struct {
	Tags, Paths, EntitySets []string // an operation is taken if it matches any, or if none is given

	Bind []string // parameters and fields that come from .org.vars, each NAME or NAME=VARIABLE
	Keep []string // those that stay arguments
}

// Result is an adapter that loads, and what its reviewer should know.
type Result struct {
	Text    string
	Adapter *adapters.Adapter
	Server  string // the address that the description gives, if any
	Skipped []Skipped
	Notes   []string
}

// Skipped is an operation that became no tool.
type Skipped struct{ Operation, Reason string }

// Import reads a description, in the form that Read gives it.
func Import(description string, options Options) (*Result, error) {
	bindings, err := newVariableBindings(options)
	if err != nil {
		return nil, err
	}
	read := readOpenAPI
	if strings.HasPrefix(strings.TrimSpace(description), "<") {
		read = readOData
	}
	definition, err := read(description, bindings)
	if err != nil {
		return nil, err
	}
	nameTools(definition.operations)
	operations, err := options.selectOperations(definition.operations)
	if err != nil {
		return nil, err
	}
	if err := options.checkNamesExist(description); err != nil {
		return nil, err
	}
	bodies := len(slices.DeleteFunc(slices.Clone(operations), func(op *operation) bool { return op.body == nil }))
	for _, op := range operations {
		if op.err == nil {
			op.tool, op.err = buildTool(definition, op, bindings, min(maxSchemaSize, maxAdapterSize/max(bodies, 1)))
		}
	}
	return assembleAdapter(definition, operations)
}

func (o Options) selectOperations(operations []*operation) ([]*operation, error) {
	if len(operations) == 0 {
		return nil, errors.New("it describes no operation; give the file that has the paths or the entity container")
	}
	groups := slices.Concat(o.Tags, o.EntitySets)
	if len(groups)+len(o.Paths) == 0 {
		return operations, nil
	}
	filter := map[*operation]bool{}
	choose := func(kindName, name string, namesOf func(*operation) []string, matches func(string, string) bool) error {
		var available []string
		found := false
		for _, op := range operations {
			available = append(available, namesOf(op)...)
			if slices.ContainsFunc(namesOf(op), func(local string) bool { return matches(local, name) }) {
				filter[op], found = true, true
			}
		}
		if found {
			return nil
		}
		return fmt.Errorf("no operation has the %s %q; %s", kindName, name, source.SuggestName(name, sortUnique(available)))
	}
	var errs []error
	for _, group := range groups {
		errs = append(errs, choose("tag or entity set", group, func(op *operation) []string { return op.groups }, strings.EqualFold))
	}
	for _, path := range o.Paths {
		errs = append(errs, choose("path", path, func(op *operation) []string { return []string{op.describedPath} }, hasPathPrefix))
	}
	return slices.DeleteFunc(slices.Clone(operations), func(op *operation) bool { return !filter[op] }), errors.Join(errs...)
}

// hasPathPrefix compares whole segments, so that /invoice does not take /invoiceLines.
func hasPathPrefix(path, prefix string) bool {
	rest, found := strings.CutPrefix(path, strings.TrimRight("/"+strings.TrimLeft(prefix, "/"), "/"))
	return found && (rest == "" || rest[0] == '/' || rest[0] == '(')
}

// assembleAdapter loads what it writes, and skips any tool in which the loader finds a fault.
func assembleAdapter(definition *api, operations []*operation) (*Result, error) {
	for {
		result := &Result{Server: definition.server}
		var retained []*operation
		for _, op := range operations {
			if op.err == nil {
				retained = append(retained, op)
			} else {
				result.Skipped = append(result.Skipped, Skipped{toSingleLine(op.label, maxFieldDescriptionLength), toSingleLine(op.err.Error(), maxFieldDescriptionLength)})
			}
		}
		if retained == nil {
			return nil, fmt.Errorf("no operation can be imported; %s: %s", result.Skipped[0].Operation, result.Skipped[0].Reason)
		}
		text, firstLines, err := renderAdapter(definition, retained)
		if err != nil {
			return nil, err
		}
		if result.Adapter, err = adapters.Parse("the adapter", text); err == nil {
			result.Text, result.Notes = text, collectNotes(definition, retained)
			return result, nil
		}
		if !attributeDiagnostics(err, retained, firstLines) {
			return nil, err
		}
	}
}

// attributeDiagnostics gives each fault to the operation on whose lines it is.
func attributeDiagnostics(err error, operations []*operation, firstLines []int) (isAttributed bool) {
	diagnostics, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return false
	}
	for _, err := range diagnostics.Unwrap() {
		diagnostic, _ := errors.AsType[source.Diagnostic](err)
		if after, _ := slices.BinarySearch(firstLines, diagnostic.Line+1); after > 0 {
			operations[after-1].err, isAttributed = cmp.Or(operations[after-1].err, errors.New(diagnostic.Message)), true
		}
	}
	return isAttributed
}

// collectNotes says each thing once, with the tools that it concerns.
func collectNotes(definition *api, operations []*operation) (notes []string) {
	tools := map[string][]string{}
	for _, op := range operations {
		for _, note := range sortUnique(op.notes) {
			tools[note] = append(tools[note], op.name)
		}
	}
	for _, note := range definition.notes {
		notes = append(notes, toSingleLine(note, maxToolDescriptionLength))
	}
	for _, note := range slices.Sorted(maps.Keys(tools)) {
		toolList := tools[note][0]
		if others := len(tools[note]) - 1; others > 0 {
			toolList += fmt.Sprintf(" and %d more", others)
		}
		notes = append(notes, toSingleLine(toolList+": "+note, maxToolDescriptionLength))
	}
	return notes
}

func sortUnique(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
