package jq

import (
	"fmt"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// filterMarks are the characters that show a text to be a pattern or a filter.
const filterMarks = `'"%*=<>`

// safety says where in a filter a value may stand.
type safety int

const (
	raw      safety = iota // nowhere
	unquoted               // not between quotes, which it could close
	safe
)

var (
	quoteEscapers    = strings.Fields(`odata odata_v2 like`)
	escapers         = strings.Fields(`decimal length fixed date date_epoch date_odata date_parts timestamp timestamp_odata translate sqlfilter only all_of plain empty`)
	trustedRoots     = []string{"org", "call", "page", "secrets", "session"}
	filterParameters = []string{"$filter", "sqlfilters"}
)

// joinCheck finds the first unescaped value that a tree joins into text for the ERP.
type joinCheck struct {
	*Library
	use Use
	err error
}

func (l *Library) checkJoins(tree any, use Use) error {
	if use == Local {
		return nil
	}
	c := &joinCheck{Library: l, use: use}
	_, isDefinition := tree.(*gojq.FuncDef)
	walk(tree, func(text *gojq.String) {
		if len(text.Queries) > 1 {
			c.checkInterpolation(text.Queries)
		}
	})
	walk(tree, func(query *gojq.Query) {
		switch {
		case query.Op == gojq.OpAdd:
			if parts := flattenOperands(query, gojq.OpAdd); slices.ContainsFunc(parts, isStringLiteral) {
				c.checkInterpolation(parts)
			}
		case query.Op == gojq.OpUpdateAdd && use == Query && !isDefinition: // a definition may be adding up a result
			c.requireSafe(query.Right)
		case query.Op == gojq.OpPipe && query.Patterns == nil:
			c.checkPipeline(listElements(query.Left), flattenOperands(query.Right, gojq.OpPipe)[0])
		}
	})
	walk(tree, func(field *gojq.ObjectKeyVal) {
		if key, value := splitObjectField(field); use == Query && slices.Contains(filterParameters, strings.ToLower(key)) {
			c.requireSafe(value)
		}
	})
	return c.err
}

func (c *joinCheck) checkPipeline(parts []*gojq.Query, next *gojq.Query) {
	switch {
	case isCall(next, "all_of"):
		c.requireSafe(parts...)
	case isCall(next, "join"):
		c.checkInterpolation(slices.Concat(parts, next.Term.Func.Args))
	case isCall(next, "add") && slices.ContainsFunc(parts, isStringLiteral):
		c.checkInterpolation(parts)
	}
}

// checkInterpolation checks the parts that make up one text.
func (c *joinCheck) checkInterpolation(parts []*gojq.Query) {
	if c.use != Query && !strings.ContainsAny(concatLiterals(parts...), filterMarks) {
		return
	}
	c.requireSafe(parts...)
	var open rune
	for _, part := range parts {
		if open != 0 && c.err == nil && c.getSafety(part) == unquoted {
			c.err = fmt.Errorf("%s stands between quotes that its value could close; odata adds its own, and inside quotes use sqlfilter or only(regex)", part)
		}
		for _, char := range concatLiterals(part) {
			if char == open {
				open = 0
			} else if open == 0 && (char == '\'' || char == '"') {
				open = char
			}
		}
	}
}

func (c *joinCheck) requireSafe(parts ...*gojq.Query) {
	for _, part := range parts {
		if c.err == nil && c.getSafety(part) == raw {
			c.err = fmt.Errorf("%s is put into text unescaped; pipe it to odata, like, sqlfilter or only(regex), "+
				"or to plain if no filter language reads it", part)
		}
	}
}

// listEscapedFields lists the keys that a tree's objects give only escaped values.
func (l *Library) listEscapedFields(tree any) (keys []string) {
	var unescaped []string
	walk(tree, func(field *gojq.ObjectKeyVal) {
		if key, value := splitObjectField(field); l.getSafety(value) == raw {
			unescaped = append(unescaped, key)
		} else {
			keys = append(keys, key)
		}
	})
	return slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(unescaped, key) })
}

// splitObjectField spells out an object's field, so that {a} is {a: .a}.
func splitObjectField(field *gojq.ObjectKeyVal) (key string, value *gojq.Query) {
	key = field.Key
	if field.KeyString != nil {
		key = field.KeyString.Str
	}
	if field.Val != nil {
		return key, field.Val
	}
	return key, &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIndex, Index: &gojq.Index{Name: key}}}
}

func flattenOperands(query *gojq.Query, operator gojq.Operator) []*gojq.Query {
	if query.Op != operator {
		return []*gojq.Query{query}
	}
	return append(flattenOperands(query.Left, operator), flattenOperands(query.Right, operator)...)
}

// listElements is the parts of a written-out array, or else the query itself.
func listElements(query *gojq.Query) []*gojq.Query {
	if term := query.Term; term != nil && term.Array != nil && term.Array.Query != nil && term.SuffixList == nil {
		return flattenOperands(term.Array.Query, gojq.OpComma)
	}
	return []*gojq.Query{query}
}

func isCall(query *gojq.Query, name string) bool {
	return query.Term != nil && query.Term.Func != nil && query.Term.Func.Name == name
}

func isStringLiteral(query *gojq.Query) bool { return query.Term != nil && query.Term.Str != nil }

// concatLiterals is all the fixed text among the parts.
func concatLiterals(parts ...*gojq.Query) string {
	var text strings.Builder
	for _, part := range parts {
		if isStringLiteral(part) {
			text.WriteString(part.Term.Str.Str + concatLiterals(part.Term.Str.Queries...))
		}
	}
	return text.String()
}

// getSafety is that of the least safe value. Fixed values and the operator's own are safe.
func (l *Library) getSafety(queries ...*gojq.Query) safety {
	minimum := safe
	for _, query := range queries {
		switch {
		case query == nil:
			return raw
		case query.Term != nil:
			minimum = min(minimum, l.getTermSafety(query.Term))
		case query.Op != gojq.OpPipe:
			minimum = min(minimum, l.getSafety(query.Left, query.Right))
		case query.Patterns == nil && (isCall(query.Right, "tostring") || isCall(query.Right, "join")):
			minimum = min(minimum, l.getSafety(query.Left), l.getSafety(query.Right.Term.Func.Args...))
		default:
			minimum = min(minimum, l.getSafety(query.Right))
		}
	}
	return minimum
}

func (l *Library) getTermSafety(term *gojq.Term) safety {
	if term.Type == gojq.TermTypeIndex && slices.Contains(trustedRoots, term.Index.Name) {
		return safe
	}
	if slices.ContainsFunc(term.SuffixList, func(suffix *gojq.Suffix) bool { return suffix.Index != nil }) {
		return raw // a slice can cut a quote off
	}
	switch term.Type {
	case gojq.TermTypeNumber, gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse:
		return safe
	case gojq.TermTypeString:
		return l.getSafety(term.Str.Queries...)
	case gojq.TermTypeQuery:
		return l.getSafety(term.Query)
	case gojq.TermTypeArray:
		if term.Array.Query == nil {
			return safe
		}
		return l.getSafety(term.Array.Query)
	case gojq.TermTypeFunc:
		return l.getCallSafety(term.Func)
	case gojq.TermTypeIf:
		branches := []*gojq.Query{term.If.Then, term.If.Else}
		for _, branch := range term.If.Elif {
			branches = append(branches, branch.Then)
		}
		return l.getSafety(branches...)
	default:
		return raw
	}
}

func (l *Library) getCallSafety(call *gojq.Func) safety {
	switch def := l.findDefinition(call); {
	case def != nil:
		return def.safety
	case slices.Contains(escapers, call.Name):
		return safe
	case slices.Contains(quoteEscapers, call.Name):
		return unquoted
	case call.Name == "map":
		return l.getSafety(call.Args...)
	default:
		return raw
	}
}
