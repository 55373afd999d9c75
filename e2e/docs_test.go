package e2e

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// readDocExample is the first block of a page whose opening fence has this text.
func readDocExample(t *testing.T, page, fence string) string {
	t.Helper()
	_, rest, found := strings.Cut(readFile(t, "../"+page), "```"+fence+"\n")
	if !found {
		t.Fatalf("%s has no %s block", page, fence)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestDocumentedPolicyDoesWhatItSays(t *testing.T) {
	s := newERPFixture(t, setup{files: map[string]string{"policies/docs.rego": readDocExample(t, "docs/policy.md", "rego policy")}})
	assertNotContains(t, s.newAgent("acme", "clerk", "intern").toolNames(), "reserveStock")
	s.clerk.call("recordPayment", `{"invoice":"1","amount":1}`).assertOutcome("denied", "Only a posted")
	s.clerk.call("recordPayment", `{"invoice":"5","amount":1}`).assertOutcome("approval_required")
	s.clerk.call("recordPayment", `{"invoice":"2","amount":501}`).assertOutcome("budget_exceeded")
	s.clerk.call("examineContact", `{"id":"1"}`).assertOutcome("done", "Masked for you by policy: iban")
	s.clerk.call("searchContacts", `{}`).assertOutcome("done")
	s.clerk.call("searchContacts", `{}`).assertOutcome("rate_limited")
}

func TestDocumentedConfigurationPassesCheck(t *testing.T) {
	t.Parallel()
	config := readDocExample(t, "docs/configuration.md", "yaml config") + readDocExample(t, "docs/limits.md", "yaml config-part") +
		readDocExample(t, "docs/clients.md", "yaml config-part")
	assertContains(t, newTestServer(t, map[string]string{"countersign.yaml": config, policyFile: buildPolicy("")}).mustRunCommand("check"), "organisations: 1")
}

func TestDocumentedRequestOfAScriptIsAnswered(t *testing.T) {
	s := newERPFixture(t, setup{})
	head, body, _ := strings.Cut(strings.Replace(readDocExample(t, "docs/clients.md", "http"), "KEY", s.clerk.key, 1), "\n\n")
	var headers []string
	for _, line := range strings.Split(head, "\n")[1:] {
		headers = append(headers, strings.SplitN(line, ": ", 2)...)
	}
	requestLine := strings.Fields(head)
	assertContains(t, s.newAnonymousSession().do(requestLine[0], requestLine[1], body, headers...).body, `"structuredContent":{`, "INV-00002")
}

func TestDocumentedTablePasses(t *testing.T) {
	t.Parallel()
	s := newTestServer(t, map[string]string{"policies/docs_test.yaml": readDocExample(t, "docs/workbench.md", "yaml table")})
	_, err := starter.Write(s.dir)
	testenv.RequireNoError(t, err)
	assertContains(t, s.mustRunCommand("policy", "test"), "5 passed")
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(readFile(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.Contains(anchors(readFile(t, target)), link[2][1:]) {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}

// It tests what is committed, as a newcomer gets it.
func TestInstalledFromGitTheDemoAndTheWalkthroughRun(t *testing.T) {
	t.Parallel()
	root, _ := filepath.Abs("..")
	if err := exec.Command("git", "-C", root, "rev-parse", "HEAD").Run(); err != nil {
		testenv.SkipIfUnavailable(t, "git, or the repository, is missing")
	}
	dir := t.TempDir()
	shell := func(script string) string {
		command := exec.Command("sh", "-ec", script, "sh", (&url.URL{Scheme: "file", Path: root}).String())
		command.Dir, command.Env = dir, append(os.Environ(), "GOBIN="+dir, "PATH="+dir+":"+os.Getenv("PATH"))
		out, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s\n%v\n%s", script, err, out)
		}
		return string(out)
	}
	// The last two lines would serve on fixed ports; the demo runs the same files on free ones.
	steps, _, _ := strings.Cut(readDocExample(t, "README.md", "sh walkthrough"), "countersign sample-erp")
	assertContains(t, shell("git clone -q \"$1\" clone; cd clone\n"+steps), "csk_")
	assertContains(t, shell("rm -rf clone; countersign demo --exit"), "budget_exceeded")
}

// anchors names a page's headings as Markdown viewers do.
func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
