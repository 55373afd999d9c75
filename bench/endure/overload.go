package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"text/tabwriter"
	"time"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

const (
	defaultCapacity = 1024
	maxMB           = 300
	quickMillis     = 1000 // the median time to busy
)

type load struct {
	name, pad   string
	connections int
	sheds       bool
}

// overload gives each load a fresh server with the default capacity, whose ERP is slow enough that requests pile up.
// The memory for large requests holds four of those with text, and one with objects.
func overload(ctx context.Context, r *rig.Fixture, length time.Duration) (missed error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Load\tConnections\tDone\tBusy\tDone, p50 ms\tBusy, p50 ms\tBusy, p99 ms\tPeak MB")
	for _, l := range []load{
		{"Within capacity", "none", 1000, false},
		{"Ten times", "none", 10 * defaultCapacity, true},
		{"1 MiB of text each", "text", 100, true},
		{"1 MiB of objects each", "objects", 100, true},
	} {
		log.Print(l.name)
		actual, err := l.run(ctx, r, length)
		if err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", l.name, l.connections, actual.Done, actual.Busy, actual.DoneMedian, actual.BusyMedian, actual.BusyWorst, actual.PeakMB)
		missed = errors.Join(missed, l.check(actual))
	}
	return errors.Join(table.Flush(), missed)
}

func (l load) run(ctx context.Context, r *rig.Fixture, length time.Duration) (actual loadResult, err error) {
	s, err := newTestServer(ctx, r)
	if err != nil {
		return actual, err
	}
	defer s.Stop()
	if actual, err = s.generateLoad(ctx, l.connections, length, "-pad", l.pad); err != nil {
		return actual, err
	}
	after, err := s.generateLoad(ctx, 1, time.Second, "-pad", l.pad)
	if err == nil && after.Busy > 0 {
		err = errors.New("MISSED: the server is still busy once the load has ended")
	}
	return actual, err
}

func (l load) check(actual loadResult) (missed error) {
	expected := func(condition bool, label string) {
		if !condition {
			missed = errors.Join(missed, fmt.Errorf("MISSED: %s: %s", l.name, label))
		}
	}
	expected(actual.Done > 0, "some calls are done")
	expected(l.sheds || actual.Busy == 0, "none is busy")
	expected(!l.sheds || actual.Busy > 0, "some are busy")
	expected(actual.BusyMedian < quickMillis, "busy comes within a second")
	expected(actual.PeakMB > 0 && actual.PeakMB < maxMB, fmt.Sprintf("the peak is under %d MB", maxMB))
	return missed
}
