package workbench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// expectation is what a row asks of a decision. A list that is given must be the whole of it.
type expectation struct {
	Expect    policies.Effect  `yaml:"expect"`
	Messages  []string         `yaml:"messages"` // a part of each
	Approvers []string         `yaml:"approvers"`
	Charges   []expectedCharge `yaml:"charges"`
	Masks     []string         `yaml:"masks"`
}

type expectedCharge struct {
	Place  source.Node
	Budget string         `yaml:"budget"`
	Amount *money.Decimal `yaml:"amount"`
	Unit   string         `yaml:"unit"`
	Limit  *money.Decimal `yaml:"limit"`
	Per    *budget.Window `yaml:"per"`
	Over   string         `yaml:"over"`
}

func (r *testCase) validate() {
	effects := []string{string(policies.Allow), string(policies.RequireApproval), string(policies.Deny), string(policies.Forbid), string(policies.NotEvaluated)}
	r.Place.RequireKey("expect", "one of "+strings.Join(effects, ", "))
	if r.Expect != "" && !r.Place.Key("expect").RequireOneOf("decision", string(r.Expect), effects) {
		r.Expect = ""
	}
	for _, charge := range r.Charges {
		charge.Place.RequireKey("budget", "the budget's name")
		if charge.Over != "" {
			charge.Place.Key("over").RequireOneOf("value of over", charge.Over, []string{"refuse", "approval"})
		}
	}
}

func (c expectedCharge) matches(spend ledger.Charge) bool {
	return c.Budget == spend.Name && (c.Unit == "" || c.Unit == spend.Unit) && (c.Amount == nil || c.Amount.Cmp(spend.Amount) == 0) &&
		slices.ContainsFunc(spend.Limits, func(limit ledger.Limit) bool {
			return (c.Limit == nil || c.Limit.Cmp(limit.Amount) == 0) && (c.Per == nil || c.Per.String() == limit.Per.String()) &&
				(c.Over == "" || limit.AskApproval == (c.Over == "approval"))
		})
}

// listFailures lists how a judgement differs.
func (e expectation) listFailures(j policies.EvalResult) (failures []string) {
	checkEqual := func(label string, isEqual bool, expected, actual any) {
		if !isEqual {
			failures = append(failures, fmt.Sprintf("expected the %s %q, got %q", label, expected, actual))
		}
	}
	reasons := j.Reasons()
	// A policy that breaks refuses too, but a test that expects a refusal must not pass by that accident.
	if j.Err != nil && e.Messages == nil {
		return reasons
	}
	if j.Effect != e.Expect {
		return append([]string{fmt.Sprintf("expected %s, got %s", e.Expect, j.Effect)}, reasons...)
	}
	if e.Messages != nil {
		checkEqual("messages", matchAll(e.Messages, reasons, func(part, message string) bool { return strings.Contains(message, part) }), e.Messages, reasons)
	}
	if actual := listApprovers(j.Approvals, false); e.Approvers != nil {
		checkEqual("approvers", slices.Equal(slices.Sorted(slices.Values(e.Approvers)), actual), e.Approvers, actual)
	}
	if e.Masks != nil && j.ToolDecision != nil {
		checkEqual("masks", matchAll(e.Masks, j.ToolDecision.Masks, strings.EqualFold), e.Masks, []string(j.ToolDecision.Masks))
	}
	if e.Charges != nil && !matchAll(e.Charges, j.Spends, expectedCharge.matches) {
		var actual []string
		for _, spend := range j.Spends {
			actual = append(actual, fmt.Sprintf("%s %s of %s (%s)", spend.Amount, spend.Unit, spend.Name, spend.DescribeLimits()))
		}
		failures = append(failures, fmt.Sprintf("expected other charges, got %q", actual))
	}
	return failures
}

// matchAll reports whether everything on either side matches something on the other.
func matchAll[W, G any](expected []W, actual []G, matches func(W, G) bool) bool {
	missing := func(w W) bool { return !slices.ContainsFunc(actual, func(g G) bool { return matches(w, g) }) }
	extra := func(g G) bool { return !slices.ContainsFunc(expected, func(w W) bool { return matches(w, g) }) }
	return !slices.ContainsFunc(expected, missing) && !slices.ContainsFunc(actual, extra)
}
