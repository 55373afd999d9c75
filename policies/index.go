package policies

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// OPA's index skips a rule whose own body compares input.tool.name with literals. It cannot see through a named set,
// a list in the data or a helper rule, so each such rule would be tried on every call. spellOutTools adds the literal
// condition that these imply. An implied condition changes no answer, and no rule is dropped here.

// maxIndexedTools keeps the index small. A rule about more tools is tried on every call.
const maxIndexedTools = 200

// toolSetResolver reads modules whose references have been resolved.
type toolSetResolver struct {
	checked *ast.Compiler // the same modules, compiled
	data    ast.Value
	rules   map[string][]*ast.Rule // by path
	implied map[string]ast.Set     // likewise; nil for a helper that may hold for any tool
}

func addToolIndexHints(checked *ast.Compiler, data map[string]any) ast.CompilerStage {
	return func(compiler *ast.Compiler) *ast.Error {
		l := toolSetResolver{checked, ast.MustInterfaceToValue(data), map[string][]*ast.Rule{}, map[string]ast.Set{}}
		var entrypoint []*ast.Rule
		hasOverride := false
		for _, module := range compiler.Modules {
			for _, rule := range module.Rules {
				if path := rule.Ref().String(); getEntrypointName(rule) == "" {
					l.rules[path] = append(l.rules[path], rule)
				} else {
					entrypoint = append(entrypoint, rule)
				}
			}
			// `with` can give a list or a helper another value.
			ast.WalkWiths(module, func(withRole *ast.With) bool {
				target, _ := withRole.Target.Value.(ast.Ref)
				hasOverride = hasOverride || !target.HasPrefix(ast.InputRootRef)
				return false
			})
		}
		for i := 0; i < len(entrypoint) && !hasOverride; i++ {
			if tools, isIndexed := l.inferTools(entrypoint[i].Body); tools != nil && !isIndexed && tools.Len() <= maxIndexedTools {
				location := newGeneratedLocation(entrypoint[i])
				entrypoint[i].Body.Append(ast.Member.Expr(newToolNameTerm().SetLocation(location), ast.NewTerm(tools.Copy()).SetLocation(location)).SetLocation(location))
			}
		}
		return nil
	}
}

func newToolNameTerm() *ast.Term {
	return ast.RefTerm(ast.VarTerm("input"), ast.StringTerm("tool"), ast.StringTerm("name"))
}

// newGeneratedLocation is where code that is made for a rule is reported. It has no text, by which coverage tells it from what was written.
func newGeneratedLocation(rule *ast.Rule) *ast.Location {
	return ast.NewLocation(nil, rule.Location.File, rule.Location.Row, rule.Location.Col)
}

// inferTools is a set that the tool is in whenever the body holds, or nil. spelt says that the index sees it already.
func (l toolSetResolver) inferTools(body ast.Body) (tools ast.Set, isIndexed bool) {
	name := newToolNameTerm()
	for _, expr := range body {
		if expr.Negated || len(expr.With) > 0 {
			continue
		}
		var found ast.Set
		var other *ast.Term
		operands := expr.Operands()
		switch term, isSingleTerm := expr.Terms.(*ast.Term); {
		case isSingleTerm:
			found = l.inferConditionTools(term)
		case len(operands) != 2:
		case expr.Operator().Equal(ast.Member.Ref()) && operands[0].Equal(name):
			other = operands[1]
			found = collectStrings(l.resolveConstant(other))
		case (expr.IsEquality() || expr.Operator().Equal(ast.Equal.Ref())) && slices.ContainsFunc(operands, name.Equal):
			other = operands[0]
			if other.Equal(name) {
				other = operands[1]
			}
			if text, isText := l.resolveConstant(other).(ast.String); isText {
				found = ast.NewSet(ast.NewTerm(text))
			}
		}
		if found != nil && found.Len() > 0 && (tools == nil || found.Len() < tools.Len()) {
			tools, isIndexed = found, other != nil && ast.IsConstant(other.Value)
		}
	}
	return tools, isIndexed
}

// inferConditionTools takes `tools[input.tool.name]`, or a helper that says yes or no.
func (l toolSetResolver) inferConditionTools(term *ast.Term) ast.Set {
	ref, isRef := term.Value.(ast.Ref)
	if !isRef {
		return nil
	}
	if last := len(ref) - 1; ref[last].Equal(newToolNameTerm()) {
		set, _ := l.resolveConstant(ast.NewTerm(ref[:last])).(ast.Set)
		return collectStrings(set)
	}
	path := ref.String()
	if tools, isCached := l.implied[path]; isCached {
		return tools
	}
	var union ast.Set
	for _, rule := range l.findDefinitions(ref) {
		if rule.Default && rule.Head.Value.Equal(ast.BooleanTerm(false)) {
			continue
		}
		tools, _ := l.inferTools(rule.Body)
		if tools == nil {
			union = nil
			break
		}
		if union != nil {
			tools = tools.Union(union)
		}
		union = tools
	}
	l.implied[path] = union
	return union
}

// findDefinitions is all the rules that give a path its value, if each gives one whole value and has no else.
func (l toolSetResolver) findDefinitions(ref ast.Ref) []*ast.Rule {
	rules := l.rules[ref.String()]
	if !ast.DefaultRootDocument.Equal(ref[0]) || len(rules) != len(l.checked.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) ||
		slices.ContainsFunc(rules, func(r *ast.Rule) bool {
			return r.Else != nil || r.Head.RuleKind() != ast.SingleValue || len(r.Head.Args) > 0 || !r.Head.Ref().IsGround()
		}) {
		return nil
	}
	return rules
}

// resolveConstant is the one value that a term can have on any call, or nil.
func (l toolSetResolver) resolveConstant(term *ast.Term) ast.Value {
	if ast.IsConstant(term.Value) {
		return term.Value
	}
	ref, isRef := term.Value.(ast.Ref)
	if !isRef || !ast.DefaultRootDocument.Equal(ref[0]) || slices.ContainsFunc(ref[1:], func(step *ast.Term) bool { return !ast.IsScalar(step.Value) }) {
		return nil
	}
	stored, err := l.data.Find(ref[1:])
	if len(l.checked.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) == 0 && err == nil {
		return stored
	}
	if rules := l.findDefinitions(ref); err != nil && len(rules) == 1 && ast.IsConstant(rules[0].Head.Value.Value) {
		return rules[0].Head.Value.Value
	}
	return nil
}

// collectStrings is the members of an array or a set, if all are texts.
func collectStrings(collection ast.Value) ast.Set {
	members, iterable := collection.(interface{ Foreach(func(*ast.Term)) })
	if !iterable {
		return nil
	}
	texts, isExhaustive := ast.NewSet(), true
	members.Foreach(func(member *ast.Term) {
		_, isText := member.Value.(ast.String)
		isExhaustive = isExhaustive && isText
		texts.Add(member)
	})
	if !isExhaustive {
		return nil
	}
	return texts
}
