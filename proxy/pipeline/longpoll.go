package pipeline

import (
	"context"
	"sync"
	"time"
)

const (
	// maxLongPollsPerCaller bounds a caller's waiting requests, each of which holds a request slot.
	maxLongPollsPerCaller = 16
	longPollInterval      = 200 * time.Millisecond
)

// longPollLimiter counts the waiting requests of each caller. The zero value is ready for use.
type longPollLimiter struct {
	mutex  sync.Mutex
	counts map[string]int
}

// add changes callerID's count by delta, and returns the new count.
func (l *longPollLimiter) add(callerID string, delta int) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.counts == nil {
		l.counts = map[string]int{}
	}
	l.counts[callerID] += delta
	count := l.counts[callerID]
	if count == 0 {
		delete(l.counts, callerID)
	}
	return count
}

// PollUntil calls isDone until it returns true, timeout passes, the client disconnects or the server stops.
// It polls, since any replica may cause the change. A caller with too many waiting requests gets a single check.
func (p *Pipeline) PollUntil(ctx context.Context, rc RequestContext, timeout time.Duration, isDone func() bool) {
	if p.longPolls.add(rc.Caller.ID, 1) > maxLongPollsPerCaller {
		timeout = 0
	}
	defer p.longPolls.add(rc.Caller.ID, -1)
	expired := time.After(timeout)
	for !isDone() {
		select {
		case <-time.After(longPollInterval):
			continue
		case <-expired:
		case <-ctx.Done():
		case <-rc.ClientDisconnected:
		case <-p.Stopping:
		}
		return
	}
}
