package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

const (
	soakSamples = 120
	mb          = 1 << 20
)

// metricSeries is a figure that must stay flat: within a tenth of what it was, and its own noise.
type metricSeries struct {
	name, metric string
	unit, noise  float64
	samples      []float64
}

// quarter is the median of one. The first is left to warming up.
func (l *metricSeries) quarter(n int) float64 {
	part := slices.Sorted(slices.Values(l.samples[n*len(l.samples)/4 : (n+1)*len(l.samples)/4]))
	return part[len(part)/2] / l.unit
}

func (l *metricSeries) maxAllowed() float64 { return l.quarter(1)*1.1 + l.noise }

func (l *metricSeries) check() error {
	if l.quarter(3) > l.maxAllowed() {
		return fmt.Errorf("MISSED: %s rose from %.0f to %.0f", l.name, l.quarter(1), l.quarter(3))
	}
	return nil
}

// soak runs reads, writes and lists at a steady pace, which also bounds the ledger's size.
func soak(ctx context.Context, r *rig.Fixture, length time.Duration) error {
	s, err := newTestServer(ctx, r)
	if err != nil {
		return err
	}
	defer s.Stop()
	levels := []*metricSeries{
		{name: "Resident MB", metric: "process_resident_memory_bytes", unit: mb, noise: 4},
		{name: "Heap goal MB", metric: "go_memstats_next_gc_bytes", unit: mb, noise: 2}, // twice what is live
		{name: "Goroutines", metric: "go_goroutines", unit: 1, noise: 32},
		{name: "Open files", metric: "process_open_fds", unit: 1, noise: 16},
	}
	var result loadResult
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		result, err = s.generateLoad(ctx, 32, length, "-work", "read,write,read,list", "-pause", "10ms")
		return err
	})
	both.Go(func() error { return s.sample(ctx, levels, length) })
	if err := both.Wait(); err != nil {
		return err
	}

	fmt.Printf("%d requests in %s on 32 connections, %.0f a second; %d were busy. Medians of each quarter:\n\n",
		result.Done, length, float64(result.Done)/length.Seconds(), result.Busy)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tFirst\tSecond\tThird\tLast\tMost allowed")
	for _, l := range levels {
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\n", l.name, l.quarter(0), l.quarter(1), l.quarter(2), l.quarter(3), l.maxAllowed())
		err = errors.Join(err, l.check())
	}
	if result.Busy > 0 {
		err = errors.Join(err, errors.New("MISSED: some requests were busy"))
	}
	return errors.Join(table.Flush(), err)
}

func (s *testServer) sample(ctx context.Context, levels []*metricSeries, length time.Duration) error {
	var names []string
	for _, l := range levels {
		names = append(names, l.metric)
	}
	for ticks := time.Tick(length / soakSamples); len(levels[0].samples) < soakSamples; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
		values, err := s.scrape(names...)
		if err != nil {
			return err
		}
		for i, l := range levels {
			l.samples = append(l.samples, values[i])
		}
	}
	return nil
}
