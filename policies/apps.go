package policies

import (
	"errors"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
)

// compileApps compiles each app's rules apart. They can add elements, but cannot reach a company's helper rules or data, and so cannot loosen them.
func compileApps(c *config.Config, tools []*adapters.Tool, files []File) (apps map[string]*compiledRules, err error) {
	apps = map[string]*compiledRules{}
	for _, file := range files {
		if _, isCompiled := apps[file.App]; !isCompiled && file.App != "" {
			s := readSources(filterFilesByApp(file.App, files))
			clear(s.base)
			for _, node := range s.controls {
				node.Errorf("an app cannot set controls; set them in the company's policy")
			}
			rules, buildErr := s.buildRules(c, tools)
			apps[file.App], err = rules, errors.Join(err, buildErr)
		}
	}
	return apps, err
}

func filterFilesByApp(app string, files []File) []File {
	return slices.DeleteFunc(slices.Clone(files), func(file File) bool { return file.App != app })
}

// listRuleSets is the rules that hold for a caller: the company's, and those of its organisation's apps.
func (p *Policy) listRuleSets(caller Caller) []*compiledRules {
	parts := []*compiledRules{p.compiledRules}
	for name := range strings.FieldsSeq(caller.Access.Apps) {
		if app := p.apps[name]; app != nil {
			parts = append(parts, app)
		}
	}
	return parts
}

func getGateQuery(c *compiledRules) *query     { return &c.gateQuery }
func getDecisionQuery(c *compiledRules) *query { return &c.decisionQuery }
func getPayerQuery(c *compiledRules) *query    { return &c.payerQuery }

// evaluateQuery evaluates the query chosen by selectQuery against each rule set.
func (s *Subject) evaluateQuery(selectQuery func(*compiledRules) *query, tracer func(*compiledRules) topdown.QueryTracer, input ...[2]*ast.Term) ([][]any, error) {
	return mergeResults(s.ruleSets, func(part *compiledRules) ([][]any, error) {
		var trace topdown.QueryTracer
		if tracer != nil {
			trace = tracer(part)
		}
		return selectQuery(part).evaluate(trace, input...)
	})
}

// mergeResults is the elements that all the parts give.
func mergeResults[T any](parts []T, evaluate func(T) ([][]any, error)) (rules [][]any, _ error) {
	for _, part := range parts {
		own, err := evaluate(part)
		if err != nil {
			return nil, err
		}
		for i := range rules {
			own[i] = append(rules[i], own[i]...)
		}
		rules = own
	}
	return rules, nil
}
