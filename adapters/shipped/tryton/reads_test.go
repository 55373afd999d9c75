package tryton_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testservers"
	"github.com/countersign-mcp/countersign/internal/trytontest"
)

func testReads(f *fixture) {
	f.AssertSucceeds("examineContact", buildIDArguments(f.Acme), `"name":"Acme S.L."`, `"email":"billing@acme.test"`, `"phone":null`, `"addresses":[{`)
	f.AssertFails("examineContact", buildIDArguments(9999), adapters.PreconditionFailed, "no such contact")
	f.AssertSucceeds("searchProducts", `{"query":"widg"}`, `"name":"Widget"`, `"price":"19.99`, `"unit":"Unit"`)
	f.AssertSucceeds("searchProducts", `{"query":"repair"}`, `"price":null`)
	f.AssertEqual(f.CollectPages("searchProducts", `{"limit":2}`), fmt.Sprintf("%d %d|%d", f.Widget, f.Gadget, f.Service))

	draft, posted := f.CreateDraft(f, f.North), f.CreatePostedInvoice(f, f.North)
	f.AssertSucceeds("getInvoice", buildIDArguments(posted), `"state":"posted"`, `"net":"39.98"`, `"total":"48.38"`, `"due":"48.38"`, `"quantity":"2"`)
	f.AssertEqual(f.AssertSucceeds("searchInvoices", `{"limit":2}`).IDs(), fmt.Sprint(posted, draft))
	f.AssertEqual(f.AssertSucceeds("searchInvoices", `{"limit":1,"state":"draft"}`).IDs(), strconv.Itoa(draft))
	f.AssertSucceeds("searchInvoices", fmt.Sprintf(`{"customer":"%d","state":"cancelled"}`, f.Quoted), `{"items":[]}`)
}

func testSearchMatchesLiterally(f *fixture) {
	for query, expected := range map[string]string{
		`ACME`: strconv.Itoa(f.Acme), `billing@`: strconv.Itoa(f.Acme), `O'Brien &`: strconv.Itoa(f.Quoted), `%`: strconv.Itoa(f.Exempt),
		`_`: "", `A_me`: "", `\`: "", `x' or name eq 'Other`: "", `"], ["id", ">", 0`: "",
	} {
		if actual := f.AssertSucceeds("searchContacts", fmt.Sprintf(`{"query":%q}`, query)).IDs(); actual != expected {
			f.Errorf("%s finds %q, want %q", query, actual, expected)
		}
	}
}

func testDraftTotal(f *fixture) {
	id := f.CreateDraft(f, f.North)
	f.AssertEqual(string(getLast(f.ReadBooks(f).Invoices).Total), "39.98") // the trap itself
	f.assertNoWrites(func() {
		f.AssertSucceeds("getInvoice", buildIDArguments(id), `"total":"48.38"`)
		f.AssertSucceeds("searchInvoices", `{"limit":1}`, `"total":"48.38"`)
	})
	approved := f.AssertSucceeds("approveInvoice", buildIDArguments(id), `"total":"48.38"`)
	f.AssertContains(approved.Call.Facts, `"total":48.38`, `"state":"draft"`)

	validated := f.CreateDraft(f, f.North)
	f.Call(f, f.North, nil, "model.account.invoice.validate_invoice", []int{validated})
	f.AssertContains(f.AssertSucceeds("approveInvoice", buildIDArguments(validated), `"state":"posted"`).Call.Facts, `"total":48.38`, `"state":"draft"`)
}

func testCompanyIsolation(f *fixture) {
	draft, posted, supplier := f.CreateDraft(f, f.South), f.CreatePostedInvoice(f, f.South), f.CreateSupplierInvoice(f, f.North)
	f.assertNoWrites(func() {
		for _, id := range []int{draft, posted, supplier, 9999} {
			for tool, arguments := range map[string]string{
				"getInvoice": buildIDArguments(id), "approveInvoice": buildIDArguments(id), "sendInvoice": buildIDArguments(id), "recordPayment": buildPaymentArguments(id, "1"),
			} {
				f.AssertEqual(f.AssertFails(tool, arguments, adapters.PreconditionFailed).Failure.Message, "There is no such invoice.")
			}
		}
	})
	for id := range strings.FieldsSeq(f.AssertSucceeds("searchInvoices", `{"limit":100}`).IDs()) {
		if id == strconv.Itoa(draft) || id == strconv.Itoa(posted) || id == strconv.Itoa(supplier) {
			f.Errorf("North's list holds invoice %s", id)
		}
	}

	f.Org.Vars["company"] = f.South.ID
	f.AssertEqual(f.AssertSucceeds("searchInvoices", `{}`).IDs(), fmt.Sprint(posted, draft))
	f.AssertFails("recordPayment", buildPaymentArguments(posted, "1"), adapters.PreconditionFailed, "payment_method")
	f.Org.Vars["payment_method"] = f.North.Bank
	f.AssertFails("recordPayment", buildPaymentArguments(posted, "1"), adapters.PreconditionFailed, "payment_method")
	f.Org.Vars["payment_method"] = f.South.Bank
	f.AssertSucceeds("recordPayment", buildPaymentArguments(posted, "1"), `"due":"47.38"`)
	f.AssertEqual(f.getPaidAmounts(posted), "[1.00]")
}

func testTrytonErrors(f *fixture) {
	restrictedUser := newFixture(f.T, f.Server, trytontest.Visitor, trytontest.Password)
	restrictedUser.AssertFails("searchInvoices", `{}`, adapters.Rejected, "not allowed to access")

	// An unknown field is an error under HTTP 200 that is no UserError, and an unknown method is a page of HTML.
	f.relay.QueueFaults("model.party.party.search_read", testservers.Replace(`"email"]`, `"nope"]`), testservers.Replace("search_read", "nope"))
	f.AssertEqual(f.AssertFails("searchContacts", `{}`, adapters.Unavailable).Failure.Message, "The ERP gave no usable answer (HTTP 200).")
	f.AssertEqual(f.AssertFails("searchContacts", `{}`, adapters.Rejected).Failure.Message, "The ERP refused the request (HTTP 403).")

	f.relay.QueueFaults(create, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, `{"id":1,"error":["database is locked","Traceback (most recent call last): INSERT INTO"]}`)
	})
	f.AssertEqual(f.AssertFails("createInvoice", buildOrderArguments(f.Acme, buildStockArguments(f.Widget, "1")), adapters.Unknown).Failure.Message, "The ERP gave no usable answer (HTTP 200).")

	newFixture(f.T, f.Server, trytontest.Visitor, "not-the-password").AssertFails("searchContacts", `{}`, adapters.Unavailable, "could not sign in")
}
