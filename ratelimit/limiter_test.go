package ratelimit

import (
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

func newReplica(t *testing.T, address, namespace string, log *zap.Logger) *Limiter {
	l, err := NewLimiter(address, namespace, log)
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func drainAll(replicas []*Limiter, buckets ...Bucket) int64 {
	var taken atomic.Int64
	var callers sync.WaitGroup
	for i := range 60 {
		callers.Go(func() {
			if _, wait := replicas[i%len(replicas)].Take(buckets...); wait == 0 {
				taken.Add(1)
			}
		})
	}
	callers.Wait()
	return taken.Load()
}

func TestReplicasShareEachBucketAllOrNone(t *testing.T) {
	url, log := testservers.StartValkey(t).URL, zap.NewNop()
	replicas := []*Limiter{newReplica(t, url, "ours", log), newReplica(t, url, "ours", log)}
	small, large := bucket("small", 0.001, 5), bucket("large", 0, 20)
	if taken := drainAll(replicas, large, small, small); taken != 5 {
		t.Errorf("%d of the small bucket", taken)
	}
	if empty, wait := replicas[0].Take(large, small); empty != small || wait < 900*time.Second || wait > 1000*time.Second {
		t.Errorf("wait %s for %v", wait, empty)
	}
	if taken := drainAll(replicas, large); taken != 15 {
		t.Errorf("%d were left in the large one", taken)
	}
	if taken := drainAll([]*Limiter{newReplica(t, url, "theirs", log)}, small); taken != 5 {
		t.Errorf("another installation got %d", taken)
	}

	quick := bucket("quick", 5, 2)
	drainAll(replicas, quick)
	_, wait := replicas[0].Take(quick)
	time.Sleep(wait)
	if _, again := replicas[1].Take(quick); wait > 0 && again > 0 {
		t.Errorf("after the wait of %s, wait %s more", wait, again)
	}
}

func TestReplicaLimitsByItselfWhileRedisIsUnavailable(t *testing.T) {
	server := testservers.StartValkey(t)
	core, logged := observer.New(zap.InfoLevel)
	replica := []*Limiter{newReplica(t, server.URL, "ours", zap.New(core))}
	for name, outage := range map[string][2]func(){
		"stopped": {server.Crash, func() { testenv.RequireNoError(t, server.Start()) }},
		"hanging": {func() { server.Signal(syscall.SIGSTOP) }, func() { server.Signal(syscall.SIGCONT) }},
	} {
		slow := bucket(name, 0.001, 10)
		replica[0].Take(slow)
		outage[0]()
		if taken := drainAll(replica, slow); taken != 9 || replica[0].Backend() != RedisUnavailable {
			t.Errorf("%s: %d were taken, %s", name, taken, replica[0].Backend())
		}
		outage[1]()
		testenv.WaitUntil(t, "it shares again", func() bool { return replica[0].Backend() == Shared && logged.Len()%2 == 0 })
		if reported := logged.TakeAll(); len(reported) != 2 {
			t.Errorf("%s: the log has %v", name, reported)
		}
	}
}

func TestTakeDrawsTheCostOfABucket(t *testing.T) {
	shared := newReplica(t, testservers.StartValkey(t).URL, "ours", zap.NewNop())
	for name, limiter := range map[string]*Limiter{"in memory": {}, "shared": shared} {
		for _, step := range []struct {
			owner   string
			cost    int
			allowed bool
		}{{"a", 70, true}, {"a", 31, false}, {"a", 30, true}, {"a", 0, false}, {"b", 500, true}, {"b", 1, false}} {
			_, wait := limiter.Take(Bucket{Owner: step.owner, Rate: Rate{PerSecond: 0.001, Burst: 100}, Cost: step.cost})
			if allowed := wait == 0; allowed != step.allowed {
				t.Errorf("%s: %+v: wait is %s", name, step, wait)
			}
		}
	}
}
