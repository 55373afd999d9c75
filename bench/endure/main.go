// Command endure holds Countersign under load, prints its figures, and fails if they miss their targets.
//
//	go run ./bench/endure soak [-for 10m]
//	go run ./bench/endure overload [-for 20s]
//
// It serves example/ in front of mcpload's backend, and needs Linux for the memory figures. The ledger goes under $TMPDIR.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-mcp/countersign/bench/internal/rig"
)

type trial struct {
	run    func(ctx context.Context, r *rig.Fixture, length time.Duration) error
	length time.Duration
	delay  string // of each of the ERP's replies
}

func main() {
	log.SetFlags(0)
	trials := map[string]trial{"soak": {soak, 10 * time.Minute, "0s"}, "overload": {overload, 20 * time.Second, "50ms"}}
	if len(os.Args) < 2 || trials[os.Args[1]].run == nil {
		log.Fatal("usage: endure soak|overload [-for DURATION]")
	}
	chosen, flags := trials[os.Args[1]], flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	flags.DurationVar(&chosen.length, "for", chosen.length, "how long each load lasts")
	_ = flags.Parse(os.Args[2:])
	if err := chosen.start(); err != nil {
		log.Fatal(err)
	}
}

func (t trial) start() error {
	if t.length < time.Second {
		return errors.New("-for must be 1s or more")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "countersign-endure-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r, err := rig.Build(ctx, dir)
	if err != nil {
		return err
	}
	backend, err := r.StartBackend(ctx, "-delay", t.delay)
	if err != nil {
		return err
	}
	defer backend.Stop()
	return t.run(ctx, r, t.length)
}

// testServer is a fresh server, with its metrics on.
type testServer struct {
	*rig.Fixture
	*rig.Server
	metrics string
}

func newTestServer(ctx context.Context, r *rig.Fixture) (*testServer, error) {
	dir, errDir := os.MkdirTemp(r.Dir, "site-")
	address, errAddress := rig.FreeAddress()
	metrics, errMetrics := rig.FreeAddress()
	if err := errors.Join(errDir, errAddress, errMetrics); err != nil {
		return nil, err
	}
	r.Edit = func(config string) string { return config + "metrics: {listen: " + metrics + "}\n" }
	server, err := r.StartCountersign(ctx, dir, address)
	return &testServer{r, server, metrics}, err
}

// loadResult is what came of a load, in mcpload's words. Any answer but a right result or busy is an error.
type loadResult struct {
	Done, Busy int
	DoneMedian int `json:"done_p50_ms"`
	BusyMedian int `json:"busy_p50_ms"`
	BusyWorst  int `json:"busy_p99_ms"`
	PeakMB     int `json:"peak_rss_mb"`
}

func (s *testServer) generateLoad(ctx context.Context, connections int, length time.Duration, flags ...string) (result loadResult, err error) {
	line, err := rig.RunCommand(exec.CommandContext(ctx, s.Loader, append([]string{"press", "-url", "http://" + s.Address + "/mcp", "-token", s.Token,
		"-pid", strconv.Itoa(s.Process.Pid), "-c", strconv.Itoa(connections), "-for", length.String()}, flags...)...))
	if err == nil {
		err = json.Unmarshal([]byte(line), &result)
	}
	return result, err
}

// scrape reads metrics that have no labels.
func (s *testServer) scrape(names ...string) (values []float64, err error) {
	response, err := http.Get("http://" + s.metrics + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	values = make([]float64, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		_, rest, _ := strings.Cut(string(text), "\n"+names[i]+" ")
		if _, err = fmt.Sscan(rest, &values[i]); err != nil {
			err = fmt.Errorf("the metrics lack %s", names[i])
		}
	}
	return values, err
}
