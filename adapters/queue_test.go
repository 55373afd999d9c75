package adapters

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// Each letter is a request of that organisation, committed if it is a capital. They arrive in order, and take a second.
// The log has a letter for each that is served, and a dash before each that is turned away.
func TestTheQueueIsFair(t *testing.T) {
	for _, c := range []struct {
		concurrent, queued int
		timeout            time.Duration
		arrivals, expected string
	}{
		{1, 9, time.Minute, "aaaabbc", "a b c a b a a"},
		{2, 9, time.Minute, "aaaaabb", "a a b a b a a"},
		{1, 2, time.Minute, "aaaa", "a -a a a"},
		{1, 4, time.Minute, "aaaaabbb", "a -a -a -b b a b a"},
		{1, 2, time.Minute, "aAAAb", "a -b A A A"},
		{1, 9, 1500 * time.Millisecond, "aaa", "a a -a"},
	} {
		synctest.Test(t, func(t *testing.T) {
			q, events := newQueue(), make(chan string, len(c.arrivals))
			q.setLimits(c.concurrent, c.queued)
			for name := range strings.SplitSeq(c.arrivals, "") {
				go func() {
					l := q.getCallerQueue(callerKey{org: strings.ToLower(name)})
					if !q.acquireSlot(t.Context(), l, c.timeout, priority{committed: name < "a"}) {
						events <- "-" + name
						return
					}
					events <- name
					time.Sleep(time.Second)
					q.releaseSlot(l)
				}()
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Hour)
			var log []string
			for range c.arrivals {
				log = append(log, <-events)
			}
			if actual := strings.Join(log, " "); actual != c.expected {
				t.Errorf("%+v: got %s", c, actual)
			}
		})
	}
}

func TestQueueLeaksNoSlotsOrRequests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := newQueue()
		q.setLimits(2, 3)
		var running []*callerQueue
		waiting := map[*waiter]*callerQueue{}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				l := q.getCallerQueue(callerKey{org: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "org")})
				if w, entered := q.enqueue(l, priority{}); entered {
					running = append(running, l)
				} else if w != nil {
					waiting[w] = l
				}
			},
			"leave": func(*rapid.T) {
				if len(running) > 0 {
					q.releaseSlot(running[0])
					running = running[1:]
				}
			},
			"": func(t *rapid.T) {
				for _, l := range []*callerQueue{q.getCallerQueue(callerKey{org: "a"}), q.getCallerQueue(callerKey{org: "b"}), q.getCallerQueue(callerKey{org: "c"})} {
					for w, local := range waiting {
						if local == l && len(w.admitted) > 0 {
							delete(waiting, w)
							if <-w.admitted {
								running = append(running, l)
							}
						}
					}
				}
				if q.inFlight != len(running) || q.queued != len(waiting) || len(running) > 2 || len(waiting) > 3 || len(waiting) > 0 && len(running) < 2 {
					t.Fatalf("%d run and %d wait; the queue counts %d and %d", len(running), len(waiting), q.inFlight, q.queued)
				}
			},
		})
	})
}

func TestAcquiringAFreeSlotDoesNotAllocate(t *testing.T) {
	q := newQueue()
	q.setLimits(1, 1)
	if allocations := testing.AllocsPerRun(100, func() {
		l := q.getCallerQueue(callerKey{org: "a"})
		q.acquireSlot(t.Context(), l, time.Second, priority{})
		q.releaseSlot(l)
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
