package snapshot

import (
	"sync"
	"sync/atomic"
)

// Cache holds a value that is derived from the latest Snapshot that it was asked for. The zero value is ready for use.
type Cache[T any] struct {
	entry atomic.Pointer[cacheEntry[T]]
}

type cacheEntry[T any] struct {
	snapshot *Snapshot
	getValue func() T
}

// Get returns build(s). Concurrent and later calls with the same s share one result.
func (c *Cache[T]) Get(s *Snapshot, build func(*Snapshot) T) T {
	for {
		entry := c.entry.Load()
		if entry != nil && entry.snapshot == s {
			return entry.getValue()
		}
		created := &cacheEntry[T]{snapshot: s, getValue: sync.OnceValue(func() T { return build(s) })}
		if c.entry.CompareAndSwap(entry, created) {
			return created.getValue()
		}
	}
}
