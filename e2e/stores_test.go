package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

var onPostgres = flag.Bool("postgres", false, "give every site a ledger in PostgreSQL")

var sharedPostgres = sync.OnceValues(testservers.StartPostgres)

var closeSharedPostgres sync.Once

// newDatabase gives the URL of an empty one.
func newDatabase(t *testing.T) string {
	t.Helper()
	server, err := sharedPostgres()
	testservers.RequireInstalled(t, err)
	closeSharedPostgres.Do(func() { afterAll = append(afterAll, server.Close) })
	database, err := server.NewDatabase()
	testenv.RequireNoError(t, err)
	return database
}

// readStoredData is the bytes of the ledger's files or, on PostgreSQL, of a backup.
func (s *testServer) readStoredData() (text string) {
	s.t.Helper()
	files, _ := filepath.Glob(filepath.Join(s.dir, "data", "ledger.db*"))
	if s.database != "" {
		files = []string{filepath.Join(s.t.TempDir(), "backup")}
		s.mustRunCommand("backup", files[0])
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		text += string(data)
	}
	return text
}

// newReplica starts another server on the same files.
func (s *testServer) newReplica() *testServer {
	s.t.Helper()
	r := &testServer{t: s.t, dir: s.dir, config: s.config, database: s.database, env: s.env, binary: s.binary}
	s.t.Cleanup(r.cleanUp)
	r.start()
	return r
}

// fillPostgres makes the ledger's writes fail as on a full disk, or ends that.
func (s *testServer) fillPostgres(full bool) {
	s.t.Helper()
	statement := `DROP FUNCTION refuse CASCADE`
	if full {
		statement = `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
			CREATE TRIGGER refuse BEFORE INSERT ON records EXECUTE FUNCTION refuse();
			CREATE TRIGGER refuse BEFORE INSERT ON probe EXECUTE FUNCTION refuse()`
	}
	testenv.RequireNoError(s.t, testservers.Exec(s.database, statement))
}
