package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestRejectedSAPPasswordCausesOneFailedLogon(t *testing.T) {
	t.Parallel()
	var failedLogons atomic.Int32
	var isLocked atomic.Bool
	sap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, hasPassword := r.BasicAuth()
		if password != "correct-password" || isLocked.Load() {
			if hasPassword {
				failedLogons.Add(1)
			}
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-CSRF-Token", "csrf-token")
		fmt.Fprint(w, `{"d":{"results":[]}}`)
	}))
	t.Cleanup(sap.Close)
	buildConfig := func(password string) string {
		return fmt.Sprintf(`listen: 127.0.0.1:0
data_dir: data
erps: {books: {adapter: s4hana, url: %q, secrets: {user: PROXY, password: %s}}}
orgs: {acme: {erp: books, vars: {company: '1710'}}}
roles: {clerk: {grants: [product.read]}}
`, sap.URL, password)
	}
	s := newTestServer(t, map[string]string{"countersign.yaml": buildConfig("wrong-password")})
	s.enableOrgAccess("acme")
	clerk := s.newAgent("acme", "clerk", "clerk")
	s.start()
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() { clerk.call("searchProducts", `{}`) })
	}
	calls.Wait()
	assertEqual(t, "failed logons after 12 concurrent calls", failedLogons.Load(), 1)

	s.stop()
	s.start()
	clerk.call("searchProducts", `{}`).assertOutcome("erp_unavailable", "doctor --retry-login")
	stdout, _, _ := s.runCommand("doctor")
	assertContains(t, stdout, "FAILED", "--retry-login")
	assertEqual(t, "failed logons after a restart and doctor", failedLogons.Load(), 1)

	isLocked.Store(true)
	s.reload("countersign.yaml", buildConfig("correct-password"))
	clerk.call("searchProducts", `{}`).assertOutcome("erp_unavailable")
	assertEqual(t, "failed logons after the password changed", failedLogons.Load(), 2)

	isLocked.Store(false)
	assertContains(t, s.mustRunCommand("doctor", "--retry-login"), "works")
	waitUntil(t, "the server sends the password again", func() bool {
		return !strings.Contains(clerk.call("searchProducts", `{}`).raw, "erp_unavailable")
	})
	clerk.call("searchProducts", `{}`).assertOutcome("done")
}
