package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// RuleMatch is one element that one rule gave.
type RuleMatch struct {
	Rule    string      `json:"rule"` // one of the six
	File    string      `json:"file"`
	Line    int         `json:"line"`
	Element any         `json:"element"`
	Read    []ValueRead `json:"read"` // by the rule, or by a helper that it uses
}

// Position is file:line.
func (f RuleMatch) Position() string { return fmt.Sprintf("%s:%d", f.File, f.Line) }

// ValueRead is a value of the input or the data.
type ValueRead struct {
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// ruleTracer is a tracer that notes each time that one of the six rules holds.
type ruleTracer struct {
	*compiledRules
	documents ast.Object // input and data; nil if the values are not wanted
	matches   []RuleMatch
}

func (*ruleTracer) Enabled() bool               { return true }
func (*ruleTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (f *ruleTracer) TraceEvent(event topdown.Event) {
	rule, isRule := event.Node.(*ast.Rule)
	if !isRule || event.Op != topdown.ExitOp || getEntrypointName(rule) == "" {
		return
	}
	element, _ := ast.JSON(event.Plug(rule.Head.Key).Value) // an element is ground once its rule holds
	match := RuleMatch{Rule: getEntrypointName(rule), File: rule.Location.File, Line: rule.Location.Row, Element: element}
	if slices.ContainsFunc(f.matches, func(existing RuleMatch) bool {
		return existing.Position() == match.Position() && jsonvalue.Text(existing.Element) == jsonvalue.Text(element)
	}) {
		return
	}
	if f.documents != nil {
		f.addReads(&match, rule, event.Plug, map[*ast.Rule]bool{})
	}
	f.matches = append(f.matches, match)
}

func (f *ruleTracer) addReads(match *RuleMatch, rule *ast.Rule, plug func(*ast.Term) *ast.Term, seen map[*ast.Rule]bool) {
	if seen[rule] {
		return
	}
	seen[rule] = true
	walkReferences(rule, func(ref ast.Ref, _ *ast.Location) {
		path := ast.Ref{ref[0]}
		for _, part := range ref[1:] {
			part = plug(part)
			if !part.IsGround() {
				break
			}
			path = append(path, part)
		}
		root, isVar := ref[0].Value.(ast.Var)
		if !isVar || len(path) < 2 || slices.ContainsFunc(match.Read, func(r ValueRead) bool { return r.Path == path.String() }) {
			return
		}
		if found, err := f.documents.Find(append(ast.Ref{ast.StringTerm(string(root))}, path[1:]...)); err == nil && !path[1].Equal(ast.StringTerm(helperPackage)) {
			value, _ := ast.JSON(found)
			match.Read = append(match.Read, ValueRead{path.String(), value})
		}
	})
	var helpers []*ast.Rule
	for helper := range f.compiler.Graph.Dependencies(rule) {
		helpers = append(helpers, helper.(*ast.Rule))
	}
	slices.SortFunc(helpers, func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) })
	for _, helper := range helpers {
		f.addReads(match, helper, func(term *ast.Term) *ast.Term { return term }, seen)
	}
}

// ListRuleMatches lists the rules that hold for a call, as far as evaluation gets. Without a call, it lists those of the gate.
func (s *Subject) ListRuleMatches(tool *adapters.Tool, call *Input, withValues bool) []RuleMatch {
	input, tracer := s.buildTraceInput(tool, call), &ruleTracer{}
	s.traceEvaluation(input, func(part *compiledRules) topdown.QueryTracer {
		tracer.compiledRules = part
		if withValues {
			tracer.documents = ast.NewObject(ast.Item(ast.StringTerm("input"), ast.ObjectTerm(input...)), newInputField("data", part.data))
		}
		return tracer
	})
	slices.SortStableFunc(tracer.matches, func(a, b RuleMatch) int {
		return cmp.Or(slices.Index(entrypointRules, a.Rule)-slices.Index(entrypointRules, b.Rule), cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
	return tracer.matches
}

func (s *Subject) buildTraceInput(tool *adapters.Tool, call *Input) [][2]*ast.Term {
	gate := &ToolDecision{toolTerm: newInputField("tool", buildToolInput(tool))}
	if call == nil {
		return [][2]*ast.Term{s.caller, s.org, gate.toolTerm}
	}
	return s.buildInput(gate, *call)
}

// traceEvaluation evaluates as far as a call would get. Judge reports the errors.
func (s *Subject) traceEvaluation(input [][2]*ast.Term, tracer func(*compiledRules) topdown.QueryTracer) {
	if rules, err := s.evaluateQuery(getGateQuery, tracer, input[:len(gateInput)]...); err == nil && len(rules[0]) == 0 && len(input) > len(gateInput) {
		_, _ = s.evaluateQuery(getDecisionQuery, tracer, input...)
	}
}

// ExplainGrant says in words how a caller's own roles lead to a permission.
func (s *evalConfig) ExplainGrant(caller Caller, permission string) string {
	roles := s.config.GetOrgRoles(caller.Org)
	var chains [][]string
	for _, role := range caller.Roles {
		chains = append(chains, []string{role})
	}
	for seen := map[string]bool{}; len(chains) > 0; chains = chains[1:] {
		chain := chains[0]
		last := chain[len(chain)-1]
		if slices.Contains(roles[last].Grants, permission) {
			return fmt.Sprintf("The caller has the role %s, which grants %s.", strings.Join(chain, ", which inherits "), permission)
		}
		for _, parent := range roles[last].Inherits {
			if !seen[parent] {
				seen[parent], chains = true, append(chains, append(slices.Clone(chain), parent))
			}
		}
	}
	return fmt.Sprintf("None of the caller's roles (%s) grants %s.", strings.Join(caller.Roles, ", "), permission)
}
