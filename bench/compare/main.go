// Command compare measures Countersign against Google's MCP Toolbox, both in front of mcpload's backend.
// Countersign runs example/ with authentication, policy, masks, budgets and audit; Toolbox runs with none.
//
//	go run ./bench/compare [-runs 5] [-calls 20000] [-work read,write]
//
// With -tokens, it measures people's tokens against keys instead, side by side, with that many connections stored.
//
//	go run ./bench/compare -tokens 100000 [-runs 5] [-calls 20000] [-work read,write]
//
// With -stores, it measures one replica on a private PostgreSQL against one on SQLite.
//
//	go run ./bench/compare -stores [-runs 5] [-calls 20000] [-work read,write]
//
// With -earlier, it measures writes on a ledger of that many calls against writes on a new one.
//
//	go run ./bench/compare -earlier 1000000 [-runs 5] [-calls 20000]
//
// With -wide, it runs once each of the cases in cases.go: long lists, large replies, many connections, floods.
//
//	go run ./bench/compare -wide all
//
// It needs npm for Toolbox, and Linux for the CPU and memory figures. The ledger goes under $TMPDIR,
// which must be on a real disk, or its syncs cost nothing.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

type bench struct {
	rig.Fixture
	toolbox string
}

type options struct {
	runs, calls, connections int
	tokens, earlier          int
	stores                   bool
	works                    []string
	wide                     string
}

func main() {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the OAuth library talks there
	log.SetOutput(os.Stderr)
	log.SetFlags(0)
	var o options
	flag.IntVar(&o.runs, "runs", 5, "runs of each server for each work")
	flag.IntVar(&o.calls, "calls", 20000, "measured calls in a run; a tenth as many more are made on 1 connection")
	flag.IntVar(&o.connections, "connections", 32, "connections in a run")
	flag.IntVar(&o.tokens, "tokens", 0, "store this many OAuth connections, and measure their tokens against keys")
	flag.IntVar(&o.earlier, "earlier", 0, "make this many writes, and measure further ones against those on a new ledger")
	flag.BoolVar(&o.stores, "stores", false, "measure PostgreSQL against SQLite")
	flag.StringVar(&o.wide, "wide", "", "run the other cases: all, or those whose name has this text")
	works := flag.String("work", "read,write", "what to measure: read, write or list, separated by commas")
	flag.Parse()
	o.works = strings.Split(*works, ",")
	if err := compare(o); err != nil {
		log.Fatal(err)
	}
}

func (o options) check() error {
	if min(o.runs, o.calls, o.connections) < 1 {
		return errors.New("-runs, -calls and -connections must be 1 or more")
	}
	if o.tokens != 0 && o.tokens < o.connections {
		return errors.New("-tokens must be at least -connections")
	}
	for _, work := range o.works {
		if work != "read" && work != "write" && work != "list" {
			return fmt.Errorf("unknown -work %q; use read, write or list", work)
		}
	}
	return nil
}

func compare(o options) error {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "countersign-compare-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	built, err := rig.Build(ctx, dir)
	if err != nil {
		return err
	}
	r := &bench{Fixture: *built}
	backend, err := r.StartBackend(ctx)
	if err != nil {
		return err
	}
	defer backend.Stop()
	if o.stores {
		return r.compareStores(ctx, o)
	}
	if o.earlier > 0 {
		return r.compareGrowth(ctx, o)
	}
	if o.tokens > 0 {
		return r.compareCredentials(ctx, o)
	}
	if r.toolbox, err = installToolbox(ctx); err != nil {
		return err
	}

	if o.wide != "" {
		return r.runScaleCases(ctx, o.wide)
	}
	var results []result
	for _, work := range o.works {
		pair := result{work: work}
		// The machine's speed drifts, so the servers take turns.
		for run := 1; run <= o.runs; run++ {
			toolbox, err := r.measure(ctx, o, work, r.startToolbox)
			if err != nil {
				return fmt.Errorf("measuring Toolbox: %w", err)
			}
			countersign, err := r.measure(ctx, o, work, r.StartCountersign)
			if err != nil {
				return fmt.Errorf("measuring Countersign: %w", err)
			}
			log.Printf("%s %d/%d: Toolbox %.0f/s, Countersign %.0f/s", work, run, o.runs, toolbox.Rate, countersign.Rate)
			pair.toolbox, pair.countersign = append(pair.toolbox, toolbox), append(pair.countersign, countersign)
		}
		results = append(results, pair)
	}
	return report(os.Stdout, o, results)
}
