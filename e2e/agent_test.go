package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// agent is a key, used through go-sdk's client. It follows the server across restarts.
type agent struct {
	*testServer
	key     string
	session func() (*mcp.ClientSession, error)
}

// newAgent creates a key.
func (s *testServer) newAgent(org, role, name string, flags ...string) *agent {
	s.t.Helper()
	a := &agent{testServer: s, key: strings.TrimSpace(s.mustRunCommand(append([]string{"key", "create", "--org", org, "--role", role, "--name", name}, flags...)...))}
	a.reconnect()
	return a
}

// reconnect drops the client, which gives up for good once a request has failed on the wire.
func (a *agent) reconnect() {
	a.session = sync.OnceValues(func() (*mcp.ClientSession, error) {
		transport := &mcp.StreamableClientTransport{Endpoint: a.url(), HTTPClient: &http.Client{Transport: a}, MaxRetries: -1}
		return mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1"}, nil).Connect(context.Background(), transport, nil)
	})
}

func (a *agent) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Host = a.host()
	if a.key != "" {
		request.Header.Set("Authorization", "Bearer "+a.key)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// reply is a tool's result, a success or a refusal.
type reply struct {
	t       *testing.T
	Content []struct{ Text string }
	Result  json.RawMessage `json:"structuredContent"`
	IsError bool
	Meta    struct {
		CallID  string   `json:"countersign/call_id"`
		Replay  bool     `json:"countersign/replay"`
		Masked  []string `json:"countersign/masked"`
		Refusal refusal  `json:"countersign/refusal"`
	} `json:"_meta"`
	raw string
}

type refusal struct {
	Reason, URL string
	Code        int
	CallID      string `json:"call_id"`
	Earlier     string `json:"earlier_call_id"`
	RetryAfter  int    `json:"retry_after_s"`
}

func (a *agent) parseReply(raw []byte) (*reply, error) {
	r := &reply{t: a.t, raw: string(raw)}
	return r, json.Unmarshal(raw, r)
}

// tryCall calls a tool with arguments in JSON, made by fmt.Sprintf.
func (a *agent) tryCall(tool, arguments string, values ...any) (*reply, error) {
	session, err := a.session()
	if err != nil {
		return nil, err
	}
	result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(arguments, values...))})
	if err != nil {
		return nil, err
	}
	raw, _ := json.Marshal(result)
	return a.parseReply(raw)
}

// call is attempt for a call that must get a result. Any goroutine may use it.
func (a *agent) call(tool, arguments string, values ...any) *reply {
	a.t.Helper()
	r, err := a.tryCall(tool, arguments, values...)
	if err != nil {
		a.t.Errorf("%s: %v", tool, err)
		return &reply{t: a.t, IsError: true}
	}
	return r
}

func (a *agent) listTools() (tools []*mcp.Tool) {
	a.t.Helper()
	session, err := a.session()
	testenv.RequireNoError(a.t, err)
	for tool, err := range session.Tools(context.Background(), nil) {
		testenv.RequireNoError(a.t, err)
		tools = append(tools, tool)
	}
	return tools
}

// toolNames lists afresh, since the client caches a list for as long as the server allows.
func (a *agent) toolNames() string {
	a.t.Helper()
	a.reconnect()
	var names []string
	for _, tool := range a.listTools() {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// outcome is "done", or the refusal's reason.
func (r *reply) outcome() string {
	if r.IsError {
		return r.Meta.Refusal.Reason
	}
	return "done"
}

// assertOutcome stops the test unless the call had this outcome, and its text has the parts.
func (r *reply) assertOutcome(outcome string, parts ...string) *reply {
	r.t.Helper()
	if r.outcome() != outcome {
		r.t.Fatalf("want %s, got %s", outcome, r.raw)
	}
	assertContains(r.t, r.Content[0].Text, parts...)
	return r
}

// getField is a top-level field of the result, as text.
func (r *reply) getField(name string) string {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(r.Result, &fields)
	return strings.Trim(string(fields[name]), `"`)
}

// response is an answer as it was on the wire.
type response struct {
	status int
	header http.Header
	body   string
	Result json.RawMessage
	Error  struct {
		Code    int
		Message string
		Data    refusal
	}
}

// send posts a body as it is, as a client of 2025-11-25 unless the headers, in pairs, say otherwise.
func (a *agent) send(body string, headers ...string) (r response, err error) {
	request, _ := http.NewRequest(http.MethodPost, a.url(), strings.NewReader(body))
	headers = append([]string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream", "MCP-Protocol-Version", "2025-11-25"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	actual, err := (&http.Client{Transport: a}).Do(request)
	if err != nil {
		return r, err
	}
	defer actual.Body.Close()
	data, err := io.ReadAll(actual.Body)
	r = response{status: actual.StatusCode, header: actual.Header, body: string(data)}
	_ = json.Unmarshal(data, &r) // not every answer is JSON
	return r, err
}

func (a *agent) post(body string, headers ...string) response {
	a.t.Helper()
	r, err := a.send(body, headers...)
	testenv.RequireNoError(a.t, err)
	return r
}

func callBody(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
}

const listBody = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
