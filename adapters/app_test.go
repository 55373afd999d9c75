package adapters_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// startApp runs an app of one read, extra, on an adapter that binds client. keys is the rest of the tool.
func startApp(t *testing.T, keys string) *fixture {
	t.Helper()
	f := startFixture(t, buildToolYAML("read", "\nsteps: [{name: a, request: GET /a}]\nresult: .steps.a")+`
auth: {headers: '{"X-Api-Key": .secrets.api_key}'}
defaults: {query: '{client: 100}'}`)
	path := filepath.Join(t.TempDir(), adapters.AppFile)
	testenv.RequireNoError(t, os.WriteFile(path, []byte(`description: An app.
tools:
  extra:
    description: A tool.
    effect: read
    permission: extra.read`+keys), 0o600))
	app, err := f.ERP.Adapter.LoadApp("extra", path)
	testenv.RequireNoError(t, err)
	maps.Copy(f.ERP.Adapter.Tools, app.Tools)
	return f
}

func TestAppPollCannotReadSecrets(t *testing.T) {
	f := startApp(t, `
    steps:
      - name: a
        request: GET /start
        poll:
          every: 1ms
          within: 2s
          url: '"job?seen=" + (.reply.headers["x-echo"] | length | tostring)'
          until: '.reply.body.key == "[secret]"'
    result: .steps.a`)
	f.setRoute("GET /start", respondWith(202, "", "X-Echo", apiKey))
	f.setRoute("GET /job", respondOK(`{"key":"`+apiKey+`"}`))
	f.AssertSucceeds("extra", `{}`)
	f.assertRequests("GET /start?client=100", "GET /job?seen=8&client=100") // the length of [secret]
}

func TestAnAppsLinksKeepTheDefaultQuery(t *testing.T) {
	f := startApp(t, `
    paging: {style: link, size: 2, max_size: 3, next: '"a?CLIENT=200&n=2"'}
    steps:
      - name: a
        request: GET /a
        poll: {every: 1ms, url: '"job?client=200"'}
    result: '[.steps.a]'`)
	f.setRoute("GET /a", respondOK(`{"id":1}`), respondWith(202, ""))
	f.setRoute("GET /job", respondOK(`{"id":2}`))
	f.AssertEqual(f.CallToolPage("extra", `{}`, *f.AssertSucceeds("extra", `{}`).Next).IDs(), "2")
	f.assertRequests("GET /a?client=100", "GET /a?n=2&client=100", "GET /job?client=100")
}
