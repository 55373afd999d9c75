package snapshot_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/snapshot"
)

func TestVendorExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../docs/erps.md")
	testenv.RequireNoError(t, err)
	odooPage, err := os.ReadFile("../docs/odoo.md")
	testenv.RequireNoError(t, err)
	examples := regexp.MustCompile("(?s)```yaml (\\w+)\n(.*?)```").FindAllStringSubmatch(string(page)+string(odooPage), -1)
	if len(examples) != 5 {
		t.Fatalf("the pages have %d examples", len(examples))
	}
	t.Setenv("ERP_KEY", "key")
	t.Setenv("ERP_SECRET", "secret")
	for _, example := range examples {
		t.Run(example[1], func(t *testing.T) {
			c, err := config.Load(testenv.WriteFile(t, t.TempDir(), "countersign.yaml", example[2]+"roles: {viewer: {grants: [invoice.read]}}\n"))
			testenv.RequireNoError(t, err)
			_, err = snapshot.Load(c, snapshot.FetchResult{}, nil)
			testenv.RequireNoError(t, err)
		})
	}
}
