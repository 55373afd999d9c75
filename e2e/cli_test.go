package e2e

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// cliFixture is a user's machine, with a home of its own.
type cliFixture struct {
	*testServer
	home string
	env  []string
}

func (s *testServer) newCLIFixture(env ...string) *cliFixture {
	home := s.t.TempDir()
	return &cliFixture{s, home, append(env, "HOME="+home, "XDG_CONFIG_HOME="+home, "PATH="+filepath.Dir(binary())+":"+os.Getenv("PATH"))}
}

func (a *agent) desk() *cliFixture {
	return a.newCLIFixture("COUNTERSIGN_URL="+a.url(), "COUNTERSIGN_KEY="+a.key)
}

func (d *cliFixture) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(d.t.Context(), program, args...)
	command.Env = d.env
	return command
}

// assertExitStatus runs a line of bash, and returns all that it printed.
func (d *cliFixture) assertExitStatus(status int, line string) string {
	d.t.Helper()
	shell := d.command("bash", "-ec", line)
	out, _ := shell.CombinedOutput()
	if shell.ProcessState.ExitCode() != status {
		d.t.Errorf("%s\nended with %v, not %d:\n%s", line, shell.ProcessState, status, out)
	}
	return string(out)
}

// login answers the consent page, and returns the command's status.
func (d *cliFixture) login(person *browserSession, answer string, flags ...string) int {
	d.t.Helper()
	var printed lockedBuffer
	command := d.command(binary(), append([]string{"login", d.host(), "--no-browser"}, flags...)...)
	command.Stderr = &printed
	testenv.RequireNoError(d.t, command.Start())
	waitUntil(d.t, "login prints a link", func() bool { return strings.Count(printed.String(), "\n") > 1 })
	link, err := url.Parse(strings.Split(printed.String(), "\n")[1])
	testenv.RequireNoError(d.t, err)
	back := person.submit(person.get(link.RequestURI()), "/consent", "answer", answer, "org", "*", "scope", "erp.read", "scope", "erp.write").location
	for _, visit := range []struct {
		url    string
		status int
	}{{strings.Replace(back.String(), "state=", "state=other", 1), http.StatusBadRequest}, {back.String(), http.StatusOK}} {
		response, err := http.Get(visit.url)
		testenv.RequireNoError(d.t, err)
		assertEqual(d.t, visit.url, response.StatusCode, visit.status)
		response.Body.Close()
	}
	_ = command.Wait()
	return command.ProcessState.ExitCode()
}

func (d *cliFixture) loginsFile() string {
	path, _, _ := strings.Cut(d.assertExitStatus(0, `find "$HOME" -name logins.json`), "\n")
	return path
}

func TestDocumentedSessionSignsInCallsAndSignsOut(t *testing.T) {
	s := newERPFixture(t, setup{config: "oauth: {clients: {cli: {name: CLI, redirect_uris: [http://127.0.0.1/callback]}}}"})
	clerk, d := s.createUser("clerk@example.com", "acme", "clerk"), s.newCLIFixture()
	assertContains(t, d.assertExitStatus(3, "countersign tools"), "countersign login")
	assertEqual(t, "a login that is denied", d.login(clerk, "deny"), 3)
	assertEqual(t, "a login with a given client", d.login(clerk, "allow", "--client-id", "cli"), 0)
	assertEqual(t, "a login", d.login(clerk, "allow"), 0)
	info, err := os.Stat(d.loginsFile())
	testenv.RequireNoError(t, err)
	assertEqual(t, "the mode", info.Mode().Perm(), 0o600)
	token := s.newBearerAgent(regexp.MustCompile(`csa_[^"]+`).FindString(readFile(t, d.loginsFile())))
	assertEqual(t, "the token", token.status(), http.StatusOK)
	assertContains(t, d.assertExitStatus(0, "countersign __complete call record"), "recordPayment\tRecord a payment\n:4")
	assertContains(t, d.assertExitStatus(0, readDocExample(t, "docs/cli.md", "sh completion")+"complete -p countersign"), "__start_countersign")

	assertContains(t, d.assertExitStatus(0, readDocExample(t, "docs/cli.md", "sh session")), "Acme Works  false", "recordPayment", "INV-00002", `"amount":"19.90"`, "Signed out")
	assertEqual(t, "payments", s.readPayments(), 1)
	assertEqual(t, "the token afterwards", token.status(), http.StatusUnauthorized)
	assertEqual(t, "revocations", strings.Count(s.mustRunCommand("audit", "search", "--kind", "admin"), "connection.revoke"), 2)
	assertNotContains(t, readFile(t, d.loginsFile()), "csa_", "csr_")
	d.assertExitStatus(3, "countersign tools")
}

func TestParallelCommandsRefreshOnce(t *testing.T) {
	s := newERPFixture(t, setup{config: "oauth: {refresh_grace: 1ms}"})
	d := s.newCLIFixture()
	d.login(s.createUser("clerk@example.com", "acme", "clerk"), "allow")
	path := d.loginsFile()
	age := func() {
		testenv.RequireNoError(t, os.WriteFile(path, []byte(strings.Replace(readFile(t, path), `"refresh_at":"2`, `"refresh_at":"1`, 1)), 0o600))
	}
	age()
	var commands sync.WaitGroup
	for range 8 {
		commands.Go(func() { d.assertExitStatus(0, "countersign orgs") })
	}
	commands.Wait()
	assertNotContains(t, readFile(t, path), `"refresh_at":"1`)

	s.mustRunCommand("person", "disable", "clerk@example.com")
	assertContains(t, d.assertExitStatus(3, "countersign orgs"), "countersign login")
	age()
	assertContains(t, d.assertExitStatus(3, "countersign orgs"), "has ended")
	s.stop()
	assertContains(t, d.assertExitStatus(6, "countersign logout"), "still signed in")
	assertContains(t, d.assertExitStatus(0, "countersign logout --force --json"), `"revoked":false`)
}

func TestCallsExitStatusSaysWhatToDo(t *testing.T) {
	b := newExampleFixture(t, "")
	d := b.clerk.desk()
	assertContains(t, d.assertExitStatus(0, `countersign call getInvoice '{"id":"7"}' --json`), `"id":9007199254740993,"price":12345678901234567.89`)
	d.assertExitStatus(0, `printf '\xef\xbb\xbf{"customer":"C-1",\r\n"amount":123456789.1234567890}\r\n' | countersign call createInvoice -`)
	assertContains(t, b.erp.listRequests("POST")[0].body, "123456789.1234567890")
	assertNotContains(t, d.assertExitStatus(0, `countersign call execute '{"code":"return \"\u009b2J\""}'`), "\u009b")
	assertContains(t, d.assertExitStatus(0, "countersign tools --json"), `"inputSchema"`)
	assertContains(t, d.assertExitStatus(1, "COUNTERSIGN_KEY= countersign tools"), "COUNTERSIGN_KEY is empty")
	assertContains(t, d.assertExitStatus(2, `countersign call getInvoice '{"id":1,"id":2}'`), "duplicate")
	d.assertExitStatus(2, "countersign call getInvoice")
	d.assertExitStatus(2, "countersign call noSuchTool")
	d.assertExitStatus(3, "COUNTERSIGN_KEY=csk_wrong countersign tools")
	assertContains(t, d.assertExitStatus(4, `countersign call createInvoice '{"customer":"C-1","amount":0}' --json 2>/dev/null`), `{"error":{"call_id":"`, `"code":-31403`, `"reason":"denied"`)
	assertContains(t, d.assertExitStatus(5, `countersign call recordPayment '{"invoice":"big","amount":5}'`), "/approvals/")
	d.assertExitStatus(7, `countersign call execute '{"code":"countersign.call(\"createInvoice\", {customer: \"C-2\", amount: 1}); throw 1"}'`)
	b.erp.injectFault("POST /invoices", dropResponse)
	d.assertExitStatus(7, `countersign call createInvoice '{"customer":"C-3","amount":1}'`)
	b.stop()
	assertContains(t, d.assertExitStatus(6, "countersign call get_budget"), "nothing was sent")
}

func TestCutResultInJSONIsNotTakenForWhole(t *testing.T) {
	s := newERPFixture(t, setup{config: "agents: {max_result_bytes: 400}"})
	lines := strings.Repeat(`,{"product":"1","quantity":1}`, 12)[1:]
	id := s.clerk.call("createInvoice", `{"customer":"1","lines":[%s]}`, lines).assertOutcome("done").getField("id")
	d, read := s.clerk.desk(), `countersign call getInvoice '{"id":"`+id+`"}' --json`
	assertContains(t, d.assertExitStatus(0, read+" >/dev/null"), "was cut", "read_more")
	assertNotContains(t, d.assertExitStatus(0, read+" 2>/dev/null"), "was cut")
}
