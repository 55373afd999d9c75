package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const inMountNamespaceVariable = "COUNTERSIGN_TEST_IN_MOUNT_NAMESPACE"

// runInMountNamespace runs test in a copy of this process that has a private mount namespace.
func runInMountNamespace(t *testing.T, test func()) {
	if os.Getenv(inMountNamespaceVariable) != "" {
		test()
		return
	}
	if *onPostgres {
		t.Skip("is of SQLite's files")
	}
	t.Parallel()
	if output, err := exec.Command("unshare", "--map-root-user", "--mount", "true").CombinedOutput(); err != nil {
		testenv.SkipIfUnavailable(t, "unshare cannot create a user and mount namespace: "+string(output))
	}
	child := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	child.Env = append(os.Environ(), inMountNamespaceVariable+"=1", "COUNTERSIGN_TEST_BINARY="+binary())
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// newShopOnSmallDisk starts a shop whose data_dir is a tmpfs of 32 MiB, and returns that directory too.
func newShopOnSmallDisk(t *testing.T) (*erpFixture, string) {
	dataDir := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", dataDir).CombinedOutput(); err != nil {
		t.Fatalf("mount: %v\n%s", err, output)
	}
	t.Cleanup(func() { testenv.RequireNoError(t, exec.Command("umount", dataDir).Run()) })
	limits := "rate_limits: {connection: &many {per_second: 100000, burst: 100000}, caller: *many, argument_bytes: {per_second: 100000000, burst: 100000000}}"
	const policy = `deny contains "No searches." if input.tool.name == "searchContacts"` // a denied call is recorded whole, and is fast
	return newERPFixture(t, setup{adapter: readAdapterWithUnboundedQuery(t), policy: policy, config: "data_dir: " + dataDir + "\n" + limits}), dataDir
}

// fillDisk appends to the file filler in dir until no byte fits.
func fillDisk(t *testing.T, dir string) {
	file, err := os.OpenFile(filepath.Join(dir, "filler"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	testenv.RequireNoError(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
}

// recordLargeCalls stores callCount records, each with a query of 500,000 times letter.
func (s *erpFixture) recordLargeCalls(callCount int, letter string) {
	for range callCount {
		s.clerk.call("searchContacts", `{"query":%q}`, strings.Repeat(letter, 500_000)).assertOutcome("denied")
	}
}

// fillLedger makes reads with large arguments until one is refused because the ledger cannot store it.
func (s *erpFixture) fillLedger() {
	query := strings.Repeat("x", 500_000)
	for range 200 {
		if strings.Contains(s.clerk.call("searchContacts", `{"query":%q}`, query).raw, "cannot keep its records") {
			return
		}
	}
	s.t.Fatal("the disk did not fill")
}

func (s *erpFixture) waitUntilCallsSucceed() {
	waitUntil(s.t, "a call succeeds", func() bool { return s.clerk.call("getInvoice", `{"id":"2"}`).outcome() == "done" })
}

func getFileSize(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	testenv.RequireNoError(t, err)
	return info.Size()
}

func TestAdministrationWorksOnAFullDisk(t *testing.T) {
	runInMountNamespace(t, func() {
		s, dataDir := newShopOnSmallDisk(t)
		whileRunning, whileStopped := s.newAgent("acme", "clerk", "first"), s.newAgent("acme", "clerk", "second")
		s.recordLargeCalls(8, "x")
		fillDisk(t, dataDir)
		s.fillLedger()
		s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "first")
		assertEqual(t, "a key revoked on a full disk", whileRunning.status(), http.StatusUnauthorized)

		s.kill()
		fillDisk(t, dataDir)
		s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "second")
		fillDisk(t, dataDir)
		s.start()
		assertEqual(t, "a key revoked without a server", whileStopped.status(), http.StatusUnauthorized)
		s.clerk.call("recordPayment", keyedPayment).assertOutcome("busy", "cannot keep its records")
		assertEqual(t, "payments", s.readPayments(), 0)

		assertContains(t, s.mustRunCommand("audit", "erase", "--containing", "xxxx"), "Erased")
		if size := getFileSize(t, filepath.Join(dataDir, "ledger.db")); size > 2<<20 {
			t.Errorf("ledger.db has %d bytes after the erasure, expected under 2 MiB", size)
		}
		s.waitUntilCallsSucceed()
		s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")
		assertEqual(t, "the reserve's size", getFileSize(t, filepath.Join(dataDir, "reserve")), 8<<20)
		s.mustRunCommand("audit", "verify")
	})
}

func TestCallsResumeAfterAPartialErasureOnAFullDisk(t *testing.T) {
	runInMountNamespace(t, func() {
		s, dataDir := newShopOnSmallDisk(t)
		s.recordLargeCalls(6, "y")
		s.recordLargeCalls(8, "x")
		fillDisk(t, dataDir)
		s.fillLedger()
		// Too much stays for a vacuum, so the space is free only inside the database.
		assertContains(t, s.mustRunCommand("audit", "erase", "--containing", "yyyy"), "6 records")
		s.waitUntilCallsSucceed()
		s.clerk.call("recordPayment", keyedPayment).assertOutcome("done")

		s.fillLedger()
		fillDisk(t, dataDir)
		s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "clerk")
		s.mustRunCommand("audit", "erase", "--containing", "xxxx")
		s.mustRunCommand("audit", "verify")
	})
}
