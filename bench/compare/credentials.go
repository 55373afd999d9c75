package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

// compareCredentials loads two servers on copies of one ledger, one with keys and one with people's tokens.
// Each HTTP connection has its own credential.
func (r *bench) compareCredentials(ctx context.Context, o options) error {
	address, err := rig.FreeAddress()
	if err != nil {
		return err
	}
	config, err := r.CopyExample(filepath.Join(r.Dir, "site"), address)
	if err != nil {
		return err
	}
	countersign := r.Commands(ctx, config)
	if _, err := rig.RunCommand(countersign("org", "set", "acme", "--default-access=true")); err != nil {
		return err
	}
	keys, tokens := make([]string, o.connections), make([]string, o.connections)
	log.Printf("storing %d connections", o.tokens)
	stored, err := storeConnections(ctx, config, o.tokens)
	if err != nil {
		return err
	}
	for i := range keys {
		tokens[i] = stored[i*len(stored)/len(tokens)]
		if keys[i], err = rig.RunCommand(countersign("key", "create", "--org", "acme", "--role", "clerk", "--name", fmt.Sprint("bench-", i))); err != nil {
			return err
		}
	}
	twin, err := r.startClone(ctx, config, address)
	if err != nil {
		return err
	}
	defer twin.Stop()
	s, err := rig.Start(countersign("serve"), address)
	if err != nil {
		return err
	}
	defer s.Stop()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Work\tKey, calls/s\tToken, calls/s\tKey, CPU µs\tToken, CPU µs\tToken to key, time\tToken to key, CPU (least to most)")
	for _, work := range o.works {
		byKey, byToken, err := r.runPaired(ctx, o, [2]*rig.Server{s, twin}, work, [2][]string{keys, tokens})
		if err != nil {
			return err
		}
		var times, cpus []float64
		for i := range byKey {
			times, cpus = append(times, byKey[i].Rate/byToken[i].Rate), append(cpus, byToken[i].CPUMicros/byKey[i].CPUMicros)
		}
		key, token := summarise(byKey), summarise(byToken)
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.2f\t%.2f (%.2f to %.2f)\n",
			work, key.Rate, token.Rate, key.CPUMicros, token.CPUMicros, median(times), median(cpus), slices.Min(cpus), slices.Max(cpus))
	}
	fmt.Printf("\n%d connections stored. Medians of %d pairs of runs, of %d calls by %d callers; a ratio is taken within each pair.\n",
		o.tokens, o.runs, o.calls, o.connections)
	fmt.Printf("%d cores (%s/%s) shared by both clients, both servers and the backend.\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	return table.Flush()
}

// startClone serves a copy of a site's ledger under the same public_url, to which the tokens are bound.
func (r *bench) startClone(ctx context.Context, original, public string) (*rig.Server, error) {
	address, err := rig.FreeAddress()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(r.Dir, "twin")
	config, err := r.CopyExample(dir, address+"\npublic_url: http://"+public)
	if err != nil {
		return nil, err
	}
	if _, err := rig.RunCommand(exec.CommandContext(ctx, "cp", "-a", filepath.Join(filepath.Dir(original), "data"), dir)); err != nil {
		return nil, err
	}
	return rig.Start(r.Commands(ctx, config)("serve"), address)
}

// runPaired runs both kinds at once, since a machine's speed drifts by more than they differ. They swap servers after each run.
func (r *bench) runPaired(ctx context.Context, o options, servers [2]*rig.Server, work string, kinds [2][]string) (first, second []sample, err error) {
	for run := range o.runs {
		var pair [2]sample
		var loads errgroup.Group
		for kind, credentials := range kinds {
			s := servers[(kind+run)%2]
			s.Token = strings.Join(credentials, ",")
			loads.Go(func() (err error) {
				pair[kind], err = r.load(ctx, s, work, o.connections, o.calls)
				return err
			})
		}
		if err := loads.Wait(); err != nil {
			return nil, nil, err
		}
		log.Printf("%s %d/%d: %.0f µs of CPU with a key, %.0f with a token", work, run+1, o.runs, pair[0].CPUMicros, pair[1].CPUMicros)
		first, second = append(first, pair[0]), append(second, pair[1])
	}
	return first, second, nil
}
