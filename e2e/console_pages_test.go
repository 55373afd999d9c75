package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// tabTo allows fewer presses than the navigation alone would take.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for presses := 0; presses < 8 && !b.has(selector+":focus"); presses++ {
		inBrowser(b, "tabbing", chromedp.KeyEvent(kb.Tab))
	}
	b.find(selector + ":focus")
}

func TestAdministratorWorksInABrowserWideAndNarrow(t *testing.T) {
	u := setup{
		policy:  largeInvoices + paymentBudget,
		config:  "budgets:\n  invoices: {tools: [createInvoice], limit: {calls: 5}, per: day, each: caller}\n  takings: {tools: [recordPayment], amount: args.amount, limit: {EUR: 25000}, per: month, over: approval}",
		adapter: strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "permission: deal.read", "permission: deal.read\n    cost: 2.5", 1),
	}
	o := newConsoleFixture(t, u)
	o.mustRunCommand("access", "set", o.admin.email, "--org", "globex", "--role", "admin")
	o.mustRunCommand("credits", "add", "acme", "1500")
	o.createInvitation("accounts.receivable@a-rather-long-name.example.com", "--org", "acme", "--role", "clerk", "--name", "Accounts receivable")
	own := o.admin.connect("acme")
	own.call("searchDeals", `{}`).assertOutcome("done")
	own.call("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":7}]}`).assertOutcome("done")
	own.call("recordPayment", `{"invoice":"5","amount":"75.00"}`).getApprovalURL()
	o.clerk.call("recordPayment", `{"invoice":"5","amount":"1200.00"}`).assertOutcome("budget_exceeded")
	o.admin.submitDecision(o.clerk.call("recordPayment", `{"invoice":"5","amount":"20.00"}`).getApprovalURL(), "decline", "reason", "The customer disputes this invoice.")
	asked, inDoubt := o.clerk.call("recordPayment", largePayment), o.createInDoubtCall(250)

	b := o.browser()
	b.signIn(o.admin.email)
	b.screenshot("account")
	open := func(path, name string) {
		t.Helper()
		assertEqual(t, path, b.click(`.rail a[href="`+path+`"]`), http.StatusOK)
		b.screenshot(name)
	}
	open("/connect", "connect")
	for _, client := range []string{"#cursor", "#vscode"} {
		assertEqual(t, client, json.Valid([]byte(b.text(client))) && strings.Contains(b.text(client), o.url()), true)
	}
	open("/approvals", "approvals")
	b.click("#yours a")
	b.screenshot("approval")
	b.click("#approve")
	assertEqual(t, "the approved call", b.visit(acme+"/calls/"+asked.Meta.CallID), http.StatusOK)
	b.screenshot("call")
	open(acme+"/activity", "activity")
	b.toggle(".filters summary")
	b.fill("caller", "clerk")
	b.click(".filters button")
	assertNotContains(t, b.text("#events"), "Search deals")
	b.screenshot("activity-filtered")
	open(acme+"/budgets", "budgets")
	open(acme+"/credits", "credits")

	open(acme+"/unsettled", "unsettled")
	b.click("tbody a")
	b.screenshot("settle")
	b.toggle(`[value="not-written"]`)
	b.click("#settle button")
	assertEqual(t, "settled", o.clerk.getApprovalState(inDoubt), "not_sent")

	open(peoplePath, "people")
	b.click("#members tbody a")
	b.screenshot("person")
	b.visit(peoplePath)
	b.toggle("#invite summary")
	b.fill("email", "controller@example.com")
	b.toggle(`[value="controller"]`)
	b.click("#invite button")
	b.screenshot("invited")

	b.visit(keysPath)
	b.toggle("#create summary")
	b.fill("name", "month-end")
	b.toggle(`[value="clerk"]`)
	b.screenshot("keys-create")
	b.click("#create button")
	b.screenshot("newkey")
	key := o.newBearerAgent(b.text("#secret"))
	b.visit(keysPath)
	b.toggle("#keys tr:last-child summary")
	b.screenshot("keys")
	b.click("#keys tr:last-child button")
	assertEqual(t, "the oldest key", o.clerk.status(), http.StatusUnauthorized)

	// By keyboard alone: past the navigation, to the block, and save.
	open(acme+"/switches", "switches")
	b.visit(acme + "/switches")
	inBrowser(b, "skipping", chromedp.KeyEvent(kb.Tab+kb.Enter))
	b.tabTo(`[name="blocked"]`)
	inBrowser(b, "switching", chromedp.KeyEvent(" "))
	b.tabTo("main button")
	assertEqual(t, "before", key.status(), http.StatusOK)
	b.load("saving", chromedp.KeyEvent(kb.Enter))
	assertEqual(t, "blocked", key.status(), http.StatusForbidden)

	inBrowser(b, "resizing", chromedp.EmulateViewport(360, 800))
	b.toggle(".menu > summary")
	b.toggle(".menu .orgs summary")
	b.screenshot("menu")
	b.toggle(".rail .orgs summary")
	b.click(`.rail a[href="/orgs/globex"]`)
	assertEqual(t, "the organisation", b.text(".eyebrow"), "globex")
}
