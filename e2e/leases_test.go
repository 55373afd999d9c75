package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

func TestBackgroundJobsAreDoneOnceAndOutliveTheirReplica(t *testing.T) {
	hooks := newFaultInjectingProxy(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(1500 * time.Millisecond) })) // longer than a tick
	o := newApprovalFixture(t, setup{
		policy: largeInvoices, files: map[string]string{"draft/draft.rego": buildPolicy(largeInvoices + "\n" + `deny contains "Not seven." if input.args.amount == 7`)},
		config: fmt.Sprintf("shadow: draft\napprovals: {webhooks: [{url: %q, format: slack}]}\naudit: {checkpoints: {file: witness.jsonl, every: 1s}}", hooks.url),
	})
	second, third := &agent{testServer: o.newReplica(), key: o.clerk.key}, o.newReplica()
	for round := 1; round <= 2; round++ {
		second.reconnect()
		second.call("recordPayment", `{"invoice":"5","amount":%d}`, 100+round).assertOutcome("approval_required")
		second.call("recordPayment", `{"invoice":"%d","amount":7}`, 1+round)
		waitUntil(t, "the notice is sent", func() bool { return len(hooks.listRequests("POST")) >= round })
		waitUntil(t, "the difference is recorded", func() bool { return len(o.readAuditRecords("shadow")) >= round })
		size := len(strings.Split(o.mustRunCommand("audit", "export"), "\n")) - 2
		waitUntil(t, "the log is witnessed", func() bool {
			witnessed, _ := os.ReadFile(filepath.Join(o.dir, "witness.jsonl"))
			return strings.Contains(string(witnessed), fmt.Sprintf(`\n%d\n`, size))
		})
		time.Sleep(2500 * time.Millisecond)
		assertEqual(t, "notices and differences", fmt.Sprint(len(hooks.listRequests("POST")), len(o.readAuditRecords("shadow"))), fmt.Sprint(round, round))
		o.kill() // the first to start has the lease
	}
	third.mustRunCommand("audit", "verify")
}

func TestTwoReplicasNeverRedeemOneRefreshToken(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{})
	c.configure(oidcSetup{provider: "recheck: 1h,", config: "public_url: " + c.baseURL()})
	first := c.signInUser("clerk").connect("*")
	both, before := []*agent{first, c.newReplica().newBearerAgent(first.key)}, len(c.provider.listRequests("POST /token"))
	c.provider.injectFault("POST /token", func(w http.ResponseWriter, r *http.Request, provider http.Handler) {
		time.Sleep(500 * time.Millisecond)
		provider.ServeHTTP(w, r)
	})
	c.advanceTime(time.Hour)
	runConcurrently(6, func(i int) string { assertEqual(t, "during the recheck", both[i%2].status(), http.StatusOK); return "" })
	assertEqual(t, "rechecks", len(c.provider.listRequests("POST /token"))-before, 1)

	c.mustRunCommand("rotate", "encryption-keys", "--drop-old")
	c.addAccount("clerk", "audit")
	c.advanceTime(time.Hour)
	assertEqual(t, "roles after a recheck under the new key", both[1].roles(), auditRoles)
}

func TestReplicasShareRateLimitsAndSignInThrottles(t *testing.T) {
	s := newERPFixture(t, setup{config: "rate_limits: {connection: {per_second: 0.001, burst: 5}}\nredis: " + testservers.StartValkey(t).URL})
	replicas, limited, throttled := []*testServer{s.testServer, s.newReplica()}, 0, 0
	for i := range 12 {
		replica := replicas[i%2]
		limited += strings.Count((&agent{testServer: replica, key: s.clerk.key}).post(callBody("getInvoice", `{"id":"2"}`)).body, `"reason":"rate_limited"`)
		anonymous := replica.newAnonymousSession()
		if anonymous.submit(anonymous.get("/signin"), "/signin", "email", "a@example.com", "password", password).status == http.StatusTooManyRequests {
			throttled++
		}
	}
	assertEqual(t, "calls and sign-ins refused", fmt.Sprint(limited, throttled), "7 2")
}

func TestReplicaWithOtherKeysDoesNotStart(t *testing.T) {
	t.Parallel()
	config := strings.Replace(readDocExample(t, "docs/replicas.md", "yaml config-part"), "/var/lib/countersign", "${DATA}", 1)
	s := newTestServer(t, map[string]string{"countersign.yaml": setup{config: config}.configText("http://127.0.0.1:1"), policyFile: buildPolicy("")})
	s.env = []string{"DATABASE_URL=" + newDatabase(t), "REDIS_URL=" + testservers.StartValkey(t).URL, "DATA=first"}
	s.enableOrgAccess("acme")
	s.env = append(s.env, "DATA=second")
	_, problems, err := s.runCommand("serve")
	assertContains(t, problems, "does not match keys/audit.key")
	if err == nil {
		t.Error("it served")
	}
	testenv.RequireNoError(t, os.RemoveAll(filepath.Join(s.dir, "second")))
	testenv.RequireNoError(t, os.CopyFS(filepath.Join(s.dir, "second"), os.DirFS(filepath.Join(s.dir, "first"))))
	s.start()
}
