package ledger

import (
	"slices"

	"github.com/countersign-mcp/countersign/internal/money"
)

// account is a budget of one organisation.
type account struct {
	org string
	Budget
}

// budgetTotals is the rows that every charge to a budget rewrites. A batch of operations reads and writes them once,
// so calls that share a budget cost less than those that do not.
type budgetTotals struct {
	account
	totals   []total // nil until read
	changed  bool
	day      *budgetDay
	spenders map[string]BudgetTerms // by caller
}

func (tx *transaction) getBudgetTotals(of account) *budgetTotals {
	if tx.budgetTotals[of] == nil {
		tx.budgetTotals[of] = &budgetTotals{account: of, spenders: map[string]BudgetTerms{}}
	}
	return tx.budgetTotals[of]
}

func (t *budgetTotals) readTotals(q *query) []total {
	if t.totals == nil {
		t.totals = q.getTotals(t.org, t.Budget)
	}
	return t.totals
}

// add takes the given totals, with an amount added to those that count its time.
func (t *budgetTotals) add(totals []total, timestamp int64, amount money.Decimal) {
	t.totals, t.changed = slices.Clone(totals), true
	for i := range t.totals {
		if timestamp >= t.totals[i].since {
			t.totals[i].used = t.totals[i].used.Add(amount)
		}
	}
}

func (tx *transaction) storeBudgetTotals() {
	for _, t := range tx.budgetTotals {
		for i := 0; i < len(t.totals) && t.changed; i++ {
			tx.exec(`INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (org, budget, unit, per) DO UPDATE SET since = excluded.since, used = excluded.used`,
				t.org, t.Name, t.Unit, t.totals[i].per, t.totals[i].since, t.totals[i].used)
		}
		for caller, terms := range t.spenders {
			tx.exec(`INSERT INTO spenders VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (org, caller, budget, unit) DO UPDATE SET at = excluded.at, terms = excluded.terms`,
				t.org, caller, t.Name, t.Unit, toMicros(tx.now), tx.encode(terms))
		}
		tx.storeDay(t.account, t.day)
	}
	clear(tx.budgetTotals)
}
