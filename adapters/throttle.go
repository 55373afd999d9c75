package adapters

import (
	"maps"
	"sync"
	"time"
)

// throttleTracker holds the Retry-After times of one ERP. A pause applies to the caller and route that received it.
// If that caller's next reply, on another route, also asks for one, the shorter applies to all of the caller's routes.
type throttleTracker struct {
	mutex         sync.Mutex
	until         map[trafficKey]time.Time
	lastThrottled map[callerKey]route // for callers whose latest reply asked for a pause
}

func newThrottleTracker() *throttleTracker {
	return &throttleTracker{until: map[trafficKey]time.Time{}, lastThrottled: map[callerKey]route{}}
}

// getRemaining returns how long requests of key must still wait.
func (p *throttleTracker) getRemaining(key trafficKey) time.Duration {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.until) == 0 {
		return 0
	}
	return max(time.Until(p.until[key]), time.Until(p.until[key.withoutRoute()]), 0)
}

// record notes a reply to a request of key. length is 0 if the reply asked for no pause.
func (p *throttleTracker) record(key trafficKey, duration time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if duration == 0 {
		delete(p.lastThrottled, key.callerKey)
		return
	}
	maps.DeleteFunc(p.until, func(_ trafficKey, until time.Time) bool { return time.Until(until) <= 0 })
	p.extend(key, duration)
	if previous, found := p.lastThrottled[key.callerKey]; found && previous != key.route {
		p.extend(key.withoutRoute(), min(duration, time.Until(p.until[trafficKey{key.callerKey, previous}])))
	}
	p.lastThrottled[key.callerKey] = key.route
}

func (p *throttleTracker) extend(key trafficKey, duration time.Duration) {
	if duration > max(time.Until(p.until[key]), 0) {
		p.until[key] = time.Now().Add(duration)
	}
}
