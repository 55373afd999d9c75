package e2e

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/oauth2"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const (
	password = "a long enough password"
	callback = "http://localhost:51000/callback"
)

// browserSession is a browser without a screen: it keeps cookies, and follows redirects within the proxy.
type browserSession struct {
	*testServer
	email  string
	client *http.Client
}

// page is where a visitor has got to.
type page struct {
	status   int
	header   http.Header
	body     string
	url      *url.URL
	location *url.URL // where the proxy sent the browser away to
}

func (s *testServer) baseURL() string { return "http://" + s.host() }

func (s *testServer) newAnonymousSession() *browserSession {
	jar, _ := cookiejar.New(nil)
	return &browserSession{testServer: s, client: &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Host != s.host() {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
}

// createInvitation is the path of the link that the command prints.
func (s *testServer) createInvitation(email string, flags ...string) string {
	s.t.Helper()
	link, err := url.Parse(strings.TrimSpace(s.mustRunCommand(append([]string{"person", "invite", email}, flags...)...)))
	testenv.RequireNoError(s.t, err)
	return link.RequestURI()
}

// createUser invites someone into an organisation, and leaves them signed in.
func (s *testServer) createUser(email, org, role string) *browserSession {
	s.t.Helper()
	v := s.newAnonymousSession()
	v.email = email
	invited := v.get(s.createInvitation(email, "--org", org, "--role", role))
	assertContains(s.t, v.submit(invited, "/invitation", "password", password, "again", password).body, "Sign out")
	return v
}

// do makes a request to a path of the proxy, with headers in pairs.
func (v *browserSession) do(method, path, body string, headers ...string) page {
	v.t.Helper()
	request, err := http.NewRequest(method, v.baseURL()+path, strings.NewReader(body))
	testenv.RequireNoError(v.t, err)
	headers = append([]string{"Content-Type", "application/x-www-form-urlencoded"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	testenv.RequireNoError(v.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.RequireNoError(v.t, err)
	location, _ := response.Location()
	return page{response.StatusCode, response.Header, string(text), response.Request.URL, location}
}

func (v *browserSession) get(path string) page { v.t.Helper(); return v.do(http.MethodGet, path, "") }

var hiddenField = regexp.MustCompile(`<input type="hidden" name="([^"]+)" value="([^"]*)">`)

func buildFormValues(namesAndValues ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(namesAndValues); i += 2 {
		values.Add(namesAndValues[i], namesAndValues[i+1])
	}
	return values
}

// form is a page's hidden fields, with more in pairs.
func (p page) form(fields ...string) string {
	values := buildFormValues(fields...)
	for _, hidden := range hiddenField.FindAllStringSubmatch(p.body, -1) {
		if !values.Has(hidden[1]) {
			values.Set(hidden[1], html.UnescapeString(hidden[2]))
		}
	}
	return values.Encode()
}

func (v *browserSession) submit(from page, action string, fields ...string) page {
	v.t.Helper()
	return v.do(http.MethodPost, action, from.form(fields...))
}

// oauthTestClient is an OAuth client.
type oauthTestClient struct {
	*browserSession // without cookies
	id              string
	verifier        string
}

// tokens is the token endpoint's answer.
type tokens struct {
	status       int
	Access       string `json:"access_token"`
	Refresh      string `json:"refresh_token"`
	Scope, Error string
}

func (s *testServer) newOAuthClient(id string) *oauthTestClient {
	return &oauthTestClient{browserSession: s.newAnonymousSession(), id: id, verifier: oauth2.GenerateVerifier()}
}

// register registers a public client, with no port on its redirect URI.
func (s *testServer) register(name string) *oauthTestClient {
	s.t.Helper()
	metadata, _ := json.Marshal(map[string]any{"client_name": name, "redirect_uris": []string{"http://localhost/callback"}, "token_endpoint_auth_method": "none"})
	var registered struct {
		ID string `json:"client_id"`
	}
	testenv.RequireNoError(s.t, json.Unmarshal([]byte(s.newAnonymousSession().do(http.MethodPost, "/oauth/register", string(metadata)).body), &registered))
	return s.newOAuthClient(registered.ID)
}

func withDefaults(provided url.Values, defaults ...string) string {
	for name, values := range buildFormValues(defaults...) {
		if !provided.Has(name) {
			provided[name] = values
		}
	}
	return provided.Encode()
}

// authorization is the path of a good request, but for the changes, in pairs.
func (p *oauthTestClient) authorization(changes ...string) string {
	return "/oauth/authorize?" + withDefaults(buildFormValues(changes...), "response_type", "code", "client_id", p.id, "redirect_uri", callback, "state", "a state&=",
		"code_challenge", oauth2.S256ChallengeFromVerifier(p.verifier), "code_challenge_method", "S256", "resource", p.url())
}

// consent allows the program into an organisation, or "*", with these scopes or else all, and returns the code.
func (v *browserSession) consent(p *oauthTestClient, org string, scopes ...string) string {
	v.t.Helper()
	if scopes == nil {
		scopes = []string{"erp.read", "erp.write", "erp.send"}
	}
	fields := []string{"answer", "allow", "org", org}
	for _, scope := range scopes {
		fields = append(fields, "scope", scope)
	}
	answered := v.submit(v.get(p.authorization()), "/consent", fields...)
	if answered.location == nil {
		v.t.Fatalf("consent was not given: %s", answered.body)
	}
	return answered.location.Query().Get("code")
}

func (p *oauthTestClient) token(provided url.Values, defaults ...string) tokens {
	p.t.Helper()
	answer := p.do(http.MethodPost, "/oauth/token", withDefaults(provided, append(defaults, "client_id", p.id, "resource", p.url())...))
	actual := tokens{status: answer.status}
	testenv.RequireNoError(p.t, json.Unmarshal([]byte(answer.body), &actual))
	assertEqual(p.t, "caching", answer.header.Get("Cache-Control"), "no-store")
	return actual
}

func (p *oauthTestClient) exchange(code string, changes ...string) tokens {
	p.t.Helper()
	return p.token(buildFormValues(changes...), "grant_type", "authorization_code", "code", code, "redirect_uri", callback, "code_verifier", p.verifier)
}

func (p *oauthTestClient) refresh(token string, changes ...string) tokens {
	p.t.Helper()
	return p.token(buildFormValues(changes...), "grant_type", "refresh_token", "refresh_token", token)
}

// newBearerAgent is an agent that holds a token.
func (s *testServer) newBearerAgent(token string) *agent {
	a := &agent{testServer: s, key: token}
	a.reconnect()
	return a
}

// connect takes a new program through the whole flow.
func (v *browserSession) connect(org string, scopes ...string) *agent {
	v.t.Helper()
	p := v.register("Test agent")
	return v.newBearerAgent(p.exchange(v.consent(p, org, scopes...)).Access)
}

// status is the HTTP status that the agent's credential gets.
func (a *agent) status() int { a.t.Helper(); return a.post(listBody).status }
