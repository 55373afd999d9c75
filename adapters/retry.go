package adapters

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	initialBackoff = 100 * time.Millisecond
	maxPause       = 5 * time.Minute // one odd Retry-After must not shut a caller out for hours
)

// Limits bound what one ERP is asked to bear. Zero values take the defaults.
type Limits struct {
	MaxConcurrent   int
	MaxQueued       int
	MaxWait         time.Duration // of a request in the queue, and of a call between the attempts of its reads
	ReadAttempts    int
	BreakerFailures int
	BreakerPause    time.Duration
}

func (l Limits) withDefaults(adapter *Adapter) Limits {
	return Limits{
		MaxConcurrent: cmp.Or(l.MaxConcurrent, adapter.MaxConcurrent, 16), MaxQueued: cmp.Or(l.MaxQueued, 1024),
		MaxWait: cmp.Or(l.MaxWait, 5*time.Second), ReadAttempts: cmp.Or(l.ReadAttempts, 3),
		BreakerFailures: cmp.Or(l.BreakerFailures, 10), BreakerPause: cmp.Or(l.BreakerPause, 5*time.Second),
	}
}

// InheritState makes e the successor of an ERP that a reload replaces, before e is used. Calls on both then share
// one queue, under e's limits. A new address or new settings for it start the breaker afresh.
func (e *ERP) InheritState(old *ERP) {
	now, before := e.settings, old.settings
	e.queue, e.pauses, e.refreshTokenChains = old.queue, old.pauses, old.refreshTokenChains
	e.queue.setLimits(now.MaxConcurrent, now.MaxQueued)
	if now.URL == before.URL && now.BreakerFailures == before.BreakerFailures && now.BreakerPause == before.BreakerPause {
		e.breaker = old.breaker
	}
}

// sendRequest sends one request, if the ERP can bear it. A request that is held back is never of unknown fate.
// A committed one belongs to a call that has begun to write: to hold it back would leave half a write.
func (e *ERP) sendRequest(ctx context.Context, outgoingRequest request, jar http.CookieJar) (incoming reply, failure *Failure) {
	key := outgoingRequest.getTrafficKey()
	fairQueue, timeout := e.queue.getCallerQueue(key.callerKey), e.settings.MaxWait
	if outgoingRequest.isCommitted {
		timeout = max(timeout, e.settings.Timeout)
		e.sleep(ctx, min(e.pauses.getRemaining(key), timeout))
	} else if e.breaker.isOpen(key) {
		return incoming, e.newBreakerFailure()
	}
	if !e.queue.acquireSlot(ctx, fairQueue, timeout, priority{committed: outgoingRequest.isCommitted, hasOverdraft: outgoingRequest.memory != nil && outgoingRequest.memory.HasOverdraft()}) {
		return incoming, newThrottledFailure(Busy, "The ERP has too many requests waiting.", time.Second)
	}
	defer e.queue.releaseSlot(fairQueue)
	if outgoingRequest.isCommitted {
		incoming, failure = e.roundTrip(ctx, outgoingRequest, jar)
	} else if remaining := e.pauses.getRemaining(key); remaining > 0 {
		failure = newThrottledFailure(Busy, "The ERP has asked for a pause.", remaining)
		failure.isTransient = true
	} else {
		incoming, failure = e.roundTripWithBreaker(ctx, outgoingRequest, jar)
	}
	if incoming.status == http.StatusTooManyRequests || incoming.status == http.StatusServiceUnavailable {
		e.pauses.record(key, min(incoming.getRetryAfter(), maxPause))
	} else if failure == nil {
		e.pauses.record(key, 0)
	}
	return incoming, failure
}

func (e *ERP) roundTripWithBreaker(ctx context.Context, outgoingRequest request, jar http.CookieJar) (incoming reply, failure *Failure) {
	key := outgoingRequest.getTrafficKey()
	if !e.breaker.tryAcquire(key) {
		return incoming, e.newBreakerFailure()
	}
	incoming, failure = e.roundTrip(ctx, outgoingRequest, jar)
	switch {
	case ctx.Err() != nil: // the caller gave up, which says nothing about the ERP
	case failure != nil && failure.isUnreachable:
		e.breaker.record(key, healthUnreachable)
	case failure != nil && failure.hasNoResponse, incoming.isOutage() && incoming.body == nil: // some ERPs answer a bad argument with 503 and JSON
		e.breaker.record(key, healthFailed)
	default:
		e.breaker.record(key, healthResponded)
	}
	return incoming, failure
}

func (e *ERP) newBreakerFailure() *Failure {
	return newThrottledFailure(Unavailable, "The ERP has stopped answering, so the proxy is letting it rest.", e.settings.BreakerPause)
}

func newThrottledFailure(kind FailureKind, message string, retryAfter time.Duration) *Failure {
	return &Failure{Kind: kind, Message: message, RetryAfter: retryAfter, Cause: errors.New(message), isThrottled: true}
}

// waitBeforeRetry waits before a read's next attempt, and reports whether there is to be one.
func (r *Execution) waitBeforeRetry(ctx context.Context, failure *Failure, attempts int, elapsed time.Duration) bool {
	settings := &r.erp.settings
	if !failure.isTransient || attempts >= settings.ReadAttempts {
		return false
	}
	step := initialBackoff << min(attempts-1, 4)
	wait := max(step, failure.RetryAfter) + rand.N(step) // so that calls that failed together do not return together
	deadline, hasDeadline := ctx.Deadline()
	if r.totalBackoff+wait > settings.MaxWait || elapsed+wait > settings.Timeout || hasDeadline && wait > time.Until(deadline) {
		return false
	}
	r.totalBackoff += wait
	return r.erp.sleep(ctx, wait)
}

// sleep reports whether the context has lasted.
func (e *ERP) sleep(ctx context.Context, duration time.Duration) bool {
	if duration > 0 && e.settings.Playback == nil {
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
