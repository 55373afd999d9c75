package proxy

import (
	"context"
	"math"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/monitor"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/ratelimit"
)

func (s *Server) startMonitoring(ctx context.Context, c *config.Config) (err error) {
	if c.Metrics.Listen != "" {
		s.telemetry.Metrics = monitor.NewMetrics(string(pipeline.Unauthorized), string(pipeline.NotPermitted), string(pipeline.Malformed),
			string(pipeline.RateLimited), string(pipeline.Busy))
		s.addGauges()
	}
	s.telemetry.Traces, err = monitor.NewTraces(ctx, c.Traces, s.telemetry.Log)
	return err
}

func (s *Server) addGauges() {
	gauge, capacity := s.telemetry.Metrics.RegisterGauge, s.capacity
	gauge("countersign_requests_in_flight", "MCP requests that are being served.", func() float64 { return float64(capacity.Requests.Used()) })
	gauge("countersign_requests_limit", "The most that may be.", func() float64 { return float64(capacity.Requests.Limit()) })
	gauge("countersign_request_memory_bytes", "What the large ones are estimated to hold.", func() float64 { return float64(capacity.RequestMemory.Used()) })
	gauge("countersign_response_memory_bytes", "Estimated memory of the ERP replies in flight.", func() float64 { return float64(capacity.ResponseMemory.Used()) })
	gauge("countersign_connections", "Open HTTP connections.", func() float64 { return float64(capacity.Connections.Load()) })
	gauge("countersign_ledger_writable", "1 while the ledger can be written.", func() float64 { return boolToGauge(s.ledger.CheckWritable() == nil) })
	gauge("countersign_audit_records", "Records in the audit log.", func() float64 { return countToGauge(s.ledger.GetLogSize()) })
	gauge("countersign_audit_sealed_records", "Those under a signed checkpoint.", func() float64 { return countToGauge(s.ledger.GetCheckpointSize()) })
	gauge("countersign_unknown_writes", "Writes that the ERP may or may not hold.", func() float64 { return countToGauge(s.ledger.CountUnsettled(ledger.Unknown)) })
	gauge("countersign_partial_writes", "Writes of which a part stands.", func() float64 { return countToGauge(s.ledger.CountUnsettled(ledger.Partial)) })
	gauge("countersign_reload_failed", "1 while a reload has failed or is pending, and an earlier set of files is active.", func() float64 { return boolToGauge(s.DescribePendingReload() != "") })
	gauge("countersign_policy_mismatch", "1 while replicas have enforced different policy revisions for longer than a reload takes.", func() float64 {
		return boolToGauge(s.DescribePolicyMismatch() != "")
	})
	gauge("countersign_redis_away", "1 while redis is set and away, so that this replica applies the rate limits by itself.", func() float64 {
		return boolToGauge(s.limiter.Backend() == ratelimit.RedisUnavailable)
	})
	if s.Snapshot().Certificate != nil {
		gauge("countersign_certificate_expiry_timestamp_seconds", "When the certificate that is served expires.", func() float64 {
			return float64(s.Snapshot().Certificate.Leaf.NotAfter.Unix())
		})
	}
}

func boolToGauge(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func countToGauge(count int64, err error) float64 {
	if err != nil {
		return math.NaN()
	}
	return float64(count)
}

// reportLateOutcome complements the alert record, which the ledger commits with the outcome.
func (s *Server) reportLateOutcome(late ledger.LateOutcome) {
	s.telemetry.Metrics.CountLateOutcome()
	s.telemetry.Log.Error("a call finished after it was settled; check the ERP for a duplicate write",
		zap.String("call_id", late.CallID), zap.String("settled_as", string(late.Settled)), zap.String("outcome", string(late.Outcome)))
}
