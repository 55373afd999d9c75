package testservers

import (
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"testing"
)

// Valkey is that or Redis, whichever is installed. It saves nothing.
type Valkey struct {
	*process
	URL string
}

// StartValkey runs one until the test ends.
func StartValkey(t testing.TB) *Valkey {
	t.Helper()
	program, err := exec.LookPath("valkey-server")
	if err != nil {
		if program, err = exec.LookPath("redis-server"); err != nil {
			err = fmt.Errorf("valkey-server or redis-server %w", ErrNotInstalled)
		}
	}
	RequireInstalled(t, err)
	p, err := newProcess()
	RequireInstalled(t, err)
	t.Cleanup(p.Close)
	password := rand.Text()
	p.command = func() *exec.Cmd {
		return exec.Command(program, "--bind", "127.0.0.1", "--port", p.port(), "--save", "", "--requirepass", password)
	}
	p.ready = func() error {
		conn, err := net.Dial("tcp", p.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	RequireInstalled(t, p.Start())
	return &Valkey{p, "redis://:" + password + "@" + p.Address}
}
