package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	companyPackage = "countersign"
	helperPackage  = "countersign_base"
)

var (
	gateRules       = []string{"forbid", "mask", "rate"}
	decisionRules   = []string{"deny", "approval", "charge"}
	entrypointRules = slices.Concat(gateRules, decisionRules)
	gateInput       = []string{"caller", "org", "tool"}
)

func getPackageName(module *ast.Module) string { return module.Package.Path.String()[len("data."):] }

func (s *policySources) reportAt(location *ast.Location, format string, values ...any) {
	s.diagnostics.Add(location.File, location.Row, format, values...)
}

// checkHeads rejects a rule that resembles one of the six entrypoints but would never be queried.
func (s *policySources) checkHeads() {
	for _, module := range s.company {
		if getPackageName(module) == helperPackage {
			s.reportAt(module.Package.Location, "package %s belongs to the base policy; choose another name", helperPackage)
		}
		for _, rule := range module.Rules {
			head := rule.Head.Ref()
			switch name := head[0].String(); {
			case !slices.Contains(entrypointRules, name):
			case getPackageName(module) != companyPackage:
				s.reportAt(module.Package.Location, "%s has no effect in package %s; write `package %s`", name, getPackageName(module), companyPackage)
			case len(head) > 1 || rule.Head.RuleKind() != ast.MultiValue:
				s.reportAt(rule.Location, "%s is a set; write `%[1]s contains … if …`", name)
			}
		}
	}
}

// compile checks the policy against the tools and the configuration. Its result is of use only if there is no fault.
func (s *policySources) compile(c *config.Config, tools []*adapters.Tool) *ast.Compiler {
	s.checkHeads()
	if len(s.diagnostics) > 0 {
		return nil
	}
	w := newTypeEnv(c, tools)
	schemas := ast.NewSchemaSet()
	schemas.Put(ast.SchemaRootRef, buildJSONSchema(typeUnion{w.input}))
	compiler := s.compileWithSchemas(schemas)
	typeErrors := compiler.Errors
	if compiler.Failed() {
		// The checks below know the nearest right name, so they speak first. They need rules that compile.
		compiler = s.compileWithSchemas(nil)
		if compiler.Failed() {
			s.reportErrors(c.Policies, compiler.Errors)
			return nil
		}
	}
	guarded := newChecker(s, w, compiler).checkRules()
	if len(s.diagnostics) == 0 && len(typeErrors) > 0 {
		s.reportErrors(c.Policies, typeErrors)
	}
	if len(s.diagnostics) > 0 || len(s.company) == 0 {
		return compiler
	}
	for file, rules := range guarded.rules {
		s.company[file].Rules = append(s.company[file].Rules, rules...)
	}
	s.data[helperPackage] = map[string]any{guardedTools: guarded.tools}
	compiler = newCompiler().WithStageAfterID(ast.StageResolveRefs, ast.CompilerStageDefinition{
		Name: "SpellOutTools", MetricName: "spell_out_tools", Stage: addToolIndexHints(compiler, s.data),
	})
	compiler.Compile(s.mergeModules())
	if compiler.Failed() {
		s.reportErrors(c.Policies, compiler.Errors)
	}
	return compiler
}

func newCompiler() *ast.Compiler { return ast.NewCompiler().WithCapabilities(getCapabilities()) }

func (s *policySources) mergeModules() map[string]*ast.Module {
	modules := maps.Clone(s.base)
	maps.Copy(modules, s.company)
	return modules
}

func (s *policySources) compileWithSchemas(schemas *ast.SchemaSet) *ast.Compiler {
	compiler := newCompiler().WithSchemas(schemas)
	compiler.Compile(s.mergeModules())
	return compiler
}

// getEntrypointName returns the entrypoint that rule contributes to, or "".
func getEntrypointName(rule *ast.Rule) string {
	name := rule.Head.Ref()[0].String()
	if slices.Contains(entrypointRules, name) && getPackageName(rule.Module) == companyPackage {
		return name
	}
	return ""
}

// checkRules refuses what Rego would take as undefined or false, so that its rule never fires.
func (c *checker) checkRules() *lookupGuards {
	guarded := &lookupGuards{map[string][]*ast.Rule{}, map[string]string{}, map[string]any{}}
	for _, file := range config.SortedKeys(c.company) {
		for i, rule := range c.compiler.Modules[file].Rules {
			for branch := rule; branch != nil; branch = branch.Else {
				c.getBodyAnalysis(branch)
			}
			name := getEntrypointName(rule)
			if name == "" {
				c.checkUnusedRule(rule)
				c.checkConflict(rule)
				continue
			}
			c.checkElement(name, rule, c.getBodyAnalysis(rule))
			if slices.Contains(gateRules, name) {
				c.checkGateInputAccess(c.compiler, name, rule, map[*ast.Rule]bool{})
			} else {
				guarded.add(c, c.company[file].Rules[i], rule)
			}
		}
	}
	return guarded
}

// checkConflict refuses two constants under one name, which would refuse every call that reads it.
func (c *checker) checkConflict(rule *ast.Rule) {
	isConstant := func(r *ast.Rule) bool {
		return !r.Default && r.Head.RuleKind() == ast.SingleValue && len(r.Head.Args) == 0 && r.Head.Ref().IsGround() &&
			ast.IsConstant(r.Head.Value.Value) && len(r.Body) == 1 && r.Body[0].Equal(ast.NewExpr(ast.BooleanTerm(true)))
	}
	if !isConstant(rule) {
		return
	}
	for _, other := range c.compiler.GetRulesExact(rule.Ref()) {
		if other.Location.Compare(rule.Location) < 0 && isConstant(other) && !other.Head.Value.Equal(rule.Head.Value) {
			c.reportAt(rule.Location, "%s already has another value on line %d of %s; keep one of them", rule.Head.Ref(), other.Location.Row, other.Location.File)
		}
	}
}

// checkUnusedRule refuses a rule that no other uses, and whose name says that the proxy was meant to.
func (c *checker) checkUnusedRule(rule *ast.Rule) {
	if len(rule.Head.Args) > 0 || len(c.compiler.Graph.Dependents(rule)) > 0 {
		return
	}
	declaredName := rule.Head.Ref()[0].String()
	name := strings.ToLower(declaredName)
	if slices.Contains([]string{"allow", "allowed", "permit"}, name) {
		c.reportAt(rule.Location, "nothing asks %s, since roles allow and rules only restrict; write `deny contains \"message\" if not %[1]s`", declaredName)
		return
	}
	isSet := rule.Head.RuleKind() == ast.MultiValue
	if !isSet && !slices.Equal(c.getBodyAnalysis(rule).result.listKinds(c.allTools), []string{"boolean"}) {
		return
	}
	nearest, isSimilar := source.FindNearest(name, entrypointRules)
	isSimilar = isSimilar && (isSet || name[0] == nearest[0] && !strings.HasPrefix(name, "approve"))
	for _, entrypoint := range entrypointRules {
		// Such as denials, forbidden and needs_approval.
		stem := strings.Replace(entrypoint, "deny", "deni", 1)
		if !isSimilar && isSet && (strings.HasPrefix(name, stem) || slices.Contains(strings.Split(name, "_"), entrypoint)) {
			nearest, isSimilar = entrypoint, true
		}
	}
	if isSimilar {
		c.reportAt(rule.Location, "nothing asks %s; did you mean %q?", declaredName, nearest)
	}
}

func walkReferences(rule *ast.Rule, visit func(ast.Ref, *ast.Location)) {
	ast.WalkTerms(rule, func(term *ast.Term) bool {
		if ref, ok := term.Value.(ast.Ref); ok {
			location := term.Location
			if location == nil {
				location = rule.Location
			}
			visit(ref, location)
		}
		return false
	})
}

// checkGateInputAccess keeps a rule that also filters the list from reading what only a call has.
func (s *policySources) checkGateInputAccess(compiler *ast.Compiler, name string, rule *ast.Rule, seen map[*ast.Rule]bool) {
	if seen[rule] {
		return
	}
	seen[rule] = true
	walkReferences(rule, func(ref ast.Ref, location *ast.Location) {
		if ref.HasPrefix(ast.InputRootRef) && !isGateInputRef(ref) {
			s.reportAt(location, "%s sees only input.caller, input.org and input.tool, and this reads %s; to judge a call, use deny", name, ref[:min(len(ref), 2)])
		}
	})
	for dependency := range compiler.Graph.Dependencies(rule) {
		s.checkGateInputAccess(compiler, name, dependency.(*ast.Rule), seen)
	}
}

// mayReadInputField reports whether a company's rule may read a member of the input, by its name or by taking the whole.
func (s *policySources) mayReadInputField(compiler *ast.Compiler, member string) (found bool) {
	for file := range s.company {
		for _, rule := range compiler.Modules[file].Rules {
			walkReferences(rule, func(ref ast.Ref, _ *ast.Location) {
				// A control computes a member's name only to choose between args and facts.
				anyMember := len(ref) == 1 || !ref[1].IsGround() && !strings.HasPrefix(file, controlsPrefix)
				found = found || ref.HasPrefix(ast.InputRootRef) && (anyMember || ref[1].Equal(ast.StringTerm(member)))
			})
		}
	}
	return found
}
