package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/ledger"
)

// newApprovalJob expires requests, and executes approved ones that a crash or an ERP outage left pending.
func (r *Runner) newApprovalJob() Job {
	store, scheduler := r.pipeline.Ledger, backoffScheduler{maxBackoff: time.Minute}
	return Job{Name: "run approved calls", Interval: time.Second, LeaderOnly: true, Run: func(ctx context.Context) error {
		signed, err := store.ListSignedApprovals()
		if err := errors.Join(err, store.ExpireApprovals()); err != nil {
			return err
		}
		var ids []string
		for _, approval := range signed {
			ids = append(ids, approval.ID)
		}
		scheduler.runDueAttempts(ctx, ids, r.pipeline.RunApproval)
		return nil
	}}
}

// newNotificationJob notifies approvers of each pending request, until that succeeds or the request is closed.
func (r *Runner) newNotificationJob() Job {
	p, scheduler := r.pipeline, backoffScheduler{maxBackoff: 5 * time.Minute}
	return Job{Name: "notify approvers", Interval: time.Second, LeaderOnly: true, Run: func(ctx context.Context) error {
		unnotified, err := p.Ledger.ListUnnotifiedApprovals()
		if err != nil {
			return err
		}
		byID := map[string]ledger.Approval{}
		for _, approval := range unnotified {
			byID[approval.ID] = approval
		}
		scheduler.runDueAttempts(ctx, slices.Sorted(maps.Keys(byID)), func(ctx context.Context, id string) {
			if err := approvals.Notify(ctx, p.Ledger, p.GetSnapshot(), byID[id], p.Identity.BaseURL()); err != nil && ctx.Err() == nil {
				p.Telemetry.Log.Error("a notice was not delivered, and will be tried again", zap.String("call_id", id), zap.Error(err))
			}
		})
		return nil
	}}
}
