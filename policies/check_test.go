package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const (
	typedConfig = `policies: policies
erps: {sample: {adapter: sample, url: "http://127.0.0.1:1"}}
orgs:
  acme: {erp: sample, vars: {max_payment: 100}}
  globex: {erp: sample, vars: {region: north}, roles: {auditor: {grants: [payment.approve]}}}
roles:
  clerk: {grants: [payment.record, invoice.create, invoice.read]}
`
	typedData = `limits: {payment: 100, by_currency: {EUR: 500}, rows: [{tool: recordPayment, most: 1}, {tool: "*", most: 2}]}
settings: {frozen: false, writes: [recordPayment, createInvoice], wrong: [recordPaymnt], empty: {}}
texts: {EUR: euros}
approvers: {EUR: payment.approve}
`
	helperLibrary = `package lib
most := 5
over(x, limit) if x > limit
has_role(role) if role in input.caller.roles
`
	paymentCondition = `input.tool.name == "recordPayment"`
)

func newTypedEnvironment(t testing.TB, rules string) (*config.Config, map[string]*adapters.Tool) {
	t.Helper()
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "policies/p.rego", "package countersign\n"+strings.ReplaceAll(rules, "PAYING", paymentCondition))
	testenv.WriteFile(t, dir, "policies/lib.rego", helperLibrary)
	testenv.WriteFile(t, dir, "policies/data.yaml", typedData)
	c, err := config.Load(testenv.WriteFile(t, dir, "countersign.yaml", typedConfig))
	testenv.RequireNoError(t, err)
	adapter, err := adapters.Load("sample")
	testenv.RequireNoError(t, err)
	return c, adapter.Tools
}

// loadTypedPolicy loads rules in which PAYING stands for the condition that the tool is recordPayment.
func loadTypedPolicy(t *testing.T, rules string) (*fixture, error) {
	t.Helper()
	c, tools := newTypedEnvironment(t, rules)
	policy, err := loadDirectory(c, tools)
	return &fixture{policy, t, tools}, err
}

func buildChargeRule(amount, rest string) string {
	return `charge contains {"budget": "b", "unit": "EUR", "limit": 9, "per": "day", "amount": ` + amount + `} ` + rest
}

func TestLoadRejectsInvalidRules(t *testing.T) {
	const deny, approval = `deny contains "x" if `, `approval contains {"reason": "r", "by": "self"} if `
	for _, c := range [][2]string{
		{deny + `input.args.amount > input.org.vars.max_paymnt`, `p.rego:2: there is no input.org.vars.max_paymnt; did you mean "max_payment"?`},
		{deny + `input.args.amount > object.get(input.org.vars, "max_paymnt", 0)`, `did you mean "max_payment"?`},
		{deny + `input.args.amount > data.limits.paymnt`, `p.rego:2: there is no data.limits.paymnt; did you mean "payment"?`},
		{deny + `not data.settings.frozn`, `did you mean "frozen"?`},
		{deny + `{ some row in data.limits.rows; row.mots > 1 }`, `did you mean "most"?`},
		{deny + `data.lib.mots > 1`, `did you mean "most"?`},
		{deny + "{\na := input.args\na.amuont > 5\n}", `p.rego:4: there is no input.args.amuont; did you mean "amount"?`},
		{"a := input.args\n" + deny + `a.amuont > 5`, `p.rego:3: there is no input.args.amuont`},
		{"big(a) if a.amuont > 5\n" + deny + `big(input.args)`, `p.rego:2: there is no input.args.amuont`},
		{deny + `object.get(input.args, "amuont", 0) > 5`, `p.rego:2: there is no input.args.amuont; did you mean "amount"?`},
		{deny + `object.get(input, ["facts", "totl"], 0) > 5`, `did you mean "total"?`},
		{deny + `"amuont" in object.keys(input.args)`, `did you mean "amount"?`},
		{deny + `{ some line in input.args.lines; line.prise > 5 }`, `did you mean "price"?`},
		{deny + `{ some line in object.get(input.args, "lines", []); line.prise > 5 }`, `did you mean "price"?`},
		{deny + `{ every line in input.args.lines { line.prise > 5 } }`, `did you mean "price"?`},
		{deny + `sum([line.quantty | some line in input.args.lines]) > 5`, `did you mean "quantity"?`},
		{deny + `{ PAYING; input.facts.net > 5 }`, `there is no input.facts.net in recordPayment`},
		{deny + `{ object.get(input.facts, "net", 0) > 5; PAYING }`, `there is no input.facts.net in recordPayment`},
		{deny + `{ input.tool.name in {"recordPayment", "createInvoice"}; input.args.amount > 5 }`, `there is no input.args.amount in createInvoice`},
		{"paying if PAYING\n" + deny + `{ paying; input.facts.net > 5 }`, `p.rego:3: there is no input.facts.net in recordPayment`},
		{"big if input.facts.net > 5\n" + deny + `{ PAYING; big }`, `p.rego:3: big needs input.facts.net, which is not in recordPayment`},
		{"amount := input.args.amount\n" + buildChargeRule(`amount`, `if input.tool.name in {"recordPayment", "createInvoice"}`), `amount needs input.args.amount, which is not in createInvoice`},
		{"amount := 1 if PAYING\n" + buildChargeRule(`amount`, `if input.tool.name == "createInvoice"`), `p.rego:3: amount is never defined for createInvoice`},
		{deny + `input.args.amount > input.facts.net`, `no other tool has the rest`},

		{deny + `input.tool.name == "recordpayment"`, `p.rego:2: there is no tool "recordpayment"; did you mean "recordPayment"?`},
		{deny + `input.tool.name != "wireMoney"`, `there is no tool "wireMoney"`},
		{`paid := {"recordPaymnt"}` + "\n" + deny + `paid[input.tool.name]`, `p.rego:2: there is no tool "recordPaymnt"`},
		{deny + `input.tool.name in data.settings.wrong`, `there is no tool "recordPaymnt", which data.settings.wrong[_] holds`},
		{deny + `startswith(input.tool.name, "serch")`, `no tool matches "serch"`},
		{deny + `"clrek" in input.caller.roles`, `p.rego:2: there is no role "clrek"; did you mean "clerk"?`},
		{deny + `input.caller.roles[_] == "clrek"`, `there is no role "clrek"`},
		{deny + `not data.lib.has_role("clrek")`, `p.rego:2: there is no role "clrek"`},
		{deny + `count({r | some r in input.caller.roles} & {"clrek"}) > 0`, `there is no role "clrek"`},
		{deny + `input.org.id == "acne"`, `there is no organisation "acne"; did you mean "acme"?`},
		{deny + `input.tool.effect == "writes"`, `there is no effect "writes"; did you mean "write"?`},
		{deny + `input.tool.module == "payment"`, `there is no module "payment"; did you mean "payments"?`},
		{deny + `input.tool.permission == "payment.recrod"`, `did you mean "payment.record"?`},
		{deny + `not "payment.aprove" in input.caller.permissions`, `did you mean "payment.approve"?`},
		{`approval contains {"reason": "r", "by": "deal.move"}`, `p.rego:2: no role grants "deal.move"`},

		{`approvals contains {"reason": "r", "by": "self"}`, `p.rego:2: nothing asks approvals; did you mean "approval"?`},
		{`denials contains "x"`, `did you mean "deny"?`},
		{`denied if PAYING`, `did you mean "deny"?`},
		{`default allow := false`, `p.rego:2: nothing asks allow`},

		{`rate contains {"bucket": input.args.invoice, "per_second": 1, "burst": 1}`, `p.rego:2: rate sees only`},
		{"late(n) if input.now > n\n" + `forbid contains "x" if late(1)`, `p.rego:2: forbid sees only`},
		{`mask contains "iban" if count(input.history) > 0`, `p.rego:2: mask sees only`},
		{deny + `rand.intn("a", 2) == 1`, `p.rego:2: undefined function rand.intn; a policy cannot`},
		{deny + `opa.runtime().env.HOME`, `undefined function opa.runtime; a policy cannot`},
		{deny + `net.lookup_ip_addr("localhost")`, `undefined function net.lookup_ip_addr; a policy cannot`},
		{"a if b\nb if a\n" + deny + `a`, `p.rego:2: rule data.countersign.a is recursive`},
		{"most := 1\nmost contains 2", `conflicting rules`},
		{"most := 1\nmost := 2\n" + deny + `input.args.amount > most`, `p.rego:3: most already has another value on line 2`},
		{deny + `{ some n in numbers.range(1, 1000000000); n == input.args.amount }`, `p.rego:2: numbers.range: a range spans at most 100000`},

		{deny + `input.facts.state < 5`, `p.rego:2: this compares input.facts.state (string) with 5 (number)`},
		{deny + `input.args.amount > "5000"`, `this compares input.args.amount (number) with "5000" (string)`},
		{deny + `input.args.invoice != 7`, `this compares input.args.invoice (string)`},
		{deny + `input.args.invoice in {7, 8}`, `this compares input.args.invoice (string)`},
		{deny + `data.lib.over(input.facts.state, 5)`, `lib.rego:3: this compares input.facts.state`},
		{deny + `input.args.amount == null`, `input.args.amount is never null`},
		{deny + `input.facts.state * 2 > 5`, `p.rego:2: mul: invalid argument`},

		{buildChargeRule(`line.quantity`, `if some line in input.args.lines`), `p.rego:2: this charge iterates`},
		{buildChargeRule(`input.args.lines[_].quantity`, ``), `this charge iterates`},
		{buildChargeRule(`line.quantity, "key": 1`, `if some line in input.args.lines`), `this charge iterates`},
		{"counts := [l.quantity | some l in input.args.lines]\n" + buildChargeRule(`n`, `if some n in counts`), `p.rego:3: this charge iterates`},
		{buildChargeRule(`line.price, "key": i`, `if some i, line in input.args.lines`), `input.args.lines[_].price is optional in createInvoice`},
		{buildChargeRule(`sum([l.price | some l in input.args.lines])`, ``), `price is optional`},
		{"first := input.args.lines[0].price\n" + approval + `first > 5`, `p.rego:2: input.args.lines[_].price is optional`},

		{"charge contains {\"budget\": \"b\", \"amount\": 1, \"unit\": \"EUR\", \"limit\": 9,\n\"per\": \"week\"}", `p.rego:3: an element of charge has a per that is not day`},
		{`charge contains {"budget": "b", "amount": 1, "unit": "EUR", "limt": 9, "per": "day"}`, `p.rego:2: an element of charge has an unknown key; did you mean "limit"?`},
		{`charge contains e if { PAYING; e := {"budget": "b", "amount": 1, "limit": 9, "per": "day"} }`, `needs text in "unit"`},
		{buildChargeRule(`input.facts.state`, ``), `needs a number in "amount"`},
		{buildChargeRule(`-1`, ``), `negative amount`},
		{buildChargeRule(`1, "over": "ask"`, ``), `must have "approval" or "refuse"`},
		{`approval contains "text"`, `p.rego:2: an element of approval must be an object`},
		{`approval contains {"reson": "r", "by": "self"}`, `did you mean "reason"?`},
		{`rate contains {"bucket": "b", "per_second": 0, "burst": 1}`, `needs a per_second above 0`},
		{`mask contains "lines[*].price"`, `p.rego:2: an element of mask must be`},
		{`mask contains 7`, `an element of mask must be`},
	} {
		if _, err := loadTypedPolicy(t, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestLoadAcceptsValidPolicies(t *testing.T) {
	const deny, approval = `deny contains "x" if `, `approval contains {"reason": "r", "by": "payment.approve"} if `
	for _, rules := range []string{
		deny + `input.args.amount <= 0`,
		deny + `not data.settings.frozen`,
		deny + `data.settings.empty[input.args.invoice].anything`,
		deny + `input.args.amount > input.org.vars.max_payment`,
		deny + `input.args.amount > object.get(input.org.vars, "ceiling", 100)`,
		deny + `{ data.lib.over(input.args.amount, data.lib.most); not data.lib.has_role("auditor") }`,
		deny + `{ input.tool.name in data.settings.writes; input.args.amount > 5 }`,
		deny + `{ some row in data.limits.rows; row.tool == input.tool.name; input.args.amount > row.most }`,
		deny + `{ input.tool.name in {"recordPayment", "createInvoice"}; object.get(input.args, "amount", 0) > 5 }`,
		deny + `{ input.tool.effect == "write"; input.args.amount > 5; input.tool.permission != "" }`,
		deny + `{ some line in input.args.lines; line.price > 5 }`,
		deny + `{ some name, given in input.args; is_string(given); contains(given, name) }`,
		deny + `{ some budget in input.org.budgets; budget.limit.EUR > 5 }`,
		deny + `{ input.args.amount != null; to_number(input.args.invoice) > 5; input.repeat_of }`,
		deny + `{ [year, _, _] := time.date(input.now); year > 2030 }`,
		deny + `{ walk(input.args, [_, leaf]); leaf == "x" }`,
		`deny contains $"{input.args.amount} is too much" if input.args.amount > 5`,
		`forbid contains "x" if input.tool.name in {"get_call", "get_budget", "list_orgs", "switch_org", "list_connections", "revoke_connection"}`,
		`forbid contains "x" if { some p in ["call.repeat", "mcp.use", "mcp.send"]; not p in input.caller.permissions }`,
		`approval contains {"reason": "r", "by": "payment.approve"}`,
		`mask contains field if some field in ["iban", "bank.name"]`,
		"default allow := false\nallow if PAYING\n" + deny + `not allow`,
		"charges contains 1\nrates := {\"EUR\": 1}\nlarge if input.args.amount > 5\napprover if true\n" + deny + `count(charges) > 1`,
		"size(x) := x.amount\nsize(x) := x.total\n" + deny + `size(input.args) > size(input.facts)`,
		"by_line[i] := l.quantity if some i, l in input.args.lines\n" + deny + `by_line[0] > 1`,
		"tiers.low := 1\ntiers.high := 2\n" + deny + `input.args.amount > tiers[input.facts.state] + tiers.low`,
		"big if input.args.amount > 5\nbig if input.facts.net > 5\n" + deny + `{ PAYING; big }`,
		"big if input.args.amount > 5\n" + deny + `{ big with input.args.amount as 6 }`,
		"amount := input.args.amount if PAYING\namount := input.facts.net if input.tool.name == \"createInvoice\"\n" + buildChargeRule(`amount`, ``),
		buildChargeRule(`input.args.amount`, ``),
		buildChargeRule(`input.args.amount`, `if some _ in ["a", "b"]`),
		buildChargeRule(`sum([l.quantity | some l in input.args.lines])`, ``),
		buildChargeRule(`object.get(line, "price", 0), "key": i`, `if some i, line in input.args.lines`),
		buildChargeRule(`line.price, "key": i`, `if { some i, line in input.args.lines; line.price }`),
		"price(l) := l.price\nprice(l) := 0 if not l.price\n" + buildChargeRule(`price(line), "key": i`, `if some i, line in input.args.lines`),
		"default first := 0\nfirst := input.args.lines[0].price\n" + approval + `first > 5`,
		approval + `input.args.customer == "7"`,
	} {
		if _, err := loadTypedPolicy(t, rules); err != nil {
			t.Errorf("%s\n%v", rules, err)
		}
	}
}

func TestUndefinedLookupDeniesCall(t *testing.T) {
	const charge = `{"budget": "b", "amount": input.args.amount, "unit": input.facts.currency, "per": "day", "limit": `
	const limit = `data.limits.by_currency[input.facts.currency]`
	for _, rules := range []string{
		`charge contains ` + charge + limit + `} if PAYING`,
		`charge contains ` + charge + limit + ` * 2}`,
		`charge contains e if { input.args.amount > 0; e := ` + charge + limit + `} }`,
		"import data.limits\n" + `charge contains ` + charge + `limits.by_currency[input.facts.currency]}`,
		`charge contains ` + charge + `{"EUR": 5}[input.facts.currency]}`,
		"most := " + limit + "\ncharge contains " + charge + `most}`,
		"most(c) := data.limits.by_currency[c]\ncharge contains " + charge + `most(input.facts.currency)}`,
		"most(\"EUR\") := 5\ncharge contains " + charge + `most(input.facts.currency)}`,
		`charge contains ` + charge + limit + `} if count(deny) == 0`,
		`approval contains {"reason": "r", "by": data.approvers[input.facts.currency]} if input.args.amount > 0`,
	} {
		b, err := loadTypedPolicy(t, rules)
		if err != nil {
			t.Errorf("%s\n%v", rules, err)
			continue
		}
		if actual, err := b.decide("recordPayment", `{"amount":1}`, `{"currency":"USD"}`); err == nil && !strings.Contains(fmt.Sprint(actual.Denials), "p.rego:") {
			t.Errorf("%s\nwith no entry: %+v", rules, actual)
		}
		if actual, err := b.decide("recordPayment", `{"amount":1}`, `{"currency":"EUR"}`); err != nil || len(actual.Spends)+len(actual.Approvals) != 1 {
			t.Errorf("%s\nwith an entry: %+v %v", rules, actual, err)
		}
		if actual, err := b.decide("createInvoice", `{"customer":"1"}`, `{"currency":"USD"}`); err != nil || actual.Denials != nil {
			t.Errorf("%s\nfor a tool with no amount: %+v %v", rules, actual, err)
		}
	}
}

func TestGenericChargeAllowsOptionalSearchFilter(t *testing.T) {
	b, err := loadTypedPolicy(t, `charge contains {"budget": input.args.customer, "amount": 1, "unit": "calls", "limit": 9, "per": "day"}`)
	testenv.RequireNoError(t, err)
	if actual, err := b.decide("searchInvoices", `{}`, `{}`); err != nil || actual.Denials != nil {
		t.Errorf("got %+v %v", actual, err)
	}
}

func TestDenyAppliesWhenMessageIsUndefined(t *testing.T) {
	b, err := loadTypedPolicy(t, `deny contains sprintf("Too many %s.", [data.texts[input.facts.currency]]) if input.args.amount > 5
deny contains message if message := data.texts[input.facts.state]`)
	testenv.RequireNoError(t, err)
	for _, c := range [][3]string{
		{"6", "EUR", "[Too many euros.]"}, {"6", "USD", "[The rule at p.rego:2 refuses this call.]"}, {"5", "USD", "[]"},
	} {
		actual, err := b.decide("recordPayment", `{"amount":`+c[0]+`}`, `{"state":"posted","currency":"`+c[1]+`"}`)
		if err != nil || fmt.Sprint(actual.Denials) != c[2] {
			t.Errorf("%s %s: got %v %v, want %s", c[0], c[1], actual.Denials, err, c[2])
		}
	}
}

func TestInputSchemaDescribesTheInput(t *testing.T) {
	c, tools := newTypedEnvironment(t, "")
	compiler := jsonschema.NewCompiler()
	testenv.RequireNoError(t, compiler.AddResource("urn:input", BuildInputSchema(c, Catalogue{"sample": tools})))
	schema, err := compiler.Compile("urn:input")
	testenv.RequireNoError(t, err)
	for args, valid := range map[string]bool{`{"amount":1.5}`: true, `{"amount":"1.5"}`: false, `{"amuont":1}`: false, `{"idempotency_key":"k"}`: false} {
		input := jsonvalue.Encode(map[string]any{
			"caller": buildCallerInput(newClerk(), grants{roles: []string{"clerk"}}), "org": buildOrgInput(newClerk(), c.Orgs["acme"], nil),
			"tool": buildToolInput(tools["recordPayment"]), "args": parseObject(args), "facts": parseObject(`{"total":5}`), "now": 1,
		})
		if err := schema.Validate(parseObject(string(input))); (err == nil) != valid {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func BenchmarkLoadAThousandRulesOverAThousandTools(b *testing.B) {
	var rules strings.Builder
	tools := map[string]*adapters.Tool{}
	for i := range 1000 {
		name, own := fmt.Sprint("tool", i), fmt.Sprint("field", i)
		number := map[string]any{"type": "number"}
		tools[name] = &adapters.Tool{
			Name: name, Effect: adapters.Write, Facts: map[string]adapters.Fact{"currency": {Type: "string"}},
			Input: map[string]any{
				"type": "object", "properties": map[string]any{"amount": number, own: number},
				"required": []any{"amount", own}, "additionalProperties": false,
			},
		}
		if i%10 == 0 {
			fmt.Fprintf(&rules, "charge contains {\"budget\": %q, \"amount\": input.args.amount, \"unit\": \"EUR\", \"per\": \"day\", "+
				"\"limit\": data.limits.by_currency[input.facts.currency]}\n", name)
		} else {
			fmt.Fprintf(&rules, "deny contains \"x\" if { input.tool.name == %q; input.args.%s > input.args.amount }\n", name, own)
		}
	}
	c, _ := newTypedEnvironment(b, rules.String())
	for b.Loop() {
		_, err := loadDirectory(c, tools)
		testenv.RequireNoError(b, err)
	}
}
