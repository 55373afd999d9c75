package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const conformanceSuite = "client/node_modules/.bin/conformance"

type conformanceCheck struct{ ID, Status, ErrorMessage string }

var resultsDirectory = regexp.MustCompile(`^(?:server-)?(.+?)(?:-\d{4}-\d\d-\d\dT.*)?$`)

// conformanceChecks reads what the suite has saved, by scenario.
func conformanceChecks(t *testing.T, dir string) map[string][]conformanceCheck {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	scenarios := map[string][]conformanceCheck{}
	for _, file := range files {
		var checks []conformanceCheck
		testenv.RequireNoError(t, json.Unmarshal([]byte(readFile(t, file)), &checks))
		scenarios[resultsDirectory.FindStringSubmatch(filepath.Base(filepath.Dir(file)))[1]] = checks
	}
	return scenarios
}

// forwarder adds the agent's credential to each request, and leaves Host and Origin as they are.
func (a *agent) forwarder() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Transport: a, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL = &url.URL{Scheme: "http", Host: a.host(), Path: r.In.URL.Path}
		// net/http closes the inbound body when the response starts. If the transport has not read its EOF by then,
		// it closes the connection and truncates a streamed response.
		if r.Out.Body != nil {
			body, _ := io.ReadAll(r.Out.Body) // the transport rejects a body that is shorter than ContentLength
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}}
}

// listDocumentedNames is the names in one table of docs/conformance.md, from the rows that have the text.
func listDocumentedNames(t *testing.T, heading, text string) (names []string) {
	_, section, _ := strings.Cut(readFile(t, "../docs/conformance.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); len(cells) == 4 && strings.Contains(cells[1], text) {
			for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cells[2], -1) {
				names = append(names, name[1])
			}
		}
	}
	return names
}

func matches(pattern string) func(name string) bool {
	return func(name string) bool { found, _ := path.Match(pattern, name); return found }
}

// describeFailedChecks is empty for a scenario that passes. Its checks of the wire's schema alone prove nothing about it.
func describeFailedChecks(checks []conformanceCheck, excused []string) (faults string) {
	proven := false
	for _, check := range checks {
		passes := check.Status == "SUCCESS"
		proven = proven || passes && !strings.HasPrefix(check.ID, "wire-schema")
		if check.Status != "INFO" && passes == slices.Contains(excused, check.ID) {
			faults += fmt.Sprintln(check)
		}
	}
	if !proven {
		faults += "nothing was checked"
	}
	return faults
}

// newFixtureSite serves the tools that the suite asks for, and returns a key that holds them.
func newFixtureSite(t *testing.T) *agent {
	s := newTestServer(t, map[string]string{"adapter.yaml": readFile(t, "testdata/conformance.yaml"), "countersign.yaml": `listen: 127.0.0.1:0
erps: {sample: {adapter: adapter.yaml, url: "` + newFaultInjectingProxy(t, sampleerp.New()).url + `", secrets: {api_key: sample-erp-key}}}
orgs: {acme: {erp: sample}}
roles: {suite: {grants: [fixture.call]}}
rate_limits: {connection: &many {per_second: 1000, burst: 1000}, caller: *many, list: *many}
`})
	s.enableOrgAccess("acme")
	s.start()
	return s.newAgent("acme", "suite", "suite")
}

// It does not run in parallel, since the suite allows some replies only half a second.
func TestConformanceSuitesServerScenariosGoAsDocumented(t *testing.T) {
	requireCurrentNode(t)
	s := newFixtureSite(t)
	front := httptest.NewServer(s.forwarder())
	defer front.Close()
	run := func(args ...string) map[string][]conformanceCheck {
		dir := t.TempDir()
		// Its exit status counts the scenarios that are left out.
		out, _ := exec.CommandContext(t.Context(), "node", append([]string{conformanceSuite, "server", "--url", front.URL + "/mcp", "--output-dir", dir}, args...)...).CombinedOutput()
		assertContains(t, strings.ToLower(string(out)), "passed")
		return conformanceChecks(t, dir)
	}

	excused, leftOut := listDocumentedNames(t, "Checks left out", ""), listDocumentedNames(t, "Scenarios left out", "")
	for _, revision := range []string{"2026-07-28", "2025-11-25"} {
		results := run("--requirements", revision)
		for _, name := range listDocumentedNames(t, "Passed", revision) {
			for attempt := 1; name == "server-stateless" && attempt < 3 && describeFailedChecks(results[name], excused) != ""; attempt++ {
				t.Logf("%s runs again, in case a busy machine missed its deadlines:\n%s", name, describeFailedChecks(results[name], excused))
				results[name] = run("--scenario", name, "--spec-version", revision)[name]
			}
			assertEqual(t, revision+" "+name, describeFailedChecks(results[name], excused), "")
			delete(results, name)
		}
		for name, checks := range results {
			if describeFailedChecks(checks, nil) == "" || !slices.ContainsFunc(leftOut, func(pattern string) bool { return matches(pattern)(name) }) {
				t.Errorf("%s %s passes though it is left out, or is not documented: %v", revision, name, checks)
			}
		}
	}

	// The suite takes any final result for a good one, even a refusal.
	done := map[string]bool{}
	for _, call := range s.readAuditRecords("call") {
		done[call.Tool] = done[call.Tool] || call.Outcome == "done"
	}
	for _, fixture := range []string{"simple_text", "tool_with_progress", "input_required_result_elicitation", "input_required_result_request_state", "input_required_result_multi_round"} {
		assertEqual(t, fixture+" was carried out", done["test_"+fixture], true)
	}

	listing, err := exec.Command("node", conformanceSuite, "list", "--server").Output()
	testenv.RequireNoError(t, err)
	var all []string
	for _, found := range regexp.MustCompile(`(?m)^ +- (\S+)`).FindAllStringSubmatch(string(listing), -1) {
		all = append(all, found[1])
	}
	undocumented := slices.Clone(all)
	for _, pattern := range append(leftOut, listDocumentedNames(t, "Passed", "")...) {
		assertEqual(t, "the suite has "+pattern, slices.ContainsFunc(all, matches(pattern)), true)
		undocumented = slices.DeleteFunc(undocumented, matches(pattern))
	}
	assertEqual(t, "scenarios that the page lacks", strings.Join(undocumented, " "), "")
}
