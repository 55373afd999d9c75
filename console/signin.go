package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/identity"
)

const (
	sessionCookie = "countersign_session"
	attemptCookie = "countersign_signin"
)

func (v *pageRequest) isSecure() bool { return strings.HasPrefix(v.identity.BaseURL(), "https:") }

// getCookieName has the prefix that keeps a sibling host from setting the cookie.
func (v *pageRequest) getCookieName(name string) string {
	if v.isSecure() {
		return "__Host-" + name
	}
	return name
}

func (v *pageRequest) getCookie(name string) string {
	if cookie, err := v.r.Cookie(v.getCookieName(name)); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie removes the cookie if life is negative.
func (v *pageRequest) setCookie(name, value string, ttl time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.getCookieName(name), Value: value, Path: "/", MaxAge: int(ttl.Seconds()), HttpOnly: true, Secure: v.isSecure(), SameSite: http.SameSiteLaxMode,
	})
}

// sanitizeRedirectPath keeps a link to the sign-in page from leading anywhere else afterwards.
func sanitizeRedirectPath(next string) string {
	address, err := url.Parse(next)
	// The path is judged decoded, since writing it out again may decode it.
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.HasPrefix(address.Path, "//") || strings.Contains(address.Path, `\`) {
		return "/"
	}
	return address.RequestURI()
}

func (v *pageRequest) startSession(session, next string) error {
	if earlier := v.getCookie(sessionCookie); earlier != "" {
		_ = v.identity.SignOut(earlier) // it would expire anyway
	}
	v.setCookie(sessionCookie, session, identity.SessionTTL)
	return v.redirect(sanitizeRedirectPath(next))
}

func (v *pageRequest) showSignIn() error { return v.renderSignInPage(v.r.Form.Get("next"), nil) }

func (v *pageRequest) renderSignInPage(next string, formErr error) error {
	settings := v.snapshot.Config.SignIn
	data := struct {
		Next, Email, Provider string
		Local, Afresh         bool
	}{Next: sanitizeRedirectPath(next), Email: v.getFormValue("email"), Local: settings.Local, Afresh: v.r.Form.Has("afresh")}
	if settings.Provider != nil && settings.Provider.ClientID != "" {
		data.Provider = settings.Provider.Name
	}
	return v.renderPage(view{Name: "signin", Title: "Sign in", Narrow: true, Problem: formErr, Data: data})
}

func (v *pageRequest) signIn() error {
	session, err := v.identity.SignIn(v.r.Context(), identity.GetOrigin(v.r), v.getFormValue("email"), v.getFormValue("password"))
	if err != nil {
		return v.renderSignInPage(v.getFormValue("next"), err)
	}
	return v.startSession(session, v.getFormValue("next"))
}

func (v *pageRequest) beginProviderSignIn() error {
	return v.redirectToProvider(identity.ProviderSignIn{Next: sanitizeRedirectPath(v.r.Form.Get("next")), Afresh: v.r.Form.Has("afresh")})
}

func (v *pageRequest) redirectToProvider(signInRequest identity.ProviderSignIn) error {
	address, attempt, err := v.identity.BeginProviderSignIn(v.r.Context(), signInRequest)
	if err != nil {
		return v.renderSignInPage(signInRequest.Next, err)
	}
	v.setCookie(attemptCookie, attempt, time.Hour)
	return v.redirect(address)
}

func (v *pageRequest) finishProviderSignIn() error {
	session, signInRequest, err := v.identity.FinishProviderSignIn(v.r.Context(), identity.GetOrigin(v.r), v.getCookie(attemptCookie), v.r.Form)
	if errors.Is(err, identity.ErrAskConsent) {
		signInRequest.Consent = true
		return v.redirectToProvider(signInRequest)
	} else if err != nil {
		return v.renderSignInPage(signInRequest.Next, err)
	}
	v.setCookie(attemptCookie, "", -time.Second)
	return v.startSession(session, signInRequest.Next)
}

func (v *pageRequest) signOut() error {
	if err := v.identity.SignOut(v.getCookie(sessionCookie)); err != nil {
		return err
	}
	v.setCookie(sessionCookie, "", -time.Second)
	query := url.Values{"next": {sanitizeRedirectPath(v.getFormValue("next"))}}
	if v.r.PostForm.Has("afresh") { // or the provider would sign the same person straight back in
		query.Set("afresh", "")
	}
	return v.redirect("/signin?" + query.Encode())
}

func (v *pageRequest) showInvitation() error { return v.renderInvitationPage(nil) }

// renderInvitationPage uses nothing up, since mail scanners open links.
func (v *pageRequest) renderInvitationPage(formErr error) error {
	token := v.r.Form.Get("token")
	person, err := v.identity.GetInvitedUser(token)
	if err != nil {
		return err
	}
	return v.renderPage(view{Name: "invitation", Title: "Choose a password", Narrow: true, Problem: formErr, Data: struct {
		Token, Email string
		Least        int
	}{token, person.Email, identity.MinPasswordLength}})
}

func (v *pageRequest) acceptInvitation() error {
	if v.getFormValue("password") != v.getFormValue("again") {
		return v.renderInvitationPage(identity.UserError("The two passwords differ."))
	}
	session, err := v.identity.AcceptInvitation(v.r.Context(), v.getFormValue("token"), v.getFormValue("password"))
	if err != nil {
		return v.renderInvitationPage(err)
	}
	return v.startSession(session, "/")
}
