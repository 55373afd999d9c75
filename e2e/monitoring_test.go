package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const withMetrics = "metrics: {listen: 127.0.0.1:0}\n"

var metricsLine = regexp.MustCompile(`"serving metrics".*"address":"([^"]+)"`)

func fetch(t *testing.T, address string) response {
	t.Helper()
	actual, err := http.Get(address)
	testenv.RequireNoError(t, err)
	defer actual.Body.Close()
	body, err := io.ReadAll(actual.Body)
	testenv.RequireNoError(t, err)
	return response{status: actual.StatusCode, header: actual.Header, body: string(body)}
}

// probe asks the listener for metrics.
func (s *testServer) probe(path string) response {
	s.t.Helper()
	return fetch(s.t, "http://"+metricsLine.FindStringSubmatch(s.log.String())[1]+path)
}

func (s *testServer) awaitMetric(line string) {
	s.t.Helper()
	waitUntil(s.t, "the metrics have "+line, func() bool { return strings.Contains(s.probe("/metrics").body, "\n"+line+"\n") })
}

func TestMetricsCountWhatHappenedAndHoldNoCallersText(t *testing.T) {
	s := newERPFixture(t, setup{config: withMetrics, policy: `deny contains "never" if input.args.amount / (input.args.amount - 7) > 99`})
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.clerk.call("getInvoice", `{"planted":"2"}`).assertOutcome("invalid_arguments")
	s.clerk.post(callBody("planted", `{}`), "User-Agent", "planted")
	s.clerk.post(`{"jsonrpc":"2.0","id":1,"method":"planted"}`)
	(&agent{testServer: s.testServer, key: "planted"}).post(listBody)
	failed := s.clerk.call("recordPayment", `{"invoice":"2","amount":7}`).assertOutcome("denied")
	s.erp.injectFault("POST /payments", dropRequest)
	s.clerk.call("recordPayment", `{"invoice":"2","amount":5}`).assertOutcome("outcome_unknown")

	served := s.probe("/metrics").body
	assertContains(t, served, `countersign_calls_total{erp="sample",outcome="done",tool="getInvoice"} 1`,
		`countersign_calls_total{erp="sample",outcome="unknown_tool",tool=""} 1`, `countersign_call_duration_seconds_count{effect="write"} 2`,
		`countersign_erp_requests_total{erp="sample",status="none"} 1`, `countersign_turned_away_total{reason="unauthorized"} 1`,
		`countersign_turned_away_total{reason="malformed"} 1`, "countersign_policy_errors_total 1", "countersign_unknown_writes 1",
		"countersign_partial_writes 0", "countersign_ledger_writable 1")
	assertNotContains(t, served, "planted", "clerk")
	assertContains(t, s.log.String(), `"the policy failed","call_id":"`+failed.Meta.CallID)
	s.awaitMetric("countersign_requests_in_flight 0")
	waitUntil(t, "every record is sealed", func() bool {
		sizes := regexp.MustCompile(`(?m)^countersign_audit_\w+ (\d+)`).FindAllStringSubmatch(s.probe("/metrics").body, -1)
		return sizes[0][1] != "0" && sizes[0][1] == sizes[1][1]
	})

	s.writeFile(policyFile, "not rego")
	s.awaitMetric("countersign_reload_failed 1")
	s.limitFiles("0")
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("busy")
	s.awaitMetric("countersign_ledger_writable 0")
	assertNotContains(t, s.probe("/metrics").body, "countersign_ledger_failures_total 0")
	assertEqual(t, "metrics on the public port", fetch(t, "http://"+s.host()+"/metrics").status, http.StatusNotFound)
}

func TestEveryMetricThatAlertsDashboardAndDocsNameIsServed(t *testing.T) {
	certificate := testenv.NewCertificate(t, time.Hour)
	s := newERPFixture(t, setup{config: withMetrics + withTLS, files: map[string]string{"tls.pem": certificate.PEM + certificate.KeyPEM}})
	assertEqual(t, "a call", s.callOverTLS(certificate), nil)
	served, docs := s.probe("/metrics").body, readFile(t, "../docs/operations.md")
	dashboard := readFile(t, "../deploy/monitoring/dashboard.json")
	assertEqual(t, "the dashboard is JSON", json.Valid([]byte(dashboard)), true)
	for _, text := range []string{dashboard, readFile(t, "../deploy/monitoring/alerts.yaml"), docs} {
		names := regexp.MustCompile(`\b(countersign|go|process)_[a-z_]+`).FindAllString(text, -1)
		assertEqual(t, "some are named", len(names) > 5, true)
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(served) {
				t.Errorf("%s is not served", name)
			}
		}
	}
	for _, own := range regexp.MustCompile(`# TYPE (countersign_\w+)`).FindAllStringSubmatch(served, -1) {
		assertContains(t, docs, "`"+own[1]+"`")
	}
}

// spanSink takes OTLP over HTTP, as a collector does.
type spanSink struct {
	mutex sync.Mutex
	spans []*otlp.Span
	raw   strings.Builder
}

func (k *spanSink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var export collector.ExportTraceServiceRequest
	if r.URL.Path != "/v1/traces" || r.Header.Get("Authorization") != "collector-key" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.raw.Write(body)
	for _, resource := range export.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			k.spans = append(k.spans, scope.Spans...)
		}
	}
}

// findChildSpan finds the one span with this parent.
func (k *spanSink) findChildSpan(t *testing.T, parent, name string) *otlp.Span {
	t.Helper()
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, span := range k.spans {
		if hex.EncodeToString(span.ParentSpanId) == parent && span.Name == name {
			return span
		}
	}
	t.Fatalf("no span %q is below %q in %v", name, parent, k.spans)
	return nil
}

func TestTraceRunsFromTheClientToTheERPWithoutBusinessData(t *testing.T) {
	sink := &spanSink{}
	receiver := httptest.NewServer(sink)
	t.Cleanup(receiver.Close)
	s := newERPFixture(t, setup{config: `traces: {url: "` + receiver.URL + `", headers: {Authorization: collector-key}}`})
	traceID := func(digit string) string { return strings.Repeat(digit, 32) }
	spanID := func(digit string) string { return strings.Repeat(digit, 16) }
	parent := func(digit, flags string) string { return "00-" + traceID(digit) + "-" + spanID(digit) + "-" + flags }
	read := func(meta, header string) {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"getInvoice","arguments":{"id":"2"},"_meta":{"traceparent":%q}}}`, meta)
		assertContains(t, s.clerk.post(body, "traceparent", header, "tracestate", "a=planted", "baggage", "a=planted").body, "INV-00002")
	}
	read("planted", parent("1", "01"))
	read(parent("2", "01"), parent("9", "01"))
	read(parent("3", "00"), "")
	paid := s.clerk.call("recordPayment", `{"invoice":"2","amount":"123.45"}`).assertOutcome("done")
	s.clerk.call("getInvoice", `{"id":"987654321"}`)
	s.clerk.post(callBody("planted", `{}`))
	s.stop()

	reads := s.erp.listRequests("GET /invoices/2")
	for i, digit := range []string{"1", "2"} {
		call := sink.findChildSpan(t, spanID(digit), "tools/call getInvoice")
		request := sink.findChildSpan(t, hex.EncodeToString(call.SpanId), "GET /invoices/{id}")
		assertEqual(t, "the ERP's traceparent", reads[i].header.Get("Traceparent"), fmt.Sprintf("00-%s-%x-01", traceID(digit), request.SpanId))
		assertNotContains(t, fmt.Sprint(reads[i].header), "planted")
	}
	assertContains(t, reads[2].header.Get("Traceparent"), traceID("3"))
	assertNotContains(t, sink.raw.String(), strings.Repeat("\x33", 16), "planted", "123.45", "987654321", "INV-", "sample-erp-key", "clerk")
	write := sink.findChildSpan(t, "", "tools/call recordPayment")
	assertContains(t, write.String(), paid.Meta.CallID)
	sink.findChildSpan(t, hex.EncodeToString(write.SpanId), "POST /payments")
	assertEqual(t, "a refusal's status", sink.findChildSpan(t, "", "tools/call").Status.Code, otlp.Status_STATUS_CODE_ERROR)
}

func TestMonitoringIsOffUnlessConfigured(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.clerk.post(callBody("getInvoice", `{"id":"2"}`), "traceparent", "00-"+strings.Repeat("1", 32)+"-1111111111111111-01")
	assertEqual(t, "the ERP's traceparent", s.erp.listRequests("GET /invoices/2")[0].header.Get("Traceparent"), "")
	assertNotContains(t, s.log.String(), "metrics")
}

func TestCollectorThatIsUnavailableStopsNoCall(t *testing.T) {
	receiver := httptest.NewServer(http.NotFoundHandler())
	receiver.Close()
	s := newERPFixture(t, setup{config: `traces: {url: "` + receiver.URL + `"}`})
	s.clerk.call("getInvoice", `{"id":"2"}`).assertOutcome("done")
	s.stop()
	for line := range strings.Lines(s.log.String()) {
		assertEqual(t, line+" is JSON", json.Valid([]byte(line)), true)
	}
}
