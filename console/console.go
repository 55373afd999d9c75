// Package console is the pages that people use: signing in, consent, approvals, their own account and administration.
// They are rendered here, and load nothing from elsewhere.
package console

import (
	"context"
	"crypto/subtle"
	"embed"
	"errors"
	"net/http"
	"net/url"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
	"github.com/countersign-mcp/countersign/workbench"
)

const maxFormBytes = 64 << 10

//go:embed static
var static embed.FS

// Proxy is the running server that the pages belong to.
type Proxy interface {
	Snapshot() *snapshot.Snapshot
	Ledger() *ledger.Ledger
	Identity() *identity.Service
	RunApproval(ctx context.Context, id string)
	ResolveCall(ctx context.Context, resolution ledger.Resolution) error
	DescribePendingReload() string
	DescribePolicyMismatch() string
}

type console struct {
	proxy     Proxy
	ledger    *ledger.Ledger
	identity  *identity.Service
	revisions *workbench.Revisions
	log       *zap.Logger
}

// pageRequest is one request for a page.
type pageRequest struct {
	*console
	w        http.ResponseWriter
	r        *http.Request
	snapshot *snapshot.Snapshot
	session  identity.Session // zero on a public page
	org      orgContext       // zero outside an organisation's pages
}

// A page answers, or returns the error that the person is shown.
type pageHandler func(*pageRequest) error

// New serves the pages.
func New(proxy Proxy, log *zap.Logger) http.Handler {
	c := &console{proxy: proxy, ledger: proxy.Ledger(), identity: proxy.Identity(), revisions: workbench.NewRevisions(proxy.Ledger()), log: log}
	mux := http.NewServeMux()
	for pattern, serve := range map[string]pageHandler{
		"/":                                (*pageRequest).handleNotFound,
		"GET /signin":                      (*pageRequest).showSignIn,
		"POST /signin":                     (*pageRequest).signIn,
		"GET /signin/provider":             (*pageRequest).beginProviderSignIn,
		"GET " + identity.ProviderCallback: (*pageRequest).finishProviderSignIn,
		"GET /invitation":                  (*pageRequest).showInvitation,
		"POST /invitation":                 (*pageRequest).acceptInvitation,

		"POST /signout":                         requireSession((*pageRequest).signOut),
		"GET /consent":                          requireSession((*pageRequest).showConsent),
		"POST /consent":                         requireSession((*pageRequest).submitConsent),
		"GET /approvals":                        requireSession((*pageRequest).showInbox),
		"GET /approvals/{id}":                   requireSession((*pageRequest).showApproval),
		"POST /approvals/{id}":                  requireSession((*pageRequest).submitApprovalDecision),
		"GET /{$}":                              requireSession((*pageRequest).showAccount),
		"POST /account/connections/{id}/revoke": requireSession((*pageRequest).revokeConnection),
		"GET /account/erp/{erp}":                requireSession((*pageRequest).showERPLogin),
		"POST /account/erp/{erp}":               requireSession((*pageRequest).linkERPLogin),
		"GET /connect":                          requireSession((*pageRequest).showConnect),

		"GET /orgs/{org}":                         requireOrgPermission((*pageRequest).redirectToFirstSection),
		"GET /orgs/{org}/calls/{id}":              requireOrgPermission((*pageRequest).showCall, readActivity),
		"GET /orgs/{org}/unsettled/{id}":          requireOrgPermission((*pageRequest).showUnsettledCall, resolveCalls),
		"POST /orgs/{org}/unsettled/{id}":         requireOrgPermission((*pageRequest).settleCall, resolveCalls),
		"POST /orgs/{org}/credits":                requireOrgPermission((*pageRequest).changeCredits, manageCredits),
		"POST /orgs/{org}/people":                 requireOrgPermission((*pageRequest).invitePerson, managePeople),
		"GET /orgs/{org}/people/{id}":             requireOrgPermission((*pageRequest).showPerson, managePeople),
		"POST /orgs/{org}/people/{id}":            requireOrgPermission((*pageRequest).changePerson, managePeople),
		"POST /orgs/{org}/people/{id}/invitation": requireOrgPermission((*pageRequest).reissueInvitation, managePeople),
		"POST /orgs/{org}/keys":                   requireOrgPermission((*pageRequest).createKey, manageKeys),
		"POST /orgs/{org}/keys/{id}/revoke":       requireOrgPermission((*pageRequest).revokeKey, manageKeys),
		"POST /orgs/{org}/apps/{app}":             requireOrgPermission((*pageRequest).setApp, manageOrg),
		"POST /orgs/{org}/switches":               requireOrgPermission((*pageRequest).saveOrgSettings, manageOrg),
	} {
		mux.Handle(pattern, c.newHandler(serve))
	}
	for _, s := range listSections() {
		mux.Handle("GET /orgs/{org}/"+s.name, c.newHandler(requireOrgPermission(s.handler, s.permissions...)))
	}
	mux.Handle("GET /static/", http.FileServerFS(static))
	csrfProtection := http.NewCrossOriginProtection()
	csrfProtection.SetDenyHandler(c.newHandler(func(*pageRequest) error { return errCSRF }))
	return withSecurityHeaders(csrfProtection.Handler(mux))
}

func withSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		// No form-action: browsers apply it to the redirect that takes a consent back to its client.
		header.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'")
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		next.ServeHTTP(w, r)
	})
}

func (c *console) newHandler(serve pageHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &pageRequest{console: c, w: w, r: r, snapshot: c.proxy.Snapshot()}
		var err error = httpError{http.StatusBadRequest, "This form is too large, or is damaged."}
		if c.identity.BaseURL() == "" {
			err = httpError{http.StatusNotFound, "People cannot sign in here until the administrator sets public_url."}
		} else if r.ParseForm() == nil {
			err = serve(v)
		}
		if err != nil {
			v.renderError(err)
		}
	})
}

// requireSession asks for a person's session. A bearer token or a key is never one.
func requireSession(serve pageHandler) pageHandler {
	return func(v *pageRequest) (err error) {
		v.session, err = v.identity.GetSession(v.r.Context(), v.getCookie(sessionCookie))
		switch {
		case errors.Is(err, identity.ErrUnauthenticated):
			v.session = identity.Session{}
			return v.redirectToSignIn(url.Values{})
		case err != nil:
			return err
		case v.r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(v.getFormValue("form_token")), []byte(v.session.FormToken)) != 1:
			return errCSRF
		}
		return serve(v)
	}
}

// redirectToSignIn comes back to this page. A form that posts elsewhere has no page to come back to.
func (v *pageRequest) redirectToSignIn(query url.Values) error {
	if from, err := url.Parse(v.r.Referer()); v.r.Method != http.MethodPost {
		query.Set("next", v.r.URL.RequestURI())
	} else if err == nil {
		query.Set("next", from.RequestURI())
	}
	return v.redirect("/signin?" + query.Encode())
}

func (v *pageRequest) getFormValue(name string) string { return v.r.PostForm.Get(name) }

func (v *pageRequest) redirect(address string) error {
	http.Redirect(v.w, v.r, address, http.StatusSeeOther)
	return nil
}

func (v *pageRequest) handleNotFound() error { return errNotFound }
