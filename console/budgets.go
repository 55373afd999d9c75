package console

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const budgetsPerPage = 12

// budgetCard has neither meters nor a chart if its figures are masked.
type budgetCard struct {
	Name, Unit, Tools string
	Meters            []meter
	Chart             *chart
}

type meter struct {
	ledger.Usage
	Percent float64
	Tone    string
}

type configuredBudget struct {
	Name, Counts, Limit string
	AsksApproval        bool
}

func (v *pageRequest) showBudgets() error {
	var page struct {
		Cards      []budgetCard
		Configured []configuredBudget
		Periods    []link
		Pager      pager
	}
	masks, errMasks := v.org.CollectMasks(v.org.SortedTools)
	charged, err := v.ledger.ListChargedBudgets(v.org.ID, v.getPageOffset(budgetsPerPage), budgetsPerPage+1)
	if err = errors.Join(err, errMasks); err != nil {
		return err
	}
	days, periods := v.parsePeriod()
	configured := v.snapshot.Policy.ListOrgBudgets(v.org.ID)
	charged, page.Pager = paginate(v, charged, budgetsPerPage)
	for _, budget := range charged {
		if budget.Configured {
			budget.Limits = findCurrentLimits(budget.Budget, configured)
		}
		card, err := v.buildBudgetCard(budget, masks, days)
		if err != nil {
			return err
		}
		page.Cards = append(page.Cards, card)
	}
	for _, budget := range configured {
		limit := budget.Limits[0]
		row := configuredBudget{budget.Name, v.describeBudgetScope(v.snapshot.Config.Budgets[budget.Name]), policies.MaskPlaceholder, limit.AskApproval}
		if _, showAmounts := masks.RedactBudget(budget.Budget, budget.Sources); showAmounts {
			row.Limit = formatAmount(limit.Amount) + " " + budget.Unit + " per " + limit.Per.String()
		}
		page.Configured = append(page.Configured, row)
	}
	page.Periods = periods
	return v.renderPage(view{Name: "budgets", Title: "Budgets", Data: page})
}

// findCurrentLimits are those that the configuration has now, which may have changed since the last charge.
func findCurrentLimits(charged ledger.Budget, configured []ledger.Charge) []ledger.Limit {
	i := slices.IndexFunc(configured, func(b ledger.Charge) bool {
		return b.Unit == charged.Unit && (b.Name == charged.Name || strings.HasPrefix(charged.Name, b.Name+":"))
	})
	if i < 0 {
		return nil
	}
	return configured[i].Limits
}

func (v *pageRequest) buildBudgetCard(charged ledger.Charged, masks policies.Masks, days int) (budgetCard, error) {
	var tools []*adapters.Tool
	var titles []string
	for _, name := range charged.Tools {
		tools, titles = append(tools, v.org.Tools[name]), append(titles, v.getToolTitle(name))
	}
	display, showAmounts := masks.RedactBudgetForOthers(charged.Budget, v.org.CompleteSources(charged.Budget, charged.Sources), tools...)
	card := budgetCard{Name: v.formatBudgetName(display.Name), Unit: escapeInvisible(display.Unit), Tools: strings.Join(titles, ", ")}
	if !showAmounts {
		return card, nil
	}
	ctx, spend := v.r.Context(), ledger.Charge{Budget: charged.Budget, BudgetTerms: ledger.BudgetTerms{Limits: charged.Limits}}
	usage, errUsage := v.ledger.GetUsage(ctx, v.org.ID, "", v.org.Location, []ledger.Charge{spend})
	totals, err := v.ledger.ListDays(ctx, v.org.ID, charged.Budget, v.org.Location, days)
	for _, limitUsage := range usage {
		m := meter{Usage: limitUsage, Percent: computePercent(limitUsage.Used, limitUsage.Amount)}
		if m.Percent >= 100 {
			m.Tone = "full"
		} else if m.Percent >= 80 {
			m.Tone = "high"
		}
		card.Meters = append(card.Meters, m)
	}
	card.Chart = new(buildChart(totals, card.Unit))
	return card, errors.Join(err, errUsage)
}

// formatBudgetName names the caller of a budget that counts each on their own.
func (v *pageRequest) formatBudgetName(name string) string {
	if shared, caller, found := strings.Cut(name, ":"); found && v.snapshot.Config.Budgets[shared] != nil {
		if caller == policies.OwnerlessKeys {
			return shared + " of all keys without an owner"
		}
		return shared + " of " + v.lookupCallerName(caller)
	}
	return escapeInvisible(name)
}

func (v *pageRequest) describeBudgetScope(budget *config.Budget) string {
	var titles []string
	for _, tool := range budget.Tools {
		titles = append(titles, v.getToolTitle(tool))
	}
	counts := cmp.Or(strings.Join(titles, ", "), "Every tool")
	if budget.Role != "" {
		counts += ", for the role " + budget.Role
	}
	if budget.Caller != "" {
		counts += ", for " + budget.Caller
	}
	switch budget.Each {
	case "caller":
		counts += ", each caller apart"
	case "person":
		counts += ", each person with their keys apart"
	}
	return counts
}

func (v *pageRequest) showCredits() error { return v.renderCreditsPage(nil) }

func (v *pageRequest) renderCreditsPage(formErr error) error {
	days, periods := v.parsePeriod()
	balance, errBalance := v.ledger.GetCredits(v.org.ID)
	totals, err := v.ledger.ListCreditDays(v.r.Context(), v.org.ID, v.org.Location, days)
	if err = errors.Join(err, errBalance); err != nil {
		return err
	}
	return v.renderPage(view{Name: "credits", Title: "Credits", Problem: formErr, Data: struct {
		Balance      money.Decimal
		Chart        chart
		Periods      []link
		Priced       []*adapters.Tool
		CanChange    bool
		Once, Amount string
	}{
		balance, buildChart(totals, "credits"), periods,
		slices.DeleteFunc(slices.Clone(v.org.SortedTools), func(tool *adapters.Tool) bool { return tool.Cost.Sign() == 0 }),
		v.org.hasAnyPermission(manageCredits), rand.Text(), v.getFormValue("amount"),
	}})
}

func (v *pageRequest) changeCredits() error {
	sign := map[string]int64{"add": 1, "deduct": -1}[v.getFormValue("change")]
	requestedAmount, err := money.Parse(strings.TrimSpace(v.getFormValue("amount")))
	if err != nil || requestedAmount.Sign() <= 0 || sign == 0 {
		return v.renderCreditsPage(newBadRequestError("Give an amount above zero, such as 500 or 12.50, with no commas."))
	}
	err = v.ledger.AddCreditsOnce(v.session.ID, v.org.ID, requestedAmount.Mul(money.FromInt(sign)), v.getFormValue("once"))
	if insufficientErr, ok := errors.AsType[*ledger.InsufficientCredits](err); ok {
		return v.renderCreditsPage(newBadRequestError("There are only " + formatAmount(insufficientErr.Balance) + " credits, so nothing was deducted."))
	}
	if err != nil {
		return err
	}
	return v.redirectAfterSave("credits")
}
