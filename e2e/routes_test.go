package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var differsByCall = regexp.MustCompile(`\b[0-9A-Z]{26}\b|"requestState":"[^"]+"`)

// A charset in Content-Type means the same to go-sdk, and keeps a request off the direct route.
func TestBothRoutesGiveTheSameReplies(t *testing.T) {
	s := newERPFixture(t, setup{config: "denials: error", policy: `mask contains "iban"
deny contains "No <b>." if input.args.amount == 13`})
	agents := []*agent{s.clerk, s.clerk, s.createUser("clerk@example.com", "acme", "clerk").connect("acme", "erp.read")}
	const capabilities, version = `"io.modelcontextprotocol/clientCapabilities":`, `"io.modelcontextprotocol/protocolVersion":`
	const modern, info = `"_meta":{` + version + `"2026-07-28",` + capabilities, `,"io.modelcontextprotocol/clientInfo":`
	random := rand.New(rand.NewPCG(1, 2))
	anyOf := func(values ...string) string { return values[random.IntN(len(values))] }
	mostly := func(usual string, odd ...string) string {
		if random.IntN(12) == 0 {
			return anyOf(odd...)
		}
		return usual
	}
	for range 400 {
		method, call := anyOf("tools/call", "tools/call", "tools/call", "tools/list"), strings.Fields(anyOf(
			`examineContact {"id":"1"}`, `examineContact {"id":7}`, `examineContact null`, `examineContact [1]`, `nothing {}`, `get_budget {}`, `sendInvoice {"id":"2"}`,
			`recordPayment {"invoice":"5","amount":13}`, `createInvoice {"customerName":"a","lines":[{"product":"1","quantity":1}]}`, `=?base64?eA==?= {}`,
		))
		params, revision := []string{fmt.Sprintf(`"name":%q,"arguments":%s`, call[0], call[1])}, anyOf("2026-07-28", "2026-07-28", "2025-11-25", "2025-03-26", "")
		if method == "tools/list" {
			params[0] = `"cursor":` + mostly(`""`, `"getInvoice"`, `"nothing"`, `7`, `null`)
		}
		meta := anyOf(`"_meta":{}`, `"_meta":{"progressToken":{}}`, "")
		if revision == "2026-07-28" {
			meta = modern + mostly(anyOf(`{}`, `{"elicitation":{}}`), `null`, `7`, `{"roots":7}`, `{"elicitation":[]}`) +
				mostly(anyOf("", info+`{"name":"a","version":"1"}`), info+`null`, info+`{"name":7}`) + `}`
		}
		for _, more := range []string{mostly(meta, "", `"_meta":7`, `"_meta":null`, modern+`{}}`, `"_meta":{`+version+`"2099-01-01"}`), mostly("", `"task":{}`, `"inputResponses":7`)} {
			if more != "" {
				params = append(params, more)
			}
		}
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,%s"params":{%s}}`,
			mostly(anyOf(`1`, `"a"`, `9007199254740993`), `1.0`, `1e2`, `-0`, `1.5`, `null`, `99999999999999999999`), method, mostly("", `"result":1,`, `"x":1,`), strings.Join(params, ","))
		headers := []string{
			"MCP-Protocol-Version", mostly(revision, "2026-07-28", "2025-11-25", "2024-11-05", "1999"), "Mcp-Method", mostly(method, "", "ping"), "Mcp-Name", mostly(call[0], "", "other"),
			mostly("X-Any", "Last-Event-ID", "Accept", "Mcp-Session-Id"), "application/json",
		}
		by := agents[random.IntN(len(agents))]
		direct, viaSDK := by.post(body, headers...), by.post(body, append(headers, "Content-Type", "application/json; charset=utf-8")...)
		if actual, expected := direct.comparable(), viaSDK.comparable(); actual != expected {
			t.Fatalf("%s\n%q\ndirectly: %.700s\nby go-sdk: %.700s", body, headers, actual, expected)
		}
	}
}

func (r response) comparable() string {
	decoder, text := json.NewDecoder(strings.NewReader(r.body)), []byte(r.body)
	decoder.UseNumber()
	if value := any(nil); decoder.Decode(&value) == nil {
		text, _ = json.Marshal(value)
	}
	return fmt.Sprintln(r.status, r.header["Content-Type"], r.header["Cache-Control"], r.header["Www-Authenticate"], differsByCall.ReplaceAllString(string(text), ""))
}
