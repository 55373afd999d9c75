package workbench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// Change is a call that a draft would decide otherwise.
type Change struct {
	CallID  string          `json:"call_id"`
	Time    time.Time       `json:"time"`
	Org     string          `json:"org"`
	Caller  string          `json:"caller"`
	Tool    string          `json:"tool"`
	Before  policies.Effect `json:"before"`
	After   policies.Effect `json:"after"`
	Looser  bool            `json:"newly_allowed"` // or allowed with less approval
	Rules   []string        `json:"rules"`         // file:line; the draft's, or for a looser decision those that no longer fire
	Reasons []string        `json:"reasons"`       // what those rules say
}

// rankEffect orders decisions from a refusal to none.
func rankEffect(effect policies.Effect) int {
	return map[policies.Effect]int{policies.RequireApproval: 1, policies.Allow: 2, policies.NotEvaluated: 2}[effect]
}

// listApprovers is whom a call needs, for its rules and for passing a budget.
func listApprovers(elements []policies.Approval, exceedsBudget bool) (by []string) {
	for _, element := range elements {
		by = append(by, element.By)
	}
	if exceedsBudget {
		by = append(by, approvals.OverBudget)
	}
	slices.Sort(by)
	return by
}

// compareEffects finds no change between two refusals. overspends says that the draft would ask to pass a budget.
func (t *replayItem) compareEffects(before, after policies.Effect, exceedsBudget bool) {
	isMorePermissive := rankEffect(after) > rankEffect(before)
	if before == policies.RequireApproval && after == policies.RequireApproval {
		previous, now := listApprovers(t.Approvals, t.IsOverBudget), listApprovers(t.draft.Approvals, exceedsBudget)
		if slices.Equal(previous, now) {
			return
		}
		for _, by := range previous {
			i := slices.Index(now, by)
			isMorePermissive = isMorePermissive || i < 0
			if i >= 0 {
				now = slices.Delete(now, i, i+1)
			}
		}
	} else if rankEffect(after) == rankEffect(before) {
		return
	}
	t.change = &Change{CallID: t.CallID, Time: t.Time, Org: t.Org, Caller: t.CallerName, Tool: t.Tool, Before: before, After: after, Looser: isMorePermissive}
}

// attributeChange names the rules behind a change.
func (t *replayItem) attributeChange(store *ledger.Ledger) (err error) {
	if t.change == nil {
		return nil
	}
	request, rule, budget := t.request, string(t.draft.Effect), ""
	t.change.Reasons = t.draft.Reasons()
	if t.change.Looser {
		if request, err = t.buildEvalRequest(t.revision.original, store); err != nil {
			return err
		}
		onlyBudget := t.IsOverBudget && slices.Equal(listApprovers(t.Approvals, false), listApprovers(t.draft.Approvals, false))
		rule, t.change.Reasons = string(t.Verdict), []string{t.Message}
		if t.change.Before != t.Verdict || onlyBudget {
			rule = "charge"
		}
	} else if overBudget := t.overBudget; overBudget != nil {
		rule, budget = "charge", overBudget.Spend.Name
		t.change.Reasons = []string{fmt.Sprintf("The budget %s allows %s %s per %s, and this call needs %s of the %s left.",
			budget, overBudget.Limit.Amount, overBudget.Spend.Unit, overBudget.Limit.Per, overBudget.Spend.Amount, overBudget.Left)}
	}
	matches := slices.DeleteFunc(request.listRuleMatches(false), func(f policies.RuleMatch) bool { return f.Rule != rule })
	// Of several charges, the one whose budget is named.
	if named := slices.DeleteFunc(slices.Clone(matches), func(f policies.RuleMatch) bool {
		element, _ := f.Element.(map[string]any)
		return !strings.Contains(t.change.Reasons[0], "budget "+jsonvalue.Text(element["budget"])+" ")
	}); len(named) > 0 {
		matches = named
	}
	t.change.Rules = []string{}
	for _, f := range matches {
		t.change.Rules = append(t.change.Rules, f.Position())
	}
	t.change.Rules = slices.Compact(t.change.Rules)
	return nil
}

// ToAuditRecord is the change as shadow mode logs it. What the rules say may hold business data, and so is a detail.
func (c Change) ToAuditRecord(draft *policies.Policy) audit.Record {
	return audit.Record{
		Time: c.Time, Kind: audit.Shadow, Action: "shadow.differs", CallID: c.CallID, Org: c.Org, CallerName: c.Caller, Tool: c.Tool, Policy: draft.Revision,
		Change:  map[string]string{"before": string(c.Before), "after": string(c.After), "newly_allowed": strconv.FormatBool(c.Looser), "rules": strings.Join(c.Rules, "\n")},
		Details: map[string]any{"reasons": c.Reasons},
	}
}

// ParseChange reads such a record, and the revision of its draft.
func ParseChange(entry audit.Entry) (c Change, draft string, err error) {
	r, err := entry.Record()
	c = Change{
		CallID: r.CallID, Time: r.Time, Org: r.Org, Caller: r.CallerName, Tool: r.Tool, Looser: r.Change["newly_allowed"] == "true",
		Before: policies.Effect(r.Change["before"]), After: policies.Effect(r.Change["after"]), Reasons: []string{},
		Rules: strings.FieldsFunc(r.Change["rules"], func(r rune) bool { return r == '\n' }),
	}
	details, _ := jsonvalue.Decode(entry.Details, 3) // nothing, once erased
	fields, _ := details.(map[string]any)
	reasons, _ := fields["reasons"].([]any)
	for _, reason := range reasons {
		c.Reasons = append(c.Reasons, jsonvalue.Text(reason))
	}
	return c, r.Policy, err
}
