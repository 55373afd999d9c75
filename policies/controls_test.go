package policies

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// What each control decides is tested by tables, in cmd/countersign/testdata/controls.txtar.

const controlsFile = "controls/data.yaml"

func TestLoadRejectsInvalidControl(t *testing.T) {
	const tiers = "approval_tiers:\n  tiers: {EUR: []}\n"
	for text, expected := range map[string]string{
		"\nworking_hour: true":                                               `data.yaml:2: unknown control "working_hour"; did you mean "working_hours"?`,
		"bank_details_hold:\n  day: 3":                                       `data.yaml:2: unknown key "day"; did you mean "days"?`,
		"bank_details_hold:\n  days: 0":                                      `data.yaml:2: "0" is not a whole number above zero`,
		"bank_details_hold: 7":                                               `"7" is not true or false`,
		"- working_hours":                                                    `expected lines of name: value`,
		"bank_details_hold:\n  orgs: [acne]":                                 `data.yaml:2: unknown organisation "acne"`,
		"bank_details_hold:\n  orgs: []":                                     `orgs is missing`,
		"bank_details_hold:\n  pay:\n  - recordPayment\n  - recordPaymnt":    `data.yaml:4: bank_details_hold needs the tool recordPaymnt, which no adapter has; did you mean "recordPayment"?`,
		"bank_details_hold:\n  pay: []":                                      `would do nothing in the ERP sample`,
		"bank_details_hold:\n  pay: [moveDeal]":                              "needs the key `related`, which moveDeal lacks",
		"bank_details_hold:\n  change: [createInvoice]":                      "needs the key `resource`, which createInvoice lacks",
		"creator_may_not_approve:\n  create: [reserveStock]":                 "needs the key `creates`, which reserveStock lacks",
		"approval_tiers: true":                                               `tiers is missing`,
		"approval_tiers:\n  tiers:\n    EUR:\n    USD: []":                   `data.yaml:3: EUR has no tiers`,
		"approval_tiers:\n  tiers:\n    EUR: [{by: self}]":                   `data.yaml:3: above needs an amount`,
		"approval_tiers:\n  tiers:\n    EUR: [{above: 1, by: invoice.red}]":  `data.yaml:3: no role grants "invoice.red", so nobody could approve; did you mean "invoice.read"?`,
		tiers + "  amounts: {approveInvoice: facts.totl}":                    `data.yaml:3: approval_tiers needs the number facts.totl (did you mean "facts.total"?)`,
		tiers + "  amounts: {reserveStock: args.quantity}":                   `needs the fact currency, of type string, which reserveStock lacks`,
		"split_payments: {above: {EUR: 1}}":                                  `no role grants budget.approve`,
		"split_payments: {above: {EUR: -1}}":                                 `above needs an amount`,
		"split_payments: {above: {EUR: 1}, party: supplier}":                 `needs the fact supplier`,
		"split_payments: {above: {EUR: 1}, per: week}":                       `"week" is not`,
		"closed_periods: {through: 31.12.2030}":                              `is not a date such as 2030-12-31`,
		"closed_periods: {through: 2030-12-31, tools: [moveDeal]}":           `needs the fact date, of type date, which moveDeal lacks`,
		"closed_periods: {through: 2030-12-31, through_in: {x: 2030-01-01}}": `unknown organisation "x"`,
		"working_hours: {from: '18:00', until: '6:00'}":                      `from (18:00) must be before until (06:00)`,
		"working_hours: {days: [Montag]}":                                    `is not a day such as Monday`,
		"allowed_recipients: true":                                           `nobody is allowed`,
		"allowed_recipients: {domains: ['*.example.com']}":                   `is not a domain`,
		"allowed_recipients: {domains: [a.example], tools: [moveDeal]}":      `needs the fact recipients, of type list of string`,
		"masked_data: true":                                                  `nothing is masked`,
		"masked_data: {bank: {except: [clrek]}}":                             `unknown role "clrek"`,
		"masked_data: {personal: {fields: [customerNam]}}":                   `did you mean "customername"?`,
	} {
		if _, err := loadFiles(t, controlsFile, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s\n got %v\nwant %s", text, err, expected)
		}
	}
}

func TestLoadRejectsMisplacedControls(t *testing.T) {
	for _, name := range []string{
		"controls.yaml", "controls/controls.yml", "controls/data.yaml.txt", "control/data.yaml", "Controls/data.yaml", "finance/controls/data.yaml",
		"controls/working_hours/data.yaml",
	} {
		if _, err := loadFiles(t, name, "working_hours: true"); err == nil || !strings.Contains(err.Error(), " "+controlsFile) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLoadCompilesOnlyEnabledControls(t *testing.T) {
	for _, c := range [][3]string{
		{controlsFile, "working_hours:\nbank_details_hold: false", "[working_hours] false"},
		{controlsFile, "\uFEFFworking_hours: Off\r\nbank_details_hold: yes\r\n", "[bank_details_hold] true"},
		{"data.json", "{\n\t\"controls\": {\"working_hours\": {\"days\": [\"sat\"]}}\n}", "[working_hours] false"},
	} {
		// The company's own names stay free.
		b, err := loadFiles(t, c[0], c[1], "p.rego", "package countersign\nsettings := 1\nwrite := 2\nday := 3")
		testenv.RequireNoError(t, err)
		var isEnabled []string
		for file := range b.compiler.Modules {
			if name, isControl := strings.CutPrefix(file, controlsPrefix); isControl {
				isEnabled = append(isEnabled, strings.TrimSuffix(name, ".rego"))
			}
		}
		if actual := fmt.Sprint(isEnabled, b.ReadsHistory()); actual != c[2] {
			t.Errorf("%s: got %s, want %s", c[1], actual, c[2])
		}
		if actual, err := b.decide("recordPayment", `{"amount":1}`, `{}`); err != nil || (actual.Denials != nil) == b.ReadsHistory() {
			t.Errorf("%s: late on a Saturday, got %v %v", c[1], actual, err)
		}
	}
}

func TestControlRequirementsApplyToEachERP(t *testing.T) {
	catalogue := Catalogue{}
	for _, name := range []string{"sample", "tryton"} {
		adapter, err := adapters.Load(name)
		testenv.RequireNoError(t, err)
		catalogue[name] = adapter.Tools
	}
	c := &config.Config{
		Orgs:  map[string]config.Org{"acme": {ERP: "sample", Timezone: emptyOrg.Timezone}, "globex": {ERP: "tryton", Timezone: emptyOrg.Timezone}},
		Roles: map[string]config.Role{"chief": {Grants: []string{"budget.approve"}}},
	}
	load := func(text string) (*Policy, error) {
		return Load(c, catalogue, []File{{Path: controlsFile, Name: controlsFile, Text: text}})
	}
	const common = `creator_may_not_approve: true
approval_tiers: {tiers: {EUR: []}}
split_payments: {above: {EUR: 1}}
closed_periods: {through: 2030-12-31}
working_hours: true
allowed_recipients: {domains: [example.com]}
`
	policy, err := load(common + "bank_details_hold: {orgs: [acme]}\nmasked_data: {personal: {}}")
	testenv.RequireNoError(t, err)
	_, err = Restore(policy.Revision, policy.Archive())
	testenv.RequireNoError(t, err)
	if !policy.ReferencesFact("total") || policy.ReferencesFact("due") {
		t.Error("a replay would not know which facts the controls read")
	}
	for _, text := range []string{"bank_details_hold: true", "masked_data: {bank: {}}"} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), "nothing in the ERP tryton") {
			t.Errorf("%s: got %v", text, err)
		}
	}
	optional := *catalogue["sample"]["recordPayment"]
	optional.Input = maps.Clone(optional.Input)
	optional.Input["required"], catalogue["sample"]["recordPayment"] = []any{}, &optional
	if _, err := load(common); err == nil || !strings.Contains(err.Error(), "a default for the optional args.amount") {
		t.Errorf("got %v", err)
	}
}
