package adapters_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const basicAuth = "\nauth: {basic: '{user: .secrets.user, password: .secrets.api_key}'}"

// delayReply keeps a request in flight while concurrent calls start.
func delayReply(reply http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond)
		reply(w, r)
	}
}

// runConcurrentCalls makes 12 calls, spread over 3 organisations, and returns their failures.
func runConcurrentCalls(t *testing.T, erps ...*adapters.ERP) []*adapters.Failure {
	failures := make([]*adapters.Failure, 12)
	var calls sync.WaitGroup
	for i := range failures {
		calls.Go(func() {
			erp := erps[i%len(erps)]
			org := adapters.Org{ID: strings.Repeat("o", 1+i%3), Vars: map[string]any{"company": 1}}
			_, failures[i] = erp.NewExecution(erp.Adapter.Tools["run"], adapters.Call{Org: org}).Send(t.Context())
		})
	}
	calls.Wait()
	return failures
}

func newMemoryTokenStore() adapters.TokenStore {
	var mutex sync.Mutex
	values := map[string]string{}
	return func(_ context.Context, person, line string, renew func(string) (string, error)) (err error) {
		mutex.Lock()
		defer mutex.Unlock()
		values[person+line], err = renew(values[person+line])
		return err
	}
}

func TestRejectedCredentialIsSentOnce(t *testing.T) {
	for name, c := range map[string]struct {
		auth, route string
		rejection   http.HandlerFunc
	}{
		"basic":                           {basicAuth, "POST /a", respondWith(401, "")},
		"basic with CSRF":                 {readDocumentedExample(t, "erp-sign-in.md", "yaml csrf"), csrfFetchRoute, respondWith(401, "")},
		"basic with a broad default rule": {basicAuth + "\ndefaults: {outcomes: [{when: .reply.status >= 400, is: rejected}]}", "POST /a", respondWith(401, "")},
		"login":                           {loginAuth, "POST /login", respondWith(401, "")},
		"login that fails under 200":      {loginAuth, "POST /login", respondOK(`{"error":"wrong password"}`)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFixture(t, buildToolYAML("read", postStep)+c.auth, withClientCredentials)
			f.setRoute(c.route, delayReply(c.rejection))
			for _, failure := range runConcurrentCalls(t, f.ERP) {
				f.AssertContains(failure.Message, "rejected its credentials", "doctor --retry-login")
				f.assertNotContains(failure, apiKey, clientSecret)
			}
			f.reload()
			f.AssertFails("run", `{}`, adapters.Unavailable, "rejected its credentials")
			f.AssertEqual(f.ERP.CheckLogin(t.Context(), f.Org).Status, `"FAILED"`)
			f.AssertEqual(len(f.takeRequests()), "1")

			f.reload(func(s *adapters.Settings) {
				s.Secrets["api_key"], s.Secrets["client_secret"] = "another-key", "another-secret"
			})
			runConcurrentCalls(t, f.ERP)
			f.AssertEqual(len(f.takeRequests()), "1")
		})
	}
}

func TestPasswordChangedInTheERPIsSentOnce(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+basicAuth)
	for _, failure := range runConcurrentCalls(t, f.ERP) {
		f.AssertEqual(failure == nil, "true")
	}
	f.takeRequests()
	f.setRoute("POST /a", delayReply(respondWith(401, "")))
	runConcurrentCalls(t, f.ERP)
	f.AssertEqual(len(f.takeRequests()), "1")
}

func TestRejectionIsSharedBetweenProcessesUntilCleared(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+basicAuth)
	store := newMemoryTokenStore()
	startProcess := func() *adapters.ERP {
		erp := rig.New(t, f.ERP.Adapter, f.settings).ERP
		erp.SetTokenStore(store)
		return erp
	}
	f.ERP = startProcess()
	f.setRoute("POST /a", delayReply(respondWith(401, "")), respondOK(`{}`))
	runConcurrentCalls(t, f.ERP, startProcess())
	runConcurrentCalls(t, startProcess())
	f.AssertEqual(len(f.takeRequests()), "1")

	testenv.RequireNoError(t, startProcess().ClearLoginRejection(t.Context(), f.Org, nil))
	for deadline := time.Now().Add(time.Minute); f.CallTool("run", `{}`).Failure != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the running process still holds the cleared rejection")
		}
	}
}

func TestRejectedPersonalLoginBlocksOnlyThatPersonUntilRelinked(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth+"  personal: {fields: [{secret: api_key, label: Key}]}")
	f.ERP.SetTokenStore(newMemoryTokenStore())
	f.setRoute("POST /login", respondWith(401, ""), respondWithToken("1"))
	personal := &adapters.Login{Person: "ana", Secrets: map[string]string{"api_key": "personal-key"}}
	callAsPerson := func() *adapters.Failure {
		_, failure := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{Org: f.Org, Login: personal}).Send(t.Context())
		return failure
	}
	for range 3 {
		f.AssertContains(callAsPerson().Message, "link their ERP login again")
	}
	f.AssertEqual(len(f.takeRequests()), "1")
	f.AssertSucceeds("run", `{}`)
	f.AssertEqual(f.ERP.TryLogin(t.Context(), f.Org, personal), "true")
	f.AssertEqual(callAsPerson() == nil, "true")
}

func TestInconclusiveLoginFailureIsRetried(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+loginAuth)
	f.setRoute("POST /login", respondWith(500, ""), respondWith(429, ""), respondWith(404, ""), dropConnection, respondWithToken("1"))
	for range 4 {
		f.AssertFails("run", `{}`, adapters.Unavailable, "could not sign in to the ERP")
	}
	f.AssertSucceeds("run", `{}`)
}

func TestRejectionIsScopedToTheLoginURL(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", postStep)+strings.Replace(loginAuth, "POST /login", "POST /{company}/login\n    path: '{company: .org.vars.company}'", 1))
	f.setRoute("POST /1/login", respondWith(401, ""))
	f.setRoute("POST /2/login", respondWithToken("1"))
	f.AssertFails("run", `{}`, adapters.Unavailable, "rejected its credentials")
	f.Org.Vars = map[string]any{"company": 2}
	f.AssertSucceeds("run", `{}`)
}

func TestRejectedKeyOrClientSecretDoesNotBlockLaterCalls(t *testing.T) {
	for route, auth := range map[string]string{
		"POST /a":              "\nauth: {headers: '{Key: .secrets.api_key}'}",
		"POST /1/oauth2/token": readDocumentedExample(t, "erp-sign-in.md", "yaml oauth"),
	} {
		t.Run(route, func(t *testing.T) {
			f := startFixture(t, buildToolYAML("read", postStep)+auth, withClientCredentials)
			f.setRoute(route, respondWith(401, ""))
			f.AssertEqual(f.CallTool("run", `{}`).Failure != nil, "true")
			f.setRoute(route, respondWithGrant(1, 3600))
			f.AssertSucceeds("run", `{}`)
		})
	}
}

func TestStepRuleForUnauthorizedKeepsTheCredentialUsable(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
steps: [{name: a, request: GET /a, outcomes: [{when: .reply.status == 401, is: rejected}]}]
result: '{}'`)+basicAuth)
	f.setRoute("GET /a", respondWith(401, ""), respondOK(`{}`))
	f.AssertFails("run", `{}`, adapters.Rejected)
	f.AssertSucceeds("run", `{}`)
}
