// Package trytontest runs a real Tryton, from Debian's packages, for the length of a test.
package trytontest

import (
	"bytes"
	_ "embed" // for the seed script
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// How to sign in. User has the groups Account and Stock in both companies. In North, Storekeeper has only Stock,
// and Visitor has no group.
const (
	Database    = "erp"
	User        = "agent"
	Storekeeper = "storekeeper"
	Visitor     = "visitor"
	Password    = "only-4-TESTS"
)

// Debian's Tryton is visible to Debian's Python alone, whichever comes first on the PATH.
const python = "/usr/bin/python3"

var requestLine = regexp.MustCompile(`.* INFO werkzeug .*\n`)

//go:embed seed.py
var seedScript string

// Company holds the ids of one company's books.
type Company struct {
	ID, Receivable, Payable, Revenue int
	Tax                              int // 21%
	Bank                             int // a payment method
}

// Seed holds the ids of the seeded records.
type Seed struct {
	North Company // has one payment method, and all prices and stock
	South Company // has two payment methods

	Acme   int // "Acme S.L.", the only customer with an email address
	Quoted int // "O'Brien & Hijos"
	Exempt int // "100% Export", whose tax rule removes the tax

	Widget  int // 19.99, with 100 in stock
	Gadget  int // 5.00, with 2 in stock
	Service int // has no list price
}

// Server is a running Tryton.
type Server struct {
	Seed
	URL  string
	File string               // its SQLite database
	Mail *testservers.Mailbox // its SMTP server

	authorization string
}

// Start creates, seeds and starts a Tryton that stops with the test. That takes some 20 seconds, so share it
// between subtests.
func Start(t *testing.T) *Server {
	t.Helper()
	const imports = "import proteus, trytond.modules.account_invoice, trytond.modules.stock, trytond.modules.sale"
	if exec.Command(python, "-c", imports).Run() != nil {
		testenv.SkipIfUnavailable(t, "Tryton is not installed; docs/tryton.md lists its Debian packages")
	}

	dir := t.TempDir()
	s := &Server{File: testenv.WriteFile(t, dir, Database+".sqlite", ""), Mail: testservers.StartMailbox(t)}
	address := freeAddress(t)
	s.URL = "http://" + address
	config := testenv.WriteFile(t, dir, "trytond.conf", fmt.Sprintf(`[database]
uri = sqlite://
path = %s
[web]
listen = %s
[email]
uri = smtp://%s
from = invoices@north.test
`, dir, address, s.Mail.Address))
	env := []string{
		"PATH=" + os.Getenv("PATH"),
		"LANG=C.UTF-8",
		"TZ=UTC",
		"DB_NAME=" + Database,
		"TRYTOND_CONFIG=" + config,
		"TRYTONPASSFILE=" + testenv.WriteFile(t, dir, "password", Password),
	}

	run(t, env, "trytond-admin", "-c", config, "-d", Database, "--email", "admin@north.test",
		"--activate-dependencies", "-u", "account_invoice", "stock", "sale")
	ids := run(t, env, python, testenv.WriteFile(t, dir, "seed.py", seedScript), config, Database, Password)
	testenv.RequireNoError(t, json.Unmarshal(ids, &s.Seed))

	serve(t, env, config, address)
	s.signIn(t)
	return s
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func run(t *testing.T, env []string, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return out
}

// serve returns once trytond listens.
func serve(t *testing.T, env []string, config, address string) {
	t.Helper()
	log, err := os.Create(filepath.Join(filepath.Dir(config), "trytond.log"))
	testenv.RequireNoError(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), "trytond", "-c", config, "-d", Database)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	testenv.RequireNoError(t, cmd.Start())

	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(exited)
	}()
	t.Cleanup(func() {
		<-exited
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("trytond's log:\n%s", requestLine.ReplaceAll(text, nil))
		}
	})

	deadline := time.After(2 * time.Minute)
	for {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return
		}
		select {
		case <-exited:
			t.Fatal("trytond exited before it listened")
		case <-deadline:
			t.Fatal("trytond did not listen within two minutes")
		case <-time.After(50 * time.Millisecond):
		}
	}
}
