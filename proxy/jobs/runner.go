// Package jobs runs the server's periodic background work. To add a job, write its function in a file of its own,
// and list it in NewRunner.
//
// With several replicas, a job either runs on each of them or only on the leader: the replica that holds a lease
// in the ledger. A job must tolerate a change of leader between any two runs.
package jobs

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const (
	// leaderLeaseName is stored in the ledger.
	leaderLeaseName = "chores"
	// leaderLeaseTTL matters only if the leader hangs: if it dies, its lease ends within seconds.
	leaderLeaseTTL = time.Minute
)

// Job is periodic work. Its error is logged as a ledger failure, and it runs again after Interval.
type Job struct {
	Name       string
	Interval   time.Duration // between the end of one run and the start of the next
	LeaderOnly bool
	Run        func(context.Context) error
	OnShutdown func(context.Context) error // optional; runs once after all jobs have stopped, in list order
}

// Runner runs the jobs of one server.
type Runner struct {
	pipeline *pipeline.Pipeline
	jobs     []Job
	policies policyComparison
}

// NewRunner lists the server's jobs, followed by extraJobs.
func NewRunner(p *pipeline.Pipeline, extraJobs ...Job) (*Runner, error) {
	r := &Runner{pipeline: p}
	shadow, err := r.newShadowJob()
	if err != nil {
		return nil, err
	}
	r.jobs = append([]Job{
		r.newReconcileJob(),
		r.newApprovalJob(),
		r.newNotificationJob(),
		r.newRetentionJob(),
		{Name: "delete expired tokens", Interval: time.Minute, LeaderOnly: true, Run: func(context.Context) error { return p.Ledger.DeleteExpired() }},
		{Name: "compare policy revisions", Interval: time.Second, Run: r.comparePolicyRevisions},
		// At shutdown these two append records, and the next two then sign and deliver the last checkpoint.
		shadow,
		r.newRejectionJob(),
		r.newCheckpointJob(),
		r.newWitnessJob(),
	}, extraJobs...)
	return r, nil
}

// Start runs each job in a goroutine. stop waits for them, then runs their OnShutdown with its context.
func (r *Runner) Start(ctx context.Context) (stop func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, job := range r.jobs {
		running.Go(func() { r.runPeriodically(ctx, job) })
	}
	return func(ctx context.Context) {
		cancel()
		running.Wait()
		for _, job := range r.jobs {
			if job.OnShutdown != nil {
				r.logFailure(ctx, job, job.OnShutdown(ctx))
			}
		}
	}
}

func (r *Runner) runPeriodically(ctx context.Context, job Job) {
	for ctx.Err() == nil {
		if !job.LeaderOnly || r.isLeader() {
			r.logFailure(ctx, job, job.Run(ctx))
		}
		select {
		case <-ctx.Done():
		case <-time.After(job.Interval):
		}
	}
}

func (r *Runner) logFailure(ctx context.Context, job Job, err error) {
	if err != nil && ctx.Err() == nil {
		r.pipeline.Telemetry.LogLedgerFailure(fmt.Errorf("job %q: %w", job.Name, err))
	}
}

// isLeader acquires or renews the leader's lease if it can.
func (r *Runner) isLeader() bool {
	isHeld, err := r.pipeline.Ledger.AcquireLease(leaderLeaseName, leaderLeaseTTL)
	if err != nil {
		r.pipeline.Telemetry.LogLedgerFailure(err)
	}
	return isHeld
}
