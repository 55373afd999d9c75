package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const keyedPayment = `{"invoice":"2","amount":"100","idempotency_key":"k"}`

func TestRestoredServerServesNobodyUntilItIsReopened(t *testing.T) {
	s := newERPFixture(t, setup{policy: paymentBudget})
	s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")
	connected, backup := s.createUser("p@example.com", "acme", "clerk").connect("acme"), filepath.Join(s.dir, "backup")
	s.mustRunCommand("backup", backup)
	_, problems, _ := s.runCommand("restore", backup)
	assertContains(t, problems, "never overwritten")

	restored := newTestServer(t, map[string]string{"countersign.yaml": setup{}.configText(s.erp.url), policyFile: buildPolicy(paymentBudget)})
	result, notes, err := restored.runCommand("restore", backup)
	testenv.RequireNoError(t, err)
	assertContains(t, result+notes, "Verified", "revoke again")
	assertEqual(t, "the key", restored.mustRunCommand("audit", "key"), s.mustRunCommand("audit", "key"))
	_, notes, err = restored.runCommand("key", "list", "--org", "acme")
	testenv.RequireNoError(t, err)
	assertEqual(t, "wrong-ledger warning after a restore", strings.Contains(notes, "No server has ever run"), false)
	restored.start()
	clerk := restored.newBearerAgent(s.clerk.key)
	assertContains(t, clerk.post(listBody).body, "countersign reopen")
	assertEqual(t, "the pages", restored.newAnonymousSession().get("/signin").status, http.StatusServiceUnavailable)

	restored.mustRunCommand("reopen", "--allow-keys")
	assertEqual(t, "a retry is replayed", clerk.call("recordPayment", keyedPayment).assertOutcome("done").Meta.Replay, true)
	assertEqual(t, "the budget", clerk.getBudgetUsed("payments"), "100")
	assertEqual(t, "a person's token", restored.newBearerAgent(connected.key).status(), http.StatusUnauthorized)
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}

func TestServerMovesToPostgreSQL(t *testing.T) {
	if *onPostgres {
		t.Skip("starts on SQLite")
	}
	database, s := newDatabase(t), newERPFixture(t, setup{policy: paymentBudget})
	s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")
	s.writeFile("before.jsonl", s.mustRunCommand("audit", "export"))
	s.stop()
	s.writeFile("countersign.yaml", setup{config: "database: " + database}.configText(s.erp.url))
	assertContains(t, s.mustRunCommand("move"), "ledger.db.moved", "Verified")
	s.start()
	assertEqual(t, "a retry is replayed", s.clerk.call("recordPayment", keyedPayment).assertOutcome("done").Meta.Replay, true)
	s.clerk.call("recordPayment", `{"invoice":"2","amount":"1"}`).assertOutcome("done")
	assertEqual(t, "the budget", s.clerk.getBudgetUsed("payments"), "101")
	assertContains(t, s.mustRunCommand("audit", "verify", "--extends", filepath.Join(s.dir, "before.jsonl")), "extends 1 earlier checkpoint")

	revoke := []string{"key", "revoke", "--org", "acme", "--name", "clerk"}
	s.writeFile("countersign.yaml", setup{}.configText(s.erp.url))
	_, problems, _ := s.runCommand(revoke...)
	assertContains(t, problems, "the ledger is in PostgreSQL")
	s.writeFile("countersign.yaml", "orgs: [\ndatabase: "+database+"\n")
	s.mustRunCommand(revoke...)
	assertEqual(t, "a key revoked through a faulty file", s.clerk.status(), http.StatusUnauthorized)
}

func TestKeysAreRotatedUnderARunningServer(t *testing.T) {
	s := newERPFixture(t, setup{adapter: personalAdapter(t), config: "audit: {checkpoints: {file: witness.jsonl, every: 1s}}"})
	person, p := s.createUser("p@example.com", "acme", "clerk"), s.register("Test")
	issued, form := p.exchange(person.consent(p, "acme")), person.get("/account/erp/sample")
	person.submit(form, form.url.Path, "secret.api_key", "sample-erp-key")
	s.writeFile("before.jsonl", s.mustRunCommand("audit", "export"))

	old, key := s.mustRunCommand("audit", "key"), s.mustRunCommand("rotate", "signing-key")
	assertEqual(t, "the key", s.mustRunCommand("audit", "key"), key)
	assertContains(t, key, ","+strings.TrimSpace(old)+"@")
	s.mustRunCommand("rotate", "encryption-keys")
	issued = p.refresh(issued.Refresh)
	assertEqual(t, "a refresh token from before", issued.Error, "")
	s.mustRunCommand("rotate", "encryption-keys", "--drop-old")
	assertEqual(t, "once its key is dropped", p.refresh(issued.Refresh).Error, "invalid_grant")
	person.connect("acme").call("getInvoice", `{"id":"2"}`).assertOutcome("done") // with the stored login

	s.stop()
	assertNotContains(t, s.log.String(), "the ledger failed")
	assertContains(t, s.mustRunCommand("audit", "verify", "--extends", filepath.Join(s.dir, "before.jsonl")), "earlier checkpoints")
}
