package ratelimit

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var start = time.Date(2030, time.March, 15, 12, 0, 0, 0, time.UTC)

func bucket(owner string, perSecond float64, burst int) Bucket {
	return Bucket{Kind: "caller", Owner: owner, Rate: Rate{perSecond, burst}}
}

// drain counts the calls that get through at one moment, up to 1,000.
func drain(b *Buckets, now time.Time, buckets ...Bucket) (taken int) {
	for ; taken < 1000; taken++ {
		if _, wait := b.Take(now, buckets...); wait != 0 {
			break
		}
	}
	return taken
}

func TestWaitIsLongEnoughAndNoLonger(t *testing.T) {
	for _, perSecond := range []float64{0.001, 0.3, 1, 7, 1000} {
		var b Buckets
		ann := bucket("ann", perSecond, 3)
		if taken := drain(&b, start, ann); taken != 3 {
			t.Fatalf("a burst of 3 gave %d", taken)
		}
		empty, wait := b.Take(start, ann)
		if empty != ann || drain(&b, start.Add(wait-time.Microsecond), ann) != 0 || drain(&b, start.Add(wait), ann) != 1 {
			t.Errorf("at %v a second, %+v has no token after exactly %s", perSecond, empty, wait)
		}
	}
}

func TestRefusalTakesFromNoBucketAndNamesTheSlowest(t *testing.T) {
	var b Buckets
	wide, quick, slow := bucket("wide", 1, 10), bucket("quick", 10, 1), bucket("slow", 0.1, 1)
	drain(&b, start, quick, slow)
	if empty, _ := b.Take(start, wide, quick, slow); empty != slow {
		t.Errorf("it names %+v", empty)
	}
	if taken := drain(&b, start, wide); taken != 10 {
		t.Errorf("the wide bucket has %d left", taken)
	}
}

func TestBucketNamedTwiceGivesOneToken(t *testing.T) {
	var b Buckets
	if taken := drain(&b, start, bucket("ann", 1, 10), bucket("ann", 1, 10)); taken != 10 {
		t.Errorf("a burst of 10 gave %d", taken)
	}
}

func TestRateThatMakesNoSenseNeverRefills(t *testing.T) {
	for _, perSecond := range []float64{0, -1, math.NaN()} {
		var b Buckets
		if taken := drain(&b, start, bucket("ann", perSecond, 2)) + drain(&b, start.Add(time.Hour), bucket("ann", perSecond, 2)); taken != 2 {
			t.Errorf("at %v a second, a burst of 2 gave %d", perSecond, taken)
		}
	}
	if taken := drain(&Buckets{}, start, bucket("ann", 5, 0)); taken != 0 {
		t.Errorf("a burst of 0 gave %d", taken)
	}
}

// Concurrent calls read the clock in one order and reach the bucket in another.
func TestTimesOutOfOrderMintNoTokens(t *testing.T) {
	var b Buckets
	var taken atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 200 {
				if _, wait := b.Take(start.Add(time.Duration(i%2)*100*time.Millisecond), bucket("ann", 100, 50)); wait == 0 {
					taken.Add(1)
				}
			}
		})
	}
	callers.Wait()
	if taken.Load() < 50 || taken.Load() > 60 {
		t.Errorf("a burst of 50 and a tenth of a second at 100 gave %d", taken.Load())
	}
}

func TestOnlyFullBucketsAreForgotten(t *testing.T) {
	var b Buckets
	slow, now := bucket("slow", 0.00001, 1), start
	drain(&b, now, slow)
	for i := range 20_000 {
		now = now.Add(10 * time.Millisecond)
		b.Take(now, bucket(strconv.Itoa(i), 1, 1))
	}
	if len(b.limiters) > 2000 || drain(&b, now, slow) != 0 {
		t.Errorf("%d buckets are kept, or the slow one was refilled", len(b.limiters))
	}
}
