package policies

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/ledger"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still set another
	m.Run()
}

const testConfig = `policies: policies
erps: {sample: {adapter: sample, url: "http://127.0.0.1:1"}}
orgs:
  acme: {erp: sample}
  globex: {erp: sample, roles: {viewer: {grants: [deal.read]}}}
roles:
  viewer: {grants: [invoice.read]}
  clerk: {inherits: [viewer], grants: [payment.record, invoice.create, invoice.send]}
  chief: {inherits: [clerk]}
`

// fixture is a loaded policy, with the sample adapter's tools.
type fixture struct {
	*Policy
	t     *testing.T
	tools map[string]*adapters.Tool
}

func loadDirectory(c *config.Config, tools map[string]*adapters.Tool) (*Policy, error) {
	files, err := ReadDirectory(c.Policies)
	if err != nil {
		return nil, err
	}
	return Load(c, Catalogue{"sample": tools}, files)
}

// loadFiles takes the policy folder's files as pairs of name and text.
func loadFiles(t *testing.T, files ...string) (*fixture, error) {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "policies/.hidden/broken.rego", "not Rego")
	for i := 0; i < len(files); i += 2 {
		testenv.WriteFile(t, dir, "policies/"+files[i], files[i+1])
	}
	c, err := config.Load(testenv.WriteFile(t, dir, "countersign.yaml", testConfig))
	testenv.RequireNoError(t, err)
	adapter, err := adapters.Load("sample")
	testenv.RequireNoError(t, err)
	policy, err := loadDirectory(c, adapter.Tools)
	return &fixture{policy, t, adapter.Tools}, err
}

func loadRules(t *testing.T, rules string) *fixture {
	t.Helper()
	b, err := loadFiles(t, "p.rego", "package countersign\n"+rules)
	testenv.RequireNoError(t, err)
	return b
}

func newClerk() Caller {
	return Caller{ID: "key_1", Name: "clerk", Kind: "key", Scopes: identity.Scopes, Membership: ledger.Membership{
		Org: "acme", Roles: []string{"clerk"}, Access: ledger.Access{DefaultAccess: true},
	}}
}

func parseObject(text string) map[string]any {
	value, _ := jsonvalue.Decode([]byte(text), 20)
	return value.(map[string]any)
}

func (b *fixture) evaluateTool(caller Caller, tool string) (*Subject, *ToolDecision) {
	b.t.Helper()
	subject, err := b.NewSubject(caller)
	testenv.RequireNoError(b.t, err)
	gate, err := subject.EvaluateTool(b.tools[tool])
	testenv.RequireNoError(b.t, err)
	return subject, gate
}

func (b *fixture) decide(tool, args, facts string) (Decision, error) {
	subject, gate := b.evaluateTool(newClerk(), tool)
	return subject.Decide(gate, Input{Args: parseObject(args), Facts: parseObject(facts), Now: time.Date(2030, 1, 5, 23, 0, 0, 0, time.UTC)}, nil)
}

func TestDiagnosticsIncludeFileLineAndFix(t *testing.T) {
	for rules, expected := range map[string]string{
		`deny contains "x" if input.args.amuont > 1`:                      `p.rego:2: there is no input.args.amuont; did you mean "amount"?`,
		`deny contains "x" if input.args.lines[_].prise > 1`:              `did you mean "price"?`,
		"import input.facts\n" + `deny contains "x" if facts.totl > 1`:    `p.rego:3: there is no input.facts.totl; did you mean "total"?`,
		`deny contains "x" if "a" in input.caller.role`:                   `did you mean "roles"?`,
		`deny contains "x" if input.arguments.amount > 1`:                 `there is no input.arguments`,
		`deny contains "x" if input.args.amount > data.limits.payment`:    `p.rego:2: there is no data.limits`,
		`forbid contains "x" if input.args.amount > 1`:                    `p.rego:2: forbid sees only`,
		"big if input.facts.total > 1\n" + `mask contains "iban" if big`:  `p.rego:2: mask sees only`,
		`forbid contains "x" if object.get(input, ["args", "id"], false)`: `p.rego:2: forbid sees only`,
		`deny contains "x" if time.now_ns() > 1`:                          `p.rego:2: undefined function time.now_ns; a policy cannot use the network, the clock`,
		`deny contains "x" if http.send({})`:                              `p.rego:2: undefined function http.send; a policy cannot`,
		`deny if input.args.amount > 1`:                                   "p.rego:2: deny is a set; write `deny contains",
		`deny["x"] if input.args.amount > 1`:                              "p.rego:2: deny is a set",
		`deny[message] { message := "x" }`:                                "p.rego:2: `if` keyword is required",
		`deny contains message if true`:                                   `p.rego:2: var message is unsafe; give it a value`,
	} {
		if _, err := loadFiles(t, "p.rego", "package countersign\n"+rules); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s\n got %v\nwant %s", rules, err, expected)
		}
	}
	for _, file := range [][3]string{
		{"p.rego", "package finance\n" + `deny contains "x"`, "p.rego:1: deny has no effect in package finance"},
		{"p.rego", "package countersign_base\n" + `budgets contains 1`, "belongs to the base policy"},
		{"p.rego.txt", "package countersign", "rename it"},
		{"data.json", `{"countersign": {"deny": []}}`, "holds the rules"},
		{"data.json", `{"a": 1, "a": 2}`, "not valid JSON"},
	} {
		if _, err := loadFiles(t, file[0], file[1]); err == nil || !strings.Contains(err.Error(), file[2]) {
			t.Errorf("%s: got %v, want %s", file[1], err, file[2])
		}
	}
}

func TestLoadAcceptsEditorFileVariants(t *testing.T) {
	const rules = "package countersign\n\ndeny contains `a\nb` if input.args.amount > data.limits.payment\n"
	var revisions []string
	for _, text := range []string{rules, "\uFEFF" + strings.ReplaceAll(rules, "\n", "\r\n")} {
		b, err := loadFiles(t, "sub/P.REGO", text, "limits/data.yaml", "payment: 0.30", "p_test.rego", "ignored", "README.md", "ignored")
		testenv.RequireNoError(t, err)
		over, _ := b.decide("recordPayment", `{"amount":0.31}`, `{}`)
		at, _ := b.decide("recordPayment", `{"amount":0.3}`, `{}`)
		if actual := fmt.Sprintf("%q %q", over.Denials, at.Denials); actual != `["a\nb"] []` {
			t.Errorf("denials: %s", actual)
		}
		revisions = append(revisions, b.Revision)
	}
	if revisions[0] != revisions[1] {
		t.Errorf("revisions differ: %v", revisions)
	}
}

func TestNumbersAreExact(t *testing.T) {
	for expression, expected := range map[string]string{
		`100.10 - 100`: "0.1", `0.1 + 0.2 == 0.3`: "true", `19.99 * 3`: "59.97", `1 / 8`: "0.125", `7.5 % 2`: "1.5",
		`sum([0.1, 0.2, 9007199254740993])`: "9007199254740993.3", `product({1.1, 3})`: "3.3", `sum([])`: "0",
		`[round(2.5), floor(-0.1), ceil(0.1), abs(-1.10)]`: "[3, -1, 1, 1.10]", `{1, 2} - {1}`: "{2}",
		`12345678901234567.89 > 12345678901234567.88`: "true", `array.slice([1, 2, 3], 0.5 + 0.5, 2)`: "[2]",
		`sprintf("%.2f %d %s %03d", [1000000.005, 7, 1000000.50, 7])`: "1000000.01 7 1000000.5 007",
		`time.weekday([input.now, "Asia/Tokyo"])`:                     "Sunday",
	} {
		actual, err := loadRules(t, `deny contains sprintf("%v", [`+expression+`])`).decide("recordPayment", `{}`, `{}`)
		if err != nil || actual.Denials[0] != expected {
			t.Errorf("%s: got %v %v, want %s", expression, actual.Denials, err, expected)
		}
	}
}

func TestArithmeticAgreesWithRationals(t *testing.T) {
	b := loadRules(t, `deny contains sprintf("%v", [(input.args.amount + input.facts.total) * input.facts.due - sum([input.args.amount, 0.1])])`)
	decimal := rapid.StringMatching(`-?[1-9][0-9]{0,17}\.[0-9]{1,6}`)
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(decimal, 3, 3).Draw(t, "numbers")
		rational := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
		expected := rational(texts[0])
		expected.Add(expected, rational(texts[1])).Mul(expected, rational(texts[2])).Sub(expected, rational(texts[0])).Sub(expected, rational("0.1"))
		actual, err := b.decide("recordPayment", `{"amount":`+texts[0]+`}`, `{"total":`+texts[1]+`,"due":`+texts[2]+`}`)
		if err != nil || rational(actual.Denials[0]).Cmp(expected) != 0 {
			t.Fatalf("got %v %v, want %s", actual.Denials, err, expected.FloatString(12))
		}
	})
}

func TestStrictBuiltinsRejectInvalidOperands(t *testing.T) {
	b := loadRules(t, `deny contains "x" if input.args.amount > 5000
deny contains "x" if count(numbers.range(1, input.args.quantity)) < 0`)
	for args, tool := range map[string]string{`{"amount":null}`: "recordPayment", `{"amount":"10.00"}`: "recordPayment", `{"quantity":1e9}`: "reserveStock"} {
		if _, err := b.decide(tool, args, `{}`); err == nil || !strings.Contains(err.Error(), "p.rego:") {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestChargesAddUpByKeyAndKeepEveryLimit(t *testing.T) {
	b := loadRules(t, `charge contains {"budget": "b", "amount": object.get(line, "price", 0), "unit": "EUR", "limit": limit, "per": per, "key": i} if {
	some i, line in input.args.lines
	some per, limit in {"day": 100, "month": 1000}
}`)
	actual, err := b.decide("createInvoice", `{"lines":[{"price":10.10},{"price":10.10},{"price":1}]}`, `{}`)
	testenv.RequireNoError(t, err)
	spends, _ := json.Marshal([]any{len(actual.Spends), actual.Spends[0].Amount, len(actual.Spends[0].Limits)})
	if string(spends) != `[1,"21.20",2]` {
		t.Errorf("got %s", spends)
	}
}

func TestRolesExpandInEachOrganisation(t *testing.T) {
	b := loadRules(t, "")
	manager := newClerk()
	manager.Roles = []string{"chief", "removed"}
	for org, permitted := range map[string]string{"acme": "getInvoice", "globex": "searchDeals"} {
		manager.Org = org
		for _, tool := range []string{"getInvoice", "searchDeals"} {
			subject, gate := b.evaluateTool(manager, tool)
			if (gate.Forbidden == nil) != (tool == permitted) || fmt.Sprint(subject.Roles) != "[chief clerk viewer]" {
				t.Errorf("%s in %s: %v with %v", tool, org, gate.Forbidden, subject.Roles)
			}
		}
	}
}

func TestBlockOverridesEveryGrant(t *testing.T) {
	b := loadRules(t, "")
	for orgSettings := range 16 {
		caller := newClerk()
		access := ledger.Access{DefaultAccess: orgSettings&1 > 0, DefaultSend: orgSettings&2 > 0, Blocked: orgSettings&4 > 0, SendBlocked: orgSettings&8 > 0}
		caller.Access = access
		_, read := b.evaluateTool(caller, "getInvoice")
		_, send := b.evaluateTool(caller, "sendInvoice")
		if (read.Forbidden == nil) != (access.DefaultAccess && !access.Blocked) || send.Forbidden == nil {
			t.Errorf("%+v: read %v, send %v", access, read.Forbidden, send.Forbidden)
		}
	}
}

func TestToolDecisionsAreSharedOnlyByEquivalentCallers(t *testing.T) {
	for condition, shared := range map[string]bool{
		`"viewer" in input.caller.roles`: true, `input.caller.name == "clerk"`: false, `object.get(input.caller, "name", "") == "clerk"`: false,
		`named`: false, `input.caller[_] == "clerk"`: false,
	} {
		b, other := loadRules(t, "named if input.caller.id == \"key_1\"\nforbid contains \"No.\" if "+condition), newClerk()
		other.ID, other.Name = "key_2", "other"
		_, first := b.evaluateTool(newClerk(), "getInvoice")
		if _, second := b.evaluateTool(other, "getInvoice"); first.Forbidden == nil || (second.Forbidden != nil) != shared || (first == second) != shared {
			t.Errorf("%s: %+v and %+v", condition, first, second)
		}
	}
}
