package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestClientFindsItsWayFromTheChallenge(t *testing.T) {
	s := newERPFixture(t, setup{})
	challenge := s.newBearerAgent("").post(listBody).header.Get("WWW-Authenticate")
	assertContains(t, challenge, `resource_metadata="`+s.baseURL()+`/.well-known/oauth-protected-resource/mcp"`, `scope="erp.read erp.write erp.send"`)
	for _, path := range []string{"/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"} {
		assertContains(t, s.newAnonymousSession().get(path).body, `"resource":"`+s.url()+`"`, `"authorization_servers":["`+s.baseURL()+`"]`)
	}
	metadata := s.newAnonymousSession().get("/.well-known/oauth-authorization-server")
	assertContains(t, metadata.body, `"issuer":"`+s.baseURL()+`"`, `"code_challenge_methods_supported":["S256"]`, `"none"`,
		`"client_id_metadata_document_supported":true`, `"authorization_response_iss_parameter_supported":true`)
	assertEqual(t, "for clients in a browser", metadata.header.Get("Access-Control-Allow-Origin"), "*")

	s.reload("countersign.yaml", setup{config: "oauth: {enabled: false}"}.configText(s.erp.url))
	assertEqual(t, "switched off", s.newAnonymousSession().get("/.well-known/oauth-authorization-server").status, http.StatusNotFound)
	assertNotContains(t, s.newBearerAgent("").post(listBody).header.Get("WWW-Authenticate"), "resource_metadata")
}

func TestPersonSignsInAndConsents(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.createUser("clerk@example.com", "acme", "clerk")
	p, browser := s.register(`<b>Claude</b>`), s.newAnonymousSession()

	signIn := browser.get(p.authorization())
	assertEqual(t, "first", signIn.url.Path, "/signin")
	consent := browser.submit(signIn, "/signin", "email", " Clerk@Example.com", "password", password)
	assertContains(t, consent.body, "&lt;b&gt;Claude&lt;/b&gt;", "localhost:51000", "a program on this computer", "nobody has checked it", "Acme Works")
	assertContains(t, consent.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")

	declined := browser.submit(consent, "/consent", "answer", "decline").location.Query()
	assertEqual(t, "declined", declined.Get("error")+declined.Get("iss"), "access_denied"+s.baseURL())
	allow := []string{"answer", "allow", "org", "acme", "scope", "erp.read"}
	for name, refused := range map[string]page{
		"from another site": browser.do(http.MethodPost, "/consent", consent.form(allow...), "Origin", "https://pages.example"),
		"without its token": browser.submit(consent, "/consent", append(allow, "form_token", "")...),
		"another org":       browser.submit(consent, "/consent", "answer", "allow", "org", "globex", "scope", "erp.read"),
		"no scope":          browser.submit(consent, "/consent", allow[:4]...),
		"a forged request":  browser.submit(consent, "/consent", append(allow, "request", "x")...),
		"by a bearer":       s.newAnonymousSession().do(http.MethodPost, "/consent", consent.form(allow...), "Authorization", "Bearer "+s.clerk.key),
	} {
		assertEqual(t, name, refused.location, nil)
	}
	back := browser.submit(consent, "/consent", allow...).location
	assertEqual(t, "sent back", fmt.Sprint(back.Host, back.Query().Get("state"), back.Query().Get("iss")), fmt.Sprint("localhost:51000", "a state&=", s.baseURL()))
	actual := p.exchange(back.Query().Get("code"))
	assertEqual(t, "scope", actual.Scope, "erp.read")
	s.newBearerAgent(actual.Access).call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	call := s.readAuditRecords("call")[0]
	assertEqual(t, "audited", call.CallerName+call.Client, "clerk@example.com"+p.id)
	assertEqual(t, "consent is asked again", browser.get(p.authorization()).url.Path, "/consent")
	assertNotContains(t, s.log.String()+s.mustRunCommand("audit", "export")+fmt.Sprint(s.erp.listRequests("")), actual.Access, actual.Refresh, password)
}

func TestBadAuthorizationRequests(t *testing.T) {
	s := newERPFixture(t, setup{})
	p := s.register("Test")
	for _, redirect := range []string{
		"", "http://localhost:51000/other", "http://127.0.0.1:51000/callback", "https://localhost/callback", "http://localhost.pages.example/callback",
		"http://localhost:51000/callback?x=1", "http://localhost:51000/callback#x", "http://pages.example@localhost/callback",
	} {
		actual := p.get(p.authorization("redirect_uri", redirect))
		assertEqual(t, redirect, fmt.Sprint(actual.status, actual.location), "400 <nil>")
	}
	assertEqual(t, "an unknown client", p.get(p.authorization("client_id", "nobody")).location, nil)
	for _, bad := range [][3]string{
		{"code_challenge_method", "plain", "invalid_request"}, {"code_challenge", "", "invalid_request"},
		{"resource", "https://other.example/mcp", "invalid_target"}, {"prompt", "none", "interaction_required"},
	} {
		back := p.get(p.authorization(bad[0], bad[1])).location.Query()
		assertEqual(t, bad[0], back.Get("error")+back.Get("iss")+back.Get("state"), bad[2]+s.baseURL()+"a state&=")
	}
	assertNotContains(t, p.get(p.authorization("response_type", "token")).location.String(), "access_token")
	for _, tolerated := range [][2]string{{"resource", strings.ToUpper(s.baseURL()) + "/mcp"}, {"scope", "openid offline_access"}} {
		assertEqual(t, tolerated[1], p.get(p.authorization(tolerated[0], tolerated[1])).url.Path, "/signin")
	}
}

func TestCodeServesOnce(t *testing.T) {
	s := newERPFixture(t, setup{})
	person, p := s.createUser("clerk@example.com", "acme", "clerk"), s.register("Test")
	code := person.consent(p, "acme")
	for _, bad := range [][3]string{
		{"code_verifier", strings.Repeat("a", 43), "invalid_grant"}, {"code_verifier", "", "invalid_grant"},
		{"redirect_uri", "http://localhost:51001/callback", "invalid_grant"}, {"client_id", s.register("Other").id, "invalid_grant"},
		{"resource", "https://other.example/mcp", "invalid_target"}, {"code", "made-up", "invalid_grant"},
	} {
		assertEqual(t, bad[0], p.exchange(code, bad[0], bad[1]).Error, bad[2])
	}
	assertEqual(t, "an unknown client", p.exchange(code, "client_id", "nobody").status, http.StatusUnauthorized)
	assertEqual(t, "a code as a token", s.newBearerAgent(code).status(), http.StatusUnauthorized)
	first := p.exchange(code)
	assertEqual(t, "a refresh token as a token", s.newBearerAgent(first.Refresh).status(), http.StatusUnauthorized)
	assertEqual(t, "the token", s.newBearerAgent(first.Access).status(), http.StatusOK)
	assertEqual(t, "again", p.exchange(code).Error, "invalid_grant")
	assertEqual(t, "the token after that", s.newBearerAgent(first.Access).status(), http.StatusUnauthorized)
}

func TestRefreshTokensRotateWithAGracePeriod(t *testing.T) {
	s := newERPFixture(t, setup{config: "oauth: {access_token_life: 2s, refresh_grace: 3s}"})
	person, p := s.createUser("clerk@example.com", "acme", "clerk"), s.register("Test")
	first := p.exchange(person.consent(p, "acme", "erp.read", "erp.write"))
	waitUntil(t, "the access token expires", func() bool { return s.newBearerAgent(first.Access).status() == http.StatusUnauthorized })
	assertEqual(t, "by another client", s.register("Other").refresh(first.Refresh).Error, "invalid_grant")
	assertEqual(t, "for a wider scope", p.refresh(first.Refresh, "scope", "erp.send").Error, "invalid_scope")

	raced := make([]tokens, 2)
	runConcurrently(2, func(i int) string { raced[i] = p.refresh(first.Refresh); return "" })
	used := time.Now()
	for i, actual := range raced {
		raced[i] = p.refresh(actual.Refresh, "scope", "erp.read erp.send")
		assertEqual(t, "each racer goes on", raced[i].Scope, "erp.read")
	}
	time.Sleep(time.Until(used.Add(3100 * time.Millisecond)))
	latest := p.refresh(raced[0].Refresh)
	assertEqual(t, "the connection's scopes", latest.Scope, "erp.read erp.write")
	assertEqual(t, "reuse after the grace period", p.refresh(first.Refresh).Error, "invalid_grant")
	assertEqual(t, "the latest tokens after that", fmt.Sprint(s.newBearerAgent(latest.Access).status(), p.refresh(latest.Refresh).Error), "401invalid_grant")
}

func TestClientRevokesItsToken(t *testing.T) {
	s := newERPFixture(t, setup{})
	person, p := s.createUser("clerk@example.com", "acme", "clerk"), s.register("Test")
	actual := p.exchange(person.consent(p, "acme"))
	revoke := func(client, token string) int {
		return p.do(http.MethodPost, "/oauth/revoke", buildFormValues("client_id", client, "token", token).Encode()).status
	}
	assertEqual(t, "unknown, and another's", [2]int{revoke(p.id, "nothing"), revoke(s.register("Other").id, actual.Access)}, [2]int{200, 400})
	assertEqual(t, "still live", s.newBearerAgent(actual.Access).status(), http.StatusOK)
	revoke(p.id, actual.Refresh)
	assertEqual(t, "revoked", s.newBearerAgent(actual.Access).status(), http.StatusUnauthorized)
}

func TestTokenIsBoundToItsAudience(t *testing.T) {
	s := newERPFixture(t, setup{})
	connected := s.createUser("clerk@example.com", "acme", "clerk").connect("acme")
	s.reload("countersign.yaml", setup{config: "public_url: https://other.example"}.configText(s.erp.url))
	assertEqual(t, "under another address", connected.status(), http.StatusUnauthorized)
}

func TestStaticAndRegisteredClients(t *testing.T) {
	s := newERPFixture(t, setup{config: `oauth: {clients: {ours: {name: Our Agent, secret: the-clients-secret, redirect_uris: ["` + callback + `"]}}}`})
	person, ours := s.createUser("clerk@example.com", "acme", "clerk"), s.newOAuthClient("ours")
	assertContains(t, person.get(ours.authorization()).body, "Our Agent", "your administrator")
	code := person.consent(ours, "acme")
	assertEqual(t, "without its secret", ours.exchange(code).status, http.StatusUnauthorized)
	assertEqual(t, "with it", ours.exchange(code, "client_secret", "the-clients-secret").status, http.StatusOK)

	register := func(metadata string) page { return ours.do(http.MethodPost, "/oauth/register", metadata) }
	cursor := register(`{"application_type":"web","token_endpoint_auth_method":"client_secret_post","redirect_uris":
		["cursor://anysphere.cursor-mcp/oauth/callback","https://www.cursor.com/agents/mcp/oauth/callback","http://localhost:8787/callback"]}`)
	assertContains(t, fmt.Sprint(cursor.status, cursor.body), "201", `"client_secret":"`)
	for _, bad := range []string{`"javascript:alert(1)"`, `"http://pages.example/cb"`, `"https://a.example/cb#x"`, `"file:///etc"`, ``, `"` + strings.Repeat("x", 40000) + `"`} {
		assertEqual(t, "registering "+bad[:min(len(bad), 40)], register(`{"redirect_uris":[`+bad+`]}`).status, http.StatusBadRequest)
	}
	waitUntil(t, "registration is throttled", func() bool { return register(`{}`).status == http.StatusTooManyRequests })
}

func TestLocalAccounts(t *testing.T) {
	s := newERPFixture(t, setup{})
	browser := s.newAnonymousSession()
	replaced := s.createInvitation("new@example.com")
	link := s.createInvitation("NEW@example.com", "--org", "acme", "--role", "viewer")
	assertContains(t, browser.get(replaced).body, "was replaced")
	form := browser.get(link)
	signIn := func(password string, fields ...string) page {
		return s.newAnonymousSession().submit(page{}, "/signin", append(fields, "email", "new@example.com", "password", password)...)
	}
	assertContains(t, signIn("").body, "is wrong")
	assertContains(t, browser.submit(form, "/invitation", "password", "short", "again", "short").body, "12 characters")
	assertContains(t, browser.submit(form, "/invitation", "password", password, "again", password).body, "Acme Works")
	assertContains(t, browser.get(link).body, "has been used")
	for _, next := range []string{"//pages.example", "https://pages.example/", `/\pages.example`, "/\t/pages.example"} {
		assertEqual(t, next, signIn(password, "next", next).url.String(), s.baseURL()+"/")
	}

	connected := browser.connect("acme")
	s.mustRunCommand("person", "disable", "new@example.com")
	assertEqual(t, "disabled", fmt.Sprint(connected.status(), browser.get("/").url.Path, signIn(password).status), "401/signin400")
	s.mustRunCommand("person", "enable", "new@example.com")
	assertEqual(t, "enabled again", fmt.Sprint(connected.status(), signIn(password).url.Path), "401/")

	waitUntil(t, "guessing is throttled", func() bool { return signIn("a wrong password").status == http.StatusTooManyRequests })
	assertEqual(t, "even with the right one", signIn(password).status, http.StatusTooManyRequests)
	s.stop()
	ledger := s.readStoredData()
	assertContains(t, ledger, "$argon2id$v=19$m=19456,t=2,p=1$")
	assertEqual(t, "the ledger holds the password", strings.Contains(ledger, password), false)
}

func TestBehindATrustedProxyAnAnonymousClientUsesUpOnlyTheirOwnAttempts(t *testing.T) {
	s := newERPFixture(t, setup{config: "trusted_proxies: [127.0.0.1]"})
	s.createUser("clerk@example.com", "acme", "clerk")
	signIn := func(from, password string) int {
		return s.newAnonymousSession().do(http.MethodPost, "/signin", buildFormValues("email", "clerk@example.com", "password", password).Encode(), "X-Forwarded-For", from).status
	}
	waitUntil(t, "guessing is throttled", func() bool { return signIn("192.0.2.1", "a wrong password") == http.StatusTooManyRequests })
	assertEqual(t, "with another address put first", signIn("192.0.2.2, 192.0.2.1", password), http.StatusTooManyRequests)
	assertEqual(t, "its owner", signIn("192.0.2.2", password), http.StatusOK)
}
