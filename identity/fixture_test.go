package identity

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/ratelimit"
)

const (
	base     = "https://proxy.example"
	site     = "https://example.com" // the name on httptest's certificate
	callback = "http://localhost:51000/callback"
	// publicAddress is only ever given to the fake dialer.
	publicAddress = "11.22.33.44"
)

var verifier = oauth2.GenerateVerifier()

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // op logs every refusal there
	m.Run()
}

// fixture is a Service on a real ledger, with one person.
type fixture struct {
	*Service
	t        *testing.T
	settings *config.Config
	routes   *http.ServeMux
	person   ledger.Person
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{t: t, routes: http.NewServeMux()}
	var err error
	r.settings, err = config.LoadForLinks(testenv.WriteFile(t, t.TempDir(), "countersign.yaml", "public_url: "+base+"\norgs: {acme: {erp: books}}\n"))
	testenv.RequireNoError(t, err)
	r.settings.OAuth.Clients = map[string]config.Client{"ours": {RedirectURIs: []string{callback}}}
	store, err := ledger.Open(t.Context(), r.settings.DataDir, "")
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	r.Service, err = New(store, &ratelimit.Limiter{}, func() *config.Config { return r.settings }, zap.NewNop())
	testenv.RequireNoError(t, err)
	r.publicClient = (&fakeNetwork{}).client()
	r.RegisterRoutes(r.routes)
	r.person, _, err = Invite(store, "test", "clerk@example.com", "")
	testenv.RequireNoError(t, err)
	return r
}

// fakeNetwork resolves from a table, and leads every dial to one local server. No packet leaves.
type fakeNetwork struct {
	mutex   sync.Mutex
	names   map[string][]string
	server  *httptest.Server
	dialled []string
	pages   map[string]http.HandlerFunc
	hits    map[string]int
}

func newFakeNetwork(t *testing.T) *fakeNetwork {
	n := &fakeNetwork{names: map[string][]string{"example.com": {publicAddress}}, pages: map[string]http.HandlerFunc{}, hits: map[string]int{}}
	n.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.mutex.Lock()
		page := n.pages[r.URL.Path]
		n.hits[r.URL.Path]++
		n.mutex.Unlock()
		if page == nil {
			page = http.NotFound
		}
		page(w, r)
	}))
	t.Cleanup(n.server.Close)
	return n
}

func (n *fakeNetwork) resolve(_ context.Context, _, host string) (addresses []netip.Addr, err error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal}, nil
	}
	for _, address := range n.names[host] {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	if addresses == nil {
		err = &net.DNSError{Err: "no such host", Name: host}
	}
	return addresses, err
}

func (n *fakeNetwork) dial(_ context.Context, network, address string) (net.Conn, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.dialled = append(n.dialled, address)
	if n.server == nil {
		return nil, net.ErrClosed
	}
	return net.Dial(network, n.server.Listener.Addr().String())
}

func (n *fakeNetwork) client() *http.Client {
	client := newPublicOnlyClient(n.resolve, n.dial)
	if n.server != nil {
		client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: n.server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	}
	return client
}

// serve returns the page's address.
func (n *fakeNetwork) serve(path string, page http.HandlerFunc) string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.pages[path] = page
	return site + path
}

func (n *fakeNetwork) getHitCount(path string) int {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.hits[path]
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// newDocument has Claude Code's redirect URIs, and more fields if given.
func newDocument(path, more string) string {
	return `{"client_id":"` + site + path + `","client_name":"Agent","redirect_uris":["http://localhost/callback","http://127.0.0.1/callback"]` + more + `}`
}

// publish returns the client's id.
func (n *fakeNetwork) publish(path, more string) string {
	return n.serve(path, text(newDocument(path, more)))
}

func (r *fixture) online() *fakeNetwork {
	n := newFakeNetwork(r.t)
	r.publicClient = n.client()
	return n
}

// testResponse is what an endpoint says.
type testResponse struct {
	status      int
	location    string
	Error       string
	Description string `json:"error_description"`
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ClientID    string `json:"client_id"`
}

func (r *fixture) request(method, target, body string) testResponse {
	request, response := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.routes.ServeHTTP(response, request)
	actual := testResponse{status: response.Code, location: response.Header().Get("Location")}
	_ = json.Unmarshal(response.Body.Bytes(), &actual) // a redirect has no JSON
	return actual
}

func pairs(namesAndValues ...string) string {
	values := url.Values{}
	for i := 0; i < len(namesAndValues); i += 2 {
		values.Set(namesAndValues[i], namesAndValues[i+1])
	}
	return values.Encode()
}

func (r *fixture) authorize(client, redirect string) testResponse {
	return r.request(http.MethodGet, authorizePath+"?"+pairs("response_type", "code", "client_id", client, "redirect_uri", redirect,
		"code_challenge", oauth2.S256ChallengeFromVerifier(verifier), "code_challenge_method", "S256"), "")
}

func (r *fixture) consent(client, redirect string) Consent {
	r.t.Helper()
	actual := r.authorize(client, redirect)
	consent, err := r.OpenConsent(strings.TrimPrefix(actual.location, base+"/consent?request="))
	if err != nil {
		r.t.Fatalf("%s did not reach consent: %+v", client, actual)
	}
	return consent
}

func (r *fixture) code(client string) string {
	r.t.Helper()
	address, err := r.Grant(r.consent(client, callback), r.person, "acme", Scopes)
	testenv.RequireNoError(r.t, err)
	back, err := url.Parse(address)
	testenv.RequireNoError(r.t, err)
	return back.Query().Get("code")
}

func (r *fixture) exchange(client, code string, more ...string) testResponse {
	return r.request(http.MethodPost, tokenPath, pairs(append([]string{
		"grant_type", "authorization_code", "client_id", client, "code", code, "redirect_uri", callback, "code_verifier", verifier,
	}, more...)...))
}

func (r *fixture) connect(client string, more ...string) testResponse {
	r.t.Helper()
	return r.exchange(client, r.code(client), more...)
}

func (r *fixture) renew(client, token string) testResponse {
	return r.request(http.MethodPost, tokenPath, pairs("grant_type", "refresh_token", "client_id", client, "refresh_token", token))
}

func (r *fixture) isTokenAccepted(access string) bool {
	_, err := r.Authenticate(r.t.Context(), r.settings, "Bearer "+access)
	return err == nil
}

func assertEqual[T comparable](t *testing.T, what string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %v, want %v", what, actual, expected)
	}
}
