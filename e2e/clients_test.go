package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// runClient returns what a program has printed. It must succeed.
func runClient(t *testing.T, env []string, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, problems strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdout, command.Stderr, command.Env = &out, &problems, append(os.Environ(), env...)
	if err := command.Run(); err != nil {
		t.Fatalf("%s: %v\n%.4000s", args[0], err, problems.String())
	}
	return out.String(), problems.String()
}

func pythonWithClient(t *testing.T) string {
	python := cmp.Or(os.Getenv("MCP_PYTHON"), "python3")
	if exec.Command(python, "-c", "import importlib.metadata as m; m.version('mcp')").Run() != nil {
		testenv.SkipIfUnavailable(t, "the Python client is not installed; set MCP_PYTHON to a python that has the package mcp")
	}
	return python
}

// Each of these clients holds a result against its tool's output schema.
func TestOfficialClientsUseEachFeature(t *testing.T) {
	const calls = `[{"name":"list_skills","arguments":{}}, {"name":"search_tools","arguments":{"query":"pay an invoice"}},
{"name":"searchInvoices","arguments":{"limit":1}}, {"name":"examineContact","arguments":{"id":"1"}}, {"name":"getInvoice","arguments":{"id":"999"}},
{"name":"recordPayment","arguments":{"invoice":"2","amount":"1.10"}}, {"name":"list_events","arguments":{}}, {"name":"get_budget","arguments":{}},
{"name":"execute","arguments":{"code":"return (await countersign.call('getInvoice', {id: '2'})).due"}},
{"name":"createInvoice","arguments":{"customerName":"a","lines":[{"product":"1","quantity":1}]}}]`
	t.Parallel()
	for _, library := range append([]string{"python"}, libraries...) {
		t.Run(library, func(t *testing.T) {
			s := newERPFixture(t, setup{policy: `mask contains "iban"`})
			program, args := "node", []string{"client/tour.js", s.url(), library}
			if library == "python" {
				program, args = pythonWithClient(t), []string{"client/tour.py", s.url()}
			} else {
				requireNode(t)
			}
			s.mustRunCommand("org", "set", "acme", "--events=true")
			person := s.createUser("clerk@example.com", "acme", "clerk").connect("acme")
			out, _ := runClient(t, []string{"TOKEN=" + person.key, "CALLS=" + calls}, program, args...)
			printed := map[string]string{}
			for line := range strings.Lines(out) {
				label, value, _ := strings.Cut(line, " ")
				printed[label] += value
			}
			question := `"choices":[{`
			if library == "client" { // the only one that speaks 2026-07-28
				question = `"customer":"3"`
			}
			for label, expected := range map[string]string{
				"tools": `"resourceUri":"ui://countersign/table"`, "prompts": "win-a-deal", "prompt": "Never split", "templates": "erp://invoices/{id}",
				"resources": "ui://countersign/record", "resource": "Example Bakery", "list_skills": "win-a-deal", "search_tools": `"name":"recordPayment"`,
				"searchInvoices": `"nextCursor":"`, "examineContact": `"countersign/masked":["iban"]`, "getInvoice": `"isError":true`,
				"recordPayment": `"structuredContent"`, "progress": `"invoice"`, "list_events": `"type":"access.changed"`, "get_budget": `"credits":"0"`,
				"execute": `"result":"603.90"`, "createInvoice": question,
			} {
				assertContains(t, printed[label], expected)
			}
			assertEqual(t, "payments", s.readPayments(), 1)
		})
	}
}

func TestInspectorListsStrictlyAndCalls(t *testing.T) {
	requireCurrentNode(t)
	s := newERPFixture(t, setup{})
	s.mustRunCommand("org", "set", "acme", "--events=true")
	person := s.createUser("clerk@example.com", "acme", "clerk").connect("*")
	for _, era := range []string{"modern", "legacy"} {
		inspect := func(args ...string) (string, string) {
			return runClient(t, []string{"HOME=" + t.TempDir(), "MCP_INSPECTOR_SECRET_STORE=memory"}, "node", append([]string{
				"client/node_modules/.bin/mcp-inspector", "--cli", s.url(), "--protocol-era", era, "--format", "json",
				"--stored-auth-only", "--connect-timeout", "0", "--header", "Authorization: Bearer " + person.key,
			}, args...)...)
		}
		list, findings := inspect("--method", "tools/list", "--strict")
		assertContains(t, list, `"recordPayment"`, `"list_events"`)
		assertNotContains(t, findings, "Path: inputSchema") // it warns of each nullable field of a result
		result, _ := inspect("--method", "tools/call", "--tool-name", "getInvoice", "--tool-args-json", `{"id":"2","org":"acme"}`)
		assertContains(t, result, `"number":"INV-00002"`)
	}
}
