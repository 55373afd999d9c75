package adapters_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const postStep = "\nsteps: [{name: a, request: POST /a, body: '1'}]\nresult: '{got: .steps.a}'"

func TestGoodReplies(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep))
	for _, c := range []struct {
		reply    http.HandlerFunc
		expected string
	}{
		{respondWith(204, ""), `null`},
		{respondWith(201, " \r\n"), `null`},
		{respondOK("17", "Content-Type", "text/html"), `17`},
		{respondOK("\uFEFF{\"a\":1}"), `{"a":1}`},
		{respondOK("INV-7\n", "Content-Type", "text/plain"), `"INV-7"`},
		{respondOK("\"M\xfcller\"", "Content-Type", "application/json; charset=ISO-8859-1"), `"Müller"`},
		{respondOK(respondGzipped(t, `[1]`), "Content-Encoding", "gzip"), `[1]`},
	} {
		f.setRoute("POST /a", c.reply)
		if o := f.AssertSucceeds("run", `{}`, `{"got":`+c.expected+`}`); o.Unchanged {
			t.Errorf("%s: nothing changed", c.expected)
		}
	}
}

func respondGzipped(t *testing.T, text string) string {
	t.Helper()
	var outgoingRequest bytes.Buffer
	writer := gzip.NewWriter(&outgoingRequest)
	_, err := writer.Write([]byte(text))
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, writer.Close())
	return outgoingRequest.String()
}

func TestBadRepliesGiveAFixedReason(t *testing.T) {
	const leak = "SELECT secret FROM"
	const page, object = "<html>" + leak + "</html>", `{"error":"` + leak + `"}`
	small := func(s *adapters.Settings) { s.MaxReplyBytes = 1000 }
	for name, c := range map[string]struct {
		reply           http.HandlerFunc
		write           adapters.FailureKind
		expectedMessage string
	}{
		"a gateway's page":  {respondWith(502, page, "Content-Type", "text/html"), adapters.Unknown, "HTTP 502"},
		"SQL":               {respondWith(500, object), adapters.Unknown, "HTTP 500"},
		"503":               {respondWith(503, object, "Retry-After", "1"), adapters.Unknown, "HTTP 503"},
		"408":               {respondWith(408, object), adapters.Unknown, "HTTP 408"},
		"304":               {respondWith(304, ""), adapters.Unknown, "HTTP 304"},
		"a login page":      {respondOK(page, "Content-Type", "text/html"), adapters.Unknown, "HTTP 200"},
		"half a value":      {respondOK(object[:20], "Content-Type", "text/plain"), adapters.Unknown, "HTTP 200"},
		"two readings":      {respondOK(`{"total":1,"total":9999}`), adapters.Unknown, "HTTP 200"},
		"too deep":          {respondOK(strings.Repeat("[", 101) + strings.Repeat("]", 101)), adapters.Unknown, "HTTP 200"},
		"too large":         {respondOK(`"` + strings.Repeat("a", 1000) + `"`), adapters.Unknown, "limit of 1000 bytes"},
		"too large, zipped": {respondOK(respondGzipped(t, strings.Repeat("1", 100000)), "Content-Encoding", "gzip"), adapters.Unknown, "limit of 1000 bytes"},
		"cut off":           {respondOK("12", "Content-Length", "5"), adapters.Unknown, "cut off"},
		"no reply":          {dropConnection, adapters.Unknown, "broke"},
		"400":               {respondWith(400, object), adapters.Rejected, "HTTP 400"},
		"404":               {respondWith(404, object), adapters.Rejected, "no such record"},
		"401":               {respondWith(401, page), adapters.Unavailable, "credentials"},
		"412":               {respondWith(412, object), adapters.Busy, "changed"},
		"429":               {respondWith(429, object), adapters.Unavailable, "later"},
	} {
		t.Run(name, func(t *testing.T) {
			writer, reader := startFixture(t, buildToolYAML("write", postStep), small), startFixture(t, buildToolYAML("read", postStep), small)
			read := c.write
			if read == adapters.Unknown {
				read = adapters.Unavailable
			}
			for f, kind := range map[*fixture]adapters.FailureKind{writer: c.write, reader: read} {
				f.setRoute("POST /a", c.reply)
				f.assertNotContains(f.AssertFails("run", `{}`, kind, c.expectedMessage).Failure, "SELECT", "127.0.0.1", "/api")
				f.assertRequests("POST /a 1")
			}
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for header, expected := range map[string]time.Duration{
		"90": 90 * time.Second, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Hour, "soon": 0, "-1": 0, "Mon, 01 Jan 2001 00:00:00 GMT": 0,
	} {
		f := startFixture(t, buildToolYAML("read", postStep))
		f.setRoute("POST /a", respondWith(429, "", "Retry-After", header))
		if actual := f.AssertFails("run", `{}`, adapters.Unavailable).Failure.RetryAfter; actual > expected || actual < expected*9/10 {
			t.Errorf("%s is %s", header, actual)
		}
	}
}

func TestAWriteThatWasNotSentIsNotUnknown(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep))
	f.server.Close()
	f.assertNotContains(f.AssertFails("run", `{}`, adapters.Unavailable, "cannot be reached").Failure, "127.0.0.1")

	untrusted := httptest.NewTLSServer(f)
	defer untrusted.Close()
	startFixture(t, buildToolYAML("write", postStep), func(s *adapters.Settings) { s.URL = untrusted.URL }).AssertFails("run", `{}`, adapters.Unavailable, "certificate")
	f.assertRequests()
}

func TestAWriteThatTimesOutIsUnknown(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep), func(s *adapters.Settings) { s.Timeout = 500 * time.Millisecond })
	f.setRoute("POST /a", blockUntilCancelled)
	f.AssertFails("run", `{}`, adapters.Unknown, "in time")
	f.assertRequests("POST /a 1")
}

// On a reused connection that breaks, net/http repeats a GET, and any request with an idempotency header.
func TestNoLayerResendsAWrite(t *testing.T) {
	for _, c := range []struct{ method, more, body string }{
		{"POST", ", body: '1'", " 1"}, {"POST", "", ""}, {"POST", ", form: '{}'", ""}, {"PUT", ", body: '1'", " 1"}, {"DELETE", ", body: '1'", " 1"},
		{"DELETE", "", ""}, {"GET", "", ""}, {"HEAD", "", ""},
	} {
		for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key", "X-Other"} {
			f := startFixture(t, buildToolYAML("write", fmt.Sprintf(`
lookups: [{name: warm, request: GET /warm}]
steps: [{name: a, request: %s /a, headers: '{"%s": .call.reference}'%s}]
result: '{}'`, c.method, header, c.more)))
			f.setRoute(c.method+" /a", dropConnection, respondOK(`{}`))
			f.AssertFails("run", `{}`, adapters.Unknown)
			requests := f.assertRequests("GET /warm", c.method+" /a"+c.body)
			if c.body != "" && requests[0].RemoteAddr != requests[1].RemoteAddr {
				t.Errorf("%+v did not reuse the connection, so it tests nothing", c)
			}
		}
	}
}

func TestTheSameRequestAsAReadIsRepeatedByNetHTTP(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
lookups: [{name: warm, request: GET /warm}]
steps: [{name: a, request: POST /a, body: '1', headers: '{"Idempotency-Key": .call.reference}'}]
result: '{}'`))
	f.setRoute("POST /a", dropConnection, respondOK(`{}`))
	f.AssertSucceeds("run", `{}`)
	f.assertRequests("GET /warm", "POST /a 1", "POST /a 1")
}

func TestOutcomeRules(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - name: a
    request: POST /a
    outcomes:
      - {when: .reply.status == 304, is: already_done}
      - {when: '.reply.body.error? == "exists"', is: ok, value: .reply.body.id}
      - {when: '.reply.text | test("^Locked")', is: retry, message: '"Try after the close."'}
      - {when: .reply.headers.warning != null, is: conflict}
      - {when: '.reply.body.odd? | values | . + 1', is: ok}
result: '{got: .steps.a}'`)+`
defaults:
  outcomes:
    - {when: '.reply.body.error? != null', is: rejected, message: .reply.body.message}
    - {when: .reply.status == 404, is: empty}
    - {when: .reply.status == 409, is: unknown}`)
	f.setRoute("POST /a", respondWith(304, ""), respondWith(400, `{"error":"exists","id":7}`),
		respondWith(503, "Locked by ADMIN"), respondOK(`{}`, "Warning", "x"), respondOK(`{"error":"x","message":"No stock.","debug":"SELECT"}`), respondOK(`{"error":"x"}`),
		respondWith(409, ""), respondOK(`{"odd":"SELECT"}`), respondWith(404, ""))
	if first, second := f.AssertSucceeds("run", `{}`), f.AssertSucceeds("run", `{}`, `{"got":7}`); !first.Unchanged || second.Unchanged {
		t.Errorf("unchanged is %t, then %t", first.Unchanged, second.Unchanged)
	}
	f.AssertEqual(f.AssertFails("run", `{}`, adapters.Unavailable).Failure.Message, "Try after the close.")
	f.AssertFails("run", `{}`, adapters.Busy)
	f.AssertEqual(f.AssertFails("run", `{}`, adapters.Rejected).Failure.Message, "No stock.")
	f.AssertFails("run", `{}`, adapters.Rejected, "HTTP 200")
	f.AssertFails("run", `{}`, adapters.Unknown)
	f.assertNotContains(f.AssertFails("run", `{}`, adapters.Unknown, "could not read").Failure, "SELECT") // the rule itself fails
	f.AssertFails("run", `{}`, adapters.Rejected, "no such record")                                       // a default for lists makes no write a success
}

func TestExtraction(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
steps:
  - {name: id, request: GET /a, value: '.reply.headers.location | capture("/(?<id>[0-9]+)$").id'}
  - {name: odd, request: GET /a, value: '.reply.body | [.["@odata.count"], .["o:errors"][0], .["moves."]]'}
  - {name: none, request: GET /none, outcomes: [{when: .reply.status == 404, is: empty}]}
result: .steps | {id, odd, none}`))
	f.setRoute("GET /a", respondOK(`{"@odata.count":2,"o:errors":["x"],"moves.":[],"iban":"XX00"}`, "Location", "/invoice/17"))
	f.setRoute("GET /none", respondWith(404, `{"error":"Not found"}`))
	f.AssertEqual(f.AssertSucceeds("run", `{}`).Result, `{"id":"17","none":[],"odd":[2,"x",[]]}`)
}

func TestAResultIsAnObject(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", "\nsteps: [{name: a, request: GET /a}]\nresult: .steps.a"))
	for reply, expected := range map[string]string{`[1]`: `{"items":[1]}`, `"a"`: `{"value":"a"}`, `false`: `{"value":false}`, `null`: `{}`} {
		f.setRoute("GET /a", respondOK(reply))
		f.AssertEqual(f.AssertSucceeds("run", `{}`).Result, expected)
	}
}

func TestUnexpectedReplyKeepsWriteSuccessful(t *testing.T) {
	const keys = `
steps: [{name: a, request: POST /a}]
result: '.steps.a | {id, number, state, kind, either, total: (.total // 0 | fixed(2))}'
output:
  required: [id, number]
  properties:
    id: {type: string}
    number: {type: string}
    state: {type: string, enum: [draft]}
    kind: {const: invoice}
    either: {oneOf: [{type: string}, {type: integer}]}`
	writer, reader := startFixture(t, buildToolYAML("write", keys)), startFixture(t, buildToolYAML("read", keys))
	for _, f := range []*fixture{writer, reader} {
		f.setRoute("POST /a", respondOK(`{"id":"7","number":null}`), respondOK(`{"id":"7","number":4711}`), respondOK(`{"id":"7","total":"4711,00"}`))
		f.AssertSucceeds("run", `{}`, `{"either":null,"id":"7","kind":null,"number":null,"state":null,"total":"0.00"}`)
	}
	for _, expected := range []string{`{"either":null,"id":"7","kind":null,"state":null,"total":"0.00"}`, `{}`} {
		o := writer.CallTool("run", `{}`)
		if o.Failure != nil || o.ResultError == nil || !strings.HasPrefix(o.ResultError.Error(), "test.yaml:5: ") || strings.Contains(o.ResultError.Error(), "4711") {
			t.Errorf("failure %+v, flaw %v", o.Failure, o.ResultError)
		}
		writer.AssertEqual(o.Result, expected)
		reader.assertNotContains(reader.AssertFails("run", `{}`, adapters.Unavailable, "not what the adapter expects").Failure, "4711")
	}
}
