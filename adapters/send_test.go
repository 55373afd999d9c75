package adapters_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestStepsRunInOrderOnEarlierValues(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - {name: skipped, request: POST /skipped, when: .args.text}
  - {name: order, request: POST /orders, when: '.args.list != []'}
  - {name: lines, request: 'POST /orders/{order}', path: '{order: .steps.order}', for_each: .args.list, body: .item}
finally:
  - {name: broken, request: POST /broken}
  - {name: closed, request: POST /close, body: .steps.order}
result: .steps | {skipped, order, lines}`))
	f.setRoute("POST /orders", respondOK("7"), respondWith(400, ""))
	f.setRoute("POST /orders/7", respondOK("70"), respondOK("71"))
	f.setRoute("POST /broken", dropConnection)
	f.AssertSucceeds("run", `{"list":["a","b"]}`, `{"lines":[70,71],"order":7,"skipped":null}`)
	f.assertRequests("POST /orders", `POST /orders/7 "a"`, `POST /orders/7 "b"`, "POST /broken", "POST /close 7")
	f.AssertFails("run", `{"list":["a"]}`, adapters.Rejected)
	f.assertRequests("POST /orders", "POST /broken", "POST /close")
	if !f.AssertSucceeds("run", `{"list":[]}`).Unchanged {
		t.Error("no step wrote, yet something changed")
	}
}

func TestFactsAreTypedAndRequired(t *testing.T) {
	for declared, values := range map[string]map[string]string{
		"string":            {`"a"`: `"a"`, `7`: "", `null`: ""},
		"decimal":           {`"48.38000000"`: `48.38000000`, `1e2`: `100`, `null`: "", `""`: "", `"1,5"`: "", `false`: "", `[1]`: "", `1e38`: ""},
		"integer":           {`"7"`: `7`, `7.0`: `7`, `7.5`: ""},
		"boolean":           {`false`: `false`, `0`: "", `"true"`: "", `null`: ""},
		"date":              {`"2027-01-04"`: `"2027-01-04"`, `"2027-02-30"`: "", `1799020800`: ""},
		"list, of: decimal": {`["1.5",2]`: `[1.5,2]`, `[]`: `[]`, `[1,null]`: "", `null`: "", `1`: ""},
	} {
		f := startFixture(t, buildToolYAML("write", "\nlookups: [{name: record, request: GET /record}]\nfacts: {f: {value: .steps.record.f, type: "+declared+"}}"+postStep))
		for value, expected := range values {
			f.setRoute("GET /record", respondOK(`{"f":`+value+`}`))
			if expected == "" {
				f.AssertFails("run", `{}`, adapters.PreconditionFailed, "has no f of type")
				f.assertRequests("GET /record")
			} else {
				f.AssertEqual(f.AssertSucceeds("run", `{}`).Call.Facts["f"], strings.Trim(expected, `"`))
				f.assertRequests("GET /record", "POST /a 1")
			}
		}
	}
}

func TestAConditionStopsTheCallBeforeItWrites(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups:
  - name: record
    request: GET /record
    require: [{that: .steps.record.company == .org.vars.company, else: '"It belongs to \(.steps.record.owner)."'}]`+postStep))
	f.setRoute("GET /record", respondOK(`{"company":2,"owner":"Other"}`), respondOK(`[]`), respondWith(500, ""))
	if cause := f.AssertFails("run", `{}`, adapters.PreconditionFailed, "It belongs to Other.").Failure.Cause; cause.Error() != "test.yaml:7: does not hold" {
		t.Errorf("the log gets %q", cause)
	}
	f.AssertFails("run", `{}`, adapters.Unavailable) // the condition itself fails
	f.AssertFails("run", `{}`, adapters.Unavailable)
	f.assertRequests("GET /record", "GET /record", "GET /record")
}

const orderSteps = `
steps:
  - name: order
    request: POST /order
    leaves: '"order \(.steps.order)"'
    undo: [{name: deleted, request: 'DELETE /order/{id}', path: '{id: .steps.order}'}]
  - {name: lines, request: POST /line, for_each: .args.list, body: .item, undone_by: order}
  - {name: hold, request: POST /hold, undo: [{name: released, request: POST /release}]}
  - {name: done, request: POST /done, require: [{that: .steps.done != false, else: '"It did not take."'}], undone_by: order}
result: '{id: .steps.order}'`

func TestUndo(t *testing.T) {
	const combined = "POST /order, POST /line 1, POST /line 2, POST /hold, POST /done"
	type routes = map[string][]http.HandlerFunc
	refuse := respondWith(400, "")
	for name, c := range map[string]struct {
		routes            routes
		kind              adapters.FailureKind
		message, requests string
	}{
		"nothing was written": {routes{"POST /order": {refuse}}, adapters.Rejected, "(HTTP 400).", "POST /order"},
		"latest first":        {routes{"POST /done": {refuse}}, adapters.Rejected, "were undone.", combined + ", POST /release, DELETE /order/7"},
		"a condition fails": {routes{"POST /done": {respondOK("false")}}, adapters.Rejected,
			"It did not take. The earlier steps were undone.", combined + ", POST /release, DELETE /order/7"},
		"only what was written": {routes{"POST /line": {respondOK(""), respondWith(429, "")}}, adapters.Unavailable,
			"were undone.", "POST /order, POST /line 1, POST /line 2, DELETE /order/7"},
		"one undo fails, and the next still runs": {routes{"POST /done": {refuse}, "POST /release": {refuse}}, adapters.Partial,
			"Undoing step hold failed: The ERP refused the request (HTTP 400). Left in the ERP: what step hold wrote.", combined + ", POST /release, DELETE /order/7"},
		"an undo is not resent": {routes{"POST /line": {respondOK(""), refuse}, "DELETE /order/7": {dropConnection}}, adapters.Partial,
			"Left in the ERP: order 7; what step lines wrote for its first 1 items.", "POST /order, POST /line 1, POST /line 2, DELETE /order/7"},
		"an unknown write is not undone": {routes{"POST /hold": {dropConnection}}, adapters.Unknown,
			"Written before that: order 7; what step lines wrote for its first 2 items.", "POST /order, POST /line 1, POST /line 2, POST /hold"},
	} {
		t.Run(name, func(t *testing.T) {
			f := startFixture(t, buildToolYAML("write", orderSteps))
			f.setRoute("POST /order", respondOK("7"))
			for route, handlers := range c.routes {
				f.setRoute(route, handlers...)
			}
			if message := f.AssertFails("run", `{"list":[1,2]}`, c.kind).Failure.Message; !strings.HasSuffix(message, c.message) {
				t.Errorf("the message is %q", message)
			}
			f.assertRequests(strings.Split(c.requests, ", ")...)
		})
	}
}

func TestWriteWithoutUndoIsNotReverted(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", "\nsteps: [{name: a, request: POST /a}, {name: b, request: POST /b}]\nresult: '{}'"))
	f.setRoute("POST /b", respondWith(429, "", "Retry-After", "5"))
	if o := f.AssertFails("run", `{}`, adapters.Partial, "Left in the ERP: what step a wrote."); o.Failure.RetryAfter != 0 {
		t.Error("a partial write invites a retry")
	}
}

func TestFinallyStepsRunAfterCancellation(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - {name: a, request: POST /a, undo: [{name: undone, request: POST /undo}]}
  - {name: b, request: GET /b, effect: read}
  - {name: c, request: POST /c}
finally: [{name: closed, request: POST /close}]
result: '{}'`))
	ctx, cancel := context.WithCancel(t.Context())
	f.setRoute("GET /b", func(w http.ResponseWriter, r *http.Request) { cancel(); blockUntilCancelled(w, r) })
	if _, failure := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{}).Send(ctx); failure == nil || failure.Kind != adapters.Unavailable {
		t.Errorf("got %+v", failure)
	}
	f.assertRequests("POST /a", "GET /b", "POST /undo", "POST /close")
}

func TestAReadAfterTheLastWrite(t *testing.T) {
	const keys = `
result: '{id: .steps.a, state: .steps.after.state}'
steps:
  - {name: a, request: POST /a, undo: [{name: undone, request: POST /undo}]}
  - name: after
    effect: read
    request: GET /a`
	f := startFixture(t, buildToolYAML("write", keys))
	f.setRoute("POST /a", respondOK("7"))
	f.setRoute("GET /a", respondWith(404, ""))
	if o := f.CallTool("run", `{}`); o.Failure != nil || o.ResultError == nil || o.Result["id"] == nil {
		t.Errorf("a failed read-back gives %+v", o)
	}
	f.assertRequests("POST /a", "GET /a")

	f = startFixture(t, buildToolYAML("write", keys+"\n    require: [{that: .steps.after.posted, else: '\"Not posted.\"'}]"))
	f.setRoute("GET /a", respondWith(404, ""), respondOK(`{"posted":false}`))
	f.AssertFails("run", `{}`, adapters.Unknown, "could not be confirmed")
	f.assertRequests("POST /a", "GET /a")
	f.AssertFails("run", `{}`, adapters.Rejected, "Not posted.", "undone")
	f.assertRequests("POST /a", "GET /a", "POST /undo")
}

func TestNoWriteIsBuiltOnAReplyThatCouldNotBeRead(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - {name: a, request: POST /a, value: .reply.body.id | decimal}
  - {name: b, request: POST /b, body: '{parent: .steps.a}'}
result: '{}'`))
	f.AssertFails("run", `{}`, adapters.Partial, "could not read", "what step a wrote")
	f.assertRequests("POST /a")
}

func TestSkippedUndoRevertsNothing(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - {name: a, request: POST /a, when: .args.text, undo: [{name: undone, request: POST /undo}]}
  - {name: b, request: POST /b, undone_by: a}
  - {name: c, request: POST /c}
result: '{}'`))
	f.setRoute("POST /c", respondWith(400, ""))
	f.AssertFails("run", `{}`, adapters.Partial, "what step b wrote")
	f.assertRequests("POST /b", "POST /c")

	f = startFixture(t, buildToolYAML("write", `
steps:
  - {name: a, request: POST /a, undo: [{name: undone, request: POST /undo, when: .steps.a.id}]}
  - {name: c, request: POST /c}
result: '{}'`))
	f.setRoute("POST /c", respondWith(400, ""))
	f.AssertFails("run", `{}`, adapters.Partial, "what step a wrote")
	f.assertRequests("POST /a", "POST /c")
}

func TestRecoverIsReadOnlyAndIgnoresBlankResults(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep+`
recover:
  steps: [{name: found, request: 'GET /found/{id}', query: '{reference: .call.reference}'}]
  result: .steps.found[]`))
	f.setRoute("POST /a", dropConnection)
	lost := f.AssertFails("run", `{"id":"1"}`, adapters.Unknown)
	f.setRoute("GET /found/1", respondOK(`[{"id":7}]`))
	f.AssertEqual(f.AssertRecovered(lost), `{"id":7}`)
	f.assertRequests("POST /a 1", "GET /found/1?reference="+lost.Call.ID)

	for _, blank := range []string{``, `null`, `false`, `""`, `"null"`, `[]`, `{}`, `{"id":null}`, `{"id":"null"}`, `{"items":[]}`, `{"payment":{"id":null}}`, `[null]`} {
		f.setRoute("GET /found/1", respondOK("["+blank+"]"))
		f.AssertNotRecovered(lost)
	}
	for _, id := range []string{"1", "2", ".."} {
		f.setRoute("GET /found/1", respondWith(500, ""))
		f.setRoute("GET /found/2", respondOK(`[{"id":7},{"id":8}]`))
		lost.Call.Args["id"] = id
		if result, err := f.ERP.NewExecution(lost.Tool, lost.Call).Recover(t.Context()); result != nil || err == nil {
			t.Errorf("%s: found %v, %v", id, result, err)
		}
	}
}

func TestRequestsOfOneCallAreLimited(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", "\nsteps: [{name: a, request: POST /a, for_each: .args.list}]\nresult: '{}'"))
	f.AssertFails("run", `{"list":[1`+strings.Repeat(",1", 5000)+`]}`, adapters.Invalid, "more than 5000 requests")
	f.assertRequests()
}

func TestRepliesOfOneCallAreLimited(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", "\nsteps: [{name: a, request: GET /a, for_each: .args.list}]\nresult: '{}'"), func(s *adapters.Settings) { s.MaxReplyBytes = 100 })
	f.setRoute("GET /a", respondOK(strings.Repeat("1", 100)))
	f.AssertSucceeds("run", `{"list":[1,2,3,4]}`)
	f.takeRequests()
	f.AssertFails("run", `{"list":[1,2,3,4,5,6,7,8]}`, adapters.Unavailable, "more than 400 bytes")
	f.AssertEqual(len(f.takeRequests()), "5")
}

func TestConcurrentRequestsAreLimited(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", postStep), func(s *adapters.Settings) { s.MaxConcurrent = 2 })
	var inside atomic.Int32
	release := make(chan struct{})
	f.setRoute("POST /a", func(http.ResponseWriter, *http.Request) { inside.Add(1); <-release })
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() {
			if o := f.CallTool("run", `{}`); o.Failure != nil {
				t.Errorf("got %+v", o.Failure)
			}
		})
	}
	for inside.Load() < 2 {
		time.Sleep(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, failure := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], adapters.Call{}).Send(ctx); failure == nil || failure.Kind != adapters.Busy || inside.Load() != 2 {
		t.Errorf("with %d inside: %+v", inside.Load(), failure)
	}
	close(release)
	calls.Wait()
	f.AssertEqual(len(f.takeRequests()), "4")
}
