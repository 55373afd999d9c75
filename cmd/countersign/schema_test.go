package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// validator compiles what the command prints, and reads YAML as an editor does.
func validator(t *testing.T, kind string) func(text string) error {
	var printed bytes.Buffer
	cmd := rootCommand()
	cmd.SetOut(&printed)
	cmd.SetArgs([]string{"schema", kind})
	testenv.RequireNoError(t, cmd.Execute())
	document, err := jsonschema.UnmarshalJSON(&printed)
	testenv.RequireNoError(t, err)
	compiler := jsonschema.NewCompiler()
	testenv.RequireNoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	testenv.RequireNoError(t, err)
	return func(text string) error {
		var value any
		testenv.RequireNoError(t, yaml.Unmarshal([]byte(text), &value))
		return schema.Validate(value)
	}
}

func TestShippedAndExampleFilesFitTheirSchemas(t *testing.T) {
	for kind, patterns := range map[string][]string{
		"adapter": {"adapters/shipped/*/adapter.yaml", "example/books.yaml"},
		"config":  {"example/countersign.yaml", "cmd/countersign/starter/files/countersign.yaml"},
		"tests":   {"adapters/shipped/*/tests.yaml"},
	} {
		validate := validator(t, kind)
		for _, pattern := range patterns {
			files, _ := filepath.Glob(filepath.Join("..", "..", pattern))
			if files == nil {
				t.Errorf("there is no %s", pattern)
			}
			for _, file := range files {
				text, err := os.ReadFile(file)
				testenv.RequireNoError(t, err)
				if err := validate(string(text)); err != nil {
					t.Errorf("%s: %v", file, err)
				}
			}
		}
	}
}

func TestSchemasRefuseMistakes(t *testing.T) {
	adapter, config := examples(t, readDoc(t, "adapters.md"), "yaml adapter"), examples(t, readDoc(t, "configuration.md"), "yaml erp")
	for _, c := range []struct{ kind, text, from, to, expectedMessage string }{
		{"adapter", adapter, "tools:", "tols:", "tols"},
		{"adapter", adapter, "else:", "els:", "els"},
		{"adapter", adapter, "query:", "qeury:", "qeury"},
		{"adapter", adapter, "effect: write", "effect: wirte", "effect"},
		{"adapter", adapter, "auth:", "x-anchors: [1]\nauth:", ""},
		{"config", config, "ca_file", "cafile", "cafile"},
		{"config", config, "max_concurrent: 4", "max_concurrent: many", "max_concurrent"},
		{"config", config, "max_concurrent: 4", "max_concurrent: ${LIMIT}", ""},
		{"config", config, "pause: 30s", "pause: 30", "pause"},
		{"tests", examples(t, readDoc(t, "adapter-tools.md"), "yaml tests"), "reply:", "replay:", "replay"},
	} {
		validate := validator(t, c.kind)
		testenv.RequireNoError(t, validate(c.text))
		if err := validate(strings.Replace(c.text, c.from, c.to, 1)); (err == nil) != (c.expectedMessage == "") || err != nil && !strings.Contains(err.Error(), c.expectedMessage) {
			t.Errorf("%s: %v", c.to, err)
		}
	}
}
