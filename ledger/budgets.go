package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
)

// Budget is a counter in one organisation. The same name in another unit is another budget.
type Budget struct {
	Name string `json:"budget"`
	Unit string `json:"unit"`
}

// Limit is the most that a budget may count in a window.
type Limit struct {
	Amount      money.Decimal `json:"limit"`
	Per         budget.Window `json:"per"`
	AskApproval bool          `json:"over_approval,omitzero"`
}

// BudgetTerms are what policy says of a budget for one caller.
type BudgetTerms struct {
	Limits []Limit `json:"limits"`
	// Sources are the arguments and facts that stand in the budget's name, by path, for masks to judge.
	Sources map[string]string `json:"sources,omitempty"`
	// Configured budgets are listed from the configuration, not from what a caller has met.
	Configured bool `json:"-"`
}

// DescribeLimits gives a text such as "1000 per 24h".
func (t BudgetTerms) DescribeLimits() string {
	limits := make([]string, len(t.Limits))
	for i, limit := range t.Limits {
		limits[i] = limit.Amount.String() + " per " + limit.Per.String()
		if limit.AskApproval {
			limits[i] += " without approval"
		}
	}
	slices.Sort(limits)
	return strings.Join(limits, ", ")
}

// Charge is what one call adds to one budget.
type Charge struct {
	Budget
	BudgetTerms
	Amount money.Decimal
}

// mergeCharges gives each budget one spend, which must meet the limits of all that were on it.
func mergeCharges(budgetCharges []Charge) (each []Charge, err error) {
	for _, budgetCharge := range budgetCharges {
		// Holds are kept as JSON, from which the name must come back the same.
		budgetCharge.Name, budgetCharge.Unit = strings.ToValidUTF8(budgetCharge.Name, "\uFFFD"), strings.ToValidUTF8(budgetCharge.Unit, "\uFFFD")
		if budgetCharge.Amount.Sign() < 0 {
			return nil, errors.New("a negative charge would refill its budget")
		}
		if i := slices.IndexFunc(each, func(s Charge) bool { return s.Budget == budgetCharge.Budget }); i < 0 {
			each = append(each, budgetCharge)
		} else {
			each[i].Amount, each[i].Limits = each[i].Amount.Add(budgetCharge.Amount), slices.Concat(each[i].Limits, budgetCharge.Limits)
		}
	}
	return each, nil
}

// OverBudget refuses a call that would pass a limit.
type OverBudget struct {
	Spend      Charge
	Limit      Limit
	Left       money.Decimal
	RetryAfter time.Duration // 0 if waiting does not help
	Asking     []Budget      // if this limit asks for approval, all the budgets that do
}

func (e *OverBudget) Error() string { return fmt.Sprintf("over the budget %s", e.Spend.Name) }

// total is the sum of a budget's charges from a time on.
type total struct {
	per   string
	since int64
	used  money.Decimal
}

type reservationPlan struct {
	totals  [][]total // for each spend
	balance money.Decimal
}

// reservation is what a call must give back if it wrote nothing.
type reservation struct {
	Budgets []Budget      `json:"budgets,omitempty"`
	Credits money.Decimal `json:"credits"`
}

// planReservations checks every limit and changes nothing. A limit that refuses comes before one that asks.
func (tx *transaction) planReservations(a Admission) (plan reservationPlan, rejection error) {
	now := tx.now.In(a.Location)
	var approvalRequired []Budget
	for _, budgetCharge := range a.Charges {
		totals := slices.Clone(tx.getBudgetTotals(account{a.Org, budgetCharge.Budget}).readTotals(&tx.query))
		for _, limit := range budgetCharge.Limits {
			used := tx.advanceWindow(a.Org, budgetCharge.Budget, &totals, limit.Per, now)
			excess := used.Add(budgetCharge.Amount).Sub(limit.Amount)
			if excess.Sign() <= 0 || limit.AskApproval && a.Grant != nil && slices.Contains(a.Grant.BudgetOverrides, budgetCharge.Budget) {
				continue
			}
			approvalRequired = append(approvalRequired, budgetCharge.Budget)
			over := &OverBudget{Spend: budgetCharge, Limit: limit, Left: getRemaining(limit, used), Asking: approvalRequired}
			if budgetCharge.Amount.Cmp(limit.Amount) <= 0 {
				over.RetryAfter = tx.getRetryTime(a.Org, budgetCharge.Budget, limit.Per, now, excess).Sub(now)
			}
			rejection = over
			if !limit.AskApproval {
				return plan, rejection
			}
		}
		plan.totals = append(plan.totals, totals)
	}
	if a.Credits.Sign() > 0 {
		plan.balance = tx.getCredits(a.Org)
		if plan.balance.Cmp(a.Credits) < 0 {
			return plan, &InsufficientCredits{plan.balance, a.Credits}
		}
	}
	return plan, rejection
}

func getRemaining(limit Limit, used money.Decimal) money.Decimal {
	if used.Cmp(limit.Amount) > 0 {
		return money.Decimal{}
	}
	return limit.Amount.Sub(used)
}

func (q *query) getTotals(org string, budget Budget) (totals []total) {
	var t total
	for range q.rows(`SELECT per, since, used FROM totals WHERE org = ? AND budget = ? AND unit = ?`, args(org, budget.Name, budget.Unit), &t.per, &t.since, &t.used) {
		totals = append(totals, t)
	}
	return totals
}

// getWindowStart is the window's start, rounded up to a time that can be stored.
func getWindowStart(window budget.Window, now time.Time) int64 {
	return toMicros(window.Start(now).Add(time.Microsecond - 1))
}

// advanceWindow moves a total to the window's present start, reading only the charges that have left it
// or, if that is the longer stretch, those that are in it.
func (q *query) advanceWindow(org string, budget Budget, totals *[]total, window budget.Window, now time.Time) money.Decimal {
	start := getWindowStart(window, now)
	i := slices.IndexFunc(*totals, func(t total) bool { return t.per == window.String() })
	if i < 0 {
		i, *totals = len(*totals), append(*totals, total{per: window.String(), since: math.MaxInt64})
	}
	t := &(*totals)[i]
	if start < t.since || start-t.since > toMicros(now)-start {
		t.used = q.sumCharges(org, budget, start, math.MaxInt64)
	} else if start > t.since {
		t.used = t.used.Sub(q.sumCharges(org, budget, t.since, start))
	}
	t.since = start
	return t.used
}

const chargesBetween = `SELECT at, amount FROM charges WHERE org = ? AND budget = ? AND unit = ? AND at >= ? AND at < ? ORDER BY at`

func (q *query) sumCharges(org string, budget Budget, from, before int64) (sum money.Decimal) {
	var timestamp int64
	var amount money.Decimal
	for range q.rows(chargesBetween, args(org, budget.Name, budget.Unit, from, before), &timestamp, &amount) {
		sum = sum.Add(amount)
	}
	return sum
}

// getRetryTime is when enough has left the window. Past a thousand charges it gives the earliest time worth trying.
func (q *query) getRetryTime(org string, budget Budget, window budget.Window, now time.Time, needed money.Decimal) time.Time {
	charged := now
	if window.Rolling() {
		var amount money.Decimal
		for range q.rows(chargesBetween+` LIMIT 1000`, args(org, budget.Name, budget.Unit, getWindowStart(window, now), math.MaxInt64), timeScanner{&charged}, &amount) {
			needed = needed.Sub(amount)
			if needed.Sign() <= 0 {
				break
			}
		}
	}
	return window.Expiry(charged)
}

// reserve carries out a plan, and returns what release needs.
func (tx *transaction) reserve(a Admission, plan reservationPlan) any {
	reservations, now := reservation{Credits: a.Credits}, toMicros(tx.now)
	for i, budgetCharge := range a.Charges {
		reservations.Budgets = append(reservations.Budgets, budgetCharge.Budget)
		tx.exec(`INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)`, a.Org, budgetCharge.Name, budgetCharge.Unit, now, a.CallID, budgetCharge.Amount)
		aggregate := tx.getBudgetTotals(account{a.Org, budgetCharge.Budget})
		aggregate.add(plan.totals[i], now, budgetCharge.Amount)
		tx.countDay(a, budgetCharge)
		if a.Access.Events {
			tx.alertIfNear(a, budgetCharge, plan.totals[i])
		}
		if !budgetCharge.Configured {
			aggregate.spenders[a.Caller] = budgetCharge.BudgetTerms
		}
	}
	if a.Credits.Sign() > 0 {
		tx.setCredits(a.Org, plan.balance.Sub(a.Credits))
		tx.countDay(a, Charge{Budget: Budget{Unit: creditsUnit}, Amount: a.Credits})
	}
	return tx.encode(reservations)
}

func (tx *transaction) release(call Call) {
	var reservations reservation
	tx.fail(json.Unmarshal(call.holds, &reservations))
	timestamp := toMicros(call.Admitted)
	for _, budget := range reservations.Budgets {
		var amount money.Decimal
		tx.row(`DELETE FROM charges WHERE org = ? AND budget = ? AND unit = ? AND at = ? AND call_id = ? RETURNING amount`,
			args(call.Org, budget.Name, budget.Unit, timestamp, call.ID), &amount)
		aggregate := tx.getBudgetTotals(account{call.Org, budget})
		aggregate.add(aggregate.readTotals(&tx.query), timestamp, money.Decimal{}.Sub(amount))
		tx.uncountDay(call, budget, amount)
	}
	if reservations.Credits.Sign() > 0 {
		tx.setCredits(call.Org, tx.getCredits(call.Org).Add(reservations.Credits))
		tx.uncountDay(call, Budget{Unit: creditsUnit}, reservations.Credits)
	}
}

func (q *query) encode(value any) []byte {
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	q.fail(err)
	return encoded
}

// Usage is where a budget stands against one limit. Holds count as used.
type Usage struct {
	Budget
	Limit
	Sources    map[string]string
	Used, Left money.Decimal
	Resets     time.Time // zero for a rolling window
}

// MaxChargedBudgets bounds how many of the budgets that a caller has met Usage reports.
const MaxChargedBudgets = 100

// GetUsage reports the given budgets, then those that the caller has met most recently.
func (l *Ledger) GetUsage(ctx context.Context, org, caller string, location *time.Location, budgets []Charge) (usage []Usage, err error) {
	now := l.now().In(location)
	err = l.snapshot(ctx, func(q *query) {
		var budget Budget
		var terms []byte
		for range q.rows(`SELECT budget, unit, terms FROM spenders WHERE org = ? AND caller = ? ORDER BY at DESC LIMIT ?`,
			args(org, caller, MaxChargedBudgets), &budget.Name, &budget.Unit, &terms) {
			met := Charge{Budget: budget}
			q.fail(json.Unmarshal(terms, &met.BudgetTerms))
			budgets = append(budgets, met)
		}
		for _, budgetCharge := range budgets {
			totals := q.getTotals(org, budgetCharge.Budget)
			for _, limit := range budgetCharge.Limits {
				used := q.advanceWindow(org, budgetCharge.Budget, &totals, limit.Per, now)
				budgetUsage := Usage{Budget: budgetCharge.Budget, Limit: limit, Sources: budgetCharge.Sources, Used: used, Left: getRemaining(limit, used)}
				if !limit.Per.Rolling() {
					budgetUsage.Resets = limit.Per.Expiry(now)
				}
				usage = append(usage, budgetUsage)
			}
		}
	})
	return usage, err
}
