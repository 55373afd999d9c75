package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestEveryCallIsRecorded(t *testing.T) {
	s := newERPFixture(t, setup{policy: refuseDrafts, adapter: sampleWith(t, "examineContact", "audit: [id]")})
	paid := s.clerk.call("recordPayment", `{"invoice":"2","amount":"5.10"}`).assertOutcome("done")
	s.clerk.call("approveInvoice", `{"id":"1"}`).assertOutcome("denied")
	s.clerk.call("getInvoice", `{"di":"1"}`).assertOutcome("invalid_arguments")
	s.clerk.call("sendInvoice", `{"id":"2"}`).assertOutcome("not_permitted")
	s.clerk.call("examineContact", `{"id":"1"}`).assertOutcome("done", "Example Bakery")

	calls := s.readAuditRecords("call")
	var actual []string
	for _, r := range calls {
		actual = append(actual, fmt.Sprintln(r.Tool, r.Decision, r.Outcome, r.Reason, string(r.Args), string(r.Result)))
		if r.Org != "acme" || r.CallerName != "clerk" || r.Caller == "" || r.Client != "test-agent/1" || r.Policy == "" || r.ReplyBytes == 0 || time.Since(r.Time) > time.Hour {
			t.Errorf("incomplete: %+v", r)
		}
	}
	assertEqual(t, "records", strings.Join(actual, ""), `recordPayment allow done  {"amount":5.10,"invoice":"2"} {"id":"2"}
approveInvoice refuse refused denied {"id":"1"} 
getInvoice refuse refused invalid_arguments {"di":"1"} 
sendInvoice refuse refused not_permitted {"id":"2"} 
examineContact allow done  {"id":"1"} {"id":"1"}
`)
	assertEqual(t, "call id", calls[0].CallID, paid.Meta.CallID)
	assertContains(t, string(calls[1].Facts), `"state":"draft"`, `"total":48.38`)
	assertNotContains(t, s.mustRunCommand("audit", "export"), "Example Bakery")
	assertEqual(t, "administrative changes", len(s.readAuditRecords("admin")), 2)
}

func TestCheckpointsReachAWitness(t *testing.T) {
	var received lockedBuffer
	witness := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) }))
	t.Cleanup(witness.Close)
	s := newERPFixture(t, setup{config: `audit: {checkpoints: {file: checkpoints.jsonl, webhook: "` + witness.URL + `", every: 1s}}`})
	waitUntil(t, "a checkpoint arrives", func() bool { return received.String() != "" })
	early := s.mustRunCommand("audit", "export")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.stop()
	assertEqual(t, "the file", readFile(t, filepath.Join(s.dir, "checkpoints.jsonl")), received.String())

	held, key := testenv.WriteFile(t, s.dir, "held", received.String()), strings.TrimSpace(s.mustRunCommand("audit", "key"))
	verify := func(log string) (string, error) {
		out, err := exec.Command(binary(), "audit", "verify", "--file", testenv.WriteFile(t, s.dir, "log", log), "--key", key, "--extends", held).CombinedOutput()
		return string(out), err
	}
	_, err := verify(s.mustRunCommand("audit", "export"))
	testenv.RequireNoError(t, err)
	out, err := verify(early)
	assertEqual(t, "a shortened log fails", err != nil, true)
	assertContains(t, out, "does not extend")
}

func TestRetentionErasesDetailsAndKeepsTheProof(t *testing.T) {
	s := newERPFixture(t, setup{config: "audit: {retention: 2s}"})
	const invoice = `{"customer":"1","description":"a private matter","lines":[{"product":"1","quantity":1}],"idempotency_key":"k"}`
	s.clerk.call("createInvoice", invoice).assertOutcome("done")
	waitUntil(t, "the arguments are gone", func() bool { return !strings.Contains(s.mustRunCommand("audit", "export"), "a private matter") })
	s.mustRunCommand("audit", "verify")
	assertNotContains(t, s.clerk.call("createInvoice", invoice).assertOutcome("done", "replay").raw, "a private matter")
	assertEqual(t, "writes", s.erp.countWrites(), 1)
}
