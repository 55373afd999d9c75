// Package monitor holds the Prometheus metrics and the OpenTelemetry traces. docs/operations.md describes them.
// A nil *Metrics or *Traces is one that is off. Labels and attributes come from the files, never from a caller.
package monitor

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// scrapeTimeout ends a scrape that a stuck ledger holds up, before Prometheus gives up on it.
const scrapeTimeout = 5 * time.Second

// Call is how a call ended.
type Call struct {
	ID, Org, ERP, Tool, Effect string // empty where the call did not get that far
	Outcome                    string // done, or a refusal's reason
	IsDenied                   bool
	Duration                   time.Duration
}

// Metrics counts what one server does.
type Metrics struct {
	registry *prometheus.Registry

	calls, rejections, requests     *prometheus.CounterVec
	callDurations, requestDurations *prometheus.HistogramVec

	policyErrors, ledgerFailures, checkpointFailures, lateOutcomes prometheus.Counter
}

// NewMetrics starts each reason for turning requests away at zero, so that its first rise shows.
func NewMetrics(reasons ...string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	create := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return create.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help, label string) *prometheus.HistogramVec {
		seconds := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
		return create.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: seconds}, []string{label})
	}
	m := &Metrics{
		registry:           registry,
		calls:              counter("countersign_calls_total", "Tool calls that have ended.", "erp", "tool", "outcome"),
		callDurations:      histogram("countersign_call_duration_seconds", "A call's time, until its record is on disk.", "effect"),
		rejections:         counter("countersign_turned_away_total", "Requests that the audit log keeps only as counts.", "reason"),
		requests:           counter("countersign_erp_requests_total", "Requests sent to an ERP, by the class of their status.", "erp", "status"),
		requestDurations:   histogram("countersign_erp_request_duration_seconds", "An ERP's time to answer, without the queue.", "erp"),
		policyErrors:       counter("countersign_policy_errors_total", "Calls and lists that policy could not judge.").WithLabelValues(),
		ledgerFailures:     counter("countersign_ledger_failures_total", "Operations on the ledger that failed.").WithLabelValues(),
		checkpointFailures: counter("countersign_checkpoint_failures_total", "Checkpoints that did not reach a witness.").WithLabelValues(),
		lateOutcomes:       counter("countersign_late_outcomes_total", "Calls that finished after they had been settled.").WithLabelValues(),
	}
	for _, reason := range reasons {
		m.rejections.WithLabelValues(reason)
	}
	return m
}

// RegisterGauge adds a figure that is read at each scrape. One that cannot be read is NaN.
func (m *Metrics) RegisterGauge(name, help string, read func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read))
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{Timeout: scrapeTimeout, MaxRequestsInFlight: 4})
}

// RecordCall counts a call.
func (m *Metrics) RecordCall(call Call) {
	if m != nil {
		m.calls.WithLabelValues(call.ERP, call.Tool, call.Outcome).Inc()
		m.callDurations.WithLabelValues(call.Effect).Observe(call.Duration.Seconds())
	}
}

// RecordRequest counts a request to an ERP. Its status is 0 if no reply came.
func (m *Metrics) RecordRequest(erp string, status int, duration time.Duration) {
	if m == nil {
		return
	}
	class := "none"
	if status != 0 {
		class = strconv.Itoa(status/100) + "xx"
	}
	m.requests.WithLabelValues(erp, class).Inc()
	m.requestDurations.WithLabelValues(erp).Observe(duration.Seconds())
}

// CountRejection counts a request that gets no audit record of its own.
func (m *Metrics) CountRejection(reason string) {
	if m != nil {
		m.rejections.WithLabelValues(reason).Inc()
	}
}

// CountPolicyError counts an error in Rego, which a refusal by a rule is not.
func (m *Metrics) CountPolicyError() {
	if m != nil {
		m.policyErrors.Inc()
	}
}

// CountLedgerFailure counts every failure, also those that the log leaves out.
func (m *Metrics) CountLedgerFailure() {
	if m != nil {
		m.ledgerFailures.Inc()
	}
}

// CountCheckpointFailure counts a delivery to the witnesses.
func (m *Metrics) CountCheckpointFailure() {
	if m != nil {
		m.checkpointFailures.Inc()
	}
}

// CountLateOutcome counts a call that finished after another process had settled it.
func (m *Metrics) CountLateOutcome() {
	if m != nil {
		m.lateOutcomes.Inc()
	}
}
