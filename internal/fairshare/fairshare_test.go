package fairshare

import (
	"testing"

	"pgregory.net/rapid"
)

func TestPoolLeavesAShareForEachLaterOwner(t *testing.T) {
	pool := NewPool(1024, 256)
	for index, expected := range []int{1024, 128, 64, 32} {
		granted := 0
		for {
			lease := pool.NewLease(string(rune('a' + index)))
			if !lease.TryResize(1) {
				break
			}
			granted++
		}
		if granted != expected {
			t.Errorf("owner %d got %d leases, expected %d", index, granted, expected)
		}
	}
}

func TestPoolKeepsItsReserveBesideAnOversizedLease(t *testing.T) {
	pool := NewPool(32, 32)
	oversized, sameOwner, otherOwner := pool.NewLease("a"), pool.NewLease("a"), pool.NewLease("b")
	if !oversized.TryResize(400) || sameOwner.TryResize(1) || !otherOwner.TryResize(16) || otherOwner.TryResize(33) {
		t.Errorf("the sizes are %d, %d and %d, expected 400, 0 and 16", oversized.size, sameOwner.size, otherOwner.size)
	}
}

func TestPoolAccountsForEveryLease(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := NewPool(10, 5)
		leases := []Lease{pool.NewLease("a"), pool.NewLease("a"), pool.NewLease("b"), pool.NewLease("c")}
		t.Repeat(map[string]func(*rapid.T){"resize": func(t *rapid.T) {
			leases[rapid.IntRange(0, 3).Draw(t, "index")].TryResize(rapid.Int64Range(0, 12).Draw(t, "size"))
			var total int64
			for _, lease := range leases {
				total += lease.size
			}
			if pool.Used() != total || pool.reserveUsed > pool.reserve {
				t.Fatalf("the pool counts %d of %d, with %d in the reserve", pool.Used(), total, pool.reserveUsed)
			}
		}})
		for index := range leases {
			leases[index].Release()
		}
		if pool.Used() != 0 || len(pool.usedByOwner) != 0 {
			t.Fatalf("%d is still used, by %v", pool.Used(), pool.usedByOwner)
		}
	})
}
