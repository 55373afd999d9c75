package jobs

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	maxConcurrentAttempts = 4
	initialBackoff        = 500 * time.Millisecond
)

// backoffScheduler attempts each pending item when it first appears, and then with exponential backoff.
type backoffScheduler struct {
	maxBackoff time.Duration
	schedules  map[string]schedule
}

type schedule struct {
	nextAttempt time.Time
	backoff     time.Duration
}

// runDueAttempts calls attempt for each of pendingIDs that is due, waits for them, and forgets all other IDs.
func (b *backoffScheduler) runDueAttempts(ctx context.Context, pendingIDs []string, attempt func(ctx context.Context, id string)) {
	var attempts errgroup.Group
	attempts.SetLimit(maxConcurrentAttempts)
	schedules := map[string]schedule{}
	for _, id := range pendingIDs {
		next := b.schedules[id]
		if time.Now().After(next.nextAttempt) && ctx.Err() == nil {
			attempts.Go(func() error { attempt(ctx, id); return nil })
			next.backoff = min(max(2*next.backoff, initialBackoff), b.maxBackoff)
			next.nextAttempt = time.Now().Add(next.backoff)
		}
		schedules[id] = next
	}
	_ = attempts.Wait() // they return no error
	b.schedules = schedules
}
