package identity

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

const (
	connectionPrefix     = "con_"
	connectionTTL        = 90 * 24 * time.Hour
	authorizationCodeTTL = 5 * time.Minute
	consentTTL           = 30 * time.Minute
	maxStateBytes        = 2000
)

var s256Challenge = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)

// oauthServer is the authorization server, as op calls it.
type oauthServer struct {
	op.UnimplementedServer
	service *Service
}

// AuthorizationResponseIssParameterSupported makes op put iss on its error redirects.
func (*oauthServer) AuthorizationResponseIssParameterSupported() bool { return true }

// Consent is a client's request, which waits for a person. It travels sealed in the page's address,
// so strangers make the proxy store nothing.
type Consent struct {
	ClientID   string    `json:"ClientID"`
	ClientName string    `json:"ClientName"`
	VouchedBy  string    `json:"VouchedBy"` // who stands behind the name; empty if the client chose it
	Redirect   string    `json:"Redirect"`
	State      string    `json:"State"`
	Challenge  string    `json:"Challenge"`
	Scopes     []string  `json:"Scopes"`
	Asked      time.Time `json:"Asked"`
}

// VerifyAuthRequest checks what must hold before an error may be sent to the redirect URI.
func (o *oauthServer) VerifyAuthRequest(ctx context.Context, r *op.Request[oidc.AuthRequest]) (*op.ClientRequest[oidc.AuthRequest], error) {
	if err := rejectDuplicateParams(r.Form); err != nil {
		return nil, err
	}
	client, err := o.service.getClient(ctx, r.Data.ClientID, false)
	if err != nil {
		return nil, err
	}
	if !client.allowsRedirect(r.Data.RedirectURI) {
		return nil, oidc.ErrInvalidRequestRedirectURI().WithDescription("redirect_uri is not one that this client registered")
	}
	// op must not judge the address a second time, by its own rules.
	matched := *client
	matched.Redirects = []string{r.Data.RedirectURI}
	r.Data.Scopes = filterKnownScopes(r.Data.Scopes)
	if r.Data.Scopes == nil {
		r.Data.Scopes = slices.Clone(Scopes)
	}
	return &op.ClientRequest[oidc.AuthRequest]{Request: r, Client: &matched}, nil
}

func rejectDuplicateParams(form url.Values) error {
	for name, values := range form {
		if len(values) > 1 && name != "resource" {
			return oidc.ErrInvalidRequest().WithDescription("a parameter is given twice")
		}
	}
	return nil
}

// Authorize sends the browser to the consent page.
func (o *oauthServer) Authorize(_ context.Context, r *op.ClientRequest[oidc.AuthRequest]) (*op.Redirect, error) {
	s, requestedValue, client := o.service, r.Data, r.Client.(*oauthClient)
	switch {
	case requestedValue.CodeChallengeMethod != oidc.CodeChallengeMethodS256 || !s256Challenge.MatchString(requestedValue.CodeChallenge):
		return nil, oidc.ErrInvalidRequest().WithDescription("send a code_challenge, with code_challenge_method=S256")
	case len(requestedValue.State) > maxStateBytes || !utf8.ValidString(requestedValue.State):
		return nil, oidc.ErrInvalidRequest().WithDescription("state must be text of up to %d bytes", maxStateBytes)
	case slices.Contains(requestedValue.Prompt, oidc.PromptNone):
		return nil, oidc.ErrInteractionRequired().WithDescription("each connection needs the person's consent")
	}
	if err := s.checkResource(requestedValue.Resource); err != nil {
		return nil, err
	}
	consent := Consent{
		ClientID: client.ID, ClientName: client.Name, VouchedBy: client.vouchedBy, Redirect: requestedValue.RedirectURI, State: requestedValue.State,
		Challenge: requestedValue.CodeChallenge, Scopes: requestedValue.Scopes, Asked: time.Now(),
	}
	return op.NewRedirect(s.BaseURL() + "/consent?request=" + s.box.Seal("consent", consent)), nil
}

// checkResource is RFC 8707. A client that names none gets the only one that there is.
func (s *Service) checkResource(requestedValue []string) error {
	for _, resource := range requestedValue {
		base, isEndpoint := strings.CutSuffix(strings.TrimSuffix(resource, "/"), "/mcp")
		if !isEndpoint || !strings.EqualFold(base, s.BaseURL()) {
			return oidc.ErrInvalidTarget().WithDescription("the only resource here is %s", s.Resource())
		}
	}
	return nil
}

// OpenConsent reads the request that a consent page was given.
func (s *Service) OpenConsent(sealed string) (consent Consent, err error) {
	if !s.box.Open("consent", sealed, &consent) || time.Since(consent.Asked) > consentTTL {
		return consent, UserError("This request has expired. Go back to your program, and connect again.")
	}
	return consent, nil
}

// Destination says where the person will be sent, and whether that is a program on their own computer.
func (c Consent) Destination() (host string, local bool) {
	address, _ := url.Parse(c.Redirect) // it was checked when it was sealed
	if address.Scheme != "https" && address.Scheme != "http" {
		return address.Scheme + "://" + address.Host, true
	}
	return address.Host, config.IsLoopback(address.Hostname())
}

// authorizationCodeData is what a code stands for.
type authorizationCodeData struct {
	Connection ledger.Connection `json:"Connection"`
	Redirect   string            `json:"Redirect"`
	Challenge  string            `json:"Challenge"`
}

// Grant gives the client a code for some of the scopes that it asked for, in one organisation or, if org is empty, in all.
// It returns where to send the browser.
func (s *Service) Grant(consent Consent, person ledger.Person, org string, scopes []string) (string, error) {
	scopes = slices.DeleteFunc(filterKnownScopes(scopes), func(scope string) bool { return !slices.Contains(consent.Scopes, scope) })
	if len(scopes) == 0 {
		return "", UserError("Allow at least one kind of access, or decline.")
	}
	if err := s.throttle(newBucket("consent", person.ID, 60, 10*time.Second)); err != nil {
		return "", err
	}
	data, err := json.Marshal(authorizationCodeData{Redirect: consent.Redirect, Challenge: consent.Challenge, Connection: ledger.Connection{
		ID: newID(connectionPrefix), Person: person.ID, ClientID: consent.ClientID, ClientName: consent.ClientName,
		AllOrgs: org == "", Org: org, Scopes: scopes, Audience: s.Resource(), Expires: time.Now().Add(connectionTTL),
	}})
	code, token := newToken(s.ledger.Now(), "", ledger.Code, authorizationCodeTTL, string(data))
	err = cmp.Or(err, s.ledger.Issue(person.ID, token))
	if errors.Is(err, ledger.ErrNotFound) {
		err = errDisabled
	}
	return s.buildRedirectURL(consent, url.Values{"code": {code}}), err
}

// Decline returns where to send the browser of a person who says no.
func (s *Service) Decline(consent Consent) string {
	return s.buildRedirectURL(consent, url.Values{"error": {"access_denied"}})
}

func (s *Service) buildRedirectURL(consent Consent, values url.Values) string {
	values.Set("iss", s.BaseURL())
	if consent.State != "" {
		values.Set("state", consent.State)
	}
	if strings.Contains(consent.Redirect, "?") {
		return consent.Redirect + "&" + values.Encode()
	}
	return consent.Redirect + "?" + values.Encode()
}
