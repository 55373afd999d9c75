package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestValuesFromFiles(t *testing.T) {
	dir := t.TempDir()
	secret := testenv.WriteFile(t, dir, "run/key", "\uFEFFa ${B}\r\nc\r\n")
	testenv.WriteFile(t, dir, "blank", "\n")
	t.Setenv("CREDENTIALS", "run")
	load := func(value string) (*config.Config, error) {
		return config.Load(testenv.WriteFile(t, dir, "c.yaml", "orgs: {acme: {erp: e}}\nerps:\n  e: {adapter: a, url: u, secrets: {key: '"+value+"'}}"))
	}
	for value, expected := range map[string]string{
		"${file:run/key}": "a ${B}\nc", "x${file: ${CREDENTIALS}/key}y": "xa ${B}\ncy", "$${file:run/key}": "${file:run/key}",
	} {
		c, err := load(value)
		testenv.RequireNoError(t, err)
		if c.ERPs["e"].Secrets["key"] != expected {
			t.Errorf("%s is %q", value, c.ERPs["e"].Secrets["key"])
		}
		if !strings.HasPrefix(value, "$$") && !slices.Equal(config.ListIncludedFiles(c.Path), []string{secret}) {
			t.Errorf("%s includes %q", value, config.ListIncludedFiles(c.Path))
		}
	}
	for value, expectedMessage := range map[string]string{"${file:blank}": "blank is empty", "${file:none}": "none: cannot be read"} {
		if _, err := load(value); err == nil || !strings.Contains(err.Error(), "c.yaml:3: ") || !strings.Contains(err.Error(), expectedMessage) {
			t.Errorf("%s: %v", value, err)
		}
	}
}
