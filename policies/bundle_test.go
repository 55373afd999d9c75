package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/policies/bundletest"
)

func TestReadBundleRequiresValidSignatureAndContents(t *testing.T) {
	signer, dir := bundletest.NewSigner(t), t.TempDir()
	settings := config.Bundle{PublicKey: testenv.WriteFile(t, dir, "key.pem", "\uFEFF"+strings.ReplaceAll(signer.Public, "\n", "\r\n")), Algorithm: bundletest.Algorithm}
	const rule = "package countersign\r\ndeny contains \"x\" if input.args.amount > data.most"
	contents := func(data string, modules ...string) bundletest.Contents {
		c := bundletest.Contents{Modules: map[string]string{}, Data: parseObject(data)}
		for i := 0; i < len(modules); i += 2 {
			c.Modules[modules[i]] = modules[i+1]
		}
		return c
	}
	const data = `{"most":12345678901234567.89}`
	validBundle := contents(data, "a/p.rego", rule, "p_test.rego", "package countersign")
	archive := signer.BuildSigned(validBundle)
	read, err := ReadBundle(archive, &settings)
	testenv.RequireNoError(t, err)
	if actual, expected := fmt.Sprint(read.Files), "[{bundle:a/p.rego a/p.rego "+strings.ReplaceAll(rule, "\r", "")+" } {bundle:data.json data.json "+data+" }]"; actual != expected {
		t.Errorf("got %s\nwant %s", actual, expected)
	}

	for _, c := range []struct {
		archive         []byte
		expectedMessage string
	}{
		{signer.BuildUnsigned(validBundle), "missing .signatures.json"},
		{bundletest.NewSigner(t).BuildSigned(validBundle), "failed to verify"},
		{signer.BuildTampered(validBundle, contents(data, "a/p.rego", "package countersign", "p_test.rego", "package countersign")), "digest mismatch"},
		{signer.BuildTampered(validBundle, bundletest.Contents{Modules: validBundle.Modules, Data: parseObject(`{"most":12345678901234567.88}`)}), "digest mismatch"},
		{signer.BuildTampered(validBundle, contents(data, "p_test.rego", "package countersign")), "not found in the target bundle"},
		{signer.BuildTampered(contents(data), validBundle), "not included in bundle signature"},
		{signer.BuildSigned(contents(data, "p.rego", "package countersign\ndeny[x] { x := 1 }")), "p.rego:2"},
		{signer.BuildUnsigned(contents(data, "p.rego", strings.Repeat("\n", maxUnpackedBytes))), "unpacks to more than 64 MiB"},
		{archive[:len(archive)/2], "cut short"},
		{[]byte("<html>Sign in</html>"), "not a .tar.gz"},
		{nil, "not a .tar.gz"},
	} {
		if _, err := ReadBundle(c.archive, &settings); err == nil || !strings.Contains(err.Error(), c.expectedMessage) {
			t.Errorf("got %v, want %s", err, c.expectedMessage)
		}
	}

	scoped, otherAlgorithm, private := settings, settings, settings
	scoped.Scope, otherAlgorithm.Algorithm, private.PublicKey = "production", "RS256", testenv.WriteFile(t, dir, "private.pem", signer.Private)
	for expectedMessage, settings := range map[string]config.Bundle{"scope mismatch": scoped, "algorithm (RS256)": otherAlgorithm, "is not a public key": private} {
		if _, err := ReadBundle(archive, &settings); err == nil || !strings.Contains(err.Error(), expectedMessage) {
			t.Errorf("got %v, want %s", err, expectedMessage)
		}
	}
}
