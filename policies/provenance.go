package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
)

// These marks end the path of a field from which a rule computed a budget's name or unit. The source's value is the computed suffix.
const (
	derivedNameMark = ".~name"
	derivedUnitMark = ".~unit"
)

// textProvenance is what static analysis knows of a text that a rule computes.
type textProvenance struct {
	prefix     string // literal text with which it always starts
	isConstant bool   // it is prefix and no more
	// inputs are the paths below input on which the rest depends, each starting with "args" or "facts".
	inputs [][]string
}

// chargeProvenance is the provenance of the budget that one charge rule names.
type chargeProvenance struct{ name, unit textProvenance }

// analyzeCharges finds the arguments and facts that flow into the budget name and unit of each charge rule.
// The base policy's rules are left out: they name configured budgets, whose unit is a literal copy of a fact.
func analyzeCharges(compiler *ast.Compiler) (charges []chargeProvenance) {
	for file, module := range compiler.Modules {
		for _, rule := range module.Rules {
			if getEntrypointName(rule) != "charge" || strings.HasPrefix(file, basePrefix) || rule.Head.Key == nil {
				continue
			}
			flow := newDataFlow(compiler, rule.Body)
			element, isObject := flow.resolve(rule.Head.Key).Value.(ast.Object)
			if !isObject {
				whole := flow.analyzeText(rule.Head.Key)
				charges = append(charges, chargeProvenance{whole, whole})
			} else if name := element.Get(ast.StringTerm("budget")); name != nil {
				charges = append(charges, chargeProvenance{flow.analyzeText(name), flow.analyzeText(element.Get(ast.StringTerm("unit")))})
			}
		}
	}
	return charges
}

func (s *Subject) analyzeCharges() (charges []chargeProvenance) {
	for _, part := range s.ruleSets {
		charges = append(charges, analyzeCharges(part.compiler)...)
	}
	return charges
}

// dataFlow has the terms that give each variable of a compiled rule body its value.
type dataFlow struct {
	compiler    *ast.Compiler
	definitions map[ast.Var][]*ast.Term
}

// newDataFlow relies on the compiler having ordered body so that a variable is bound by the first expression that mentions it.
func newDataFlow(compiler *ast.Compiler, body ast.Body) *dataFlow {
	flow := &dataFlow{compiler, map[ast.Var][]*ast.Term{}}
	for _, expr := range body {
		var operands []*ast.Term
		switch terms := expr.Terms.(type) {
		case *ast.Term:
			operands = []*ast.Term{terms}
		case []*ast.Term:
			operands = terms[1:]
		}
		for i, operand := range operands {
			var definitions []*ast.Term
			switch _, isRef := operand.Value.(ast.Ref); {
			case isRef: // its unbound variables iterate over keys
				definitions = []*ast.Term{operand}
			case expr.IsEquality():
				definitions = []*ast.Term{operands[1-i]}
			case expr.IsCall():
				definitions = []*ast.Term{ast.CallTerm(append([]*ast.Term{expr.OperatorTerm()}, operands[:i]...)...)}
			}
			for _, withRole := range expr.With {
				definitions = append(definitions, withRole.Value)
			}
			flow.bindVariables(operand, definitions)
		}
	}
	return flow
}

func (f *dataFlow) bindVariables(operand *ast.Term, definitions []*ast.Term) {
	variables := ast.NewVarVisitor().WithParams(ast.VarVisitorParams{SkipRefHead: true, SkipClosures: true})
	variables.Walk(operand)
	for variable := range variables.Vars() {
		if f.definitions[variable] == nil {
			f.definitions[variable] = definitions
		}
	}
}

// resolve follows a variable to the one term that defines it, if there is one.
func (f *dataFlow) resolve(term *ast.Term) *ast.Term {
	for range len(f.definitions) {
		variable, isVariable := term.Value.(ast.Var)
		if !isVariable || len(f.definitions[variable]) != 1 {
			break
		}
		term = f.definitions[variable][0]
	}
	return term
}

func (f *dataFlow) analyzeText(term *ast.Term) (text textProvenance) {
	if term == nil {
		return text
	}
	switch value := f.resolve(term).Value.(type) {
	case ast.String:
		return textProvenance{prefix: string(value), isConstant: true}
	case ast.Call:
		text.prefix = f.findLiteralPrefix(value)
	}
	f.collectInputs(term, &text.inputs, map[any]bool{})
	return text
}

// findLiteralPrefix returns the literal text with which the result of a call of concat or sprintf starts.
func (f *dataFlow) findLiteralPrefix(call ast.Call) (prefix string) {
	if len(call) != 3 {
		return ""
	}
	first, _ := f.resolve(call[1]).Value.(ast.String)
	parts, isArray := f.resolve(call[2]).Value.(*ast.Array)
	switch name := call[0].String(); {
	case name == ast.Sprintf.Name:
		prefix, _, _ = strings.Cut(string(first), "%")
	case name == ast.Concat.Name && isArray && f.resolve(call[1]).IsGround():
		for i := range parts.Len() - 1 {
			part, isLiteral := f.resolve(parts.Elem(i)).Value.(ast.String)
			if !isLiteral {
				break
			}
			prefix += string(part) + string(first)
		}
	}
	return prefix
}

// collectInputs adds the arguments and facts that node may depend on: through variables, and through every rule or function that it uses.
func (f *dataFlow) collectInputs(node any, inputs *[][]string, visited map[any]bool) {
	ast.WalkTerms(node, func(term *ast.Term) bool {
		switch value := term.Value.(type) {
		case ast.Var:
			if !visited[value] {
				visited[value] = true
				for _, definition := range f.definitions[value] {
					f.collectInputs(definition, inputs, visited)
				}
			}
		case ast.Call:
			if len(value) == 4 && value[0].String() == ast.ObjectGet.Name {
				if object, isRef := f.resolve(value[1]).Value.(ast.Ref); isRef {
					f.collectInputs(ast.ArrayTerm(ast.NewTerm(object.Append(value[2])), value[3]), inputs, visited)
					return true
				}
			}
		case ast.Ref:
			if head, isAlias := f.resolve(value[0]).Value.(ast.Ref); isAlias && head.HasPrefix(ast.InputRootRef) {
				f.collectInputs(ast.NewTerm(head.Concat(value[1:])), inputs, visited)
				return true
			}
			*inputs = append(*inputs, findInputPaths(value)...)
			if !value.HasPrefix(ast.DefaultRootRef) {
				break
			}
			for _, helper := range f.compiler.GetRulesDynamicWithOpts(value, ast.RulesOptions{}) {
				if !visited[helper] {
					visited[helper] = true
					f.collectInputs(helper, inputs, visited)
				}
			}
		}
		return false
	})
}

// findInputPaths returns the constant start of ref if it leads into the arguments or the facts.
func findInputPaths(ref ast.Ref) [][]string {
	if !ref.HasPrefix(ast.InputRootRef) {
		return nil
	}
	var path []string
	for _, part := range ref[1:] {
		key, isConstant := part.Value.(ast.String)
		if !isConstant {
			break
		}
		path = append(path, string(key))
	}
	switch {
	case path == nil:
		return [][]string{{"args"}, {"facts"}}
	case path[0] == "args" || path[0] == "facts":
		return [][]string{path}
	}
	return nil
}

// derivation is the part of a budget's name or unit that a rule computed from inputs.
type derivation struct {
	mark, suffix string
	inputs       [][]string
}

// findDerivations returns the parts of budget that are more than literal copies of sources, for each rule that may have named it.
func (s *Subject) findDerivations(budget ledger.Budget, sources map[string]string) (derivations []derivation) {
	charges := s.chargeProvenances()
	isConstant := slices.ContainsFunc(charges, func(c chargeProvenance) bool { return c.name.isConstant && c.name.prefix == budget.Name })
	add := func(mark, text string, provenance textProvenance) {
		suffix := strings.TrimPrefix(text, provenance.prefix)
		if provenance.inputs != nil && !isLiteralCopy(suffix, provenance.inputs, sources) {
			derivations = append(derivations, derivation{mark, suffix, provenance.inputs})
		}
	}
	for _, charge := range charges {
		mayHaveNamedIt := charge.name.prefix == budget.Name
		if !charge.name.isConstant {
			mayHaveNamedIt = !isConstant && strings.HasPrefix(budget.Name, charge.name.prefix)
		}
		if mayHaveNamedIt {
			add(derivedNameMark, budget.Name, charge.name)
			add(derivedUnitMark, budget.Unit, charge.unit)
		}
	}
	return derivations
}

// isLiteralCopy reports whether text consists of punctuation and of the values that sources have for inputs.
func isLiteralCopy(text string, inputs [][]string, sources map[string]string) bool {
	var values []string
	for path, value := range sources {
		isInput := slices.ContainsFunc(inputs, func(input []string) bool { return hasPathPrefix(path, input[1:]) })
		if isInput && value != "" && !strings.Contains(path, ".~") {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, compareLongestFirst)
	for _, value := range values {
		text = strings.Replace(text, value, "", 1)
	}
	return foldText(text) == ""
}

func hasPathPrefix(dotted string, prefix []string) bool {
	return len(prefix) == 0 || strings.HasPrefix(dotted+".", strings.Join(prefix, ".")+".")
}

// addDerivedSources adds to sources each field of call from which a rule computed budget, also under the ERP's own name for it.
func (s *Subject) addDerivedSources(budget ledger.Budget, sources map[string]string, call Input) {
	for _, derived := range s.findDerivations(budget, sources) {
		usedFacts := map[string]any{}
		jsonvalue.Walk(map[string]any{"args": call.Args, "facts": call.Facts}, func(path []string, _ any) {
			dotted := strings.Join(path, ".")
			if len(path) > 1 && slices.ContainsFunc(derived.inputs, func(input []string) bool { return hasPathPrefix(dotted, input) }) {
				sources[strings.Join(path[1:], ".")+derived.mark] = derived.suffix
				if path[0] == "facts" && len(path) == 2 {
					usedFacts[path[1]] = call.Facts[path[1]]
				}
			}
		})
		if len(usedFacts) > 0 {
			for path := range FindFieldProvenance(usedFacts, call.ResponseBodies) {
				sources[path+derived.mark] = derived.suffix
			}
		}
	}
}

// CompleteSources returns sources with the fields from which the present rules would compute budget.
// It is for showing a stored budget, whose sources may list only the values that its name quotes literally.
func (s *Subject) CompleteSources(budget ledger.Budget, sources map[string]string) map[string]string {
	if s.isConfiguredBudget(budget) {
		return sources
	}
	complete := map[string]string{}
	maps.Copy(complete, sources)
	for _, derived := range s.findDerivations(budget, sources) {
		for _, input := range derived.inputs {
			complete[strings.Join(input[1:], ".")+derived.mark] = derived.suffix
		}
	}
	return complete
}

// isConfiguredBudget reports whether budget is named after one in the configuration, for any caller.
func (s *Subject) isConfiguredBudget(budget ledger.Budget) bool {
	name, _, _ := strings.Cut(budget.Name, ":")
	return s.policy.config.Budgets[name] != nil
}
