package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const toolHelpers = `named := {"recordPayment", "moveDeal"}
one := "getInvoice"
chosen := ["moveDeal"] if input.org.id == "globex"
chosen := ["getInvoice"] if input.org.id == "acme"
paying if PAYING
either if paying
either if input.tool.name in data.settings.writes
default guarded := false
guarded if input.tool.name == one
default mostly := true
mostly := false if PAYING
otherwise if { PAYING } else := true
loose if PAYING
loose if input.tool.effect == "read"
by_name[name] := true if some name in ["moveDeal"]
`

func buildTypedFiles(text string) []File {
	return []File{{Path: "p.rego", Name: "p.rego", Text: strings.ReplaceAll(text, "PAYING", paymentCondition)}, {Path: "data.yaml", Name: "data.yaml", Text: typedData}}
}

func TestToolIndexHintsPreserveResults(t *testing.T) {
	conditions := rapid.SampledFrom([]string{
		"input.tool.name in named", "named[input.tool.name]", "one == input.tool.name", "input.tool.name in chosen", "input.tool.name in data.settings.writes",
		"paying", "either", "guarded", "mostly", "otherwise", "loose", "by_name[input.tool.name]", "input.tool.name != one", "paying == true",
		`paying with input.tool.name as "recordPayment"`, "count([1 | paying]) == 0",
	})
	c, tools := newTypedEnvironment(t, "")
	rapid.Check(t, func(t *rapid.T) {
		text := []byte("package countersign\n" + toolHelpers)
		for i := range 8 {
			var body []string
			for _, condition := range rapid.SliceOfN(conditions, 1, 2).Draw(t, "body") {
				body = append(body, rapid.SampledFrom([]string{"", "", "not "}).Draw(t, "sign")+condition)
			}
			text = fmt.Appendf(text, "forbid contains \"%d\" if { %s }\n", i, strings.Join(body, "; "))
		}
		if rapid.IntRange(0, 4).Draw(t, "replaces") == 4 {
			text = append(text, `mask contains "iban" if count(forbid) > 2 with named as {"getInvoice", "searchDeals"}`...)
		}
		p, err := Load(c, Catalogue{"sample": tools}, buildTypedFiles(string(text)))
		if err != nil {
			t.Fatal(err)
		}
		plain := &compiledRules{compiler: newCompiler(), store: p.store, readTransaction: p.readTransaction}
		plain.compiler.Compile(p.modules)
		paths := buildRulePaths(companyPackage, "forbid", "mask")
		unindexed, served := plain.prepareQuery(paths), p.prepareQuery(paths)
		subject, _ := p.NewSubject(newClerk())
		for name, tool := range tools {
			expected, errExpected := unindexed.evaluate(nil, subject.buildTraceInput(tool, nil)...)
			if actual, err := served.evaluate(nil, subject.buildTraceInput(tool, nil)...); err != nil || errExpected != nil || fmt.Sprint(actual) != fmt.Sprint(expected) {
				t.Fatalf("%s: got %v %v, want %v %v\n%s", name, actual, err, expected, errExpected, text)
			}
		}
	})
}

func TestIndexSkipsRulesForOtherTools(t *testing.T) {
	for _, condition := range []string{"PAYING", `input.tool.name in {"moveDeal"}`, "input.tool.name in named", "named[input.tool.name]", "either", "guarded"} {
		b, err := loadTypedPolicy(t, `deny contains "x" if `+condition+"\n"+toolHelpers)
		testenv.RequireNoError(t, err)
		subject, _ := b.evaluateTool(newClerk(), "createInvoice")
		events := topdown.NewBufferTracer()
		_, err = b.decisionQuery.evaluate(events, subject.buildTraceInput(b.tools["searchDeals"], &Input{})...)
		testenv.RequireNoError(t, err)
		for _, event := range *events {
			if rule, isRule := event.Node.(*ast.Rule); isRule && strings.HasSuffix(rule.Location.File, "p.rego") {
				t.Fatalf("with %s, line %d was tried", condition, rule.Location.Row)
			}
		}
	}
}
