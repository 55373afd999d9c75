package ledger

import (
	"sync"
)

// sharedReads lets requests that arrive together share one visit to the store, as they share commits.
// It keeps nothing: a request joins only a visit that has not begun, and so sees every change made before it arrived.
type sharedReads struct {
	mutex   sync.Mutex
	waiting *readBatch
}

type readBatch struct {
	reads map[readKey]*sharedRead
	done  chan struct{}
	err   error
}

type readKey struct{ kind, of string }

type sharedRead struct {
	run   func(*query) any
	value any
}

// readShared makes a frequent look-up, which may be foreseen. All who give the same key get the same value, and must not change it.
func readShared[T any](l *Ledger, key readKey, read func(*query) T) (T, error) {
	s := &l.shared
	s.mutex.Lock()
	batch, isLeader := s.waiting, s.waiting == nil
	if isLeader {
		batch = &readBatch{reads: map[readKey]*sharedRead{}, done: make(chan struct{}), err: errClosed}
		s.waiting = batch
	}
	acquired := batch.reads[key]
	if acquired == nil {
		acquired = &sharedRead{run: func(q *query) any { return read(q) }}
		batch.reads[key] = acquired
	}
	s.mutex.Unlock()
	if isLeader {
		l.runReadBatch(batch)
	}
	<-batch.done
	value, _ := acquired.value.(T)
	return value, batch.err
}

func (l *Ledger) runReadBatch(batch *readBatch) {
	defer close(batch.done)
	yieldForGroupCommit()
	l.shared.mutex.Lock()
	l.shared.waiting = nil
	l.shared.mutex.Unlock()
	items := func(q *query) {
		for _, read := range batch.reads {
			read.value = read.run(q)
		}
	}
	if l.store.check() != nil { // for StillWritable
		l.broken.Store(true)
	}
	batch.err = l.read(func(q *query) {
		q.prefetchReads(items)
		items(q)
	})
}
