package workbench

import (
	"maps"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

// slicesPerWindow bounds a rolling window's memory: charges this close together leave it together.
const slicesPerWindow = 1000

// budgetSimulator counts what a draft's budgets would have held, as the calls pass in order.
type budgetSimulator struct {
	store             *ledger.Ledger
	start             time.Time // what was charged before comes from the ledger
	counters          map[counterKey]*counter
	evictionThreshold int
}

type counterKey struct {
	org string
	ledger.Budget
}

type counter struct {
	hasDiverged bool // from what the ledger counted, or from its limits
	windows     map[budget.Window]*window
}

type window struct {
	used    money.Decimal
	charges []expiringCharge
}

type expiringCharge struct {
	expiresAt time.Time
	amount    money.Decimal
}

func (w *window) add(per budget.Window, timestamp time.Time, amount money.Decimal) {
	expiry, last := per.Expiry(timestamp), len(w.charges)-1
	w.used = w.used.Add(amount)
	if last >= 0 && expiry.Sub(w.charges[last].expiresAt) <= expiry.Sub(timestamp)/slicesPerWindow {
		w.charges[last].amount = w.charges[last].amount.Add(amount)
	} else {
		w.charges = append(w.charges, expiringCharge{expiry, amount})
	}
}

func (w *window) advance(now time.Time) {
	for ; len(w.charges) > 0 && !w.charges[0].expiresAt.After(now); w.charges = w.charges[1:] {
		w.used = w.used.Sub(w.charges[0].amount)
	}
}

func (b *budgetSimulator) getCounter(org string, account ledger.Budget) *counter {
	key := counterKey{org, account}
	if b.counters[key] == nil {
		b.counters[key] = &counter{windows: map[budget.Window]*window{}}
	}
	return b.counters[key]
}

// checkLimits finds the limit that the spends would pass. One that refuses comes before one that asks.
func (b *budgetSimulator) checkLimits(org string, spends []ledger.Charge, now time.Time) (overBudget *ledger.OverBudget, err error) {
	for _, spend := range spends {
		windows := b.getCounter(org, spend.Budget).windows
		for _, limit := range spend.Limits {
			w := windows[limit.Per]
			if w == nil {
				w = &window{}
				windows[limit.Per] = w
				if limit.Per.Start(now).Before(b.start) && err == nil {
					err = b.store.ListCharges(org, spend.Budget, limit.Per.Start(now), b.start, func(timestamp time.Time, amount money.Decimal) {
						w.add(limit.Per, timestamp.In(now.Location()), amount)
					})
				}
			}
			w.advance(now)
			if w.used.Add(spend.Amount).Cmp(limit.Amount) > 0 && (overBudget == nil || overBudget.Limit.AskApproval) {
				overBudget = &ledger.OverBudget{Spend: spend, Limit: limit, Left: limit.Amount.Sub(w.used)}
			}
		}
	}
	return overBudget, err
}

// diverges reports whether the draft has ever treated one of a call's budgets otherwise than the ledger did.
// Until it has, the ledger's answer stands: calls that raced are logged in another order than they were admitted.
func (b *budgetSimulator) diverges(org string, spends []ledger.Charge, previous []charge) (hasDiverged bool) {
	previous = slices.DeleteFunc(slices.Clone(previous), func(c charge) bool { return c.Name == "" }) // credits
	for _, spend := range spends {
		c := b.getCounter(org, spend.Budget)
		c.hasDiverged = c.hasDiverged || !slices.ContainsFunc(previous, func(old charge) bool {
			return old.Budget == spend.Budget && old.Amount.Cmp(spend.Amount) == 0 && old.Limits == spend.DescribeLimits()
		})
		hasDiverged = hasDiverged || c.hasDiverged
	}
	return hasDiverged || len(previous) != len(spends)
}

// applyCharges counts a call that the draft would have made, and marks its budgets if the ledger did otherwise.
func (b *budgetSimulator) applyCharges(org string, spends []ledger.Charge, previous []charge, now time.Time, isExecuted, wasExecuted bool) {
	for _, old := range previous {
		if wasExecuted && (!isExecuted || !slices.ContainsFunc(spends, func(s ledger.Charge) bool { return s.Budget == old.Budget })) {
			b.getCounter(org, old.Budget).hasDiverged = true
		}
	}
	for i := 0; isExecuted && i < len(spends); i++ {
		c := b.getCounter(org, spends[i].Budget)
		c.hasDiverged = c.hasDiverged || !wasExecuted
		for per, w := range c.windows {
			w.add(per, now, spends[i].Amount)
		}
	}
	if len(b.counters) > b.evictionThreshold {
		b.evictExpired(now)
	}
}

// evictExpired forgets the budgets whose charges have all expired.
func (b *budgetSimulator) evictExpired(now time.Time) {
	maps.DeleteFunc(b.counters, func(_ counterKey, c *counter) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(c.windows)), func(w *window) bool {
			w.advance(now)
			return len(w.charges) > 0
		}) && (!c.hasDiverged || len(c.windows) > 0)
	})
	b.evictionThreshold = 2*len(b.counters) + 10_000
}
