package e2e

import (
	"crypto"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// acceptTokens makes the provider the only authorization server.
func (c *oidcFixture) acceptTokens() {
	c.t.Helper()
	c.configure(oidcSetup{config: "oauth: {enabled: false}", provider: fmt.Sprintf("access_tokens: {audience: %q},", c.url())})
}

// hostAtProvider is a host that has registered with the provider itself, and got its JWT for the scopes, if any are given.
func (c *oidcFixture) hostAtProvider(b *browser, library, scopes string) *mcpHost {
	c.t.Helper()
	host := c.mcpHost(library)
	link := host.ask("getInvoice", `{"id":"2","org":"acme"}`).link()
	assertContains(c.t, link, c.provider.url+"/auth?")
	if scopes != "" {
		link = withQueryParameter(link, "scope", scopes)
	}
	b.visit(link)
	b.passProvider("clerk")
	host.result().assertOutcome("done")
	return host
}

func TestOfficialClientsUseTheProvidersOwnTokens(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	c.acceptTokens()
	assertContains(t, c.newAnonymousSession().get("/.well-known/oauth-protected-resource/mcp").body, `"authorization_servers":["`+c.provider.url+`"]`)
	assertEqual(t, "the proxy's own metadata", c.newAnonymousSession().get("/.well-known/oauth-authorization-server").status, http.StatusNotFound)
	b := c.browser()
	reader, writer := c.hostAtProvider(b, "sdk", "erp.read"), c.hostAtProvider(b, "client", "")
	payment := `{"invoice":"2","amount":1,"org":"acme"}`
	assertContains(t, c.newBearerAgent(reader.tokens.Access).post(callBody("recordPayment", payment)).header.Get("WWW-Authenticate"), "insufficient_scope")
	assertEqual(t, "payments by the reader", c.readPayments(), 0)
	writer.ask("recordPayment", "%s", payment).result().assertOutcome("done")
	assertEqual(t, "roles", c.newBearerAgent(writer.tokens.Access).roles(), financeRoles)

	var listed struct{ Items []struct{ ID string } }
	testenv.RequireNoError(t, json.Unmarshal(writer.ask("list_connections", `{}`).result().assertOutcome("done").Result, &listed))
	if len(listed.Items) != 2 {
		t.Fatalf("want a connection for each client, got %v", listed.Items)
	}
	writer.ask("revoke_connection", `{"id":%q}`, listed.Items[1].ID).result().assertOutcome("done")
	assertEqual(t, "the revoked one", c.newBearerAgent(reader.tokens.Access).status(), http.StatusUnauthorized)
	c.provider.injectFault("GET /jwks", dropRequest)
	assertEqual(t, "the other, with the provider away", c.newBearerAgent(writer.tokens.Access).status(), http.StatusOK)
	assertNotContains(t, c.log.String()+c.mustRunCommand("audit", "export")+fmt.Sprint(c.erp.listRequests("")), writer.tokens.Access)

	// A 401 would make the client drop a token that may be good.
	c.configure(oidcSetup{provider: fmt.Sprintf("access_tokens: {audience: %q},", c.url())})
	assertEqual(t, "with no keys to check it by", c.newBearerAgent(writer.tokens.Access).status(), http.StatusServiceUnavailable)
	c.configure(oidcSetup{})
	assertEqual(t, "where such tokens are not configured", c.newBearerAgent(writer.tokens.Access).status(), http.StatusUnauthorized)
}

type jwtFields = map[string]any

// signedJWT signs with an RSA key, a shared secret or, given nil, nothing. It shares no code with the product.
func signedJWT(t *testing.T, algorithm, keyID string, key any, claims jwtFields) string {
	t.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	header, _ := json.Marshal(jwtFields{"alg": algorithm, "kid": keyID, "typ": "at+jwt"})
	payload, _ := json.Marshal(claims)
	text := encode(header) + "." + encode(payload)
	var signature []byte
	switch key := key.(type) {
	case *rsa.PrivateKey:
		digest := sha256.Sum256([]byte(text))
		var err error
		signature, err = rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		testenv.RequireNoError(t, err)
	case []byte:
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		signature = mac.Sum(nil)
	}
	return text + "." + encode(signature)
}

func TestBadProviderTokensAreRejected(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	c.acceptTokens()
	issued := strings.Split(c.hostAtProvider(c.browser(), "client", "").tokens.Access, ".")
	var claims jwtFields
	payload, _ := base64.RawURLEncoding.DecodeString(issued[1])
	testenv.RequireNoError(t, json.Unmarshal(payload, &claims))
	// with is the provider's token, changed and signed again by the provider's key.
	with := func(name string, value any) string {
		other := maps.Clone(claims)
		other[name] = value
		if value == nil {
			delete(other, name)
		}
		return signedJWT(t, "RS256", "current", c.key, other)
	}
	assertEqual(t, "signed again as it was", c.newBearerAgent(with("jti", "another")).status(), http.StatusOK)

	now, otherKey, requests := time.Now().Unix(), newRSAKey(t), len(c.erp.listRequests(""))
	publicKey, _ := x509.MarshalPKIXPublicKey(&c.key.PublicKey)
	for name, token := range map[string]string{
		"another audience":         with("aud", "https://other.example/mcp"),
		"the sign-in's audience":   with("aud", "countersign"),
		"no audience":              with("aud", nil),
		"another issuer":           with("iss", "https://other.example"),
		"expired":                  with("exp", now-1),
		"no expiry":                with("exp", nil),
		"not valid yet":            with("nbf", now+3600),
		"issued over an hour ago":  with("iat", now-3700),
		"no subject":               with("sub", nil),
		"a program's own":          with("sub", claims["client_id"]),
		"unsigned":                 signedJWT(t, "none", "current", nil, claims),
		"its signature cut off":    issued[0] + "." + issued[1] + ".",
		"another's signature":      issued[0] + "." + strings.Split(with("sub", "director"), ".")[1] + "." + issued[2],
		"HS256 by the public key":  signedJWT(t, "HS256", "current", publicKey, claims),
		"HS256 by a client secret": signedJWT(t, "HS256", "current", []byte(c.settings.Secret), claims),
		"another key":              signedJWT(t, "RS256", "current", otherKey, claims),
		"an unknown key":           signedJWT(t, "RS256", "unknown", otherKey, claims),
	} {
		assertEqual(t, name, c.newBearerAgent(token).post(callBody("getInvoice", `{"id":"2","org":"acme"}`)).status, http.StatusUnauthorized)
	}
	assertEqual(t, "none of the scopes", c.newBearerAgent(with("scope", "openid")).status(), http.StatusForbidden)
	assertEqual(t, "ERP requests", len(c.erp.listRequests("")), requests)

	claims["iat"] = time.Now().Unix() + 1
	assertEqual(t, "a later token's groups", c.newBearerAgent(with("groups", []string{"audit"})).roles(), auditRoles)
	assertEqual(t, "which the earlier token does not undo", c.newBearerAgent(strings.Join(issued, ".")).roles(), auditRoles)
}

// The claims are those that each vendor documents. Neither vendor signs them here, so this shows only how they are read.
func TestTokensInTheFormsThatVendorsDocument(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	bearer := func(more jwtFields) *agent {
		claims := jwtFields{"iss": c.settings.Issuer, "aud": "the-api", "iat": time.Now().Unix(), "exp": time.Now().Unix() + 5400}
		maps.Copy(claims, more)
		return c.newBearerAgent(signedJWT(t, "RS256", "current", c.key, claims))
	}
	c.configure(oidcSetup{provider: "access_tokens: {audience: the-api, subject_claim: oid},"})
	entra := jwtFields{"ver": "2.0", "sub": "pairwise", "oid": "first", "azp": "script", "scp": "erp.read erp.write", "groups": []string{"finance"}}
	assertEqual(t, "Entra ID", bearer(entra).roles(), financeRoles)
	delete(entra, "groups")
	entra["_claim_names"] = jwtFields{"groups": "src1"}
	assertEqual(t, "Entra ID, with too many groups", bearer(entra).status(), http.StatusUnauthorized)
	assertEqual(t, "Entra ID, a program's own", bearer(jwtFields{"sub": "app", "oid": "app", "azp": "script", "roles": []string{"erp.read"}}).status(), http.StatusForbidden)

	// Okta's access tokens have the login in sub, and in uid what its ID tokens have in sub.
	c.configure(oidcSetup{provider: "access_tokens: {audience: the-api, subject_claim: uid},"})
	c.signInUser("clerk").connect("*")
	okta := bearer(jwtFields{"ver": 1, "sub": "clerk@example.com", "uid": "clerk", "cid": "script", "scp": []string{"openid", "erp.read"}})
	assertEqual(t, "Okta, the connections of one person", okta.call("list_connections", `{}`).assertOutcome("done").getField("total"), "2")
	assertEqual(t, "Okta, a program's own", bearer(jwtFields{"sub": "script", "cid": "script", "scp": []string{"erp.read"}}).status(), http.StatusUnauthorized)
}
