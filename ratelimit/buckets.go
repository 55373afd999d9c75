// Package ratelimit holds the token buckets, and the windows of time that budgets count over.
package ratelimit

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Rate is how fast a bucket fills, and how much it holds.
type Rate struct {
	PerSecond float64 `yaml:"per_second"`
	Burst     int     `yaml:"burst"`
}

// refill is the rate as a bucket can use it.
func (r Rate) refill() float64 {
	if r.PerSecond <= 0 || math.IsNaN(r.PerSecond) {
		return 0
	}
	return r.PerSecond
}

// Bucket names a token bucket. The same name at another rate is another bucket.
type Bucket struct {
	Kind, Owner string
	Rate
	// Cost is the number of tokens that Take draws: at least 1, and at most Burst. It is not part of the bucket's name.
	Cost int
}

func (b Bucket) tokenCount() int { return max(1, min(b.Cost, b.Burst)) }

// Buckets are this process's token buckets. The zero value is ready.
type Buckets struct {
	mutex    sync.Mutex
	limiters map[Bucket]*rate.Limiter
	sweepAt  int
	latest   time.Time
}

// Take draws its Cost from every bucket, or from none. If one is empty, it says which, and how long to wait.
// Give it time.Now as it is: its monotonic reading is what keeps a clock that is set back from stopping the refill.
func (b *Buckets) Take(now time.Time, buckets ...Bucket) (empty Bucket, wait time.Duration) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.limiters) >= b.sweepAt {
		b.sweep(now)
	}
	// Calls read the clock in one order and arrive in another, and a limiter that is taken back in time refills twice.
	if now.Before(b.latest) {
		now = b.latest
	}
	b.latest = now
	drawn, tokenCounts := make([]*rate.Limiter, 0, 8), make([]int, 0, 8)
	for _, bucket := range buckets {
		limiter := b.limiter(bucket)
		if slices.Contains(drawn, limiter) {
			continue
		}
		drawn, tokenCounts = append(drawn, limiter), append(tokenCounts, bucket.tokenCount())
		if deficit := float64(bucket.tokenCount()) - limiter.TokensAt(now); deficit > 0 {
			const longest = 365 * 24 * 3600
			if needed := time.Duration(min(deficit/float64(limiter.Limit()), longest)*float64(time.Second)) + 1; needed > wait {
				empty, wait = bucket, needed
			}
		}
	}
	if wait == 0 {
		for i, limiter := range drawn {
			limiter.AllowN(now, tokenCounts[i])
		}
	}
	return empty, wait
}

func (b *Buckets) limiter(bucket Bucket) *rate.Limiter {
	bucket.PerSecond, bucket.Cost = bucket.refill(), 0
	limiter := b.limiters[bucket]
	if limiter == nil {
		limiter = rate.NewLimiter(rate.Limit(bucket.PerSecond), bucket.Burst)
		b.limiters[bucket] = limiter
	}
	return limiter
}

// sweep forgets full buckets, which are the same as new ones.
func (b *Buckets) sweep(now time.Time) {
	if b.limiters == nil {
		b.limiters = map[Bucket]*rate.Limiter{}
	}
	maps.DeleteFunc(b.limiters, func(bucket Bucket, limiter *rate.Limiter) bool { return limiter.TokensAt(now) >= float64(bucket.Burst) })
	b.sweepAt = 2*len(b.limiters) + 1024
}
