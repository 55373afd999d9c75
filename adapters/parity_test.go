package adapters

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// loadRawTools keeps the unsupported tools, which loading drops.
func loadRawTools(t *testing.T, name string) map[string]*Tool {
	text, err := shippedFiles.ReadFile("shipped/" + name + "/adapter.yaml")
	testenv.RequireNoError(t, err)
	var diagnostics source.Diagnostics
	var adapter Adapter
	source.Parse(name, string(text), &diagnostics).Decode(&adapter)
	testenv.RequireNoError(t, diagnostics.Err())
	return adapter.Tools
}

// describeContract is what policy and roles rely on, apart from the fields.
func describeContract(tool *Tool) map[string]string {
	terms := map[string]string{"effect": string(tool.Effect), "permission": tool.Permission, "idempotent": fmt.Sprint(tool.Idempotent)}
	for key, e := range map[string]*expression{"resource": tool.Resource, "creates": tool.Creates, "related": tool.Related} {
		if e != nil {
			terms[key] = e.source
		}
	}
	for name, fact := range tool.Facts {
		terms["fact "+name] = fact.Type + fact.Of
	}
	return terms
}

// getSchemaFields maps each field of a schema, at any depth, to the words that it may hold.
func getSchemaFields(schema map[string]any) map[string]string {
	if items, ok := schema["items"].(map[string]any); ok {
		return getSchemaFields(items)
	}
	fields := map[string]string{}
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		inner, _ := property.(map[string]any)
		fields[name] = fmt.Sprint(inner["enum"])
		for below, expectedMessage := range getSchemaFields(inner) {
			fields[strings.TrimPrefix(name+"."+below, "items.")] = expectedMessage
		}
	}
	return fields
}

// findMissingFields also reports a field whose words differ.
func findMissingFields(t *testing.T, tool string, actual, expected map[string]string) (missing []string) {
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		parent, _, isNested := strings.Cut(name, ".")
		switch expectedMessage, ok := actual[name]; {
		case ok && expectedMessage != expected[name] && expectedMessage != fmt.Sprint(nil):
			t.Errorf("%s: %s takes %s, not %s", tool, name, expectedMessage, expected[name])
		case !ok && (!isNested || actual[parent] != ""):
			missing = append(missing, "`"+name+"`")
		}
	}
	return missing
}

func TestShippedAdaptersKeepTheSamplesNames(t *testing.T) {
	page, err := os.ReadFile("../docs/erps.md")
	testenv.RequireNoError(t, err)
	sample := loadRawTools(t, "sample")
	for _, adapter := range ListShippedAdapters() {
		t.Run(adapter, func(t *testing.T) {
			tools := loadRawTools(t, adapter)
			names := slices.Sorted(maps.Keys(sample))
			if actual := slices.Sorted(maps.Keys(tools)); !slices.Equal(actual, names) {
				t.Fatalf("the tools are %v, want %v", actual, names)
			}
			var unsupported, arguments, results []string
			for _, name := range names {
				actual, expected := tools[name], sample[name]
				if actual.Unsupported != "" {
					unsupported = append(unsupported, "`"+name+"`")
					continue
				}
				if !maps.Equal(describeContract(actual), describeContract(expected)) {
					t.Errorf("%s has %v, want %v", name, describeContract(actual), describeContract(expected))
				}
				if extra := findMissingFields(t, name, getSchemaFields(expected.Input), getSchemaFields(actual.Input)); extra != nil {
					t.Errorf("%s takes %v, which the sample does not", name, extra)
				}
				if actual.Effect != Read && actual.Recover == nil && adapter+" "+name != "businesscentral sendInvoice" {
					t.Errorf("%s has no recover", name)
				}
				arguments = append(arguments, findMissingFields(t, name, getSchemaFields(actual.Input), getSchemaFields(expected.Input))...)
				results = append(results, findMissingFields(t, name, getSchemaFields(actual.Output), getSchemaFields(expected.Output))...)
			}
			cell := func(names []string) string {
				return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
			}
			row := fmt.Sprintf("| `%s` | %s | %s | %s |", adapter, cell(unsupported), cell(arguments), cell(results))
			if adapter != "sample" && !strings.Contains(string(page), strings.ReplaceAll(row, "  ", " ")) {
				t.Errorf("docs/erps.md must own up to what it lacks:\n%s", row)
			}
		})
	}
}
