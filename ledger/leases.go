package ledger

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"
)

// ErrLeaseHeld reports that another server is still at the work.
var ErrLeaseHeld = errors.New("another replica holds the lease")

// lease is a row of leases. The database's clock may step, so for a server's lease expires only tells one renewal from
// the next. Each process measures the term on its own monotonic clock, from when it first saw the row.
type lease struct {
	holder  string
	expires time.Time
}

// abandonedLeaseAge is how long after its term the row of a crashed holder is deleted.
const abandonedLeaseAge = 30 * 24 * time.Hour

// leaseObserver remembers when this process first saw each lease in its current state.
type leaseObserver struct {
	mutex        sync.Mutex
	observations map[string]leaseObservation // by name
}

type leaseObservation struct {
	lease lease
	since time.Time
}

// observe returns how long before now the named lease was first observed as current.
func (o *leaseObserver) observe(name string, current lease, now time.Time) time.Duration {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if existing, ok := o.observations[name]; ok && existing.lease == current {
		return now.Sub(existing.since)
	}
	if o.observations == nil {
		o.observations = map[string]leaseObservation{}
	}
	maps.DeleteFunc(o.observations, func(_ string, old leaseObservation) bool { return now.Sub(old.since) > maxObservationAge })
	o.observations[name] = leaseObservation{current, now}
	return 0
}

// isKnown reports whether current is the last observed state of the named lease.
func (o *leaseObserver) isKnown(name string, current lease) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.observations[name].lease == current
}

// maxObservationAge bounds the observations of leases that are used once. It is longer than any term.
const maxObservationAge = time.Hour

// commandPrefix marks a holder that is no server. Nothing shows whether it lives, so its lease runs its term.
const commandPrefix = "command "

func (l *Ledger) getLeaseHolderID() string {
	if l.replica.joined.Load() {
		return l.replica.id
	}
	return commandPrefix + l.replica.id
}

func (q *query) getLease(name string) (held lease) {
	q.row(`SELECT holder, expires_at FROM leases WHERE name = ?`, args(name), &held.holder, timeScanner{&held.expires})
	return held
}

// AcquireLease reports whether this server has a named piece of work to itself, for half the term or more.
// It takes over a lease that has run out or whose holder has died.
func (l *Ledger) AcquireLease(name string, ttl time.Duration) (acquired bool, err error) {
	var observed lease
	if err := l.read(func(q *query) { observed = q.getLease(name) }); err != nil {
		return false, err
	}
	observer, start := &l.replica.leases, l.monotonicNow()
	if observed.holder == l.getLeaseHolderID() {
		// An unknown row of this process is from a commit whose reply was lost, so its age is unknown too.
		if observer.isKnown(name, observed) && observer.observe(name, observed, start) < ttl/2 {
			return true, nil
		}
	} else if observed.holder != "" && observer.observe(name, observed, start) < ttl && l.isHolderAlive(observed) {
		return false, nil
	}
	var renewed lease
	err = l.write(func(tx *transaction) error {
		if held := tx.getLease(name); held != observed && held.holder != l.getLeaseHolderID() {
			return ErrLeaseHeld
		}
		renewed = lease{l.getLeaseHolderID(), time.UnixMicro(toMicros(tx.now.Add(ttl))).UTC()}
		tx.exec(`INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at`,
			name, renewed.holder, toMicros(renewed.expires))
		return nil
	})
	if err == nil {
		observer.observe(name, renewed, start)
	}
	if errors.Is(err, ErrLeaseHeld) {
		return false, nil
	}
	return err == nil, err
}

// isHolderAlive goes by the clock for a command, which has no heartbeat and may have crashed long ago.
func (l *Ledger) isHolderAlive(held lease) bool {
	if strings.HasPrefix(held.holder, commandPrefix) {
		return l.now().Before(held.expires)
	}
	return l.store.isReplicaAlive(held.holder)
}

// WithLease does work that ends within half the term while no other server does it. It waits for its turn, and gives up with ErrLeaseHeld.
// The caller keeps this process from doing the work twice at once.
func (l *Ledger) WithLease(ctx context.Context, name string, ttl time.Duration, fn func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for {
		if acquired, err := l.AcquireLease(name, ttl); err != nil {
			return err
		} else if acquired {
			break
		}
		select {
		case <-ctx.Done():
			return ErrLeaseHeld
		case <-time.After(50 * time.Millisecond):
		}
	}
	// If this fails, the lease runs out.
	defer func() {
		_ = l.write(func(tx *transaction) error {
			tx.exec(`DELETE FROM leases WHERE name = ? AND holder = ? OR expires_at < ?`, name, l.getLeaseHolderID(), toMicros(tx.now.Add(-abandonedLeaseAge)))
			return nil
		})
	}()
	return fn()
}
