package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const many = 1000

const wholePack = `
creator_may_not_approve: true
bank_details_hold: true
approval_tiers:
  tiers: {EUR: [{above: 5000, by: invoice.review}, {above: 50000, by: invoice.review}], USD: []}
split_payments:
  above: {EUR: 5000, USD: 5000}
closed_periods: {through: 2029-12-31}
working_hours: {holidays: [2030-01-01, 2030-12-25]}
allowed_recipients: {domains: [example.com]}
masked_data: {bank: {}, personal: {}}
`

// invoice is the sample ERP's answer to the look-up, in which a charge's sources are sought.
const invoice = `{"id":"7","company":"1","number":"INV-00007","status":"1","customer":"1","customer_name":"Example Bakery","date":1893974400,
"description":"","reference":"","currency":"EUR","net":"500.00000000","tax":"105.00000000","total":"605.00000000","due":"605.00000000",
"lines":[{"product":"1","label":"Steel bracket","quantity":16,"price":"31.25000000","net":"500.00000000","tax":"105.00000000"}]}`

// scenario is one policy, and a call that goes through all the rules about its tool.
type scenario struct {
	name    string
	large   bool
	policy  *policies.Policy
	loading time.Duration
	caller  policies.Caller
	tools   []*adapters.Tool // in turn
	call    policies.Input
	verdict policies.Effect
	spends  int
}

// manyRules writes one rule for each tool, in the ways in which people name tools.
func manyRules() string {
	text := new(strings.Builder)
	text.WriteString("package countersign\n")
	for i := range many {
		own, others := fmt.Sprintf(`"tool%d"`, i), fmt.Sprintf(`{"tool%d", "tool%d", "tool%d"}`, i, (i+1)%many, (i+500)%many)
		condition := "input.tool.name == " + own
		switch i % 10 {
		case 0, 1, 2:
			condition = "input.tool.name in " + others
		case 3:
			fmt.Fprintf(text, "tools%d := %s\n", i, others)
			condition = fmt.Sprint("input.tool.name in tools", i)
		case 4:
			fmt.Fprintf(text, "calls%d if %s\n", i, condition)
			condition = fmt.Sprint("calls", i)
		}
		switch i % 7 {
		case 0:
			fmt.Fprintf(text, `charge contains {"budget": %s, "amount": input.args.amount, "unit": input.facts.currency, "per": "day",
				"limit": data.limits[input.facts.currency]} if %s`+"\n", own, condition)
		case 1, 2:
			fmt.Fprintf(text, `approval contains {"reason": %s, "by": "invoice.review"} if { %s; input.facts.total > %d }`+"\n", own, condition, 5000+i)
		default:
			fmt.Fprintf(text, `deny contains %s if { %s; input.facts.state == "posted"; input.args.amount > %d }`+"\n", own, condition, 5000+i)
		}
	}
	return text.String()
}

// forEachScenario loads one policy at a time, as a server has, so that the collector does not scan the others.
func forEachScenario(visit func(*scenario) error) error {
	sample, err := adapters.Load("sample")
	if err != nil {
		return err
	}
	zone, err := time.LoadLocation("Europe/Madrid")
	if err != nil {
		return err
	}
	c := &config.Config{
		Orgs:  map[string]config.Org{"acme": {Name: "Acme", ERP: "sample", Timezone: config.Zone{Location: zone}}},
		Roles: map[string]config.Role{"clerk": {Grants: []string{"invoice.read", "invoice.approve", "payment.record", "invoice.review", "budget.approve"}}},
	}
	thousand, generated := maps.Clone(sample.Tools), []*adapters.Tool{}
	for i := range many {
		tool := *sample.Tools["recordPayment"]
		tool.Name = fmt.Sprint("tool", i)
		thousand[tool.Name], generated = &tool, append(generated, &tool)
	}
	caller := policies.NewSyntheticCaller(identity.KindKey, "agent", "acme", "clerk")
	now := time.Date(2030, 1, 7, 12, 0, 0, 0, zone)
	earlier := func(tool, resource string) ledger.Write {
		return ledger.Write{CallID: "01", Tool: tool, Resource: resource, State: ledger.Done, Time: now.Add(-time.Hour), Caller: "key_other", CallerName: "other"}
	}
	seen, err := jsonvalue.Decode([]byte(invoice), 5)
	if err != nil {
		return err
	}
	payment := policies.Input{
		Now: now, Args: map[string]any{"invoice": "7", "amount": json.Number("125.50")},
		Facts: map[string]any{
			"id": "7", "state": "posted", "customer": "1", "currency": "EUR", "total": json.Number("605.00"), "due": json.Number("605.00"), "date": "2030-01-07",
		},
		ResponseBodies: []any{seen},
		History:        []ledger.Write{earlier("createInvoice", "invoice:7"), earlier("approveInvoice", "invoice:7"), earlier("changeBankDetails", "contact:1")},
	}
	approval := policies.Input{Now: now, Args: map[string]any{"id": "7"}, Facts: maps.Clone(payment.Facts), History: payment.History[:1]}
	approval.Facts["state"], approval.Facts["total"] = "draft", json.Number("12100.00")
	delete(approval.Facts, "due")
	read := policies.Input{Now: now, Args: approval.Args, Facts: map[string]any{}}
	one := func(name string) []*adapters.Tool { return []*adapters.Tool{sample.Tools[name]} }

	pack := []policies.File{{Path: "controls/data.yaml", Name: "controls/data.yaml", Text: wholePack}}
	large := append([]policies.File{pack[0]}, policies.File{Path: "many.rego", Name: "many.rego", Text: manyRules()},
		policies.File{Path: "data.yaml", Name: "data.yaml", Text: "limits: {EUR: 5000}"})
	for _, group := range []struct {
		files  []policies.File
		tools  map[string]*adapters.Tool
		scenes []*scenario
	}{
		{nil, sample.Tools, []*scenario{
			{name: "Base policy, a read", tools: one("getInvoice"), call: read, verdict: policies.Allow},
			{name: "Base policy, a payment", tools: one("recordPayment"), call: payment, verdict: policies.Allow},
		}},
		{pack, sample.Tools, []*scenario{
			{name: "Whole pack, a read", tools: one("getInvoice"), call: read, verdict: policies.Allow},
			{name: "Whole pack, approving an invoice", tools: one("approveInvoice"), call: approval, verdict: policies.RequireApproval},
			{name: "Whole pack, a payment", tools: one("recordPayment"), call: payment, verdict: policies.Allow, spends: 1},
		}},
		{large, thousand, []*scenario{
			{name: "Pack and 1,000 rules, a payment", large: true, tools: one("recordPayment"), call: payment, verdict: policies.Allow, spends: 1},
			{name: "Pack and 1,000 rules, each of 1,000 tools", large: true, tools: generated, call: payment, verdict: policies.Allow},
		}},
	} {
		before := cpuTime()
		policy, err := policies.Load(c, policies.Catalogue{"sample": group.tools}, group.files)
		if err != nil {
			return err
		}
		loading := cpuTime() - before
		for _, s := range group.scenes {
			s.policy, s.caller, s.loading = policy, caller, loading
			if err := visit(s); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
