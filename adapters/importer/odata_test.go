package importer_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
)

func TestODataV4(t *testing.T) {
	f := startFixture(t, readTestFile(t, "testdata/books-v4.xml"), importer.Options{})
	f.AssertEqual(listToolNames(f.Result), "createInvoices createInvoicesLines deleteInvoices deleteInvoicesLines getCompanies getInvoices getInvoicesLines "+
		"payInvoices rate searchCompanies searchInvoices searchInvoicesLines updateInvoices updateInvoicesLines")
	f.setResponse(`{"@odata.context":"https://inner.example.com","@odata.etag":"W/\"1\"","id":5,"limit":20,"value":[]}`)
	f.AssertEqual(f.AssertSucceeds("getInvoices", `{"id":"5"}`).Result, `{"id":"5","limit":"20","value":[]}`)
	f.assertSends("searchInvoices", `{"customer":"O'Brien","where_limit":"1.50","state":"Posted","limit":5,"order_by":"due","descending":true,"expand":["lines"]}`,
		`GET /companies(7)/invoices?$expand=lines&$filter=(customer eq 'O''Brien') and (limit eq 1.50) and (state eq Example.Books.State'Posted')&$orderby=due desc&$skip=0&$top=5`)
	f.assertSends("createInvoices", `{"limit":"19.90","lines":[{"price":"0.10"}]}`, `POST /companies(7)/invoices {"limit":19.90,"lines":[{"price":0.10}]}`)
	f.assertRejects("createInvoices", `{"state":"Posted"}`, "unknown argument")
	sent := f.assertSends("updateInvoicesLines", `{"invoice_id":"9007199254740993","position":1,"price":null}`,
		`PATCH /companies(7)/invoices(9007199254740993)/lines(1) {"price":null}`)
	f.AssertEqual(sent.Header.Get("If-Match")+sent.Header.Get("Authorization"), `W/"1"`)
	f.assertSends("payInvoices", `{"id":5,"amount":"1.10"}`, `POST /companies(7)/invoices(5)/Example.Books.pay {"amount":1.10}`)
	f.reconnect(adapters.Settings{URL: f.url, Secrets: map[string]string{"token": "t"}})
	f.AssertEqual(f.assertSends("rate", `{"currency":"E'R","on":"2027-01-04"}`, `GET /rate(currency='E''R',on=2027-01-04)`).Header.Get("Authorization"), "Bearer t")
}

func TestPagingContinuesAfterTruncatedPage(t *testing.T) {
	f := startFixture(t, readTestFile(t, "testdata/books-v4.xml"), importer.Options{})
	f.setHandler(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"0": `{"value":[{"id":1},{"id":2}],"@odata.nextLink":"more"}`, "2": `{"value":[{"id":3}]}`,
		}[r.URL.Query().Get("$skip")])
	})
	f.AssertEqual(f.CollectPages("searchInvoices", `{}`), "1 2|3")
}

func TestODataV2(t *testing.T) {
	f := startFixture(t, readTestFile(t, "testdata/orders-v2.xml"), importer.Options{})
	f.AssertEqual(listToolNames(f.Result), "createItem createOrder deleteItem getItem getOrder pay recalculate searchItem searchOrder updateItem updateOrder")
	f.AssertEqual(string(f.Adapter.Tools["recalculate"].Effect), "write")
	f.reconnect(adapters.Settings{URL: f.url, Secrets: map[string]string{"user": "u", "password": "p"}})

	f.setResponse(`{"d":{"results":[{"__metadata":{"uri":"x"},"Due":"/Date(1799020800000)/","Changed":"/Date(1799020801000+0000)/","to_Item":{"__deferred":{}}}]}}`)
	f.AssertEqual(f.AssertSucceeds("searchOrder", `{}`).Result, `{"items":[{"Changed":"2027-01-04T00:00:01Z","Due":"2027-01-04"}]}`)
	f.assertSends("searchOrder", `{"Total":"1.50","contains":{"Buyer":"a'"},"at_least":{"Due":"2027-01-04","Changed":"2027-01-04T01:00:00+01:00"}}`,
		`GET /A_Order?$filter=(substringof('a''',Buyer)) and (CompanyCode eq '7') and (Total eq 1.50M) and `+
			`(Changed ge datetimeoffset'2027-01-04T00:00:00Z') and (Due ge datetime'2027-01-04T00:00:00')&$skip=0&$top=20`)
	f.assertRejects("searchOrder", `{"Note":"x"}`, "unknown argument")

	f.setResponse(`{"d":{"CompanyCode":"7","__metadata":{"etag":"W/\"2\""}}}`, "X-CSRF-Token", "the-token", "Set-Cookie", "session=1")
	sent := f.assertSends("updateItem", `{"Order":"1","Line":"1'0","Quantity":2.50}`, `PATCH /Item(Order='1',Line='1''0') {"Quantity":"2.50"}`)
	f.AssertEqual(sent.Header.Get("X-CSRF-Token")+" "+sent.Header.Get("Cookie")+" "+sent.Header.Get("Authorization"), "the-token session=1 Basic dTpw")
	f.assertSends("createOrder", `{"Due":"2027-01-04","to_Item":[{"Quantity":1}]}`,
		`POST /A_Order {"CompanyCode":"7","Due":"/Date(1799020800000)/","to_Item":[{"Quantity":"1"}]}`)
	f.AssertEqual(f.assertSends("pay", `{"Order":"1","Amount":"39.98"}`, `POST /Pay?Amount=39.98M&Order='1'`).Header.Get("If-Match"), `W/"2"`)

	f.setResponse(`{"d":{"CompanyCode":"8"}}`)
	for _, tool := range []string{"getOrder", "updateOrder", "pay"} {
		f.AssertFails(tool, `{"Order":"1"}`, adapters.PreconditionFailed, "no such record")
	}
}
