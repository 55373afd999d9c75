package e2e

import (
	"archive/zip"
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite" // the driver for extendCredentials

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// upgradedSite is the current build on the ledger of a released version.
type upgradedSite struct {
	*testServer
	erp      *faultInjectingProxy
	manifest releaseManifest
}

// forEachRelease runs test for each fixture and store, on a site that holds the files of state.zip whose names start with prefix.
// The site's database is set for PostgreSQL, and is still empty.
func forEachRelease(t *testing.T, prefix string, test func(u *upgradedSite)) {
	t.Helper()
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join(releasesDirectory, "*", "state.zip"))
	if err != nil || len(archives) == 0 {
		t.Fatalf("no fixture in %s: %v", releasesDirectory, err)
	}
	for _, archive := range archives {
		directory := filepath.Dir(archive)
		for _, store := range []string{"sqlite", "postgres"} {
			t.Run(filepath.Base(directory)+"/"+store, func(t *testing.T) {
				t.Parallel()
				u := &upgradedSite{}
				u.testServer, u.erp = newReleaseSite(t, directory)
				testenv.RequireNoError(t, json.Unmarshal([]byte(readFile(t, filepath.Join(directory, "manifest.json"))), &u.manifest))
				u.extractFiles(archive, prefix)
				if store == "postgres" {
					u.database = newDatabase(t)
					u.writeFile("countersign.yaml", readFile(t, u.config))
				}
				test(u)
			})
		}
	}
}

func (u *upgradedSite) extractFiles(archive, prefix string) {
	reader, err := zip.OpenReader(archive)
	testenv.RequireNoError(u.t, err)
	defer reader.Close()
	for _, file := range reader.File {
		if strings.HasPrefix(file.Name, prefix) {
			content, err := fs.ReadFile(reader, file.Name)
			testenv.RequireNoError(u.t, err)
			u.writeFile(file.Name, string(content))
		}
	}
}

// extendCredentials postpones the expiry of OAuth connections, tokens and clients by the fixture's age.
// Their lifetimes cannot be configured to outlast the fixture, and no hash covers these columns.
func (u *upgradedSite) extendCredentials() {
	db, err := sql.Open("sqlite", filepath.Join(u.dir, "data", "ledger.db"))
	testenv.RequireNoError(u.t, err)
	defer db.Close()
	for _, statement := range []string{
		`UPDATE connections SET expires_at = expires_at + ?`,
		`UPDATE tokens SET expires_at = expires_at + ?`,
		`UPDATE clients SET used_at = used_at + ?`,
	} {
		_, err := db.Exec(statement, time.Since(u.manifest.Created).Microseconds())
		testenv.RequireNoError(u.t, err)
	}
}

func (u *upgradedSite) signIn(email string) *browserSession {
	v := u.newAnonymousSession()
	assertContains(u.t, v.submit(v.get("/signin"), "/signin", "email", email, "password", u.manifest.Password).body, "Sign out")
	return v
}

func TestUpgradeOpensAReleasedDataDirectory(t *testing.T) {
	forEachRelease(t, "data/", func(u *upgradedSite) {
		u.extendCredentials()
		if u.database != "" {
			assertContains(u.t, u.mustRunCommand("move"), "Verified")
		}
		u.checkAuditLog()
		u.start()
		u.checkKeys()
		u.checkERPLogin(u.manifest.AccessToken)
		refreshed := u.newOAuthClient(u.manifest.ClientID).refresh(u.manifest.RefreshToken, "resource", fixtureResource)
		u.checkERPLogin(refreshed.Access)
		u.checkWrites()
		u.checkApprovalCompletes()
		u.stop()
		u.mustRunCommand("audit", "verify")
	})
}

func TestUpgradeRestoresAReleasedBackup(t *testing.T) {
	forEachRelease(t, fixtureBackupFile, func(u *upgradedSite) {
		assertContains(u.t, u.mustRunCommand("restore", filepath.Join(u.dir, fixtureBackupFile)), "Verified")
		u.checkAuditLog()
		u.mustRunCommand("reopen", "--allow-keys", "--allow-writes")
		u.start()
		u.checkKeys()
		assertEqual(u.t, "a token from before the restore", u.newBearerAgent(u.manifest.AccessToken).status(), http.StatusUnauthorized)
		_, issued := u.signIn("clerk@example.com").connectToFixture()
		u.checkERPLogin(issued.Access)
		u.checkWrites()
		assertEqual(u.t, "the half-signed approval", u.newBearerAgent(u.manifest.OwnedKey).getApprovalState(u.manifest.CallIDs["half_signed"]), "withdrawn")
		u.stop()
		u.mustRunCommand("audit", "verify")
	})
}

// checkAuditLog verifies the log, its erasure, and that old calls explain and replay under their own policy revisions.
func (u *upgradedSite) checkAuditLog() {
	t, callIDs := u.t, u.manifest.CallIDs
	assertEqual(t, "the signing key", u.mustRunCommand("audit", "key"), u.manifest.AuditKey)
	export := u.mustRunCommand("audit", "export")
	u.mustRunCommand("audit", "verify", "--key", strings.TrimSpace(u.manifest.AuditKey))
	assertContains(t, export, callIDs["erased"], `"kind":"erasure"`)
	assertNotContains(t, export+u.readStoredData(), fixtureErasedText)
	_, problems, _ := u.runCommand("policy", "explain", callIDs["erased"])
	assertContains(t, problems, "erased")

	for name, expected := range map[string]string{
		"frozen": "deny [Payments are frozen.]", "second_payment": "deny [This invoice has a payment already.]", "read": "allow []", "replayable": "allow []",
		"half_signed": "approval [The invoice is above 5,000. (by payment.approve) The invoice is above 5,000. (by payment.release)]",
	} {
		var explanation struct {
			Decision string
			Reasons  []string
		}
		testenv.RequireNoError(t, json.Unmarshal([]byte(u.mustRunCommand("policy", "explain", callIDs[name], "--json")), &explanation))
		assertEqual(t, "the explanation of "+name, fmt.Sprint(explanation.Decision, " ", explanation.Reasons), expected)
	}
	differences := u.differences("policy", "replay", "--policies", filepath.Join(u.dir, "policies"))
	assertEqual(t, "the replay under the last revision", differences, "deny allow true company.rego:4")
}

func (u *upgradedSite) checkKeys() {
	u.newBearerAgent(u.manifest.OwnerlessKey).call("getInvoice", `{"id":"1"}`).assertOutcome("done")
	assertEqual(u.t, "the revoked key", u.newBearerAgent(u.manifest.RevokedKey).status(), http.StatusUnauthorized)
}

// checkERPLogin checks that a call with accessToken reaches the ERP under the login that the release stored.
func (u *upgradedSite) checkERPLogin(accessToken string) {
	u.newBearerAgent(accessToken).call("getInvoice", `{"id":"personal"}`).assertOutcome("done")
	requests := u.erp.listRequests("GET /invoices/personal")
	assertEqual(u.t, "the ERP key", requests[len(requests)-1].header.Get("X-Api-Key"), fixtureERPKey)
}

// checkWrites checks deduplication, history, charges and credits, and settles both unknown writes. It sends no write.
func (u *upgradedSite) checkWrites() {
	t, callIDs, owned := u.t, u.manifest.CallIDs, u.newBearerAgent(u.manifest.OwnedKey)
	retry := owned.call("recordPayment", replayablePayment).assertOutcome("done")
	assertEqual(t, "the retry", fmt.Sprint(retry.Meta.Replay, retry.Meta.CallID, retry.getField("id")), fmt.Sprint(true, callIDs["replayable"], "payment-1"))
	owned.pay("1", 2).assertOutcome("denied", "has a payment already")
	assertEqual(t, "the charges", owned.getBudgetUsed("total")+" "+owned.getBudgetUsed("payments:bakery"), "100 100")
	owned.pay("6", 901).assertOutcome("budget_exceeded")

	assertContains(t, u.mustRunCommand("calls", "list"), callIDs["booked"], callIDs["lost"])
	owned.call("recordPayment", bookedPayment).assertOutcome("outcome_unknown")
	owned.call("recordPayment", lostPayment).assertOutcome("outcome_unknown")
	u.erp.injectFault("GET /payments", respondWith(http.StatusOK, "application/json", fmt.Sprintf(`[{"id":"payment-2","reference":%q}]`, callIDs["booked"])))
	waitUntil(t, "the booked write is found", func() bool { return owned.call("recordPayment", bookedPayment).getField("id") == "payment-2" })
	u.mustRunCommand("calls", "resolve", callIDs["lost"], "--not-written")
	assertEqual(t, "the charges after a release", owned.getBudgetUsed("total")+" "+owned.getBudgetUsed("payments:bakery"), "70 70")
	assertEqual(t, "the credits", owned.call("get_budget", `{}`).assertOutcome("done").getField("credits"), "97")
	assertEqual(t, "writes", u.erp.countWrites(), 0)
}

// checkApprovalCompletes checks that the release's signature survives a retry, and that one more makes the call as it was first planned.
func (u *upgradedSite) checkApprovalCompletes() {
	t, callID, owned := u.t, u.manifest.CallIDs["half_signed"], u.newBearerAgent(u.manifest.OwnedKey)
	link := owned.call("recordPayment", halfSignedPayment).getApprovalURL()
	assertEqual(t, "the retry's link", link, "/approvals/"+callID)
	assertContains(t, u.signIn("treasurer@example.com").submitDecision(link, "approve").body, "Approved and done")
	writes := u.erp.listRequests("POST /payments")
	if len(writes) != 1 {
		t.Fatalf("writes: expected 1, actual %d", len(writes))
	}
	var payment struct {
		Reference string
		Time      time.Time
	}
	testenv.RequireNoError(t, json.Unmarshal([]byte(writes[0].body), &payment))
	assertEqual(t, "the reference", payment.Reference, callID)
	assertEqual(t, "the call has the time at which the fixture was made", payment.Time.Sub(u.manifest.Created) < time.Minute, true)
	assertEqual(t, "the charges", owned.getBudgetUsed("total"), "120")
}
