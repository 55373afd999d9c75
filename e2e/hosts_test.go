package e2e

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const (
	allowButton = `button[value="allow"]`
	shortTokens = "oauth: {access_token_life: 10s}"
)

func TestOfficialClientsSignInWithALocalAccount(t *testing.T) {
	t.Parallel()
	for _, library := range libraries {
		t.Run(library, func(t *testing.T) {
			s := newERPFixture(t, setup{config: shortTokens})
			s.createUser("clerk@example.com", "acme", "clerk")
			connectionFromStartToEnd(s, library, func(b *browser) { b.signIn("clerk@example.com") })
		})
	}
}

func TestOfficialClientsSignInThroughTheProvider(t *testing.T) {
	t.Parallel()
	for _, library := range libraries {
		t.Run(library, func(t *testing.T) {
			c := newOIDCFixture(t, oidcSetup{config: shortTokens, provider: "recheck: 2s,"})
			connectionFromStartToEnd(c.erpFixture, library, func(b *browser) {
				b.screenshot("signin-provider")
				b.click("#provider")
				b.passProvider("clerk")
			})
		})
	}
}

// connectionFromStartToEnd has a host discover, register, sign in, call, refresh, and be revoked.
func connectionFromStartToEnd(s *erpFixture, library string, signIn func(*browser)) {
	t, b, host := s.t, s.browser(), s.mcpHost(library)
	b.visit(host.ask("recordPayment", `{"invoice":"2","amount":"1.00"}`).link())
	signIn(b)
	assertContains(t, b.text("main"), "Host on "+library, "127.0.0.1:", "clerk@example.com")
	b.click(allowButton)
	host.result().assertOutcome("done")
	assertEqual(t, "payments", s.readPayments(), 1)
	assertEqual(t, "audited as", s.readAuditRecords("call")[0].CallerName, "clerk@example.com")

	first := host.tokens
	waitUntil(t, "the access token expires", func() bool { return s.newBearerAgent(first.Access).status() == http.StatusUnauthorized })
	assertEqual(t, "connections after a refresh", host.ask("list_connections", `{}`).result().assertOutcome("done").getField("total"), "1")
	assertEqual(t, "the refresh token has rotated", host.tokens.Refresh != first.Refresh, true)

	latest := host.tokens
	b.visit("/")
	b.click(`form[action$="/revoke"] button`)
	assertEqual(t, "the access token once revoked", s.newBearerAgent(latest.Access).status(), http.StatusUnauthorized)
	b.visit(host.ask("recordPayment", `{"invoice":"2","amount":"2.00"}`).link())
	b.click(`button[value="decline"]`)
	assertContains(t, host.answer().Error, "access_denied")
	assertEqual(t, "payments once revoked", s.readPayments(), 1)
}

// readingHost has been allowed only to read, and has just been asked to pay.
func readingHost(t *testing.T, library string) (*erpFixture, *browser, *mcpHost) {
	s := newERPFixture(t, setup{})
	s.createUser("clerk@example.com", "acme", "clerk")
	b, host := s.browser(), s.mcpHost(library)
	b.visit(host.ask("getInvoice", `{"id":"2"}`).link())
	b.signIn("clerk@example.com")
	b.toggle(`[value="erp.write"]`)
	b.toggle(`[value="erp.send"]`)
	b.click(allowButton)
	host.result().assertOutcome("done")
	assertEqual(t, "scope", host.tokens.Scope, "erp.read")
	return s, b, host.ask("recordPayment", `{"invoice":"2","amount":"1.00"}`)
}

func TestCurrentClientFollowsTheScopeChallenge(t *testing.T) {
	s, b, host := readingHost(t, "client")
	b.visit(host.link())
	assertEqual(t, "payments before consent", s.readPayments(), 0)
	b.click(allowButton)
	host.result().assertOutcome("done")
	assertEqual(t, "payments", s.readPayments(), 1)
}

// The older SDK answers the challenge with a refresh, which must not widen what the person allowed.
func TestOlderClientGainsNoScopeByRefreshing(t *testing.T) {
	s, _, host := readingHost(t, "sdk")
	before := host.tokens
	assertContains(t, host.answer().Error, "403 after trying upscoping")
	assertEqual(t, "it has refreshed", host.tokens.Access != before.Access, true)
	assertEqual(t, "scope", host.tokens.Scope, "erp.read")
	assertEqual(t, "payments", s.readPayments(), 0)
	host.ask("getInvoice", `{"id":"2"}`).result().assertOutcome("done")
}

func TestConformanceSuitesAuthorizationScenarios(t *testing.T) {
	requireCurrentNode(t)
	s := newERPFixture(t, setup{config: `oauth: {clients: {conformance: {redirect_uris: ["http://127.0.0.1/callback"]}}}`})
	s.createUser("clerk@example.com", "acme", "clerk")
	b, results := s.browser(), t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	listener.Close()

	suite := startNode(t, conformanceSuite, "authorization",
		"--url", s.baseURL(), "--client-id", "conformance", "--resource", s.url(), "--port", port, "--output-dir", results)
	b.visit(suite.line(s.baseURL() + "/oauth/authorize?"))
	b.signIn("clerk@example.com")
	b.click(allowButton)
	suite.line("Total:")

	// The suite's exit status takes a skipped scenario for a good one.
	passed := map[string]bool{}
	for _, checks := range conformanceChecks(t, results) {
		for _, check := range checks {
			assertEqual(t, check.ID+" "+check.ErrorMessage, check.Status, "SUCCESS")
			passed[check.ID] = true
		}
	}
	assertContains(t, fmt.Sprint(passed), "authorization-server-metadata", "authorization-code-grant")
}
