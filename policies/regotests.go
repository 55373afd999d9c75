package policies

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/cover"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
)

// TestResult is how one test ended.
type TestResult struct {
	File     string
	Line     int
	Name     string
	Failures []string
	Skipped  bool
	Duration time.Duration
}

// RunTests runs Rego tests with OPA's tester, beside the base policy and the controls, and with the built-ins that calls have.
func (p *Policy) RunTests(ctx context.Context, files []File, coverage *Coverage) (results []TestResult, _ error) {
	s, modules := &policySources{}, maps.Clone(p.modules)
	for _, file := range files {
		s.parseModule(modules, file.Path, file.Text)
		if modules[file.Path] == nil {
			continue
		}
		for _, rule := range modules[file.Path].Rules {
			if name := getEntrypointName(rule); name != "" {
				s.reportAt(rule.Location, "a server loads no test file, so this %s would hold only in tests; move it to a file that does not end in _test.rego", name)
			}
		}
	}
	if len(files) == 0 || len(s.diagnostics) > 0 {
		return nil, s.diagnostics.Err()
	}
	testResults, err := tester.NewRunner().SetCompiler(newCompiler().WithEnablePrintStatements(true)).SetStore(p.store).SetModules(modules).
		RaiseBuiltinErrors(true).SetCoverageQueryTracer(coverage.tracer).RunTests(ctx, nil)
	if err != nil {
		s.reportErrors(files[0].Path, err)
		return nil, s.diagnostics.Err()
	}
	for r := range testResults {
		results = append(results, TestResult{r.Location.File, r.Location.Row, r.Name, listFailures(r), r.Skip, r.Duration})
	}
	slices.SortFunc(results, func(a, b TestResult) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return results, ctx.Err()
}

func listFailures(r *tester.Result) (failures []string) {
	if r.Skip || r.Pass() {
		return nil
	}
	for name, part := range r.SubResults.Iter {
		if part.Fail {
			failures = append(failures, fmt.Sprintf("the case %s does not hold", strings.Join(name, " ")))
		}
	}
	if r.Error != nil {
		failures = append(failures, r.Error.Error())
	} else if failures == nil {
		failures = []string{"it does not hold"}
	}
	for line := range strings.Lines(string(r.Output)) {
		failures = append(failures, "printed: "+strings.TrimSpace(line))
	}
	return failures
}

// Coverage is which lines of a policy its tests have reached. A rule's head counts once the rule has held.
type Coverage struct {
	policy *Policy
	tracer sourceCoverageTracer
}

// sourceCoverageTracer leaves out the code that loading makes for a rule.
type sourceCoverageTracer struct{ *cover.Cover }

func (w sourceCoverageTracer) TraceEvent(event topdown.Event) {
	if event.Node != nil && event.Node.Loc() != nil && len(event.Node.Loc().Text) > 0 {
		w.Cover.TraceEvent(event)
	}
}

// NewCoverage has reached nothing yet.
func (p *Policy) NewCoverage() *Coverage { return &Coverage{p, sourceCoverageTracer{cover.New()}} }

// Add records a diagnostic for file and line, ignoring duplicates.
func (c *Coverage) Add(s *Subject, tool *adapters.Tool, call *Input) {
	s.traceEvaluation(s.buildTraceInput(tool, call), func(*compiledRules) topdown.QueryTracer { return c.tracer })
}

// FileCoverage counts the lines of one file that hold a rule's head or a condition.
type FileCoverage struct {
	File           string
	Lines          int
	UncoveredLines []int
}

// ListFileCoverage has the company's files and the controls that are on.
func (c *Coverage) ListFileCoverage() (files []FileCoverage) {
	own := map[string]*ast.Module{}
	for file, module := range c.policy.modules {
		if !strings.HasPrefix(file, basePrefix) {
			own[file] = module.Copy()
			own[file].Rules = slices.DeleteFunc(own[file].Rules, func(rule *ast.Rule) bool { return len(rule.Location.Text) == 0 })
		}
	}
	report := c.tracer.Report(own)
	rows := func(ranges []cover.Range) (rows []int) {
		for _, r := range ranges {
			for row := r.Start.Row; row <= r.End.Row; row++ {
				rows = append(rows, row)
			}
		}
		slices.Sort(rows)
		return slices.Compact(rows)
	}
	for _, file := range config.SortedKeys(own) {
		r := report.Files[file]
		files = append(files, FileCoverage{file, len(rows(slices.Concat(r.Covered, r.NotCovered))), rows(r.NotCovered)})
	}
	return files
}
