// Package rig builds and runs the programs that the benchmarks measure.
package rig

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Fixture holds the programs and places that every run shares.
type Fixture struct {
	Dir     string                     // temporary
	Loader  string                     // mcpload
	Backend string                     // its address, once it runs
	Edit    func(config string) string // if the example is to be changed

	root, countersign string
}

// Build compiles the checkout into dir.
func Build(ctx context.Context, dir string) (*Fixture, error) {
	root, err := RunCommand(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}"))
	if err != nil {
		return nil, err
	}
	log.Print("building countersign and mcpload")
	compile := exec.CommandContext(ctx, "go", "build", "-o", dir, "./cmd/countersign", "./bench/mcpload")
	compile.Dir, compile.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := RunCommand(compile); err != nil {
		return nil, err
	}
	return &Fixture{root: root, Dir: dir, countersign: filepath.Join(dir, "countersign"), Loader: filepath.Join(dir, "mcpload")}, nil
}

// RunCommand runs a command to its end. An error carries what the command wrote to stderr.
func RunCommand(command *exec.Cmd) (string, error) {
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", filepath.Base(command.Path), command.Args[1], err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
