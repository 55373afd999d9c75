package adapters_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func buildListTool(style string) string {
	return buildToolYAML("read", `
paging: {style: `+style+`, size: 2, max_size: 3, next: '.steps.a["@odata.nextLink"]'}
lookups: [{name: first, request: GET /first, when: .args.text}]
steps: [{name: a, request: GET /a, query: .page}]
result: '[.steps.a.value[] | {id: .}]'`)
}

func TestPagingByOffset(t *testing.T) {
	f := startFixture(t, buildListTool("offset"))
	f.setRoute("GET /a", respondOK(`{"value":[1,2]}`), respondOK(`{"value":[3,4,5]}`), respondOK(`{"value":[5]}`))
	f.AssertEqual(f.CollectPages("run", `{}`), "1 2|3 4|5")
	f.assertRequests("GET /a?number=0&offset=0&size=2", "GET /a?number=1&offset=2&size=2", "GET /a?number=2&offset=4&size=2")
	f.CallToolPage("run", `{"limit":3}`, adapters.Page{Offset: 2, Size: 2})
	f.assertRequests("GET /a?number=0&offset=2&size=3")
	for _, limit := range []string{"0", "4", "1.5"} {
		if _, err := f.ValidateArguments("run", `{"limit":`+limit+`}`); err == nil {
			t.Errorf("the limit %s is taken", limit)
		}
	}
}

func TestNumberedPagesKeepTheirSize(t *testing.T) {
	f := startFixture(t, buildListTool("page"))
	f.setRoute("GET /a", respondOK(`{"value":[1,2,3]}`))
	f.CallToolPage("run", `{"limit":1}`, *f.AssertSucceeds("run", `{"limit":3}`).Next)
	f.assertRequests("GET /a?number=0&offset=0&size=3", "GET /a?number=1&offset=3&size=3")
}

func TestANextLinkStaysOnTheConfiguredAddress(t *testing.T) {
	f := startFixture(t, buildListTool("link")+"auth: {query: '{key: .secrets.api_key}'}")
	page := func(id, link string) string { return `{"value":[` + id + `],"@odata.nextLink":"` + link + `"}` }
	f.setRoute("GET /a", respondOK(page("1", "a?$skiptoken=1&$filter=a eq 1")), respondOK(page("2", "https://erp.invalid:1/api/a?n=2&key="+apiKey)), respondOK(`{"value":[3]}`))
	f.AssertEqual(f.CollectPages("run", `{"text":"x"}`), "1|2|3")
	const key = "&key=" + apiKey
	f.assertRequests("GET /first?"+key[1:], "GET /a?number=0&offset=0&size=2"+key,
		"GET /first?"+key[1:], "GET /a?$skiptoken=1&$filter=a%20eq%201"+key,
		"GET /first?"+key[1:], "GET /a?n=2"+key)

	for _, link := range []string{"/admin", "../admin", "/api-other/a", "/api/%2e%2e/admin", "/api/..%2Fadmin", "mailto:a", "%"} {
		if o := f.CallToolPage("run", `{}`, adapters.Page{Link: link}); o.Failure == nil {
			t.Errorf("%s is followed", link)
		}
		f.assertRequests()
	}
}

func TestASelectionIgnoresThePage(t *testing.T) {
	f := startFixture(t, buildListTool("offset"))
	first, later := map[string]any{"text": "a"}, map[string]any{"text": "a", "limit": 3, "cursor": "c"}
	f.AssertEqual(adapters.OmitPagingArguments(first), `{"limit":null,"text":"a"}`)
	f.AssertEqual(adapters.OmitPagingArguments(later), `{"limit":null,"text":"a"}`)
	f.AssertEqual(later, `{"cursor":"c","limit":3,"text":"a"}`)
}
