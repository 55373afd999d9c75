package source_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

type document struct {
	Place   source.Node
	Name    string               `yaml:"name"`
	Open    bool                 `yaml:"open"`
	Count   int                  `yaml:"count"`
	Rate    float64              `yaml:"rate"`
	Wait    time.Duration        `yaml:"wait"`
	Limit   money.Decimal        `yaml:"limit"`
	Tags    []string             `yaml:"tags"`
	Vars    map[string]any       `yaml:"vars"`
	Members map[string]*document `yaml:"members"`
}

func decodeDocument(text string) (d document, diagnostics source.Diagnostics) {
	source.Parse("f.yaml", text, &diagnostics).Decode(&d)
	return d, diagnostics
}

func TestDecode(t *testing.T) {
	d, diagnostics := decodeDocument(`---
x-base: &base {name: base, count: 2}
x-more: &more {count: 3, open: yes}
name: 007
rate: 0.5
wait: 90d
limit: 12345678901234567.89
tags: [no, 1.10]
vars: {id: 9007199254740993, price: 1.10, country: NO, day: 2027-01-04, list: [null, True]}
members:
  one: {<<: [*base, *more], name: own}
  two: {<<: *base}
---
`)
	testenv.RequireNoError(t, diagnostics.Err())
	one := d.Members["one"]
	actual := fmt.Sprintln(d.Name, d.Rate, d.Wait, d.Limit, d.Tags, jsonvalue.Text(d.Vars), one.Name, one.Count, one.Open, one.Place, d.Members["two"].Name)
	const expected = `007 0.5 2160h0m0s 12345678901234567.89 [no 1.10] ` +
		`{"country":"NO","day":"2027-01-04","id":9007199254740993,"list":[null,true],"price":1.10} own 2 true f.yaml:11 base` + "\n"
	if actual != expected {
		t.Errorf("got  %swant %s", actual, expected)
	}
}

func TestDiagnosticIncludesLineAndFix(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("x-0: &a0 [1, 1, 1, 1, 1, 1, 1, 1]\n")
	for i := range 10 {
		fmt.Fprintf(&bomb, "x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for text, expected := range map[string]string{
		"name: a\nnamee: b":               `2: unknown key "namee"; did you mean "name"?`,
		"colour: red":                     `1: unknown key "colour"; use one of count, limit,`,
		"name: a\n\nname: b":              `3: "name" is already set on line 1`,
		"name: a\ntags: one":              `2: expected a list`,
		"name: {a: b}":                    `1: expected one value here; put text that starts with { or [ in single quotes`,
		"members: [a]":                    `1: expected lines of name: value`,
		"- name: a":                       `1: expected lines of key: value`,
		"open: maybe":                     `1: "maybe" is not true or false`,
		`open: ""`:                        `1: "" is not true or false`,
		"count: 1,000":                    `1: "1,000" is not a whole number`,
		"count: 0":                        `1: "0" is not a whole number above zero`,
		"rate: NaN":                       `1: "NaN" is not a number above zero`,
		"wait: 30":                        `1: "30" is not a duration`,
		"wait: 1 5m":                      `1: "1 5m" is not a duration`,
		"limit: 1.000,50":                 `1: "1.000,50" is not a decimal`,
		"vars:\n  company: 007":           `2: 007 could be a number or text`,
		"vars: {{a}: b}":                  `1: a key must be plain text`,
		"name: a\n<<: base":               `2: << takes an alias`,
		"name: a\nvars:\n\tx: 1":          `3: not valid YAML: a tab`,
		"name:\u00a0a\nopen: true":        `1: not valid YAML: a no-break space`,
		"```yaml\nname: a\n```":           `1: not valid YAML: a Markdown fence`,
		"open: true\nname: a: b":          `2: not valid YAML: mapping values`,
		"name: a\nopen: true\ntags: *no":  `3: not valid YAML: unknown anchor`,
		"name: a\nopen: true\nwait: \x00": `3: not valid YAML`,
		"name: a\ntags: [caf\xe9]":        `2: this line is not UTF-8`,
		"name: a\n---\nname: b":           `3: a second YAML document`,
		"# nothing":                       `1: the file is empty`,
		"vars: &self {again: *self}":      `1: the file has more than`,
		bomb.String():                     `1: the file has more than`,
	} {
		_, diagnostics := decodeDocument(text)
		if err := diagnostics.Err(); len(diagnostics) != 1 || !strings.HasPrefix(err.Error(), "f.yaml:"+expected) {
			t.Errorf("%.50q: %v\nwant %s", text, err, expected)
		}
	}
}

func TestDiagnosticsAreReportedInOrder(t *testing.T) {
	_, diagnostics := decodeDocument("x-bad: &bad {count: none}\nopen: 2\nmembers: {a: *bad, b: *bad}")
	const expected = "f.yaml:1: \"none\" is not a whole number above zero, without separators\nf.yaml:2: \"2\" is not true or false"
	if err := diagnostics.Err(); err == nil || err.Error() != expected {
		t.Errorf("got %v", err)
	}
}

func TestRewrittenTextIsNotReadAsYAML(t *testing.T) {
	var diagnostics source.Diagnostics
	var d document
	root := source.Parse("f.yaml", "name: &n X\ntags: [*n]\nvars: {X: X}", &diagnostics)
	root.Rewrite(func(_ source.Node, text string) string { return text + "\nopen: true" })
	root.Decode(&d)
	testenv.RequireNoError(t, diagnostics.Err())
	if expected := "X\nopen: true"; d.Open || d.Name != expected || d.Tags[0] != expected || d.Vars["X"] != expected {
		t.Errorf("got %+v", d)
	}
}

func TestReadText(t *testing.T) {
	dir := t.TempDir()
	for _, saved := range []string{"a\né\n", "\uFEFFa\r\né\r\n", "a\ré\r", "\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00"} {
		if text, err := source.ReadText(testenv.WriteFile(t, dir, "f", saved)); text != "a\né\n" {
			t.Errorf("%q is read as %q, %v", saved, text, err)
		}
	}
	for path, expected := range map[string]string{
		filepath.Join(dir, "none"): "cannot be read",
		dir:                        "cannot be read",
		testenv.WriteFile(t, dir, "big", strings.Repeat("#", source.MaxFileBytes+1)): "is larger than 32 MiB",
	} {
		if _, err := source.ReadText(path); err == nil || !strings.HasPrefix(err.Error(), path+": "+expected) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"30s": 30 * time.Second, "24 H": 24 * time.Hour, "1h 30m": 90 * time.Minute, "2d": 48 * time.Hour,
		"0s": 0, "-1h": 0, "1.5d": 0, "99999999d": 0, "": 0,
	} {
		if actual, err := source.ParseDuration(text); actual != expected || (err == nil) != (expected > 0) {
			t.Errorf("%q is %v, %v", text, actual, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"name: a\ntags: [b]\nwait: 1d", "x-a: &a {count: 1}\nmembers: {m: {<<: [*a]}}", "vars: {a: [1.0, ~, !!str 2]}", "? [a]\n: b\n---"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, diagnostics := decodeDocument(text)
		for _, diagnostic := range diagnostics {
			if diagnostic.File != "f.yaml" || diagnostic.Line < 1 || diagnostic.Message == "" {
				t.Fatalf("%q: %#v", text, diagnostic)
			}
		}
	})
}
