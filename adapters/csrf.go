package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/source"
)

var headerNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// csrf is the request that fetches a token before a call's first write.
type csrf struct {
	Place source.Node
	shape
	Header string `yaml:"header"`

	fetch step
}

func (l *loader) loadCSRF(c *csrf) {
	c.Header = cmp.Or(c.Header, "X-CSRF-Token")
	if !headerNamePattern.MatchString(c.Header) {
		c.Place.Key("header").Errorf("header is a name alone, such as X-CSRF-Token")
		return
	}
	c.Place.RequireKey("request", "a read that hands out the token, such as GET /")
	c.fetch = step{Place: c.Place, shape: c.shape, Name: "csrf"}
	if c.Value == nil {
		c.fetch.Value = &expression{Place: c.Place, source: fmt.Sprintf(".reply.headers[%q]", strings.ToLower(c.Header))}
	}
	exprScope := expressionScope{}.withRoots("org")
	l.loadStep(&c.fetch, Read, &exprScope)
	if c.Value == nil { // the header is all that counts: the body is often XML
		succeeded := &expression{Place: c.Place, source: ".reply.status < 300"}
		l.compileExpression(succeeded, jq.Local, exprScope.withRoots("reply"))
		c.fetch.Outcomes = append(c.fetch.Outcomes, rule{When: succeeded, Is: classOK})
	}
}

// isTokenRequired reports the reply with which SAP's servers refuse a missing or expired token.
func (c *csrf) isTokenRequired(incoming reply) bool {
	return c != nil && incoming.status == http.StatusForbidden && strings.EqualFold(incoming.header.Get(c.Header), "required")
}

// csrfState is a session as one call holds it. A token is good only with the cookies that it came with,
// so the call keeps those, whatever other calls put in the session's jar meanwhile.
type csrfState struct {
	credentials *credentials
	token       string
	cookies     map[string]string
}

func (g *csrfState) SetCookies(address *url.URL, cookies []*http.Cookie) {
	g.credentials.jar.SetCookies(address, cookies)
	for _, cookie := range cookies {
		g.cookies[cookie.Name] = cookie.Value
	}
}

func (g *csrfState) Cookies(address *url.URL) []*http.Cookie {
	cookies := g.credentials.jar.Cookies(address)
	for _, cookie := range cookies {
		cookie.Value = cmp.Or(g.cookies[cookie.Name], cookie.Value)
		g.cookies[cookie.Name] = cookie.Value
	}
	return cookies
}

func needsCSRFToken(method string, writes bool) bool {
	return writes || method != http.MethodGet && method != http.MethodHead
}

// prepareCredentials signs in and fetches a token, as far as the step needs them. Each call fetches its own,
// since a write that met an expired one could not be sent again.
func (r *Execution) prepareCredentials(ctx context.Context, s *step) (*credentials, *Failure) {
	csrf := r.erp.Adapter.Auth.CSRF
	credentials, failure := r.getCredentials(ctx)
	if failure != nil || csrf == nil || s == &csrf.fetch || !needsCSRFToken(s.method, s.isWrite()) ||
		r.csrfState.credentials == credentials && r.csrfState.token != "" {
		return credentials, failure
	}
	value, failure := r.executeWithRetry(ctx, &csrf.fetch, r.scope)
	token, _ := value.(string)
	if failure == nil && token == "" {
		failure = &Failure{Cause: errors.New(csrf.Place.String() + ": the reply has no token")}
	}
	switch {
	case failure == nil:
		r.csrfState.token, r.redactor = token, r.redactor.withValues(listSecretEncodings(token)...)
		return r.csrfState.credentials, nil
	case failure.isThrottled:
		return nil, failure
	default:
		return nil, &Failure{Kind: Unavailable, Message: "The ERP gave no CSRF token.", RetryAfter: failure.RetryAfter, Cause: failure.Cause}
	}
}

// applyCSRFToken adds the CSRF header to a request that needs it, and returns the cookies to send with it.
func (r *Execution) applyCSRFToken(s *step, outgoingRequest *request, credentials *credentials) http.CookieJar {
	csrf := r.erp.Adapter.Auth.CSRF
	if csrf == nil {
		return credentials.jar
	}
	if r.csrfState.credentials != credentials {
		r.csrfState = csrfState{credentials: credentials, cookies: map[string]string{}}
	}
	if s == &csrf.fetch {
		outgoingRequest.header.Set(csrf.Header, "Fetch")
	} else if r.csrfState.token != "" && needsCSRFToken(outgoingRequest.method, outgoingRequest.isWrite) {
		outgoingRequest.header.Set(csrf.Header, r.csrfState.token)
	}
	return &r.csrfState
}
