package ledger

import (
	"slices"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/money"
)

// ActionBudgetNear is that of the record of a call that takes a budget to four fifths of a limit.
const ActionBudgetNear = "budget.near"

// ListEvents reads the records after a position that are not about a call's own way. reached is how far it looked.
func (l *Ledger) ListEvents(after int64, limit int) (entries []audit.Entry, reached int64, err error) {
	err = l.read(func(q *query) {
		reached = q.getLogSize()
		q.visitEntries(`WHERE (kind = 'admin' OR kind = 'settlement' OR kind = 'alert') AND records.seq > ? AND records.seq <= ? ORDER BY records.seq LIMIT ?`,
			args(after, reached, limit), func(entry audit.Entry) error {
				entries = append(entries, entry)
				if len(entries) == limit {
					reached = entry.Seq
				}
				return nil
			})
	})
	return entries, reached, err
}

func (tx *transaction) alertIfNear(a Admission, budgetCharge Charge, totals []total) {
	four, five := money.FromInt(4), money.FromInt(5)
	for _, limit := range budgetCharge.Limits {
		before := totals[slices.IndexFunc(totals, func(t total) bool { return t.per == limit.Per.String() })].used
		used, mark := before.Add(budgetCharge.Amount), limit.Amount.Mul(four)
		if before.Mul(five).Cmp(mark) < 0 && used.Mul(five).Cmp(mark) >= 0 {
			tx.append(audit.Record{
				Time: tx.now, Kind: audit.Alert, CallID: a.CallID, Org: a.Org, Caller: a.Caller, CallerName: a.Intent.CallerName, Tool: a.Tool, Action: ActionBudgetNear,
				Details: map[string]any{
					"budget": budgetCharge.Name, "unit": budgetCharge.Unit, "sources": budgetCharge.Sources, "used": used.String(), "limit": limit.Amount.String(), "per": limit.Per.String(),
				},
			}.Draft())
		}
	}
}

// HasChargedBudget reports whether a caller has been charged to a budget that policy named.
func (l *Ledger) HasChargedBudget(org, caller string, budget Budget) (met bool, err error) {
	err = l.read(func(q *query) {
		met = q.row(`SELECT 1 FROM spenders WHERE org = ? AND caller = ? AND budget = ? AND unit = ?`, args(org, caller, budget.Name, budget.Unit), new(int))
	})
	return met, err
}
