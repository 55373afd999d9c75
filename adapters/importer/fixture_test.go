package importer_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func readTestFile(t testing.TB, path string) string {
	t.Helper()
	text, err := importer.ReadDescription(t.Context(), path, nil)
	testenv.RequireNoError(t, err)
	return text
}

func mustImport(t testing.TB, description string, options importer.Options) *importer.Result {
	t.Helper()
	result, err := importer.Import(description, options)
	testenv.RequireNoError(t, err)
	return result
}

func listToolNames(result *importer.Result) string {
	return strings.Join(slices.Sorted(maps.Keys(result.Adapter.Tools)), " ")
}

// fixture runs an imported adapter against a server that notes what it gets.
type fixture struct {
	*rig.Rig
	*importer.Result
	url string

	mutex    sync.Mutex
	requests []request
	handler  http.HandlerFunc
}

type request struct {
	*http.Request
	body string
}

// line is the request with its query decoded.
func (r request) line() string {
	query, _ := url.QueryUnescape(r.URL.RawQuery)
	return strings.TrimSpace(r.Method + " " + strings.TrimSuffix(r.URL.Path+"?"+query, "?") + " " + r.body)
}

// startFixture gives each secret its own name as its value, and each variable 7.
func startFixture(t *testing.T, description string, options importer.Options) *fixture {
	t.Helper()
	f := &fixture{Result: mustImport(t, description, options)}
	f.setResponse(`{}`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.requests = append(f.requests, request{r, string(body)})
		f.handler(w, r)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	secrets := map[string]string{}
	for _, name := range f.Adapter.Secrets {
		secrets[name] = name
	}
	f.Rig = rig.New(t, f.Adapter, adapters.Settings{URL: f.url, Secrets: secrets})
	for _, name := range f.Adapter.Vars {
		f.Org.Vars[name] = 7
	}
	return f
}

func (f *fixture) reconnect(settings adapters.Settings) {
	org := f.Org
	f.Rig = rig.New(f.T, f.Adapter, settings)
	f.Org = org
}

func (f *fixture) setHandler(handler http.HandlerFunc) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.handler = handler
}

// setResponse takes the headers in pairs.
func (f *fixture) setResponse(body string, headers ...string) {
	f.setHandler(func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		_, _ = io.WriteString(w, body)
	})
}

func (f *fixture) takeRequests() (requests []request) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	requests, f.requests = f.requests, nil
	return requests
}

// assertSends makes a call, and returns its last request, whose line must be this one if it is given.
func (f *fixture) assertSends(tool, arguments string, line ...string) request {
	f.Helper()
	f.takeRequests()
	f.AssertSucceeds(tool, arguments)
	requests := f.takeRequests()
	last := requests[len(requests)-1]
	for _, expected := range line {
		f.AssertEqual(last.line(), expected)
	}
	return last
}

func (f *fixture) assertRejects(tool, arguments, reason string) {
	f.Helper()
	if _, err := f.ValidateArguments(tool, arguments); err == nil || !strings.Contains(err.Error(), reason) {
		f.Errorf("%s %s: got %v, want %s", tool, arguments, err, reason)
	}
}
