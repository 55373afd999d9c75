package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/policies/bundletest"
)

func buildDenyingBundle(message string) bundletest.Contents {
	return bundletest.Contents{
		Modules: map[string]string{"shared/p.rego": buildPolicy(`deny contains data.message if input.args.amount > 100`)},
		Data:    map[string]any{"message": message},
	}
}

func (s *testServer) bundleReloads() (outcomes string) {
	for _, r := range s.readAuditRecords("reload") {
		if r.Action == "bundle.reload" {
			outcomes += r.Outcome + " "
		}
	}
	return outcomes
}

func TestLastGoodBundleStaysActive(t *testing.T) {
	signer := bundletest.NewSigner(t)
	var served atomic.Pointer[[]byte]
	var unchanged atomic.Int64
	serve := func(archive []byte) { served.Store(&archive) }
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		archive := *served.Load()
		if archive == nil || r.Header.Get("Authorization") != "Bearer bundle-token" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(archive)))
		if r.Header.Get("If-None-Match") == w.Header().Get("ETag") {
			unchanged.Add(1)
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(archive))
	}))
	t.Cleanup(origin.Close)
	serve(signer.BuildSigned(buildDenyingBundle("First.")))
	s := newERPFixture(t, setup{
		config: fmt.Sprintf("bundle: {url: '%s/?key=url-secret', token: bundle-token, public_key: key.pem, algorithm: ES256, every: 100ms}", origin.URL),
		policy: `deny contains "Beside." if input.args.amount == 13`, files: map[string]string{"key.pem": signer.Public},
	})
	s.clerk.pay("5", 13).assertOutcome("denied", "Beside.")
	first := s.clerk.pay("5", 101).assertOutcome("denied", "First.")
	waitUntil(t, "the origin is asked with its ETag", func() bool { return unchanged.Load() > 1 })

	serve(signer.BuildSigned(buildDenyingBundle("Second.")))
	waitUntil(t, "the new bundle holds", func() bool { return strings.Contains(s.clerk.pay("5", 101).raw, "Second.") })
	assertContains(t, s.mustRunCommand("policy", "explain", first.Meta.CallID), `bundle:shared/p.rego:3: deny "First."`)

	misspelt := bundletest.Contents{Modules: map[string]string{"p.rego": buildPolicy(`deny contains "x" if input.args.amuont > 1`)}}
	for i, bad := range []struct {
		archive         []byte
		expectedMessage string
	}{
		{signer.BuildUnsigned(buildDenyingBundle("Unsigned.")), "missing .signatures.json"},
		{signer.BuildTampered(buildDenyingBundle("Second."), buildDenyingBundle("Tampered.")), "digest mismatch"},
		{signer.BuildSigned(misspelt), "bundle:p.rego:3: there is no input.args.amuont"},
		{make([]byte, 16<<20+1), "larger than 16 MiB"},
		{[]byte("<html>"), "not a .tar.gz"},
		{nil, "answers 503"},
	} {
		serve(bad.archive)
		waitUntil(t, "the fault is logged", func() bool { return strings.Count(s.log.String(), "not reloaded") > i })
		_, problems, _ := s.runCommand("check")
		assertContains(t, problems, bad.expectedMessage)
		assertContains(t, s.log.String(), bad.expectedMessage)
		s.clerk.pay("5", 101).assertOutcome("denied", "Second.")
	}
	assertEqual(t, "audited", s.bundleReloads(), "done "+strings.Repeat("failed ", 6))

	// With its origin away, the other files still reload, a restart has it, and so has the workbench.
	origin.Close()
	s.reload(policyFile, buildPolicy(""))
	s.clerk.pay("5", 13).assertOutcome("done")
	s.stop()
	s.start()
	s.clerk.pay("5", 101).assertOutcome("denied", "Second.")
	assertEqual(t, "audited", s.bundleReloads(), "done "+strings.Repeat("failed ", 8))
	assertContains(t, s.differences("policy", "replay"), "deny allow true company.rego:3")
	assertNotContains(t, s.log.String(), "url-secret", "bundle-token")

	s.stop()
	testenv.RequireNoError(t, os.Remove(filepath.Join(s.dir, "data", "last-good-bundle.tar.gz")))
	_, problems, _ := s.runCommand("serve")
	assertContains(t, problems, "the bundle cannot be fetched")
}

func TestBundleInAFileSetsControls(t *testing.T) {
	signer := bundletest.NewSigner(t)
	closed := func(through string) string {
		return string(signer.BuildSigned(bundletest.Contents{Data: map[string]any{"controls": map[string]any{"closed_periods": map[string]any{"through": through}}}}))
	}
	s := newERPFixture(t, setup{
		config: "bundle: {file: b.tar.gz, public_key: key.pem, algorithm: es256}", files: map[string]string{"key.pem": signer.Public, "b.tar.gz": closed("2999-12-31")},
	})
	s.clerk.pay("5", 1).assertOutcome("denied", "closed through 2999-12-31")
	s.reload("b.tar.gz", closed("2001-12-31"))
	s.clerk.pay("5", 1).assertOutcome("done")

	good := readFile(t, s.config)
	for from, expectedMessage := range map[string]string{"public_key: key.pem,": "public_key is missing", "file: b.tar.gz,": "either a file, or a url"} {
		s.writeFile("countersign.yaml", strings.Replace(good, from, "", 1))
		_, problems, _ := s.runCommand("check")
		assertContains(t, problems, "countersign.yaml:14: ", expectedMessage)
	}
}
