package adapters_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestDryRunSendsNoWriteAndRedactsSecrets(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups: [{name: record, request: GET /record}]
steps:
  - {name: a, request: GET /post, if_match: .etags.record}
  - {name: b, request: POST /b, body: .steps.record}
  - {name: c, request: 'POST /c/{id}', path: '{id: .steps.b}'}
finally: [{name: d, request: POST /d, effect: read}]
result: '{}'`)+readDocumentedExample(t, "erp-sign-in.md", "yaml csrf")+"\n  query: '{pin: .secrets.pin}'", func(s *adapters.Settings) { s.Secrets["pin"] = "p1n" })
	f.setRoute(csrfFetchRoute, respondOK("", "X-CSRF-Token", "t0k", "Set-Cookie", "session=c00k; Path=/"))
	f.setRoute("GET /record", respondOK(`"`+apiKey+`"`, "ETag", `"v1"`))
	dryRun, failure := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{Org: f.Org}).DryRun(t.Context())
	f.assertRequests("GET /record?pin=p1n", csrfFetchRoute+"?pin=p1n")
	text := strings.ReplaceAll(strings.Join(dryRun.Requests, "\n"), f.server.URL+"/api", "")
	f.AssertContains(text, "# csrf: sent", "# a: not sent\nGET /post?pin=[secret]", `If-Match: "v1"`, "Authorization: [secret]", "Cookie: [secret]",
		"X-Csrf-Token: [secret]\n\n\"[secret]\"", "earlier steps answer\nPOST /c/{id}", "# d: not sent")
	f.assertNotContains(&adapters.Failure{Message: text}, apiKey, "p1n", "t0k", "c00k")
	if failure != nil {
		t.Errorf("%+v", failure)
	}
}
