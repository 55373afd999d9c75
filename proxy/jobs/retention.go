package jobs

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/ledger"
)

// newRetentionJob erases the audit details that are older than audit.retention, at least once an hour.
func (r *Runner) newRetentionJob() Job {
	var lastRun time.Time
	return Job{Name: "erase old details", Interval: time.Second, LeaderOnly: true, Run: func(ctx context.Context) error {
		store, retention := r.pipeline.Ledger, r.pipeline.GetSnapshot().Config.Audit.Retention
		if retention == 0 || time.Since(lastRun) < min(retention, time.Hour) {
			return nil
		}
		lastRun = time.Now()
		_, err := store.Erase(ctx, "retention", ledger.Erasure{Before: store.Now().Add(-retention)})
		return err
	}}
}
