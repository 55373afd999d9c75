package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestSecretsAndCertificatesAreRotatedThroughTheirFiles(t *testing.T) {
	t.Parallel()
	server, client, old := testenv.NewCertificate(t, time.Hour), testenv.NewCertificate(t, time.Hour), testenv.NewCertificate(t, time.Hour)
	config := strings.NewReplacer(
		"https://erp.example.com/api", testenv.ServeMutualTLS(t, sampleerp.New(), server, client), "tls:\n", "tls:\n      server_name: erp.example.com\n",
	).Replace(readDocExample(t, "docs/configuration.md", "yaml erp")) + `
listen: 127.0.0.1:0
orgs: {acme: {erp: books, vars: {company: 1}}}
roles: {viewer: {grants: [invoice.read]}}`
	s := newTestServer(t, map[string]string{
		"countersign.yaml": config, "secrets/api_key": "an-old-secret\n", "tls/ca.pem": old.PEM, "tls/client.pem": client.PEM, "tls/client.key": client.KeyPEM,
	})
	s.enableOrgAccess("acme")
	viewer := s.newAgent("acme", "viewer", "viewer")
	s.start()
	viewer.call("getInvoice", `{"id":"2"}`).assertOutcome("erp_unavailable", "not trusted")
	s.reload("tls/ca.pem", old.PEM+server.PEM)
	viewer.call("getInvoice", `{"id":"2"}`).assertOutcome("erp_unavailable", "credentials")
	s.reload("secrets/api_key", "\uFEFF"+sampleerp.APIKey+"\r\n")
	viewer.call("getInvoice", `{"id":"2"}`).assertOutcome("done")

	s.writeFile("countersign.yaml", strings.Replace(config, "secrets/api_key", "secrets/next", 1))
	waitUntil(t, "the missing file is logged", func() bool { return strings.Contains(s.log.String(), "secrets/next: cannot be read") })
	viewer.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.reload("secrets/next", sampleerp.APIKey)
	assertNotContains(t, s.log.String(), sampleerp.APIKey, "an-old-secret")

	s.writeFile("tls/client.key", old.KeyPEM)
	s.writeFile("tls/ca.pem", "0\x82")
	_, stderr, _ := s.runCommand("check")
	assertContains(t, stderr, "countersign.yaml:9: ", "holds no certificate in PEM", "countersign.yaml:10: tls: private key does not match")
}

func TestRefreshTokenThatWorksOnceOutlivesARestartAndACommand(t *testing.T) {
	t.Parallel()
	var issued atomic.Int64
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != "/token":
			fmt.Fprint(w, `{"ok":true}`)
		case r.FormValue("refresh_token") == fmt.Sprint("single-use-", issued.Load()):
			fmt.Fprintf(w, `{"access_token":"an-access-token","refresh_token":"single-use-%d"}`, issued.Add(1))
		default:
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		}
	}))
	defer erp.Close()
	s := newTestServer(t, map[string]string{
		"countersign.yaml": `listen: 127.0.0.1:0
erps: {books: {adapter: books.yaml, url: "` + erp.URL + `", secrets: {refresh: single-use-0}}}
orgs: {acme: {erp: books}}
roles: {viewer: {grants: [read]}}`,
		"books.yaml": `name: books
auth: {oauth: {token_url: '"/token"', client_id: '"proxy"', refresh_token: .secrets.refresh}}
tools:
  ping: {description: Ping., effect: read, permission: read, input: {type: object}, steps: [{name: a, request: GET /a}], result: .steps.a}`,
	})
	s.enableOrgAccess("acme")
	viewer := s.newAgent("acme", "viewer", "viewer")
	for range 2 {
		s.start()
		viewer.call("ping", `{}`).assertOutcome("done")
		s.stop()
		s.mustRunCommand("adapter", "try", "ping", "--org", "acme")
		s.mustRunCommand("rotate", "encryption-keys", "--drop-old")
	}
	assertEqual(t, "renewals", issued.Load(), 4)
	assertNotContains(t, s.log.String()+s.mustRunCommand("audit", "export"), "single-use")
}

func TestOverloadedERPGivesBusyAlsoAfterAReload(t *testing.T) {
	s := newERPFixture(t, setup{erp: "max_concurrent: 1, max_wait: 50ms,"})
	arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
	slow := make(chan string, 1)
	go func() { slow <- s.clerk.call("getInvoice", `{"id":"2"}`).outcome() }()
	<-arrived
	s.reload(policyFile, buildPolicy(paymentBudget))
	const payment = `{"invoice":"2","amount":1,"idempotency_key":"k"}`
	s.clerk.call("recordPayment", payment).assertOutcome("busy", "Nothing was written.", "retry_after_s: 1")
	release()
	assertEqual(t, "the slow read", <-slow, "done")
	s.clerk.call("recordPayment", payment).assertOutcome("done")
	assertEqual(t, "payments", s.readPayments(), 1)
}
