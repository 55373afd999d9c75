package importer_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// Vendors' descriptions are not ours to ship, so this runs only where a folder of them is at hand.
func TestEveryToolOfTheVendorsDescriptionsSendsItsArguments(t *testing.T) {
	dir := cmp.Or(os.Getenv("COUNTERSIGN_DESCRIPTIONS"), "../../../shared/specs")
	paths, _ := filepath.Glob(filepath.Join(dir, "*.*[ln]")) // .xml, .yaml and .json
	if paths == nil {
		t.Skip("set COUNTERSIGN_DESCRIPTIONS to a folder of API descriptions")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			f := startFixture(t, readTestFile(t, path), importer.Options{})
			if strings.Contains(f.Text, "token_url:") {
				t.Skip("its calls would sign in at the vendor")
			}
			if len(f.Skipped)*19 > len(f.Adapter.Tools) {
				t.Errorf("more than 5%% are skipped: %v", f.Skipped)
			}
			callEveryTool(f)
		})
	}
}

func TestEveryToolOfOurDescriptionsSendsItsArguments(t *testing.T) {
	for _, name := range []string{"shop.yaml", "swagger.json", "books-v4.xml", "orders-v2.xml"} {
		t.Run(name, func(t *testing.T) {
			callEveryTool(startFixture(t, readTestFile(t, filepath.Join("testdata", name)), importer.Options{}))
		})
	}
}

// callEveryTool calls each once with its required arguments, and once with many more.
func callEveryTool(f *fixture) {
	const record = `"CompanyCode":7,"companyId":7,"value":[]`
	f.setResponse(`{` + record + `,"d":{` + record + `,"results":[]}}`)
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range slices.Sorted(maps.Keys(f.Adapter.Tools)) {
		tool := f.Adapter.Tools[name]
		checkPortable(f.T, tool)
		for _, share := range []float64{0, 0.6} {
			g := &generator{random: random, share: share}
			explicit := g.generateValue(tool.Input).(map[string]any)
			arguments, _ := jsonvalue.Decode(jsonvalue.Encode(explicit), 100)
			args, err := tool.Validate(arguments.(map[string]any))
			if err != nil {
				f.Errorf("%s: %v", name, err)
				continue
			}
			run := f.ERP.NewExecution(tool, adapters.Call{ID: "REFERENCE", Args: args, Org: f.Org})
			_, failure := run.LookUpFacts(f.Context())
			var success adapters.Success
			if failure == nil {
				success, failure = run.Send(f.Context())
			}
			requests := f.takeRequests()
			if failure != nil || success.ResultError != nil {
				f.Errorf("%s: %+v, flaw %v", name, failure, success.ResultError)
				continue
			}
			last := requests[len(requests)-1]
			if tool.Effect == adapters.Read && last.Method != http.MethodGet && last.Method != http.MethodHead {
				f.Errorf("%s reads with %s", name, last.Method)
			}
			form, _ := url.QueryUnescape(last.body)
			wire := fmt.Sprint(last.line(), last.Header, form)
			if i := slices.IndexFunc(g.marks, func(mark string) bool { return !strings.Contains(wire, mark) }); i >= 0 {
				f.Errorf("%s: %s of %s is not in %s", name, g.marks[i], jsonvalue.Text(explicit), wire)
			}
		}
	}
}

// generator makes valid arguments, and notes the values that can be recognised on the wire.
type generator struct {
	random *rand.Rand
	share  float64 // of the optional properties
	marks  []string
}

func (g *generator) nextMarker(format string) string {
	g.marks = append(g.marks, fmt.Sprintf(format, 100000+len(g.marks)))
	return g.marks[len(g.marks)-1]
}

func (g *generator) generateValue(schema map[string]any) any {
	for _, keyword := range []string{"enum", "anyOf"} {
		if bindings, ok := schema[keyword].([]any); ok {
			choice := bindings[g.random.IntN(len(bindings))]
			if branch, isBranch := choice.(map[string]any); isBranch {
				return g.generateValue(branch)
			}
			return choice
		}
	}
	kind := schema["type"]
	if kinds, ok := kind.([]any); ok {
		kind = kinds[0]
	}
	switch {
	case kind == "object":
		return g.generateObject(schema)
	case kind == "array":
		items := make([]any, max(1, getSchemaBound(schema, "minItems")))
		for i := range items {
			items[i] = g.generateValue(schema["items"].(map[string]any))
		}
		return items
	case kind == "boolean":
		return g.random.IntN(2) == 0
	case kind == "integer" || schema["format"] == "decimal":
		return g.generateNumber(schema)
	default:
		return g.generateString(schema)
	}
}

func (g *generator) generateObject(schema map[string]any) map[string]any {
	object := map[string]any{}
	properties, _ := schema["properties"].(map[string]any)
	required, _ := schema["required"].([]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property := properties[name].(map[string]any)
		ofProxy := name == adapters.ArgIdempotencyKey || name == adapters.ArgRepeatOf || strings.Contains(jsonvalue.Text(property["description"]), "nextCursor")
		if slices.Contains(required, any(name)) || !ofProxy && g.random.Float64() < g.share {
			object[name] = g.generateValue(property)
		}
	}
	return object
}

func (g *generator) generateNumber(schema map[string]any) json.Number {
	for _, keyword := range []string{"minimum", "maximum"} {
		if limit, ok := schema[keyword].(json.Number); ok && schema["exclusiveMinimum"] == nil {
			return limit
		}
	}
	switch {
	case schema["exclusiveMinimum"] != nil || schema["exclusiveMaximum"] != nil || schema["pattern"] != nil:
		return json.Number(fmt.Sprint(getSchemaBound(schema, "exclusiveMinimum") + 1))
	case schema["type"] == "integer":
		return json.Number(g.nextMarker("9007199254%d"))
	case schema["format"] == "decimal":
		return json.Number(g.nextMarker("12345678901%d.89"))
	}
	return "1"
}

func (g *generator) generateString(schema map[string]any) string {
	pattern, _ := schema["pattern"].(string)
	switch {
	case schema["format"] == "uuid":
		return g.nextMarker("00000000-0000-4000-8000-000000%d")
	case schema["format"] == "date":
		return "2027-01-04"
	case schema["format"] == "date-time":
		return "2027-01-04T10:00:00Z"
	case schema["contentEncoding"] == "base64":
		return "AP8K"
	case strings.Contains(jsonvalue.Text(schema["description"]), "media type"):
		return "image/png"
	case pattern != "":
		samples := []string{"a", "1", "PT1H", "10:00", "AA", "AAA", "2027-01-04", "a@example.com"}
		return samples[max(0, slices.IndexFunc(samples, regexp.MustCompile(pattern).MatchString))]
	case schema["maxLength"] != nil && getSchemaBound(schema, "maxLength") < 7 || getSchemaBound(schema, "minLength") > 7:
		return strings.Repeat("a", max(getSchemaBound(schema, "minLength"), min(1, getSchemaBound(schema, "maxLength"))))
	}
	return g.nextMarker("t%d")
}

func getSchemaBound(schema map[string]any, keyword string) int {
	number, _ := schema[keyword].(json.Number)
	root, _ := number.Int64()
	return int(root)
}

var propertyName = regexp.MustCompile(`^[A-Za-z_]\w{0,63}$`)

// checkPortable holds a tool to what the strictest clients take.
func checkPortable(t *testing.T, tool *adapters.Tool) {
	t.Helper()
	var check func(path string, schema map[string]any)
	check = func(path string, schema map[string]any) {
		branches, _ := schema["anyOf"].([]any)
		values, _ := schema["enum"].([]any)
		isNoText := func(value any) bool { _, ok := value.(string); return !ok }
		if schema["type"] == nil && branches == nil || slices.ContainsFunc(values, isNoText) || schema["default"] != nil {
			t.Errorf("%s is not portable: %v", path, schema)
		}
		properties, _ := schema["properties"].(map[string]any)
		for name, property := range properties {
			check(path+"."+name, property.(map[string]any))
			if !propertyName.MatchString(name) {
				t.Errorf("%s has the property %q", path, name)
			}
		}
		for _, inner := range append(slices.Clone(branches), schema["items"], schema["additionalProperties"]) {
			if inner, ok := inner.(map[string]any); ok {
				check(path+"[]", inner)
			}
		}
	}
	check(tool.Name, tool.Input)
}
