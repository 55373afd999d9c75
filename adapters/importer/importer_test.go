package importer_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/importer"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestABadOperationIsSkippedAndTheRestAreImported(t *testing.T) {
	remote := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer remote.Close()
	f := startFixture(t, strings.ReplaceAll(readTestFile(t, "testdata/untidy.yaml"), "REMOTE", remote.URL), importer.Options{})
	f.AssertEqual(listToolNames(f.Result), "aNameThatGoesOnAndOnForFarLongerThanAnyHostWDF71 execute2 get3Wishes getCall oddSchemas partlyRemote putB same same2 same3")
	reasons := map[string]string{
		"TRACE /a": "sends no TRACE", "GET /remote": "is not fetched", "POST /remote": "is not fetched", "/elsewhere": "is not fetched",
		"GET /broken": "leads nowhere", "PUT /broken": "only to other references", "POST /broken": "not a list",
		"PATCH /broken": "not an operation", "DELETE /broken": "raw filter text", "GET /100%": "starts an escape",
	}
	f.AssertEqual(len(f.Skipped), fmt.Sprint(len(reasons)))
	for _, skipped := range f.Skipped {
		f.AssertContains(skipped.Reason, reasons[skipped.Operation])
	}
	f.AssertEqual(f.Adapter.Tools["getCall"].Description, `[31m \(halt) ${HOME} - x: y`)
	f.assertSends("oddSchemas", `{"lookahead":"x","itself":"a","nested":[[]],"either":{},"no":"<<","typo":1,"empty":true}`,
		`POST /odd {"either":{},"empty":true,"itself":"a","lookahead":"x","nested":[[]],"no":"<<","typo":1}`)
	for _, tool := range f.Adapter.Tools {
		checkPortable(t, tool)
	}
}

func TestFlagsSelectOperations(t *testing.T) {
	shop, orders := readTestFile(t, "testdata/shop.yaml"), readTestFile(t, "testdata/orders-v2.xml")
	for expected, result := range map[string]*importer.Result{
		"listInvoices updateInvoice":                       mustImport(t, shop, importer.Options{Tags: []string{"Invoice"}}),
		"form suffixInvoices":                              mustImport(t, shop, importer.Options{Paths: []string{"/invoice", "form/"}}),
		"createOrder getOrder pay searchOrder updateOrder": mustImport(t, orders, importer.Options{EntitySets: []string{"A_Order"}}),
	} {
		if actual := listToolNames(result); actual != expected {
			t.Errorf("got %s, want %s", actual, expected)
		}
	}
}

func TestImportErrorNamesItsCause(t *testing.T) {
	shop := readTestFile(t, "testdata/shop.yaml")
	for _, c := range []struct {
		description, expected string
		options               importer.Options
	}{
		{description: " \n", expected: "it is empty"},
		{description: "name: books", expected: "give an OpenAPI 3"},
		{description: "openapi: 3.0.0\npaths:\n\t/a:", expected: "line 3: not valid YAML: a tab"},
		{description: "openapi: 3.0.0\ninfo: {title: \xe4}", expected: "save it as UTF-8"},
		{description: "openapi: 3.0.0", expected: "describes no operation"},
		{description: "openapi: 3.0.0\npaths: {/a: {trace: {}}}", expected: "TRACE /a: an adapter sends no TRACE"},
		{description: "<!DOCTYPE html><html><br></html>", expected: "a document of <html>"},
		{description: "<service/>", expected: "$metadata"},
		{description: "<Edmx><DataServices>", expected: "unexpected EOF"},
		{shop, `did you mean "invoice"?`, importer.Options{Tags: []string{"invoices"}}},
		{shop, `no parameter or field "tenant"`, importer.Options{Bind: []string{"tenant"}}},
	} {
		if _, err := importer.Import(c.description, c.options); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%.40q: got %v, want %s", c.description, err, c.expected)
		}
	}
}

func TestImportIgnoresFileEncoding(t *testing.T) {
	for _, name := range []string{"shop.yaml", "swagger.json", "orders-v2.xml"} {
		clean := readTestFile(t, filepath.Join("testdata", name))
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(clean, "utf-8", "utf-16", 1))
		variants := []string{"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "\n\n" + clean + "\n\n", wide}
		if strings.HasSuffix(name, ".xml") {
			latin, _ := charmap.ISO8859_1.NewEncoder().String(strings.Replace(clean, "utf-8", "ISO-8859-1", 1))
			variants = append(variants, latin, strings.ReplaceAll(clean, `"false"`, `"False"`))
		}
		for i, variant := range variants {
			if mustImport(t, readTestFile(t, testenv.WriteFile(t, t.TempDir(), "saved", variant)), importer.Options{}).Text != mustImport(t, clean, importer.Options{}).Text {
				t.Errorf("%s: variant %d differs", name, i)
			}
		}
	}
}

func TestReadDescriptionKeepsCredentialsOnOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the headers went to another server") }))
	defer other.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Key") != "k":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, other.URL, http.StatusFound)
		default:
			fmt.Fprint(w, "\uFEFFa\r\n")
		}
	}))
	defer server.Close()
	if text, err := importer.ReadDescription(t.Context(), server.URL, []string{"X-Key: k"}); text != "a\n" {
		t.Errorf("got %q, %v", text, err)
	}
	if _, err := importer.ReadDescription(t.Context(), server.URL+"/a?key=secret", nil); !strings.HasPrefix(fmt.Sprint(err), server.URL+"/a answers HTTP 401; give the login") {
		t.Errorf("got %v", err)
	}
	if _, err := importer.ReadDescription(t.Context(), server.URL+"/moved", []string{"X-Key: k"}); !strings.Contains(fmt.Sprint(err), "it redirects") {
		t.Errorf("got %v", err)
	}
}

func TestCollidingNamesAreRejectedAtLoad(t *testing.T) {
	text := mustImport(t, readTestFile(t, "testdata/shop.yaml"), importer.Options{}).Text
	for name, expected := range map[string]string{
		"execute": "collides with the built-in", "get_call": "collides with the built-in", "upload": "is already set", "Upload": "collides with Upload",
	} {
		if _, err := adapters.Parse("a.yaml", strings.Replace(text, "\n  download:", "\n  "+name+":", 1)); !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// Whatever a name holds, it is sent as that text and never run.
func FuzzNamesStayText(f *testing.F) {
	for _, name := range []string{`\(halt)`, `"+.org.id+"`, "a\nb", "\u2028\x7f", "$__loc__", "'", "#", "%s", "<<", " "} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		name = strings.ToValidUTF8(name, "")
		if name == "" || strings.ContainsRune(name, '\uFFFD') {
			t.Skip()
		}
		var quoted strings.Builder
		for _, unit := range utf16.Encode([]rune(name)) {
			fmt.Fprintf(&quoted, `\u%04x`, unit)
		}
		x := startFixture(t, strings.ReplaceAll(`{"openapi":"3.0.0","paths":{"/a":{"post":{"summary":"NAME","tags":["NAME"],
			"requestBody":{"content":{"application/json":{"schema":{"properties":{"NAME":{"type":"string","format":"decimal"}}}}}}}}}}`,
			"NAME", quoted.String()), importer.Options{})
		arguments := slices.DeleteFunc(x.Adapter.Tools["postA"].ListArgumentNames(), func(local string) bool { return local == "idempotency_key" || local == "repeat_of" })
		if len(arguments) == 1 {
			x.AssertEqual(x.assertSends("postA", `{"`+arguments[0]+`":1}`).body, jsonvalue.Text(map[string]any{name: "1"}))
		} else if x.Adapter.Vars == nil {
			t.Errorf("the arguments are %v", arguments)
		}
	})
}

func TestADescriptionThatLacksALineStillGivesPortableTools(t *testing.T) {
	for _, name := range []string{"untidy.yaml", "books-v4.xml", "orders-v2.xml"} {
		lines, imports := strings.Split(readTestFile(t, filepath.Join("testdata", name)), "\n"), 0
		for i := range lines {
			if result, err := importer.Import(strings.Join(slices.Delete(slices.Clone(lines), i, i+1), "\n"), importer.Options{}); err == nil {
				imports++
				for _, tool := range result.Adapter.Tools {
					checkPortable(t, tool)
				}
			}
		}
		if imports < len(lines)/4 {
			t.Errorf("%s: only %d of %d were imported", name, imports, len(lines))
		}
	}
}

func FuzzImport(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.*")
	for _, path := range paths {
		f.Add(readTestFile(f, path))
	}
	f.Fuzz(func(t *testing.T, description string) {
		if result, err := importer.Import(description, importer.Options{}); err == nil {
			for _, tool := range result.Adapter.Tools {
				checkPortable(t, tool)
			}
		}
	})
}
