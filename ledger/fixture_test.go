package ledger

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
)

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
	Cleanup(func())
}

// fixture is a server's ledger on a clock that the test moves, with a key named "bot" in "acme".
type fixture struct {
	*Ledger
	t        tester
	clock    *atomic.Int64
	database string
}

var noon = time.Date(2030, time.March, 15, 12, 0, 0, 0, time.UTC)

func newFixture(t tester, dir string) *fixture { return newFixtureOn(t, dir, newDatabase()) }

func newFixtureOn(t tester, dir, database string) *fixture {
	r := &fixture{Ledger: &Ledger{dir: dir}, t: t, clock: &atomic.Int64{}, database: database}
	r.setTime(noon)
	r = r.openReplica()
	r.must(r.CreateKey("admin", Key{ID: "bot", Org: "acme", Name: "The bot", Roles: []string{"clerk"}}, []byte("hash")))
	return r
}

// openReplica opens the same ledger, as a second process would.
func (r *fixture) openReplica() *fixture {
	store, err := Open(context.Background(), r.dir, r.database)
	r.must(err)
	clock := r.clock
	store.now = func() time.Time { return time.Unix(0, clock.Load()) }
	store.monotonicNow = store.now
	r.t.Cleanup(func() { _ = store.Close() })
	r.must(store.RegisterReplica())
	return &fixture{store, r.t, clock, r.database}
}

func (r *fixture) restart() {
	r.must(r.Close())
	r.Ledger = r.openReplica().Ledger
}

func (r *fixture) setTime(t time.Time) { r.clock.Store(t.UnixNano()) }

func (r *fixture) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decimal(text string) money.Decimal { return must(money.Parse(text)) }

func limit(amount, per string) Limit {
	return Limit{Amount: decimal(amount), Per: must(budget.ParseWindow(per))}
}

func euros(amount string, limits ...Limit) Charge {
	return Charge{Budget: Budget{"payments", "EUR"}, BudgetTerms: BudgetTerms{Limits: limits}, Amount: decimal(amount)}
}

// newPayment is a write by the bot.
func (r *fixture) newPayment(budgetCharges ...Charge) Admission {
	id := rand.Text()
	return Admission{
		CallID: id, Org: "acme", Caller: "bot", Connection: "bot", Tool: "recordPayment",
		Charges: budgetCharges, Location: time.UTC, Pending: []byte(`{"reference":"r"}`),
		Intent: audit.Record{Time: r.now(), Kind: audit.Intent, CallID: id, Org: "acme", Caller: "bot", CallerName: "The bot"},
	}
}

func (r *fixture) newOutcome(id string, state State) CallOutcome {
	return CallOutcome{CallID: id, State: state, Record: audit.Record{Time: r.now(), Kind: audit.Call, CallID: id, Outcome: string(state)}}
}

// run admits a call and ends it.
func (r *fixture) run(a Admission, state State) string {
	r.t.Helper()
	r.must(r.Admit(a))
	r.must(r.Finish(r.newOutcome(a.CallID, state)))
	return a.CallID
}

func (r *fixture) getBudgetUsed(budgetCharge Charge, location *time.Location) money.Decimal {
	return must(r.GetUsage(context.Background(), "acme", "nobody", location, []Charge{budgetCharge}))[0].Used
}

func (r *fixture) assertBudgetUsed(of Limit, expected string) {
	r.t.Helper()
	if actual := r.getBudgetUsed(euros("0", of), time.UTC); actual.Cmp(decimal(expected)) != 0 {
		r.t.Fatalf("%s is used, want %s", actual, expected)
	}
}

func (r *fixture) assertCredits(expected string) {
	r.t.Helper()
	if actual := must(r.GetCredits("acme")); actual.Cmp(decimal(expected)) != 0 {
		r.t.Fatalf("the balance is %s, want %s", actual, expected)
	}
}

func (r *fixture) verify() (audit.Report, error) {
	verifier := audit.NewVerifier(r.Signer.PublicKey, nil)
	signed, err := r.ReadLog(context.Background(), func(int64) {}, verifier.Add)
	if err != nil {
		return audit.Report{}, err
	}
	return verifier.Close(signed)
}

func (r *fixture) search(filter audit.Filter) (entries []audit.Entry) {
	r.must(r.Search(context.Background(), filter, func(entry audit.Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	return entries
}

// execSQL changes the database behind the ledger's back.
func (r *fixture) execSQL(text string, values ...any) {
	r.t.Helper()
	r.must(r.write(func(tx *transaction) error {
		tx.exec(text, values...)
		return nil
	}))
}
