// Package testservers runs a private PostgreSQL and Valkey on loopback, for tests and benchmarks.
package testservers

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// ErrNotInstalled reports that a server's programs are not on this machine.
var ErrNotInstalled = errors.New("is not installed")

// RequireInstalled stops a test whose server could not be started, and skips it where that may be missing.
func RequireInstalled(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) {
		testenv.SkipIfUnavailable(t, err.Error())
	}
	testenv.RequireNoError(t, err)
}

// process is a server that keeps its address and its files when it is started again.
type process struct {
	Address string // host and port

	dir     string
	command func() *exec.Cmd
	ready   func() error
	running *exec.Cmd
	exited  chan struct{}
}

func newProcess() (*process, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	dir, err := os.MkdirTemp("", "countersign-server-")
	return &process{Address: listener.Addr().String(), dir: dir}, err
}

func (p *process) port() string {
	_, port, _ := net.SplitHostPort(p.Address)
	return port
}

// Start waits until the server answers.
func (p *process) Start() error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	running, exited := p.command(), make(chan struct{})
	running.Dir, running.Stdout, running.Stderr = p.dir, log, log
	if err := running.Start(); err != nil {
		return err
	}
	p.running, p.exited = running, exited
	go func() { _ = running.Wait(); close(exited) }()
	for deadline := time.After(time.Minute); ; {
		if err = p.ready(); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		outputText, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s does not answer: %w\n%s", running.Path, err, outputText[max(0, len(outputText)-2000):])
	}
}

// Signal sends one to the server's first process.
func (p *process) Signal(signal syscall.Signal) {
	_ = p.running.Process.Signal(signal) // fails only if it has exited
}

// Crash stops the server with no chance to save anything.
func (p *process) Crash() {
	if p.running != nil {
		p.Signal(syscall.SIGQUIT) // PostgreSQL passes it on to its children, and neither server cleans up
		<-p.exited
	}
}

// PID is that of the server's first process.
func (p *process) PID() int { return p.running.Process.Pid }

// Close stops the server, and deletes its files.
func (p *process) Close() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}
