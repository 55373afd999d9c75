// Package sample_test runs the shipped adapter against the sample ERP, over HTTP.
package sample_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// fixture is a fresh sample ERP with the adapter in front of it.
type fixture struct {
	*rig.Rig
	sample  *sampleerp.ERP
	handler atomic.Pointer[http.ServeMux]
}

func startFixture(t *testing.T) *fixture {
	t.Helper()
	r := &fixture{sample: sampleerp.New()}
	r.restoreRoutes()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.handler.Load().ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	adapter, err := adapters.Load("sample")
	testenv.RequireNoError(t, err)
	r.Rig = rig.New(t, adapter, adapters.Settings{URL: server.URL, Secrets: map[string]string{"api_key": sampleerp.APIKey}})
	return r
}

// overrideRoute hands the requests that match a ServeMux pattern to another handler, until the next divert or mend.
func (r *fixture) overrideRoute(pattern string, handler http.HandlerFunc) {
	mux := http.NewServeMux()
	mux.Handle("/", r.sample)
	mux.Handle(pattern, handler)
	r.handler.Store(mux)
}

func (r *fixture) restoreRoutes() { r.overrideRoute("GET /", r.sample.ServeHTTP) }

// dropRequest breaks the connection before the ERP acts, and loseReply after.
func dropRequest(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func (r *fixture) dropResponse(_ http.ResponseWriter, request *http.Request) {
	r.sample.ServeHTTP(httptest.NewRecorder(), request)
	panic(http.ErrAbortHandler)
}
