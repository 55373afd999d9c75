package adapters_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func startJobs(t *testing.T, timing string) *fixture {
	return startFixture(t, buildToolYAML("write", "\nresult: .steps.job\n"+readDocumentedExample(t, "adapters.md", "yaml poll")+timing)+`
auth: {headers: '{"X-Api-Key": .secrets.api_key}'}
defaults:
  query: '{client: 100}'
  outcomes: [{when: .reply.body.error, is: rejected}]`)
}

func TestJobIsPolledUntilComplete(t *testing.T) {
	f := startJobs(t, "\n      every: 1ms")
	f.setRoute("POST /invoices", respondWith(202, "", "Location", "https://erp.example.com/api/jobs/1"), respondOK(`{"id":8}`))
	f.setRoute("GET /jobs/1", respondWith(202, ""), respondWith(503, ""), respondWith(429, ""), respondWith(408, ""), respondOK(`{"completed":false}`), respondOK(`{"completed":true,"id":7}`))
	f.AssertSucceeds("run", `{}`, `"id":7`)
	last := f.assertRequests(strings.Split("POST /invoices?client=100"+strings.Repeat(",GET /jobs/1?client=100", 6), ",")...)[6]
	f.AssertEqual([]any{last.Header.Get("X-Api-Key"), last.Header.Get("Prefer")}, `["`+apiKey+`",""]`)
	f.AssertSucceeds("run", `{}`, `"id":8`)
	f.assertRequests("POST /invoices?client=100")
}

func TestPollingRenewsASessionButNeverRepeatsARejectedKey(t *testing.T) {
	const job = `
steps: [{name: job, request: POST /invoices, poll: {every: 1ms, within: 2s}}]
result: .steps.job`
	withSession, withKey := startFixture(t, buildToolYAML("write", job)+loginAuth), startFixture(t, buildToolYAML("write", job)+basicAuth)
	for _, f := range []*fixture{withSession, withKey} {
		f.setRoute("POST /login", respondWithToken("1"))
		f.setRoute("POST /invoices", respondWith(202, "", "Location", "/api/jobs/1"))
		f.setRoute("GET /jobs/1", respondWith(401, ""), respondOK(`{"id":7}`))
	}
	withSession.AssertSucceeds("run", `{}`, `"id":7`)
	withKey.AssertFails("run", `{}`, adapters.Unknown)
	withKey.assertRequests("POST /invoices", "GET /jobs/1")
}

func TestAcceptedWriteFailsOnlyByPollRule(t *testing.T) {
	for name, c := range map[string]struct {
		location        string
		job             http.HandlerFunc
		kind            adapters.FailureKind
		expectedMessage string
	}{
		"its own rule":    {"jobs/1", respondOK(`{"completed":true,"progress":"failed"}`), adapters.Rejected, "The job failed."},
		"a default rule":  {"jobs/1", respondOK(`{"completed":true,"error":"x"}`), adapters.Unknown, "HTTP 200"},
		"the job is gone": {"jobs/1", respondWith(404, ""), adapters.Unknown, "HTTP 404"},
		"it never ends":   {"jobs/1", respondOK(`{"completed":false}`), adapters.Unknown, "in time"},
		"a long wait":     {"jobs/1", respondWith(202, "", "Retry-After", "60"), adapters.Unknown, "in time"},
		"no address":      {"", respondOK(`{}`), adapters.Unknown, "could not follow"},
		"outside the url": {"/jobs/1", respondOK(`{"completed":true}`), adapters.Unknown, "could not follow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startJobs(t, "\n      every: 50ms\n      within: 2s")
			f.setRoute("POST /invoices", respondWith(202, "", "Location", c.location))
			f.setRoute("GET /jobs/1", c.job)
			f.AssertFails("run", `{}`, c.kind, c.expectedMessage)
			for _, request := range f.takeRequests()[1:] {
				f.AssertEqual(request.String(), "GET /jobs/1?client=100")
			}
		})
	}
}
