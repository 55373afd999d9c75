package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// exampleFixture is a running copy of example/, in front of a backend that takes whatever it is sent.
type exampleFixture struct {
	*testServer
	erp   *faultInjectingProxy
	clerk *agent
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.RequireNoError(t, err)
	return string(text)
}

func booksBackend() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /invoices/{id}", func(w http.ResponseWriter, r *http.Request) {
		id, _ := json.Marshal(strings.TrimLeft(r.PathValue("id"), "0"))
		total := map[string]string{"big": "5000.01"}[r.PathValue("id")]
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":%s,"customer":"C-1","state":"posted","currency":"EUR","total":"%s","iban":"XX00EXAMPLE1",
			"secret":"not in the result","lines":[{"price":12345678901234567.89,"id":9007199254740993,"bank":{"iban":"XX00EXAMPLE2"}}]}`, id, cmp.Or(total, "605.00"))
	})
	mux.HandleFunc("POST /", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"id":"1","state":"draft"}`)
	})
	return mux
}

// newExampleFixture moves the example to free ports, and adds rules to its policy. An adapter, if given, replaces its own.
func newExampleFixture(t *testing.T, policy string, adapter ...string) *exampleFixture {
	t.Helper()
	t.Parallel()
	b := &exampleFixture{erp: newFaultInjectingProxy(t, booksBackend())}
	moved := strings.NewReplacer("127.0.0.1:8080", "127.0.0.1:0", "http://127.0.0.1:18300", b.erp.url)
	b.testServer = newTestServer(t, map[string]string{
		"countersign.yaml":      moved.Replace(readFile(t, "../example/countersign.yaml")),
		"books.yaml":            append(adapter, readFile(t, "../example/books.yaml"))[0],
		"policies/finance.rego": readFile(t, "../example/policies/finance.rego"),
		policyFile:              buildPolicy(policy),
	})
	b.enableOrgAccess("acme")
	b.clerk = b.newAgent("acme", "clerk", "clerk")
	b.start("BOOKS_API_KEY=the-books-secret")
	return b
}

func TestExampleRunsAsWritten(t *testing.T) {
	b := newExampleFixture(t, "")
	assertEqual(t, "the clerk's tools", b.clerk.toolNames(), "createInvoice getInvoice recordPayment execute get_budget get_call list_skills read_more search_tools withdraw_call")
	approver := b.newAgent("acme", "approver", "approver")
	assertEqual(t, "the approver's tools", approver.toolNames(), "getInvoice execute get_budget get_call list_skills read_more search_tools withdraw_call")

	assertContains(t, approver.call("getInvoice", `{"id":"7"}`).assertOutcome("done").raw, "XX00EXAMPLE1", "XX00EXAMPLE2")
	invoice := b.clerk.post(callBody("getInvoice", `{"id":"7"}`)).body
	assertContains(t, invoice, `"price":12345678901234567.89`, `"id":9007199254740993`)
	assertNotContains(t, invoice, "XX00EXAMPLE", "not in the result")
	assertEqual(t, "the ERP's key", b.erp.listRequests("GET")[0].header.Get("X-Api-Key"), "the-books-secret")

	b.clerk.call("createInvoice", `{"customer":"C-1","amount":"0"}`).assertOutcome("denied", "above zero")
	b.clerk.call("recordPayment", `{"invoice":"007","amount":"5"}`).assertOutcome("denied", "as the ERP spells it")
	b.clerk.call("recordPayment", `{"invoice":"big","amount":"5"}`).assertOutcome("approval_required", "above 5,000", "payment.approve")
	assertEqual(t, "writes", b.erp.countWrites(), 0)
	b.clerk.call("recordPayment", `{"invoice":"7","amount":"6000"}`).assertOutcome("done")
	over := b.clerk.call("recordPayment", `{"invoice":"8","amount":"4000.01"}`).assertOutcome("budget_exceeded", "payments:C-1", "4000 is left")
	if wait := over.Meta.Refusal.RetryAfter; wait < 86000 || wait > 86400 {
		t.Errorf("the budget frees after %d s, not after a day", wait)
	}
	b.clerk.call("recordPayment", `{"invoice":"8","amount":"4000.00"}`).assertOutcome("done")
	assertEqual(t, "writes", b.erp.countWrites(), 2)
}

func TestPathValueStaysOneSegment(t *testing.T) {
	b := newExampleFixture(t, "")
	for _, id := range []string{"..", ".", "", "../customers"} {
		b.clerk.call("getInvoice", `{"id":%q}`, id).assertOutcome("invalid_arguments")
	}
	for id, path := range map[string]string{"a/customers": "a%2Fcustomers", "a?x=1": "a%3Fx=1", "a b#c": "a%20b%23c"} {
		b.clerk.call("getInvoice", `{"id":%q}`, id)
		assertEqual(t, "requests for "+id, len(b.erp.listRequests("GET /invoices/"+path)), 1)
	}
	assertEqual(t, "requests", len(b.erp.listRequests("")), 3)
}

func TestOddRepliesAreClassified(t *testing.T) {
	b := newExampleFixture(t, "")
	b.erp.injectFault("POST /invoices", respondWith(http.StatusNoContent, "application/json", ""))
	b.clerk.call("createInvoice", `{"customer":"empty","amount":1}`).assertOutcome("done")
	b.erp.injectFault("POST /invoices", respondWith(http.StatusCreated, "application/json", `{"id":null,"state":null}`))
	b.clerk.call("createInvoice", `{"customer":"null","amount":1}`).assertOutcome("done")
	b.erp.injectFault("POST /invoices", respondWith(http.StatusUnprocessableEntity, "application/json", `{"error":"INSERT INTO invoices"}`))
	assertNotContains(t, b.clerk.call("createInvoice", `{"customer":"bad","amount":10}`).assertOutcome("erp_rejected").raw, "INSERT")
	assertEqual(t, "charged", b.clerk.getBudgetUsed("invoiced"), "2")
	b.erp.injectFault("POST /invoices", respondWith(http.StatusBadGateway, "text/html", "<h1>upstream 10.1.2.3</h1>"))
	assertNotContains(t, b.clerk.call("createInvoice", `{"customer":"bad","amount":10}`).assertOutcome("outcome_unknown").raw, "upstream", "127.0.0.1")
	assertEqual(t, "charged and held", b.clerk.getBudgetUsed("invoiced"), "12")
}
