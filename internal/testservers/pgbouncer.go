package testservers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartPgBouncer runs PgBouncer with p's credentials until the test ends, and returns its address. It keeps up to poolSize
// connections to upstream, a host and port. poolMode is "session" or "transaction". All other settings have their defaults.
func (p *Postgres) StartPgBouncer(t testing.TB, upstream, poolMode string, poolSize int) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		RequireInstalled(t, fmt.Errorf("pgbouncer %w", ErrNotInstalled))
	}
	pooler, err := newProcess()
	RequireInstalled(t, err)
	t.Cleanup(pooler.Close)
	RequireInstalled(t, pooler.chownDirectory())
	host, port, err := net.SplitHostPort(upstream)
	RequireInstalled(t, err)
	settings := fmt.Sprintf(`[databases]
postgres = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = %s
default_pool_size = %d
`, host, port, pooler.port(), poolMode, poolSize)
	RequireInstalled(t, os.WriteFile(filepath.Join(pooler.dir, "pgbouncer.ini"), []byte(settings), 0o644)) // the directory is private
	RequireInstalled(t, os.WriteFile(filepath.Join(pooler.dir, "users"), fmt.Appendf(nil, "\"countersign\" %q\n", p.password), 0o644))
	pooler.command = func() *exec.Cmd { return buildUnprivilegedCommand(program, "pgbouncer.ini") }
	pooler.ready = func() error { return Exec(p.buildURL(pooler.Address), "SELECT 1") }
	RequireInstalled(t, pooler.Start())
	return pooler.Address
}
