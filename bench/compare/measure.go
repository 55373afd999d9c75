package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

// sample is one run of one server, in mcpload's words.
type sample struct {
	Rate      float64 `json:"calls_per_s"`
	CPUMicros float64 `json:"cpu_us_per_call"`
	P50Micros float64 `json:"p50_us"`
	PeakMB    float64 `json:"peak_rss_mb"`
}

type starter func(ctx context.Context, dir, address string) (*rig.Server, error)

// measure takes the latency of a single connection, and the rest under full load.
func (r *bench) measure(ctx context.Context, o options, work string, start starter) (sample, error) {
	return r.withServer(ctx, start, func(s *rig.Server) (sample, error) {
		loaded, err := r.load(ctx, s, work, o.connections, o.calls)
		if err != nil {
			return sample{}, err
		}
		alone, err := r.load(ctx, s, work, 1, max(o.calls/10, 1))
		loaded.P50Micros = alone.P50Micros
		return loaded, err
	})
}

// withServer starts a fresh one, so that no run inherits another's ledger or peak memory.
func (r *bench) withServer(ctx context.Context, start starter, use func(*rig.Server) (sample, error)) (sample, error) {
	dir, err := os.MkdirTemp(r.Dir, "run-")
	if err != nil {
		return sample{}, err
	}
	defer os.RemoveAll(dir)
	address, err := rig.FreeAddress()
	if err != nil {
		return sample{}, err
	}
	s, err := start(ctx, dir, address)
	if err != nil {
		return sample{}, err
	}
	defer s.Stop()
	return use(s)
}

func (r *bench) load(ctx context.Context, s *rig.Server, work string, connections, calls int) (sample, error) {
	return r.loadWith(ctx, s, connections, calls, []string{"-work", work})
}

func (r *bench) loadWith(ctx context.Context, s *rig.Server, connections, calls int, flags []string) (measured sample, err error) {
	line, err := rig.RunCommand(exec.CommandContext(ctx, r.Loader, append([]string{
		"run", "-url", "http://" + s.Address + "/mcp", "-token", s.Token, "-pid", strconv.Itoa(s.Process.Pid), "-c", strconv.Itoa(connections), "-n", strconv.Itoa(calls),
	}, flags...)...))
	if err != nil {
		return measured, err
	}
	err = json.Unmarshal([]byte(line), &measured)
	return measured, err
}
