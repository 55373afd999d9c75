package adapters_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

const loginAuth = `
auth:
  cookies: true
  headers: '{Authorization: "Bearer \(.session)"}'
  login:
    request: POST /login
    body: '[.secrets.api_key, .org.vars.company]'
    value: .reply.body.token
    require: [{that: .steps.login, else: '"No token."'}]
`

func loginRoute(company int) string { return fmt.Sprintf(`POST /login ["%s",%d]`, apiKey, company) }

func respondWithToken(n string) http.HandlerFunc {
	return respondOK(`{"token":"session-`+n+`"}`, "Set-Cookie", "id=cookie-value-"+n+"; Path=/; HttpOnly")
}

func getRequestCredentials(r recordedRequest) string {
	return r.Header.Get("Authorization") + ", " + r.Header.Get("Cookie")
}

func TestStaticCredentials(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
steps: [{name: a, request: GET /a, query: '{q: 1}', headers: '{"X-Api-Key": .args.text}'}]
result: '{}'`)+`
auth:
  headers: '{"X-Api-Key": .secrets.api_key}'
  query: '{key: .secrets.api_key}'
  basic: '{user: .secrets.user, password: .secrets.api_key}'`)
	f.setRoute("GET /a", respondOK(`{}`, "Set-Cookie", "id=1"))
	f.AssertSucceeds("run", `{}`)
	f.AssertSucceeds("run", `{"text":"other"}`)
	request := f.assertRequests("GET /a?q=1&key="+apiKey, "GET /a?q=1&key="+apiKey)[1]
	user, password, _ := request.BasicAuth()
	f.AssertEqual([]any{request.Header["X-Api-Key"], user, password, request.Header["Cookie"]}, `[["`+apiKey+`"],"countersign","`+apiKey+`",null]`)
	f.AssertEqual(f.ERP.Adapter.Secrets, `["api_key","user"]`)
}

func TestEachOrganisationHasItsOwnSession(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
	f.setRoute("POST /login", respondWithToken("1"), respondWithToken("2"))
	acme, other := f.Org, adapters.Org{ID: "other", Vars: map[string]any{"company": 2}}
	for _, f.Org = range []adapters.Org{acme, other, acme} {
		f.AssertSucceeds("run", `{}`)
	}
	requests := f.assertRequests(loginRoute(1), "POST /a 1", loginRoute(2), "POST /a 1", "POST /a 1")
	f.AssertEqual(getRequestCredentials(requests[2]), ", ")
	f.AssertEqual(getRequestCredentials(requests[3]), "Bearer session-2, id=cookie-value-2")
	f.AssertEqual(getRequestCredentials(requests[4]), "Bearer session-1, id=cookie-value-1")
}

// Some ERPs bind the company at the login, so a session cannot outlive a reload that changes it.
func TestASessionEndsWhenItsOrganisationChanges(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
	f.setRoute("POST /login", respondWithToken("1"), respondWithToken("2"))
	f.AssertSucceeds("run", `{}`)
	f.Org.Vars = map[string]any{"company": 2}
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(loginRoute(1), "POST /a 1", loginRoute(2), "POST /a 1")
}

func TestAReadSignsInAgainOnce(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
	f.setRoute("POST /login", respondWithToken("1"), respondWithToken("2"))
	f.setRoute("POST /a", respondWith(401, ""), respondOK(`{}`), respondWith(401, ""))
	f.AssertSucceeds("run", `{}`)
	f.AssertEqual(getRequestCredentials(f.assertRequests(loginRoute(1), "POST /a 1", loginRoute(1), "POST /a 1")[3]), "Bearer session-2, id=cookie-value-2")
	f.AssertFails("run", `{}`, adapters.Unavailable, "credentials")
	f.assertRequests("POST /a 1", loginRoute(1), "POST /a 1")
}

func TestWriteDefersReauthenticationToItsRetry(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep)+loginAuth)
	f.setRoute("POST /login", respondWithToken("1"))
	f.setRoute("POST /a", respondWith(401, ""), respondOK(`{}`))
	f.AssertFails("run", `{}`, adapters.Unavailable)
	f.assertRequests(loginRoute(1), "POST /a 1")
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(loginRoute(1), "POST /a 1")
}

func TestAnOldSessionIsReplaced(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth+"  max_age: 1ms")
	f.setRoute("POST /login", respondWithToken("1"))
	f.AssertSucceeds("run", `{}`)
	time.Sleep(2 * time.Millisecond)
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(loginRoute(1), "POST /a 1", loginRoute(1), "POST /a 1")
}

func TestFailedLoginSendsNoRequestAndLeaksNoData(t *testing.T) {
	for _, reply := range []http.HandlerFunc{respondWith(401, `"`+apiKey+`"`), respondOK(`{"error":"` + apiKey + `"}`), respondOK(`"` + apiKey + `"`), dropConnection} {
		f := startFixture(t, buildToolYAML("write", postStep)+loginAuth)
		f.setRoute("POST /login", reply)
		f.assertNotContains(f.AssertFails("run", `{}`, adapters.Unavailable, "could not sign in").Failure, apiKey)
		f.assertRequests(loginRoute(1))
	}
}

// Repeated failures lock the ERP's user out, and a queue of time-outs would hold each call for the sum of them.
func TestConcurrentCallsShareOneLogin(t *testing.T) {
	for _, c := range []struct {
		reply    http.HandlerFunc
		requests string
	}{{respondWithToken("1"), "9"}, {respondWith(401, ""), "1"}} {
		f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
		f.setRoute("POST /login", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(500 * time.Millisecond)
			c.reply(w, r)
		})
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() { f.CallTool("run", `{}`) })
		}
		calls.Wait()
		f.AssertEqual(len(f.takeRequests()), c.requests)
	}
}

func TestCancelledCallDoesNotAwaitOrCancelLogin(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
	arrived, release := make(chan struct{}, 2), make(chan struct{})
	f.setRoute("POST /login", func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-release:
		case <-time.After(5 * time.Second):
		}
		respondWithToken("1")(w, r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-arrived; cancel() }()
	startTime := time.Now()
	for range 2 {
		if _, failure := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{Org: f.Org}).Send(ctx); failure == nil || time.Since(startTime) > 4*time.Second {
			t.Errorf("after %s: %+v", time.Since(startTime), failure)
		}
	}
	close(release)
	f.AssertSucceeds("run", `{}`)
	f.assertRequests(loginRoute(1), "POST /a 1")
}

func TestEchoedSecretIsRedacted(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
lookups: [{name: first, request: GET /first}]
facts: {note: {type: string, value: .steps.first}}
steps: [{name: a, request: GET /a, outcomes: [{when: .reply.status == 400, is: rejected, message: .reply.body}]}]
result: .steps.a`)+loginAuth+"  query: '{key: .secrets.odd}'\n  basic: '{user: .secrets.user, password: .secrets.api_key}'",
		func(s *adapters.Settings) { s.Secrets["odd"], s.Secrets["longer"] = "a/b c+d=e", apiKey+"-and-more" })
	basic := base64.StdEncoding.EncodeToString([]byte("countersign:" + apiKey))
	echo := fmt.Sprintf(`"countersign %s %[1]s-and-more session-1 cookie-value-1 %s a%%2Fb%%20c%%2Bd%%3De"`, apiKey, basic)
	const redacted = "countersign [secret] [secret] [secret] [secret] [secret] [secret]"
	f.setRoute("POST /login", respondWithToken("1"))
	f.setRoute("GET /first", respondOK(echo), respondOK(`"plain"`))
	f.setRoute("GET /a", respondOK(`{`+echo+`:[`+echo+`]}`), respondWith(400, echo))
	f.assertNotContains(f.AssertFails("run", `{}`, adapters.PreconditionFailed, "holds a credential").Failure, apiKey)
	f.AssertSucceeds("run", `{}`, `{"`+redacted+`":["`+redacted+`"]}`)
	f.AssertEqual(f.AssertFails("run", `{}`, adapters.Rejected).Failure.Message, redacted)
}
