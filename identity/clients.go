package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

const (
	maxRedirects     = 20
	registeredPrefix = "client_"
)

// plainHTTP splits an address around its port. The only ones that a client can register are on loopback.
var plainHTTP = regexp.MustCompile(`^(http://(?:[^/?:\[]+|\[[^\]]+\]))(?::\d{1,5})?(?:/(.*)|(\?.*))?$`)

// oauthClient is a program that asks for tokens: from the configuration, from its own registration, or from its metadata document.
type oauthClient struct {
	ID         string          `json:"client_id"`
	Name       string          `json:"client_name,omitzero"`
	Redirects  []string        `json:"redirect_uris"`
	Method     oidc.AuthMethod `json:"token_endpoint_auth_method,omitzero"`
	SecretHash []byte          `json:"secret_hash,omitzero"`

	vouchedBy string // who stands behind its name, if anyone
	keys      oidc.KeySet
}

func newUnknownClientError(format string, values ...any) error {
	return oidc.ErrInvalidClient().WithDescription(format, values...)
}

func (s *Service) getClient(ctx context.Context, id string, connected bool) (*oauthClient, error) {
	settings := s.config().OAuth
	if static, ok := settings.Clients[id]; ok {
		client := &oauthClient{ID: id, Name: cmp.Or(static.Name, id), Redirects: static.RedirectURIs, Method: oidc.AuthMethodNone, vouchedBy: "your administrator"}
		if static.Secret != "" {
			client.Method, client.SecretHash = oidc.AuthMethodBasic, hashToken(static.Secret)
		}
		return client, nil
	}
	if strings.HasPrefix(id, "https://") && settings.MetadataDocuments {
		return s.getClientByDocument(ctx, id, connected)
	}
	metadata, err := s.ledger.GetClient(id)
	if errors.Is(err, ledger.ErrNotFound) || !settings.Registration {
		return nil, newUnknownClientError("this client is not registered; remove the server from the client, and add it again")
	}
	client := &oauthClient{}
	if err == nil {
		err = json.Unmarshal(metadata, client)
	}
	return client, s.orServerError(err)
}

// isClientAllowed reports whether the configuration has room for a client that it once admitted, so that taking one out holds at once.
func isClientAllowed(settings *config.OAuth, id string) bool {
	_, static := settings.Clients[id]
	return settings.Enabled && (static || settings.MetadataDocuments && strings.HasPrefix(id, "https://") ||
		settings.Registration && strings.HasPrefix(id, registeredPrefix) && len(id) == len(registeredPrefix)+ulid.EncodedSize)
}

// check is for metadata that a stranger wrote.
func (c *oauthClient) check() error {
	if len(c.Redirects) == 0 || len(c.Redirects) > maxRedirects {
		return fmt.Errorf("give 1 to %d redirect_uris", maxRedirects)
	}
	for _, address := range c.Redirects {
		if problem := config.DescribeRedirectURIError(address); problem != "" {
			return errors.New(problem)
		}
	}
	c.Name = cmp.Or(sanitizeDisplayName(c.Name), "An unnamed program")
	return nil
}

// allowsRedirect matches exactly, but for the port of a loopback address, which a program cannot know beforehand.
func (c *oauthClient) allowsRedirect(address string) bool {
	withoutPort := func(address string) string { return plainHTTP.ReplaceAllString(address, "$1/$2$3") }
	return config.DescribeRedirectURIError(address) == "" &&
		slices.ContainsFunc(c.Redirects, func(registered string) bool { return withoutPort(registered) == withoutPort(address) })
}

// The rest is op.Client. Every client counts as native, since real ones misstate their type.

func (c *oauthClient) GetID() string                     { return c.ID }
func (c *oauthClient) RedirectURIs() []string            { return c.Redirects }
func (c *oauthClient) AuthMethod() oidc.AuthMethod       { return c.Method }
func (*oauthClient) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }
func (*oauthClient) ResponseTypes() []oidc.ResponseType {
	return []oidc.ResponseType{oidc.ResponseTypeCode}
}
func (*oauthClient) GrantTypes() []oidc.GrantType         { return grantTypes }
func (*oauthClient) IsScopeAllowed(scope string) bool     { return slices.Contains(Scopes, scope) }
func (*oauthClient) AccessTokenType() op.AccessTokenType  { return op.AccessTokenTypeBearer }
func (*oauthClient) PostLogoutRedirectURIs() []string     { return nil }
func (*oauthClient) LoginURL(string) string               { return "" }
func (*oauthClient) IDTokenLifetime() time.Duration       { return 0 }
func (*oauthClient) ClockSkew() time.Duration             { return 0 }
func (*oauthClient) DevMode() bool                        { return false }
func (*oauthClient) IDTokenUserinfoClaimsAssertion() bool { return false }

func (*oauthClient) RestrictAdditionalIdTokenScopes() func([]string) []string { //nolint:revive // op.Client requires this name
	return filterKnownScopes
}

func (*oauthClient) RestrictAdditionalAccessTokenScopes() func([]string) []string {
	return filterKnownScopes
}
