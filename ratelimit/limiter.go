package ratelimit

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/zap"
)

const (
	// redisTimeout bounds what a server that hangs adds to a call. Later calls do not ask it.
	redisTimeout  = 500 * time.Millisecond
	probeInterval = time.Second
)

//go:embed take.lua
var takeScript string

// Backend says whose tokens a Limiter draws.
type Backend string

// The states of sharing.
const (
	Local            Backend = "alone"  // no Redis is configured
	Shared           Backend = "shared" // all replicas'
	RedisUnavailable Backend = "cut_off"
)

// Limiter draws on the buckets that replicas share in Valkey or Redis, and on its own while that is away.
// The zero value has only its own.
type Limiter struct {
	local              Buckets
	client             *redis.Client
	script             *redis.Script
	namespace          string
	log                *zap.Logger
	isRedisUnavailable atomic.Bool
	stop               context.CancelFunc
	probing            sync.WaitGroup
}

// CheckURL reports a fault in a Redis URL, without quoting it.
func CheckURL(address string) error {
	if _, err := redis.ParseURL(address); err != nil {
		return errors.New("redis must be a URL such as redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS, with special characters percent-encoded")
	}
	return nil
}

// NewLimiter shares its buckets with those that have the same address and namespace. It works while that address does not.
func NewLimiter(address, namespace string, log *zap.Logger) (*Limiter, error) {
	if address == "" {
		return &Limiter{}, nil
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, CheckURL(address)
	}
	logging.Disable() // it would print each failed attempt, and not as JSON
	// A retry could draw a second token.
	options.MaxRetries, options.DialerRetries, options.ContextTimeoutEnabled = -1, 1, true
	l := &Limiter{client: redis.NewClient(options), script: redis.NewScript(takeScript), namespace: namespace, log: log}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.probe()
	l.probing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(probeInterval):
				l.probe()
			}
		}
	})
	return l, nil
}

// probe draws a token, since a server that is full or read-only still answers a ping.
func (l *Limiter) probe() {
	if _, _, err := l.takeShared([]Bucket{{Kind: "probe", Rate: Rate{PerSecond: 1000, Burst: 1000}}}); err == nil && l.isRedisUnavailable.Swap(false) {
		l.log.Info("redis is back: rate limits are shared again")
	}
}

// Close ends the use of Redis.
func (l *Limiter) Close() error {
	if l.client == nil {
		return nil
	}
	l.stop()
	l.probing.Wait()
	return l.client.Close()
}

// Backend is for monitoring.
func (l *Limiter) Backend() Backend {
	switch {
	case l.client == nil:
		return Local
	case l.isRedisUnavailable.Load():
		return RedisUnavailable
	default:
		return Shared
	}
}

// Take draws its Cost from every bucket, or from none. If one is empty, it says which, and how long to wait.
func (l *Limiter) Take(buckets ...Bucket) (empty Bucket, wait time.Duration) {
	if l.Backend() == Shared {
		empty, wait, err := l.takeShared(buckets)
		if err == nil && wait == 0 {
			l.local.Take(time.Now(), buckets...) // so that an outage does not start with full buckets
		}
		if err == nil {
			return empty, wait
		}
	}
	return l.local.Take(time.Now(), buckets...)
}

func (l *Limiter) takeShared(buckets []Bucket) (empty Bucket, wait time.Duration, err error) {
	var distinct []Bucket
	var keys []string
	var rates []any
	for _, bucket := range buckets {
		// Owners are addresses and accounts, which Redis need not know.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %g %d", l.namespace, bucket.Kind, bucket.Owner, bucket.refill(), bucket.Burst))
		if key := "countersign:" + hex.EncodeToString(sum[:16]); !slices.Contains(keys, key) {
			distinct, keys, rates = append(distinct, bucket), append(keys, key), append(rates, bucket.refill(), bucket.Burst, bucket.tokenCount())
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	answer, err := l.script.Run(ctx, l.client, keys, rates...).Int64Slice()
	if err != nil {
		if !l.isRedisUnavailable.Swap(true) {
			l.log.Warn("redis is away: this replica applies the rate limits by itself", zap.Error(err))
		}
		return empty, 0, err
	}
	if len(answer) == 2 {
		empty, wait = distinct[answer[0]-1], time.Duration(answer[1])*time.Microsecond
	}
	return empty, wait, nil
}
