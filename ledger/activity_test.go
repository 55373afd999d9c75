package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

func TestDaysFollowTheOrganisationsClockAndLoseWhatIsReleased(t *testing.T) {
	r, tokyo := newFixture(t, t.TempDir()), time.FixedZone("Tokyo", 9*3600)
	must(r.AddCredits("admin", "acme", decimal("10")))
	pay := func(amount, source string, state State) string {
		a := r.newPayment(euros(amount, limit("1000", "month")))
		a.Location, a.Credits, a.Charges[0].Sources = tokyo, decimal("0.5"), map[string]string{source: "pay"}
		return r.run(a, state)
	}
	pay("0.10", "first", Done)
	pay("0.20", "first", Done)
	pay("50", "first", Rejected)
	inDoubt := pay("7", "first", Unknown)
	r.setTime(noon.Add(4 * time.Hour)) // past midnight there
	pay("1.25", "second", Done)
	r.must(r.Resolve(Resolution{By: "admin", CallID: inDoubt}))

	actual := fmt.Sprint(must(r.ListDays(t.Context(), "acme", Budget{"payments", "EUR"}, tokyo, 3)), must(r.ListCreditDays(t.Context(), "acme", tokyo, 2)))
	if expected := "[{2030-03-14 0} {2030-03-15 0.30} {2030-03-16 1.25}] [{2030-03-15 1.0} {2030-03-16 0.5}]"; actual != expected {
		t.Errorf("got  %s\nwant %s", actual, expected)
	}
	listed := must(r.ListChargedBudgets("acme", 0, 10))
	if len(listed) != 1 || listed[0].Name != "payments" || len(listed[0].Sources) != 2 || must(r.ListChargedBudgets("globex", 0, 10)) != nil {
		t.Errorf("want one budget, with the sources of both days: %+v", listed)
	}
}

func TestActivityReachesEveryRecordInBoundedSteps(t *testing.T) {
	r := newFixture(t, t.TempDir())
	const size, apart = scanBatchSize + 50, 175
	r.must(r.write(func(tx *transaction) error {
		for i := range size {
			record := audit.Record{Time: noon.Add(time.Duration(i) * time.Minute), Kind: audit.Call, Org: "globex", Tool: "rare", Count: i}
			if i%apart == 0 {
				record.Org = "acme"
			}
			tx.append(record.Draft())
		}
		return nil
	}))
	walk := func(filter audit.Filter, limit int, timeout time.Duration) (pages [][]int) {
		filter.Org, filter.Tool = "acme", "rare"
		for before := int64(0); pages == nil || before != 0; {
			page := must(r.ListActivity(t.Context(), filter, before, limit, timeout))
			var found []int
			for _, record := range page.Records {
				found = append(found, record.Count/apart)
			}
			pages, before = append(pages, found), page.Before
		}
		return pages
	}
	for expected, actual := range map[string][][]int{
		"[[5 4 3 2 1] [0]]":   walk(audit.Filter{}, 50, 0),
		"[[5 4 3 2 1 0]]":     walk(audit.Filter{}, 50, time.Hour),
		"[[5 4] [3 2] [1 0]]": walk(audit.Filter{}, 2, 0),
		"[[] []]":             walk(audit.Filter{Caller: "nobody"}, 50, 0),
		"[[1 0]]":             walk(audit.Filter{Until: noon.Add(2 * apart * time.Minute)}, 50, 0),
		"[[5 4]]":             walk(audit.Filter{Since: noon.Add(4 * apart * time.Minute)}, 50, 0),
	} {
		if fmt.Sprint(actual) != expected {
			t.Errorf("got %v, want %s", actual, expected)
		}
	}
}
