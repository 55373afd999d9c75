// Package rig drives an adapter in tests, in the order that the proxy does.
package rig

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Rig makes one organisation's calls.
type Rig struct {
	*testing.T
	ERP *adapters.ERP
	Org adapters.Org
}

// New connects an adapter for the organisation acme, whose company is 1.
func New(t *testing.T, adapter *adapters.Adapter, settings adapters.Settings) *Rig {
	t.Helper()
	erp, err := adapters.Connect(adapter, settings)
	testenv.RequireNoError(t, err)
	return &Rig{T: t, ERP: erp, Org: adapters.Org{ID: "acme", Vars: map[string]any{"company": 1}}}
}

// Outcome is all that became of one call.
type Outcome struct {
	adapters.Success
	Tool    *adapters.Tool
	Call    adapters.Call
	Failure *adapters.Failure
}

// IDs lists the ids of a result's items.
func (o Outcome) IDs() string {
	var found []string
	for _, item := range o.Result["items"].([]any) {
		found = append(found, jsonvalue.Text(item.(map[string]any)["id"]))
	}
	return strings.Join(found, " ")
}

// ValidateArguments reads arguments from JSON.
func (r *Rig) ValidateArguments(tool, arguments string) (map[string]any, error) {
	r.Helper()
	decoded, err := jsonvalue.Decode([]byte(arguments), 10)
	testenv.RequireNoError(r, err)
	return r.ERP.Adapter.Tools[tool].Validate(decoded.(map[string]any))
}

// CallTool makes a call whose arguments are valid.
func (r *Rig) CallTool(tool, arguments string) Outcome {
	r.Helper()
	return r.CallToolPage(tool, arguments, adapters.Page{})
}

// CallToolPage is Try from a position in a list.
func (r *Rig) CallToolPage(tool, arguments string, page adapters.Page) Outcome {
	r.Helper()
	args, err := r.ValidateArguments(tool, arguments)
	testenv.RequireNoError(r, err)
	o := Outcome{Tool: r.ERP.Adapter.Tools[tool], Call: adapters.Call{ID: rand.Text(), Time: time.Now(), Args: args, Page: page, Org: r.Org}}
	run := r.ERP.NewExecution(o.Tool, o.Call)
	o.Call.Facts, o.Failure = run.LookUpFacts(r.Context())
	if o.Failure == nil {
		o.Success, o.Failure = run.Send(r.Context())
	}
	return o
}

// CollectPages walks a list, and returns the ids with a bar between pages.
func (r *Rig) CollectPages(tool, arguments string) string {
	r.Helper()
	var pages []string
	for page := new(adapters.Page); page != nil && len(pages) < 20; {
		o := r.CallToolPage(tool, arguments, *page)
		if o.Failure != nil {
			r.Fatalf("%s %s: %+v", tool, arguments, o.Failure)
		}
		pages, page = append(pages, o.IDs()), o.Next
	}
	return strings.Join(pages, "|")
}

// AssertSucceeds makes a call whose result must be whole, and hold each of the parts.
func (r *Rig) AssertSucceeds(tool, arguments string, parts ...string) Outcome {
	r.Helper()
	o := r.CallTool(tool, arguments)
	if o.Failure != nil || o.ResultError != nil {
		r.Fatalf("%s %s: %+v, flaw %v", tool, arguments, o.Failure, o.ResultError)
	}
	r.AssertContains(o.Result, parts...)
	return o
}

// AssertFails makes a call that must fail in one way, with each of the parts in its message.
func (r *Rig) AssertFails(tool, arguments string, kind adapters.FailureKind, parts ...string) Outcome {
	r.Helper()
	o := r.CallTool(tool, arguments)
	if o.Failure == nil || o.Failure.Kind != kind {
		r.Fatalf("%s %s: result %v, failure %+v; want a failure of kind %d", tool, arguments, o.Result, o.Failure, kind)
	}
	r.AssertContains(o.Failure.Message, parts...)
	return o
}

// AssertRecovered looks for a call's write from a new run, as the proxy does after a restart.
func (r *Rig) AssertRecovered(o Outcome) map[string]any {
	r.Helper()
	result, err := r.ERP.NewExecution(o.Tool, o.Call).Recover(r.Context())
	testenv.RequireNoError(r, err)
	return result
}

// AssertNotRecovered checks that a call's write is not found.
func (r *Rig) AssertNotRecovered(o Outcome) {
	r.Helper()
	if result := r.AssertRecovered(o); result != nil {
		r.Errorf("%s: found %v", o.Tool.Name, result)
	}
}

// AssertContains checks the text or JSON of a value for each of the parts.
func (r *Rig) AssertContains(value any, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if text := jsonvalue.Text(value); !strings.Contains(text, part) {
			r.Errorf("%s lacks %s", text, part)
		}
	}
}

// AssertEqual compares the text or JSON of a value.
func (r *Rig) AssertEqual(value any, expected string) {
	r.Helper()
	if actual := jsonvalue.Text(value); actual != expected {
		r.Errorf("got  %s\nwant %s", actual, expected)
	}
}
