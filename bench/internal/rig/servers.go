package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The addresses as example/ and toolbox.yaml have them. Each run's copy gets free ones.
const (
	writtenListen = "127.0.0.1:8080"
	// WrittenBackend is the ERP's.
	WrittenBackend = "127.0.0.1:18300"
)

// Server is a running program.
type Server struct {
	Address, Token string
	Process        *os.Process
	exited         chan struct{}
}

// StartBackend runs mcpload's ERP.
func (r *Fixture) StartBackend(ctx context.Context, flags ...string) (*Server, error) {
	var err error
	if r.Backend, err = FreeAddress(); err != nil {
		return nil, err
	}
	return Start(exec.CommandContext(ctx, r.Loader, append([]string{"backend", "-listen", r.Backend}, flags...)...), r.Backend)
}

// StartCountersign serves a copy of example/ in dir, with a clerk's key.
func (r *Fixture) StartCountersign(ctx context.Context, dir, address string) (*Server, error) {
	config, err := r.CopyExample(dir, address)
	if err != nil {
		return nil, err
	}
	countersign := r.Commands(ctx, config)
	if _, err := RunCommand(countersign("org", "set", "acme", "--default-access=true")); err != nil {
		return nil, err
	}
	token, err := RunCommand(countersign("key", "create", "--org", "acme", "--role", "clerk", "--name", "bench"))
	if err != nil {
		return nil, err
	}
	s, err := Start(countersign("serve"), address)
	if err != nil {
		return nil, err
	}
	s.Token = token
	return s, nil
}

// Commands makes those of one configuration.
func (r *Fixture) Commands(ctx context.Context, config string) func(args ...string) *exec.Cmd {
	return func(args ...string) *exec.Cmd {
		command := exec.CommandContext(ctx, r.countersign, append(args, "--config", config)...)
		command.Env = append(os.Environ(), "BOOKS_API_KEY=the-backend-takes-any-key")
		return command
	}
}

// CopyExample returns the path of the copy's configuration.
func (r *Fixture) CopyExample(dir, address string) (string, error) {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(r.root, "example"))); err != nil {
		return "", err
	}
	// Anyone who has run the example in place has left a ledger there.
	if err := os.RemoveAll(filepath.Join(dir, "data")); err != nil {
		return "", err
	}
	config := filepath.Join(dir, "countersign.yaml")
	written, err := os.ReadFile(config)
	if err != nil {
		return "", err
	}
	moved := strings.NewReplacer(writtenListen, address, WrittenBackend, r.Backend).Replace(string(written))
	// Like the example's other rate limits, this one must not throttle a load generator.
	moved = strings.Replace(moved, "\nrate_limits:\n", "\nrate_limits:\n  argument_bytes: {per_second: 1000000000, burst: 1000000000}\n", 1)
	if r.Edit != nil {
		moved = r.Edit(moved)
	}
	return config, os.WriteFile(config, []byte(moved), 0o600)
}

// FreeAddress is on loopback.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// Start runs a server, and waits until it accepts connections.
func Start(command *exec.Cmd, address string) (*Server, error) {
	var log strings.Builder
	command.Stdout, command.Stderr = &log, &log
	if err := command.Start(); err != nil {
		return nil, err
	}
	s := &Server{Address: address, Process: command.Process, exited: make(chan struct{})}
	go func() {
		_ = command.Wait() // it is always killed
		close(s.exited)
	}()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return s, nil
		}
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s exited:\n%s", filepath.Base(command.Path), &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
	s.Stop()
	return nil, fmt.Errorf("%s did not listen on %s:\n%s", filepath.Base(command.Path), address, &log)
}

// Stop kills it.
func (s *Server) Stop() {
	_ = s.Process.Kill() // fails only if it has exited
	<-s.exited
}
