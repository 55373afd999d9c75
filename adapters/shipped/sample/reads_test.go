package sample_test

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestEveryToolIsDescribedAndEveryWriteRecovers(t *testing.T) {
	for name, tool := range startFixture(t).ERP.Adapter.Tools {
		if tool.Module == "" || tool.Output["properties"] == nil {
			t.Errorf("%s lacks a module or an output schema", name)
		}
		if tool.Effect != adapters.Read && tool.Recover == nil {
			t.Errorf("%s has no recover", name)
		}
	}
}

func TestReads(t *testing.T) {
	r := startFixture(t)
	date := r.sample.Snapshot().Invoices[0].Date.UTC().Format(time.DateOnly)
	for _, c := range []struct{ tool, arguments, expected string }{
		{"searchContacts", `{"query":"BAKERY"}`, `{"items":[{"email":"accounts@bakery.example","id":"1","name":"Example Bakery"}]}`},
		{"searchContacts", `{"query":"nobody"}`, `{"items":[]}`},
		{"examineContact", `{"id":"1"}`, `{"currency":"EUR","email":"accounts@bakery.example","iban":"XX00EXAMPLE0000000001","id":"1","name":"Example Bakery"}`},
		{"searchProducts", `{"query":"shf"}`, `{"items":[{"available":40,"code":"SHF-0900","currency":"EUR","id":"2","name":"Oak shelf","price":"19.99","taxPercent":"21.00"}]}`},
		{"searchInvoices", `{"state":"paid"}`, `{"items":[{"currency":"EUR","customer":"2","customerName":"Placeholder Shipping","date":"` + date +
			`","due":"0.00","id":"3","number":"INV-00003","state":"paid","total":"151.25"}]}`},
		{"getInvoice", `{"id":"1"}`, `{"currency":"EUR","customer":"1","customerName":"Example Bakery","date":"` + date + `","description":"","due":"48.38","id":"1",` +
			`"lines":[{"name":"Oak shelf","net":"39.98","price":"19.99","product":"2","quantity":2}],"net":"39.98","number":"(PROV1)","state":"draft","tax":"8.40","total":"48.38"}`},
		{"searchDeals", `{"limit":1}`, `{"items":[{"currency":"EUR","customer":"1","id":"1","stage":"lead","title":"Shelving for a second shop","value":"2400.00"}]}`},
	} {
		r.AssertEqual(r.AssertSucceeds(c.tool, c.arguments).Result, c.expected)
	}
}

func TestSearchesMatchTextInsideTheCompany(t *testing.T) {
	r := startFixture(t)
	for _, c := range []struct{ tool, arguments, expected string }{
		{"searchContacts", `{}`, "1 2 3"},
		{"searchContacts", `{"query":""}`, "1 2 3"},
		{"searchContacts", `{"query":"billing@"}`, "2"},
		{"searchContacts", `{"query":"Example Bakery"}`, "1"},
		{"searchContacts", `{"query":"%"}`, "3"},
		{"searchContacts", `{"query":"_"}`, ""},
		{"searchContacts", `{"query":"\\"}`, ""},
		{"searchContacts", `{"query":"x' or name eq 'Other"}`, ""},
		{"searchContacts", `{"query":"Foundry"}`, ""},
		{"searchProducts", `{}`, "1 2 3"},
		{"searchInvoices", `{}`, "1 2 3 4 5"},
		{"searchInvoices", `{"state":"draft"}`, "1"},
		{"searchInvoices", `{"state":"cancelled"}`, "4"},
		{"searchInvoices", `{"customer":"2","state":"posted"}`, "5"},
		{"searchInvoices", `{"customer":"4"}`, ""},
		{"searchDeals", `{}`, "1 2 3"},
	} {
		if actual := r.AssertSucceeds(c.tool, c.arguments).IDs(); actual != c.expected {
			t.Errorf("%s %s: ids %q, want %q", c.tool, c.arguments, actual, c.expected)
		}
	}
	r.Org.Vars["company"] = 2
	r.AssertEqual(r.AssertSucceeds("searchInvoices", `{}`).IDs(), "6 7")
}

func TestPagesCoverEachListOnce(t *testing.T) {
	r := startFixture(t)
	for tool, expected := range map[string]string{
		"searchContacts": "1 2|3", "searchProducts": "1 2|3", "searchDeals": "1 2|3", "searchInvoices": "1 2|3 4|5",
	} {
		r.AssertEqual(r.CollectPages(tool, `{"limit":2}`), expected)
	}
}
