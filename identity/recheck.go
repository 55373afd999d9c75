package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/client/rp"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"go.uber.org/zap"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

const (
	recheckRetryInterval = 30 * time.Second
	recheckLeaseTTL      = 12 * providerTimeout
	maxUserInfoBytes     = 1 << 20
)

var errUserInfoDenied = errors.New("the user info is not open to this token")

// upstream is what a recheck needs. It is stored encrypted.
type upstream struct {
	RefreshToken string   `json:"RefreshToken"`
	Sub          string   `json:"Sub"`
	Scopes       []string `json:"Scopes"`
}

func upstreamPurpose(person ledger.Person) string { return "upstream " + person.Subject }

// getGrantedScopes is the scopes asked for, less those that the provider held back. Providers refuse a refresh that names any other.
func (p *provider) getGrantedScopes(token *oauth2.Token) []string {
	reported, _ := token.Extra("scope").(string)
	return slices.DeleteFunc(slices.Clone(p.Scopes), func(scope string) bool {
		return reported != "" && scope != oidc.ScopeOpenID && !slices.Contains(strings.Fields(reported), scope)
	})
}

// upsertOIDCUser stores what a token response says of its person. held.Sub is known if this is a refresh, which need not have an ID token.
func (s *Service) upsertOIDCUser(ctx context.Context, p *provider, tokens *oidc.Tokens[*oidc.IDTokenClaims], held upstream) (ledger.Person, error) {
	reported := claims{}
	if tokens.IDTokenClaims != nil {
		reported = tokens.IDTokenClaims.Claims
		if held.Sub != "" && tokens.IDTokenClaims.Subject != held.Sub {
			return ledger.Person{}, errors.New("the refreshed ID token is of someone else")
		}
		held.Sub = tokens.IDTokenClaims.Subject
	}
	// Some providers keep groups and addresses out of the ID token.
	if (reported[p.GroupsClaim] == nil || reported.email() == "") && p.party.UserinfoEndpoint() != "" {
		info, err := p.fetchUserInfo(ctx, tokens.AccessToken, held.Sub)
		if err != nil {
			s.log.Warn("the identity provider's user info could not be read", zap.Error(err))
			// An outage must not read as "in no group". Where the user info is closed to the proxy, the ID token says all.
			if tokens.IDTokenClaims == nil || reported[p.GroupsClaim] == nil && !errors.Is(err, errUserInfoDenied) {
				return ledger.Person{}, ErrProviderUnavailable
			}
		}
		reported.add(info)
	}
	person, err := reported.person(p.Provider, p.SubjectClaim, s.ledger.Now())
	if err != nil {
		return person, err
	}
	held.RefreshToken = tokens.RefreshToken
	if held.RefreshToken != "" {
		person = s.withUpstreamToken(person, held)
	}
	return s.ledger.UpsertOIDCUser(person)
}

func (s *Service) withUpstreamToken(person ledger.Person, held upstream) ledger.Person {
	person.Secret = []byte(s.box.Seal(upstreamPurpose(person), held))
	return person
}

// fetchUserInfo is not rp.Userinfo, whose errors hide the status.
func (p *provider) fetchUserInfo(ctx context.Context, accessToken, sub string) (info claims, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.party.UserinfoEndpoint(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+accessToken)
	response, err := p.party.HttpClient().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		return nil, errUserInfoDenied
	}
	if json.UnmarshalRead(io.LimitReader(response.Body, maxUserInfoBytes), &info) != nil || response.StatusCode != http.StatusOK || info.getString("sub") != sub {
		return nil, fmt.Errorf("the answer (%s) is not JSON about this person", response.Status)
	}
	return info, nil
}

// revalidateWithProvider rechecks a person with the provider when that is due. While the provider is away, its last word holds for an hour.
func (s *Service) revalidateWithProvider(ctx context.Context, c *config.Config, person ledger.Person) (ledger.Person, error) {
	settings := c.SignIn.Provider
	switch {
	case person.Issuer == "" && c.SignIn.Local:
		return person, nil
	case settings == nil || person.Issuer != settings.Issuer:
		return person, ErrUnauthenticated
	}
	age := s.ledger.Now().Sub(person.Checked)
	switch {
	case age < settings.Recheck || person.Secret == nil && age < config.MaxRecheckInterval:
		return person, nil
	case person.Secret == nil:
		return person, ErrUnauthenticated
	}
	checked, err, _ := s.shared.Do("recheck "+person.ID, func() (any, error) { return s.recheckWithLease(context.WithoutCancel(ctx), c, person.ID) })
	if errors.Is(err, ErrProviderUnavailable) && age < config.MaxRecheckInterval {
		return person, nil
	}
	return checked.(ledger.Person), err
}

// recheckWithLease keeps two replicas from redeeming one refresh token, which a provider would take for theft.
func (s *Service) recheckWithLease(ctx context.Context, c *config.Config, id string) (person ledger.Person, err error) {
	if failed, ok := s.failed.Load(id); ok && time.Since(failed.(time.Time)) < min(recheckRetryInterval, c.SignIn.Provider.Recheck) {
		return person, ErrProviderUnavailable
	}
	err = s.ledger.WithLease(ctx, "recheck "+id, recheckLeaseTTL, func() (err error) {
		person, err = s.recheck(ctx, c, id)
		return err
	})
	if errors.Is(err, ledger.ErrLeaseHeld) {
		err = ErrProviderUnavailable
	}
	return person, err
}

func (s *Service) recheck(ctx context.Context, c *config.Config, id string) (ledger.Person, error) {
	// Read again, since a refresh token may serve only once.
	person, err := s.ledger.GetUser(id)
	if err != nil || s.ledger.Now().Sub(person.Checked) < c.SignIn.Provider.Recheck {
		return person, err
	}
	var held upstream
	if !s.box.Open(upstreamPurpose(person), string(person.Secret), &held) {
		return person, ErrUnauthenticated
	}
	checked, latest, err := s.refresh(ctx, c, held)
	_, unusable := errors.AsType[UserError](err)
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); unusable || ok && slices.Contains(userErrorCodes, rejection.ErrorCode) {
		return person, cmp.Or(s.ledger.RevokeUserSessions(id, person.Secret), ErrUnauthenticated)
	}
	// A provider that rotates refresh tokens would take the old one's next use for theft.
	if err != nil && latest != "" && latest != held.RefreshToken {
		if _, err := s.ledger.UpsertOIDCUser(s.withUpstreamToken(person, upstream{latest, held.Sub, held.Scopes})); err != nil {
			return person, err
		}
	}
	if err != nil || checked.ID != id {
		s.failed.Store(id, time.Now())
		s.log.Warn("a person could not be rechecked with the identity provider", zap.String("person", id), zap.Error(err))
		return person, ErrProviderUnavailable
	}
	s.failed.Delete(id)
	return checked, nil
}

// userErrorCodes are the errors that concern the person, and not the proxy's own registration or the provider's health.
var userErrorCodes = []string{"invalid_grant", "access_denied", "interaction_required", "login_required", "consent_required"}

// refresh also returns the refresh token that is now good, if the provider answered.
func (s *Service) refresh(ctx context.Context, c *config.Config, held upstream) (person ledger.Person, latest string, err error) {
	p, err := s.discover(ctx, c)
	if err != nil {
		return person, "", err
	}
	// Entra ID and Okta promise a new ID token only if the refresh names openid, and oauth2's own refresh names no scope.
	// rp.RefreshTokens names scopes that were never granted, and drops the new token along with a doubtful ID token.
	endpoint := p.party.OAuthConfig().Endpoint
	request := clientcredentials.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, TokenURL: endpoint.TokenURL, AuthStyle: endpoint.AuthStyle, Scopes: held.Scopes,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {held.RefreshToken}},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, p.party.HttpClient()))
	if err != nil {
		return person, "", err
	}
	tokens := &oidc.Tokens[*oidc.IDTokenClaims]{Token: token}
	if idToken, _ := token.Extra("id_token").(string); idToken != "" {
		tokens.IDTokenClaims, err = rp.VerifyTokens[*oidc.IDTokenClaims](ctx, token.AccessToken, idToken, p.party.IDTokenVerifier())
	}
	if err == nil {
		person, err = s.upsertOIDCUser(ctx, p, tokens, held)
	}
	return person, token.RefreshToken, err
}
