package ledger

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/money"
)

type modelCharge struct {
	at    time.Time
	unit  string
	cents int64
}

// model keeps every charge, and adds them up anew for each question.
type model struct {
	*fixture
	zone    *time.Location
	charges map[string]modelCharge // by call
	open    []string
}

var (
	anyWindow = rapid.SampledFrom([]string{"day", "month", "year", "90m", "24h", "7d"})
	anyUnit   = rapid.SampledFrom([]string{"EUR", "USD"})
)

func (m *model) counted(unit, per string) (sum int64) {
	layout := map[string]string{"day": "2006-01-02", "month": "2006-01", "year": "2006"}[per]
	span := map[string]time.Duration{"90m": 90 * time.Minute, "24h": 24 * time.Hour, "7d": 7 * 24 * time.Hour}[per]
	for _, charge := range m.charges {
		inCalendar := layout != "" && charge.at.In(m.zone).Format(layout) >= m.now().In(m.zone).Format(layout)
		if charge.unit == unit && (inCalendar || span > 0 && m.now().Sub(charge.at) < span) {
			sum += charge.cents
		}
	}
	return sum
}

func cents(n int64) money.Decimal { return decimal(fmt.Sprint(n, "e-2")) }

func (m *model) admit(t *rapid.T) {
	charge := modelCharge{m.now(), anyUnit.Draw(t, "unit"), rapid.Int64Range(0, 3000).Draw(t, "cents")}
	budgetCharge, isWithinLimit := Charge{Budget: Budget{"payments", charge.unit}, Amount: cents(charge.cents)}, true
	for _, per := range rapid.SliceOfN(anyWindow, 1, 3).Draw(t, "windows") {
		// Near the line, where a wrong total shows.
		maximum := max(0, m.counted(charge.unit, per)+charge.cents+rapid.Int64Range(-1, 2).Draw(t, "room"))
		isWithinLimit = isWithinLimit && m.counted(charge.unit, per)+charge.cents <= maximum
		budgetCharge.Limits = append(budgetCharge.Limits, limit(cents(maximum).String(), per))
	}
	a := m.newPayment(budgetCharge)
	a.Location = m.zone
	if err := m.Admit(a); isWithinLimit && err != nil || !isWithinLimit && !is[*OverBudget](err) {
		t.Fatalf("the charge fits: %t, but Admit gave %v", isWithinLimit, err)
	}
	if isWithinLimit {
		m.must(m.Finish(m.newOutcome(a.CallID, Unknown)))
		m.charges[a.CallID], m.open = charge, append(m.open, a.CallID)
	}
}

func (m *model) settle(t *rapid.T) {
	if len(m.open) == 0 {
		t.Skip("nothing is open")
	}
	i, state := rapid.IntRange(0, len(m.open)-1).Draw(t, "call"), rapid.SampledFrom([]State{Done, Rejected, NotSent}).Draw(t, "state")
	m.must(m.Settle(m.newOutcome(m.open[i], state)))
	if state != Done {
		delete(m.charges, m.open[i])
	}
	m.open = append(m.open[:i], m.open[i+1:]...)
}

func (m *model) check(t *rapid.T) {
	unit, per := anyUnit.Draw(t, "unit"), anyWindow.Draw(t, "window")
	budgetCharge := Charge{Budget: Budget{"payments", unit}, BudgetTerms: BudgetTerms{Limits: []Limit{limit("1", per)}}}
	if actual, expected := m.getBudgetUsed(budgetCharge, m.zone), cents(m.counted(unit, per)); actual.Cmp(expected) != 0 {
		t.Fatalf("%s %s is used in a %s, want %s", actual, unit, per, expected)
	}
}

func TestTotalsAgreeWithANaiveSum(outer *testing.T) {
	steps := []time.Duration{
		time.Microsecond, 30 * time.Minute, 90 * time.Minute, 11 * time.Hour, 24 * time.Hour, 6 * 24 * time.Hour, 100 * 24 * time.Hour,
		-time.Microsecond, -2 * time.Hour, // clocks are also set back
	}
	zones := []string{"UTC", "Europe/Madrid", "America/Havana", "Pacific/Kiritimati"}
	rapid.Check(outer, func(t *rapid.T) {
		m := &model{fixture: newFixture(t, outer.TempDir()), zone: time.UTC, charges: map[string]modelCharge{}}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "admit": m.admit, "admit more": m.admit, "settle": m.settle,
			"wait":    func(t *rapid.T) { m.setTime(m.now().Add(rapid.SampledFrom(steps).Draw(t, "step"))) },
			"move":    func(t *rapid.T) { m.zone = must(time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))) },
			"restart": func(*rapid.T) { m.restart() },
		})
	})
}
