package ledger

import (
	"flag"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testservers"
)

var onPostgres = flag.Bool("postgres", false, "run the suite on PostgreSQL in place of SQLite")

// postgresServer starts when it is first needed.
var postgresServer func() (*testservers.Postgres, error)

func TestMain(m *testing.M) {
	// Fixed, so that a failure repeats. The command line can still give others.
	for name, value := range map[string]string{"rapid.seed": "20270105", "rapid.checks": "25", "rapid.steps": "120", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	var started *testservers.Postgres
	postgresServer = sync.OnceValues(func() (_ *testservers.Postgres, err error) {
		started, err = testservers.StartPostgres()
		return started, err
	})
	m.Run()
	if started != nil {
		started.Close()
	}
}

func TestSuitePassesOnPostgreSQL(t *testing.T) {
	onlySQLite(t)
	requirePostgres(t)
	t.Parallel()
	output, err := exec.Command(os.Args[0], "-postgres", "-rapid.checks=8").CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func requirePostgres(t *testing.T) *testservers.Postgres {
	server, err := postgresServer()
	testservers.RequireInstalled(t, err)
	return server
}

func onlySQLite(t *testing.T) {
	if *onPostgres {
		t.Skip("is not for PostgreSQL")
	}
}

func onlyPostgres(t *testing.T) {
	if !*onPostgres {
		t.Skip("runs with -postgres")
	}
}

// newDatabase is an empty one, or none for SQLite.
func newDatabase() string {
	if !*onPostgres {
		return ""
	}
	return must(must(postgresServer()).NewDatabase())
}
