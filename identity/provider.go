package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/client"
	"github.com/zitadel/oidc/v3/pkg/client/rp"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/countersign-mcp/countersign/internal/config"
)

// ProviderCallback is the path to which the provider sends people back.
const ProviderCallback = "/signin/callback"

const (
	providerTimeout = 10 * time.Second
	attemptTTL      = 15 * time.Minute
	clockSkew       = 30 * time.Second
)

// ErrProviderUnavailable reports that the company's provider must be asked, and cannot be.
var ErrProviderUnavailable = errors.New("the identity provider cannot be reached")

// signatureAlgorithms are the algorithms with a public key. A shared secret or none is never accepted.
var signatureAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// provider is the company's OpenID provider, once discovered.
type provider struct {
	*config.Provider
	party       rp.RelyingParty
	keys        oidc.KeySet
	namesItself bool // with iss, in each answer at the callback
}

func (s *Service) discover(ctx context.Context, c *config.Config) (*provider, error) {
	settings := c.SignIn.Provider
	if existing := s.provider.Load(); existing != nil && existing.Provider == settings {
		return existing, nil
	}
	found, err, _ := s.shared.Do(fmt.Sprintf("discover %p", settings), func() (any, error) {
		if err := s.throttle(newBucket("discovery", "", 10, time.Second)); err != nil {
			return nil, err
		}
		ctx, web := context.WithoutCancel(ctx), &http.Client{Timeout: providerTimeout, Transport: idpTransport{}}
		style := oauth2.AuthStyleInHeader
		if settings.ClientSecret == "" {
			style = oauth2.AuthStyleInParams
		}
		// The nonce is checked at sign-in only: a refreshed ID token may repeat it.
		party, errParty := rp.NewRelyingPartyOIDC(ctx, settings.Issuer, settings.ClientID, settings.ClientSecret, c.BaseURL(s.port)+ProviderCallback,
			settings.Scopes, rp.WithHTTPClient(web), rp.WithAuthStyle(style),
			rp.WithVerifierOpts(rp.WithNonce(nil), rp.WithIssuedAtOffset(clockSkew), rp.WithSupportedSigningAlgorithms(signatureAlgorithms...)))
		metadata, err := client.Discover(ctx, settings.Issuer, web)
		if err = cmp.Or(errParty, err); err != nil {
			s.log.Error("the identity provider's metadata could not be read", zap.String("issuer", settings.Issuer), zap.Error(err))
			return nil, err
		}
		keys := rp.NewRemoteKeySet(&http.Client{Timeout: providerTimeout, Transport: rateLimitedTransport{s}}, metadata.JwksURI, rp.CacheTTL(time.Hour))
		return &provider{settings, party, keys, metadata.AuthorizationResponseIssParameterSupported}, nil
	})
	if err != nil {
		return nil, ErrProviderUnavailable
	}
	s.provider.Store(found.(*provider))
	return found.(*provider), nil
}

// rateLimitedTransport keeps tokens with made-up key ids from becoming a flood of requests to the provider.
type rateLimitedTransport struct{ *Service }

func (s rateLimitedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := s.throttle(newBucket("keys", "", 5, 2*time.Second)); err != nil {
		return nil, err
	}
	return idpTransport{}.RoundTrip(r)
}

// idpTransport marks an outage, which the libraries' errors do not tell from a refusal.
type idpTransport struct{}

func (idpTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProviderUnavailable, err)
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		response.Body.Close()
		return nil, fmt.Errorf("%w: %s", ErrProviderUnavailable, response.Status)
	}
	return response, nil
}

// isOutage also knows a timeout, whose cause net/http drops.
func isOutage(err error) bool {
	return errors.Is(err, ErrProviderUnavailable) || errors.Is(err, context.DeadlineExceeded)
}

// ProviderSignIn is what a browser is sent to the provider for.
type ProviderSignIn struct {
	Next    string `json:"Next"`    // the page that was asked for
	Afresh  bool   `json:"Afresh"`  // the provider must ask for the password again
	Consent bool   `json:"Consent"` // the provider must ask for consent
}

// ErrAskConsent says to send the browser to the provider once more, with Consent. OpenID Connect lets a provider hold
// back the refresh token without it. It is not asked for at first, since some providers let only an administrator consent.
var ErrAskConsent = errors.New("the identity provider gave no refresh token")

// attempt is a sign-in at the provider. It waits in the browser's cookie, so strangers make the proxy store nothing.
type attempt struct {
	ProviderSignIn
	State    string    `json:"State"`
	Nonce    string    `json:"Nonce"`
	Verifier string    `json:"Verifier"`
	Started  time.Time `json:"Started"`
}

// BeginProviderSignIn returns where to send the browser, and a cookie's value for FinishProviderSignIn.
func (s *Service) BeginProviderSignIn(ctx context.Context, requestedValue ProviderSignIn) (address, cookie string, err error) {
	c := s.config()
	if c.SignIn.Provider == nil || c.SignIn.Provider.ClientID == "" {
		return "", "", UserError("No company sign-in is set up.")
	}
	p, err := s.discover(ctx, c)
	if err != nil {
		return "", "", err
	}
	a := attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), ProviderSignIn: requestedValue, Started: time.Now()}
	var options []oauth2.AuthCodeOption
	for name, value := range p.Parameters {
		options = append(options, oauth2.SetAuthURLParam(name, value))
	}
	options = append(options, oauth2.S256ChallengeOption(a.Verifier), oauth2.SetAuthURLParam("nonce", a.Nonce))
	prompt := strings.Fields(p.Parameters["prompt"])
	if requestedValue.Afresh && requestedValue.Consent { // they have just given their password, and max_age brings auth_time
		options = append(options, oauth2.SetAuthURLParam("max_age", strconv.Itoa(int(attemptTTL.Seconds()))))
	} else if requestedValue.Afresh {
		// Not every provider takes login beside select_account.
		prompt = append(slices.DeleteFunc(prompt, func(value string) bool { return value != "consent" }), "login")
		options = append(options, oauth2.SetAuthURLParam("max_age", "0"))
	}
	if requestedValue.Consent {
		prompt = append(prompt, "consent")
	}
	if len(prompt) > 0 {
		options = append(options, oauth2.SetAuthURLParam("prompt", strings.Join(prompt, " ")))
	}
	return p.party.OAuthConfig().AuthCodeURL(a.State, options...), s.box.Seal("provider sign-in", a), nil
}

// FinishProviderSignIn takes the provider's answer, and returns a session's secret and what BeginProviderSignIn was asked.
func (s *Service) FinishProviderSignIn(ctx context.Context, origin, cookie string, answer url.Values) (session string, requestedValue ProviderSignIn, err error) {
	c := s.config()
	var a attempt
	if c.SignIn.Provider == nil || !s.box.Open("provider sign-in", cookie, &a) || time.Since(a.Started) > attemptTTL || answer.Get("state") != a.State {
		return "", requestedValue, UserError("This sign-in took too long, or began in another browser. Try again.")
	}
	if err := s.throttle(newBucket("origin", origin, 100, 500*time.Millisecond)); err != nil {
		return "", a.ProviderSignIn, err
	}
	p, err := s.discover(ctx, c)
	if err == nil {
		session, err = s.redeem(ctx, p, a, answer)
	}
	return session, a.ProviderSignIn, err
}

func (s *Service) redeem(ctx context.Context, p *provider, a attempt, answer url.Values) (session string, err error) {
	if (p.namesItself || answer.Has("iss")) && answer.Get("iss") != p.Issuer || answer.Has("error") {
		return "", UserError(fmt.Sprintf("%s did not sign you in (%s).", p.Name, sanitizeDisplayName(cmp.Or(answer.Get("error"), "wrong issuer"))))
	}
	tokens, err := rp.CodeExchange[*oidc.IDTokenClaims](ctx, answer.Get("code"), p.party, rp.WithCodeVerifier(a.Verifier))
	if err == nil && tokens.IDTokenClaims.Nonce != a.Nonce {
		err = errors.New("the ID token's nonce is not that of this sign-in")
	}
	if err != nil {
		s.log.Warn("the identity provider's answer was not accepted", zap.Error(err))
		if isOutage(err) {
			return "", ErrProviderUnavailable
		}
		return "", UserError("The answer from " + p.Name + " was not accepted; the proxy's log says why.")
	}
	person, err := s.upsertOIDCUser(ctx, p, tokens, upstream{Scopes: p.getGrantedScopes(tokens.Token)})
	if err != nil {
		return "", err
	}
	// Someone who only confirms who they are keeps the refresh token that they have.
	if tokens.RefreshToken == "" && (!a.Afresh || person.Secret == nil) {
		if !a.Consent && slices.Contains(p.Scopes, oidc.ScopeOfflineAccess) && !strings.Contains(p.Parameters["prompt"], "consent") {
			return "", ErrAskConsent
		}
		s.log.Warn("the identity provider gave no refresh token, so people must sign in again each hour; allow offline_access")
	}
	// The browser can take prompt and max_age out of the address, so only auth_time shows that a password was given.
	if a.Afresh && tokens.IDTokenClaims.AuthTime == 0 {
		return "", UserError(p.Name + " did not say when you signed in. An administrator must add the claim auth_time to its ID tokens.")
	}
	return s.openSession(person, tokens.IDTokenClaims.GetAuthTime())
}
