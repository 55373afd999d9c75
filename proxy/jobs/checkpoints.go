package jobs

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// newCheckpointJob signs the audit log's new records.
func (r *Runner) newCheckpointJob() Job {
	signCheckpoint := func(ctx context.Context) error {
		_, err := r.pipeline.Ledger.SignCheckpoint(ctx)
		return err
	}
	return Job{
		Name: "sign checkpoint", Interval: 500 * time.Millisecond, LeaderOnly: true, Run: signCheckpoint,
		OnShutdown: func(ctx context.Context) error { return signCheckpoint(context.WithoutCancel(ctx)) },
	}
}

// witnessSender delivers checkpoints to a file and a webhook outside the operator's control.
type witnessSender struct {
	pipeline    *pipeline.Pipeline
	lastAttempt time.Time

	lastInFile, lastPosted string // the checkpoints that each destination has
}

func (r *Runner) newWitnessJob() Job {
	sender := &witnessSender{pipeline: r.pipeline}
	return Job{
		Name: "deliver checkpoint", Interval: time.Second, LeaderOnly: true,
		Run: func(ctx context.Context) error {
			if time.Since(sender.lastAttempt) < r.pipeline.GetSnapshot().Config.Audit.Checkpoints.Interval {
				return nil
			}
			return sender.deliverCheckpoint(ctx)
		},
		OnShutdown: func(ctx context.Context) error {
			if !r.isLeader() {
				return nil
			}
			return sender.deliverCheckpoint(context.WithoutCancel(ctx))
		},
	}
}

// deliverCheckpoint returns only a ledger's error. It logs a failed delivery, which the next checkpoint makes up for.
func (w *witnessSender) deliverCheckpoint(ctx context.Context) error {
	destinations := w.pipeline.GetSnapshot().Config.Audit.Checkpoints
	if destinations.File == "" && destinations.Webhook == "" {
		return nil
	}
	checkpoint, err := w.pipeline.Ledger.SignCheckpoint(ctx)
	w.lastAttempt = time.Now()
	if err != nil || checkpoint == "" {
		return err
	}
	deliverIfNew := func(destination string, lastDelivered *string, deliver func() error) error {
		if destination == "" || *lastDelivered == checkpoint {
			return nil
		}
		if err := deliver(); err != nil {
			return err
		}
		*lastDelivered = checkpoint
		return nil
	}
	err = errors.Join(
		deliverIfNew(destinations.File, &w.lastInFile, func() error { return audit.AppendCheckpoint(destinations.File, checkpoint) }),
		deliverIfNew(destinations.Webhook, &w.lastPosted, func() error { return audit.PostCheckpoint(ctx, destinations.Webhook, checkpoint) }),
	)
	if err != nil && ctx.Err() == nil {
		w.pipeline.Telemetry.Metrics.CountCheckpointFailure()
		w.pipeline.Telemetry.Log.Error("a checkpoint was not delivered; the next one covers it", zap.Error(err))
	}
	return nil
}
