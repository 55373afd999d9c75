// Package odootest runs a real Odoo 19 for the length of a test. install.sh unpacks it into the directory that the
// environment variable ODOO_DIRECTORY names.
package odootest

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// Database is the name of Odoo's database.
const Database = "erp"

// RequestTimeout allows for the first request, and for rendering a PDF, on a loaded machine.
const RequestTimeout = 2 * time.Minute

const startTimeout = 5 * time.Minute

// Company holds the ids of one company's records. Its currency is EUR, and its sales tax 15%.
type Company struct {
	ID            int
	Partner       int // the company's own contact
	StockLocation int // of its warehouse
	DeliveryType  int // the operation type that draws on StockLocation
}

// User is an Odoo user.
type User struct {
	ID     int
	APIKey string
}

// Seed holds the records of the template. Tests create all others.
type Seed struct {
	North, South Company

	Admin      User // in both companies
	Agent      User // in both companies, with the groups that docs/odoo.md lists
	Restricted User // in North, with no groups
}

// Server is a running Odoo.
type Server struct {
	Seed
	URL  string
	Mail *testservers.Mailbox // its SMTP server
}

// Start runs an Odoo on a copy of the template until the test ends. Share it between subtests: a start takes some
// 15 seconds, and the first after an installation takes minutes.
func Start(t *testing.T) *Server {
	t.Helper()
	installDirectory := findInstallation(t)
	s := &Server{Mail: testservers.StartMailbox(t)}
	odoo := newInstance(t, installDirectory, s.Mail)
	s.Seed = odoo.loadTemplate(t)
	s.URL = "http://" + odoo.startServer(t)
	// wkhtmltopdf loads an invoice's style sheets from this URL.
	s.Call(t, s.North, nil, "ir.config_parameter/set_param", Values{"key": "web.base.url", "value": s.URL})
	return s
}

// StartRelay starts a relay to the server, which stops with the test. Its methods have the form MODEL/METHOD.
func (s *Server) StartRelay(t testing.TB) *testservers.Relay {
	t.Helper()
	return testservers.StartRelay(t, s.URL, func(path string, _ []byte) (string, error) {
		return strings.TrimPrefix(path, apiPath), nil
	})
}

// startServer runs Odoo on a free loopback port, and returns its address once it listens.
func (i *instance) startServer(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	address := listener.Addr().String()
	_, port, err := net.SplitHostPort(address)
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, listener.Close())

	logPath := filepath.Join(t.TempDir(), "odoo.log")
	logFile, err := os.Create(logPath)
	testenv.RequireNoError(t, err)
	defer logFile.Close()
	command := i.newCommand(t, "server", "--http-port", port)
	command.Stdout, command.Stderr = logFile, logFile
	testenv.RequireNoError(t, command.Start())
	exited := make(chan struct{})
	go func() {
		_ = command.Wait() // the test's context kills it
		close(exited)
	}()
	t.Cleanup(func() {
		<-exited
		if t.Failed() {
			log, _ := os.ReadFile(logPath)
			t.Logf("Odoo's log ends:\n%s", log[max(0, len(log)-6000):])
		}
	})

	for timeout := time.After(startTimeout); ; {
		select {
		case <-exited:
			t.Fatalf("Odoo exited before it listened on %s", address)
		case <-timeout:
			t.Fatalf("Odoo did not listen on %s within %s", address, startTimeout)
		case <-time.After(100 * time.Millisecond):
		}
		if connection, err := net.Dial("tcp", address); err == nil {
			connection.Close()
			return address
		}
	}
}
