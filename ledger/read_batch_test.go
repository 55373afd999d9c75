package ledger

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestSharedReadIsNeverOlderThanItsRequest(t *testing.T) {
	r := newFixture(t, t.TempDir())
	var version, made atomic.Int64
	var requests sync.WaitGroup
	for range 64 {
		requests.Go(func() {
			for range 50 {
				changed := version.Add(1)
				observed, err := readShared(r.Ledger, readKey{}, func(*query) int64 {
					made.Add(1)
					defer time.Sleep(100 * time.Microsecond) // those who come now must not join
					return version.Load()
				})
				if err != nil || observed < changed {
					t.Errorf("saw version %d after %d was made: %v", observed, changed, err)
				}
			}
		})
	}
	requests.Wait()
	if made.Load() >= version.Load() {
		t.Error("no read was shared")
	}
}
