package ledger

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
)

// creditsUnit, with no name, is the budget under which the use of credits is counted.
const creditsUnit = "credits"

// Charged is a budget with the limits of its last charge, and the sources and tools of all its charges.
type Charged struct {
	Budget     `json:"-"`
	Limits     []Limit           `json:"limits"`
	Sources    map[string]string `json:"sources"`
	Tools      []string          `json:"tools"`
	Configured bool              `json:"configured"`
}

// DayTotal is what was charged on one day, less what was released again.
type DayTotal struct {
	Day  string // as 2006-01-02
	Used money.Decimal
}

// budgetDay is a row of budget_days. Its Day is empty if there is none.
type budgetDay struct {
	DayTotal
	since   int64
	charged Charged
}

// getDayAt is the last of a budget's days that had begun by a time.
func (q *query) getDayAt(of account, timestamp int64) *budgetDay {
	day := &budgetDay{charged: Charged{Sources: map[string]string{}}}
	q.row(`SELECT since, day, used, terms FROM budget_days WHERE org = ? AND budget = ? AND unit = ? AND since <= ? ORDER BY since DESC LIMIT 1`,
		args(of.org, of.Name, of.Unit, timestamp), &day.since, &day.Day, &day.Used, jsonScanner{&day.charged})
	return day
}

// countDay adds a spend to today's total.
func (tx *transaction) countDay(a Admission, budgetCharge Charge) {
	now, today := toMicros(tx.now), tx.now.In(a.Location).Format(time.DateOnly)
	t := tx.getBudgetTotals(account{a.Org, budgetCharge.Budget})
	if t.day == nil {
		// The latest can be foreseen, and is the one unless the clock was set back.
		t.day = tx.getDayAt(t.account, math.MaxInt64)
		if t.day.since > now {
			t.day = tx.getDayAt(t.account, now)
		}
	}
	if t.day.Day == "" || t.day.Day != today && t.day.since != now {
		tx.storeDay(t.account, t.day)
		t.day.since, t.day.DayTotal = now, DayTotal{Day: today}
		tx.exec(`UPDATE budget_days SET latest = FALSE WHERE org = ? AND budget = ? AND unit = ? AND +latest`, a.Org, budgetCharge.Name, budgetCharge.Unit)
		tx.exec(`INSERT INTO budget_days VALUES (?, ?, ?, ?, ?, '0', ?, ?)`, a.Org, budgetCharge.Name, budgetCharge.Unit, now, today, budgetCharge.Name != "", []byte("{}"))
	}
	existing := &t.day.charged
	t.day.Used, existing.Limits, existing.Configured = t.day.Used.Add(budgetCharge.Amount), budgetCharge.Limits, budgetCharge.Configured
	maps.Copy(existing.Sources, budgetCharge.Sources)
	if !slices.Contains(existing.Tools, a.Tool) {
		existing.Tools = append(existing.Tools, a.Tool)
	}
}

// uncountDay takes a released charge out of the day on which it was made.
func (tx *transaction) uncountDay(call Call, budget Budget, amount money.Decimal) {
	t := tx.getBudgetTotals(account{call.Org, budget})
	tx.storeDay(t.account, t.day)
	t.day = nil
	if day := tx.getDayAt(t.account, toMicros(call.Admitted)); day.Day != "" {
		day.Used = day.Used.Sub(amount)
		tx.storeDay(t.account, day)
	}
}

func (tx *transaction) storeDay(of account, day *budgetDay) {
	if day != nil && day.Day != "" {
		tx.exec(`UPDATE budget_days SET used = ?, terms = ? WHERE org = ? AND budget = ? AND unit = ? AND since = ?`,
			day.Used, tx.encode(day.charged), of.org, of.Name, of.Unit, day.since)
	}
}

// ListChargedBudgets lists an organisation's budgets, those charged on the latest day first.
// The order and the offset say nothing of a name, which may be masked.
func (l *Ledger) ListChargedBudgets(org string, offset, limit int) (budgets []Charged, err error) {
	err = l.read(func(q *query) {
		var next Charged
		for range q.rows(`SELECT budget, unit, terms FROM budget_days INDEXED BY budget_days_latest WHERE org = ? AND latest ORDER BY since DESC LIMIT ? OFFSET ?`,
			args(org, limit, offset), &next.Name, &next.Unit, jsonScanner{&next}) {
			budgets, next = append(budgets, next), Charged{}
		}
	})
	return budgets, err
}

// ListDays is a budget's use on each of the last days, oldest first and today last.
func (l *Ledger) ListDays(ctx context.Context, org string, budget Budget, location *time.Location, days int) ([]DayTotal, error) {
	year, month, day := l.now().In(location).Date()
	first := time.Date(year, month, day-days+1, 0, 0, 0, 0, time.UTC)
	totals := make([]DayTotal, days)
	for i := range totals {
		totals[i].Day = first.AddDate(0, 0, i).Format(time.DateOnly)
	}
	return totals, l.snapshot(ctx, func(q *query) {
		var stored DayTotal
		// No time zone's day begins a whole day before UTC's.
		for range q.rows(`SELECT day, used FROM budget_days WHERE org = ? AND budget = ? AND unit = ? AND since >= ?`,
			args(org, budget.Name, budget.Unit, toMicros(first.AddDate(0, 0, -1))), &stored.Day, &stored.Used) {
			if i := slices.IndexFunc(totals, func(t DayTotal) bool { return t.Day == stored.Day }); i >= 0 {
				totals[i].Used = totals[i].Used.Add(stored.Used)
			}
		}
	})
}

// ListCreditDays is Days for the credits that calls have cost.
func (l *Ledger) ListCreditDays(ctx context.Context, org string, location *time.Location, days int) ([]DayTotal, error) {
	return l.ListDays(ctx, org, Budget{Unit: creditsUnit}, location, days)
}
