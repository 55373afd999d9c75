package ledger

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/audit"
)

func TestRestrictToOrgDropsDetailsThatMayBeAnotherOrganisations(t *testing.T) {
	r := newFixture(t, t.TempDir())
	person := must(r.Invite("admin", Person{ID: "per_1", Subject: "a@example.com"}, r.newToken(Invitation, "invitation", time.Hour)))
	for _, id := range []string{"all", "one"} {
		code := r.newToken(Code, id, time.Minute)
		r.must(r.Issue(person.ID, code))
		r.must(r.Redeem(code.Hash, Connection{ID: id, Person: person.ID, AllOrgs: id == "all", Expires: r.now().Add(time.Hour)}))
	}
	for _, c := range []struct {
		connection, tool, outcome, detail string
		isShown                           bool
	}{
		{"all", "execute", "done", "verdict", false},
		{"all", "search_tools", "done", "verdict", false},
		{"all", "getInvoice", "refused", "verdict", false},
		{"all", "getInvoice", "refused", "judged", true},
		{"all", "getInvoice", "refused", OrgCheckedKey, true},
		{"all", "getInvoice", "done", "verdict", true},
		{"one", "execute", "done", "verdict", true},
		{"one", "getInvoice", "refused", "verdict", true},
		{"one", "getInvoice", "refused", "message", false},
		{"unknown", "execute", "done", "verdict", false},
	} {
		details := map[string]any{"connection": c.connection, c.detail: "set"}
		if c.detail == OrgCheckedKey {
			details[c.detail] = true
		}
		record := audit.Record{Time: time.Now(), Kind: audit.Call, Org: "acme", Caller: "per_1", Tool: c.tool, Outcome: c.outcome, Details: details}
		if restricted := must(r.RestrictToOrg(record.Draft().At(1))); (restricted.Details != nil) != c.isShown {
			t.Errorf("%+v: got the details %s", c, restricted.Details)
		}
	}
}
