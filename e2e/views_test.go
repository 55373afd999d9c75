package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestOnlyPeopleHaveViews(t *testing.T) {
	s := newERPFixture(t, setup{})
	person := s.createUser("clerk@example.com", "acme", "clerk").connect("acme")
	pointers := map[string]string{}
	for _, tool := range person.listTools() {
		pointers[tool.Name] = fmt.Sprint(tool.Meta["ui"])
	}
	for tool, expected := range map[string]string{
		"getInvoice": "record visibility:[model]]", "recordPayment": "record visibility:[model]]", "searchInvoices": "table visibility:[model]]", "get_call": "approval]",
	} {
		assertEqual(t, tool, pointers[tool], "map[resourceUri:ui://countersign/"+expected)
	}
	assertEqual(t, "list_skills", pointers["list_skills"], "<nil>")
	const listResources = `{"jsonrpc":"2.0","id":1,"method":"resources/list"}`
	assertNotContains(t, s.clerk.post(listBody).body+s.clerk.post(listResources).body, "ui:")

	views := regexp.MustCompile(`ui://[^"]+`).FindAllString(person.post(listResources).body, -1)
	assertEqual(t, "views", len(views), 3)
	for _, uri := range views {
		page, err := person.client(nil).ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
		testenv.RequireNoError(t, err)
		assertNotContains(t, strings.Replace(page.Contents[0].Text, s.baseURL(), "", 1), "http:", "https:", "src=", "url(", "import", "innerHTML", "{{.")
		_, err = s.clerk.client(nil).ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
		assertContains(t, fmt.Sprint(err), "not found")
	}
}

// viewHost is client/view-host.js in Chromium, connected as one person.
type viewHost struct{ *browser }

const insideView = `document.querySelector("iframe")?.contentDocument`

func (a *agent) viewHost() viewHost {
	requireCurrentNode(a.t)
	bundle := filepath.Join(a.t.TempDir(), "host.js")
	runClient(a.t, nil, "node", "client/node_modules/.bin/rolldown", "client/view-host.js", "--platform", "browser", "--file", bundle)
	pages := http.NewServeMux()
	pages.Handle("/mcp", a.forwarder())
	pages.HandleFunc("/host.js", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, bundle) })
	pages.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><script type="module" src="host.js"></script><body style="margin: 0">`)
	})
	server := httptest.NewServer(pages)
	a.t.Cleanup(server.Close)
	h := viewHost{a.browser()}
	h.visit(server.URL)
	return h
}

func (h viewHost) run(script string, values ...any) string {
	h.t.Helper()
	return inBrowser(h.browser, script, chromedp.Evaluate[string]("String("+fmt.Sprintf(script, values...)+")"))
}

// await returns the view's text, once it has the words and its frame fits it.
func (h viewHost) await(words string) (text string) {
	h.t.Helper()
	waitUntil(h.t, "the view says "+words, func() bool {
		if failure := h.run("host.failure"); failure != "" {
			h.t.Fatal(failure)
		}
		text = h.run(insideView + "?.body?.innerText")
		return strings.Contains(text, words) && h.run("%[1]s.body.offsetHeight <= %[1]s.defaultView.innerHeight", insideView) == "true"
	})
	return text
}

func (h viewHost) show(tool, arguments, words string) string {
	h.t.Helper()
	h.run("host.show(%q, %s)", tool, arguments)
	return h.await(words)
}

func (h viewHost) press(words string) {
	h.t.Helper()
	h.run(`[...%s.querySelectorAll("button")].find((button) => button.innerText === %q).click()`, insideView, words)
}

func TestViewsRenderThroughTheOfficialHostBridge(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + "\n" + `mask contains "iban"`})
	person := o.createUser("clerk@example.com", "acme", "clerk").connect("acme")
	h := person.viewHost()

	assertContains(t, h.show("getInvoice", `{"id":"2"}`, "INV-00002"), "Acme Works (acme)", "Get an invoice", "Customer name", "Lines")
	h.screenshot("view-record")
	assertContains(t, h.show("searchInvoices", `{"limit":3}`, "3 records"), "INV-00002", "There are more records")
	h.screenshot("view-table")
	const colours = "getComputedStyle(" + insideView + ".body).%s"
	h.run(`host.bridge.setHostContext({theme: "dark", styles: {variables: {"--color-text-primary": "rgb(250, 240, 230)"}}})`)
	waitUntil(t, "the view takes the host's theme", func() bool { return h.run(colours, "color") == "rgb(250, 240, 230)" })
	assertEqual(t, "the background", h.run(colours, "backgroundColor"), "rgb(23, 28, 34)")
	h.screenshot("view-table-dark")
	h.show("searchContacts", `{"query":"nobody"}`, "Nothing was found.")
	assertNotContains(t, h.show("getInvoice", `{"id":"999"}`, "There is no such invoice."), "Correct the", "Check again")

	const markup = `</script><img src=x onerror=alert(1)><a href=//example.com>12 \"3\"</a>`
	o.erp.injectFault("GET /contacts/1", respondWith(http.StatusOK, "application/json",
		`{"id":"1","company":"1","name":"`+markup+`","email":"a\u202eb","iban":"SECRET","currency":"EUR"}`))
	text := h.show("examineContact", `{"id":"1"}`, strings.ReplaceAll(markup, `\`, ""))
	assertContains(t, text, "a[U+202E]b", "Hidden from you by policy: iban")
	assertNotContains(t, text, "SECRET")
	assertEqual(t, "elements from the ERP", h.run(insideView+`.querySelectorAll("img, a").length`), "0")
	o.erp.injectFault("GET /products", respondWith(http.StatusOK, "application/json",
		`[{"id":"1","code":"A","name":"B","price":"12345678901234567.10","currency":"EUR","tax_percent":"21","stock":9007199254740993,"reserved":0}]`))
	assertContains(t, h.show("searchProducts", `{}`, "1 record"), "9007199254740993", "12345678901234567.10")

	assertContains(t, h.show("recordPayment", largePayment, "Waiting for approval"), "The invoice is above 5,000.", "Nothing was written.")
	h.screenshot("view-approval")
	h.press("Open in the console")
	waitUntil(t, "the host opens the link", func() bool { return h.run("host.opened") != "" })
	link, isOurs := strings.CutPrefix(h.run("host.opened"), o.baseURL())
	assertEqual(t, "the link is the console's", isOurs, true)
	h.show("get_call", fmt.Sprintf(`{"id":%q}`, path.Base(link)), "Waiting for approval")
	assertEqual(t, "buttons", h.run(`[...%s.querySelectorAll("button")].map((button) => button.innerText)`, insideView), "Open in the console,Check again,Console")
	assertEqual(t, "payments before approval", o.readPayments(), 0)
	o.approver.submitDecision(link, "approve")
	waitUntil(t, "the payment is made", func() bool { return person.getApprovalState(link) == "done" })
	h.press("Check again")
	assertContains(t, h.await("Done"), "Record payment", "900.00", path.Base(link))
	h.screenshot("view-approved")
}
