package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/policies/bundletest"
)

const limitFile = "policies/limit.rego"

var limitRule = buildPolicy(`deny contains "Over the limit." if input.args.amount > 100`)

// waitForLog waits until the server has logged text more than count times.
func (s *testServer) waitForLog(text string, count int) {
	s.t.Helper()
	waitUntil(s.t, "the server logs "+text, func() bool { return strings.Count(s.log.String(), text) > count })
}

func TestWatchedReloadNeverDropsAPolicyFile(t *testing.T) {
	b := newConsoleFixture(t, setup{files: map[string]string{limitFile: limitRule}})
	testenv.RequireNoError(t, os.Remove(filepath.Join(b.dir, limitFile)))
	b.waitForLog("a reload is pending", 0)
	b.clerk.pay("5", 101).assertOutcome("denied", "Over the limit.")
	assertContains(t, b.admin.get(acme+"/activity").text(), "A reload is pending", "limit.rego", "SIGHUP")
	reloads := b.readAuditRecords("reload")
	assertEqual(t, "audited outcome", reloads[len(reloads)-1].Outcome, "pending")

	b.reload(limitFile, limitRule)
	assertNotContains(t, b.admin.get(acme+"/activity").text(), "A reload is pending")

	// A configuration that is cut short can lose the whole directory.
	config := readFile(t, b.config)
	b.writeFile("countersign.yaml", strings.Replace(config, "policies: policies\n", "", 1))
	b.waitForLog("a reload is pending", 1)
	b.clerk.pay("5", 101).assertOutcome("denied", "Over the limit.")

	b.signal(syscall.SIGHUP)
	b.waitForLog(`"reloaded"`, 1)
	b.clerk.pay("5", 101).assertOutcome("done")
}

func TestWatchedReloadNeverDropsADataFile(t *testing.T) {
	const dataFile = "policies/controls/data.yaml"
	s := newERPFixture(t, setup{files: map[string]string{dataFile: "closed_periods: {through: '2999-12-31'}\n"}})
	s.writeFile(dataFile, "")
	waitUntil(t, "the reload is rejected", func() bool { return len(s.readAuditRecords("reload")) > 1 })
	s.clerk.pay("5", 1).assertOutcome("denied", "closed through")
	testenv.RequireNoError(t, os.Remove(filepath.Join(s.dir, dataFile)))
	waitUntil(t, "the reload is rejected again", func() bool { return len(s.readAuditRecords("reload")) > 2 })
	s.clerk.pay("5", 1).assertOutcome("denied", "closed through")
}

func TestWatchedReloadWaitsForStableFiles(t *testing.T) {
	s := newERPFixture(t, setup{files: map[string]string{limitFile: limitRule}})
	// The first line of the file is a valid policy without the rule.
	writtenAt := time.Now()
	s.reload(limitFile, buildPolicy(""))
	reloads := s.readAuditRecords("reload")
	if delay := reloads[len(reloads)-1].Time.Sub(writtenAt); delay < 990*time.Millisecond {
		t.Errorf("the file was loaded %s after it was written, expected at least 1s", delay)
	}
}

func TestEmptyPolicyDirectoryIsAnError(t *testing.T) {
	t.Parallel()
	s := newTestServer(t, map[string]string{"countersign.yaml": setup{}.configText("http://127.0.0.1:1"), "policies/README.md": "Rules go here."})
	_, stderr, err := s.runCommand("check")
	if err == nil {
		t.Fatal("check accepted a policy directory without rules")
	}
	assertContains(t, stderr, "countersign.yaml:2: ", "is empty of rules and data")
}

func TestOlderBundleIsRejected(t *testing.T) {
	signer := bundletest.NewSigner(t)
	buildBundle := func(message, revision string) string {
		contents := buildDenyingBundle(message)
		contents.Revision = revision
		return string(signer.BuildSigned(contents))
	}
	first := buildBundle("First.", "")
	s := newERPFixture(t, setup{
		config: "bundle: {file: b.tar.gz, public_key: key.pem, algorithm: ES256, every: 100ms}",
		files:  map[string]string{"key.pem": signer.Public, "b.tar.gz": first},
	})
	publish := func(archive string) {
		testenv.RequireNoError(t, os.Rename(testenv.WriteFile(t, s.dir, "draft", archive), filepath.Join(s.dir, "b.tar.gz")))
	}
	waitForDenial := func(message string) {
		waitUntil(t, "the bundle is active", func() bool { return strings.Contains(s.clerk.pay("5", 101).raw, message) })
	}
	publish(buildBundle("Second.", ""))
	waitForDenial("Second.")
	publish(first)
	s.waitForLog("is older than the active one", 0)
	s.clerk.pay("5", 101).assertOutcome("denied", "Second.")

	publish(buildBundle("Tenth.", "10"))
	waitForDenial("Tenth.")
	publish(buildBundle("Ninth.", "9"))
	s.waitForLog(`its revision \"9\" is older than \"10\"`, 0)
	s.stop()
	s.start()
	s.clerk.pay("5", 101).assertOutcome("denied", "Tenth.")

	// A new replica has no copy in data_dir. It must not start on the older bundle.
	s.stop()
	testenv.RequireNoError(t, os.Remove(filepath.Join(s.dir, "data", "last-good-bundle.tar.gz")))
	_, stderr, _ := s.runCommand("serve")
	assertContains(t, stderr, `its revision "9" is older than "10"`)

	publish(buildBundle("First.", "11"))
	s.start()
	s.clerk.pay("5", 101).assertOutcome("denied", "First.")
}
