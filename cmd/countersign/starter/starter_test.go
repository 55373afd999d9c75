package starter_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestConfigurationAgreesWithTheConstants(t *testing.T) {
	paths, err := starter.Write(filepath.Join(t.TempDir(), "new", "folder"))
	testenv.RequireNoError(t, err)
	config, err := os.ReadFile(paths[0])
	testenv.RequireNoError(t, err)
	for _, expected := range []string{"listen: " + starter.Listen, "url: http://" + starter.ERPListen, starter.Org + ":", "api_key: " + sampleerp.APIKey} {
		if !strings.Contains(string(config), expected) {
			t.Errorf("the configuration lacks %q", expected)
		}
	}
}

func TestOneExistingFileStopsAllWriting(t *testing.T) {
	dir := t.TempDir()
	policy := testenv.WriteFile(t, dir, "policies/finance.rego", "mine")
	if _, err := starter.Write(dir); err == nil || !strings.Contains(err.Error(), policy) {
		t.Errorf("error %v, want one that names %s", err, policy)
	}
	if text, _ := os.ReadFile(policy); string(text) != "mine" {
		t.Errorf("the policy became %q", text)
	}
	if _, err := os.Stat(filepath.Join(dir, starter.ConfigFile)); err == nil {
		t.Error("the configuration was written")
	}
}
