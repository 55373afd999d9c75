package jobs

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ledger"
)

// newReconcileJob searches the ERP for each write of unknown outcome. Every replica marks orphaned calls, since only
// it knows which of its own calls are no longer in flight. Only the leader searches.
func (r *Runner) newReconcileJob() Job {
	scheduler := backoffScheduler{maxBackoff: 15 * time.Minute}
	return Job{Name: "reconcile unknown writes", Interval: time.Second, Run: func(ctx context.Context) error {
		inDoubt, err := r.pipeline.Ledger.RecoverOrphanedCalls()
		if err != nil {
			return err
		}
		var callIDs []string
		for _, call := range inDoubt {
			if call.State == ledger.Unknown {
				callIDs = append(callIDs, call.ID)
			}
		}
		if callIDs == nil || r.isLeader() {
			scheduler.runDueAttempts(ctx, callIDs, r.reconcileCall)
		}
		return nil
	}}
}

// reconcileCall accounts the ERP's responses to a memory lease of the job's own.
func (r *Runner) reconcileCall(ctx context.Context, callID string) {
	const owner = "reconciler"
	memory := r.pipeline.ResponseMemory.NewLease(owner)
	defer memory.Release()
	r.pipeline.Recoverer.Reconcile(adapters.WithAccount(ctx, owner, memory), callID)
}
