// Package membudget bounds the memory of tasks that learn their size only as they run.
//
// Tasks that each hold part of a budget and wait for more would deadlock. So one lease at a time may hold the overdraft,
// with which it grows without waiting. Small leases have a pool of their own, so large ones do not delay them.
// The total is at most 1.5 times the limit, plus the overdraft, plus what ForceResize adds.
package membudget

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// untrackedBytes is the size up to which a lease is not counted, and takes no lock.
const untrackedBytes = 128 << 10

// pool identifies what a lease is counted against.
type pool int

const (
	untracked pool = iota
	smallPool
	largePool
	overdraft
	poolCount
)

// Budget is safe for concurrent use.
type Budget struct {
	limit int64

	mutex     sync.Mutex
	used      [poolCount]int64
	waiters   []*waiter
	sequence  uint64
	lastGrant map[string]uint64 // by owner, while there are waiters
}

type waiter struct {
	lease   *Lease
	size    int64
	granted chan struct{}
}

// New returns a budget of limit bytes for large leases. Leases of up to limit/16 have a further limit/2.
func New(limit int64) *Budget { return &Budget{limit: limit, lastGrant: map[string]uint64{}} }

// Limit returns the limit that New was given.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the sum of the counted leases.
func (b *Budget) Used() int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.used[smallPool] + b.used[largePool] + b.used[overdraft]
}

func (b *Budget) isSmall(size int64) bool { return size <= b.limit/16 }

// Lease is the memory of one task. It is not safe for concurrent use.
type Lease struct {
	budget *Budget
	owner  string
	size   int64
	pool   pool
	ticket uint64 // orders the leases of one owner by when they were first counted
}

// NewLease returns a lease of size 0. Waiting leases are served round-robin by owner.
func (b *Budget) NewLease(owner string) *Lease { return &Lease{budget: b, owner: owner} }

// Budget returns the budget that the lease belongs to.
func (l *Lease) Budget() *Budget { return l.budget }

// Size returns the lease's size in bytes.
func (l *Lease) Size() int64 { return l.size }

// HasOverdraft reports whether other leases may be waiting for this one. Its task must not wait for theirs.
func (l *Lease) HasOverdraft() bool { return l.pool == overdraft }

// TryResize sets the lease's size, or returns false and leaves it unchanged. Shrinking always succeeds.
func (l *Lease) TryResize(size int64) bool { return l.resizeNow(size, size <= l.size) }

// ForceResize sets the lease's size even if that exceeds the budget.
func (l *Lease) ForceResize(size int64) { l.resizeNow(size, true) }

// Release sets the lease's size to 0.
func (l *Lease) Release() { l.ForceResize(0) }

func (l *Lease) resizeNow(size int64, force bool) bool {
	if l.pool == untracked && size <= untrackedBytes {
		l.size = size
		return true
	}
	b := l.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.tryGrant(l, size) {
		if !force {
			return false
		}
		b.assign(l, largePool, size)
	}
	b.grantWaiters()
	return true
}

// Resize waits until the lease has the given size. If ctx ends first, it returns ctx.Err() and leaves the size unchanged.
func (l *Lease) Resize(ctx context.Context, size int64) error {
	if l.TryResize(size) {
		return nil
	}
	b, w := l.budget, &waiter{lease: l, size: size, granted: make(chan struct{})}
	b.mutex.Lock()
	if l.pool == smallPool && !b.isSmall(size) {
		b.assign(l, largePool, l.size) // large leases must not fill the small pool while they wait
	}
	b.waiters = append(b.waiters, w)
	b.grantWaiters()
	b.mutex.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	index := slices.Index(b.waiters, w)
	if index < 0 {
		return nil // granted meanwhile
	}
	b.waiters = slices.Delete(b.waiters, index, index+1)
	return ctx.Err()
}

// tryGrant moves l to the first pool that has space for size. It requires b.mutex, as do the functions below.
func (b *Budget) tryGrant(l *Lease, size int64) bool {
	if l.ticket == 0 {
		b.sequence++
		l.ticket = b.sequence
	}
	usedByOthers := b.used
	usedByOthers[l.pool] -= l.size
	switch {
	case size <= untrackedBytes:
		b.assign(l, untracked, size)
	case b.isSmall(size) && usedByOthers[smallPool]+size <= b.limit/2:
		b.assign(l, smallPool, size)
	case usedByOthers[largePool]+size <= b.limit:
		b.assign(l, largePool, size)
	case usedByOthers[overdraft] == 0:
		b.assign(l, overdraft, size)
	default:
		return false
	}
	return true
}

func (b *Budget) assign(l *Lease, target pool, size int64) {
	if l.pool != untracked {
		b.used[l.pool] -= l.size
	}
	if target != untracked {
		b.used[target] += size
	}
	l.pool, l.size = target, size
}

func (b *Budget) grantWaiters() {
	for b.grantNextWaiter() {
	}
	if len(b.waiters) == 0 {
		clear(b.lastGrant)
	}
}

// grantNextWaiter serves the first waiter that fits, starting with the owner that was served least recently.
func (b *Budget) grantNextWaiter() bool {
	slices.SortFunc(b.waiters, func(x, y *waiter) int {
		return cmp.Or(cmp.Compare(b.lastGrant[x.lease.owner], b.lastGrant[y.lease.owner]), cmp.Compare(x.lease.ticket, y.lease.ticket))
	})
	for index, w := range b.waiters {
		if b.tryGrant(w.lease, w.size) {
			b.sequence++
			b.lastGrant[w.lease.owner] = b.sequence
			b.waiters = slices.Delete(b.waiters, index, index+1)
			close(w.granted)
			return true
		}
	}
	return false
}
