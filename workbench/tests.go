package workbench

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/policies"
)

// TestRun is the results of a policy's tests, and what they reached.
type TestRun struct {
	Results  []policies.TestResult
	Coverage []policies.FileCoverage
}

// RunTests runs Rego tests and tables. Its error lists every fault in them.
func RunTests(ctx context.Context, policy *policies.Policy, files []policies.File) (run TestRun, err error) {
	var diagnostics source.Diagnostics
	var rego []policies.File
	coverage := policy.NewCoverage()
	for _, file := range files {
		if file.IsRego() {
			rego = append(rego, file)
			continue
		}
		for _, r := range readTable(ctx, file, policy, &diagnostics) {
			if len(diagnostics) == 0 {
				run.Results = append(run.Results, r.run(file.Path, coverage))
			}
		}
	}
	results, err := policy.RunTests(ctx, rego, coverage)
	return TestRun{append(run.Results, results...), coverage.ListFileCoverage()}, errors.Join(diagnostics.Err(), err)
}

func (r *testCase) run(file string, coverage *policies.Coverage) policies.TestResult {
	startedAt, q := time.Now(), r.request
	failures := r.listFailures(q.evaluate())
	if failures != nil {
		for _, match := range q.listRuleMatches(false) {
			failures = append(failures, fmt.Sprintf("%s: %s %s", match.Position(), match.Rule, jsonvalue.Encode(match.Element)))
		}
	}
	if subject, err := q.Policy.NewSubject(q.Caller); err == nil {
		coverage.Add(subject, q.Tool, q.Input)
	}
	name := cmp.Or(r.Name, fmt.Sprintf("%s is %s", r.Tool, r.Expect))
	return policies.TestResult{File: file, Line: r.Place.Line(), Name: name, Failures: failures, Duration: time.Since(startedAt)}
}

// CountResults is how many tests ended each way.
func (t TestRun) CountResults() (passed, failed, skipped int) {
	for _, result := range t.Results {
		switch {
		case result.Skipped:
			skipped++
		case result.Failures != nil:
			failed++
		default:
			passed++
		}
	}
	return passed, failed, skipped
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Line    int           `xml:"line,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
	Skipped *struct{}     `xml:"skipped"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// MarshalJUnit has a suite for each file.
func (t TestRun) MarshalJUnit() ([]byte, error) {
	var report struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}
	for _, result := range t.Results {
		i := slices.IndexFunc(report.Suites, func(s junitSuite) bool { return s.Name == result.File })
		if i < 0 {
			i, report.Suites = len(report.Suites), append(report.Suites, junitSuite{Name: result.File})
		}
		suite := &report.Suites[i]
		c := junitCase{Name: result.Name, Class: result.File, File: result.File, Line: result.Line, Time: fmt.Sprintf("%.6f", result.Duration.Seconds())}
		suite.Tests++
		if result.Skipped {
			suite.Skipped, c.Skipped = suite.Skipped+1, &struct{}{}
		} else if result.Failures != nil {
			suite.Failures, c.Failure = suite.Failures+1, &junitFailure{result.Failures[0], strings.Join(result.Failures, "\n")}
		}
		suite.Cases = append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}
