// Ledger measures the audit commands and the cost of a write as the ledger grows, and fails if one misses its target.
// With -pages it measures the console's pages on the full ledger, and with -replay a policy's replay.
// It needs about 4 GB in the temporary directory. Memory is read from /proc, so only on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
)

const (
	minRecordsPerSecond = 50_000
	maxMemoryGrowth     = 1.2 // for ten times the records
	maxWriteCost        = 1.2
)

func main() {
	size := flag.Int("size", 1_000_000, "the records to verify and export, and the calls in the full ledger")
	writes := flag.Int("writes", 10_000, "the writes to time on each ledger")
	pages := flag.Bool("pages", false, "measure the console's pages instead")
	replay := flag.Bool("replay", false, "measure a policy's replay instead")
	keep := flag.String("keep", "", "with -pages, a `directory` in which to keep the full ledger for the next run")
	flag.Parse()
	if *size < 100 || *writes < rounds {
		log.Fatalf("-size must be at least 100, and -writes at least %d", rounds)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch {
	case *pages:
		err = runPages(ctx, *size, *keep)
	case *replay:
		err = runReplay(ctx, *size)
	default:
		err = run(ctx, *size, *writes)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, size, writes int) error {
	dir, err := os.MkdirTemp("", "countersign-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	commands, err := buildCommands(ctx, dir)
	if err != nil {
		return err
	}
	full, err := openLedgerFixture(ctx, filepath.Join(dir, "data"))
	if err != nil {
		return err
	}
	defer full.Close()

	var audits [2][]measurement
	for i, records := range []int{size / 10, size} {
		// A call makes two records.
		if err := full.fill(ctx, records/2); err != nil {
			return err
		}
		if audits[i], err = commands.measure(ctx, full); err != nil {
			return err
		}
	}
	if err := full.fill(ctx, size); err != nil {
		return err
	}
	var costs []cost
	for _, callers := range []int{1, 32} {
		c, err := compareWrites(ctx, full, filepath.Join(dir, fmt.Sprint("empty", callers)), callers, writes)
		if err != nil {
			return err
		}
		costs = append(costs, c)
	}
	fmt.Printf("%s/%s, %d CPUs, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	return errors.Join(reportAudits(audits[0], audits[1]), reportWrites(costs, size))
}

func reportAudits(small, large []measurement) (missed error) {
	fmt.Printf("| Command | Records | Records a second | Peak MB | Peak MB at %d |\n|---|---|---|---|---|\n", small[0].records)
	for i, m := range large {
		speed := float64(m.records) / m.took.Seconds()
		fmt.Printf("| `%s` | %d | %.0f | %.1f | %.1f |\n", m.name, m.records, speed, m.peakMB, small[i].peakMB)
		if speed < minRecordsPerSecond {
			missed = errors.Join(missed, fmt.Errorf("%s is under %d records a second", m.name, minRecordsPerSecond))
		}
		if m.peakMB > maxMemoryGrowth*small[i].peakMB {
			missed = errors.Join(missed, fmt.Errorf("the memory of %s grows with the log", m.name))
		}
	}
	return missed
}

func reportWrites(costs []cost, size int) (missed error) {
	fmt.Printf("\n| Callers | µs a write, empty | µs a write, %d calls | Ratio | Ratio of rounds: lowest, median, highest |\n|---|---|---|---|---|\n", size)
	for _, c := range costs {
		ratio := float64(c.full) / float64(c.empty)
		fmt.Printf("| %d | %d | %d | %.2f | %.2f, %.2f, %.2f |\n", c.callers, c.empty.Microseconds(), c.full.Microseconds(), ratio,
			c.ratios[0], c.ratios[rounds/2], c.ratios[rounds-1])
		if ratio > maxWriteCost {
			missed = errors.Join(missed, fmt.Errorf("with %d at once, a write on the full ledger costs over %.1f times one on the empty", c.callers, maxWriteCost))
		}
	}
	return missed
}
