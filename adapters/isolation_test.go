package adapters

import (
	"testing"
	"testing/synctest"
	"time"
)

func newTrafficKey(org, caller, template string) trafficKey {
	return trafficKey{callerKey{org, caller}, route{template: template}}
}

func recordFailures(b *breaker, key trafficKey, health requestHealth, count int) {
	for range count {
		b.record(key, health)
	}
}

func assertOpen(t *testing.T, b *breaker, expected bool, keys ...trafficKey) {
	t.Helper()
	for _, key := range keys {
		if b.isOpen(key) != expected {
			t.Errorf("isOpen(%v) is %t", key, !expected)
		}
	}
}

var (
	ownRoute    = newTrafficKey("acme", "a", "/1")
	otherRoute  = newTrafficKey("acme", "a", "/2")
	thirdRoute  = newTrafficKey("acme", "a", "/3")
	otherCaller = newTrafficKey("acme", "b", "/1")
	otherOrg    = newTrafficKey("globex", "a", "/1")
)

func TestBreakerIsolatesCallersAndRoutes(t *testing.T) {
	b := newBreaker(Limits{BreakerFailures: 3, BreakerPause: time.Hour})
	recordFailures(b, ownRoute, healthFailed, 30)
	b.record(otherCaller, healthFailed)
	assertOpen(t, b, true, ownRoute)
	assertOpen(t, b, false, otherRoute, otherCaller, otherOrg)

	b.record(otherRoute, healthFailed)
	b.record(otherCaller, healthResponded)
	assertOpen(t, b, true, ownRoute, thirdRoute)
	assertOpen(t, b, false, otherCaller, otherOrg)
}

func TestBreakerOpensAtTheFirstFailureDuringAnOutage(t *testing.T) {
	b := newBreaker(Limits{BreakerFailures: 10, BreakerPause: time.Hour})
	recordFailures(b, ownRoute, healthFailed, 8)
	b.record(otherCaller, healthFailed)
	b.record(otherOrg, healthFailed)
	assertOpen(t, b, true, otherOrg)
	assertOpen(t, b, false, newTrafficKey("acme", "has not failed", "/1"))
}

func TestBreakerOpensForEveryCallerIfTheERPIsUnreachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBreaker(Limits{BreakerFailures: 3, BreakerPause: time.Second})
		recordFailures(b, ownRoute, healthUnreachable, 3)
		assertOpen(t, b, true, otherRoute, otherCaller, otherOrg)
		time.Sleep(time.Second)
		if !b.tryAcquire(otherCaller) || b.tryAcquire(otherOrg) {
			t.Error("expected exactly one probe after the pause")
		}
		b.record(otherCaller, healthResponded)
		assertOpen(t, b, false, ownRoute, otherOrg)
	})
}

func TestPausesSpreadOnlyToTheRoutesOfAThrottledCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newThrottleTracker()
		assertRemaining := func(expected time.Duration, keys ...trafficKey) {
			t.Helper()
			for _, key := range keys {
				if remaining := p.getRemaining(key); remaining != expected {
					t.Errorf("%v is paused for %s, expected %s", key, remaining, expected)
				}
			}
		}
		p.record(ownRoute, time.Minute)
		p.record(thirdRoute, 0)
		p.record(otherRoute, time.Second)
		assertRemaining(time.Minute, ownRoute)
		assertRemaining(0, thirdRoute, otherCaller, otherOrg)

		p.record(ownRoute, time.Minute)
		assertRemaining(time.Second, thirdRoute)
		assertRemaining(0, otherCaller, otherOrg)
	})
}

// fillSlots starts requests until one has to wait, and returns how many started, and the waiter.
func fillSlots(q *queue, l *callerQueue) (startedCount int, w *waiter) {
	for {
		w, _ = q.enqueue(l, priority{})
		if w != nil {
			return startedCount, w
		}
		startedCount++
	}
}

func TestQueueKeepsHeadroomForOtherCallers(t *testing.T) {
	q := newQueue()
	q.setLimits(16, 16)
	for index, expected := range []int{13, 2, 1, 0} {
		if startedCount, _ := fillSlots(q, q.getCallerQueue(callerKey{"acme", string(rune('a' + index))})); startedCount != expected {
			t.Errorf("caller %d got %d slots, expected %d", index, startedCount, expected)
		}
	}
}

func TestQueueGivesAFreeSlotToTheOrganisationWithFewerInFlight(t *testing.T) {
	q := newQueue()
	q.setLimits(2, 16)
	first := q.getCallerQueue(callerKey{"acme", "a"})
	fillSlots(q, first)
	_, sameOrg := fillSlots(q, q.getCallerQueue(callerKey{"acme", "b"}))
	_, anotherOrg := fillSlots(q, q.getCallerQueue(callerKey{"globex", "c"}))
	q.releaseSlot(first)
	if len(anotherOrg.admitted) != 1 || len(sameOrg.admitted) != 0 {
		t.Error("the first free slot did not go to the other organisation")
	}
	q.releaseSlot(first)
	if len(sameOrg.admitted) != 1 {
		t.Error("the second free slot did not go to the other caller")
	}
}

func TestQueueDoesNotBlockTheOverdraftBehindItsMemoryWaiters(t *testing.T) {
	q := newQueue()
	q.setLimits(1, 16)
	l := q.getCallerQueue(callerKey{"acme", "a"})
	_, ordinary := fillSlots(q, l)
	overdraft, started := q.enqueue(l, priority{hasOverdraft: true})
	if started {
		t.Fatal("max_concurrent was exceeded")
	}
	q.addMemoryWaiters(1)
	if len(overdraft.admitted) != 1 || len(ordinary.admitted) != 0 {
		t.Error("expected only the request with the overdraft to start")
	}
}
