package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// newRestoreTarget returns a site without a ledger, in front of the same ERP.
func (s *erpFixture) newRestoreTarget(u setup) *testServer {
	return newTestServer(s.t, map[string]string{"countersign.yaml": u.configText(s.erp.url), policyFile: buildPolicy(u.policy), "adapter.yaml": u.adapter + "#"})
}

func (s *testServer) takeBackup() string {
	path := filepath.Join(s.t.TempDir(), "backup")
	s.mustRunCommand("backup", path)
	return path
}

func (s *testServer) writeExport() string {
	return testenv.WriteFile(s.t, s.t.TempDir(), "export.jsonl", s.mustRunCommand("audit", "export"))
}

func (s *testServer) canSignIn(email string) bool {
	browser := s.newAnonymousSession()
	return strings.Contains(browser.submit(browser.get("/signin"), "/signin", "email", email, "password", password).body, "Sign out")
}

func TestRestoreWithoutAnExportSuspendsKeysAndWrites(t *testing.T) {
	for _, method := range []string{"restore", "copy"} {
		t.Run(method, func(t *testing.T) {
			if method == "copy" && *onPostgres {
				t.Skip("copies SQLite's file")
			}
			s := newERPFixture(t, setup{})
			connected := s.createUser("p@example.com", "acme", "clerk").connect("acme")
			backup := s.takeBackup()
			s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")
			s.stop()

			restored := s.newRestoreTarget(setup{})
			if method == "restore" {
				restored.mustRunCommand("restore", backup)
			} else {
				restored.writeFile("data/ledger.db", readFile(t, backup))
			}
			restored.mustRunCommand("reopen")
			restored.start()
			clerk := restored.newBearerAgent(s.clerk.key)
			refused := clerk.post(callBody("recordPayment", keyedPayment))
			assertEqual(t, "a restored key", refused.status, http.StatusUnauthorized)
			assertContains(t, refused.body, "restored from a backup", "reopen --allow-keys")
			assertContains(t, restored.mustRunCommand("key", "list"), "suspended")
			assertEqual(t, "a person's token", restored.newBearerAgent(connected.key).status(), http.StatusUnauthorized)
			assertEqual(t, "a person signs in", restored.canSignIn("p@example.com"), true)

			fresh := restored.newAgent("acme", "clerk", "fresh")
			fresh.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
			fresh.call("recordPayment", keyedPayment).assertOutcome("not_permitted", "restored from a backup", "reopen --allow-writes")
			restored.mustRunCommand("reopen", "--allow-keys")
			clerk.call("recordPayment", keyedPayment).assertOutcome("not_permitted", "reopen --allow-writes")
			assertEqual(t, "payments", s.readPayments(), 1)

			restored.mustRunCommand("reopen", "--allow-writes")
			clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
			assertContains(t, restored.mustRunCommand("audit", "export"), "ledger.restore", "ledger.allow_keys", "ledger.allow_writes")
			restored.mustRunCommand("audit", "verify")
		})
	}
}

func TestExportRestoresWritesAndTheirCharges(t *testing.T) {
	u := setup{adapter: sampleWith(t, "recordPayment", "cost: 2"), policy: paymentBudget + `
deny contains "You created this record." if {
	input.tool.name == "approveInvoice"
	some write in input.history
	write.caller == input.caller.id
}`}
	s := newERPFixture(t, u)
	s.mustRunCommand("credits", "add", "acme", "100")
	pay := func(caller *agent, invoice, amount string) *reply {
		return caller.call("recordPayment", `{"invoice":%q,"amount":%s,"idempotency_key":%[2]q}`, invoice, amount)
	}
	pay(s.clerk, "2", "1").assertOutcome("done")
	backup := s.takeBackup()

	first := pay(s.clerk, "2", "100.50").assertOutcome("done").Meta.CallID
	invoice := s.clerk.newInvoice(1).assertOutcome("done").getField("id")
	s.erp.injectFault("POST /payments", dropRequest)
	s.mustRunCommand("calls", "resolve", pay(s.clerk, "2", "7").assertOutcome("outcome_unknown").Meta.CallID, "--not-written")
	unknown := pay(s.clerk, "5", "9").assertOutcome("outcome_unknown").Meta.CallID
	s.erp.injectFault("POST /payments", nil)
	credits := s.mustRunCommand("credits", "show", "acme")
	s.stop()
	export := s.writeExport()

	restored := s.newRestoreTarget(u)
	assertContains(t, restored.mustRunCommand("restore", backup, "--audit-export", export), "which reaches 2", "writes: 4", "settlements: 1", "Verified")
	assertEqual(t, "credits", restored.mustRunCommand("credits", "show", "acme"), credits)
	restored.mustRunCommand("reopen")
	restored.start()
	clerk := restored.newBearerAgent(s.clerk.key)
	assertEqual(t, "the budget", clerk.getBudgetUsed("payments"), "101.5")
	replay := pay(clerk, "2", "100.50").assertOutcome("done", "result is not kept")
	assertEqual(t, "a retry is replayed", replay.Meta.Replay, true)
	clerk.call("recordPayment", `{"invoice":"2","amount":"100.50"}`).assertOutcome("duplicate", first)
	pay(clerk, "5", "9").assertOutcome("outcome_unknown")
	pay(clerk, "5", "3").assertOutcome("busy", unknown)
	clerk.call("approveInvoice", `{"id":%q}`, invoice).assertOutcome("denied", "You created this record")
	assertEqual(t, "payments", s.readPayments(), 2)

	pay(clerk, "2", "7").assertOutcome("done")
	restored.mustRunCommand("calls", "resolve", unknown, "--not-written")
	pay(clerk, "5", "9").assertOutcome("done")
	assertContains(t, restored.mustRunCommand("audit", "verify", "--extends", export), "extends 1 earlier checkpoint")
}

func TestExportRestoresRevocationsAndErasures(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.enableOrgAccess("globex")
	for _, name := range []string{"disabled", "removed", "changed", "kept"} {
		s.createUser(name+"@example.com", "acme", "clerk")
	}
	revoked, blocked := s.newAgent("acme", "clerk", "revoked"), s.newAgent("globex", "clerk", "blocked")
	owned := s.newAgent("acme", "clerk", "owned", "--owner", "removed@example.com")
	transferred := s.newAgent("acme", "clerk", "transferred", "--owner", "removed@example.com")
	s.clerk.call("searchContacts", `{"query":"Mustermann"}`).assertOutcome("done")
	backup := s.takeBackup()

	s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "revoked")
	s.mustRunCommand("key", "set", "--org", "acme", "--name", "transferred", "--owner", "kept@example.com")
	s.mustRunCommand("rotate", "signing-key")
	s.mustRunCommand("org", "set", "globex", "--blocked=true")
	s.mustRunCommand("person", "disable", "disabled@example.com")
	s.mustRunCommand("access", "set", "removed@example.com", "--org", "acme", "--no-roles")
	browser := s.newAnonymousSession()
	browser.submit(browser.get(s.createInvitation("changed@example.com")), "/invitation", "password", password+"2", "again", password+"2")
	s.newAgent("acme", "clerk", "later")
	s.mustRunCommand("audit", "erase", "--containing", "Mustermann")
	s.stop()
	export := s.writeExport()

	restored := s.newRestoreTarget(setup{})
	assertContains(t, restored.mustRunCommand("restore", backup, "--audit-export", export), "key.revoke: 2", `"later" of acme was created after the backup`,
		"changed@example.com set a password", "signing key was rotated")
	restored.mustRunCommand("reopen")
	restored.start()
	for caller, status := range map[*agent]int{
		s.clerk: http.StatusOK, transferred: http.StatusOK, revoked: http.StatusUnauthorized, owned: http.StatusUnauthorized, blocked: http.StatusForbidden,
	} {
		assertEqual(t, "the status of a key", restored.newBearerAgent(caller.key).status(), status)
	}
	for name, expected := range map[string]bool{"disabled": false, "changed": false, "kept": true} {
		assertEqual(t, name+" signs in", restored.canSignIn(name+"@example.com"), expected)
	}
	restored.newBearerAgent(s.clerk.key).call("recordPayment", keyedPayment).assertOutcome("done")
	assertNotContains(t, restored.readStoredData(), "Mustermann")
	assertContains(t, restored.mustRunCommand("audit", "verify", "--extends", export), "1 with details erased", "extends 1 earlier checkpoint")
}

func TestErasedWriteInAnExportLeavesWritesSuspended(t *testing.T) {
	s := newERPFixture(t, setup{})
	backup := s.takeBackup()
	erased := s.clerk.call("recordPayment", keyedPayment).assertOutcome("done").Meta.CallID
	s.mustRunCommand("audit", "erase", "--call", erased)

	restored := s.newRestoreTarget(setup{})
	assertContains(t, restored.mustRunCommand("restore", backup, "--audit-export", s.writeExport()), "Writes stay suspended", erased, "erased")
	restored.mustRunCommand("reopen")
	restored.start()
	restored.newBearerAgent(s.clerk.key).call("recordPayment", keyedPayment).assertOutcome("not_permitted", "reopen --allow-writes")
	assertEqual(t, "payments", s.readPayments(), 1)
}

func TestRestoreRejectsAnExportThatDoesNotExtendTheBackup(t *testing.T) {
	s := newERPFixture(t, setup{})
	older := s.mustRunCommand("audit", "export")
	backup := s.takeBackup()
	s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")
	s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "clerk")
	s.stop()
	whole := s.mustRunCommand("audit", "export")
	lines := strings.SplitAfter(strings.TrimSuffix(whole, "\n"), "\n")
	last := len(lines) - 1
	other := s.newRestoreTarget(setup{})
	other.enableOrgAccess("acme")

	restored := s.newRestoreTarget(setup{})
	for problem, export := range map[string]string{
		"older than the backup":   older,
		"another ledger":          other.mustRunCommand("audit", "export"),
		"was edited":              strings.Replace(whole, `"idempotency_key":"k"`, `"idempotency_key":"j"`, 1),
		"cut off":                 strings.Join(lines[:last], ""),
		"is missing: the":         strings.Join(lines[:last-1], "") + lines[last],
		"missing or out of order": strings.Join(lines[:last-2], "") + strings.Join(lines[last-1:], ""),
		"record 1 is missing":     s.mustRunCommand("audit", "search", "--kind", "intent", "--format", "json"),
	} {
		_, stderr, err := restored.runCommand("restore", backup, "--audit-export", testenv.WriteFile(t, t.TempDir(), "export.jsonl", export))
		assertEqual(t, problem+" fails", err != nil, true)
		assertContains(t, stderr, problem, "nothing was restored")
		if files, _ := os.ReadDir(filepath.Join(restored.dir, "data")); len(files) > 0 {
			t.Fatalf("%s: data_dir has %v", problem, files)
		}
	}
	restored.mustRunCommand("restore", backup, "--audit-export", s.writeExport())
}
