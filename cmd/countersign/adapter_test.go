package main

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// installation is a folder as init makes it, on a sample ERP that must get no write.
type installation struct {
	*testing.T
	dir, config string
	erp         *httptest.Server
}

func newInstallation(t *testing.T) *installation {
	if _, err := exec.LookPath("sh"); err != nil {
		testenv.SkipIfUnavailable(t, "needs sh")
	}
	erp := sampleerp.New()
	w := &installation{T: t, dir: t.TempDir(), erp: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the ERP got %s %s", r.Method, r.URL)
		}
		erp.ServeHTTP(w, r)
	}))}
	t.Cleanup(w.erp.Close)
	w.run("countersign init .", true)
	text, err := os.ReadFile(filepath.Join(w.dir, starter.ConfigFile))
	testenv.RequireNoError(t, err)
	w.config = strings.Replace(string(text), "http://127.0.0.1:18400", w.erp.URL, 1)
	w.change("", "")
	return w
}

func (w *installation) change(from, to string) {
	testenv.WriteFile(w, w.dir, starter.ConfigFile, strings.Replace(w.config, from, to, 1))
}

func (w *installation) run(script string, succeeds bool, parts ...string) {
	w.Helper()
	shell := exec.Command("sh", "-euc", script)
	shell.Dir = w.dir
	printed, err := shell.CombinedOutput()
	output := strings.ReplaceAll(string(printed), w.erp.URL, "http://127.0.0.1:18400")
	output = regexp.MustCompile(`"reference":"\w{26}"`).ReplaceAllString(output, `"reference":"…"`)
	output = regexp.MustCompile(`"date":\d+`).ReplaceAllString(output, `"date":…`)
	if (err == nil) != succeeds || strings.Contains(output, sampleerp.APIKey) {
		w.Errorf("%s: %v\n%s", script, err, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			w.Errorf("%s: %q is not in\n%s", script, part, output)
		}
	}
}

func TestAuthorsManualRuns(t *testing.T) {
	w, page := newInstallation(t), readDoc(t, "adapter-tools.md")
	testenv.WriteFile(t, w.dir, "books.yaml", examples(t, readDoc(t, "adapters.md"), "yaml adapter"))
	tests := examples(t, page, "yaml tests")
	testenv.WriteFile(t, w.dir, "tests.yaml", tests)
	w.run(examples(t, page, "sh"), true, "3 tests passed.", examples(t, page, "text try"), examples(t, page, "text doctor"))

	testenv.WriteFile(t, w.dir, "tests.yaml", strings.Replace(tests, "{id: '17'}", "{id: 17}", 1))
	w.run("countersign adapter test tests.yaml missing.yaml", false, examples(t, page, "text failure"), "missing.yaml: cannot be read", "1 of 3 tests failed")
}

func TestTryShowsAReadsResultAndSaysWhatIsWrong(t *testing.T) {
	w := newInstallation(t)
	w.run(`countersign adapter try searchContacts --org acme`, true, "# contacts: sent", "# result", "Example Bakery")
	w.run(`countersign adapter try getInvoice '{"id":"999"}' --org acme`, false, "/invoices/999", "denied: There is no such invoice.")
	w.run(`countersign adapter try getInvoice --org acme`, false, "missing id")
	w.run(`countersign adapter try getInvoice id=1 --org acme`, false, "one JSON object")
	w.run(`countersign adapter try getInvoce --org acme`, false, `did you mean "getInvoice"?`)
	w.run(`countersign adapter try getInvoice --org acm`, false, `did you mean "acme"?`)
}

func TestDoctorSaysWhatToFix(t *testing.T) {
	w := newInstallation(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, c := range [][3]string{
		{sampleerp.APIKey, "wrong", "login for acme: the ERP did not accept the credentials; check its secrets (api_key)"},
		{"url: http:", "url: https:", "address: that port does not speak TLS"},
		{"", closed.URL, "address: nothing listens on that port"},
	} {
		w.change(cmp.Or(c[0], w.erp.URL), c[1])
		w.run("countersign doctor", false, "FAILED   "+c[2], "1 check failed")
	}
	w.config = strings.Replace(w.config, sampleerp.APIKey, "wrong", 1)
	w.change("\norgs:", "\norgs:\n  b: {erp: sample, vars: {company: 1}}\n  c: {erp: sample, vars: {company: 1}}")
	w.run("countersign doctor", false, "could lock the account", "2 checks failed")
}
