// Package fairshare divides a countable resource between owners, without blocking. One owner can use all of a pool's
// limit. Beyond the limit there is a reserve, of which an owner gets less the more it already holds.
package fairshare

import "sync"

// Pool is safe for concurrent use.
type Pool struct {
	limit, reserve int64

	mutex                   sync.Mutex
	sharedUsed, reserveUsed int64
	usedByOwner             map[string]int64
}

// NewPool returns an empty pool. The last lease to fit may exceed limit, so that a lease of any size can be granted.
func NewPool(limit, reserve int64) *Pool {
	return &Pool{limit: limit, reserve: reserve, usedByOwner: map[string]int64{}}
}

// Limit returns the limit, without the reserve.
func (p *Pool) Limit() int64 { return p.limit }

// Used returns the sum of all leases.
func (p *Pool) Used() int64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.sharedUsed + p.reserveUsed
}

// Lease is an amount that one owner holds. It is not safe for concurrent use.
type Lease struct {
	pool      *Pool
	owner     string
	size      int64
	inReserve bool
}

// NewLease returns a lease of size 0.
func (p *Pool) NewLease(owner string) Lease { return Lease{pool: p, owner: owner} }

// TryResize sets the lease's size, or returns false and leaves it unchanged. Shrinking always succeeds.
// The reserve is used only if the owner's total would not exceed the free part of the reserve.
func (l *Lease) TryResize(size int64) bool {
	if size == l.size {
		return true
	}
	p := l.pool
	p.mutex.Lock()
	defer p.mutex.Unlock()
	l.addUsage(-l.size)
	defer func() { l.addUsage(l.size) }()
	switch {
	case size < l.size:
	case p.sharedUsed < p.limit:
		l.inReserve = false
	case p.usedByOwner[l.owner]+size <= p.reserve-p.reserveUsed:
		l.inReserve = true
	default:
		return false
	}
	l.size = size
	return true
}

// Release sets the lease's size to 0.
func (l *Lease) Release() { l.TryResize(0) }

// addUsage requires pool.mutex.
func (l *Lease) addUsage(delta int64) {
	if delta == 0 {
		return
	}
	p := l.pool
	if l.inReserve {
		p.reserveUsed += delta
	} else {
		p.sharedUsed += delta
	}
	p.usedByOwner[l.owner] += delta
	if p.usedByOwner[l.owner] == 0 {
		delete(p.usedByOwner, l.owner)
	}
}
