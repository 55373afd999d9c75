package recorded

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const maxDepth = 100

var errNoReply = errors.New("no reply")

// replayTransport stands in for the network during one test. A call makes its requests one after another.
type replayTransport struct {
	suite       *Suite
	test        *test
	diagnostics *source.Diagnostics
	next        int
	hasDiverged bool // the call has left the recording, so what follows says nothing
}

// RoundTrip answers with the test's next exchange, or else with one that may come at any time.
func (p *replayTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // it is in memory
		_ = request.Body.Close()
	}
	if trace := httptrace.ContextClientTrace(request.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{}) // from here a write's fate can be unknown
	}
	if p.hasDiverged {
		return nil, errNoReply
	}
	node, expected := p.test.Place, "no further request"
	if p.next < len(p.test.Requests) {
		e := &p.test.Requests[p.next]
		node, expected = e.Place, e.Request
		// A login may share its path with every other request, as in JSON-RPC.
		if e.matchesRoute(p.suite.URL, request) && (e.listDifferences(request, body) == nil || p.findPersistentExchange(request, body) == nil) {
			for _, diagnostic := range e.listDifferences(request, body) {
				e.Place.WithDiagnostics(p.diagnostics).Key(diagnostic.key).Errorf("%s", diagnostic.message)
			}
			p.next++
			return e.buildResponse(request)
		}
	}
	if e := p.findPersistentExchange(request, body); e != nil {
		return e.buildResponse(request)
	}
	p.hasDiverged = true
	actual := strings.TrimSpace(request.Method + " " + trimBaseURL(p.suite.URL, request.URL.String()) + " " + string(body))
	node.WithDiagnostics(p.diagnostics).Errorf("%s", describeDifference("the request", actual, expected))
	return nil, errNoReply
}

func (p *replayTransport) findPersistentExchange(request *http.Request, body []byte) *exchange {
	for i := range p.suite.Always {
		if e := &p.suite.Always[i]; e.matchesRoute(p.suite.URL, request) && e.listDifferences(request, body) == nil {
			return e
		}
	}
	return nil
}

func trimBaseURL(base, address string) string {
	if path, ok := strings.CutPrefix(address, strings.TrimRight(base, "/")+"/"); ok {
		return "/" + path
	}
	return address
}

// matchesRoute takes a path with or without its escapes.
func (e *exchange) matchesRoute(base string, request *http.Request) bool {
	origin := request.URL.Scheme + "://" + request.URL.Host
	return e.method == request.Method && (e.path == trimBaseURL(base, origin+request.URL.EscapedPath()) || e.path == trimBaseURL(base, origin+request.URL.Path))
}

type difference struct{ key, message string }

func describeDifference(label string, actual, expected any) string {
	return fmt.Sprintf("%s differs\n    got  %s\n    want %s", label, jsonvalue.Text(actual), jsonvalue.Text(expected))
}

func isEqualJSON(a, b any) bool { return jsonvalue.Canonicalize(a) == jsonvalue.Canonicalize(b) }

func (e *exchange) listDifferences(request *http.Request, body []byte) (mismatches []difference) {
	if query := request.URL.Query(); e.Query != nil && !hasEqualFields(query, e.Query) {
		mismatches = append(mismatches, difference{"query", describeDifference("the query", toFieldMap(query), e.Query)})
	}
	if form, _ := url.ParseQuery(string(body)); e.Form != nil && !hasEqualFields(form, e.Form) {
		mismatches = append(mismatches, difference{"form", describeDifference("the form", toFieldMap(form), e.Form)})
	}
	if actual, _ := jsonvalue.Decode(body, maxDepth); e.Body != nil && !isEqualJSON(actual, e.Body) {
		mismatches = append(mismatches, difference{"body", describeDifference("the body", string(body), string(jsonvalue.Encode(e.Body)))})
	}
	for name, expected := range e.Headers {
		var actual any
		if values := request.Header.Values(name); values != nil {
			actual = strings.Join(values, ", ")
		}
		if jsonvalue.Text(actual) != jsonvalue.Text(expected) {
			mismatches = append(mismatches, difference{"headers", describeDifference("the header "+name, actual, expected)})
		}
	}
	return mismatches
}

// toFieldMap has a list only for a repeated parameter.
func toFieldMap(values url.Values) map[string]any {
	fields := map[string]any{}
	for name, stringValues := range values {
		fields[name] = stringValues[0]
		if len(stringValues) > 1 {
			list := make([]any, len(stringValues))
			for i, text := range stringValues {
				list[i] = text
			}
			fields[name] = list
		}
	}
	return fields
}

// hasEqualFields compares scalars as text. A list or an object also matches a parameter that holds it as JSON.
func hasEqualFields(values url.Values, expected map[string]any) bool {
	toString := func(leaf any) any { return jsonvalue.Text(leaf) }
	for name, actual := range toFieldMap(values) {
		if expected[name] == nil {
			return false
		}
		inner, _ := jsonvalue.Decode([]byte(jsonvalue.Text(actual)), maxDepth)
		stringValues := jsonvalue.MapLeaves(expected[name], toString)
		_, isScalar := stringValues.(string)
		if !isEqualJSON(actual, stringValues) && !isEqualJSON([]any{actual}, stringValues) && (isScalar || !isEqualJSON(inner, expected[name])) {
			return false
		}
	}
	return len(values) == len(expected)
}

func (e *exchange) buildResponse(request *http.Request) (*http.Response, error) {
	if e.NoReply {
		return nil, errNoReply
	}
	header, body := http.Header{"Content-Type": {"text/plain"}}, e.ReplyText
	if e.Reply != nil {
		header.Set("Content-Type", "application/json")
		body = string(jsonvalue.Encode(e.Reply))
	}
	for name, value := range e.ReplyHeaders {
		header.Set(name, value)
	}
	return &http.Response{StatusCode: e.Status, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: request}, nil
}
