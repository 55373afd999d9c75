package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const withTLS = "public_url: https://erp.example.com\ntls: {cert_file: tls.pem}\n"

// callOverTLS makes a call on a new connection that trusts one certificate.
func (s *erpFixture) callOverTLS(trusted testenv.Certificate) error {
	security := &tls.Config{ServerName: "erp.example.com", RootCAs: x509.NewCertPool()}
	security.RootCAs.AddCert(trusted.Leaf)
	request, _ := http.NewRequest(http.MethodPost, "https://"+s.host()+"/mcp", strings.NewReader(callBody("getInvoice", `{"id":"2"}`)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Authorization": {"Bearer " + s.clerk.key}}
	actual, err := (&http.Transport{TLSClientConfig: security, DisableKeepAlives: true, ForceAttemptHTTP2: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer actual.Body.Close()
	body, err := io.ReadAll(actual.Body)
	assertContains(s.t, string(body), "INV-00002")
	return err
}

func TestTLSIsServedAndItsCertificateIsReloaded(t *testing.T) {
	first, second := testenv.NewCertificate(t, time.Hour), testenv.NewCertificate(t, 2*time.Hour)
	s := newERPFixture(t, setup{config: withTLS, files: map[string]string{"tls.pem": first.PEM + first.KeyPEM}})
	assertEqual(t, "with the first", s.callOverTLS(first), nil)
	assertEqual(t, "plain HTTP", fetch(t, "http://"+s.host()+"/healthz").status, http.StatusBadRequest)

	s.writeFile("tls.pem", second.PEM+first.KeyPEM)
	waitUntil(t, "half a renewal is refused", func() bool { return strings.Contains(s.log.String(), "does not match") })
	assertEqual(t, "still with the first", s.callOverTLS(first), nil)
	s.reload("tls.pem", second.PEM+second.KeyPEM)
	assertEqual(t, "with the second", s.callOverTLS(second), nil)

	s.reload("countersign.yaml", setup{}.configText(s.erp.url))
	assertEqual(t, "once tls has left the file", s.callOverTLS(second), nil)
	waitUntil(t, "the log says so", func() bool { return strings.Contains(s.log.String(), "turning tls on or off") })
}

func TestFaultsInHowToServeAreNamed(t *testing.T) {
	t.Parallel()
	for config, expectedMessage := range map[string]string{
		"tls: {cert_file: tls.pem}":                "needs a public_url that starts with https://",
		withTLS:                                    "check the path",
		"tls: {key_file: a}":                       "cert_file is missing",
		"metrics: {listen: 9464}":                  "a host and a port",
		"metrics: {}":                              "a host and a port",
		"traces: {url: collector:4318}":            "starts with https:// or http://",
		"traces: {url: 'http://a:1', sample: 100}": "1 at most",
		"capacity: {requests: 0}":                  "above zero",
	} {
		s := newTestServer(t, map[string]string{"countersign.yaml": setup{config: config}.configText("http://127.0.0.1:1"), policyFile: buildPolicy("")})
		_, problems, _ := s.runCommand("check")
		assertContains(t, problems, "countersign.yaml:", expectedMessage)
		s.enableOrgAccess("acme") // no other command reads these keys
	}
}

func TestStopTurnsReadinessOffFirstAndLetsAWriteFinish(t *testing.T) {
	s := newERPFixture(t, setup{config: withMetrics + "stop_delay: 3s"})
	arrived, release := s.erp.holdRequest(t, "POST /payments")
	paid := make(chan *reply)
	go func() { paid <- s.clerk.call("recordPayment", `{"invoice":"2","amount":5}`) }()
	<-arrived
	assertEqual(t, "before the stop", s.probe("/readyz").status, http.StatusOK)
	s.signal(syscall.SIGTERM)
	waitUntil(t, "it is not ready", func() bool { return fetch(t, "http://"+s.host()+"/readyz").status == http.StatusServiceUnavailable })
	assertContains(t, s.clerk.post(callBody("getInvoice", `{"id":"2"}`)).body, "INV-00002")

	waitUntil(t, "the port closes", func() bool {
		conn, err := net.Dial("tcp", s.host())
		return err != nil || conn.Close() != nil
	})
	assertEqual(t, "ready while it drains", s.probe("/readyz").status, http.StatusServiceUnavailable)
	assertEqual(t, "alive while it drains", s.probe("/healthz").status, http.StatusOK)
	release()
	(<-paid).assertOutcome("done")
	<-s.exited
	assertEqual(t, "a clean exit", s.server.ProcessState.Success(), true)
	assertEqual(t, "payments", s.readPayments(), 1)
	s.mustRunCommand("audit", "verify")
}

func TestPastItsCapacityTheServerShedsAndCounts(t *testing.T) {
	s := newERPFixture(t, setup{config: withMetrics + "capacity: {requests: 1}"})
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("done")
	s.awaitMetric("countersign_requests_in_flight 0")
	arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
	var held sync.WaitGroup
	held.Go(func() { assertContains(t, s.clerk.call("getInvoice", `{"id":"2"}`).raw, "INV-00002") })
	<-arrived

	shed := s.clerk.call("recordPayment", `{"invoice":"1","amount":5}`).assertOutcome("busy", "too many requests in flight", "Nothing was written.")
	assertEqual(t, "retry_after_s", shed.Meta.Refusal.RetryAfter, 1)
	assertEqual(t, "a list", s.clerk.post(listBody).Error.Data.Reason, "busy")
	large := fmt.Sprintf(`{"id":%q}`, strings.Repeat("1", 1<<20))
	actual := s.clerk.post(callBody("getInvoice", large))
	assertEqual(t, "a large call", fmt.Sprint(actual.status, " ", actual.header.Get("Retry-After"), " ", actual.Error.Data.Reason), "503 1 busy")
	_, err := s.clerk.tryCall("getInvoice", "%s", large)
	assertEqual(t, "go-sdk fails that call", err != nil, true)
	assertEqual(t, "one that is too large", s.clerk.post(strings.Repeat(" ", 3<<20)).status, http.StatusRequestEntityTooLarge)
	assertEqual(t, "a stranger", (&agent{testServer: s.testServer}).post(listBody).status, http.StatusUnauthorized)
	assertEqual(t, "ready", fetch(t, "http://"+s.host()+"/readyz").status, http.StatusOK)

	release()
	held.Wait()
	s.awaitMetric("countersign_requests_in_flight 0")
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("done") // in the same session
	s.awaitMetric(`countersign_turned_away_total{reason="busy"} 4`)
	s.stop()
	counted := 0
	for _, r := range s.readAuditRecords("count") {
		if r.Reason == "busy" && r.CallerName == "clerk" {
			counted += r.Count
		}
	}
	assertEqual(t, "counted", counted, 4)
	assertEqual(t, "calls with a record", len(s.readAuditRecords("call")), 3)
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestOnASaturatedServerASlowPolicyIsBusy(t *testing.T) {
	s := newERPFixture(t, setup{config: "capacity: {requests: 1}", policy: `deny contains "never" if {
		input.args.amount > 0; some a in numbers.range(1, 90000); some b in numbers.range(1, 90000); a + b < 0 }`})
	assertContains(t, s.clerk.post(callBody("recordPayment", `{"invoice":"2","amount":5}`)).body, `"reason":"busy"`, "too busy to judge")
	assertEqual(t, "writes", s.erp.countWrites(), 0)
}

func TestDefaultsTakeAThousandCallsAtOnce(t *testing.T) {
	// The wait is longer than the default only so that a slow machine passes.
	s := newERPFixture(t, setup{config: withMetrics, erp: "max_wait: 1m,"})
	open := make(chan struct{})
	release := sync.OnceFunc(func() { close(open) })
	t.Cleanup(release)
	s.erp.injectFault("GET /invoices/2", func(w http.ResponseWriter, r *http.Request, erp http.Handler) { <-open; erp.ServeHTTP(w, r) })
	var calls sync.WaitGroup
	for range 1000 {
		calls.Go(func() {
			if actual, err := s.clerk.send(callBody("getInvoice", `{"id":"2"}`)); err != nil || !strings.Contains(actual.body, "INV-00002") {
				t.Error(err, actual.body)
			}
		})
	}
	s.awaitMetric("countersign_requests_in_flight 1000")
	release()
	calls.Wait()
}
