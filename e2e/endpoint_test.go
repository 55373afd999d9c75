package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

// postModernRequest posts a request of the 2026-07-28 revision. params is the members before _meta, each with its comma.
func (a *agent) postModernRequest(method, name, params string) response {
	a.t.Helper()
	return a.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":9007199254740993,"method":%q,"params":{%s%s}}`, method, params, modernMeta),
		"MCP-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name)
}

func TestEveryRevisionIsServed(t *testing.T) {
	s := newERPFixture(t, setup{})
	for _, version := range []string{"2025-03-26", "2025-06-18", "2025-11-25"} {
		hello := s.clerk.post(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+version+`",
			"capabilities":{},"clientInfo":{"name":"c","version":"1"}}}`, "MCP-Protocol-Version", version)
		assertContains(t, hello.body, `"protocolVersion":"`+version+`"`, `"prompts":{},"resources":{},"tools":{}}`)
		assertEqual(t, "session", hello.header.Get("Mcp-Session-Id"), "")
		assertEqual(t, "notification", s.clerk.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "MCP-Protocol-Version", version).status, http.StatusAccepted)
		assertContains(t, s.clerk.post(callBody("getInvoice", `{"id":"2"}`), "MCP-Protocol-Version", version).body, `"text":"Acme Works (acme)\n{`, `"structuredContent":{`)
	}
	assertContains(t, s.clerk.postModernRequest("server/discover", "", "").body, `"2026-07-28"`, `"cacheScope":"private"`)
	assertContains(t, s.clerk.postModernRequest("tools/list", "", "").body, `"cacheScope":"private"`, `"ttlMs":60000`, `"resultType":"complete"`)
	assertContains(t, s.clerk.postModernRequest("tools/call", "getInvoice", `"name":"getInvoice","arguments":{"id":"2"},`).body, `"id":9007199254740993`, `"resultType":"complete"`)
	assertEqual(t, "an unknown method", s.clerk.postModernRequest("completion/complete", "", "").status, http.StatusNotFound)
	for _, path := range []string{"/healthz", "/readyz", "/mcp"} {
		actual, err := http.Get("http://" + s.host() + path)
		testenv.RequireNoError(t, err)
		testenv.RequireNoError(t, actual.Body.Close())
		assertEqual(t, path, actual.StatusCode, map[bool]int{false: http.StatusOK, true: http.StatusMethodNotAllowed}[path == "/mcp"])
	}
}

func TestToolsAreDescribedAndGrouped(t *testing.T) {
	s := newERPFixture(t, setup{})
	var modules []string
	for _, tool := range s.clerk.listTools() {
		if tool.Title == "" || tool.Description == "" || tool.OutputSchema == nil || tool.Annotations.DestructiveHint == nil {
			t.Errorf("%s lacks a title, description, output schema or hint", tool.Name)
		}
		takesKey := strings.Contains(fmt.Sprint(tool.InputSchema), "reuse the same key")
		assertEqual(t, tool.Name+" is read-only or takes a key", tool.Annotations.ReadOnlyHint, !takesKey && tool.Name != "withdraw_call" && tool.Name != "execute")
		if module := fmt.Sprint(tool.Meta["countersign/module"]); len(modules) == 0 || modules[len(modules)-1] != module {
			assertNotContains(t, strings.Join(modules, " "), module)
			modules = append(modules, module)
		}
	}
	if len(modules) < 3 {
		t.Errorf("modules: %v", modules)
	}
}

func TestLongListComesInPages(t *testing.T) {
	var tools strings.Builder
	for i := range 2300 {
		permission := []string{"invoice.read", "nobody.has"}[i%2]
		fmt.Fprintf(&tools, "  tool%d: {description: d, effect: read, permission: %s, steps: [{name: s, request: GET /}], result: '{}'}\n", i, permission)
	}
	s := newERPFixture(t, setup{adapter: "name: many\ntools:\n" + tools.String()})
	assertContains(t, s.clerk.post(listBody).body, `"nextCursor"`)
	assertEqual(t, "tools", len(s.clerk.listTools()), 1150+7) // with the built-in ones
	assertEqual(t, "a bad cursor", s.clerk.post(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"x"}}`).Error.Code, -32602)
}

func TestCursorServesOnlyItsOwnSearch(t *testing.T) {
	s := newERPFixture(t, setup{})
	cursor := s.clerk.call("searchInvoices", `{"limit":3,"cursor":""}`).assertOutcome("done").getField("nextCursor")
	rest := s.clerk.call("searchInvoices", `{"limit":3,"cursor":%q}`, cursor).assertOutcome("done", `"id":"4"`, `"id":"5"`)
	assertEqual(t, "after the last page", rest.getField("nextCursor"), "")
	s.clerk.call("searchInvoices", `{"state":"draft","cursor":%q}`, cursor).assertOutcome("invalid_arguments", "cursor")
	s.clerk.call("searchContacts", `{"cursor":%q}`, cursor).assertOutcome("invalid_arguments", "cursor")
	s.enableOrgAccess("globex")
	s.newAgent("globex", "clerk", "clerk").call("searchInvoices", `{"cursor":%q}`, cursor).assertOutcome("invalid_arguments", "cursor")
}

func TestPolicyFollowsTheBodyNotTheHeader(t *testing.T) {
	s := newERPFixture(t, setup{})
	viewer := s.newAgent("acme", "viewer", "viewer")
	const payment = `{"invoice":"2","amount":"1"}`
	assertContains(t, viewer.post(callBody("recordPayment", payment), "Mcp-Name", "getInvoice", "Mcp-Method", "tools/list").body, "not_permitted")
	assertEqual(t, "a modern mismatch", s.clerk.postModernRequest("tools/call", "getInvoice", `"name":"recordPayment","arguments":`+payment+`,`).Error.Code, -32020)
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
}

func TestBadRequestsGetAClearError(t *testing.T) {
	s := newERPFixture(t, setup{})
	read := callBody("getInvoice", `{"id":"2"}`)
	for name, bad := range map[string]struct {
		actual          response
		status, code    int
		expectedMessage string
	}{
		"foreign origin": {s.clerk.post(read, "Origin", "https://pages.example"), 403, -32600, "origin"},
		"rebound host":   {s.clerk.post(read, "Host", "pages.example"), 403, -32600, "public_url"},
		"too large":      {s.clerk.post(callBody("getInvoice", `{"id":"`+strings.Repeat("1", 2<<20)+`"}`)), 413, -32600, "2 MiB"},
		"too deep":       {s.clerk.post(callBody("getInvoice", strings.Repeat("[", 1e5)+strings.Repeat("]", 1e5))), 400, -32700, "32 deep"},
		"not JSON":       {s.clerk.post(`{"jsonrpc":`), 400, -32700, "JSON"},
		"no id":          {s.clerk.post(strings.Replace(read, `"id":1,`, "", 1)), 400, -32600, "needs an id"},
		"unknown method": {s.clerk.post(`{"jsonrpc":"2.0","id":1,"method":"nope"}`), 200, -32601, "nope"},
		"no params":      {s.clerk.post(`{"jsonrpc":"2.0","id":1,"method":"tools/call"}`), 400, -32602, "name"},
		"unknown tool":   {s.clerk.post(callBody("getinvoice", `{}`)), 200, -32602, "getinvoice"},
	} {
		assertEqual(t, name, [2]int{bad.actual.status, bad.actual.Error.Code}, [2]int{bad.status, bad.code})
		assertContains(t, bad.actual.Error.Message, bad.expectedMessage)
	}
	s.clerk.call("getInvoice", `{"id":"2","stauts":"paid"}`).assertOutcome("invalid_arguments", `"stauts"`)
	s.clerk.call("getInvoice", `[1]`).assertOutcome("invalid_arguments", "object")
	s.clerk.call("getInvoice", `null`).assertOutcome("invalid_arguments", "missing id")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1,000.00"}`).assertOutcome("invalid_arguments", "amount: not a decimal")
	assertContains(t, s.clerk.post(callBody("recordPayment", `{"invoice":"2","amount":1e999999999}`)).body, "more than 38 digits")
	assertEqual(t, "requests", len(s.erp.listRequests("")), 0)
	assertEqual(t, "its own origin", s.clerk.post(read, "Origin", "http://"+s.host()).status, http.StatusOK)

	s.reload("countersign.yaml", setup{config: "public_url: https://erp-agents.example"}.configText(s.erp.url))
	assertEqual(t, "behind a reverse proxy", s.clerk.post(read, "Host", "erp-agents.example", "Origin", "https://erp-agents.example").status, http.StatusOK)
}

func TestRefusalsCanBeJSONRPCErrors(t *testing.T) {
	s := newERPFixture(t, setup{config: "denials: error", policy: refuseDrafts + paymentBudget + `
charge contains {"credits": 1} if input.tool.name == "searchDeals"
rate contains {"bucket": "one", "per_second": 0.01, "burst": 1} if input.tool.name == "searchProducts"`})
	s.clerk.call("searchProducts", `{}`).assertOutcome("done")
	for _, refused := range []struct {
		tool, arguments, reason string
		code                    int
	}{
		{"sendInvoice", `{"id":"2"}`, "not_permitted", -31403},
		{"approveInvoice", `{"id":"1"}`, "denied", -31403},
		{"recordPayment", `{"invoice":"5","amount":"1001"}`, "budget_exceeded", -31412},
		{"searchDeals", `{}`, "insufficient_credits", -31402},
		{"searchProducts", `{}`, "rate_limited", -31429},
	} {
		actual := s.clerk.post(callBody(refused.tool, refused.arguments))
		data := actual.Error.Data
		assertEqual(t, refused.tool, fmt.Sprint(actual.status, actual.Error.Code, data.Code, data.Reason, len(data.CallID)), fmt.Sprint(200, refused.code, refused.code, refused.reason, 26))
	}
	s.clerk.call("getInvoice", `{}`).assertOutcome("invalid_arguments")
}
