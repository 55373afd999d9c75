package policies

import (
	"errors"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-mcp/countersign/adapters"
)

// Much of a rule is about the tool, the caller, the organisation and the data, and is the same on each call that passes
// one gate. A plan has that part evaluated, once, by OPA, and keeps the rest of each rule for the calls.
// OPA's own partial evaluation would not do: it inlines helpers, and so loses the conflicts that must refuse a call.

// maxInstances is how many ways a rule's fixed part may hold. With more, as over a large table, the rule stays whole.
const maxInstances = 8

// splitBody is a compiled rule's body in two parts.
type splitBody struct {
	known, residual ast.Body
	retainedVars    ast.VarSet // variables that the open part needs as variables
}

// bodySplitter knows which rules read nothing of a call.
type bodySplitter struct {
	compiler   *ast.Compiler
	knownRules map[*ast.Rule]bool
}

func splitRules(compiler *ast.Compiler) map[*ast.Rule]splitBody {
	s, splits := bodySplitter{compiler, map[*ast.Rule]bool{}}, map[*ast.Rule]splitBody{}
	for _, path := range buildRulePaths(companyPackage, decisionRules...) {
		for _, rule := range compiler.GetRulesExact(ast.MustParseRef(path)) {
			splits[rule] = s.split(rule.Body)
		}
	}
	return splits
}

// split relies on the compiler's order, in which a variable is bound where it first appears.
func (s bodySplitter) split(body ast.Body) splitBody {
	parts, open := splitBody{retainedVars: ast.NewVarSet()}, ast.NewVarSet()
	bound := ast.NewVarSet(ast.InputRootDocument.Value.(ast.Var), ast.DefaultRootDocument.Value.(ast.Var))
	for _, expr := range body {
		vars := expr.Vars(ast.VarVisitorParams{SkipRefCallHead: true})
		if len(expr.With) == 0 && len(vars.Intersect(open)) == 0 && s.isKnown(expr) {
			parts.known = append(parts.known, expr)
			bound.Update(expr.Vars(ast.VarVisitorParams{SkipRefCallHead: true, SkipClosures: true}))
			continue
		}
		parts.residual = append(parts.residual, expr)
		open.Update(vars.Diff(bound))
		if mustStayCompiled(expr) {
			parts.retainedVars.Update(vars)
		}
		ast.WalkRefs(expr, func(ref ast.Ref) bool {
			if head, isVar := ref[0].Value.(ast.Var); isVar {
				parts.retainedVars.Add(head)
			}
			return false
		})
	}
	return parts
}

// mustStayCompiled holds for what has a body of its own, since OPA would not find its index for a copy, and for `with`.
func mustStayCompiled(expr *ast.Expr) bool {
	switch expr.Terms.(type) {
	case *ast.Term, []*ast.Term:
		return len(expr.With) > 0 || ast.ContainsClosures(expr)
	}
	return true
}

func isGateInputRef(ref ast.Ref) bool {
	return slices.ContainsFunc(gateInput, func(part string) bool {
		return len(ref) > 1 && ref[0].Equal(ast.InputRootDocument) && ref[1].Equal(ast.InternedTerm(part))
	})
}

// isKnown reports whether a node, and every rule that it may reach, reads only what a gate sees.
func (s bodySplitter) isKnown(node ast.Node) bool {
	isKnown := true
	ast.WalkRefs(node, func(ref ast.Ref) bool {
		if ref[0].Equal(ast.InputRootDocument) {
			isKnown = isKnown && isGateInputRef(ref)
		} else if ref[0].Equal(ast.DefaultRootDocument) {
			for _, rule := range s.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true}) {
				if _, isCached := s.knownRules[rule]; !isCached {
					s.knownRules[rule] = false // the compiler has refused cycles; one that it missed would count as open
					s.knownRules[rule] = s.isKnown(rule)
				}
				isKnown = isKnown && s.knownRules[rule]
			}
		}
		return false
	})
	return isKnown
}

// gateInputResolver shows OPA's index the gate's input. It keeps every rule that any call could meet.
type gateInputResolver struct{ input *ast.Term }

func (g gateInputResolver) Resolve(ref ast.Ref) (ast.Value, error) {
	if !isGateInputRef(ref) || !ref.IsGround() {
		return nil, ast.UnknownValueErr{}
	}
	value, _ := g.input.Value.Find(ref[1:]) // nil is undefined
	return value, nil
}

// partialEvalResult is the decision rules for one caller and tool.
type partialEvalResult struct {
	*compiledRules
	knownElements [][]*ast.Term // for each of the rules, the elements that every call gets
	residualVars  [][]ast.Var   // likewise, the variables that body binds to arrays of more
	body          ast.Body
}

// getPartialEvalResults has one for the company's rules, and one for each app's.
func (s *Subject) getPartialEvalResults(gate *ToolDecision) (plans []*partialEvalResult, err error) {
	if cached, ok := s.partialEvalResults.Load(gate); ok {
		return cached.([]*partialEvalResult), nil
	}
	plans = make([]*partialEvalResult, len(s.ruleSets))
	for i := 0; i < len(plans) && err == nil; i++ {
		plans[i], err = s.ruleSets[i].partiallyEvaluate(gate.tool, ast.ObjectTerm(s.caller, s.org, gate.toolTerm))
	}
	if err == nil {
		s.partialEvalResults.Store(gate, plans)
	}
	return plans, err
}

func (c *compiledRules) partiallyEvaluate(tool *adapters.Tool, input *ast.Term) (*partialEvalResult, error) {
	p := &partialEvalResult{compiledRules: c, knownElements: make([][]*ast.Term, len(decisionRules)), residualVars: make([][]ast.Var, len(decisionRules))}
	cancel, stop := startEvalTimer()
	defer stop()
	for i, name := range decisionRules {
		path := ast.DefaultRootRef.Append(ast.InternedTerm(companyPackage)).Append(ast.InternedTerm(name))
		if c.compiler.GetRulesExact(path) == nil {
			continue
		}
		candidates, err := c.compiler.RuleIndex(path).Lookup(gateInputResolver{input})
		if err != nil {
			return nil, sanitizeError(err)
		}
		for _, rule := range candidates.Rules {
			parts := c.splits[rule]
			instances, err := c.enumerateBindings(parts.known, input, cancel)
			if err != nil {
				// A call meets that error again, if its own conditions lead there.
				p.add(i, rule.Head.Key, rule.Body)
				continue
			}
			for _, values := range instances {
				if element, body := parts.substituteBindings(rule.Head.Key, values); !isNeverSatisfied(body, tool) {
					p.add(i, element, body)
				}
			}
		}
	}
	return p, nil
}

// isNeverSatisfied reports whether a body begins by taking an argument that no call of the tool can have, and so is never true and never fails.
func isNeverSatisfied(body ast.Body, tool *adapters.Tool) bool {
	if len(body) == 0 || !body[0].IsEquality() || body[0].Negated || mustStayCompiled(body[0]) ||
		tool.Input["additionalProperties"] != false || tool.Input["patternProperties"] != nil {
		return false
	}
	_, binds := body[0].Operand(0).Value.(ast.Var)
	ref, _ := body[0].Operand(1).Value.(ast.Ref)
	if !binds || len(ref) < 3 || !ref.HasPrefix(ast.InputRootRef.Append(ast.InternedTerm("args"))) {
		return false
	}
	name, isName := ref[2].Value.(ast.String)
	return isName && !slices.Contains(tool.ListArgumentNames(), string(name))
}

var errTooManyInstances = errors.New("too many instances")

// enumerateBindings is the values of a fixed part's variables, for each way in which it holds.
func (c *compiledRules) enumerateBindings(fixed ast.Body, input *ast.Term, cancel topdown.Cancel) (all []topdown.QueryResult, _ error) {
	if fixed == nil {
		return []topdown.QueryResult{nil}, nil
	}
	err := c.runQuery(fixed, input, cancel, nil, func(values topdown.QueryResult) error {
		all = append(all, values)
		if len(all) > maxInstances {
			return errTooManyInstances
		}
		return nil
	})
	return all, err
}

// substituteBindings puts values in the place of variables.
func (s splitBody) substituteBindings(element *ast.Term, values topdown.QueryResult) (_ *ast.Term, body ast.Body) {
	for _, name := range s.retainedVars.Sorted() {
		if values[name] != nil {
			body = append(body, ast.Equality.Expr(ast.NewTerm(name), values[name]))
		}
	}
	replace := func(name ast.Var) (ast.Value, error) {
		if values[name] == nil || s.retainedVars.Contains(name) {
			return name, nil
		}
		// The transformer goes on into what it is given, and other calls are reading that.
		return values[name].Copy().Value, nil
	}
	for _, expr := range s.residual {
		if !mustStayCompiled(expr) {
			filled, _ := ast.TransformVars(expr.Copy(), replace) // replace never fails
			expr = filled.(*ast.Expr)
		}
		body = append(body, expr)
	}
	filled, _ := ast.TransformVars(element.Copy().Value, replace)
	return ast.NewTerm(filled.(ast.Value)), body
}

func (p *partialEvalResult) add(rule int, element *ast.Term, body ast.Body) {
	if body == nil {
		p.knownElements[rule] = append(p.knownElements[rule], element)
		return
	}
	name := ast.Var("elements " + strconv.Itoa(len(p.body))) // no rule can spell it
	p.residualVars[rule] = append(p.residualVars[rule], name)
	p.body = append(p.body, ast.Equality.Expr(ast.ArrayComprehensionTerm(element, body), ast.NewTerm(name)))
}

// evaluate answers as the decision query does. It asks for the input only if some rule depends on the call.
func (p *partialEvalResult) evaluate(input func() [][2]*ast.Term) (elements [][]any, err error) {
	var values topdown.QueryResult
	if p.body != nil {
		if values, err = p.evaluateOnce(p.body, nil, input()); err != nil {
			return nil, err
		}
	}
	elements = make([][]any, len(decisionRules))
	for i := range elements {
		terms := slices.Clone(p.knownElements[i])
		for _, name := range p.residualVars[i] {
			values[name].Value.(*ast.Array).Foreach(func(element *ast.Term) { terms = append(terms, element) })
		}
		if len(terms) > 1 {
			terms = ast.NewSet(terms...).Slice()
		}
		if elements[i], err = convertTermsToJSON(terms); err != nil {
			return nil, err
		}
	}
	return elements, nil
}
