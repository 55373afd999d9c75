package monitor

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
)

// Telemetry is a server's log, metrics and traces. Metrics and Traces are nil while disabled.
type Telemetry struct {
	Log     *zap.Logger
	Metrics *Metrics
	Traces  *Traces

	lastLedgerFailure atomic.Int64 // Unix time at which one was last logged
}

// IsEnabled reports whether metrics or traces are collected.
func (t *Telemetry) IsEnabled() bool { return t.Metrics != nil || t.Traces != nil }

// LogLedgerFailure counts err, and logs at most once a second, since the log may be on the disk that is full.
func (t *Telemetry) LogLedgerFailure(err error) {
	t.Metrics.CountLedgerFailure()
	if now := time.Now().Unix(); t.lastLedgerFailure.Swap(now) != now {
		t.Log.Error("the ledger failed", zap.Error(err))
	}
}

// NewERPObserver returns the hook that measures each request to erp, or nil if nothing is collected.
func (t *Telemetry) NewERPObserver(erp string) adapters.Observer {
	if !t.IsEnabled() {
		return nil
	}
	return func(ctx context.Context, method, template string, header http.Header) func(int) {
		startedAt, span := time.Now(), t.Traces.StartRequest(ctx, erp, method, template, header)
		return func(status int) {
			t.Metrics.RecordRequest(erp, status, time.Since(startedAt))
			span.EndRequest(status)
		}
	}
}
