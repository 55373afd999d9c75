package adapters_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func encodeArguments(name string, value any) string {
	return jsonvalue.Text(map[string]any{name: value})
}

func TestAPathValueIsOneSegment(t *testing.T) {
	// Go would drop the escapes of a whole path over one letter like ä.
	for template, prefix := range map[string]string{"/invoices": "/invoices", "/Aufträge": "/Auftr%C3%A4ge", "/a%20b|$c": "/a%20b%7C$c"} {
		f := startFixture(t, buildToolYAML("read", "\nsteps: [{name: a, request: 'GET "+template+"/{id}/lines'}]\nresult: .steps.a"))
		for id, expected := range map[string]string{
			"a?x=1": "a%3Fx=1", "INV/2027/1": "INV%2F2027%2F1", "a#b": "a%23b", "%2e%2e": "%252e%252e", "a b": "a%20b", "{id}": "%7Bid%7D", "a..b": "a..b",
		} {
			f.AssertSucceeds("run", encodeArguments("id", id))
			f.assertRequests("GET " + prefix + "/" + expected + "/lines")
		}
		for _, id := range []any{"", ".", "..", "../customers", "1/../../customers", `..\customers`, "..;x", "/", ".. ", " ", "..\x00", "7\n"} {
			f.AssertFails("run", encodeArguments("id", id), adapters.Invalid, "id must be one value")
		}
		f.AssertFails("run", `{}`, adapters.Invalid, "id must be one value")
		f.assertRequests()
	}
}

func TestStringArgumentRoundTripsOrIsRejected(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - {name: a, request: 'POST /a/{id}/z', query: '{q: .args.text}', form: '{f: .args.text}'}
  - {name: b, request: POST /b, body: '[.args.text]'}
result: '{}'`))
	text := rapid.StringOf(rapid.OneOf(rapid.RuneFrom([]rune(`./\?#%&=+;$"' {}24e`)), rapid.Rune()))
	rapid.Check(t, func(t *rapid.T) {
		id, value := text.Draw(t, "id"), text.Draw(t, "value")
		o := f.CallTool("run", jsonvalue.Text(map[string]any{"id": id, "text": value}))
		requests := f.takeRequests()
		if o.Failure != nil {
			if o.Failure.Kind != adapters.Invalid || requests != nil {
				t.Fatalf("%+v after %q", o.Failure, requests)
			}
			return
		}
		path, query, _ := strings.Cut(requests[0].RequestURI, "?")
		segments := strings.Split(path, "/")
		segment, _ := url.PathUnescape(segments[3])
		fields, _ := url.ParseQuery(query + "&" + requests[0].body)
		body, _ := jsonvalue.Decode([]byte(requests[1].body), 1)
		if len(segments) != 5 || segment != id || slices.Contains(strings.Split(id, "/"), "..") || strings.Contains(query, "+") ||
			len(fields) != 2 || fields.Get("q") != value || fields.Get("f") != value || body.([]any)[0] != value {
			t.Fatalf("the ERP got %q", requests)
		}
	})
}

func TestAFilterValueIsTextInsideTheScope(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
steps:
  - name: a
    request: GET /Customers
    query: '{"$filter": (["Company eq \(.org.vars.company | odata)", "Name eq \(.args.text | odata)"] | all_of)}'
result: .steps.a`))
	f.AssertSucceeds("run", `{"text":"x' or name eq 'Other"}`)
	f.AssertEqual(f.takeRequests()[0].URL.Query().Get("$filter"), "(Company eq 1) and (Name eq 'x'' or name eq ''Other')")
	f.AssertSucceeds("run", `{"text":"A+"}`)
	f.assertRequests("GET /Customers?$filter=%28Company%20eq%201%29%20and%20%28Name%20eq%20%27A%2B%27%29")
}

func TestAValueOutsideAnAllowListIsAnInvalidArgument(t *testing.T) {
	for _, key := range []string{"path", "query", "headers", "body", "form", "when"} {
		f := startFixture(t, buildToolYAML("write", "\nsteps: [{name: a, request: POST /a, "+key+`: '{a: (.args.text | only("[A-Z]+"))}'}]`+"\nresult: '{}'"))
		f.assertNotContains(f.AssertFails("run", `{"text":"x' or 1"}`, adapters.Invalid, "[A-Z]+").Failure, "x' or 1", "test.yaml")
		f.assertRequests()
	}
	f := startFixture(t, buildToolYAML("write", `
resource: .args.text | only("[A-Z]+")
steps: [{name: a, request: POST /a, headers: '{"X-Note": .args.text}'}]
result: '{}'`))
	o := f.AssertFails("run", `{"text":"a\r\nX-Company: 2"}`, adapters.Invalid, "X-Note")
	if _, failure := f.ERP.NewExecution(o.Tool, o.Call).EvalResource(t.Context()); failure == nil || failure.Kind != adapters.Invalid {
		t.Errorf("the resource fails with %+v", failure)
	}
	f.assertRequests()
}

func TestRequestsAreTypedTrees(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
steps:
  - name: search
    effect: read
    query: '{filters: ([["name", "=", .args.id]] | tojson), id: [1, 2], lang: null, none: .args.text}'
    body: '["search", [[.args.id]]]'
  - name: pay
    request: PUT /pay/{company}
    headers: '{"X-Company": 2, "X-Trace": null}'
    body: '{(.args.id): {amount: .args.amount, note: .args.text}, lines: [.args.list[] | [0, 0, {n: .}]]} | compact'
  - {name: form, form: '{a: "b c", n: [1, 2]}'}
result: '{}'`)+`
defaults:
  request: POST /rpc/{company}
  path: '{company: .org.vars.company}'
  query: '{lang: "en"}'
  headers: '{"X-Company": .org.vars.company, "X-Trace": .org.id}'
  envelope: '{params: .body, org: .org.id}'`)
	f.AssertSucceeds("run", `{"id":"7","amount":"19.90","list":[1,2]}`)
	requests := f.assertRequests(
		`POST /rpc/1?filters=%5B%5B%22name%22%2C%22%3D%22%2C%227%22%5D%5D&id=1&id=2 {"org":"acme","params":["search",[["7"]]]}`,
		`PUT /pay/1?lang=en {"org":"acme","params":{"7":{"amount":19.90},"lines":[[0,0,{"n":1}],[0,0,{"n":2}]]}}`,
		`POST /rpc/1?lang=en a=b%20c&n=1&n=2`)
	for i, expected := range []string{"[1] [acme] [application/json]", "[2] [] [application/json]", "[1] [acme] [application/x-www-form-urlencoded]"} {
		f.AssertEqual(fmt.Sprint(requests[i].Header["X-Company"], requests[i].Header["X-Trace"], requests[i].Header["Content-Type"]), expected)
	}
}

func TestNumbersKeepTheirDigitsBothWays(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups: [{name: before, request: 'GET /a/{count}', query: '{amount: .args.amount}'}]
facts: {total: {type: decimal, value: .steps.before.total}, id: {type: integer, value: .steps.before.id}}
steps: [{name: a, request: POST /a, body: '[.args.amount, (.args.amount | tostring), .args.count, .facts.total + 0.01]'}]
result: .steps.before`))
	f.setRoute("GET /a/9007199254740993", respondOK(`{"id":9007199254740993,"total":12345678901234567.89}`))
	for _, amount := range []string{`12345678901234567.89`, `"12345678901234567.89"`} {
		o := f.AssertSucceeds("run", `{"count":9007199254740993,"amount":`+amount+`}`, `{"id":9007199254740993,"total":12345678901234567.89}`)
		f.AssertEqual(o.Call.Facts, `{"id":9007199254740993,"total":12345678901234567.89}`)
		f.assertRequests("GET /a/9007199254740993?amount=12345678901234567.89", `POST /a [12345678901234567.89,"12345678901234567.89",9007199254740993,12345678901234567.90]`)
	}
}

func TestCallDateUsesOrganisationTimeZone(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", "\nsteps: [{name: a, request: GET /a}]\nresult: '[.call.reference, .call.time, .call.date, .org.name]'"))
	call := adapters.Call{ID: "REF", Time: time.Date(2027, 1, 4, 23, 30, 0, 0, time.UTC), Org: adapters.Org{Name: "Acme", Location: time.FixedZone("", 3600)}}
	success, _ := f.ERP.NewExecution(f.ERP.Adapter.Tools["run"], call).Send(t.Context())
	f.AssertEqual(success.Result, `{"items":["REF","2027-01-05T00:30:00+01:00","2027-01-05","Acme"]}`)
}

func TestAPartialUpdateKeepsTheRest(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups: [{name: order, request: 'GET /orders/{id}'}]
steps:
  - name: saved
    request: PUT /orders/{id}
    body: .args as $args | .steps.order | (.lines[] | select(.item == $args.text)).quantity = $args.count
result: '{}'`))
	const order = `{"lines":[{"id":9007199254740993,"item":"A","note":null,"price":19.90,"quantity":%d},{"item":"B","price":0.10,"quantity":1}]}`
	f.setRoute("GET /orders/1", respondOK(fmt.Sprintf(order, 2)))
	f.AssertSucceeds("run", `{"id":"1","text":"A","count":5}`)
	f.assertRequests("GET /orders/1", "PUT /orders/1 "+fmt.Sprintf(order, 5))
}

func TestASAPWriteCarriesItsTokenCookiesVersionAndQuotedKeys(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", `
lookups:
  - name: item
    request: GET /Item(Order={order},Line={line})
    path: &key '{order: (.args.id | odata_v2), line: (.args.text | odata_v2)}'
    value: '{etag: .reply.headers.etag}'
steps:
  - name: saved
    request: PATCH /Item(Order={order},Line={line})
    path: *key
    headers: '{"If-Match": .steps.item.etag}'
    body: '{Quantity: (.args.count | tostring)}'
result: '{saved: true}'`)+`
auth:
  cookies: true
  login: {request: GET /, headers: '{"X-CSRF-Token": "fetch"}', value: '.reply.headers["x-csrf-token"]'}
  headers: '{"X-CSRF-Token": .session}'
defaults:
  outcomes: [{when: '.reply.status == 403 and .reply.headers["x-csrf-token"] == "Required"', is: reauthenticate}]`)
	const item, wire = "/Item(Order='1',Line='10')", "/Item(Order=%271%27,Line=%2710%27)"
	const call, patch = `{"id":"1","text":"10","count":5}`, "PATCH " + wire + ` {"Quantity":"5"}`
	f.setRoute("GET /", respondOK("", "X-CSRF-Token", "token-1", "Set-Cookie", "SAP=one; Path=/"), respondOK("", "X-CSRF-Token", "token-2", "Set-Cookie", "SAP=two; Path=/"))
	f.setRoute("GET "+item, respondOK(`{}`, "ETag", `W/"7"`))
	f.setRoute("PATCH "+item, respondWith(204, ""), respondWith(412, ""), respondWith(403, "", "X-CSRF-Token", "Required"), respondWith(204, ""))
	carried := func(r recordedRequest) string {
		return r.Header.Get("X-Csrf-Token") + " " + r.Header.Get("Cookie") + " " + r.Header.Get("If-Match")
	}

	f.AssertSucceeds("run", call)
	f.AssertEqual(carried(f.assertRequests("GET /", "GET "+wire, patch)[2]), `token-1 SAP=one W/"7"`)
	f.AssertFails("run", call, adapters.Busy)
	f.AssertFails("run", call, adapters.Unavailable)
	f.assertRequests("GET "+wire, patch, "GET "+wire, patch)
	f.AssertSucceeds("run", call)
	f.AssertEqual(carried(f.assertRequests("GET /", "GET "+wire, patch)[2]), `token-2 SAP=two W/"7"`)

	f.CallTool("run", `{"id":"1',Line='20","text":"10"}`)
	f.AssertEqual(f.takeRequests()[0].URL.Path, "/api/Item(Order='1'',Line=''20',Line='10')")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	f := startFixture(t, buildToolYAML("write", "\nsteps: [{name: a, request: POST /a, body: '1'}]\nresult: '{}'"))
	f.setRoute("POST /a", respondWith(http.StatusTemporaryRedirect, "", "Location", "/api/b"))
	f.AssertFails("run", `{}`, adapters.Unknown)
	f.assertRequests("POST /a 1")
}

func TestConnectRejectsInvalidBaseURL(t *testing.T) {
	adapter, err := adapters.Load("sample")
	testenv.RequireNoError(t, err)
	for _, address := range []string{"", "erp.test", "ftp://erp.test", "http://", "http://u:" + apiKey + "@erp.test", "http://erp.test?a=b", "http://erp.test/?", "http://erp.test#a"} {
		if _, err := adapters.Connect(adapter, adapters.Settings{URL: address}); err == nil || strings.Contains(err.Error(), apiKey) {
			t.Errorf("%q: %v", address, err)
		}
	}
}
