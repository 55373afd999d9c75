package policies

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

// OwnerlessKeys replaces the person's id in the name of the counter that all keys without an owner share.
// The base policy's each_person uses the same value.
const OwnerlessKeys = "ownerless"

// configuredBudget is a budget from the configuration, under the name of one caller's counter.
type configuredBudget struct {
	name string
	*config.Budget
}

func selectCallerBudgets(c *config.Config, caller Caller, roles []string) (budgets []configuredBudget) {
	for _, name := range config.SortedKeys(c.Budgets) {
		budget := c.Budgets[name]
		if budget.Orgs != nil && !slices.Contains(budget.Orgs, caller.Org) ||
			budget.Role != "" && !slices.Contains(roles, budget.Role) ||
			budget.Caller != "" && budget.Caller != caller.Name && budget.Caller != caller.ID {
			continue
		}
		switch budget.Each {
		case "caller":
			name += ":" + caller.ID
		case "person":
			name += ":" + cmp.Or(caller.Person(), OwnerlessKeys)
		}
		budgets = append(budgets, configuredBudget{name, budget})
	}
	return budgets
}

func (b configuredBudget) buildInput() map[string]any {
	limits := map[string]any{}
	for unit, limit := range b.Limit {
		limits[unit] = limit.Number()
	}
	path := func(dotted string) []any {
		return toAnySlice(strings.FieldsFunc(dotted, func(r rune) bool { return r == '.' }))
	}
	return map[string]any{
		"name": b.name, "tools": toAnySlice(b.Tools), "amount": path(b.Amount), "currency": path(b.Currency),
		"limit": limits, "per": b.Per.String(), "over": b.Over,
	}
}

// ListBudgets is the configured budgets that count the caller's calls.
func (s *Subject) ListBudgets() (budgets []ledger.Charge) {
	for _, b := range s.budgets {
		budgets = append(budgets, b.splitByUnit()...)
	}
	return budgets
}

// ListOrgBudgets is the budgets that the configuration gives an organisation, whomever they count.
func (p *Policy) ListOrgBudgets(org string) (budgets []ledger.Charge) {
	for _, name := range config.SortedKeys(p.config.Budgets) {
		if b := p.config.Budgets[name]; b.Orgs == nil || slices.Contains(b.Orgs, org) {
			budgets = append(budgets, configuredBudget{name, b}.splitByUnit()...)
		}
	}
	return budgets
}

func (b configuredBudget) splitByUnit() (budgets []ledger.Charge) {
	for _, unit := range config.SortedKeys(b.Limit) {
		limits := []ledger.Limit{{Amount: b.Limit[unit], Per: b.Per, AskApproval: b.Over == "approval"}}
		terms := ledger.BudgetTerms{Limits: limits, Sources: map[string]string{b.Amount + amountSuffix: ""}}
		budgets = append(budgets, ledger.Charge{Budget: ledger.Budget{Name: b.name, Unit: unit}, BudgetTerms: terms})
	}
	return budgets
}

// checkBudgets refuses a configured budget that names what no adapter has, and so would count nothing.
func (s *policySources) checkBudgets(c *config.Config, tools []*adapters.Tool) {
	byName := map[string][]*adapters.Tool{}
	for _, tool := range tools {
		byName[tool.Name] = append(byName[tool.Name], tool)
	}
	for _, budget := range c.Budgets {
		node := budget.Place.WithDiagnostics(&s.diagnostics)
		for i, name := range budget.Tools {
			node.Key("tools").Index(i).RequireOneOf("tool", name, slices.Collect(maps.Keys(byName)))
			for _, tool := range byName[name] {
				numbers, all := listValuePaths(tool)
				if budget.Amount != "" {
					node.Key("amount").RequireOneOf("number of "+name, budget.Amount, numbers)
				}
				if budget.Currency != "" {
					node.Key("currency").RequireOneOf("value of "+name, budget.Currency, all)
				}
			}
		}
	}
}

func listValuePaths(tool *adapters.Tool) (numbers, all []string) {
	add := func(path string, isNumber bool) {
		all = append(all, path)
		if isNumber {
			numbers = append(numbers, path)
		}
	}
	for _, name := range tool.ListArgumentNames() {
		add("args."+name, tool.IsNumber(name))
	}
	for name, fact := range tool.Facts {
		add("facts."+name, fact.Type == "decimal" || fact.Type == "integer")
	}
	return numbers, all
}
