package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// commands runs the built binary in a directory whose ledger is in data.
type commands struct{ dir string }

func buildCommands(ctx context.Context, dir string) (commands, error) {
	if err := buildBinary(ctx, dir); err != nil {
		return commands{}, err
	}
	c := commands{dir}
	_, err := c.run(ctx, "init.out", "init", ".")
	return c, err
}

func buildBinary(ctx context.Context, dir string) error {
	log.Print("building countersign")
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/countersign-mcp/countersign/cmd/countersign")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

type measurement struct {
	name      string
	records   int64
	took, cpu time.Duration
	peakMB    float64
}

// measure times each command from its start to its exit, with its progress bar on.
func (c commands) measure(ctx context.Context, b *ledgerFixture) (all []measurement, err error) {
	records := 1 + 2*b.calls.Load() // the first is the key's
	log.Printf("exporting and verifying %d records", records)
	for _, step := range []struct{ name, output, more string }{
		{"audit export", "log.jsonl", ""},
		{"audit verify --config", "verify.out", "countersign.yaml"},
		{"audit verify --file", "verify.out", "log.jsonl --key " + b.Signer.String()},
	} {
		m, err := c.run(ctx, step.output, strings.Fields(step.name+" "+step.more+" --progress")...)
		if err != nil {
			return nil, err
		}
		if step.output == "verify.out" {
			if outputText, _ := os.ReadFile(filepath.Join(c.dir, step.output)); string(outputText) != fmt.Sprintf("Verified %d records.\n", records) {
				return nil, fmt.Errorf("%s said %q of %d records", step.name, outputText, records)
			}
		}
		m.name, m.records = step.name, records
		all = append(all, m)
	}
	return all, nil
}

func (c commands) run(ctx context.Context, output string, args ...string) (m measurement, err error) {
	out, err := os.Create(filepath.Join(c.dir, output))
	if err != nil {
		return m, err
	}
	defer out.Close()
	command := exec.CommandContext(ctx, filepath.Join(c.dir, "countersign"), args...)
	command.Dir, command.Stdout, command.Stderr = c.dir, out, os.Stderr
	startedAt := time.Now()
	if err := command.Start(); err != nil {
		return m, err
	}
	exited := make(chan error)
	go func() { exited <- command.Wait() }()
	for {
		select {
		case err := <-exited:
			m.took, m.cpu = time.Since(startedAt), command.ProcessState.UserTime()+command.ProcessState.SystemTime()
			return m, err
		case <-time.After(5 * time.Millisecond):
			m.peakMB = max(m.peakMB, peakMB(command.Process.Pid))
		}
	}
}

// peakMB asks a running process. What it reports at its exit would include the memory of this one, which forked it.
func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(rest, &kib)
	return kib * 1024 / 1e6
}
