package adapters

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// outageCallerCount is how many callers must fail, with no reply in between, for the ERP to count as down.
	// With two, one caller's bad requests and one unrelated error would suffice.
	outageCallerCount = 3
	// circuitRetention is how long a circuit is kept after its last failure and its pause.
	circuitRetention = 10 * time.Minute
)

// callerKey is a caller in one organisation.
type callerKey struct{ org, caller string }

// route identifies an operation of the ERP. It holds no argument values.
type route struct{ method, template, tool, step string }

// trafficKey is the scope of a circuit or a pause. With the zero route it covers all of the caller's routes.
type trafficKey struct {
	callerKey
	route route
}

func (k trafficKey) withoutRoute() trafficKey { return trafficKey{callerKey: k.callerKey} }

// requestHealth is what one request shows about the ERP.
type requestHealth int

const (
	healthResponded   requestHealth = iota
	healthFailed                    // no usable reply, which the request's arguments may have caused
	healthUnreachable               // no connection, which no argument can cause
)

// breaker is the circuit breaker of one ERP. Circuits are per caller, so one caller's requests never open another's,
// except for failures to connect. A circuit exists only from a failure until the next reply in its scope.
type breaker struct {
	threshold int
	pause     time.Duration

	mutex     sync.Mutex
	circuits  map[trafficKey]*circuit
	connect   circuit // of failures to connect
	lastSweep time.Time

	// The failures since the last reply to any caller, and up to outageCallerCount of their callers.
	streakLength  int
	streakCallers []callerKey
}

type circuit struct {
	failureCount      int
	firstRoute        route
	hasMultipleRoutes bool
	lastFailure       time.Time
	openUntil         time.Time // zero while closed
	isProbing         bool      // a probe has been let through since it last opened
}

func newBreaker(limits Limits) *breaker {
	return &breaker{threshold: limits.BreakerFailures, pause: limits.BreakerPause, circuits: map[trafficKey]*circuit{}}
}

// getCircuits returns the circuits that apply to key, of which some may be nil. It requires b.mutex.
func (b *breaker) getCircuits(key trafficKey) [3]*circuit {
	return [...]*circuit{&b.connect, b.circuits[key], b.circuits[key.withoutRoute()]}
}

func (c *circuit) isTripped() bool { return c != nil && !c.openUntil.IsZero() }

func (c *circuit) isOpen() bool { return c.isTripped() && time.Now().Before(c.openUntil) }

// isOpen reports whether tryAcquire would refuse a request, without using up a probe.
func (b *breaker) isOpen(key trafficKey) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	circuits := b.getCircuits(key)
	return slices.ContainsFunc(circuits[:], (*circuit).isOpen)
}

// tryAcquire reports whether a request may be sent. A tripped circuit lets one probe through per pause.
func (b *breaker) tryAcquire(key trafficKey) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	circuits := b.getCircuits(key)
	if slices.ContainsFunc(circuits[:], (*circuit).isOpen) {
		return false
	}
	for _, c := range circuits {
		if c.isTripped() {
			c.openUntil, c.isProbing = time.Now().Add(b.pause), true
		}
	}
	return true
}

// record updates the circuits of key with a request's result.
func (b *breaker) record(key trafficKey, health requestHealth) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch health {
	case healthResponded:
		b.recordReply(key)
	case healthUnreachable:
		b.connect.failureCount++
		if b.connect.failureCount >= b.threshold {
			b.connect.openUntil, b.connect.isProbing = time.Now().Add(b.pause), false
		}
	case healthFailed:
		b.recordFailure(key)
	}
}

// recordReply resets the circuits of key. A tripped one needs a probe, not a late reply to an earlier request.
func (b *breaker) recordReply(key trafficKey) {
	b.connect, b.streakLength, b.streakCallers = circuit{}, 0, nil
	for _, scope := range []trafficKey{key, key.withoutRoute()} {
		if c := b.circuits[scope]; !c.isTripped() || c.isProbing {
			delete(b.circuits, scope)
		}
	}
}

// recordFailure opens the route's circuit at the threshold, and the caller's if the failures span several routes.
// While the whole ERP is down, the threshold is 1.
func (b *breaker) recordFailure(key trafficKey) {
	now := time.Now()
	b.removeIdleCircuits(now)
	b.connect = circuit{}
	b.streakLength++
	if len(b.streakCallers) < outageCallerCount && !slices.Contains(b.streakCallers, key.callerKey) {
		b.streakCallers = append(b.streakCallers, key.callerKey)
	}
	isOutage := b.streakLength >= b.threshold && len(b.streakCallers) == outageCallerCount
	for _, scope := range []trafficKey{key, key.withoutRoute()} {
		c := b.circuits[scope]
		if c == nil {
			c = &circuit{firstRoute: key.route}
			b.circuits[scope] = c
		}
		c.failureCount++
		c.lastFailure = now
		c.hasMultipleRoutes = c.hasMultipleRoutes || c.firstRoute != key.route
		if (isOutage || c.failureCount >= b.threshold) && (scope == key || c.hasMultipleRoutes) {
			c.openUntil, c.isProbing = now.Add(b.pause), false
		}
	}
}

func (b *breaker) removeIdleCircuits(now time.Time) {
	if now.Sub(b.lastSweep) < circuitRetention {
		return
	}
	b.lastSweep = now
	maps.DeleteFunc(b.circuits, func(_ trafficKey, c *circuit) bool { return now.Sub(c.lastFailure) > b.pause+circuitRetention })
}
