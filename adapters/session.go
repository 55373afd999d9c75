package adapters

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// session is one account's standing with the ERP, in one organisation.
type session struct {
	mutex   sync.Mutex
	current *credentials
	secrets map[string]any
	person  string        // empty for the shared account
	lockout *lockoutGuard // nil if the adapter has no secrets
}

// credentials are what a session adds to each request. They do not change once ready is closed.
type credentials struct {
	ready   chan struct{}
	failure *Failure // of the login

	header    http.Header
	query     string
	jar       http.CookieJar
	redactor  secrets
	createdAt time.Time
	refreshAt time.Time // zero if the ERP has not said when they expire
}

// getSession is keyed by the variables too, since a login may bind the company that they name.
func (e *ERP) getSession(org Org, login *Login) *session {
	key := [3]string{org.ID, jsonvalue.Text(org.Vars)}
	if login != nil {
		key[2] = login.Person
	}
	secrets := e.getSecrets(login)
	cached, ok := e.sessions.Load(key)
	if !ok {
		cached, _ = e.sessions.LoadOrStore(key, e.newSession(org, key[2], secrets))
	}
	if login != nil && !maps.Equal(cached.(*session).secrets, secrets) { // the person has linked another
		cached = e.newSession(org, key[2], secrets)
		e.sessions.Store(key, cached)
	}
	return cached.(*session)
}

func (e *ERP) newSession(org Org, person string, secrets map[string]any) *session {
	return &session{secrets: secrets, person: person, lockout: e.getLockoutGuard(org, person, secrets)}
}

// getCredentials signs in if need be. Calls that arrive meanwhile share that login and its fate,
// so it does not end with the call that began it.
func (r *Execution) getCredentials(ctx context.Context) (*credentials, *Failure) {
	r.session.mutex.Lock()
	current := r.session.current
	if current == nil || current.isExpired(r.erp.Adapter.Auth.MaxAge) {
		current = &credentials{ready: make(chan struct{}), header: http.Header{}, createdAt: time.Now()}
		r.session.current = current
		// A login belongs to no tool: an app's would have the session taken out of the reply.
		login := &Execution{erp: r.erp, session: r.session, tool: &Tool{}, call: Call{Org: r.call.Org}, writtenSteps: slices.Clone(r.writtenSteps)}
		login.scope = map[string]any{"org": r.scope["org"], "secrets": r.session.secrets}
		go func() {
			defer close(current.ready)
			current.failure = login.signInUnlessRejected(context.WithoutCancel(ctx), current)
		}()
	}
	r.session.mutex.Unlock()

	select {
	case <-ctx.Done():
		return nil, r.erp.classifyTransportError(ctx.Err())
	case <-current.ready:
	}
	if current.failure != nil {
		return nil, new(*current.failure) // each call may change its own
	}
	r.redactor = current.redactor.withValues(r.redactor...)
	return current, nil
}

func (c *credentials) isExpired(maxAge time.Duration) bool {
	select {
	case <-c.ready:
		return c.failure != nil || maxAge > 0 && time.Since(c.createdAt) > maxAge || !c.refreshAt.IsZero() && time.Now().After(c.refreshAt)
	default:
		return false
	}
}

// invalidateCredentials drops credentials that the ERP has refused, unless another call has already replaced them.
func (s *session) invalidateCredentials(rejected *credentials) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.current == rejected {
		s.current = nil
	}
}

func newLoginFailure(cause error) *Failure {
	if cause == nil {
		return nil
	}
	return &Failure{Kind: Unavailable, Message: "The proxy could not sign in to the ERP.", Cause: cause}
}

func (r *Execution) signIn(ctx context.Context, newCredentials *credentials) *Failure {
	auth, scope := &r.erp.Adapter.Auth, r.scope
	if auth.Cookies {
		newCredentials.jar, _ = cookiejar.New(nil)
	}
	if auth.Login != nil {
		value, failure := r.executeAttempt(ctx, auth.Login, scope, newCredentials)
		if failure == nil {
			failure = r.checkConditions(ctx, auth.Login, extendScope(scope, "steps", map[string]any{"login": value}))
		}
		if failure != nil && failure.isThrottled {
			return failure
		}
		if failure != nil {
			return newLoginFailure(r.markLoginRejection(failure))
		}
		scope["session"] = value
	}
	if auth.OAuth != nil {
		token, err := r.fetchToken(ctx, auth.OAuth)
		if err != nil {
			return newLoginFailure(err)
		}
		scope["session"], newCredentials.refreshAt = token.AccessToken, getRefreshTime(token)
		newCredentials.header.Set("Authorization", "Bearer "+token.AccessToken)
	}
	return newLoginFailure(r.populateCredentials(ctx, newCredentials))
}

// populateCredentials works out what each request of a session carries, and what must be hidden if the ERP echoes it.
func (r *Execution) populateCredentials(ctx context.Context, newCredentials *credentials) error {
	auth, scope := &r.erp.Adapter.Auth, r.scope
	headers, errHeaders := evalObject(ctx, scope, auth.Headers)
	query, errQuery := evalObject(ctx, scope, auth.Query)
	basic, errBasic := evalObject(ctx, scope, auth.Basic)
	newCredentials.query = encodeQuery(query)
	var token string
	if len(basic) > 0 {
		token = base64.StdEncoding.EncodeToString([]byte(jsonvalue.Text(basic["user"]) + ":" + jsonvalue.Text(basic["password"])))
		newCredentials.header.Set("Authorization", "Basic "+token)
	}
	err := errors.Join(errHeaders, errQuery, errBasic, setHeaders(newCredentials.header, headers))
	authorization := newCredentials.header.Get("Authorization")
	newCredentials.redactor = r.redactor
	values := []any{token, authorization[strings.IndexByte(authorization, ' ')+1:], r.session.secrets, scope["session"]}
	jsonvalue.Walk(values, func(_ []string, value any) {
		if text, ok := value.(string); ok && text != r.session.secrets["user"] && len(text) >= minRedactedSecretLength {
			newCredentials.redactor = newCredentials.redactor.withValues(listSecretEncodings(text)...)
		}
	})
	return err
}

func (c *credentials) addTo(outgoingRequest *request) {
	local := outgoingRequest.header.Get("Cookie")
	maps.Copy(outgoingRequest.header, c.header)
	if local != "" && c.header.Get("Cookie") != "" {
		outgoingRequest.header.Set("Cookie", c.header.Get("Cookie")+"; "+local)
	}
	if !strings.Contains(outgoingRequest.url.RawQuery, c.query) { // a link to the next page may have it already
		addQuery(outgoingRequest.url, c.query)
	}
}
