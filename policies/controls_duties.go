package policies

import (
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
)

// The controls in this file bring in a second person.

func hasResource(h adapters.HistoryPart) bool { return h.Resource }

type creatorMayNotApprove struct {
	controlScope
	Create  []string `yaml:"create"`
	Approve []string `yaml:"approve"`
}

func (c *creatorMayNotApprove) validateAgainstTools(f *controlValidator) map[string]any {
	return map[string]any{
		"orgs":    f.resolveScope(c.controlScope),
		"create":  f.validateTools("create", c.Create, requireHistoryKey("creates", func(h adapters.HistoryPart) bool { return h.Creates })),
		"approve": f.validateTools("approve", c.Approve, requireHistoryKey("resource", hasResource)),
	}
}

type bankDetailsHold struct {
	controlScope
	Change []string `yaml:"change"`
	Pay    []string `yaml:"pay"`
	Days   int      `yaml:"days"`
}

func (c *bankDetailsHold) validateAgainstTools(f *controlValidator) map[string]any {
	return map[string]any{
		"orgs":        f.resolveScope(c.controlScope),
		"change":      f.validateTools("change", c.Change, requireHistoryKey("resource", hasResource)),
		"pay":         f.validateTools("pay", c.Pay, requireHistoryKey("related", func(h adapters.HistoryPart) bool { return h.Related })),
		"nanoseconds": money.FromInt(int64(c.Days)).Mul(money.FromInt(int64(24 * time.Hour))).Number(),
		"message": fmt.Sprintf("You changed this party's bank details less than %d hours ago, so someone else must make this payment. "+
			"A person and their keys count as one, as do all keys without an owner.", 24*c.Days),
	}
}

type approvalTiers struct {
	controlScope
	Amounts map[string]string `yaml:"amounts"`
	Tiers   map[string][]struct {
		Place source.Node
		Above money.Decimal `yaml:"above"`
		By    string        `yaml:"by"`
	} `yaml:"tiers"`
}

func (c *approvalTiers) validateAgainstTools(f *controlValidator) map[string]any {
	orgs, currencies := f.resolveScope(c.controlScope), map[string]any{}
	f.node.RequireKey("tiers", "a list for each currency, such as EUR: [{above: 5000, by: invoice.review}]")
	_, granted := f.listRoles()
	for currency, configuredEntries := range c.Tiers {
		if node := f.node.Key("tiers").Key(currency); !node.IsPresent() {
			node.Errorf("%s has no tiers; list them, or write [] if it needs no approval", currency)
		}
		tiers := []any{}
		for _, tier := range configuredEntries {
			checkThreshold(tier.Place.Key("above"), tier.Above)
			tier.Place.RequireKey("by", "the permission of those who may approve")
			if tier.By != "" && tier.By != "self" && !slices.Contains(granted, tier.By) {
				tier.Place.Key("by").Errorf("no role grants %q, so nobody could approve; %s", tier.By, source.SuggestName(tier.By, granted))
			}
			reason := fmt.Sprintf("The amount is above %s %s.", tier.Above, currency)
			tiers = append(tiers, map[string]any{"above": tier.Above.Number(), "by": tier.By, "reason": reason})
		}
		currencies[currency] = tiers
	}
	return map[string]any{"orgs": orgs, "amounts": f.validateAmounts(c.Amounts), "tiers": currencies}
}

func checkThreshold(node source.Node, amount money.Decimal) {
	if !node.IsPresent() || amount.Sign() < 0 {
		node.Errorf("above needs an amount of zero or more")
	}
}

type splitPayments struct {
	controlScope
	Amounts map[string]string        `yaml:"amounts"`
	Party   string                   `yaml:"party"`
	Above   map[string]money.Decimal `yaml:"above"`
	Per     budget.Window            `yaml:"per"`
}

func (c *splitPayments) validateAgainstTools(f *controlValidator) map[string]any {
	orgs, above, per := f.resolveScope(c.controlScope), map[string]any{}, "24h"
	f.node.RequireKey("above", "an amount for each currency, such as {EUR: 5000}")
	for _, currency := range config.SortedKeys(c.Above) {
		checkThreshold(f.node.Key("above").Key(currency), c.Above[currency])
		above[currency] = c.Above[currency].Number()
	}
	if f.node.Key("per").IsPresent() {
		per = c.Per.String()
	}
	if _, granted := f.listRoles(); !slices.Contains(granted, "budget.approve") {
		f.node.Errorf("no role grants budget.approve, so nobody could approve a payment above the threshold; grant it in the configuration")
	}
	return map[string]any{"orgs": orgs, "amounts": f.validateAmounts(c.Amounts, f.requireFact(c.Party, "string")), "party": c.Party, "above": above, "per": per}
}
