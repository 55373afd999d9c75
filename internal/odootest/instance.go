package odootest

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// Debian's Python packages are visible to Debian's Python alone, whichever comes first on the PATH.
const python = "/usr/bin/python3"

// instance is one Odoo configuration, with a private PostgreSQL server whose database is empty at first.
type instance struct {
	installDirectory string
	configPath       string
	databaseURL      string
	environment      []string
}

// findInstallation returns the directory that install.sh filled, and skips the test if there is none.
func findInstallation(t *testing.T) string {
	t.Helper()
	directory := os.Getenv("ODOO_DIRECTORY")
	if directory == "" {
		testenv.SkipIfUnavailable(t, "ODOO_DIRECTORY is not set; docs/odoo.md says how to install Odoo")
	}
	if reason, err := os.ReadFile(filepath.Join(directory, "unavailable")); err == nil {
		t.Skip(string(reason))
	}
	return directory
}

// newInstance configures an Odoo that sends its mail to mailbox.
// Any HTTPS request that Odoo makes is refused on loopback, and fails the test.
func newInstance(t *testing.T, installDirectory string, mailbox *testservers.Mailbox) *instance {
	t.Helper()
	postgres, err := testservers.StartPostgres()
	testservers.RequireInstalled(t, err)
	t.Cleanup(postgres.Close)
	adminURL, err := postgres.NewDatabase()
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, testservers.Exec(adminURL, "CREATE DATABASE "+Database))
	testenv.RequireNoError(t, testservers.Exec(adminURL, "ALTER SYSTEM SET fsync = off"))
	testenv.RequireNoError(t, testservers.Exec(adminURL, "SELECT pg_reload_conf()"))
	databaseURL, err := url.Parse(adminURL)
	testenv.RequireNoError(t, err)
	databaseURL.Path, databaseURL.RawQuery = Database, "sslmode=disable"
	password, _ := databaseURL.User.Password()

	outboundProxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("Odoo attempted an outbound request to %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(outboundProxy.Close)
	smtpHost, smtpPort, err := net.SplitHostPort(mailbox.Address)
	testenv.RequireNoError(t, err)

	homeDirectory := t.TempDir()
	// Cron is off, because some scheduled jobs contact the vendor.
	config := fmt.Sprintf(`[options]
data_dir = %s
db_host = %s
db_port = %s
db_user = %s
db_password = %s
db_name = %s
list_db = False
http_interface = 127.0.0.1
max_cron_threads = 0
limit_time_real = 0
smtp_server = %s
smtp_port = %s
email_from = erp@north.test
log_level = warn
`, homeDirectory, databaseURL.Hostname(), databaseURL.Port(), databaseURL.User.Username(), password, Database, smtpHost, smtpPort)
	return &instance{
		installDirectory: installDirectory,
		configPath:       testenv.WriteFile(t, homeDirectory, "odoo.conf", config),
		databaseURL:      databaseURL.String(),
		environment: []string{
			"PATH=" + os.Getenv("PATH"),
			"HOME=" + homeDirectory,
			"LANG=C.UTF-8",
			"TZ=UTC",
			"QT_QPA_PLATFORM=offscreen", // for wkhtmltopdf
			"PYTHONPATH=" + filepath.Join(installDirectory, "root/usr/lib/python3/dist-packages"),
			"https_proxy=" + outboundProxy.URL,
		},
	}
}

// newCommand returns an Odoo command, such as server or shell, that is killed when the test ends.
func (i *instance) newCommand(t *testing.T, name string, args ...string) *exec.Cmd {
	line := slices.Concat([]string{filepath.Join(i.installDirectory, "root/usr/bin/odoo"), name, "--config", i.configPath}, args)
	command := exec.CommandContext(t.Context(), python, line...)
	command.Env = i.environment
	return command
}

// dumpDatabase writes the database to path, which exists only once the dump is complete.
func (i *instance) dumpDatabase(t *testing.T, path string) {
	t.Helper()
	runCommand(t, exec.CommandContext(t.Context(), "pg_dump", "--no-owner", "--file", path+".partial", i.databaseURL))
	testenv.RequireNoError(t, os.Rename(path+".partial", path))
}

// restoreDatabase loads the dump at path into the empty database.
func (i *instance) restoreDatabase(t *testing.T, path string) {
	t.Helper()
	runCommand(t, exec.CommandContext(t.Context(), "psql", "--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", "--file", path, i.databaseURL))
}

// runCommand returns the standard output of a command that must succeed.
func runCommand(t *testing.T, command *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command.Args, " "), err, &stderr)
	}
	return stdout
}
