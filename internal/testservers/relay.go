package testservers

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// A Fault handles one request in the relay's place. Calling upstream passes the request on.
type Fault func(w http.ResponseWriter, r *http.Request, upstream http.Handler)

// DropResponse lets the server do the work, then drops the connection.
func DropResponse(_ http.ResponseWriter, r *http.Request, upstream http.Handler) {
	upstream.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// DropRequest drops the connection before the server hears of the request.
func DropRequest(http.ResponseWriter, *http.Request, http.Handler) {
	panic(http.ErrAbortHandler)
}

// Replace changes the request on its way, so that the server gives an answer that the client does not ask for.
func Replace(from, to string) Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		body, _ := io.ReadAll(r.Body) // the relay holds it in memory
		body = bytes.Replace(body, []byte(from), []byte(to), 1)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		upstream.ServeHTTP(w, r)
	}
}

// Relay stands between a client and a server, counts the methods that are called, and injects faults.
type Relay struct {
	URL string

	mu     sync.Mutex
	calls  map[string]int
	faults map[string][]Fault
}

// StartRelay runs a Relay to upstreamURL until the test ends. parseMethod returns the RPC method that a request calls.
func StartRelay(t testing.TB, upstreamURL string, parseMethod func(path string, body []byte) (string, error)) *Relay {
	t.Helper()
	target, err := url.Parse(upstreamURL)
	testenv.RequireNoError(t, err)
	upstream := httputil.NewSingleHostReverseProxy(target)
	relay := &Relay{calls: map[string]int{}, faults: map[string][]Fault{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, readErr := io.ReadAll(r.Body)
		method, parseErr := parseMethod(r.URL.Path, body)
		if readErr != nil || parseErr != nil {
			http.Error(w, "not an RPC request", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if fault := relay.dequeueFault(method); fault != nil {
			fault(w, r, upstream)
			return
		}
		upstream.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	relay.URL = server.URL
	return relay
}

// QueueFaults gives each of the next calls of a method its fault. A nil fault lets that call through.
func (r *Relay) QueueFaults(method string, faults ...Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[method] = faults
}

// Calls says how often a method has been called.
func (r *Relay) Calls(method string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[method]
}

// Requests says how many requests have come, for any method.
func (r *Relay) Requests() (total int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, calls := range r.calls {
		total += calls
	}
	return total
}

func (r *Relay) dequeueFault(method string) Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[method]++
	queue := r.faults[method]
	if len(queue) == 0 {
		return nil
	}
	r.faults[method] = queue[1:]
	return queue[0]
}
