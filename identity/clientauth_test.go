package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

type signingKey struct {
	jose.JSONWebKey
	t *testing.T
}

func newSigningKey(t *testing.T, id string) signingKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.RequireNoError(t, err)
	return signingKey{jose.JSONWebKey{Key: key, KeyID: id, Use: "sig"}, t}
}

func (k signingKey) set() string {
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{k.Public()}})
	testenv.RequireNoError(k.t, err)
	return string(set)
}

// assert is the form fields of a good assertion, but for the changes to its claims, in pairs.
func (k signingKey) assert(client string, changes ...any) []string {
	reported := map[string]any{"iss": client, "sub": client, "aud": base + tokenPath, "exp": time.Now().Add(time.Minute).Unix()}
	for i := 0; i < len(changes); i += 2 {
		reported[changes[i].(string)] = changes[i+1]
	}
	payload, err := json.Marshal(reported)
	testenv.RequireNoError(k.t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: k.JSONWebKey}, nil)
	testenv.RequireNoError(k.t, err)
	signed, err := signer.Sign(payload)
	testenv.RequireNoError(k.t, err)
	assertion, err := signed.CompactSerialize()
	testenv.RequireNoError(k.t, err)
	return []string{"client_assertion_type", oidc.ClientAssertionTypeJWTAssertion, "client_assertion", assertion}
}

func TestPrivateKeyJWT(t *testing.T) {
	key, keysURL := newSigningKey(t, "one"), `,"jwks_uri":"`+site+`/keys"`
	for name, fields := range map[string]string{
		"as its method":       `,"token_endpoint_auth_method":"private_key_jwt"` + keysURL,
		"alone in its list":   `,"token_endpoint_auth_methods_supported":["private_key_jwt"]` + keysURL,
		"with keys inline":    `,"token_endpoint_auth_method":"private_key_jwt","jwks":` + key.set(),
		"with a planted hash": `,"token_endpoint_auth_method":"private_key_jwt","secret_hash":"` + base64.StdEncoding.EncodeToString(hashToken("")) + `"` + keysURL,
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t)
			n := r.online()
			n.serve("/keys", text(key.set()))
			id := n.publish("/client", fields)
			code, unsigned := r.code(id), key.assert(id)
			unsigned[3] = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(unsigned[3], ".")[1] + "."
			for defect, provided := range map[string][]string{
				"no assertion":     nil,
				"unsigned":         unsigned,
				"another key":      newSigningKey(t, "one").assert(id),
				"an unknown key":   newSigningKey(t, "two").assert(id),
				"another issuer":   key.assert(id, "iss", site+"/other"),
				"another subject":  key.assert(id, "sub", site+"/other"),
				"another audience": key.assert(id, "aud", "https://other.example/token"),
				"expired":          key.assert(id, "exp", time.Now().Add(-time.Second).Unix()),
				"endless":          key.assert(id, "exp", nil),
				"too long a life":  key.assert(id, "exp", time.Now().Add(2*time.Hour).Unix()),
				"not yet valid":    key.assert(id, "nbf", time.Now().Add(time.Hour).Unix()),
			} {
				assertEqual(t, defect, r.exchange(id, code, provided...).status, http.StatusUnauthorized)
			}
			tokens := r.exchange(id, code, key.assert(id)...)
			assertEqual(t, "a good one", r.isTokenAccepted(tokens.Access), true)
			assertEqual(t, "a refresh without one", r.renew(id, tokens.Refresh).status, http.StatusUnauthorized)
			assertEqual(t, "for the issuer, with no client_id", r.isTokenAccepted(r.exchange("", r.code(id), key.assert(id, "aud", base)...).Access), true)
		})
	}
}

// ChatGPT's document is reported to be of this kind.
func TestDocumentThatOffersAKeyAndNoneMayUseEither(t *testing.T) {
	r, key := newFixture(t), newSigningKey(t, "one")
	n := r.online()
	id := n.publish("/client", `,"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":["none","private_key_jwt"],
		"jwks_uri":"`+n.serve("/keys", text(key.set()))+`"`)
	assertEqual(t, "none", r.isTokenAccepted(r.connect(id).Access), true)
	assertEqual(t, "its key", r.isTokenAccepted(r.connect(id, key.assert(id)...).Access), true)
	assertEqual(t, "a wrong key", r.connect(id, newSigningKey(t, "one").assert(id)...).Error, "invalid_client")

	keyless := n.publish("/keyless", "")
	assertEqual(t, "an assertion that nothing can check", r.connect(keyless, key.assert(keyless)...).Error, "invalid_client")
}

func TestKeysAreFetchedSparinglyAndTheirAbsenceIsNoRefusal(t *testing.T) {
	r, key := newFixture(t), newSigningKey(t, "one")
	n := r.online()
	id := n.publish("/client", `,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"`+n.serve("/keys", status(http.StatusBadGateway))+`"`)
	assertEqual(t, "while the keys are away", r.connect(id, key.assert(id)...).status, http.StatusServiceUnavailable)
	n.serve("/keys", text(key.set()))
	for i := range 300 {
		r.exchange(id, "made-up", newSigningKey(t, fmt.Sprint(i)).assert(id)...)
	}
	if fetches := n.getHitCount("/keys"); fetches > 40 {
		t.Errorf("300 made-up keys caused %d fetches", fetches)
	}
	assertEqual(t, "the real key meanwhile", r.isTokenAccepted(r.connect(id, key.assert(id)...).Access), true)
}
