package jobs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/workbench"
)

// shadowBatchSize bounds the records of one run, and so the differences that are held in memory.
const shadowBatchSize = 10_000

// shadowEvaluator replays each call against the shadow policy after it is in the audit log, so that the shadow policy
// can neither change nor delay a response.
type shadowEvaluator struct {
	runner     *Runner
	logEnd     ledger.ShadowProgress // at the previous run, which is where a new shadow policy starts
	replay     *workbench.Replay
	replayedTo ledger.ShadowProgress
}

func (r *Runner) newShadowJob() (Job, error) {
	store := r.pipeline.Ledger
	position, err := store.GetLogSize()
	evaluator := &shadowEvaluator{runner: r, logEnd: ledger.ShadowProgress{Position: position, Reached: store.Now()}}
	return Job{Name: "evaluate shadow policy", Interval: time.Second, Run: evaluator.evaluateNewCalls, OnShutdown: evaluator.evaluateNewCalls}, err
}

// evaluateNewCalls runs on every replica, to track the log's end in case it becomes the leader.
func (s *shadowEvaluator) evaluateNewCalls(ctx context.Context) error {
	store := s.runner.pipeline.Ledger
	now := store.Now()
	end, err := store.GetLogSize()
	if err == nil && s.runner.isLeader() {
		err = s.replayUpTo(ctx, end, now)
	}
	if errors.As(err, new(*ledger.ConflictError)) {
		return nil // another replica has advanced
	}
	if err == nil {
		s.logEnd = ledger.ShadowProgress{Position: end, Reached: now}
	}
	return err
}

// replayUpTo resumes from the progress stored in the ledger, which another replica may have made.
func (s *shadowEvaluator) replayUpTo(ctx context.Context, end int64, now time.Time) error {
	p := s.runner.pipeline
	store, policy := p.Ledger, p.GetSnapshot().Shadow
	stored, err := store.GetShadowProgress()
	if err != nil || policy == nil && stored.Revision == "" {
		return err
	}
	if policy == nil {
		return store.AdvanceShadow(stored, ledger.ShadowProgress{}, nil)
	}
	start := stored
	if stored.Revision != policy.Revision {
		start = s.logEnd
		start.Revision = policy.Revision
	} else if start.Position >= end {
		return nil
	}
	if start.Revision != s.replayedTo.Revision || start.Position != s.replayedTo.Position {
		s.replay = workbench.NewReplay(store, policy)
		s.replay.Workers, s.replay.CountedUntil = 1, start.Reached
	}
	s.replayedTo = ledger.ShadowProgress{Revision: policy.Revision, Position: min(end, start.Position+shadowBatchSize), Reached: now}
	var differences []audit.Record
	err = s.replay.Run(ctx, start.Position, s.replayedTo.Position, func(change workbench.Change) error {
		differences = append(differences, change.ToAuditRecord(policy))
		return nil
	}, func(int) {})
	if err != nil {
		// After a shutdown or an outage, the same range is replayed later.
		if errTransient := cmp.Or(ctx.Err(), store.CheckWritable()); errTransient != nil {
			return errTransient
		}
		p.Telemetry.Log.Error("some calls were not put to the shadow policy", zap.Error(err))
	}
	return store.AdvanceShadow(stored, s.replayedTo, differences)
}
