package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// readAdapterWithUnboundedQuery returns the sample adapter without a maxLength for a search's query.
func readAdapterWithUnboundedQuery(t *testing.T) string {
	return strings.Replace(readFile(t, "../adapters/shipped/sample/adapter.yaml"), "query: {type: string, maxLength: 100,", "query: {type: string,", 1)
}

func TestLargeArgumentsCannotFillTheLedger(t *testing.T) {
	s := newERPFixture(t, setup{adapter: readAdapterWithUnboundedQuery(t)})
	padding, outcomes := strings.Repeat("x", 1<<20), map[string]int{}
	for range 24 {
		outcomes[s.clerk.call("searchContacts", `{"query":%q}`, padding).outcome()]++
	}
	if outcomes["rate_limited"] < 12 {
		t.Errorf("outcomes of 24 calls of 1 MiB: %v, expected at least 12 rate_limited", outcomes)
	}
	if size := len(s.mustRunCommand("audit", "export")); size > 12<<20 {
		t.Errorf("the log has %d bytes, expected the burst of 8 MiB and little more", size)
	}
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
	if s.newAgent("acme", "clerk", "other").call("searchContacts", `{"query":%q}`, padding).outcome() == "rate_limited" {
		t.Error("one caller's bytes limited another caller")
	}
	for _, call := range s.readAuditRecords("call") {
		if call.Tool == "searchContacts" && len(call.Args) < len(padding) {
			t.Errorf("call %s has %d bytes of arguments in the log, expected all %d", call.CallID, len(call.Args), len(padding))
		}
	}
}

func TestEveryKindOfCallerTextCountsAgainstArgumentBytes(t *testing.T) {
	s := newERPFixture(t, setup{config: "rate_limits: {argument_bytes: {per_second: 0.001, burst: 30000}}"})
	padding := strings.Repeat("x", 10_000)
	for name, call := range map[string][2]string{
		"invalid arguments": {"getInvoice", fmt.Sprintf(`{"padding":%q}`, padding)},
		"unknown tool":      {"noSuchTool", fmt.Sprintf(`{"padding":%q}`, padding)},
		"refused write":     {"recordPayment", fmt.Sprintf(`{"invoice":%q,"amount":"1"}`, padding)},
		"wrapped call":      {"call_tool", fmt.Sprintf(`{"name":"getInvoice","arguments":{"id":%q}}`, padding)},
		"script source":     {"execute", fmt.Sprintf(`{"code":"return 1 // %s"}`, padding)},
		"inner call":        {"execute", `{"code":"return await countersign.call('getInvoice', {id: 'x'.repeat(10000)})"}`},
	} {
		caller := s.newAgent("acme", "clerk", name)
		for index := range 4 {
			body := caller.post(callBody(call[0], call[1])).body
			assertEqual(t, fmt.Sprintf("%s %d is limited", name, index), strings.Contains(body, "argument_bytes"), index == 3)
		}
	}
}
