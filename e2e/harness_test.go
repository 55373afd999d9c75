// Package e2e tests the built binary as its users meet it: files, commands, and MCP over HTTP.
package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// binary is the product as users build it. crashingBinary also has the crash points.
var binary, crashingBinary func() string

// afterAll holds what must be stopped once every test has run.
var afterAll []func()

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "countersign-e2e-")
	if err != nil {
		panic(err)
	}
	binary = sync.OnceValue(func() string { return build(filepath.Join(dir, "countersign")) })
	crashingBinary = sync.OnceValue(func() string { return build(filepath.Join(dir, "countersign-faults"), "-tags=faults") })
	code := m.Run()
	for _, stop := range afterAll {
		stop()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// build compiles the product to path. If COUNTERSIGN_TEST_BINARY is set, it returns that binary instead of
// a build without flags, so that a regression test can be shown to fail on an earlier release.
func build(path string, flags ...string) string {
	if prebuilt := os.Getenv("COUNTERSIGN_TEST_BINARY"); prebuilt != "" && len(flags) == 0 {
		return prebuilt
	}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	if out, err := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"../cmd/countersign"})...).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building: %v\n%s", err, out))
	}
	return path
}

// testServer is one installation: its files, its ledger and, once started, its server.
type testServer struct {
	t        *testing.T
	dir      string
	config   string
	database string   // that -postgres adds to the configuration
	env      []string // for the server and the commands
	binary   func() string

	balanced []*testServer // if set, requests go to one of these

	mutex   sync.Mutex
	address string
	server  *exec.Cmd
	exited  chan struct{}
	log     lockedBuffer
}

// newTestServer writes files, by their paths, one of which is countersign.yaml. Its listen should have port 0.
func newTestServer(t *testing.T, files map[string]string) *testServer {
	t.Helper()
	s := &testServer{t: t, dir: t.TempDir(), binary: binary}
	s.config = filepath.Join(s.dir, "countersign.yaml")
	if *onPostgres && !strings.Contains(files["countersign.yaml"], "database: ") {
		s.database = newDatabase(t)
	}
	for name, text := range files {
		s.writeFile(name, text)
	}
	t.Cleanup(s.cleanUp)
	return s
}

func (s *testServer) cleanUp() {
	s.kill()
	log := s.log.String()
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panicked") {
		s.t.Error("the server raced or panicked")
	}
	if s.t.Failed() {
		s.t.Logf("the server's log ends:\n%s", log[max(0, len(log)-4000):])
	}
}

func (s *testServer) writeFile(name, text string) {
	s.t.Helper()
	if name == "countersign.yaml" && s.database != "" && !strings.Contains(text, s.database) {
		text += "\ndatabase: " + s.database + "\n"
	}
	testenv.WriteFile(s.t, s.dir, name, text)
}

// runCommand runs a command with the site's --config.
func (s *testServer) runCommand(args ...string) (stdout, stderr string, err error) {
	command := exec.Command(binary(), append(args, "--config", s.config)...)
	var out, problems strings.Builder
	command.Stdout, command.Stderr, command.Env = &out, &problems, append(os.Environ(), s.env...)
	err = command.Run()
	return out.String(), problems.String(), err
}

// mustRunCommand is try for a command that must succeed.
func (s *testServer) mustRunCommand(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.runCommand(args...)
	if err != nil {
		s.t.Fatalf("countersign %s: %v\n%s", strings.Join(args, " "), err, stderr)
	}
	return stdout
}

// enableOrgAccess gives an organisation's keys access.
func (s *testServer) enableOrgAccess(org string) {
	s.t.Helper()
	s.mustRunCommand("org", "set", org, "--default-access=true")
}

var servingLine = regexp.MustCompile(`"serving".*"address":"([^"]+)"`)

// start runs the server, with more environment if given, and waits until it listens.
func (s *testServer) start(env ...string) {
	s.t.Helper()
	server, exited := exec.Command(s.binary(), "serve", "--config", s.config), make(chan struct{})
	server.Stderr, server.Env = &s.log, slices.Concat(os.Environ(), s.env, env)
	before := len(s.log.String())
	testenv.RequireNoError(s.t, server.Start())
	go func() { _ = server.Wait(); close(exited) }()
	s.server, s.exited = server, exited
	waitUntil(s.t, "the server listens", func() bool {
		found := servingLine.FindStringSubmatch(s.log.String()[before:])
		select {
		case <-exited:
			s.t.Fatal("the server exited")
		default:
		}
		if found != nil {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			s.address = found[1]
		}
		return found != nil
	})
}

func (s *testServer) signal(signal syscall.Signal) {
	if s.server != nil {
		_ = s.server.Process.Signal(signal) // fails only if it has exited
	}
}

func (s *testServer) kill() {
	s.signal(syscall.SIGKILL)
	if s.server != nil {
		<-s.exited
	}
}

func (s *testServer) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	<-s.exited
	if !s.server.ProcessState.Success() {
		s.t.Fatalf("the server stopped with %s", s.server.ProcessState)
	}
}

// host is where the server listens now. It changes with each start.
func (s *testServer) host() string {
	if s.balanced != nil {
		return s.balanced[rand.IntN(len(s.balanced))].host()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.address
}

func (s *testServer) url() string { return "http://" + s.host() + "/mcp" }

// reload changes a file, and waits until the server has taken it up.
func (s *testServer) reload(name, text string) {
	s.t.Helper()
	before := strings.Count(s.log.String(), `"reloaded"`)
	s.writeFile(name, text)
	waitUntil(s.t, "the server reloads", func() bool { return strings.Count(s.log.String(), `"reloaded"`) > before })
}

// record is a line of the audit log.
type record struct {
	Seq, Count                                                         int
	Time                                                               time.Time
	Kind, Org, Caller, Client, Tool, Decision, Outcome, Reason, Action string
	CallID                                                             string `json:"call_id"`
	CallerName                                                         string `json:"caller_name"`
	Policy                                                             string `json:"policy_revision"`
	Earlier                                                            string `json:"earlier_call"`
	Script                                                             string `json:"script_call"`
	ReplyBytes                                                         int    `json:"reply_bytes"`
	Args, Facts, Result                                                json.RawMessage
}

// readAuditRecords exports the log, and returns the records of the given kinds.
func (s *testServer) readAuditRecords(kinds ...string) (records []record) {
	s.t.Helper()
	for line := range strings.Lines(s.mustRunCommand("audit", "export")) {
		var r record
		testenv.RequireNoError(s.t, json.Unmarshal([]byte(line), &r))
		if slices.Contains(kinds, r.Kind) {
			records = append(records, r)
		}
	}
	return records
}

var waitUntil = testenv.WaitUntil

func assertEqual[T comparable](t *testing.T, label string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %v, want %v", label, actual, expected)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func assertNotContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
