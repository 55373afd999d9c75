package workbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// defaultTime is a Monday, so that a row with no time has one result on any day.
const defaultTime = "2030-01-07 12:00"

// testCase is one test of a table: a call, and what policy should say of it.
type testCase struct {
	Place   source.Node
	Name    string         `yaml:"name"`
	Org     string         `yaml:"org"`
	Caller  callerSpec     `yaml:"caller"`
	Tool    string         `yaml:"tool"`
	Args    map[string]any `yaml:"args"`
	Facts   map[string]any `yaml:"facts"`
	History []priorWrite   `yaml:"history"`
	Time    string         `yaml:"time"`
	expectation

	request EvalRequest
}

type callerSpec struct {
	Place  source.Node
	Person string   `yaml:"person"` // or the key's owner
	Key    string   `yaml:"key"`
	Roles  []string `yaml:"roles"`
}

func (w callerSpec) toCaller(org string) policies.Caller {
	if w.Key == "" {
		return policies.NewSyntheticCaller(identity.KindPerson, cmp.Or(w.Person, "someone"), org, w.Roles...)
	}
	caller := policies.NewSyntheticCaller(identity.KindKey, w.Key, org, w.Roles...)
	if w.Person != "" {
		caller.Owner = callerSpec{Person: w.Person}.toCaller(org).ID
	}
	return caller
}

type priorWrite struct {
	Place    source.Node
	Tool     string        `yaml:"tool"`
	By       *callerSpec   `yaml:"by"`
	Ago      time.Duration `yaml:"ago"`
	Resource string        `yaml:"resource"`
	State    ledger.State  `yaml:"state"`
}

// readTable makes each row's call as the proxy would, so that no test passes on an input that cannot occur.
func readTable(ctx context.Context, file policies.File, policy *policies.Policy, diagnostics *source.Diagnostics) []*testCase {
	var table struct {
		Tests []testCase `yaml:"tests"`
	}
	root, before := source.Parse(file.Path, file.Text, diagnostics), len(*diagnostics)
	root.Decode(&table)
	if !root.IsPresent() || len(*diagnostics) > before {
		return nil
	}
	root.RequireKey("tests", "a list of calls, each with caller, tool and expect")
	var rows []*testCase
	for i := range table.Tests {
		r := &table.Tests[i]
		r.validate()
		if r.findTool(policy) && r.Expect != "" {
			r.buildCallInput(ctx)
		}
		rows = append(rows, r)
	}
	return rows
}

func (r *testCase) findTool(policy *policies.Policy) bool {
	node, c := r.Place, policy.Config()
	orgs := config.SortedKeys(c.Orgs)
	if r.Org == "" && len(orgs) > 1 {
		node.RequireKey("org", "the organisation, since there are several")
		return false
	}
	r.Org = cmp.Or(r.Org, orgs[0])
	if !node.Key("org").RequireOneOf("organisation", r.Org, orgs) {
		return false
	}
	node.RequireKey("caller", "who calls, such as {roles: [clerk]}")
	for i, role := range r.Caller.Roles {
		r.Caller.Place.Key("roles").Index(i).RequireOneOf("role", role, config.SortedKeys(c.GetOrgRoles(r.Org)))
	}
	r.request = EvalRequest{Policy: policy, Caller: r.Caller.toCaller(r.Org), Tool: findToolByName(policy, r.Org, r.Tool)}
	node.RequireKey("tool", "the tool's name")
	if r.Tool != "" && r.request.Tool == nil {
		node.Key("tool").RequireOneOf("tool", r.Tool, config.SortedKeys(policy.Tools(r.Org)))
	}
	return r.request.Tool != nil
}

func (r *testCase) buildCallInput(ctx context.Context) {
	node, tool := r.Place, r.request.Tool
	gateOnly := r.Expect == policies.Forbid || r.Expect == policies.NotEvaluated
	if builtIn := tool.IsBuiltIn(); builtIn || gateOnly && r.Args == nil || r.Expect == policies.NotEvaluated {
		if !gateOnly {
			node.Key("expect").Errorf("a built-in tool meets only the gate; expect listed or forbid")
		} else if r.Args != nil || r.Facts != nil || r.History != nil {
			node.Key("expect").Errorf("this asks only the gate, which sees no args, facts or history; remove them")
		}
		return
	}
	org := r.request.Policy.Config().Orgs[r.Org]
	call, errArgs := BuildInput(tool, r.Args)
	if errArgs != nil {
		node.Key("args").Errorf("%v", errArgs)
	}
	var errFacts, errTime error
	call.Facts, errFacts = tool.ConvertFacts(r.Facts)
	if errFacts != nil {
		node.Key("facts").Errorf("%v", errFacts)
	}
	call.Now, errTime = time.ParseInLocation("2006-01-02 15:04", cmp.Or(r.Time, defaultTime), org.Timezone.Location)
	if errTime != nil {
		call.Now, errTime = time.Parse(time.RFC3339, r.Time)
		if errTime != nil {
			node.Key("time").Errorf("%q is not a time such as %s, or 2030-01-07T12:00:00Z", r.Time, defaultTime)
		}
	}
	r.request.Input = call
	if r.History == nil || errors.Join(errArgs, errFacts) != nil {
		return
	}
	resources, err := tool.EvalResources(ctx, adapters.Org{ID: r.Org, Name: org.Name, Vars: org.Vars}, call.Args, call.Facts)
	if err == nil && len(resources) == 0 {
		err = fmt.Errorf("%s has no resource and no related ones, so its calls have no history", r.Tool)
	}
	if err != nil {
		node.Key("history").Errorf("%v", err)
		return
	}
	for i, write := range r.History {
		call.History = append(call.History, r.buildPriorWrite(write, i, resources))
	}
	slices.SortStableFunc(call.History, func(a, b ledger.Write) int { return a.Time.Compare(b.Time) })
}

func (r *testCase) buildPriorWrite(w priorWrite, i int, resources []string) ledger.Write {
	node, tools := w.Place, r.request.Policy.Tools(r.Org)
	writers := slices.DeleteFunc(config.SortedKeys(tools), func(name string) bool { return !tools[name].History.WritesHistory() })
	exists := node.Key("tool").RequireOneOf("tool with a resource or creates", w.Tool, writers)
	w.State = cmp.Or(w.State, ledger.Done)
	node.Key("state").RequireOneOf("state", string(w.State), []string{string(ledger.Done), string(ledger.Sending), string(ledger.Unknown), string(ledger.Partial)})
	switch unsettledCreation := exists && w.State != ledger.Done && tools[w.Tool].Creates != nil; {
	case w.Resource != "":
		node.Key("resource").RequireOneOf("resource of this call", w.Resource, resources)
	case unsettledCreation:
	case len(resources) == 1:
		w.Resource = resources[0]
	default:
		node.Errorf("resource is missing; %s", source.SuggestName("", resources))
	}
	by := cmp.Or(w.By, &r.Caller).toCaller(r.Org)
	return ledger.Write{
		CallID: fmt.Sprint("earlier-", i+1), Tool: w.Tool, Resource: w.Resource, State: w.State,
		Time: r.request.Input.Now.Add(-cmp.Or(w.Ago, time.Hour)), Caller: by.ID, CallerName: by.Name, Person: by.Person(),
	}
}

// BuildInput validates arguments as the proxy does, and takes out the proxy's own.
func BuildInput(tool *adapters.Tool, rawArguments map[string]any) (*policies.Input, error) {
	args, err := tool.Validate(rawArguments)
	call := &policies.Input{Args: args}
	call.RepeatOf, _ = args[adapters.ArgRepeatOf].(string)
	delete(args, adapters.ArgRepeatOf)
	delete(args, adapters.ArgIdempotencyKey)
	return call, err
}
