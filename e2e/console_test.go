package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const acme = "/orgs/acme"

var consolePermissions = []string{"activity.read", "calls.resolve", "budgets.read", "credits.manage", "people.manage", "keys.manage", "org.manage", "policy.read"}

// consoleFixture is a shop with an administrator. Each of the console's permissions also has a role of its own, which is a viewer too.
type consoleFixture struct {
	*erpFixture
	admin *browserSession
}

func roleWith(permission string) string { return strings.ReplaceAll(permission, ".", "-") }

func newConsoleFixture(t *testing.T, u setup) *consoleFixture {
	t.Helper()
	t.Parallel()
	s := prepareERPFixture(t, u)
	roles := []byte("roles:\n  bank: {}\n  admin: {inherits: [approver], grants: [" + strings.Join(consolePermissions, ", ") + "]}\n")
	for _, permission := range consolePermissions {
		roles = fmt.Appendf(roles, "  %s: {inherits: [viewer], grants: [%s]}\n", roleWith(permission), permission)
	}
	s.writeFile("countersign.yaml", strings.Replace(buildApprovalConfig(u, s.erp.url), "roles:\n", string(roles), 1))
	s.start()
	return &consoleFixture{s, s.createUser("admin@example.com", "acme", "admin")}
}

// createInDoubtCall is the id of a payment whose request never reached the ERP.
func (s *erpFixture) createInDoubtCall(amount int) string {
	s.t.Helper()
	s.erp.injectFault("POST /payments", dropRequest)
	defer s.erp.injectFault("POST /payments", nil)
	return s.clerk.call("recordPayment", `{"invoice":"2","amount":%d}`, amount).assertOutcome("outcome_unknown").Meta.CallID
}

func (s *testServer) getUserID(list, name string) string {
	s.t.Helper()
	return regexp.MustCompile(`\s` + regexp.QuoteMeta(name) + `\s.*\b((?:per|key)_\w+)`).FindStringSubmatch(s.mustRunCommand(list, "list"))[1]
}

// countAdminChanges counts the records of what people have changed.
func (s *testServer) countAdminChanges() int { return len(s.readAuditRecords("admin", "settlement")) }

// submitAction sends the form of the page at from to a path.
func (v *browserSession) submitAction(from, path string, fields ...string) page {
	v.t.Helper()
	return v.submit(v.get(from), path, fields...)
}

var (
	tag         = regexp.MustCompile(`<[^>]*>`)
	unreadable  = regexp.MustCompile(`\b[0-9A-Z]{26}\b|\b[0-9a-f]{12,}\b|\d+ \w{3} \d{4}, \d\d:\d\d|[\d.]+[mµ]?s\b`)
	shownSecret = regexp.MustCompile(`id="secret">([^<]+)<`)
)

// text is what a person reads on the page, without the ids and times in which any number may turn up.
func (p page) text() string {
	_, main, _ := strings.Cut(p.body, "<h1>")
	return strings.Join(strings.Fields(unreadable.ReplaceAllString(html.UnescapeString(tag.ReplaceAllString(main, " ")), "")), " ")
}

func (p page) secret(t *testing.T) string {
	t.Helper()
	found := shownSecret.FindStringSubmatch(p.body)
	if found == nil {
		t.Fatalf("no secret is shown: %s", p.text())
	}
	return found[1]
}

func TestEachPageAndActionChecksItsPermissionAndOrganisation(t *testing.T) {
	b := newConsoleFixture(t, setup{})
	b.createInvitation("member@example.com", "--org", "acme", "--role", "viewer")
	b.newAgent("acme", "viewer", "spare")
	call, member, key := b.createInDoubtCall(1), "/people/"+b.getUserID("person", "member@example.com"), "/keys/"+b.getUserID("key", "spare")
	routes := []struct {
		path, needs string
		form        []string // nil for a page
	}{
		{"/activity", "activity.read", nil},
		{"/calls/" + call, "activity.read", nil},
		{"/unsettled", "calls.resolve", nil},
		{"/unsettled/" + call, "calls.resolve", nil},
		{"/unsettled/" + call, "calls.resolve", []string{"found", "written"}},
		{"/budgets", "budgets.read", nil},
		{"/credits", "budgets.read credits.manage", nil},
		{"/credits", "credits.manage", []string{"change", "add", "amount", "5"}},
		{"/people", "people.manage", nil},
		{"/people", "people.manage", []string{"email", "new@example.com", "role", "viewer"}},
		{member, "people.manage", nil},
		{member, "people.manage", []string{"role", "viewer", "use", "block", "send", "inherit", "seen", "inherit inherit viewer"}},
		{member + "/invitation", "people.manage", []string{}},
		{"/keys", "keys.manage", nil},
		{"/keys", "keys.manage", []string{"name", "new", "role", "viewer", "life", "30"}},
		{key + "/revoke", "keys.manage", []string{}},
		{"/switches", "org.manage", nil},
		{"/switches", "org.manage", []string{"default-send", "on", "was-default-send", "false"}},
	}
	try := func(v *browserSession, path string, form []string) page {
		if form == nil {
			return v.get(path)
		}
		return v.submitAction("/", path, form...)
	}
	holders := map[string]*browserSession{}
	for _, permission := range consolePermissions {
		holders[permission] = b.createUser(permission+"@example.com", "acme", roleWith(permission))
	}
	otherOrg, both := b.createUser("abroad@example.com", "globex", "admin"), b.createUser("both@example.com", "globex", "admin")
	b.mustRunCommand("access", "set", both.email, "--org", "acme", "--role", "viewer")
	token := b.admin.connect("acme").key

	before := b.countAdminChanges()
	for _, r := range routes {
		for permission, holder := range holders {
			if !strings.Contains(r.needs, permission) {
				assertEqual(t, r.path+" with "+permission, try(holder, acme+r.path, r.form).status, http.StatusForbidden)
			}
		}
		assertEqual(t, r.path+" from another organisation", try(otherOrg, acme+r.path, r.form).status, http.StatusNotFound)
		assertEqual(t, r.path+" with the permission elsewhere", try(both, acme+r.path, r.form).status, http.StatusForbidden)
		assertEqual(t, r.path+" in no organisation", try(otherOrg, "/orgs/none"+r.path, r.form).status, http.StatusNotFound)
		if strings.Count(r.path, "/") > 1 {
			assertEqual(t, r.path+" under the other's own path", try(otherOrg, "/orgs/globex"+r.path, r.form).status, http.StatusNotFound)
		}
		method, body := http.MethodGet, ""
		if r.form != nil {
			method, body = http.MethodPost, b.admin.get("/").form(r.form...)
			for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://elsewhere.example"}} {
				assertEqual(t, r.path+" from another site", b.admin.do(method, acme+r.path, body, header...).status, http.StatusForbidden)
			}
			assertEqual(t, r.path+" without the form's token", b.admin.do(method, acme+r.path, buildFormValues(r.form...).Encode()).status, http.StatusForbidden)
			b.admin.get(acme + r.path + "?" + body)
		}
		assertEqual(t, r.path+" by a bearer", b.newAnonymousSession().do(method, acme+r.path, body, "Authorization", "Bearer "+token).url.Path, "/signin")
	}
	assertEqual(t, "changes by those who may make none", b.countAdminChanges(), before)
	for _, list := range []string{"/activity", "/unsettled", "/people", "/keys"} {
		assertNotContains(t, otherOrg.get("/orgs/globex"+list).body, call, "member@example.com", "spare")
	}

	for _, r := range routes {
		for permission := range strings.FieldsSeq(r.needs) {
			holder, id := holders[permission], b.getUserID("person", permission+"@example.com")
			named := strings.Count(b.mustRunCommand("audit", "export"), id)
			assertEqual(t, r.path+" with "+permission, try(holder, acme+r.path, r.form).status, http.StatusOK)
			assertEqual(t, r.path+" is audited under the person", strings.Count(b.mustRunCommand("audit", "export"), id) > named, r.form != nil)
		}
	}
	b.mustRunCommand("access", "set", "org.manage@example.com", "--org", "acme", "--role", "viewer")
	assertEqual(t, "after losing the role", holders["org.manage"].get(acme+"/switches").status, http.StatusForbidden)
}

func TestNavigationOffersWhatOpensAndFollowsTheOrganisation(t *testing.T) {
	b := newConsoleFixture(t, setup{})
	b.mustRunCommand("access", "set", b.admin.email, "--org", "globex", "--role", "keys-manage")
	for _, found := range regexp.MustCompile(`<a href="(/[^"]*)"`).FindAllStringSubmatch(b.admin.get(acme).body, -1) {
		assertEqual(t, found[1], b.admin.get(found[1]).status, http.StatusOK)
	}
	assertEqual(t, "switching", b.admin.get("/orgs/globex").url.Path, "/orgs/globex/keys")
	inbox := b.admin.get("/approvals").body
	assertContains(t, inbox, `href="/orgs/globex/keys"`, `href="/orgs/acme"`)
	assertNotContains(t, inbox, "/activity", acme+"/keys")
	assertNotContains(t, b.createUser("clerk@example.com", "acme", "clerk").get("/approvals").body, "/orgs/")
}

func TestActivityIsFilteredAndPagedAndLeadsToEachCall(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: largeInvoices + paymentBudget})
	paid := b.clerk.call("recordPayment", `{"invoice":"2","amount":"12.50"}`).assertOutcome("done").Meta.CallID
	over := b.clerk.call("recordPayment", `{"invoice":"5","amount":1001}`).assertOutcome("budget_exceeded").Meta.CallID
	b.assignOwner("clerk", "keyholder@example.com")
	asked := b.clerk.call("recordPayment", largePayment)
	reader := b.newAgent("acme", "viewer", "reader")
	var reads []string
	for range 60 {
		reads = append(reads, reader.call("getInvoice", `{"id":"2"}`).Meta.CallID)
	}
	slices.Reverse(reads)
	listed := func(query string) (ids []string) {
		for query != "" {
			body := b.admin.get(acme + "/activity" + html.UnescapeString(query)).body
			for _, found := range regexp.MustCompile(`/calls/(\w+)`).FindAllStringSubmatch(body, -1) {
				ids = append(ids, found[1])
			}
			_, rest, _ := strings.Cut(body, `rel="next" href="`)
			query, _, _ = strings.Cut(rest, `"`)
		}
		return ids
	}
	for query, expected := range map[string][]string{
		"?caller=reader":                      reads,
		"?kind=call&tool=recordPayment":       {asked.Meta.CallID, over, paid},
		"?outcome=budget_exceeded":            {over},
		"?caller=clerk&outcome=done":          {paid},
		"?to=2001-01-01":                      nil,
		"?from=2001-01-01&outcome=refused":    {asked.Meta.CallID, over},
		"?caller=%27+OR+1%3D1+--&before=junk": nil,
	} {
		assertEqual(t, query, fmt.Sprint(listed(query)), fmt.Sprint(expected))
	}
	for _, query := range []string{"?from=soon", "?outcome=fine", "?from=2030-01-02&to=2030-01-01"} {
		assertEqual(t, query, b.admin.get(acme+"/activity"+query).status, http.StatusBadRequest)
	}

	call := func(id string) page { return b.admin.get(acme + "/calls/" + id) }
	assertContains(t, call(paid).text(), "Decision Allowed Outcome Done", "Total 605.00", "Amount 12.50", "payments:1 12.50 EUR", "GET /invoices/2 invoice HTTP 200", "POST /payments")
	assertContains(t, call(over).text(), "Decision Refused Outcome Over budget", "The budget payments:2 allows 1000")
	assertNotContains(t, call(over).text(), "POST")
	assertContains(t, call(asked.Meta.CallID).body, `href="`+asked.getApprovalURL()+`"`, "Waiting for approval", "The invoice is above 5,000.")
	assertContains(t, b.admin.submitDecision(asked.getApprovalURL(), "approve").body, acme+"/calls/"+asked.Meta.CallID)
	assertContains(t, call(asked.Meta.CallID).text(), "Allowed, after approval", "Outcome Done", "Approved admin@example.com", "POST /payments")
	b.mustRunCommand("audit", "erase", "--call", paid)
	assertContains(t, call(paid).text(), "Outcome Done", "have been erased")
	assertNotContains(t, call(paid).text(), "605", "12.50")
}

func TestWriteInDoubtIsSettledOnce(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: paymentBudget})
	id := b.createInDoubtCall(40)
	path, settler := acme+"/unsettled/"+id, b.createUser("settler@example.com", "acme", "calls-resolve")
	assertContains(t, settler.get(acme+"/unsettled").body, path)
	assertContains(t, b.admin.get(acme+"/budgets").text(), "40 of 1,000 EUR per 24h", "960 left", "40 in all")
	form := settler.get(path)
	assertEqual(t, "with no finding", settler.submit(form, path).status, http.StatusBadRequest)
	outcomes := runConcurrently(4, func(int) string {
		return fmt.Sprint(settler.submit(form, path, "found", "not-written", "note", "No such payment.").status)
	})
	assertEqual(t, "clicks, and settlements", fmt.Sprint(outcomes, len(b.readAuditRecords("settlement"))), "map[200:4] 1")
	assertEqual(t, "the other finding", settler.submit(form, path, "found", "written").status, http.StatusConflict)
	assertEqual(t, "a call that is not in doubt", settler.get(path).status, http.StatusConflict)
	assertContains(t, b.admin.get(acme+"/calls/"+id).text(), "Outcome Not written", "settler@example.com", "No such payment.")
	assertContains(t, b.admin.get(acme+"/budgets").text(), "0 of 1,000", "Nothing was used")
	b.clerk.call("recordPayment", `{"invoice":"2","amount":40}`).assertOutcome("done")
}

func TestCreditsChangeOnceForEachForm(t *testing.T) {
	priced := strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "permission: deal.read", "permission: deal.read\n    cost: 2.5", 1)
	b := newConsoleFixture(t, setup{adapter: priced})
	const path = acme + "/credits"
	form := b.admin.get(path)
	runConcurrently(4, func(int) string { return b.admin.submit(form, path, "change", "add", "amount", " 1000 ").body })
	for _, bad := range [][2]string{{"add", "-1"}, {"add", "1,000"}, {"deduct", "1001"}, {"double", "1"}} {
		assertEqual(t, fmt.Sprint(bad), b.admin.submitAction(path, path, "change", bad[0], "amount", bad[1]).status, http.StatusBadRequest)
	}
	b.clerk.call("searchDeals", `{}`).assertOutcome("done")
	assertContains(t, b.admin.submitAction(path, path, "change", "deduct", "amount", "7").text(), "Balance 990.5", "2.5 in all", "Search deals 2.5")
	assertEqual(t, "the command line", b.mustRunCommand("credits", "show", "acme"), "990.5\n")
}

func TestSwitchHoldsFromTheNextRequestAndAnOldPageLiftsNoBlock(t *testing.T) {
	b := newConsoleFixture(t, setup{})
	const path = acme + "/switches"
	old := b.admin.get(path)
	assertContains(t, b.admin.submitAction(path, path, "default-access", "on", "blocked", "on").text(), "All agents are blocked")
	b.admin.submit(old, path, "default-access", "on", "default-send", "on")
	assertEqual(t, "blocked", b.clerk.status(), http.StatusForbidden)
	b.admin.submitAction(path, path, "default-access", "on", "default-send", "on")
	assertEqual(t, "open again", b.clerk.status(), http.StatusOK)
	assertContains(t, strings.Join(strings.Fields(b.mustRunCommand("org", "show", "acme")), " "), "acme true true false false")
}

func TestFirstAdministratorIsMadeAsDocumented(t *testing.T) {
	t.Parallel()
	files := "../cmd/countersign/starter/files/"
	s := newTestServer(t, map[string]string{
		"countersign.yaml": strings.Replace(readFile(t, files+"countersign.yaml"), ":8080", ":0", 1), policyFile: readFile(t, files+"policies/finance.rego"),
	})
	s.start()
	link, err := url.Parse(strings.TrimSpace(s.mustRunCommand(strings.Fields(readDocExample(t, "docs/console.md", "sh"))[1:]...)))
	testenv.RequireNoError(t, err)
	admin := s.newAnonymousSession()
	admin.submitAction(link.RequestURI(), "/invitation", "password", password, "again", password)
	for _, name := range []string{"activity", "unsettled", "budgets", "credits", "people", "keys", "switches"} {
		assertEqual(t, name, admin.get(acme+"/"+name).status, http.StatusOK)
	}
	assertNotContains(t, admin.get(peoplePath).body, " disabled") // every role is theirs to give
}
