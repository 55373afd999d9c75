package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// openStalledConnections opens count connections, each of which sends one of texts and then nothing.
func (s *testServer) openStalledConnections(count int, texts ...string) {
	s.t.Helper()
	for index := range count {
		conn, err := net.Dial("tcp", s.host())
		testenv.RequireNoError(s.t, err)
		s.t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, texts[index%len(texts)])
		testenv.RequireNoError(s.t, err)
	}
}

// formatUploadHeader returns the header of a POST. key may be empty.
func formatUploadHeader(path, contentType, key string, contentLength int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n",
		path, key, contentType, contentLength)
}

func (s *testServer) readGauge(name string) float64 {
	s.t.Helper()
	match := regexp.MustCompile(`\n` + name + ` (\S+)`).FindStringSubmatch(s.probe("/metrics").body)
	if match == nil {
		s.t.Fatalf("the metric %s is missing", name)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	testenv.RequireNoError(s.t, err)
	return value
}

// blockRoute holds every request to route until release is called.
func (p *faultInjectingProxy) blockRoute(t *testing.T, route string) (release func()) {
	released := make(chan struct{})
	p.injectFault(route, func(w http.ResponseWriter, r *http.Request, erp http.Handler) {
		<-released
		erp.ServeHTTP(w, r)
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func TestStalledConnectionsDoNotBlockOtherClients(t *testing.T) {
	s := newERPFixture(t, setup{})
	arrived, release := s.erp.holdRequest(t, "POST /payments")
	paid := make(chan *reply, 1)
	go func() { paid <- s.clerk.call("recordPayment", `{"invoice":"2","amount":5}`) }()
	<-arrived

	// Without eviction, each of these stays open for a minute or more.
	const form = "application/x-www-form-urlencoded"
	s.openStalledConnections(2100,
		formatUploadHeader("/mcp", "application/json", "", 100)+"{",
		formatUploadHeader("/mcp", "application/json", "unknown", 100)+"{",
		formatUploadHeader("/oauth/token", form, "", 100)+"a",
		formatUploadHeader("/signin", form, "", 100)+"a")
	client := &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	health, err := client.Get("http://" + s.host() + "/healthz")
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, health.Body.Close())
	assertEqual(t, "/healthz", health.StatusCode, http.StatusOK)
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("done")
	release()
	(<-paid).assertOutcome("done") // the oldest connection of all
}

func TestStalledTLSHandshakesAreEvicted(t *testing.T) {
	certificate := testenv.NewCertificate(t, time.Hour)
	s := newERPFixture(t, setup{config: withTLS + "capacity: {requests: 8}", files: map[string]string{"tls.pem": certificate.PEM + certificate.KeyPEM}})
	s.openStalledConnections(140, "", "\x16\x03\x01\x02\x00") // nothing, or the header of a handshake record
	assertEqual(t, "a call", s.callOverTLS(certificate), nil)
	assertNotContains(t, s.log.String(), "i/o timeout")
}

func TestStalledUploadsHoldOnlyTheBytesThatArrived(t *testing.T) {
	s := newERPFixture(t, setup{config: withMetrics})
	s.openStalledConnections(2, formatUploadHeader("/mcp", "application/json", s.clerk.key, 2<<20)+strings.Repeat(" ", 20<<10))
	s.awaitMetric("countersign_requests_in_flight 2")
	waitUntil(t, "the uploads are charged", func() bool { return s.readGauge("countersign_request_memory_bytes") > 0 })
	assertContains(t, s.clerk.post(callBody("getInvoice", `{"id":"2"}`)+strings.Repeat(" ", 1<<20)).body, "INV-00002")

	s.awaitMetric("countersign_requests_in_flight 0") // the progress timeout
	s.awaitMetric("countersign_request_memory_bytes 0")
}

func TestOneCallerCannotTakeAllRequestSlotsOrMemory(t *testing.T) {
	for name, c := range map[string]struct {
		config, padding string
		heldCount       int
	}{
		"slots":  {"capacity: {requests: 8}", "", 8},
		"memory": {"", strings.Repeat(" ", 1<<20), 4},
	} {
		t.Run(name, func(t *testing.T) {
			s := newERPFixture(t, setup{config: c.config})
			other := s.newAgent("acme", "clerk", "other")
			release := s.erp.blockRoute(t, "GET /invoices/1")
			var held sync.WaitGroup
			for index := range c.heldCount {
				held.Go(func() { _, _ = s.clerk.send(callBody("getInvoice", `{"id":"1"}`) + c.padding) })
				waitUntil(t, "the call reaches the ERP", func() bool { return len(s.erp.listRequests("GET /invoices/1")) > index })
			}
			body := callBody("getInvoice", `{"id":"2"}`) + c.padding
			assertContains(t, s.clerk.post(body).body, `"busy"`)
			assertContains(t, other.post(body).body, "INV-00002")
			release()
			held.Wait()
		})
	}
}

func TestOneCallersGatewayTimeoutsOpenOnlyItsOwnCircuit(t *testing.T) {
	s := newERPFixture(t, setup{erp: "breaker: {pause: 1h},"})
	s.enableOrgAccess("globex")
	colleague, otherOrg := s.newAgent("acme", "clerk", "colleague"), s.newAgent("globex", "clerk", "other")
	s.erp.injectFault("GET /invoices/1", respondWith(http.StatusGatewayTimeout, "text/html", "<html>"))
	for range 4 {
		s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("erp_unavailable")
	}
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("erp_unavailable", "stopped answering")
	assertEqual(t, "requests to the failing route", len(s.erp.listRequests("GET /invoices/1")), 10)
	colleague.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	otherOrg.call("searchContacts", `{}`).assertOutcome("done")
	s.clerk.call("searchContacts", `{}`).assertOutcome("done")
}

func TestRetryAfterPausesOnlyOneCallersRoute(t *testing.T) {
	s := newERPFixture(t, setup{})
	colleague := s.newAgent("acme", "clerk", "colleague")
	s.erp.injectFault("GET /invoices/1", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	s.clerk.call("getInvoice", `{"id":"1"}`).assertOutcome("erp_unavailable")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("busy", "pause")
	s.clerk.call("searchContacts", `{}`).assertOutcome("done")
	colleague.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
}

func TestOneCallersSlowReadsLeaveERPSlotsForOthers(t *testing.T) {
	s := newERPFixture(t, setup{config: withMetrics})
	colleague := s.newAgent("acme", "clerk", "colleague")
	release := s.erp.blockRoute(t, "GET /invoices/1")
	var slow sync.WaitGroup
	for range 32 {
		slow.Go(func() { _, _ = s.clerk.send(callBody("getInvoice", `{"id":"1"}`)) })
	}
	waitUntil(t, "the slow reads fill the ERP's slots", func() bool {
		return len(s.erp.listRequests("GET /invoices/1")) >= 13 && s.readGauge("countersign_requests_in_flight") == 32
	})
	colleague.call("recordPayment", `{"invoice":"2","amount":5}`).assertOutcome("done")
	release()
	slow.Wait()
}
