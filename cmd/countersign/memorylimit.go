package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// minMemoryLimit keeps the process under 400 MB of resident memory with the default capacity.
	minMemoryLimit      = 300 << 20
	memoryLimitInterval = 250 * time.Millisecond
)

// isCollectorTuned reports whether the operator has configured the garbage collector.
func isCollectorTuned() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// maintainMemoryLimit sets the runtime's soft memory limit until ctx is done. Without one, the garbage of large ERP
// replies doubles the heap. The limit stays a quarter above the live heap, so that the collector does not run
// continuously on a server that needs more.
func maintainMemoryLimit(ctx context.Context) {
	if isCollectorTuned() {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var current int64
	for ticks := time.Tick(memoryLimitInterval); ; {
		metrics.Read(samples)
		liveBytes := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
		if limit := max(minMemoryLimit, liveBytes*5/4); limit != current {
			debug.SetMemoryLimit(limit) // stops the world briefly
			current = limit
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
