package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

const recheckSoon = "recheck: 1s,"

// afterRechecks calls until the proxy has made n more requests to a route of the provider. No call may see other roles.
func (c *oidcFixture) afterRechecks(n int, route string, connected *agent, roles string) {
	c.t.Helper()
	n += len(c.provider.listRequests(route))
	waitUntil(c.t, "the proxy asks "+route, func() bool {
		if actual := connected.roles(); actual != roles {
			c.t.Fatalf("roles while the proxy asks %s: got %s, want %s", route, actual, roles)
		}
		time.Sleep(100 * time.Millisecond)
		return len(c.provider.listRequests(route)) >= n
	})
}

const financeRoles, auditRoles = "[{acme [clerk viewer]} {globex [viewer]}]", "[{acme [viewer]}]"

func TestProvidersGroupsAreRechecked(t *testing.T) {
	t.Parallel()
	for name, u := range map[string]oidcSetup{
		"groups in the ID token":   {provider: recheckSoon, claimsInIDToken: true},
		"groups in the user info":  {provider: recheckSoon},
		"a scope is not granted":   {provider: recheckSoon + "scopes: [openid, profile, email, offline_access, groups],"},
		"consent is always sought": {provider: recheckSoon + "parameters: {prompt: consent},"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newOIDCFixture(t, u)
			person, p := c.signInUser("clerk"), c.register("Test")
			actual := p.exchange(person.consent(p, "*"))
			connected := c.newBearerAgent(actual.Access)
			c.afterRechecks(2, "POST /token", connected, financeRoles)
			refreshes := c.provider.listRequests("POST /token")
			assertContains(t, refreshes[len(refreshes)-1].body, "grant_type=refresh_token", "scope=openid+profile+email+offline_access")
			connected.call("recordPayment", `{"invoice":"2","amount":1,"org":"acme"}`).assertOutcome("done")
			connected.call("recordPayment", `{"invoice":"6","amount":1,"org":"globex"}`).assertOutcome("not_permitted")

			c.addAccount("clerk", "audit", "unmapped")
			waitUntil(t, "the new groups hold", func() bool { return connected.roles() == auditRoles })
			connected.call("getInvoice", `{"id":"6","org":"globex"}`).assertOutcome("not_permitted")
			c.addAccount("clerk")
			waitUntil(t, "the connection ends with the last group", func() bool { return connected.status() == http.StatusUnauthorized })

			c.addAccount("clerk", "finance")
			person = c.signInUser("clerk")
			assertEqual(t, "the ended connection, with the group back", connected.status(), http.StatusUnauthorized)
			actual = p.exchange(person.consent(p, "*"))
			connected = c.newBearerAgent(actual.Access)
			assertEqual(t, "a new connection", connected.roles(), financeRoles)
			c.removeAccount("clerk")
			waitUntil(t, "the leaver is refused", func() bool { return connected.status() == http.StatusUnauthorized })
			assertEqual(t, "the leaver's refresh", p.refresh(actual.Refresh).Error, "invalid_grant")
			assertEqual(t, "the leaver's browser", person.get("/").url.Path, "/signin")
			c.addAccount("clerk", "finance")
			c.signInUser("clerk")
			assertEqual(t, "the old connection, once they are back", connected.status(), http.StatusUnauthorized)
			assertEqual(t, "writes", c.erp.countWrites(), 1)
		})
	}
}

func TestProviderThatIsUnavailableEndsNoConnection(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: recheckSoon})
	connected := c.signInUser("clerk").connect("*")
	unavailable := respondWith(http.StatusServiceUnavailable, "text/html", "<h1>Back soon</h1>")
	for _, outage := range []struct {
		route  string
		fault  fault
		reload bool // which empties the caches
	}{
		{"POST /token", dropRequest, false},
		{"POST /token", unavailable, false},
		{"POST /token", respondWith(http.StatusUnauthorized, "application/json", `{"error":"invalid_client"}`), false},
		{"GET /me", unavailable, false},
		{"GET /me", respondWith(http.StatusOK, "application/json", `{"sub":"another","groups":["audit"]}`), false},
		{"GET /jwks", unavailable, true},
		{"GET /.well-known/openid-configuration", dropRequest, true},
	} {
		c.provider.injectFault(outage.route, outage.fault)
		if outage.reload {
			c.configure(oidcSetup{provider: recheckSoon, config: "# " + outage.route})
		}
		c.afterRechecks(2, outage.route, connected, financeRoles)
		c.provider.injectFault(outage.route, nil)
		c.afterRechecks(2, "GET /me", connected, financeRoles)
	}
	c.addAccount("clerk", "audit")
	waitUntil(t, "rechecks go on", func() bool { return connected.roles() == auditRoles })

	c.provider.injectFault("GET /me", unavailable)
	assertContains(t, c.trySignIn(c.newAnonymousSession(), "clerk").body, "cannot be reached")
	c.provider.injectFault("POST /token", unavailable)
	assertContains(t, c.trySignIn(c.newAnonymousSession(), "clerk").body, "cannot be reached")
}

// advanceTime puts the provider's last word on everyone further into the past.
func (c *oidcFixture) advanceTime(elapsed time.Duration) {
	c.t.Helper()
	update := fmt.Sprint(`UPDATE people SET checked_at = checked_at - `, elapsed.Microseconds())
	if c.database != "" {
		testenv.RequireNoError(c.t, testservers.Exec(c.database, update))
		return
	}
	db, err := sql.Open("sqlite", "file:"+filepath.Join(c.dir, "data", "ledger.db")+"?_pragma=busy_timeout(30000)")
	testenv.RequireNoError(c.t, err)
	defer db.Close()
	_, err = db.Exec(update)
	testenv.RequireNoError(c.t, err)
}

func TestProvidersWordHoldsForAnHourAtMost(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: "recheck: 1h,"})
	person := c.signInUser("clerk")
	connected, before := person.connect("*"), len(c.provider.listRequests("POST /token"))
	c.addAccount("clerk", "audit")
	c.advanceTime(55 * time.Minute)
	assertEqual(t, "roles within the hour", connected.roles(), financeRoles)
	assertEqual(t, "rechecks within the hour", len(c.provider.listRequests("POST /token")), before)
	c.advanceTime(5 * time.Minute)
	assertEqual(t, "roles in the first call after it", connected.roles(), auditRoles)

	c.configure(oidcSetup{provider: recheckSoon})
	c.provider.injectFault("POST /token", dropRequest)
	c.advanceTime(55 * time.Minute)
	assertEqual(t, "roles with the provider away", connected.roles(), auditRoles)
	c.advanceTime(5 * time.Minute)
	assertEqual(t, "a call once it has been away for an hour", connected.status(), http.StatusServiceUnavailable)
	assertContains(t, person.get("/").body, "cannot be reached")
	c.provider.injectFault("POST /token", nil)
	waitUntil(t, "the connection works again", func() bool { return connected.status() == http.StatusOK })
}

func TestWithoutARefreshTokenASignInLastsAnHour(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: "scopes: [openid, profile, email],"})
	person := c.signInUser("clerk")
	connected := person.connect("*")
	assertContains(t, c.log.String(), "allow offline_access")
	c.advanceTime(55 * time.Minute)
	assertEqual(t, "roles within the hour", connected.roles(), financeRoles)
	c.advanceTime(5 * time.Minute)
	assertEqual(t, "a call after it", connected.status(), http.StatusUnauthorized)
	assertEqual(t, "the browser", person.get("/").url.Path, "/signin")
}

// withQueryParameter sets a parameter of an address, or removes it if value is empty.
func withQueryParameter(address, name, value string) string {
	parsed, _ := url.Parse(address)
	query := parsed.Query()
	query.Set(name, value)
	if value == "" {
		query.Del(name)
	}
	parsed.RawQuery = query.Encode()
	return parsed.String()
}

func TestWrongAnswerAtTheCallbackSignsNobodyIn(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: "parameters: {prompt: consent},"})
	begin := func(v *browserSession) string { return v.get("/signin/provider").location.String() }
	refused := func(label string, v *browserSession, callback, text string) {
		t.Helper()
		actual := v.get(callback)
		assertEqual(t, label, fmt.Sprint(actual.status, strings.Contains(actual.body, text), v.get("/").url.Path), "400 true/signin")
	}
	for _, wrong := range [][3]string{
		{"state", "another", "another browser"}, {"state", "", "another browser"},
		{"iss", "https://other.example", "wrong issuer"}, {"iss", "", "wrong issuer"},
		{"code", "made-up", "not accepted"}, {"error", "access_denied", "did not sign you in"},
	} {
		v := c.newAnonymousSession()
		refused(wrong[0]+"="+wrong[1], v, withQueryParameter(c.toCallback(v, begin(v), "clerk"), wrong[0], wrong[1]), wrong[2])
	}
	for _, nonce := range []string{"another", ""} {
		v := c.newAnonymousSession()
		refused("nonce="+nonce, v, c.toCallback(v, withQueryParameter(begin(v), "nonce", nonce), "clerk"), "not accepted")
	}

	c.addAccount("auditor", "audit")
	hasty := c.newAnonymousSession()
	forceLogin := hasty.get("/signin/provider?afresh").location.String()
	refused("a fresh sign-in that the browser made an ordinary one", hasty,
		c.toCallback(hasty, withQueryParameter(withQueryParameter(forceLogin, "prompt", "consent"), "max_age", ""), "auditor"), "auth_time")

	v, other := c.newAnonymousSession(), c.newAnonymousSession()
	good := c.toCallback(v, begin(v), "clerk")
	refused("in a browser that began nothing", other, good, "another browser")
	theirs, _ := url.Parse(begin(other))
	refused("another's code under one's own state", other, withQueryParameter(good, "state", theirs.Query().Get("state")), "not accepted")
	assertNotContains(t, c.mustRunCommand("person", "list"), "clerk@example.com")
	assertContains(t, v.get(good).body, "Sign out")
	assertEqual(t, "a second time", v.get(good).status, http.StatusBadRequest)
}

func TestProviderAccountNeverTakesOverALocalOne(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	local := c.createUser("clerk@example.com", "acme", "controller").connect("*")
	// Both its subject and its address are the local account's address.
	c.settings.Accounts["clerk@example.com"] = providerAccount{"clerk@example.com", []string{"audit"}}
	c.publish()
	namesake := c.signInUser("clerk@example.com").connect("*")
	assertEqual(t, "the provider's account", namesake.roles(), auditRoles)
	assertEqual(t, "its connections", namesake.call("list_connections", `{}`).assertOutcome("done").getField("total"), "1")
	assertEqual(t, "the local account", local.roles(), "[{acme [clerk controller viewer]}]")
	assertEqual(t, "its password", c.newAnonymousSession().submit(page{}, "/signin", "email", "clerk@example.com", "password", password).url.Path, "/")
	if _, _, err := c.runCommand("access", "set", "clerk@example.com", "--org", "globex", "--role", "clerk"); err == nil {
		t.Error("a command chose between two people with one address")
	}
}

func TestSomeoneElseCanTakeOverTheConsentPage(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	c.addAccount("auditor", "audit")
	b := c.browser()
	b.visit(c.register("A program").authorization())
	b.click("#provider")
	b.passProvider("clerk")
	assertContains(t, b.text("main"), "Signed in as clerk@example.com")
	b.screenshot("consent-two-organisations")
	b.click(`form[action="/signout"] button`)
	b.click("#provider")
	b.find("#company-login")
	b.passProvider("auditor")
	assertContains(t, b.text("main"), "Signed in as auditor@example.com")
	assertNotContains(t, b.text("main"), "globex")
	assertEqual(t, "requests for a password again", strings.Count(fmt.Sprint(c.provider.listRequests("GET /auth?")), "prompt=login"), 1)
}

func TestDocumentedProvidersPassCheck(t *testing.T) {
	t.Parallel()
	const page = "docs/company-sign-in.md"
	usual := readDocExample(t, "docs/configuration.md", "yaml config")
	beforeOrgs, _, _ := strings.Cut(usual, "orgs:")
	_, roles, _ := strings.Cut(usual, "roles:")
	for name, config := range map[string]string{
		"any provider": beforeOrgs + readDocExample(t, page, "yaml provider") + "roles:" + roles,
		"Entra ID":     usual + readDocExample(t, page, "yaml entra"),
		"Okta":         usual + readDocExample(t, page, "yaml okta"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestServer(t, map[string]string{"countersign.yaml": config, policyFile: buildPolicy("")})
			s.env = []string{"TENANT_ID=tenant", "SSO_CLIENT_ID=id", "SSO_CLIENT_SECRET=secret"}
			assertContains(t, s.mustRunCommand("check"), "organisations: 1")
		})
	}
}
