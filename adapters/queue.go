package adapters

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// maxHeadroom is the most slots that are kept free for callers with few requests in flight.
const maxHeadroom = 3

// queue bounds the requests that one ERP has in flight, and those that wait for it. Each caller waits in a lane of
// its own. Free slots are shared equally between organisations, and within each between its callers.
type queue struct {
	mutex                    sync.Mutex
	maxConcurrent, maxQueued int
	inFlight, queued         int
	memoryWaiters            int // requests in flight that the ERP has answered, and that wait for reply memory
	sequence                 uint64
	orgs                     map[string]*slotUsage
	callerQueues             map[callerKey]*callerQueue
	activeQueues             []*callerQueue // those in which a request waits
}

type slotUsage struct {
	inFlight     int
	lastSequence uint64
}

func (u *slotUsage) compare(other *slotUsage) int {
	return cmp.Or(u.inFlight-other.inFlight, cmp.Compare(u.lastSequence, other.lastSequence))
}

type callerQueue struct {
	slotUsage
	org     *slotUsage
	waiters []*waiter
}

type priority struct {
	committed    bool // never refused because the queue is full
	hasOverdraft bool // requests in flight may be waiting for its call's memory, so it must not wait for them
}

type waiter struct {
	priority
	admitted chan bool
}

func newQueue() *queue {
	return &queue{orgs: map[string]*slotUsage{}, callerQueues: map[callerKey]*callerQueue{}}
}

// setLimits lets the requests in flight end, also if they are more than the new limit.
func (q *queue) setLimits(maxConcurrent, maxQueued int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.maxConcurrent, q.maxQueued = maxConcurrent, maxQueued
	q.admitWaiters()
}

func (q *queue) addMemoryWaiters(delta int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.memoryWaiters += delta
	q.admitWaiters()
}

func (q *queue) getCallerQueue(key callerKey) *callerQueue {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	found := q.callerQueues[key]
	if found == nil {
		if q.orgs[key.org] == nil {
			q.orgs[key.org] = &slotUsage{}
		}
		found = &callerQueue{org: q.orgs[key.org]}
		q.callerQueues[key] = found
	}
	return found
}

// acquireSlot reports whether the request may go now, in which case it must leave afterwards.
func (q *queue) acquireSlot(ctx context.Context, l *callerQueue, timeout time.Duration, p priority) bool {
	w, entered := q.enqueue(l, p)
	if w == nil {
		return entered
	}
	select {
	case admitted := <-w.admitted:
		return admitted
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if i := slices.Index(l.waiters, w); i >= 0 {
		q.removeWaiter(l, i)
		return false
	}
	return <-w.admitted // it was decided meanwhile
}

// canStart reports whether a request of l may take a slot. A slot of the headroom goes only to a caller that holds
// fewer than are free. A request with the overdraft may also use the slot of one that waits for memory.
func (q *queue) canStart(l *callerQueue, p priority) bool {
	free := q.maxConcurrent - q.inFlight
	if p.hasOverdraft {
		return free+q.memoryWaiters > 0
	}
	headroom := min((q.maxConcurrent+1)/4, maxHeadroom)
	return free > min(l.inFlight, headroom)
}

func (q *queue) enqueue(l *callerQueue, p priority) (w *waiter, entered bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.canStart(l, p) {
		q.startRequest(l)
		return nil, true
	}
	if !p.committed && !p.hasOverdraft && q.queued >= q.maxQueued && !q.evictWaiter(l) {
		return nil, false
	}
	if len(l.waiters) == 0 {
		q.activeQueues = append(q.activeQueues, l)
	}
	w = &waiter{priority: p, admitted: make(chan bool, 1)}
	if p.hasOverdraft {
		l.waiters = slices.Insert(l.waiters, 0, w)
	} else {
		l.waiters = append(l.waiters, w)
	}
	q.queued++
	return w, false
}

// evictWaiter turns away the latest request of the longest lane, if that has more than its share.
func (q *queue) evictWaiter(incomingQueue *callerQueue) bool {
	longest := slices.MaxFunc(q.activeQueues, func(a, b *callerQueue) int { return len(a.waiters) - len(b.waiters) })
	if len(longest.waiters) <= len(incomingQueue.waiters)+1 {
		return false
	}
	for i, w := range slices.Backward(longest.waiters) {
		if !w.committed && !w.hasOverdraft {
			q.removeWaiter(longest, i).admitted <- false
			return true
		}
	}
	return false
}

func (q *queue) releaseSlot(l *callerQueue) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.inFlight--
	l.inFlight--
	l.org.inFlight--
	q.admitWaiters()
}

// admitWaiters gives each free slot to the organisation, and then the caller, with the fewest in flight, round-robin among equals.
func (q *queue) admitWaiters() {
	for {
		var next *callerQueue
		for _, l := range q.activeQueues {
			if q.canStart(l, l.waiters[0].priority) && (next == nil || cmp.Or(l.org.compare(next.org), l.compare(&next.slotUsage)) < 0) {
				next = l
			}
		}
		if next == nil {
			return
		}
		q.startRequest(next)
		q.removeWaiter(next, 0).admitted <- true
	}
}

func (q *queue) startRequest(l *callerQueue) {
	q.inFlight++
	l.inFlight++
	l.org.inFlight++
	q.sequence++
	l.lastSequence, l.org.lastSequence = q.sequence, q.sequence
}

func (q *queue) removeWaiter(l *callerQueue, i int) *waiter {
	w := l.waiters[i]
	q.queued--
	l.waiters = slices.Delete(l.waiters, i, i+1)
	if len(l.waiters) == 0 {
		q.activeQueues = slices.DeleteFunc(q.activeQueues, func(other *callerQueue) bool { return other == l })
	}
	return w
}
