package e2e

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// copySite returns a site with a copy of the files of s, data_dir included.
func (s *testServer) copySite() *testServer {
	copied := newTestServer(s.t, nil)
	testenv.RequireNoError(s.t, os.CopyFS(copied.dir, os.DirFS(s.dir)))
	return copied
}

// expectStartFailure runs the server, and checks that it exits with reason.
func (s *testServer) expectStartFailure(reason string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	output, _ := exec.CommandContext(ctx, binary(), "serve", "--config", s.config).CombinedOutput()
	if !strings.Contains(string(output), reason) {
		s.t.Fatalf("expected the server to exit with %q:\n%s", reason, output)
	}
}

func listStartOutcomes(s *testServer) string {
	var outcomes []string
	for _, record := range s.readAuditRecords("reload") {
		if record.Action == "server.start" {
			outcomes = append(outcomes, record.Outcome)
		}
	}
	return strings.Join(outcomes, " ")
}

func TestReplicaWithOtherEncryptionKeysDoesNotStart(t *testing.T) {
	s := newERPFixture(t, setup{config: "database: " + newDatabase(t)})
	for _, keyFile := range []string{"identity.key", "cursor.key"} {
		other := s.copySite()
		testenv.RequireNoError(t, os.Remove(filepath.Join(other.dir, "data", "keys", keyFile)))
		other.expectStartFailure(keyFile + ": it does not hold the key")
	}
	beforeRotation := s.copySite()
	s.mustRunCommand("rotate", "encryption-keys", "--drop-old")
	beforeRotation.expectStartFailure("does not hold the key")
	s.mustRunCommand("rotate", "signing-key")
	s.copySite().start()
	assertEqual(t, "starts", listStartOutcomes(s.testServer), "done failed failed failed done")
	s.mustRunCommand("audit", "verify")
}

func TestStartThatCannotListenIsAuditedAsFailed(t *testing.T) {
	s := newERPFixture(t, setup{})
	other := newTestServer(t, nil)
	other.config = testenv.WriteFile(t, s.dir, "other.yaml", strings.Replace(readFile(t, s.config), "127.0.0.1:0", s.host(), 1))
	other.expectStartFailure("address already in use")
	assertEqual(t, "starts", listStartOutcomes(s.testServer), "done failed")
}

func TestReplicasWithDifferentPoliciesAreReported(t *testing.T) {
	b := newConsoleFixture(t, setup{config: withMetrics + "database: " + newDatabase(t)})
	other := b.copySite()
	other.writeFile(policyFile, buildPolicy(paymentBudget))
	other.start()
	for _, replica := range []*testServer{b.testServer, other} {
		replica.awaitMetric("countersign_policy_mismatch 1")
		assertContains(t, replica.log.String(), "replicas enforce different policy revisions")
	}
	waitUntil(t, "the alert is audited", func() bool { return len(b.readAuditRecords("alert")) > 0 })
	assertEqual(t, "action", b.readAuditRecords("alert")[0].Action, "replicas.policy_mismatch")
	assertContains(t, b.admin.get(acme+"/switches").text(), "enforce different policies")

	b.reload(policyFile, buildPolicy(paymentBudget))
	b.awaitMetric("countersign_policy_mismatch 0")
	assertNotContains(t, b.admin.get(acme+"/switches").text(), "enforce different policies")
}

func TestProviderOutageDuringACallIsNotALedgerFailure(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: "recheck: 1h,"})
	connected := c.signInUser("clerk").connect("acme")
	c.provider.injectFault("POST /token", respondWith(http.StatusServiceUnavailable, "text/html", "unavailable"))
	arrived, release := c.erp.holdRequest(t, "GET /invoices/2")
	replies := make(chan *reply)
	go func() {
		replies <- connected.execute(`await countersign.call("getInvoice", {id: "2"}); await countersign.call("getInvoice", {id: "5"})`)
	}()
	<-arrived
	c.advanceTime(2 * time.Hour)
	release()
	(<-replies).assertOutcome("busy", "identity provider cannot be reached")
	assertNotContains(t, c.log.String(), "the ledger failed")
}
