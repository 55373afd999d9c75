package policies

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/ledger"
)

const callHelpers = `big if input.args.amount > 5
size := "large" if { input.tool.effect == "read" } else := "small" if { input.args.amount < 5 }
default most := 1
most := 9 if input.args.invoice == "2"
twice(n) := n * 2
plus_amount(n) := n + input.args.amount
whole := input
`

// Each part binds v, or is a condition on it. Those of a body share its variables, with # as their number.
var (
	planValues = []string{
		"v := 5", "v := input.args.amount", "v := data.limits.payment", "some v in [1, 5, 7]", "some v in numbers.range(1, 20)", "v := most",
		"v := twice(3)", "v := plus_amount(1)", "v := count(input.caller.roles)", "v := count(input.history)", "v := whole.facts.total",
		"some row in data.limits.rows; v := row.most", "t := data.limits.by_currency; v := t[input.facts.currency]", "v = input.facts.total",
		"k := 2; v := sum([n | some n in [k, input.args.amount]])", `p := "args"; v := input[p].amount`, "[v, _] := [3, input.now]",
		`o := {"a": [1, 2]}; some v in o.a`, "v := count([n | some n in data.limits.rows])", "v := plus_amount(1) with input.args.amount as 4",
	}
	planConditions = []string{
		"PAYING", "not paying", "either", "big", "not big", `size == "small"`, "v > 4", "v == input.args.amount", "not v > input.facts.total",
		`"clerk" in input.caller.roles`, `input.org.id == "globex"`, "input.repeat_of", "not input.repeat_of", "every n# in [v, input.args.amount] { n# > 2 }",
		"some w# in input.history; w#.caller == input.caller.id", "v in {5, input.args.amount}", `{v: 1}[input.args.amount]`, "f# := v > 4; f#",
		`paying with input.tool.name as "moveDeal"`, "count([1 | x#= v; x# < input.args.amount]) == 1", `input.facts.currency in {"EUR", "USD"}`,
	}
	planHeads = []string{
		`deny contains v`, `deny contains sprintf("%v of %v", [v, input.args.amount])`, `deny contains $"{v} is too much"`,
		`approval contains {"reason": sprintf("%v", [v]), "by": "self"}`, `charge contains {"credits": v, "key": input.args.invoice}`,
	}
)

func TestPartialEvalMatchesFullEval(t *testing.T) {
	c, tools := newTypedEnvironment(t, "")
	var decided int
	rapid.Check(t, func(t *rapid.T) {
		text := []byte("package countersign\n" + toolHelpers + callHelpers)
		for range 6 {
			body := []string{rapid.SampledFrom(planValues).Draw(t, "value")}
			for i, condition := range rapid.SliceOfN(rapid.SampledFrom(planConditions), 0, 3).Draw(t, "conditions") {
				body = append(body, strings.ReplaceAll(condition, "#", fmt.Sprint(i)))
			}
			text = fmt.Appendf(text, "%s if { %s }\n", rapid.SampledFrom(planHeads).Draw(t, "head"), strings.Join(body, "; "))
		}
		p, err := Load(c, Catalogue{"sample": tools}, buildTypedFiles(string(text)))
		if err != nil {
			t.Fatalf("%v\n%s", err, text)
		}
		caller := newClerk()
		caller.Org = rapid.SampledFrom([]string{"acme", "globex"}).Draw(t, "org")
		subject, _ := p.NewSubject(caller)
		for n := range 12 {
			gate, _ := subject.EvaluateTool(tools[[]string{"recordPayment", "recordPayment", "moveDeal"}[n%3]])
			call := Input{
				Args:    parseObject(fmt.Sprintf(`{"invoice":"%d","amount":%d}`, n%4, rapid.IntRange(1, 8).Draw(t, "amount"))),
				Facts:   parseObject(fmt.Sprintf(`{"total":%d,"currency":%q}`, n, []string{"EUR", "GBP"}[n%2])),
				History: []ledger.Write{{Caller: "key_2"}, {Caller: caller.ID}}[:n%5/2], RepeatOf: strings.Repeat("r", n/10),
			}
			if gate.tool.Name == "moveDeal" { // a plan relies on valid arguments
				call.Args = parseObject(`{"id":"1","stage":"won"}`)
			}
			expected, errExpected := p.decisionQuery.evaluate(nil, subject.buildInput(gate, call)...)
			plans, _ := subject.getPartialEvalResults(gate)
			actual, err := plans[0].evaluate(func() [][2]*ast.Term { return subject.buildInput(gate, call) })
			if err != nil || errExpected != nil || fmt.Sprint(actual) != fmt.Sprint(expected) {
				t.Fatalf("%v: got %v %v, want %v %v\n%s", call, actual, err, expected, errExpected, text)
			}
			decided += min(1, len(expected[0]))
		}
	})
	if decided == 0 {
		t.Error("no generated rule ever held")
	}
}

func TestPartialEvalErrorDeniesOnlyAffectedCalls(t *testing.T) {
	for _, fixed := range []string{"1 / (count(input.caller.roles) - 2) > 0", "tier > 0"} {
		b := loadRules(t, "tier := 1 if input.org.id == \"acme\"\ntier := 2 if input.tool.cost == 0\n"+`deny contains "x" if { input.args.amount > 5; `+fixed+` }`)
		_, err := b.decide("recordPayment", `{"amount":5}`, `{}`)
		testenv.RequireNoError(t, err)
		if _, err := b.decide("recordPayment", `{"amount":6}`, `{}`); err == nil {
			t.Errorf("%s did not refuse", fixed)
		}
	}
}

func TestPartialEvalResultIsSharedByCalls(t *testing.T) {
	b, err := loadTypedPolicy(t, `deny contains {"over": most} if { limits := data.limits.by_currency; most := limits[input.facts.currency]; input.args.amount > most }`)
	testenv.RequireNoError(t, err)
	var callers sync.WaitGroup
	for amount := 497; amount < 505; amount++ {
		callers.Go(func() {
			for range 50 {
				if actual, err := b.decide("recordPayment", fmt.Sprintf(`{"amount":%d}`, amount), `{"currency":"EUR"}`); err != nil || (actual.Denials != nil) != (amount > 500) {
					t.Errorf("%d: got %v %v", amount, actual, err)
				}
			}
		})
	}
	callers.Wait()
}
