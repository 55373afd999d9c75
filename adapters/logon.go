package adapters

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
)

var orgVariableReference = regexp.MustCompile(`\.org\.vars\.(\w+)`)

// hasSession reports whether the secrets go only to a login or token request. A 401 to any other request
// then means an expired session, not a rejected credential.
func (a *auth) hasSession() bool { return a.Login != nil || a.OAuth != nil }

// usesPassword reports whether repeated rejections can lock an account. It is false for API keys, tokens and OAuth.
func (a *auth) usesPassword() bool { return a.Login != nil || a.Basic != nil }

// selectLogonVars returns the variables in the URL that checks the credential, such as a database, tenant or
// SAP client. They select the user directory, so a rejection under one value says nothing about another.
func (a *Adapter) selectLogonVars(vars map[string]any) map[string]any {
	var expressions []*expression
	switch auth := &a.Auth; {
	case auth.Login != nil:
		expressions = []*expression{auth.Login.Path, auth.Login.Query, a.Defaults.Path}
	case auth.OAuth != nil:
		expressions = []*expression{auth.OAuth.TokenURL}
	case auth.CSRF != nil:
		expressions = []*expression{auth.CSRF.Query}
	}
	selected := map[string]any{}
	for _, e := range expressions {
		if e == nil {
			continue
		}
		for _, match := range orgVariableReference.FindAllStringSubmatch(e.source, -1) {
			selected[match[1]] = vars[match[1]]
		}
	}
	return selected
}

// signInUnlessRejected runs signIn, under the lockout guard if that sends the secrets.
func (r *Execution) signInUnlessRejected(ctx context.Context, newCredentials *credentials) (failure *Failure) {
	if r.session.lockout == nil || !r.erp.Adapter.Auth.hasSession() {
		return r.signIn(ctx, newCredentials)
	}
	blocked := r.guardLogon(ctx, func(ctx context.Context) logonResult {
		failure = r.signIn(ctx, newCredentials)
		switch {
		case failure == nil:
			return logonAccepted
		case errors.As(failure.Cause, new(rejectedLoginError)):
			return logonRejected
		default:
			return logonInconclusive
		}
	})
	if blocked == nil {
		return failure
	}
	if failure != nil {
		blocked.Cause = errors.Join(failure.Cause, blocked.Cause)
	}
	return blocked
}

// rejectedLoginError marks the error of a login request whose secrets the server checked and refused.
type rejectedLoginError struct{ error }

// markLoginRejection returns the cause of a failed login step. A 404 or 405 comes from a wrong URL, before any check.
func (r *Execution) markLoginRejection(failure *Failure) error {
	cause := errors.Join(errors.New("the ERP did not accept the login"), failure.Cause)
	isRejection := failure.isSessionExpired || failure.Kind == PreconditionFailed || failure.Kind == Rejected
	if !isRejection || slices.Contains([]int{http.StatusNotFound, http.StatusMethodNotAllowed}, r.requestLog.entries[len(r.requestLog.entries)-1].status) {
		return cause
	}
	return rejectedLoginError{cause}
}

// sendUnlessRejected sends out, under the lockout guard if every request carries the secrets.
func (r *Execution) sendUnlessRejected(ctx context.Context, s *step, outgoingRequest request, jar http.CookieJar) (incoming reply, failure *Failure) {
	if r.session.lockout == nil || r.erp.Adapter.Auth.hasSession() {
		return r.erp.sendRequest(ctx, outgoingRequest, jar)
	}
	blocked := r.guardLogon(ctx, func(ctx context.Context) logonResult {
		incoming, failure = r.erp.sendRequest(ctx, outgoingRequest, jar)
		switch {
		case failure != nil:
			return logonInconclusive
		case r.isCredentialRejected(ctx, s, incoming):
			return logonRejected
		case isConclusiveStatus(incoming.status):
			return logonAccepted
		default:
			return logonInconclusive
		}
	})
	if blocked != nil {
		return incoming, blocked
	}
	return incoming, failure
}

// isConclusiveStatus is false for a status that a server or gateway may send without checking the credential.
func isConclusiveStatus(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// isCredentialRejected is true for a reply that matches a reauthenticate rule, and for a 401 that none of the
// step's own rules matches. A broad rule in defaults must not disable the guard.
func (r *Execution) isCredentialRejected(ctx context.Context, s *step, incoming reply) bool {
	isUnauthorized := incoming.status == http.StatusUnauthorized
	defaults := r.erp.Adapter.Defaults.Outcomes
	isReauthenticateRule := func(candidate rule) bool { return candidate.Is == classReauthenticate }
	if !isUnauthorized && !slices.ContainsFunc(s.Outcomes, isReauthenticateRule) && !slices.ContainsFunc(defaults, isReauthenticateRule) {
		return false
	}
	if r.erp.Adapter.Auth.CSRF.isTokenRequired(incoming) {
		return false
	}
	scope := extendScope(r.scope, "reply", incoming.toScope())
	for i, candidate := range slices.Concat(s.Outcomes, defaults) {
		matches, _ := candidate.When.evalCondition(ctx, scope) // classify reports the error
		if matches {
			// With cookies, an adapter's rule for another status describes an expired session.
			return isReauthenticateRule(candidate) && (isUnauthorized || !r.erp.Adapter.Auth.Cookies) || isUnauthorized && i >= len(s.Outcomes)
		}
	}
	return isUnauthorized
}
