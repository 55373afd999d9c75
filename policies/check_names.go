package policies

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/source"
)

// comparison is checked once the body has said which tools it is about, since an argument's type differs by tool.
type comparison struct {
	left, right typeUnion
	location    *ast.Location
}

// getSymbolTable is the names that the value is one of, apart from defaults that the policy spells out.
func (v typeUnion) getSymbolTable() (symbols *symbolTable) {
	for _, s := range v {
		if s.literal != nil {
			continue
		}
		if s.symbols == nil || symbols != nil && symbols != s.symbols {
			return nil
		}
		symbols = s.symbols
	}
	return symbols
}

func (b *bodyAnalysis) recordComparison(left, right typeUnion) {
	b.comparisons = append(b.comparisons, comparison{left, right, b.location})
	b.checkNames(left, right, true)
	b.checkNames(right, left, true)
}

// checkNames refuses a text that a name is compared with and can never equal.
// A table or a data file may hold other words too, so there only a likely misspelling is a fault.
func (b *bodyAnalysis) checkNames(name, literals typeUnion, strict bool) {
	symbols := name.getSymbolTable()
	if symbols == nil {
		return
	}
	for _, s := range literals {
		literal, _ := s.literal.(ast.String)
		text := string(literal)
		if _, exists := symbols.names[text]; exists || !strings.ContainsFunc(text, unicode.IsLetter) {
			continue
		}
		names := slices.DeleteFunc(symbols.listNames(), func(name string) bool { return name == "" })
		if _, isSimilar := source.FindNearest(text, names); isSimilar || strict && s.location != nil {
			origin := ""
			if path := (typeUnion{s}).path(); path != "" {
				origin = ", which " + path + " holds"
			}
			b.checker.reportAt(cmp.Or(s.location, b.location), "there is no %s %q%s; %s", symbols.kind, text, origin, source.SuggestName(text, names))
		}
	}
}

// analyzeEquality is a condition that two values are the same, or that they differ.
func (b *bodyAnalysis) analyzeEquality(left, right typeUnion, same bool) {
	if same && len(right) == 1 && right[0].kind == "null" {
		left, right = right, left
	}
	if kinds := right.listKinds(b.checker.allTools); same && len(left) == 1 && left[0].kind == "null" && right.path() != "" &&
		right.dependsOnCall() && kinds != nil && !slices.Contains(kinds, "null") {
		b.addTypeError(b.location, "%s is never null; to ask if it is left out, write `not %[1]s`", right.path())
	}
	b.recordComparison(left, right)
	b.narrowTools(left, right, same, len(right) == 1)
	b.narrowTools(right, left, same, len(left) == 1)
}

func (b *bodyAnalysis) analyzeMembership(element, collection typeUnion, isCondition bool) {
	if len(collection) == 1 && collection[0].keySource.dependsOnCall() {
		if names, isExhaustive := element.listStringLiterals(); isExhaustive && len(names) == 1 {
			onUndefined := undefinedTested
			if b.isNegated || !isCondition {
				onUndefined = undefinedDefaulted
			}
			b.resolveField(collection[0].keySource, names[0], b.location, onUndefined)
		}
		return
	}
	members := b.checker.getMemberTypes(collection)
	b.recordComparison(element, members)
	if isCondition {
		b.narrowTools(element, members, !b.isNegated, len(collection) == 1 && collection[0].isComplete)
	}
}

// narrowTools keeps the tools whose name, module, effect or permission is among the texts, or else those whose is not.
// Only texts that all count on every call can rule a tool out.
func (b *bodyAnalysis) narrowTools(field, candidates typeUnion, keep, isComplete bool) {
	if len(field) != 1 || field[0].symbols == nil || !field[0].symbols.isToolAttribute {
		return
	}
	symbols := field[0].symbols
	texts, isExhaustive := candidates.listStringLiterals()
	var tools toolSet
	for _, text := range texts {
		tools = tools.union(symbols.names[text])
	}
	switch {
	case keep && isExhaustive:
		b.tools = b.tools.intersect(tools)
		b.hasExplicitTools = b.hasExplicitTools || symbols == b.checker.tools && isComplete && candidates[0].location != nil
	case !keep && isComplete:
		b.tools = b.tools.subtract(tools)
	}
}

// analyzeAffix is a condition on how a name starts or ends.
func (b *bodyAnalysis) analyzeAffix(field, part typeUnion, matches func(name, part string) bool, isCondition bool) {
	symbols := field.getSymbolTable()
	texts, isExhaustive := part.listStringLiterals()
	if symbols == nil || !isExhaustive || len(texts) > 1 {
		return
	}
	var matching typeUnion
	for name := range symbols.names {
		if matches(name, texts[0]) {
			matching = append(matching, &inferredType{literal: ast.String(name)})
		}
	}
	if matching == nil {
		b.addTypeError(b.location, "no %s matches %q; %s", symbols.kind, texts[0], source.SuggestName(texts[0], symbols.listNames()))
	} else if isCondition {
		b.narrowTools(field, matching, !b.isNegated, true)
	}
}

func (b *bodyAnalysis) checkComparisons(tools toolSet) {
	for _, c := range b.comparisons {
		left, right := c.left.listKinds(tools), c.right.listKinds(tools)
		shared := func(kind string) bool { return slices.Contains(right, kind) }
		// `x != null` is a habit from other languages, and does no harm.
		if left == nil || right == nil || slices.ContainsFunc(left, shared) || slices.Equal(left, []string{"null"}) || slices.Equal(right, []string{"null"}) {
			continue
		}
		b.addTypeError(c.location, "this compares %s with %s; give both one type: a number has no quotes, and to_number reads a string",
			describeValue(c.left, left), describeValue(c.right, right))
	}
}

func describeValue(v typeUnion, kinds []string) string {
	text := strings.Join(kinds, " or ")
	if path := v.path(); path != "" {
		return path + " (" + text + ")"
	}
	if len(v) == 1 && v[0].literal != nil {
		return v[0].literal.String() + " (" + text + ")"
	}
	return "a value of type " + text
}
