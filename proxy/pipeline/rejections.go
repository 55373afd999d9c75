package pipeline

import (
	"strconv"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/proxy/monitor"
)

// The interval between two records of one counter doubles while rejections continue.
const (
	minRejectionInterval = 500 * time.Millisecond
	maxRejectionInterval = time.Minute
)

// RejectionAggregator counts the rejected requests that get no audit record of their own, so that a flood cannot fill the disk.
type RejectionAggregator struct {
	metrics  *monitor.Metrics
	mutex    sync.Mutex
	counters map[rejectionKey]*rejectionCounter
}

type rejectionKey struct {
	org, caller, callerName string
	reason                  Reason
}

type rejectionCounter struct {
	count     int
	startedAt time.Time
	interval  time.Duration
}

// NewRejectionAggregator returns an aggregator that also reports to metrics, which may be nil.
func NewRejectionAggregator(metrics *monitor.Metrics) *RejectionAggregator {
	return &RejectionAggregator{metrics: metrics, counters: map[rejectionKey]*rejectionCounter{}}
}

// Add counts one rejected request. caller is zero if the request was not authenticated.
func (a *RejectionAggregator) Add(caller identity.Caller, reason Reason) {
	a.metrics.CountRejection(string(reason))
	key := rejectionKey{caller.Org, caller.ID, caller.Name, reason}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.counters[key] == nil {
		a.counters[key] = &rejectionCounter{startedAt: time.Now()}
	}
	a.counters[key].count++
}

// TakeRecords resets the counters whose interval has passed, or all of them if flushAll is set, and returns their audit records.
func (a *RejectionAggregator) TakeRecords(now time.Time, flushAll bool) (records []audit.Record) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for key, counter := range a.counters {
		elapsed := now.Sub(counter.startedAt)
		if !flushAll && elapsed < counter.interval {
			continue
		}
		if counter.count == 0 {
			delete(a.counters, key)
			continue
		}
		records = append(records, audit.Record{
			Time: now, Kind: audit.Count, Org: key.org, Caller: key.caller, CallerName: key.callerName, Decision: "refuse",
			Outcome: OutcomeRefused, Reason: string(key.reason), Count: counter.count,
			Change: map[string]string{"seconds": strconv.Itoa(int(elapsed.Seconds()) + 1)},
		})
		*counter = rejectionCounter{startedAt: now, interval: min(2*counter.interval+minRejectionInterval, maxRejectionInterval)}
	}
	return records
}
