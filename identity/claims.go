package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

// claims is what a provider's token says.
type claims map[string]any

func (c claims) getString(name string) string {
	text, _ := c[name].(string)
	return text
}

// getStrings reads a claim that may be one text or a list.
func (c claims) getStrings(name string) (items []string) {
	values, isList := c[name].([]any)
	if !isList {
		values = []any{c[name]}
	}
	for _, value := range values {
		if text, _ := value.(string); text != "" {
			items = append(items, text)
		}
	}
	slices.Sort(items)
	return slices.Compact(items)
}

func (c claims) add(more map[string]any) {
	for name, value := range more {
		if c[name] == nil {
			c[name] = value
		}
	}
}

func (c claims) email() string {
	return NormalizeEmail(sanitizeDisplayName(cmp.Or(c.getString("email"), c.getString("preferred_username"), c.getString("upn"))))
}

// person is known by issuer and subject alone. An address is only shown: it can change hands.
func (c claims) person(p *config.Provider, subjectClaim string, asOf time.Time) (ledger.Person, error) {
	person := ledger.Person{
		ID: newID(PersonPrefix), Issuer: p.Issuer, Subject: c.getString(subjectClaim), Email: c.email(), Name: sanitizeDisplayName(c.getString("name")),
		Groups: c.getStrings(p.GroupsClaim), Checked: asOf,
	}
	if person.Subject == "" {
		return person, UserError(p.Name + " did not send the claim " + subjectClaim + ". Ask your administrator.")
	}
	// Entra ID leaves the groups out when there are too many. Policy may restrict by role, so a guess is not safe.
	if otherScope, _ := c["_claim_names"].(map[string]any); otherScope[p.GroupsClaim] != nil && person.Groups == nil {
		return person, UserError(p.Name + " left out your groups, as there are too many. An administrator must have it send only those assigned to this application.")
	}
	return person, nil
}

// verifyJWT checks a token's issuer, signature and times, and that it names one of the audiences.
func verifyJWT(ctx context.Context, token, issuer string, audiences []string, keys func() (oidc.KeySet, error)) (*oidc.AccessTokenClaims, error) {
	parsed, now := &oidc.AccessTokenClaims{}, time.Now()
	payload, err := oidc.ParseToken(token, parsed)
	if err != nil || parsed.Issuer != issuer || !slices.ContainsFunc(parsed.Audience, func(aud string) bool { return slices.Contains(audiences, aud) }) ||
		!now.Before(parsed.Expiration.AsTime()) || max(parsed.NotBefore, parsed.IssuedAt).AsTime().After(now.Add(clockSkew)) {
		return nil, ErrUnauthenticated
	}
	set, err := keys()
	if err != nil {
		return nil, err
	}
	if err := oidc.CheckSignature(ctx, token, payload, parsed, signatureAlgorithms, set); errors.Is(err, ErrProviderUnavailable) {
		return nil, ErrProviderUnavailable // a 401 would make the client drop a token that may be good
	} else if err != nil {
		return nil, ErrUnauthenticated
	}
	return parsed, nil
}

// authenticateProviderToken accepts the provider's own JWT. Each client of a person gets a connection, so that it can be listed and revoked.
func (s *Service) authenticateProviderToken(ctx context.Context, c *config.Config, token string) (Caller, error) {
	p := c.SignIn.Provider
	if p == nil || p.AccessTokens == nil {
		return Caller{}, ErrUnauthenticated
	}
	parsed, err := verifyJWT(ctx, token, p.Issuer, []string{p.AccessTokens.Audience}, func() (oidc.KeySet, error) {
		found, err := s.discover(ctx, c)
		if err != nil {
			return nil, err
		}
		return found.keys, nil
	})
	if err != nil {
		return Caller{}, err
	}
	reported, issued := claims(parsed.Claims), parsed.IssuedAt.AsTime()
	client := sanitizeDisplayName(cmp.Or(parsed.ClientID, parsed.AuthorizedParty, reported.getString("cid"), reported.getString("appid"), "unnamed"))
	revalidated, err := reported.person(p, p.AccessTokens.SubjectClaim, issued)
	// A token is the provider's word as of its issue. One that a program got for itself is no person's.
	if err != nil || time.Since(issued) > config.MaxRecheckInterval || parsed.Subject == client || reported.getString("idtyp") == "app" {
		return Caller{}, ErrUnauthenticated
	}
	scopes := filterKnownScopes(strings.Fields(strings.Join(slices.Concat(reported.getStrings("scope"), reported.getStrings("scp")), " ")))
	if scopes == nil {
		return Caller{}, ErrNoScope
	}
	person, err := s.ledger.GetUserBySubject(p.Issuer, revalidated.Subject)
	isNews := issued.After(person.Checked) || issued.Equal(person.Checked) && !slices.Equal(revalidated.Groups, person.Groups)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && person.Secret == nil && isNews {
		person, err = s.ledger.UpsertOIDCUser(revalidated)
	}
	if err != nil || !person.Disabled.IsZero() {
		return Caller{}, cmp.Or(err, ErrUnauthenticated)
	}
	id, err := s.ledger.ProviderConnection(ledger.Connection{
		ID: newID(connectionPrefix), Person: person.ID, ClientID: client, ClientName: client, AllOrgs: true, Scopes: Scopes, Expires: time.Now().Add(connectionTTL),
	}, issued)
	if err != nil {
		return Caller{}, orUnauthenticated(err)
	}
	caller, err := s.Resume(ctx, c, id)
	caller.Scopes = scopes
	return caller, err
}
