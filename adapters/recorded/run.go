package recorded

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
)

// Result is how one test went.
type Result struct {
	Name string
	Err  error // every difference, with its line
}

// outcome is what became of a call.
type outcome struct {
	adapters.Success
	facts   map[string]any
	failure *adapters.Failure
}

// Run makes each test's call on a new session.
func (s *Suite) Run(ctx context.Context) (results []Result) {
	var previous outcome
	for i := range s.Tests {
		var diagnostics source.Diagnostics
		t := &s.Tests[i]
		previous = s.replayTest(ctx, t, previous.Next, &diagnostics)
		results = append(results, Result{t.Name, diagnostics.Err()})
	}
	return results
}

func (s *Suite) replayTest(ctx context.Context, t *test, nextPage *adapters.Page, diagnostics *source.Diagnostics) outcome {
	node := t.Place.WithDiagnostics(diagnostics)
	call := adapters.Call{ID: s.Reference, Time: s.Time, Org: adapters.Org{ID: "test", Name: "Test", Vars: map[string]any{}, Location: s.Time.Location()}}
	maps.Copy(call.Org.Vars, s.Vars)
	maps.Copy(call.Org.Vars, t.Vars)
	if t.NextPage && nextPage == nil {
		node.Key("next_page").Errorf("the test before this one ended on its last page")
		return outcome{}
	} else if t.NextPage {
		call.Page = *nextPage
	}
	network := &replayTransport{suite: s, test: t, diagnostics: diagnostics}
	erp, _ := adapters.Connect(s.adapter, adapters.Settings{ // Load has checked the URL
		URL: s.URL, Secrets: s.Secrets, Playback: network, Limits: adapters.Limits{ReadAttempts: 1},
	})
	actual := makeCall(ctx, erp, s.adapter.Tools[t.Call], call, t.Args)
	if network.hasDiverged {
		return actual
	}
	if network.next < len(t.Requests) {
		unusedExchange := t.Requests[network.next]
		unusedExchange.Place.WithDiagnostics(diagnostics).Errorf("the call ended without the request %s", unusedExchange.Request)
	}
	t.compareOutcome(node, actual)
	return actual
}

// makeCall takes the proxy's steps, without policy or ledger.
func makeCall(ctx context.Context, erp *adapters.ERP, tool *adapters.Tool, call adapters.Call, args map[string]any) (o outcome) {
	var err error
	if call.Args, err = tool.Validate(args); err != nil {
		return outcome{failure: &adapters.Failure{Kind: adapters.Invalid, Message: err.Error()}}
	}
	run := erp.NewExecution(tool, call)
	_, o.failure = run.EvalResource(ctx)
	if o.failure != nil {
		return o
	}
	o.facts, o.failure = run.LookUpFacts(ctx)
	if o.failure != nil {
		return o
	}
	o.Success, o.failure = run.Send(ctx)
	if o.failure == nil || o.failure.Kind != adapters.Unknown {
		return o
	}
	switch found, err := run.Recover(ctx); {
	case err != nil:
		o.failure.Cause = err
	case found != nil:
		if partial := run.DescribePartialRecovery(ctx); partial != "" {
			o.failure.Kind, o.failure.Message = adapters.Partial, o.failure.Message+" "+partial
		} else {
			o.Result, o.failure = found, nil
		}
	}
	return o
}

func (t *test) compareOutcome(node source.Node, actual outcome) {
	check := func(key string, isSpecified bool, actual, expected any) {
		if isSpecified && !isEqualJSON(actual, expected) {
			node.Key(key).Errorf("%s", describeDifference(key, actual, expected))
		}
	}
	check("facts", t.Facts != nil, actual.facts, t.Facts)
	switch failure := actual.failure; {
	case failure != nil && failure.Kind.Reason() != t.Refusal:
		text := failure.Kind.Reason() + ": " + failure.Message
		if failure.Cause != nil {
			text += fmt.Sprintf(" (%v)", failure.Cause)
		}
		node.Key("refusal").Errorf("the call ended as %s", text)
	case failure != nil:
		check("message", !strings.Contains(failure.Message, t.Message), failure.Message, t.Message)
	case t.Refusal != "":
		node.Key("refusal").Errorf("%s", describeDifference("the outcome", actual.Result, t.Refusal))
	case actual.ResultError != nil && t.Result == nil:
		node.Errorf("the write's result is incomplete: %v", actual.ResultError)
	default:
		check("result", t.Result != nil, actual.Result, t.Result)
		check("more", t.More != nil, actual.Next != nil, t.More)
		check("unchanged", t.Unchanged != nil, actual.Unchanged, t.Unchanged)
	}
}
