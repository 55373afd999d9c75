package pipeline

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// keyedMutex serializes this process's writes to each resource, in order of arrival. It only avoids
// conflict retries: Admit is what keeps two writes apart, across processes too. The zero value is ready for use.
type keyedMutex struct {
	mutex   sync.Mutex
	entries map[string]*lockEntry
}

type lockEntry struct {
	semaphore      chan struct{}
	referenceCount int
}

// resourceLock is one call's handle on a lockEntry. It must be released.
type resourceLock struct {
	owner  *keyedMutex
	key    string
	entry  *lockEntry
	isHeld bool
}

// newLock returns an unlocked handle for the resource of a write, or nil for a read.
func (m *keyedMutex) newLock(call *erpCall) *resourceLock {
	if !call.isWrite() {
		return nil
	}
	key := cmp.Or(string(call.claim.Resource), string(call.claim.Digest))
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.entries == nil {
		m.entries = map[string]*lockEntry{}
	}
	entry := m.entries[key]
	if entry == nil {
		entry = &lockEntry{semaphore: make(chan struct{}, 1)}
		m.entries[key] = entry
	}
	entry.referenceCount++
	return &resourceLock{owner: m, key: key, entry: entry}
}

// tryLock acquires the lock if it is free, and reports whether l holds it.
func (l *resourceLock) tryLock() bool {
	if !l.isHeld {
		select {
		case l.entry.semaphore <- struct{}{}:
			l.isHeld = true
		default:
		}
	}
	return l.isHeld
}

// wait blocks until l acquires the lock or, if it already holds it, for inFlightPollInterval. It returns false if ctx ends first.
func (l *resourceLock) wait(ctx context.Context) bool {
	semaphore := l.entry.semaphore
	var poll <-chan time.Time
	if l.isHeld {
		semaphore, poll = nil, time.After(inFlightPollInterval)
	}
	select {
	case semaphore <- struct{}{}:
		l.isHeld = true
	case <-poll:
	case <-ctx.Done():
		return false
	}
	return true
}

func (l *resourceLock) release() {
	if l.isHeld {
		<-l.entry.semaphore
	}
	l.owner.mutex.Lock()
	defer l.owner.mutex.Unlock()
	l.entry.referenceCount--
	if l.entry.referenceCount == 0 {
		delete(l.owner.entries, l.key)
	}
}
