package adapters_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const clientSecret = "the client's secret"

func withClientCredentials(s *adapters.Settings) {
	s.Secrets["client_id"], s.Secrets["client_secret"], s.Secrets["refresh"] = "proxy", clientSecret, "refresh-token-0"
}

func respondWithGrant(n, seconds int) http.HandlerFunc {
	return respondOK(fmt.Sprintf(`{"access_token":"access-token-%d","refresh_token":"refresh-token-%[1]d","token_type":"bearer","expires_in":%d}`, n, seconds))
}

func TestClientCredentials(t *testing.T) {
	const outgoing = "POST /1/oauth2/token grant_type=client_credentials&scope=erp.read+erp.write"
	f := startFixture(t, buildToolYAML("write", postStep)+readDocumentedExample(t, "erp-sign-in.md", "yaml oauth"), withClientCredentials)
	f.setRoute("POST /1/oauth2/token", respondWithGrant(1, 3600), respondWithGrant(2, 1), respondWithGrant(3, 3600))
	f.setRoute("POST /a", respondOK(`"access-token-1 refresh-token-1"`), respondWith(401, ""), respondOK(`{}`))
	f.AssertSucceeds("run", `{}`, `"[secret] [secret]"`)
	f.AssertFails("run", `{}`, adapters.Unavailable, "credentials")
	requests := f.assertRequests(outgoing, "POST /a 1", "POST /a 1")
	user, password, _ := requests[0].BasicAuth()
	f.AssertEqual([]any{user, password, getRequestCredentials(requests[2])}, `["proxy","`+url.QueryEscape(clientSecret)+`","Bearer access-token-1, "]`)

	f.AssertSucceeds("run", `{}`)
	time.Sleep(510 * time.Millisecond) // half of the second token's life
	f.AssertSucceeds("run", `{}`)
	f.AssertEqual(getRequestCredentials(f.assertRequests(outgoing, "POST /a 1", outgoing, "POST /a 1")[3]), "Bearer access-token-3, ")
}

const refreshTokenAuth = `
auth:
  oauth: {token_url: '"/token"', client_id: .secrets.client_id, client_secret: .secrets.client_secret, client_auth: body, refresh_token: .secrets.refresh}`

func TestARotatedRefreshTokenServesEveryOrganisationAndOutlivesAReload(t *testing.T) {
	outgoing := func(n int) string {
		return fmt.Sprint("POST /token client_id=proxy&client_secret=", url.QueryEscape(clientSecret), "&grant_type=refresh_token&refresh_token=refresh-token-", n)
	}
	f := startFixture(t, buildToolYAML("read", postStep)+refreshTokenAuth, withClientCredentials)
	f.setRoute("POST /token", respondWithGrant(1, 3600), respondWithGrant(2, 3600), respondOK(`{"access_token":"no-new-refresh-token"}`))
	f.setRoute("POST /a", respondWith(401, ""), respondOK(`{}`))
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(outgoing(0), "POST /a 1", outgoing(1), "POST /a 1")
	f.Org.ID = "other"
	f.AssertSucceeds("run", `{}`)
	f.reload()
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(outgoing(2), "POST /a 1", outgoing(2), "POST /a 1")
}

func TestTokenEndpointErrorOmitsResponseData(t *testing.T) {
	for expectedMessage, reply := range map[string]http.HandlerFunc{
		"HTTP 400, invalid_grant": respondWith(400, `{"error":"invalid_grant","error_description":"refresh-token-0"}`),
		"HTTP 401":                respondWith(401, `{"error":"refresh-token-0"}`),
		"HTTP 307":                respondWith(307, "refresh-token-0", "Location", "/elsewhere"),
		"holds no token":          respondOK(`{"expires_in":"refresh-token-0"}`),
		"not reached":             dropConnection,
	} {
		f := startFixture(t, buildToolYAML("write", postStep)+refreshTokenAuth, withClientCredentials)
		f.setRoute("POST /token", reply)
		failure := f.AssertFails("run", `{}`, adapters.Unavailable, "could not sign in").Failure
		f.AssertContains(failure.Cause.Error(), expectedMessage)
		f.assertNotContains(failure, "refresh-token-0")
		f.AssertEqual(len(f.takeRequests()), "1")
	}
}

func TestSecretIsNotSentToAnotherHostInPlaintext(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+strings.Replace(refreshTokenAuth, "/token", "http://login.example.com/token", 1), withClientCredentials, func(s *adapters.Settings) {
		s.Playback = http.NewFileTransport(http.Dir(t.TempDir())) // nothing can leave
	})
	f.AssertContains(f.AssertFails("run", `{}`, adapters.Unavailable).Failure.Cause.Error(), "must yield an https:// address")
}

func TestSignedAssertions(t *testing.T) {
	certificate := testenv.NewCertificate(t, time.Hour)
	thumbprint := sha256.Sum256(certificate.Leaf.Raw)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.RequireNoError(t, err)
	rsaPEM := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	signIn := func(more, key string) *fixture {
		f := startFixture(t, buildToolYAML("read", postStep)+readDocumentedExample(t, "erp-sign-in.md", "yaml assertion")+more, withClientCredentials, func(s *adapters.Settings) {
			s.Secrets["private_key"], s.Secrets["certificate"], s.Secrets["certificate_id"] = key, certificate.KeyPEM+certificate.PEM, "k1"
		})
		f.setRoute("POST /oauth2/token", respondWithGrant(1, 3600))
		return f
	}
	for _, c := range []struct {
		more, key, field, grant string
		algorithm               jose.SignatureAlgorithm
		public                  any
	}{
		{"", rsaPEM, "client_assertion", "client_credentials", jose.PS256, key.Public()},
		{"", certificate.PEM + certificate.KeyPEM, "client_assertion", "client_credentials", jose.ES256, certificate.Leaf.PublicKey},
		{"\n      as: grant\n      algorithm: RS256", rsaPEM, "assertion", "urn:ietf:params:oauth:grant-type:jwt-bearer", jose.RS256, key.Public()},
	} {
		f := signIn(c.more, c.key)
		f.AssertSucceeds("run", `{}`)
		form, _ := url.ParseQuery(f.takeRequests()[0].body)
		signed, err := jose.ParseSignedCompact(form.Get(c.field), []jose.SignatureAlgorithm{c.algorithm})
		testenv.RequireNoError(t, err)
		payload, err := signed.Verify(c.public)
		testenv.RequireNoError(t, err)
		var claims struct {
			Iss, Sub, Aud, Scope, Jti string
			Iat, Exp                  int
		}
		testenv.RequireNoError(t, json.Unmarshal(payload, &claims))
		header := signed.Signatures[0].Protected
		f.AssertEqual([]any{form.Get("grant_type"), header.KeyID, header.ExtraHeaders["x5t#S256"], claims.Iss, claims.Sub, claims.Aud, claims.Scope, len(claims.Jti), claims.Exp - claims.Iat},
			fmt.Sprintf(`[%q,"k1",%q,"proxy","proxy","%s/oauth2/token","rest_webservices",26,300]`, c.grant, base64.RawURLEncoding.EncodeToString(thumbprint[:]), f.server.URL))
	}
	f := signIn("", "not a key")
	f.AssertContains(f.AssertFails("run", `{}`, adapters.Unavailable).Failure.Cause.Error(), "private key in PEM")
	f = signIn("\n      algorithm: ES256", rsaPEM)
	f.AssertContains(f.AssertFails("run", `{}`, adapters.Unavailable).Failure.Cause.Error(), "cannot sign with ES256")
	f.assertRequests()
}
