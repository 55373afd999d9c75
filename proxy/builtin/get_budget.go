package builtin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func getBudget(ctx context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	p := call.Pipeline
	configured, err := listConfiguredBudgets(call.RequestContext)
	if err != nil {
		return nil, p.MapPolicyError(err)
	}
	usages, errUsage := p.Ledger.GetUsage(ctx, call.Org.ID, call.Caller.ID, call.Org.Location, configured)
	credits, errCredits := p.Ledger.GetCredits(call.Org.ID)
	if err := errors.Join(errUsage, errCredits); err != nil {
		return nil, p.MapStoreError(err)
	}
	masks, err := call.ListAllMasks()
	if err != nil {
		return nil, p.MapPolicyError(err)
	}
	budgets := []any{}
	for _, usage := range usages {
		budget, showsAmounts := masks.RedactBudget(usage.Budget, call.Subject.CompleteSources(usage.Budget, usage.Sources))
		item := map[string]any{"budget": budget.Name, "unit": budget.Unit, "per": usage.Per.String()}
		if showsAmounts {
			item["limit"], item["used"], item["left"] = usage.Amount.String(), usage.Used.String(), usage.Left.String()
		}
		if !usage.Resets.IsZero() {
			item["resets_at"] = usage.Resets.Format(time.RFC3339)
		}
		budgets = append(budgets, item)
	}
	return &pipeline.Result{Value: map[string]any{"budgets": budgets, "credits": credits.String()}}, nil
}

// listConfiguredBudgets returns the budgets of the caller, and those of its billing key.
func listConfiguredBudgets(rc pipeline.RequestContext) ([]ledger.Charge, error) {
	budgets := rc.Subject.ListBudgets()
	if rc.BillingKey == nil {
		return budgets, nil
	}
	billed, err := rc.Snapshot.Policy.NewSubject(*rc.BillingKey)
	if err != nil {
		return nil, err
	}
	for _, budget := range billed.ListBudgets() {
		if !slices.ContainsFunc(budgets, func(own ledger.Charge) bool { return own.Budget == budget.Budget }) {
			budgets = append(budgets, budget)
		}
	}
	return budgets, nil
}
