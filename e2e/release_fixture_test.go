package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

var pinRelease = flag.String("pin-release", "", "generate the fixture in this directory of testdata/releases with COUNTERSIGN_TEST_BINARY")

const (
	releasesDirectory = "testdata/releases"
	fixtureResource   = "http://localhost:8080/mcp"
	fixtureBackupFile = "ledger.backup"
	fixtureERPKey     = "personal-test-key"
	fixtureErasedText = "text-to-be-erased"

	replayablePayment = `{"invoice":"1","amount":"10.00","idempotency_key":"replayable"}`
	bookedPayment     = `{"invoice":"2","amount":"20.00","idempotency_key":"booked"}`
	lostPayment       = `{"invoice":"3","amount":"30.00","idempotency_key":"lost"}`
	erasedPayment     = `{"invoice":"4","amount":"40.00","note":"` + fixtureErasedText + `"}`
	halfSignedPayment = `{"invoice":"large","amount":"50.00","idempotency_key":"half-signed"}`
)

// releaseManifest is what a test must know of a fixture's ledger.
type releaseManifest struct {
	Created      time.Time         `json:"created"`
	AuditKey     string            `json:"audit_key"`
	Password     string            `json:"password"`
	OwnedKey     string            `json:"owned_key"`
	OwnerlessKey string            `json:"ownerless_key"`
	RevokedKey   string            `json:"revoked_key"`
	ClientID     string            `json:"client_id"`
	AccessToken  string            `json:"access_token"`
	RefreshToken string            `json:"refresh_token"`
	CallIDs      map[string]string `json:"call_ids"`
}

// newReleaseSite returns a site with the configuration of the fixture in directory, and an ERP that holds no payments.
func newReleaseSite(t *testing.T, directory string) (*testServer, *faultInjectingProxy) {
	t.Helper()
	routes := http.NewServeMux()
	respond := func(pattern, body string) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			respondWith(http.StatusOK, "application/json", body)(w, r, nil)
		})
	}
	respond("GET /invoices/{id}", `{"customer":"bakery","total":"100.00"}`)
	respond("GET /invoices/large", `{"customer":"bakery","total":"9000.00"}`)
	respond("GET /payments", `[]`)
	respond("POST /payments", `{"id":"payment-1"}`)
	erp := newFaultInjectingProxy(t, routes)

	// The files are written after newSite, so that -postgres does not choose the store.
	s := newTestServer(t, map[string]string{})
	s.database, s.env = "", []string{"ERP_URL=" + erp.url}
	for _, name := range []string{"countersign.yaml", "books.yaml", policyFile} {
		s.writeFile(name, readFile(t, filepath.Join(directory, name)))
	}
	return s, erp
}

// connectToFixture authorizes a new client. Unlike connect, it names the fixture's public_url as the resource.
func (v *browserSession) connectToFixture() (*oauthTestClient, tokens) {
	v.t.Helper()
	client := v.register("Fixture agent")
	form := v.get(client.authorization("resource", fixtureResource))
	if form.location != nil {
		form = v.get(form.location.RequestURI())
	}
	granted := v.submit(form, "/consent", "answer", "allow", "org", "acme", "scope", "erp.read", "scope", "erp.write")
	if granted.location == nil {
		v.t.Fatalf("consent was not given: %s", granted.body)
	}
	return client, client.exchange(granted.location.Query().Get("code"), "resource", fixtureResource)
}

func TestGenerateReleaseFixture(t *testing.T) {
	if *pinRelease == "" {
		t.Skip("runs only with -pin-release")
	}
	if os.Getenv("COUNTERSIGN_TEST_BINARY") == "" {
		t.Fatal("-pin-release needs the released binary in COUNTERSIGN_TEST_BINARY")
	}
	directory, err := filepath.Abs(filepath.Join(releasesDirectory, *pinRelease))
	testenv.RequireNoError(t, err)
	if _, err := os.Stat(filepath.Join(directory, "state.zip")); err == nil {
		t.Fatalf("%s is already pinned", *pinRelease)
	}
	s, erp := newReleaseSite(t, directory)
	// Relative paths keep the temporary directory's name out of the ledger.
	t.Chdir(s.dir)
	s.config = "countersign.yaml"
	manifest := releaseManifest{Created: time.Now().UTC(), Password: password, CallIDs: map[string]string{}}

	s.writeFile(policyFile, readFile(t, filepath.Join(directory, "superseded.rego")))
	s.enableOrgAccess("acme")
	s.mustRunCommand("credits", "add", "acme", "100")
	s.start()
	owner, approver := s.createUser("clerk@example.com", "acme", "clerk"), s.createUser("approver@example.com", "acme", "approver")
	s.createUser("treasurer@example.com", "acme", "treasurer")
	owned := s.newAgent("acme", "clerk", "owned", "--owner", owner.email)
	manifest.OwnedKey, manifest.OwnerlessKey, manifest.RevokedKey = owned.key, s.newAgent("acme", "clerk", "ownerless").key, s.newAgent("acme", "clerk", "revoked").key
	s.mustRunCommand("key", "revoke", "--org", "acme", "--name", "revoked")
	manifest.CallIDs["frozen"] = owned.pay("5", 5).assertOutcome("denied", "frozen").Meta.CallID
	s.mustRunCommand("rotate", "signing-key")
	s.reload(policyFile, readFile(t, filepath.Join(directory, policyFile)))

	loginForm := owner.get("/account/erp/books")
	assertContains(t, owner.submit(loginForm, loginForm.url.Path, "secret.api_key", fixtureERPKey).body, "is linked")
	client, issued := owner.connectToFixture()
	manifest.ClientID, manifest.AccessToken, manifest.RefreshToken = client.id, issued.Access, issued.Refresh
	manifest.CallIDs["read"] = s.newBearerAgent(issued.Access).call("getInvoice", `{"id":"1"}`).assertOutcome("done").Meta.CallID

	manifest.CallIDs["replayable"] = owned.call("recordPayment", replayablePayment).assertOutcome("done").Meta.CallID
	manifest.CallIDs["second_payment"] = owned.pay("1", 1).assertOutcome("denied", "has a payment already").Meta.CallID
	manifest.CallIDs["erased"] = owned.call("recordPayment", erasedPayment).assertOutcome("done").Meta.CallID
	s.mustRunCommand("audit", "erase", "--call", manifest.CallIDs["erased"])
	erp.injectFault("POST /payments", dropResponse)
	manifest.CallIDs["booked"] = owned.call("recordPayment", bookedPayment).assertOutcome("outcome_unknown").Meta.CallID
	manifest.CallIDs["lost"] = owned.call("recordPayment", lostPayment).assertOutcome("outcome_unknown").Meta.CallID
	waiting := owned.call("recordPayment", halfSignedPayment)
	manifest.CallIDs["half_signed"] = waiting.Meta.CallID
	assertContains(t, approver.submitDecision(waiting.getApprovalURL(), "approve").body, "Approved</span>", "waits for someone else")
	s.stop()

	s.mustRunCommand("backup", fixtureBackupFile)
	manifest.AuditKey = s.mustRunCommand("audit", "key")
	encoded, err := json.MarshalIndent(manifest, "", "  ")
	testenv.RequireNoError(t, err)
	if !t.Failed() {
		testenv.WriteFile(t, directory, "manifest.json", fmt.Sprintln(string(encoded)))
		testenv.WriteFile(t, directory, "state.zip", zipFiles(t, "data", fixtureBackupFile))
	}
}

// zipFiles returns a ZIP archive of the regular files at or below the relative paths in roots.
func zipFiles(t *testing.T, roots ...string) string {
	t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, root := range roots {
		testenv.RequireNoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			file, err := writer.Create(filepath.ToSlash(path))
			if err == nil {
				_, err = file.Write([]byte(readFile(t, path)))
			}
			return err
		}))
	}
	testenv.RequireNoError(t, writer.Close())
	return archive.String()
}
