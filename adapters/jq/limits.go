package jq

import (
	"context"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/itchyny/gojq"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

const (
	// TimeLimit bounds one evaluation.
	TimeLimit = 2 * time.Second
	// MemoryLimit bounds how far the heap may grow during one evaluation.
	MemoryLimit = 512 << 20

	maxIndex            = 1_000_000
	memoryCheckInterval = 10 * time.Millisecond
)

var (
	errTimeLimit   = fmt.Errorf("ran for more than %s", TimeLimit)
	errMemoryLimit = fmt.Errorf("took more than %d MiB of memory", MemoryLimit>>20)
)

// boundAssignment checks the paths first. Setting an index fills the array up to it in one step, which no watch can stop.
func boundAssignment(query *gojq.Query) {
	paths := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeArray, Array: &gojq.Array{Query: newCallQuery("path", query.Left)}}}
	query.Left, query.Op, query.Right = newCallQuery("_settable", paths), gojq.OpPipe, &gojq.Query{Left: query.Left, Op: query.Op, Right: query.Right}
}

func checkAssignmentPath(input any, args []any) (_ any, err error) {
	jsonvalue.Walk(args[0], func(_ []string, key any) {
		if isNumber(key) && gojq.Compare(key, maxIndex) > 0 {
			err = fmt.Errorf("cannot set an index above %d", maxIndex)
		}
	})
	return input, err
}

// withResourceLimits ends the context at either limit. Most evaluations are over before anything is measured.
func withResourceLimits(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(memoryCheckInterval, func() { cancel(monitorLimits(ctx)) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// monitorLimits measures the whole process, since Go cannot tell whose memory is whose.
func monitorLimits(ctx context.Context) error {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	minimum, deadline := heap[0].Value.Uint64(), time.After(TimeLimit-memoryCheckInterval)
	for ticks := time.Tick(memoryCheckInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-deadline:
			return errTimeLimit
		case <-ticks:
		}
		metrics.Read(heap)
		used := heap[0].Value.Uint64()
		minimum = min(minimum, used)
		if used-minimum > MemoryLimit {
			return errMemoryLimit
		}
	}
}
