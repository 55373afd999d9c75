package membudget

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	mebibyte = 1 << 20
	limit    = 64 * mebibyte
)

func TestGrowingLeasesStayWithinTheBoundAndNeverDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const finalSize = 128 * mebibyte
		budget := New(limit)
		var tasks sync.WaitGroup
		for range 16 {
			tasks.Go(func() {
				lease := budget.NewLease("a")
				defer lease.Release()
				for size := int64(1024); size <= finalSize; size *= 2 {
					if err := lease.Resize(t.Context(), size); err != nil {
						t.Error(err)
					}
					if used := budget.Used(); used > limit*3/2+finalSize {
						t.Errorf("%d MiB are in use", used/mebibyte)
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		tasks.Wait()
		if budget.Used() != 0 {
			t.Errorf("%d bytes are still in use", budget.Used())
		}
	})
}

func TestSmallLeasesPassWhileLargeOnesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(limit)
		budget.NewLease("a").ForceResize(limit)
		budget.NewLease("a").ForceResize(limit)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var tasks sync.WaitGroup
		for range 16 {
			lease := budget.NewLease("a")
			if !lease.TryResize(limit / 16) {
				t.Fatal("a small lease was refused")
			}
			tasks.Go(func() {
				if err := lease.Resize(ctx, limit/8); !errors.Is(err, context.DeadlineExceeded) || lease.Size() != limit/16 {
					t.Errorf("a large lease got error %v and size %d", err, lease.Size())
				}
			})
			synctest.Wait()
		}
		tasks.Wait()
	})
}

func TestWaitersAreServedRoundRobinByOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, served := New(limit), make(chan string, 7)
		for owner := range strings.SplitSeq("aaaabbc", "") {
			go func() {
				lease := budget.NewLease(owner)
				defer lease.Release()
				_ = lease.Resize(t.Context(), 2*limit)
				time.Sleep(time.Second)
				served <- owner
			}()
			synctest.Wait()
		}
		var order strings.Builder
		for range cap(served) {
			order.WriteString(<-served)
		}
		if order.String() != "aabcaba" {
			t.Errorf("the order is %s, expected aabcaba", order.String())
		}
	})
}

func TestShrinkingFreesTheOverdraft(t *testing.T) {
	budget := New(limit)
	first, second := budget.NewLease("a"), budget.NewLease("b")
	if !first.TryResize(2*limit) || !first.HasOverdraft() || second.TryResize(2*limit) {
		t.Fatal("expected only the first lease to get the overdraft")
	}
	if !first.TryResize(limit) || first.HasOverdraft() || !second.TryResize(2*limit) {
		t.Error("expected the overdraft to pass to the second lease")
	}
}
