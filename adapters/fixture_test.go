package adapters_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const apiKey = "key-0f-the-ERP"

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still set another
	_ = flag.Set("rapid.checks", "500")
	m.Run()
}

// fixture is an adapter in front of an ERP, at the path /api, that answers as the test says.
type fixture struct {
	*rig.Rig
	server   *httptest.Server
	settings adapters.Settings

	mutex    sync.Mutex
	routes   map[string][]http.HandlerFunc
	requests []recordedRequest
}

// recordedRequest is a request as the ERP got it.
type recordedRequest struct {
	*http.Request
	body string
}

func (s recordedRequest) String() string {
	return strings.TrimSpace(s.Method + " " + strings.TrimPrefix(s.RequestURI, "/api") + " " + s.body)
}

// buildToolYAML is an adapter of one tool, run, with a few arguments. keys is the rest of the tool, from the adapter's line 4.
func buildToolYAML(effect, keys string) string {
	return "name: test\ntools:\n  run:" + strings.ReplaceAll(keys, "\n", "\n    ") + `
    description: A tool.
    permission: test.run
    effect: ` + effect + `
    input: {properties: {id: {type: string}, text: {type: string}, amount: {type: string, format: decimal}, count: {type: integer}, list: {type: array}}}
`
}

func startFixture(t *testing.T, text string, settings ...func(*adapters.Settings)) *fixture {
	t.Helper()
	adapter, err := adapters.Parse("test.yaml", text)
	testenv.RequireNoError(t, err)
	f := &fixture{routes: map[string][]http.HandlerFunc{}}
	f.server = httptest.NewServer(f)
	t.Cleanup(f.server.Close)
	combined := adapters.Settings{URL: f.server.URL + "/api/", Secrets: map[string]string{"api_key": apiKey, "user": "countersign"}}
	combined.ReadAttempts, combined.BreakerFailures = 1, 1000 // most tests look at one reply
	for _, change := range settings {
		change(&combined)
	}
	f.Rig, f.settings = rig.New(t, adapter, combined), combined
	return f
}

// reload replaces the ERP, as the proxy does when its files change.
func (f *fixture) reload(settings ...func(*adapters.Settings)) {
	for _, change := range settings {
		change(&f.settings)
	}
	next := rig.New(f.T, f.ERP.Adapter, f.settings).ERP
	next.InheritState(f.ERP)
	f.ERP = next
}

// readDocumentedExample is the block of a page whose opening fence has this text.
func readDocumentedExample(t *testing.T, page, fence string) string {
	t.Helper()
	return regexp.MustCompile("(?s)```" + fence + "\n(.*?)\n```").FindStringSubmatch(readFile(t, "../docs/"+page))[1]
}

// setRoute gives the answers to a method and path, in turn. The last one stays. Other requests get {}.
func (f *fixture) setRoute(route string, handlers ...http.HandlerFunc) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.routes[route] = handlers
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	route, httpResult := r.Method+" "+strings.TrimPrefix(r.URL.Path, "/api"), respondOK(`{}`)
	f.mutex.Lock()
	f.requests = append(f.requests, recordedRequest{r, string(body)})
	if handlers := f.routes[route]; handlers != nil {
		httpResult, f.routes[route] = handlers[0], handlers[min(1, len(handlers)-1):]
	}
	f.mutex.Unlock()
	httpResult(w, r)
}

// takeRequests returns the requests since it was last called.
func (f *fixture) takeRequests() (requests []recordedRequest) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	requests, f.requests = f.requests, nil
	return requests
}

// assertRequests checks the requests that take returns.
func (f *fixture) assertRequests(expected ...string) []recordedRequest {
	f.Helper()
	requests := f.takeRequests()
	if !slices.EqualFunc(requests, expected, func(s recordedRequest, line string) bool { return s.String() == line }) {
		f.Fatalf("the ERP got %q\nwant        %q", requests, expected)
	}
	return requests
}

// assertNotContains checks that neither the model nor the log learns any of the parts from a failure.
func (f *fixture) assertNotContains(failure *adapters.Failure, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(failure.Message, failure.Cause); strings.Contains(text, part) {
			f.Errorf("%q holds %q", text, part)
		}
	}
}

// respondWith is JSON, unless the pairs of header names and values say otherwise.
func respondWith(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func respondOK(body string, header ...string) http.HandlerFunc {
	return respondWith(http.StatusOK, body, header...)
}

// dropConnection breaks the connection once the request is in.
func dropConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func blockUntilCancelled(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
