package testservers

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres is a server with its default settings, durability included.
type Postgres struct {
	*process
	url, password   string
	binaryDirectory string
}

// nobody runs the server where the tests run as root, which PostgreSQL refuses.
const nobody = 65534

// StartPostgres finds the programs on the path, or where Debian puts them.
func StartPostgres() (_ *Postgres, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if found == nil {
		return nil, fmt.Errorf("PostgreSQL's server %w", ErrNotInstalled)
	}
	initdbPath, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		return nil, err
	}
	p := &Postgres{password: rand.Text(), binaryDirectory: filepath.Dir(initdbPath)}
	if p.process, err = newProcess(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if err := p.chownDirectory(); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(p.password), 0o644); err != nil { // the folder is private
		return nil, err
	}
	initdb := p.buildCommand("initdb", "--username=countersign", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	initdb.Dir = p.dir
	if outputText, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, outputText)
	}
	return p, p.startServer()
}

func (p *Postgres) buildCommand(program string, args ...string) *exec.Cmd {
	return buildUnprivilegedCommand(filepath.Join(p.binaryDirectory, program), append([]string{"-D", "data"}, args...)...)
}

func (p *Postgres) startServer() error {
	p.url = p.buildURL(p.Address)
	p.command = func() *exec.Cmd {
		return p.buildCommand("postgres", "-h", "127.0.0.1", "-p", p.port(), "-k", "", "-N", "300")
	}
	p.ready = func() error { return Exec(p.url, "SELECT 1") }
	return p.Start()
}

func (p *Postgres) buildURL(address string) string {
	return "postgres://countersign:" + p.password + "@" + address + "/postgres?sslmode=disable"
}

// StartStandby runs a streaming standby of p until the test ends.
func (p *Postgres) StartStandby(t testing.TB) *Postgres {
	t.Helper()
	process, err := newProcess()
	RequireInstalled(t, err)
	t.Cleanup(process.Close)
	RequireInstalled(t, process.chownDirectory())
	standby := &Postgres{process: process, password: p.password, binaryDirectory: p.binaryDirectory}
	backup := standby.buildCommand("pg_basebackup", "--dbname", p.url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	backup.Dir = process.dir
	if output, err := backup.CombinedOutput(); err != nil {
		t.Fatalf("pg_basebackup: %v\n%s", err, output)
	}
	RequireInstalled(t, standby.startServer())
	return standby
}

// buildUnprivilegedCommand runs program as nobody if the tests run as root.
func buildUnprivilegedCommand(program string, args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		return exec.Command(program, args...)
	}
	asNobody := []string{fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", "--pdeathsig=QUIT", program}
	return exec.Command("setpriv", slices.Concat(asNobody, args)...)
}

// chownDirectory gives the server's directory to the user of buildUnprivilegedCommand.
func (p *process) chownDirectory() error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(p.dir, nobody, nobody)
}

// NewDatabase gives the URL of an empty schema, which is much quicker to make than a database.
func (p *Postgres) NewDatabase() (string, error) {
	name := "test_" + strings.ToLower(rand.Text())
	return p.url + "&search_path=" + name, Exec(p.url, "CREATE SCHEMA "+name)
}

// Exec runs a statement on a connection of its own.
func Exec(url, statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
