package e2e

import (
	"errors"
	"io"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// checkDeployed runs `countersign check` on files, beside the secrets that an operator adds.
func checkDeployed(t *testing.T, files map[string]string) {
	t.Helper()
	certificate := testenv.NewCertificate(t, time.Hour)
	maps.Copy(files, map[string]string{
		"erp_api_key": "a-key", "database_password": "a-password", "collector_key": "a-key", "tls/tls.crt": certificate.PEM, "tls/tls.key": certificate.KeyPEM,
	})
	s := newTestServer(t, files)
	s.env = []string{"ERP_API_KEY=a-key"}
	assertContains(t, s.mustRunCommand("check"), "ERPs: 1")
}

// filesIn is what the manifests' ConfigMap holds, by path.
func filesIn(t *testing.T, manifests string) map[string]string {
	files := map[string]string{}
	for documents := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var object struct{ Data map[string]string }
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.RequireNoError(t, err)
		for key, text := range object.Data {
			files[strings.ReplaceAll(key, "__", "/")] = text
		}
	}
}

func TestDeployedConfigurationsPassCheck(t *testing.T) {
	t.Parallel()
	checkDeployed(t, filesIn(t, readFile(t, "../deploy/kubernetes/sidecar.yaml")))
	for _, text := range []string{
		readFile(t, "../deploy/compose/config/countersign.yaml"),
		readFile(t, "../deploy/systemd/countersign.yaml"),
		readFile(t, "../deploy/systemd/countersign.yaml") + readDocExample(t, "docs/deployment.md", "yaml config-part"),
		setup{config: readDocExample(t, "docs/operations.md", "yaml config-part")}.configText("http://127.0.0.1:1"),
	} {
		checkDeployed(t, map[string]string{"countersign.yaml": text, policyFile: buildPolicy("")})
	}
}

func TestDeployedByHelm(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("helm"); err != nil {
		testenv.SkipIfUnavailable(t, "needs helm")
	}
	const chart = "../deploy/helm/countersign"
	render := func(values string, flags ...string) (string, error) {
		out, err := exec.Command("helm", append([]string{"template", "countersign", chart, "-f", chart + "/ci/" + values + "-values.yaml"}, flags...)...).CombinedOutput()
		return string(out), err
	}
	for _, values := range []string{"single", "replicas"} {
		t.Run(values, func(t *testing.T) {
			manifests, err := render(values)
			testenv.RequireNoError(t, err)
			checkDeployed(t, filesIn(t, manifests))
		})
	}
	for mistake, expectedMessage := range map[string]string{
		"replicas=2":                       "more than one replica needs",
		"storage.accessMode=ReadWriteMany": "SQLite needs a local disk",
		"config=":                          "config is empty",
		"config=data_dir: data":            "the chart sets data_dir itself",
	} {
		out, _ := render("single", "--set", mistake)
		assertContains(t, out, expectedMessage)
	}
}
