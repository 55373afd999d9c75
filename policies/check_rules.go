package policies

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

// maxCallDepth is how many functions deep a call's arguments are followed. It bounds the work.
const maxCallDepth = 4

// checker follows values through compiled rules. OPA's type checker cannot: it has one input type for
// all tools, knows no names, and does not look into object.get or comparisons.
type checker struct {
	*policySources
	*typeEnv
	compiler *ast.Compiler
	document *inferredType // data, with the rules in it
	bodies   map[*ast.Rule]*bodyAnalysis
	members  map[*inferredType]typeUnion
}

// fieldRead is a use of an argument or a fact, or of a field in one.
type fieldRead struct {
	parent                typeUnion
	name                  string
	definedIn, optionalIn toolSet
	location              *ast.Location
	onUndefined           undefinedBehavior
}

func (r fieldRead) path() string { return r.parent.path() + "." + r.name }

// bodyAnalysis is what one definition of a rule, or a comprehension in it, was found to do.
type bodyAnalysis struct {
	checker   *checker
	vars      map[ast.Var]typeUnion
	location  *ast.Location // of the expression in hand
	isNegated bool          // likewise
	depth     int           // in function calls

	tools             toolSet // that its conditions on input.tool let through
	hasExplicitTools  bool    // it spells those out
	applicableTools   toolSet // those of them that have all that it needs
	reads             []fieldRead
	helpers           []helperCall
	comparisons       []comparison
	nestedBodies      []*bodyAnalysis
	iterationLocation *ast.Location   // over the call's data
	lookups           []*ast.Location // that may find nothing
	optionalReads     []fieldRead     // optional arguments without which it fails; optional is narrowed to where that is so
	typeErrors        source.Diagnostics
	result            typeUnion
}

// helperCall is a rule that a body needs to be defined.
type helperCall struct {
	name        string
	definitions []*bodyAnalysis
	location    *ast.Location
	onUndefined undefinedBehavior
}

func newChecker(s *policySources, w *typeEnv, compiler *ast.Compiler) *checker {
	c := &checker{s, w, compiler, inferType("data", ast.MustInterfaceToValue(s.data), false), map[*ast.Rule]*bodyAnalysis{}, map[*inferredType]typeUnion{}}
	for _, file := range config.SortedKeys(compiler.Modules) {
		for _, rule := range compiler.Modules[file].Rules {
			c.addRule(rule)
		}
	}
	return c
}

func (c *checker) addRule(rule *ast.Rule) {
	node := c.document
	for _, step := range rule.Ref()[1:] {
		name, isName := step.Value.(ast.String)
		if !isName {
			node.elements = newAnyType(false)
			return
		}
		if node.fields == nil {
			node.fields = map[string]typeUnion{}
		}
		if node.fields[string(name)] == nil {
			node.fields[string(name)] = typeUnion{{kind: "object", path: node.path + "." + string(name)}}
		}
		node = node.fields[string(name)][0]
	}
	node.rules = append(node.rules, rule)
}

// getMemberTypes remembers a table's members, which many rules may ask for.
func (c *checker) getMemberTypes(v typeUnion) typeUnion {
	if len(v) != 1 {
		return v.getMemberTypes()
	}
	if c.members[v[0]] == nil {
		c.members[v[0]] = slices.Clip(v.getMemberTypes())
	}
	return c.members[v[0]]
}

func (c *checker) newBody(location *ast.Location) *bodyAnalysis {
	vars := map[ast.Var]typeUnion{ast.InputRootDocument.Value.(ast.Var): {c.input}, ast.DefaultRootDocument.Value.(ast.Var): {c.document}}
	return &bodyAnalysis{checker: c, vars: vars, location: location, tools: c.allTools}
}

// getBodyAnalysis reads a definition once, knowing nothing of a function's arguments, and reports its faults.
func (c *checker) getBodyAnalysis(rule *ast.Rule) *bodyAnalysis {
	if c.bodies[rule] == nil {
		c.bodies[rule] = c.analyzeRule(rule, nil, 0)
		c.reportTypeErrors(c.bodies[rule])
	}
	return c.bodies[rule]
}

func (c *checker) reportTypeErrors(b *bodyAnalysis) {
	for _, diagnostic := range b.typeErrors {
		if c.company[diagnostic.File] != nil {
			c.diagnostics.Add(diagnostic.File, diagnostic.Line, "%s", diagnostic.Message)
		}
	}
}

func (c *checker) analyzeRule(rule *ast.Rule, args []typeUnion, depth int) *bodyAnalysis {
	b := c.newBody(rule.Location)
	b.depth = depth
	for i, parameter := range rule.Head.Args {
		if i < len(args) {
			b.bind(parameter, args[i])
		} else {
			b.eval(parameter, undefinedFails)
		}
	}
	b.walk(rule.Body)
	b.isNegated = false
	b.result = b.eval(cmp.Or(rule.Head.Value, rule.Head.Key), undefinedFails)
	b.checkAgainstTools(c.allTools)
	return b
}

// addTypeError is a fault that comes from what a value is, and so may depend on a function's arguments.
func (b *bodyAnalysis) addTypeError(location *ast.Location, format string, values ...any) {
	b.typeErrors.Add(location.File, location.Row, format, values...)
}

// resolveRules puts the values of rules in the place of the documents that they define.
func (b *bodyAnalysis) resolveRules(v typeUnion, location *ast.Location, onUndefined undefinedBehavior) typeUnion {
	if !slices.ContainsFunc(v, func(s *inferredType) bool { return s.rules != nil }) {
		return v
	}
	if len(v) > 1 || len(v[0].rules[0].Head.Args) > 0 {
		return newAnyType(false)
	}
	return b.applyRules(v[0].rules, nil, location, onUndefined)
}

// applyRules is a use of a helper rule or function.
func (b *bodyAnalysis) applyRules(rules []*ast.Rule, args []typeUnion, location *ast.Location, onUndefined undefinedBehavior) (result typeUnion) {
	if len(rules) == 0 {
		return newAnyType(slices.ContainsFunc(args, typeUnion.dependsOnCall))
	}
	definitions := b.analyzeDefinitions(rules, args)
	for _, definition := range definitions {
		result = append(result, definition.result...)
	}
	if rules[0].Head.RuleKind() == ast.MultiValue {
		iterates := slices.ContainsFunc(definitions, func(d *bodyAnalysis) bool { return d.iterationLocation != nil })
		return typeUnion{{kind: "set", elements: result, dependsOnCall: iterates}}
	}
	if !b.isNegated && onUndefined != undefinedDefaulted {
		b.helpers = append(b.helpers, helperCall{rules[0].Head.Ref().String(), definitions, location, onUndefined})
	}
	// Constants under conditions are a table too.
	constants := !slices.ContainsFunc(result, func(s *inferredType) bool { return s.literal == nil })
	conditional := args != nil || !rules[0].Body[0].Equal(ast.NewExpr(ast.BooleanTerm(true)))
	if constants && conditional || slices.ContainsFunc(definitions, func(d *bodyAnalysis) bool { return d.lookups != nil }) {
		b.lookups = append(b.lookups, location)
	}
	return slices.Compact(result)
}

func (b *bodyAnalysis) analyzeDefinitions(rules []*ast.Rule, args []typeUnion) (definitions []*bodyAnalysis) {
	follows := len(args) > 0 && b.depth < maxCallDepth
	for _, rule := range rules {
		for ; rule != nil; rule = rule.Else {
			if follows {
				definitions = append(definitions, b.checker.analyzeRule(rule, args, b.depth+1))
			} else {
				definitions = append(definitions, b.checker.getBodyAnalysis(rule))
			}
		}
	}
	// A function may have a definition for each sort of argument, so one that fits is enough.
	if follows && !slices.ContainsFunc(definitions, func(d *bodyAnalysis) bool { return d.typeErrors == nil }) {
		b.typeErrors = append(b.typeErrors, definitions[0].typeErrors...)
	}
	return definitions
}
