package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

// runScaleCases runs each case whose name has a text once, on a fresh server and backend.
func (r *bench) runScaleCases(ctx context.Context, text string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Case\tServer\tCalls/s\tCPU µs a call\tp50 ms\tPeak MB")
	var failures []error
	for _, c := range listScaleCases() {
		if text != "all" && !strings.Contains(c.name, text) {
			continue
		}
		for _, name := range []string{"Countersign", "Toolbox"}[:map[bool]int{true: 2, false: 1}[c.beside]] {
			log.Print(c.name, ": ", name)
			s, err := r.runCase(ctx, c, name == "Toolbox")
			if err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", c.name, name, err))
				continue
			}
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.2f\t%.0f\n", c.name, name, s.Rate, s.CPUMicros, s.P50Micros/1000, s.PeakMB)
		}
	}
	return errors.Join(append(failures, table.Flush())...)
}

func (r *bench) runCase(ctx context.Context, c scaleCase, toolbox bool) (sample, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var flags []string
	if c.delay != "" {
		flags = []string{"-delay", c.delay}
	}
	backend, err := r.StartBackend(ctx, flags...)
	if err != nil {
		return sample{}, err
	}
	defer backend.Stop()
	return r.withServer(ctx, func(ctx context.Context, dir, address string) (*rig.Server, error) {
		if toolbox {
			return r.startToolboxWith(ctx, dir, address, moreTools(toolboxTool, c.tools))
		}
		return r.startCase(ctx, c, dir, address)
	}, func(s *rig.Server) (sample, error) {
		if c.earlier > 0 {
			if _, err := r.loadWith(ctx, s, c.connections, c.earlier, c.load); err != nil {
				return sample{}, err
			}
		}
		if c.flood != nil {
			go func() { _, _ = r.loadWith(ctx, s, 32, 10_000_000, slices.Concat(c.flood, []string{"-flood"})) }() // it ends with the server
		}
		return r.loadWith(ctx, s, c.connections, c.calls, c.load)
	})
}

func (r *bench) startCase(ctx context.Context, c scaleCase, dir, address string) (*rig.Server, error) {
	config, err := r.CopyExample(dir, address)
	if err != nil {
		return nil, err
	}
	orgs := []string{"acme"}
	for i := 1; i < c.orgs; i++ {
		orgs = append(orgs, "org"+strconv.Itoa(i))
	}
	err = errors.Join(
		edit(filepath.Join(dir, "books.yaml"), func(text string) string { return text + wideTools + moreTools(adapterTool, c.tools) }),
		edit(config, func(text string) string {
			more := moreTools("  org%d: {erp: books, vars: {company: %[1]d}}\n", c.orgs)
			return strings.Replace(text, "orgs:\n", "orgs:\n"+more, 1) + c.config + "\n"
		}),
	)
	if c.controls {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "policies", "data.yaml"), []byte("controls:\n  "+strings.ReplaceAll(allControls, "\n", "\n  ")), 0o600),
			edit(config, func(text string) string {
				return strings.Replace(text, "call.repeat]", "call.repeat, budget.approve]", 1)
			}))
	}
	keys, errKeys := openOrgs(ctx, filepath.Join(dir, "data"), orgs)
	if err = errors.Join(err, errKeys); err != nil {
		return nil, err
	}
	s, err := rig.Start(r.Commands(ctx, config)("serve"), address)
	if err == nil {
		s.Token = strings.Join(keys, ",")
	}
	return s, err
}

func edit(path string, change func(string) string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(change(string(text))), 0o600)
}

// openOrgs gives each organisation access, and a clerk's key.
func openOrgs(ctx context.Context, dataDir string, orgs []string) (keys []string, err error) {
	store, err := ledger.Open(ctx, dataDir, "")
	if err != nil {
		return nil, err
	}
	defer store.Close()
	for i := 0; i < len(orgs) && err == nil; i++ {
		_, errAccess := store.SetOrgSettings("bench", orgs[i], ledger.AccessChange{DefaultAccess: new(true)})
		key, errKey := identity.CreateKey(store, "bench", ledger.Key{Org: orgs[i], Name: "bench", Roles: []string{"clerk"}})
		keys, err = append(keys, key), errors.Join(errAccess, errKey)
	}
	return keys, err
}
