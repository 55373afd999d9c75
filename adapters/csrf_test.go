package adapters_test

import (
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

const csrfFetchRoute = "GET /API_SALES_ORDER_SRV/"

func respondWithCSRFToken(n string) http.HandlerFunc {
	return respondOK("<service/>", "Content-Type", "application/xml", "X-CSRF-Token", "csrf-token-"+n, "Set-Cookie", "session="+n+"; Path=/")
}

func getCSRFCredentials(r recordedRequest) string {
	return r.Header.Get("X-CSRF-Token") + ", " + r.Header.Get("Cookie")
}

func TestEachCallFetchesOneTokenAndKeepsItsCookies(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups: [{name: record, request: GET /record}]
steps: [{name: a, request: POST /a}, {name: b, request: POST /b}]
result: .steps.b`)+readDocumentedExample(t, "erp-sign-in.md", "yaml csrf"))
	f.setRoute(csrfFetchRoute, respondWithCSRFToken("1"), respondWithCSRFToken("2"))
	f.setRoute("POST /a", func(http.ResponseWriter, *http.Request) { f.CallTool("run", `{}`) }, respondOK(`{}`)) // another call comes between
	f.setRoute("POST /b", respondOK(`"csrf-token-1"`))
	f.AssertSucceeds("run", `{}`, "[secret]")
	requests := f.assertRequests("GET /record", csrfFetchRoute, "POST /a", "GET /record", csrfFetchRoute, "POST /a", "POST /b", "POST /b")
	for i, expected := range []string{", ", "Fetch, ", "csrf-token-1, session=1", ", session=1", "Fetch, session=1", "csrf-token-2, session=2", "csrf-token-2, session=2", "csrf-token-1, session=1"} {
		f.AssertEqual(getCSRFCredentials(requests[i]), expected)
	}
}

func TestAnExpiredTokenRepeatsOnlyARead(t *testing.T) {
	expired := respondWith(403, "CSRF token validation failed", "X-CSRF-Token", "Required")
	auth := readDocumentedExample(t, "erp-sign-in.md", "yaml csrf")
	writer, reader := startFixture(t, buildToolYAML("write", postStep)+auth), startFixture(t, buildToolYAML("read", postStep)+auth)
	for _, f := range []*fixture{writer, reader} {
		f.setRoute(csrfFetchRoute, respondWithCSRFToken("1"), respondWithCSRFToken("2"))
		f.setRoute("POST /a", expired, respondOK(`{}`))
	}
	writer.AssertFails("run", `{}`, adapters.Unavailable)
	writer.assertRequests(csrfFetchRoute, "POST /a 1")
	reader.AssertSucceeds("run", `{}`)
	reader.AssertEqual(getCSRFCredentials(reader.assertRequests(csrfFetchRoute, "POST /a 1", csrfFetchRoute, "POST /a 1")[3]), "csrf-token-2, session=2")
}

func TestWithoutATokenNothingIsWritten(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep)+readDocumentedExample(t, "erp-sign-in.md", "yaml csrf"))
	for _, reply := range []http.HandlerFunc{respondOK(`{}`), respondWith(404, ""), respondWith(500, ""), dropConnection} {
		f.setRoute(csrfFetchRoute, reply)
		f.AssertFails("run", `{}`, adapters.Unavailable, "no CSRF token")
		for _, request := range f.takeRequests() {
			f.AssertEqual(request.String(), csrfFetchRoute)
		}
	}
}
