package policies

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ratelimit"
)

// ToolDecision is what policy says of a tool without seeing a call. It filters the list, and is the first check of a call.
type ToolDecision struct {
	Forbidden    []string
	MissingScope string // the scope whose lack is all that forbids the tool
	Masks        Masks
	Buckets      []ratelimit.Bucket

	tool     *adapters.Tool
	toolTerm [2]*ast.Term
}

// EvaluateTool judges a tool. An error hides and refuses it.
func (s *Subject) EvaluateTool(tool *adapters.Tool) (*ToolDecision, error) {
	if gate, ok := s.toolDecisions.Load(tool); ok {
		return gate.(*ToolDecision), nil
	}
	gate := &ToolDecision{tool: tool, toolTerm: s.policy.getToolTerm(tool)}
	rules, err := s.evaluateQuery(getGateQuery, nil, s.caller, s.org, gate.toolTerm)
	if err != nil {
		return nil, err
	}
	var errMasks, errBuckets error
	gate.Forbidden = readMessages(rules[0])
	if len(gate.Forbidden) == 1 {
		gate.MissingScope = strings.Join(readMessages(rules[3]), "")
	}
	gate.Masks, errMasks = readMasks(rules[1])
	gate.Buckets, errBuckets = readBuckets(s.orgID, rules[2])
	if err := errors.Join(errMasks, errBuckets); err != nil {
		return nil, err
	}
	s.toolDecisions.Store(tool, gate)
	return gate, nil
}

func (p *Policy) getToolTerm(tool *adapters.Tool) [2]*ast.Term {
	term, isCached := p.toolTerms.Load(tool)
	if !isCached {
		term, _ = p.toolTerms.LoadOrStore(tool, newInputField("tool", buildToolInput(tool)))
	}
	return term.([2]*ast.Term)
}

// getToolDecisionCache lets callers with the same rights share their gates, unless a rule can tell them apart.
// The base policy names a caller only where their own setting blocks them.
func (p *Policy) getToolDecisionCache(key subjectKey, s *Subject) *sync.Map {
	gates := &sync.Map{}
	if s.Use.By == "person" || s.Send.By == "person" || slices.ContainsFunc(s.ruleSets, func(part *compiledRules) bool { return part.isGateCallerSpecific }) {
		return gates
	}
	key.id, key.name, key.owner, key.client = "", "", "", ""
	if shared, isCached, _ := p.sharedToolDecisions.PeekOrAdd(key, gates); isCached {
		return shared
	}
	return gates
}

// isGateCallerSpecific reports whether a company's forbid, mask or rate may read more of a caller than their rights.
func (s *policySources) isGateCallerSpecific(compiler *ast.Compiler) (isCallerSpecific bool) {
	sharedFields := map[string][]string{
		"caller": {"kind", "roles", "permissions", "scopes", "use_mcp", "send_mcp"},
		"org":    {"id", "name", "timezone", "vars", "apps", "default_access", "default_send", "blocked", "send_blocked"},
	}
	seen := map[*ast.Rule]bool{}
	var visit func(*ast.Rule)
	visit = func(rule *ast.Rule) {
		seen[rule] = true
		walkReferences(rule, func(ref ast.Ref, _ *ast.Location) {
			path := func(i int) string {
				name, _ := ref[min(i, len(ref)-1)].Value.(ast.String)
				return string(name)
			}
			isCallerSpecific = isCallerSpecific || ref.HasPrefix(ast.InputRootRef) && path(1) != "tool" && !slices.Contains(sharedFields[path(1)], path(2))
		})
		for dependency := range compiler.Graph.Dependencies(rule) {
			if !seen[dependency.(*ast.Rule)] {
				visit(dependency.(*ast.Rule))
			}
		}
	}
	for file := range s.company {
		for _, rule := range compiler.Modules[file].Rules {
			if slices.Contains(gateRules, getEntrypointName(rule)) {
				visit(rule)
			}
		}
	}
	return isCallerSpecific
}
