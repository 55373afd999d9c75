package identity

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zitadel/oidc/v3/pkg/client/rp"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// VerifyClient authenticates a client at the token and revocation endpoints.
func (o *oauthServer) VerifyClient(ctx context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	if err := rejectDuplicateParams(r.Form); err != nil {
		return nil, err
	}
	client, err := o.service.verifyClient(ctx, r.Data, cmp.Or(r.Form.Get("refresh_token"), r.Form.Get("token")))
	// Claude registers again on a 401, and only then.
	if rejection, ok := errors.AsType[*oidc.Error](err); ok && rejection.ErrorType == oidc.InvalidClient {
		err = op.NewStatusError(err, http.StatusUnauthorized)
	}
	return client, err
}

func (s *Service) verifyClient(ctx context.Context, provided *op.ClientCredentials, refreshToken string) (*oauthClient, error) {
	id := provided.ClientID
	if id == "" {
		var unverified oidc.TokenClaims
		_, _ = oidc.ParseToken(provided.ClientAssertion, &unverified) // an empty id is refused below
		id = unverified.Issuer
	}
	held, err := s.ledger.GetAuthContext(s.getRefreshConnection(refreshToken))
	client, err := s.getClient(ctx, id, err == nil && held.Connection.ClientID == id)
	if err != nil {
		return nil, err
	}
	verified := client.Method == oidc.AuthMethodNone
	switch {
	case client.SecretHash != nil:
		verified = subtle.ConstantTimeCompare(hashToken(provided.ClientSecret), client.SecretHash) == 1
	case provided.ClientAssertion != "":
		if verified, err = s.checkAssertion(ctx, client, provided.ClientAssertion); err != nil {
			return nil, s.orServerError(err)
		}
	}
	if !verified {
		return nil, newUnknownClientError("the client's credentials are wrong")
	}
	return client, nil
}

// checkAssertion fails only if the client's keys cannot be had just now.
func (s *Service) checkAssertion(ctx context.Context, client *oauthClient, assertion string) (bool, error) {
	if client.keys == nil {
		return false, nil
	}
	keys := &watchedKeys{KeySet: client.keys}
	asserted, err := verifyJWT(ctx, assertion, client.ID, []string{s.BaseURL(), s.BaseURL() + tokenPath}, func() (oidc.KeySet, error) { return keys, nil })
	return err == nil && asserted.Subject == client.ID && time.Until(asserted.Expiration.AsTime()) <= time.Hour+clockSkew, keys.isUnavailable
}

// watchedKeys tells keys that cannot be fetched from a wrong signature, on which a client drops its tokens.
type watchedKeys struct {
	oidc.KeySet
	isUnavailable error
}

func (w *watchedKeys) VerifySignature(ctx context.Context, signed *jose.JSONWebSignature) ([]byte, error) {
	payload, err := w.KeySet.VerifySignature(ctx, signed)
	if errors.As(err, new(*url.Error)) && !errors.Is(err, errNotPublic) {
		w.isUnavailable = err
	}
	return payload, err
}

// tokenEndpointAuthMethods is how a metadata document says that its client can prove itself.
type tokenEndpointAuthMethods struct {
	Methods []oidc.AuthMethod `json:"token_endpoint_auth_methods_supported"`
	KeysURL string            `json:"jwks_uri"`
	Keys    jsontext.Value    `json:"jwks"`
}

// selectAuthMethods leaves a client the method none only if it offers that, or names no method at all.
func (s *Service) selectAuthMethods(client *oauthClient, published tokenEndpointAuthMethods) error {
	methods := published.Methods
	if client.Method != "" {
		methods = append(methods, client.Method)
	}
	if slices.Contains(methods, oidc.AuthMethodPrivateKeyJWT) {
		var inline jose.JSONWebKeySet
		if strings.HasPrefix(published.KeysURL, "https://") {
			web := *s.publicClient
			web.Transport = keyFetcher{s, client.ID}
			client.keys = rp.NewRemoteKeySet(&web, published.KeysURL, rp.CacheTTL(time.Hour))
		} else if json.Unmarshal(published.Keys, &inline) == nil && len(inline.Keys) > 0 {
			client.keys = inlineKeys(inline.Keys)
		}
	}
	client.SecretHash, client.Method = nil, oidc.AuthMethodPrivateKeyJWT
	if len(methods) == 0 || slices.Contains(methods, oidc.AuthMethodNone) {
		client.Method = oidc.AuthMethodNone
	} else if client.keys == nil {
		return errors.New("its client must use none, or private_key_jwt with jwks or a jwks_uri")
	}
	return nil
}

// keyFetcher keeps assertions with made-up key ids from becoming a flood of requests. Known keys cost none.
type keyFetcher struct {
	service *Service
	client  string
}

func (k keyFetcher) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := k.service.throttle(newBucket("client keys", k.client, 10, 2*time.Second)); err != nil {
		return nil, err
	}
	response, err := k.service.publicClient.Transport.RoundTrip(r)
	if err == nil && isTransient(response.StatusCode) {
		return nil, errors.Join(errors.New(response.Status), response.Body.Close())
	}
	return response, err
}

type inlineKeys []jose.JSONWebKey

func (keys inlineKeys) VerifySignature(_ context.Context, signed *jose.JSONWebSignature) ([]byte, error) {
	id, algorithm := oidc.GetKeyIDAndAlg(signed)
	key, err := oidc.FindMatchingKey(id, oidc.KeyUseSignature, algorithm, keys...)
	if err != nil {
		return nil, err
	}
	return signed.Verify(&key)
}
