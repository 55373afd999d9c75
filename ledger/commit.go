package ledger

import (
	"errors"
	"fmt"
	"runtime"
	"time"
)

const maxBatch = 256

var (
	errClosed = errors.New("the ledger is closed")
	// errBadValue is a store's refusal of one statement's values. Nothing was committed.
	errBadValue = errors.New("the database cannot hold a value")
)

// An operation that returns an error must have changed nothing, since it shares its transaction with others.
// It may be applied again, if that transaction was rolled back.
type operation struct {
	reads  func(*query) // nil unless it is a call's, which changes nobody's rights and may not use the disk's reserve
	apply  func(*transaction) error
	result error
	done   chan error
}

// transaction is the batch that is being written. No other process writes meanwhile.
type transaction struct {
	query
	now          time.Time
	lastSeq      int64 // of the audit log; 0 until it is read
	budgetTotals map[account]*budgetTotals

	// These hold as long as only calls' operations have followed.
	authStates         map[[2]string]authState // by connection and organisation
	noPendingApprovals map[string]bool         // the callers who have no request for approval pending
}

// write runs an operation and waits until it is on disk. If the commit fails, it may still have gone through.
func (l *Ledger) write(apply func(*transaction) error) error { return l.writeWithPrefetch(nil, apply) }

// writeWithPrefetch is write for a frequent operation, whose reads are foreseen along with those of others.
func (l *Ledger) writeWithPrefetch(reads func(*query), apply func(*transaction) error) error {
	op := &operation{reads: reads, apply: apply, done: make(chan error, 1)}
	l.closing.RLock()
	if l.closed {
		l.closing.RUnlock()
		return errClosed
	}
	l.queue <- op
	l.closing.RUnlock()
	return <-op.done
}

// commitQueued commits whatever queued during the last sync, so that concurrent calls share one.
func (l *Ledger) commitQueued() {
	defer close(l.drained)
	for first := range l.queue {
		yieldForGroupCommit()
		batch, err := l.commit([]*operation{first}, l.queue)
		if err != nil && l.reserve != nil && isDiskFull(err) {
			l.retryWithReserve(batch, err)
			continue
		}
		if !errors.Is(err, errBadValue) || len(batch) == 1 {
			l.completeBatch(batch, err)
			continue
		}
		for _, op := range batch { // so that only the one with that value fails
			l.completeBatch(l.commit([]*operation{op}, nil))
		}
	}
}

// yieldForGroupCommit gives way to the calls that are ready to run, which may be about to join a batch. It waits for nobody else.
func yieldForGroupCommit() {
	for range 3 {
		runtime.Gosched()
	}
}

// commit applies a batch in waves: each is what came from more during the one before.
func (l *Ledger) commit(batch []*operation, more <-chan *operation) ([]*operation, error) {
	tx := &transaction{budgetTotals: map[account]*budgetTotals{}, authStates: map[[2]string]authState{}, noPendingApprovals: map[string]bool{}}
	tx.session, tx.err = l.store.begin()
	for applied := 0; ; applied = len(batch) {
		for len(batch) < maxBatch && len(more) > 0 {
			batch = append(batch, <-more)
		}
		if applied == len(batch) || tx.err != nil {
			tx.storeBudgetTotals()
			return batch, tx.end(tx.err)
		}
		l.applySubBatch(tx, batch[applied:])
	}
}

func (l *Ledger) applySubBatch(tx *transaction, subBatch []*operation) {
	tx.prefetchReads(func(q *query) {
		if tx.lastSeq == 0 {
			q.getLogSize()
		}
		for _, op := range subBatch {
			if op.reads != nil {
				op.reads(q)
			}
		}
	})
	tx.now = l.now()
	for i := 0; i < len(subBatch) && tx.err == nil; i++ {
		if subBatch[i].reads == nil {
			tx.storeBudgetTotals()
			clear(tx.authStates)
			clear(tx.noPendingApprovals)
		}
		subBatch[i].result = subBatch[i].apply(tx)
	}
}

func (l *Ledger) completeBatch(batch []*operation, err error) {
	if err != nil && !errors.Is(err, errBadValue) {
		l.broken.Store(true)
	}
	for _, op := range batch {
		if err != nil {
			op.result = fmt.Errorf("writing the ledger: %w", err)
		}
		op.done <- op.result
	}
}
