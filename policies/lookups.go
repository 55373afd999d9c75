package policies

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// guardedTools is the key, in the base policy's document, of the sets of tools that guards apply to.
const guardedTools = "guarded_tools"

// lookupGuards makes the rules that refuse a call when a rule's body holds, but its element looks up what is
// not there. Rego would drop the element, and with it the refusal, the approval or the limit.
type lookupGuards struct {
	rules map[string][]*ast.Rule // by file
	ids   map[string]string      // by set of tools, so that each set is stored once
	tools map[string]any         // by id
}

// add guards a rule, given as it was written, if its element has a look-up.
func (g *lookupGuards) add(c *checker, sourceRule, compiled *ast.Rule) {
	b := c.getBodyAnalysis(compiled)
	element, conditions := splitRuleElement(sourceRule)
	start := element.Location.Offset
	inElement := func(location *ast.Location) bool {
		return location.Offset >= start && location.Offset < start+len(element.Location.Text)
	}
	if !slices.ContainsFunc(b.lookups, inElement) {
		return
	}
	// A rule that names no tool is only for those that have what it reads.
	name, location, tools := getEntrypointName(sourceRule), newGeneratedLocation(sourceRule), b.applicableTools
	if b.hasExplicitTools {
		tools = b.tools
	} else if name != "deny" {
		for _, r := range b.optionalReads {
			tools = tools.subtract(r.optionalIn)
		}
	}
	message := fmt.Sprintf("Policy has no entry for this call in what the %s at %s:%d looks up.", name, filepath.Base(location.File), location.Row)
	if name == "deny" {
		message = fmt.Sprintf("The rule at %s:%d refuses this call.", filepath.Base(location.File), location.Row)
	}
	// A rule that reads deny cannot add to it. A text in its own set has the wrong shape, which refuses too.
	if !readsDeny(c.compiler, compiled, map[*ast.Rule]bool{}) {
		name = "deny"
	}
	guard := ast.MustParseRuleWithOpts(fmt.Sprintf("%s contains %s if { data.%s.%s[%q][input.tool.name]; [] == [1 | true] }",
		name, ast.String(message), helperPackage, guardedTools, g.getToolSetID(c.typeEnv, tools)), ast.ParserOptions{RegoVersion: ast.RegoV1})
	ast.WalkNodes(guard, func(node ast.Node) bool {
		node.SetLoc(location)
		return false
	})
	applies, undefined := guard.Body[0], guard.Body[1]
	undefined.Operand(1).Value.(*ast.ArrayComprehension).Body = ast.NewBody(
		ast.Assign.Expr(ast.VarTerm("__element__").SetLocation(location), element.Copy()).SetLocation(location))
	guard.Body = ast.NewBody(slices.Concat(ast.Body{applies}, conditions.Copy(), ast.Body{undefined})...)
	guard.Module = sourceRule.Module
	g.rules[location.File] = append(g.rules[location.File], guard)
}

func (g *lookupGuards) getToolSetID(w *typeEnv, tools toolSet) string {
	key := string(tools.bits.Bytes())
	if g.ids[key] == "" {
		members := map[string]any{}
		for _, name := range w.listToolNames(tools) {
			members[name] = true
		}
		g.ids[key] = strconv.Itoa(len(g.ids))
		g.tools[g.ids[key]] = members
	}
	return g.ids[key]
}

// splitRuleElement splits a rule into its element and its conditions. The element may be built in the body, as in
// `message := sprintf(…)`. A bare `x := table[key]` there stays a condition: it is how one asks if a table has a key.
func splitRuleElement(rule *ast.Rule) (*ast.Term, ast.Body) {
	name, isVar := rule.Head.Key.Value.(ast.Var)
	for i, expr := range rule.Body {
		if !isVar || !expr.IsAssignment() || !expr.Operand(0).Equal(rule.Head.Key) || len(expr.With) > 0 {
			continue
		}
		rest := slices.Delete(slices.Clone(rule.Body), i, i+1)
		if buildsElement(expr.Operand(1)) && !rest.Vars(ast.VarVisitorParams{}).Contains(name) {
			return expr.Operand(1), rest
		}
	}
	return rule.Head.Key, rule.Body
}

func buildsElement(term *ast.Term) bool {
	if call, isCall := term.Value.(ast.Call); isCall {
		return slices.Contains([]string{ast.Sprintf.Name, ast.Concat.Name, ast.ObjectUnion.Name}, call[0].String())
	}
	_, isObject := term.Value.(ast.Object)
	return isObject
}

func readsDeny(compiler *ast.Compiler, rule *ast.Rule, seen map[*ast.Rule]bool) bool {
	seen[rule] = true
	for node := range compiler.Graph.Dependencies(rule) {
		dependency := node.(*ast.Rule)
		if getEntrypointName(dependency) == "deny" || !seen[dependency] && readsDeny(compiler, dependency, seen) {
			return true
		}
	}
	return false
}
