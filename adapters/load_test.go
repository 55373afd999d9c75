package adapters_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.RequireNoError(t, err)
	return string(text)
}

func TestTheExampleAdapterRuns(t *testing.T) {
	f := startFixture(t, readFile(t, "../example/books.yaml"))
	f.setRoute("GET /invoices/7", respondOK(`{"id":"7","state":"posted","customer":"c","currency":"EUR","total":"48.38","margin":"9"}`))
	f.setRoute("POST /payments", dropConnection)
	f.AssertEqual(f.AssertSucceeds("getInvoice", `{"id":"7"}`).Result,
		`{"currency":"EUR","customer":"c","echo":null,"iban":null,"id":"7","lines":null,"state":"posted","total":"48.38"}`)
	lost := f.AssertFails("recordPayment", `{"invoice":"7","amount":19.90}`, adapters.Unknown)
	requests := f.assertRequests("GET /invoices/7", "GET /invoices/7", `POST /payments {"amount":"19.90","invoice":"7","reference":"`+lost.Call.ID+`"}`)
	f.AssertEqual(requests[2].Header.Get("X-Api-Key"), apiKey)
	f.setRoute("GET /payments", respondOK(`[{"id":"1","reference":"other"}]`), respondOK(`[{"id":"1","reference":"other"},{"id":"2","reference":"`+lost.Call.ID+`"}]`))
	f.AssertNotRecovered(lost)
	f.AssertEqual(f.AssertRecovered(lost), `{"id":"2"}`)
}

func TestTheManualsExamplesRun(t *testing.T) {
	block := func(fence string) string { return readDocumentedExample(t, "adapters.md", fence) }
	f := startFixture(t, block("yaml adapter"))
	f.setRoute("GET /invoices/7", respondOK(`{"company":1,"state":"posted","total":"48.38"}`), respondOK(`{"company":2}`))
	f.setRoute("POST /payments", respondOK("17"))
	f.AssertSucceeds("recordPayment", `{"invoice":"7","amount":"1"}`, `{"id":"17"}`)
	f.AssertFails("recordPayment", `{"invoice":"7","amount":"1"}`, adapters.PreconditionFailed, "no such invoice")
	f.AssertEqual([]any{f.ERP.Adapter.Secrets, f.ERP.Adapter.Vars}, `[["api_key"],["company"]]`)

	f = startFixture(t, buildToolYAML("read", "\nresult: '{}'\nsteps: [{name: a, request: GET /a, query: '"+strings.ReplaceAll(block("jq"), ".args.name", ".args.text")+"'}]"))
	f.AssertSucceeds("run", `{"text":"A"}`)
	f.AssertEqual(f.takeRequests()[0].URL.Query().Get("$filter"), "(Company eq 1) and (Name eq 'A')")
}

func TestLoadTakesAShippedNameOrAFile(t *testing.T) {
	if actual := fmt.Sprint(adapters.ListShippedAdapters()); actual != "[businesscentral dolibarr erpnext odoo s4hana sample tryton]" {
		t.Errorf("shipped are %s", actual)
	}
	tryton, err := adapters.Load("tryton")
	testenv.RequireNoError(t, err)
	if actual := fmt.Sprint(tryton.Secrets, tryton.Vars); actual != "[password user] [company database]" {
		t.Errorf("tryton needs %s", actual)
	}
	saved := "\uFEFF" + strings.ReplaceAll(readFile(t, "shipped/sample/adapter.yaml"), "\n", "\r\n")
	_, err = adapters.Load(testenv.WriteFile(t, t.TempDir(), "windows.yaml", saved))
	testenv.RequireNoError(t, err)
	if _, err := adapters.Load("tyrton"); err == nil || !strings.Contains(err.Error(), "sample, tryton") {
		t.Errorf("a misspelt name gives %v", err)
	}
}

func TestToolDefaults(t *testing.T) {
	f := startFixture(t, strings.Replace(buildToolYAML("write", postStep), "  run:", "  old: {unsupported: The ERP has none.}\n  exportPDFForCustomer2:", 1))
	for _, tool := range f.ERP.Adapter.Tools {
		f.AssertEqual([]any{len(f.ERP.Adapter.Tools), tool.Title, tool.DuplicateWindow == 24*time.Hour}, `[1,"Export PDF for customer2",true]`)
	}
	f.AssertEqual(startFixture(t, buildToolYAML("write", postStep+"\nidempotent: true")).ERP.Adapter.Tools["run"].DuplicateWindow, "0")
}

const validAdapterYAML = `name: books
definitions: |
  def one: 1;
  def two: 2;
auth:
  headers: '{"X-Api-Key": .secrets.api_key}'
tools:
  pay:
    description: Pay.
    effect: write
    permission: pay
    input:
      type: object
      properties:
        id: {type: string}
        amount: {type: string, format: decimal}
      required: [id]
    resource: .args.id
    lookups:
      - name: invoice
        request: GET /invoices/{id}
    facts:
      total: {type: decimal, value: .steps.invoice.total}
    steps:
      - name: payment
        request: POST /payments
        body: |
          {
            amount: .args.amount
          }
    result: .steps.payment
`

func TestDiagnosticIncludesFileLineAndHint(t *testing.T) {
	_, err := adapters.Parse("books.yaml", validAdapterYAML)
	testenv.RequireNoError(t, err)
	const lookup, step, inTool = "GET /invoices/{id}", "POST /payments", "permission: pay"
	const inStep, next = "\n        ", "\n    "
	for _, c := range [][3]string{
		{"name: books\n", "", `1: name is missing; give`},
		{"def two: 2;", "def two: 2 +;", `4: not valid jq`},
		{"def two: 2;", "def two: 2 | sqrt;", `4: sqrt works in floating point; use`},
		{"def two: 2;", "def two: three;", `4: function not defined: three/0`},
		{"auth:", "auth:\n  login: {request: 'GET /{db}'}", `6: {db} has no value; map it under path`},
		{"auth:", "auth:\n  login: {request: GET /, when: 'false'}", `6: a login is always one request`},
		{"auth:", "auth:\n  oauth: {token_url: 'https://a/b', client_id: .secrets.id}", `6: token_url is a jq expression; put`},
		{"auth:", "auth:\n  oauth: {token_url: .secrets.url, client_id: .secrets.id}\n  login: {request: GET /}", `6: oauth and login are two ways`},
		{"auth:", "auth:\n  csrf: {request: GET /, header: 'X: fetch'}", `6: header is a name alone`},
		{step, step + inStep + "if_match: .etags.invoce", `27: unknown earlier step "invoce"; did you mean "invoice"?`},
		{step, step + inStep + "poll: {within: 1h}", `27: a call waits 5m0s at most`},
		{"  pay:", "  pay.now:", `8: tool name "pay.now" must be up to 64 letters, digits and underscores`},
		{"  pay:", "  Call_tool:", `8: tool name "Call_tool" collides with the built-in tool call_tool`},
		{"    input:\n", "    input:\n      x-mcp-header: Region\n", `13: x-mcp-header would copy`},
		{"  pay:", "  none:\n  pay:", `8: tool "none" is empty`},
		{"    description: Pay.\n", "", `8: description is missing; give`},
		{"effect: write", "effect: wirte", `10: unknown effect "wirte"; did you mean "write"?`},
		{inTool, "permision: pay", `11: unknown key "permision"; did you mean "permission"?`},
		{inTool, inTool + next + "cost: -1", `12: cost cannot be negative`},
		{inTool, inTool + next + "paging: {style: offset}", `12: paging is for reads`},
		{inTool, inTool + next + "searches: {di: [name]}", `12: unknown argument "di"`},
		{inTool, inTool + next + "idempotent: true" + next + "duplicate_window: 1h", `13: an idempotent tool has no window`},
		{inTool, inTool + next + "recover: {steps: [{name: a, request: GET /a}], result: .steps.payment}", `12: unknown earlier step "payment"`},
		{inTool, inTool + next + "output: {properties: {id: {}}}" + next + "audit: [di]", `13: unknown result field "di"`},
		{inTool, inTool + next + "output: {properties: [id]}", `12: not a valid JSON Schema`},
		{"type: object", "type: array", `13: the root of a schema must have type: object`},
		{"id: {type: string}", "id: {type: strnig}", `15: not a valid JSON Schema`},
		{"id: {type: string}", "id: {type: string, maxlength: 5}", `15: unknown schema keyword "maxlength"; did you mean "maxLength"?`},
		{"id: {type: string}", "id: {type: string, pattern: '('}", `15: not a valid JSON Schema`},
		{"id: {type: string}", "id: {$ref: 'file:///id.json'}", `15: many clients cannot follow $ref`},
		{"id: {type: string}", "id: {not: {$ref: '#'}}", `15: many clients cannot follow $ref`},
		{"id: {type: string}", "id: {type: string}" + inStep + "org: {}", `16: the proxy itself takes the argument "org"`},
		{"format: decimal}", "format: decimel}", `16: unknown format "decimel"; did you mean "decimal"?`},
		{"format: decimal}", "format: decimal, default: '1,5'}", `16: the default is not valid`},
		{"required: [id]", "required: [di]", `17: unknown property "di"`},
		{"resource: .args.id", "resource: .facts.total", `18: .facts is not visible here; use one of`},
		{"resource: .args.id", "resource: .call.reference", `18: .call is not visible here`},
		{"resource: .args.id", "resource: {a: b}", `18: expected one value here`},
		{lookup, "/invoices", `21: request must be a method and a path`},
		{lookup, "GET /invoices/{di}", `21: unknown argument "di"`},
		{lookup, "GET /invoices?id={id}", `21: a request's path holds only segments`},
		{lookup, "GET /100%/{id}", `21: a % in a path`},
		{lookup, "GET /Invoices('{id}')", `21: a value inside a key must be escaped`},
		{lookup, "GET /Invoices({id})", `21: a value inside a key must be escaped`},
		{lookup, "GET /Invoices({id})" + inStep + "path: '{id: .args.id}'", `21: a value inside a key must be escaped`},
		{lookup, "GET /Invoices(A={a},B={id})" + inStep + "path: '{a: (.args.id | odata)}'", `21: a value inside a key must be escaped`},
		{lookup, lookup + inStep + "effect: write", `22: only the steps of a write or send tool may write`},
		{lookup, lookup + inStep + "body: '1'", `20: GET sends no body`},
		{lookup, lookup + inStep + `query: '{q: "a eq \(.args.id)"}'`, `22: (.args.id) is put into text unescaped; pipe it to`},
		{lookup, lookup + inStep + "when: .facts.total > 0", `22: .facts is not visible here`},
		{lookup, lookup + inStep + "when: .steps.payment", `22: unknown earlier step "payment"`},
		{lookup, lookup + inStep + "require: [{that: .reply.status == 200, else: '1'}]", `22: .reply is not visible here`},
		{lookup, lookup + inStep + "require: [{that: 'true'}]", `22: else is missing`},
		{lookup, lookup + inStep + "outcomes: [{when: 'true', is: fine}]", `22: unknown is "fine"; use one of`},
		{lookup, lookup + inStep + "undo: [{name: u, request: POST /u}]", `20: a step that reads has nothing to undo`},
		{"{type: decimal, ", "{", `23: fact "total" has no type; use string, decimal`},
		{"{type: decimal, ", "{type: list, ", `23: of is missing`},
		{"value: .steps.invoice.total", "value: .steps.invoce.total", `23: unknown earlier step "invoce"; did you mean "invoice"?`},
		{"    steps:\n", "    steps:\n      - {name: invoice, request: POST /a}\n", `25: step name "invoice" is taken`},
		{"    steps:\n", "    steps:\n" + buildStepsYAML(32), `24: 33 steps are more than the limit of 32`},
		{step, step + inStep + "effect: read", `24: no step writes`},
		{step, step + inStep + "undone_by: invoice", `27: "invoice" is not an earlier step that has undo`},
		{step, step + inStep + "form: '{}'", `27: a step has a body or a form`},
		{step, step + inStep + "outcomes: [{when: 'true', is: empty}]", `27: empty is for reads`},
		{step, step + inStep + "headers: '{a: .secrets.api_key}'", `27: .secrets is visible only under auth`},
		{step, step + inStep + "headers: '{a: .session}'", `27: .session is not visible here`},
		{step, step + inStep + "headers: '{a: .item}'", `27: .item is not visible here`},
		{step, step + inStep + "headers: '{a: .call.referenc}'", `27: unknown .call field "referenc"; did you mean "reference"?`},
		{step, step + inStep + "headers: '{a: .org.company}'", `27: unknown .org field "company"`},
		{"amount: .args.amount", "amount: .args.amount +", `30: not valid jq`},
		{"amount: .args.amount", "amount: amount", `29: function not defined: amount/0; a field starts with a dot`},
		{"amount: .args.amount", "amount: .args.amuont", `29: unknown argument "amuont"; did you mean "amount"?`},
		{"amount: .args.amount", "amount: .arg.amount", `29: .arg is not visible here; did you mean "args"?`},
		{"amount: .args.amount", "amount: .facts.totl", `29: unknown fact "totl"`},
		{"    result: .steps.payment\n", "", `8: result is missing`},
	} {
		if !strings.Contains(validAdapterYAML, c[0]) {
			t.Fatalf("the adapter has no %q", c[0])
		}
		_, err := adapters.Parse("books.yaml", strings.Replace(validAdapterYAML, c[0], c[1], 1))
		if err == nil || !strings.Contains(err.Error(), "books.yaml:"+c[2]) {
			t.Errorf("%.80q: %v\nwant %s", c[1], err, c[2])
		}
	}
}

func buildStepsYAML(count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "      - {name: s%d, request: POST /a}\n", i)
	}
	return lines.String()
}

func TestParseReportsAllDiagnostics(t *testing.T) {
	_, err := adapters.Parse("books.yaml", strings.NewReplacer(".args.id", ".args.di", "type: decimal", "type: money", ".steps.payment", "now").Replace(validAdapterYAML))
	if lines := regexp.MustCompile(`(?m)^books.yaml:\d+`).FindAllString(fmt.Sprint(err), -1); fmt.Sprint(lines) != "[books.yaml:18 books.yaml:23 books.yaml:31]" {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{validAdapterYAML, withArguments, buildToolYAML("write", orderSteps) + loginAuth, buildListTool("link"), "tools: {a: {input: {properties: 1}, steps: [~], facts: {a: ~}}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		adapter, err := adapters.Parse("f.yaml", text)
		if err != nil {
			if errorKind, ok := errors.AsType[source.Diagnostic](err); !ok || errorKind.Line < 1 {
				t.Fatalf("%q: %v", text, err)
			}
			return
		}
		for _, tool := range adapter.Tools {
			if args, err := tool.Validate(nil); (args == nil) == (err == nil) {
				t.Fatalf("%q: %v, %v", text, args, err)
			}
		}
	})
}
