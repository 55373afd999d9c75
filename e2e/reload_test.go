package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestLastGoodFilesStayActive(t *testing.T) {
	s := newERPFixture(t, setup{policy: refuseDrafts, adapter: readFile(t, "../adapters/shipped/sample/adapter.yaml")})
	for i, fault := range []struct{ file, text, expectedMessage string }{
		{policyFile, buildPolicy(`deny contains "x" if input.facts.stat == "draft"`), `company.rego:3: there is no input.facts.stat; did you mean \"state\"?`},
		{policyFile, "", "company.rego:1: "},
		{"adapter.yaml", "name: x\ntols: {}\n", `adapter.yaml:2: unknown key \"tols\"; did you mean \"tools\"?`},
		{"countersign.yaml", "orgs:\n\tacme: {}\n", "countersign.yaml:2: not valid YAML"},
	} {
		good := readFile(t, filepath.Join(s.dir, fault.file))
		s.writeFile(fault.file, fault.text)
		waitUntil(t, "the fault is logged", func() bool { return strings.Count(s.log.String(), "not reloaded") > i })
		assertContains(t, s.log.String(), fault.expectedMessage)
		s.clerk.call("approveInvoice", `{"id":"1"}`).assertOutcome("denied")
		s.reload(fault.file, good)
	}
	s.writeFile(policyFile, buildPolicy(""))
	waitUntil(t, "a removed rule stops refusing", func() bool { return s.clerk.call("approveInvoice", `{"id":"1"}`).outcome() == "done" })

	var outcomes []string
	for _, r := range s.readAuditRecords("reload")[1:] {
		outcomes = append(outcomes, r.Outcome)
	}
	assertEqual(t, "audited", strings.Join(outcomes, " "), strings.Repeat("failed done ", 4)+"done")
	calls := s.readAuditRecords("call")
	assertEqual(t, "a bad file leaves the revision", calls[3].Policy, calls[0].Policy)
	assertEqual(t, "a good one changes it", calls[len(calls)-1].Policy != calls[0].Policy, true)
}

func TestSIGHUPReloads(t *testing.T) {
	s := newERPFixture(t, setup{policy: `forbid contains "Closed." if 1 == 2`})
	// The same size and time hide this change from polling.
	path := filepath.Join(s.dir, policyFile)
	before, err := os.Stat(path)
	testenv.RequireNoError(t, err)
	draft := testenv.WriteFile(t, s.dir, "draft", buildPolicy(`forbid contains "Closed." if 1 == 1`))
	testenv.RequireNoError(t, os.Chtimes(draft, before.ModTime(), before.ModTime()))
	testenv.RequireNoError(t, os.Rename(draft, path))
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.signal(syscall.SIGHUP)
	waitUntil(t, "the rule holds", func() bool { return s.clerk.call("getInvoice", `{"id":"2"}`).outcome() == "not_permitted" })
}

func TestCheckNamesFileLineAndRemedy(t *testing.T) {
	t.Parallel()
	good := setup{}.configText("http://127.0.0.1:1")
	s := newTestServer(t, map[string]string{"countersign.yaml": good, policyFile: buildPolicy("")})
	s.mustRunCommand("check")
	for _, fault := range []struct{ from, to, expectedMessage string }{
		{"adapter: sample", "adapter: sampel.yaml", "countersign.yaml:4: " + filepath.Join(s.dir, "sampel.yaml") + ": cannot be read"},
		{"api_key: sample-erp-key", "apikey: x", "countersign.yaml:4: the adapter reads .secrets.api_key"},
		{"sample-erp-key", `"${NOT_SET_ANYWHERE}"`, "countersign.yaml:4: the environment variable NOT_SET_ANYWHERE is not set"},
		{"http://127", "127", "countersign.yaml:4: url must be an address"},
		{"company: 2", "compny: 2", "countersign.yaml:7: the adapter reads .org.vars.company"},
		{"globex: {erp: sample", "globex: {erp: simple", `countersign.yaml:7: unknown ERP "simple"; did you mean "sample"?`},
		{"globex: {", "globex: {timezone: Mars/Olympus, ", `countersign.yaml:7: "Mars/Olympus" is not a time zone`},
		{"inherits: [viewer]", "inherits: [controller]", "inherits itself"},
		{"policies: policies", "policies: policy", "countersign.yaml:2: "},
		{"roles:", "budgets: {b: {tools: [recordPaymnt], limit: {calls: 1}, per: day}}\nroles:", `countersign.yaml:8: unknown tool "recordPaymnt"; did you mean "recordPayment"?`},
		{"roles:", "budgets: {b: {tools: [recordPayment], amount: args.amuont, limit: {EUR: 1}, per: day}}\nroles:", `did you mean "args.amount"?`},
		{"per_second: 100000", "per_second: 0", "countersign.yaml:15: "},
	} {
		s.writeFile("countersign.yaml", strings.Replace(good, fault.from, fault.to, 1))
		for _, command := range []string{"check", "serve"} {
			_, stderr, err := s.runCommand(command)
			assertContains(t, stderr, fault.expectedMessage)
			if err == nil {
				t.Fatalf("check passed %q", fault.to)
			}
		}
	}
}
