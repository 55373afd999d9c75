package jq

import (
	"reflect"
	"slices"

	"github.com/itchyny/gojq"
)

// Ref is a path from the input that an expression reads, such as .args.id.
type Ref struct {
	Path     []string
	Optional bool // ends in ?
	Shared   bool // stands in a definition
	Direct   bool // certainly starts at the input, and not at a value that was piped in
}

// collectReferences lists the functions that a tree calls and the paths that it reads.
func collectReferences(tree any) (calls []string, refs []Ref) {
	direct := map[*gojq.Term]bool{}
	if query, ok := tree.(*gojq.Query); ok {
		markDirect(direct, query)
	}
	walk(tree, func(term *gojq.Term) {
		if term.Func != nil {
			calls = append(calls, term.Func.Name)
		}
		if ref := getReferencePath(term); len(ref.Path) > 0 {
			ref.Direct = direct[term]
			refs = append(refs, ref)
		}
	})
	return calls, refs
}

// markDirect marks the terms that get the same input as the queries do. It passes over any that it is not sure of.
func markDirect(direct map[*gojq.Term]bool, queries ...*gojq.Query) {
	for _, query := range queries {
		switch {
		case query == nil:
		case query.Term != nil:
			direct[query.Term] = true
			markDirect(direct, getInterpolatedParts(query.Term)...)
		case query.Op == gojq.OpModify, query.Op == gojq.OpPipe && query.Patterns == nil:
			markDirect(direct, query.Left)
		default:
			markDirect(direct, query.Left, query.Right)
		}
	}
}

func getInterpolatedParts(term *gojq.Term) (parts []*gojq.Query) {
	switch {
	case term.Array != nil:
		return []*gojq.Query{term.Array.Query}
	case term.Str != nil:
		return term.Str.Queries
	case term.Object != nil:
		for _, field := range term.Object.KeyVals {
			parts = append(parts, field.KeyQuery, field.Val)
		}
	case term.If != nil:
		parts = []*gojq.Query{term.If.Cond, term.If.Then, term.If.Else}
		for _, branch := range term.If.Elif {
			parts = append(parts, branch.Cond, branch.Then)
		}
	}
	return append(parts, term.Query)
}

func getReferencePath(term *gojq.Term) (ref Ref) {
	if term.Type != gojq.TermTypeIndex {
		return ref
	}
	for _, suffix := range slices.Concat([]*gojq.Suffix{{Index: term.Index}}, term.SuffixList) {
		switch index := suffix.Index; {
		case index != nil && index.Name != "":
			ref.Path = append(ref.Path, index.Name)
		case index != nil && index.Str != nil && index.Str.Queries == nil:
			ref.Path = append(ref.Path, index.Str.Str)
		default:
			ref.Optional = suffix.Optional
			return ref
		}
	}
	return ref
}

// walk visits each node of type T in a syntax tree, children first.
func walk[T any](tree any, visit func(*T)) { walkValue(reflect.ValueOf(tree), visit) }

func walkValue[T any](value reflect.Value, visit func(*T)) {
	switch value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			walkValue(value.Index(i), visit)
		}
	case reflect.Pointer:
		if value.IsNil() {
			return
		}
		for i := range value.Elem().NumField() { //nolint:modernize // Fields doubles what a load allocates
			walkValue(value.Elem().Field(i), visit)
		}
		if node, ok := value.Interface().(*T); ok {
			visit(node)
		}
	}
}
