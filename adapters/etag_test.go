package adapters_test

import (
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestWriteSendsTheEvaluatedETag(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", "\nresult: '{}'\n"+readDocumentedExample(t, "adapters.md", "yaml etag")))
	for expected, reply := range map[string]http.HandlerFunc{
		`"1"`:   respondOK(`{"@odata.etag":"other"}`, "ETag", `"1"`),
		`W/"4"`: respondOK(`{"@odata.etag":"W/\"4\""}`),
		`W/"2"`: respondOK(`{"d":{"__metadata":{"etag":"W/\"2\""}}}`),
	} {
		f.setRoute("GET /invoices/7", reply)
		f.AssertSucceeds("run", `{"id":"7"}`)
		f.AssertEqual(f.assertRequests("GET /invoices/7", "POST /invoices/7/post")[1].Header.Get("If-Match"), expected)
	}
	f.setRoute("POST /invoices/7/post", respondWith(412, ""))
	f.AssertFails("run", `{"id":"7"}`, adapters.Busy, "changed")
	f.assertRequests("GET /invoices/7", "POST /invoices/7/post")

	f.setRoute("GET /invoices/7", respondOK(`{}`))
	f.AssertContains(f.AssertFails("run", `{"id":"7"}`, adapters.Unavailable).Failure.Cause.Error(), "yields no ETag")
	f.assertRequests("GET /invoices/7")
}
