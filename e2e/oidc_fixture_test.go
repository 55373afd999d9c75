package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// oidcFixture is a shop whose people come from a real OpenID provider, client/provider.js, behind a tap.
type oidcFixture struct {
	*erpFixture
	provider *faultInjectingProxy
	key      *rsa.PrivateKey // with which the provider signs
	settings providerSettings
	file     string
}

type providerSettings struct {
	Issuer          string                     `json:"issuer"`
	Key             string                     `json:"key"`
	Callback        string                     `json:"callback"`
	Secret          string                     `json:"secret"`
	ClaimsInIDToken bool                       `json:"claimsInIdToken"`
	Accounts        map[string]providerAccount `json:"accounts"`
}

type providerAccount struct {
	Email  string   `json:"email"`
	Groups []string `json:"groups"`
}

// oidcSetup is what a test adds to the usual company.
type oidcSetup struct {
	config          string // top-level keys
	provider        string // keys of the provider, as "key: value,"
	claimsInIDToken bool
}

// newOIDCFixture has one account, "clerk", in the group finance.
func newOIDCFixture(t *testing.T, u oidcSetup) *oidcFixture {
	t.Helper()
	c := &oidcFixture{erpFixture: newERPFixture(t, setup{}), key: newRSAKey(t), file: filepath.Join(t.TempDir(), "provider.json")}
	var address atomic.Value // the provider must know its issuer before it listens
	c.provider = newFaultInjectingProxy(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", address.Load().(string)
	}})
	c.settings = providerSettings{
		Issuer: c.provider.url, Callback: c.baseURL() + "/signin/callback", Secret: "a secret+with/signs", ClaimsInIDToken: u.claimsInIDToken,
		Key:      string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(c.key)})),
		Accounts: map[string]providerAccount{},
	}
	c.addAccount("clerk", "finance")
	var started struct{ Listening struct{ Port int } }
	testenv.RequireNoError(t, json.Unmarshal([]byte(startNode(t, "client/provider.js", c.file).line("{")), &started))
	address.Store(fmt.Sprint("127.0.0.1:", started.Listening.Port))
	c.enableOrgAccess("globex")
	c.configure(u)
	return c
}

func newRSAKey(t *testing.T) *rsa.PrivateKey {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.RequireNoError(t, err)
	return key
}

func (c *oidcFixture) configure(u oidcSetup) {
	c.t.Helper()
	signIn := fmt.Sprintf("sign_in: {provider: {%s name: Company SSO, issuer: %q, client_id: countersign, client_secret: %q}}\n",
		u.provider, c.settings.Issuer, c.settings.Secret)
	c.reload("countersign.yaml", strings.NewReplacer(
		"vars: {company: 1}", "vars: {company: 1}, groups: {finance: [clerk], audit: [viewer]}",
		"vars: {company: 2}", "vars: {company: 2}, groups: {finance: [viewer]}",
	).Replace(setup{config: signIn + u.config}.configText(c.erp.url)))
}

// addAccount gives an account these groups, and the address login@example.com.
func (c *oidcFixture) addAccount(login string, groups ...string) {
	c.t.Helper()
	c.settings.Accounts[login] = providerAccount{login + "@example.com", append([]string{}, groups...)}
	c.publish()
}

func (c *oidcFixture) removeAccount(login string) {
	c.t.Helper()
	delete(c.settings.Accounts, login)
	c.publish()
}

// publish renames, so that the provider never reads half a file.
func (c *oidcFixture) publish() {
	c.t.Helper()
	data, _ := json.Marshal(c.settings)
	testenv.RequireNoError(c.t, os.WriteFile(c.file+".new", data, 0o600))
	testenv.RequireNoError(c.t, os.Rename(c.file+".new", c.file))
}

// passProvider answers the provider's pages until it sends the browser back.
func (b *browser) passProvider(login string) {
	b.t.Helper()
	for i := 0; i < 4 && b.has(`#company-login, #company-consent, [action$="/session/end/confirm"]`); i++ {
		if b.has("#company-login") {
			b.fill("login", login)
		}
		b.click("button")
	}
}

// toCallback signs in at the provider without a screen, and returns the path to which that sends the visitor back.
func (c *oidcFixture) toCallback(v *browserSession, address, login string) string {
	c.t.Helper()
	web := &http.Client{Jar: v.client.Jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Host == c.host() {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := web.Get(address)
	for range 3 {
		testenv.RequireNoError(c.t, err)
		response.Body.Close()
		if back, err := response.Location(); err == nil {
			return back.RequestURI()
		}
		response, err = web.PostForm(response.Request.URL.String(), buildFormValues("login", login))
	}
	c.t.Fatalf("the provider did not send %s back", login)
	return ""
}

// trySignIn goes to the provider as often as the proxy asks, and returns the page where that ends.
func (c *oidcFixture) trySignIn(v *browserSession, login string) page {
	c.t.Helper()
	at := v.get("/signin/provider")
	for i := 0; i < 2 && at.location != nil; i++ {
		at = v.get(c.toCallback(v, at.location.String(), login))
	}
	return at
}

// signInUser is someone who has signed in through the provider.
func (c *oidcFixture) signInUser(login string) *browserSession {
	c.t.Helper()
	v := c.newAnonymousSession()
	assertContains(c.t, c.trySignIn(v, login).body, "Sign out")
	return v
}

// roles is what list_orgs says, with inherited roles, such as "[{acme [clerk viewer]}]".
func (a *agent) roles() string {
	a.t.Helper()
	var orgs struct {
		Items []struct {
			ID    string
			Roles []string
		}
	}
	testenv.RequireNoError(a.t, json.Unmarshal(a.call("list_orgs", `{}`).assertOutcome("done").Result, &orgs))
	return fmt.Sprint(orgs.Items)
}
