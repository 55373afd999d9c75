package policies

import (
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// toolSet has a bit for each tool's name. No operation changes its operands, and the zero value is empty.
type toolSet struct{ bits big.Int }

func newSingleToolSet(index int) (one toolSet) {
	one.bits.SetBit(&one.bits, index, 1)
	return one
}

func (t toolSet) intersect(other toolSet) (both toolSet) {
	both.bits.And(&t.bits, &other.bits)
	return both
}

func (t toolSet) union(other toolSet) (either toolSet) {
	either.bits.Or(&t.bits, &other.bits)
	return either
}

func (t toolSet) subtract(other toolSet) (rest toolSet) {
	rest.bits.AndNot(&t.bits, &other.bits)
	return rest
}

func (t toolSet) isEmpty() bool                 { return t.bits.Sign() == 0 }
func (t toolSet) intersects(other toolSet) bool { return !t.intersect(other).isEmpty() }

// inferredType is what is known at load of one thing that a term can be. The zero value is anything.
type inferredType struct {
	kind          string               // as Rego names types, or empty for any
	path          string               // under input or data; empty for what a rule builds
	fields        map[string]typeUnion // of an object
	elements      typeUnion            // an array's or a set's elements, or what an open object has under other keys
	literal       ast.Value            // a scalar's value
	location      *ast.Location        // where a rule spells it out
	isComplete    bool                 // a collection that has just these members on every call
	isPartial     bool                 // a field that is there for some organisations only
	dependsOnCall bool                 // is, or is made from, arguments or facts
	symbols       *symbolTable         // all that this text can be
	rules         []*ast.Rule          // that define this document
	keySource     typeUnion            // the object whose keys this set holds

	// An argument or a fact has one shape for each type that it has in any tool.
	definedIn, optionalIn toolSet
}

// typeUnion is all that a term can be.
type typeUnion []*inferredType

func newAnyType(dependsOnCall bool) typeUnion { return typeUnion{{dependsOnCall: dependsOnCall}} }

func (v typeUnion) dependsOnCall() bool {
	return slices.ContainsFunc(v, func(s *inferredType) bool { return s.dependsOnCall })
}

// getToolSets is those that have the value. It is not bound to any, unless it can only be an argument or a fact.
func (v typeUnion) getToolSets() (has, optional toolSet, bound bool) {
	for _, s := range v {
		if s.definedIn.isEmpty() {
			return toolSet{}, toolSet{}, false
		}
		has, optional = has.union(s.definedIn), optional.union(s.optionalIn)
	}
	return has, optional, len(v) > 0
}

// listKinds is the types that the value has in a call of these tools, or nil if it can have any.
func (v typeUnion) listKinds(tools toolSet) (kinds []string) {
	for _, s := range v {
		if !s.definedIn.isEmpty() && !s.definedIn.intersects(tools) {
			continue
		}
		if s.kind == "" {
			return nil
		}
		if !slices.Contains(kinds, s.kind) {
			kinds = append(kinds, s.kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

// getFieldType is empty if nothing that the value can be has the key.
func (v typeUnion) getFieldType(key string) (found typeUnion) {
	for _, s := range v {
		found = append(found, s.fields[key]...)
		switch {
		case s.kind == "":
			found = append(found, &inferredType{dependsOnCall: s.dependsOnCall, definedIn: s.definedIn, path: s.path + "." + key, isPartial: true})
		case s.kind == "set", s.kind == "object" && (s.fields[key] == nil || !s.definedIn.isEmpty()):
			found = append(found, s.elements...)
		}
	}
	return found
}

// getMemberTypes is what iterating yields.
func (v typeUnion) getMemberTypes() (found typeUnion) {
	for _, s := range v {
		if s.kind == "" {
			found = append(found, &inferredType{dependsOnCall: s.dependsOnCall})
		}
		found = append(found, s.elements...)
		for _, key := range slices.Sorted(maps.Keys(s.fields)) {
			found = append(found, s.fields[key]...)
		}
	}
	return found
}

// getKeyTypes is what iterating yields as indexes.
func (v typeUnion) getKeyTypes() (found typeUnion) {
	for _, s := range v {
		switch {
		case s.kind == "set":
			found = append(found, s.elements...)
		case s.kind == "object" && s.elements == nil:
			for _, key := range slices.Sorted(maps.Keys(s.fields)) {
				found = append(found, &inferredType{kind: "string", literal: ast.String(key), location: s.location, dependsOnCall: s.dependsOnCall})
			}
		default:
			found = append(found, &inferredType{dependsOnCall: s.dependsOnCall})
		}
	}
	return found
}

// listFieldNames is the keys that the value has in a call of these tools.
func (v typeUnion) listFieldNames(tools toolSet) (names []string) {
	for _, s := range v {
		for name, field := range s.fields {
			if has, _, bound := field.getToolSets(); !bound || has.intersects(tools) {
				names = append(names, name)
			}
		}
	}
	return sortUnique(names)
}

// path is where the value comes from, or empty.
func (v typeUnion) path() string {
	for _, s := range v {
		if strings.HasPrefix(s.path, "input") || strings.HasPrefix(s.path, "data") {
			return s.path
		}
	}
	return ""
}

// listStringLiterals is the strings that the value can be, and whether it can be nothing else.
func (v typeUnion) listStringLiterals() (texts []string, isExhaustive bool) {
	for _, s := range v {
		if text, ok := s.literal.(ast.String); ok {
			texts = append(texts, string(text))
		}
	}
	return texts, len(texts) > 0 && len(texts) == len(v)
}

// inferType describes a JSON document. One that is only a sample tells types, and no values.
func inferType(path string, document ast.Value, sample bool) *inferredType {
	s := &inferredType{kind: ast.ValueName(document), path: path, isComplete: !sample}
	switch document := document.(type) {
	case ast.Object:
		s.fields = map[string]typeUnion{}
		document.Foreach(func(key, field *ast.Term) {
			name, _ := key.Value.(ast.String)
			s.fields[string(name)] = typeUnion{inferType(path+"."+string(name), field.Value, sample)}
		})
		if sample && document.Len() == 0 {
			s.elements = newAnyType(false)
		}
	case *ast.Array:
		document.Foreach(func(element *ast.Term) { s.elements = append(s.elements, inferType(path+"[_]", element.Value, sample)) })
		if sample && document.Len() == 0 {
			s.elements = newAnyType(false)
		}
	case ast.Null:
		if sample {
			s.kind = ""
		} else {
			s.literal = document
		}
	default:
		if !sample {
			s.literal = document
		}
	}
	return s
}
