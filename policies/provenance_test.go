package policies

import (
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestABudgetNameComputedFromAMaskedFactIsHidden(t *testing.T) {
	const helpers = `
account := lower(input.facts.iban)
tail(text) := substring(text, 8, -1)
charge contains {"budget": "all", "amount": 1, "unit": "calls", "limit": 5, "per": "day"} if input.facts.iban != ""
charge contains {"budget": concat(":", ["of", upper(input.facts.customer)]), "amount": 1, "unit": "calls", "limit": 5, "per": "day"} if input.facts.iban != ""
`
	call := Input{
		Args: parseObject(`{"id":"1","iban":"XX00EXAMPLE02"}`), Facts: parseObject(`{"customer":"c1","iban":"XX00EXAMPLE01"}`),
		ResponseBodies: []any{parseObject(`{"acc_number":"XX00EXAMPLE01"}`)},
	}
	for body, expected := range map[string]string{
		`name := concat(":", ["to", input.facts.iban])`:                                                       "to:[masked]",
		`name := concat(":", ["to", lower(input.facts.iban)])`:                                                "to:[masked]",
		`name := sprintf("to %s", [replace(input.facts.iban, "0", "o")])`:                                     "to [masked]",
		`name := concat(":", ["to", tail(account)])`:                                                          "to:[masked]",
		`facts := input.facts; name := concat("/", ["to", tail(facts.iban)])`:                                 "to/[masked]",
		`name := concat("", ["to", tail(object.get(input.facts, "iban", ""))])`:                               "to[masked]",
		`some part in split(input.facts.iban, "00"); part != "XX"; name := concat(":", ["to", part])`:         "to:[masked]",
		`name := concat(":", ["to", concat("", [c | some c in split(input.facts.iban, ""); c != "0"])])`:      "to:[masked]",
		`name := concat(":", ["to", upper(object.get(input.facts, "customer", ""))]); input.facts.iban != ""`: "to:C1",
	} {
		rule := `charge contains {"key": name, "budget": name, "amount": 1, "unit": "calls", "limit": 5, "per": "day"} if { ` + body + ` }`
		b := loadRules(t, `mask contains "bic"`+helpers+rule)
		subject, err := b.NewSubject(newClerk())
		testenv.RequireNoError(t, err)
		gate, err := subject.EvaluateTool(b.tools["changeBankDetails"])
		testenv.RequireNoError(t, err)
		decision, err := subject.Decide(gate, call, nil)
		testenv.RequireNoError(t, err)
		if len(decision.Spends) != 3 {
			t.Fatalf("%s: got the spends %v", body, decision.Spends)
		}
		for _, spend := range decision.Spends {
			expectedName := expected
			if spend.Name == "all" || spend.Name == "of:C1" {
				expectedName = spend.Name
			}
			for _, mask := range []string{"iban", "acc_number"} {
				if visible, _ := (Masks{mask}).RedactBudget(spend.Budget, spend.Sources); visible.Name != expectedName || visible.Unit != "calls" {
					t.Errorf("%s: under %s, %v is shown as %v", body, mask, spend.Budget, visible)
				}
			}
			if visible, _ := (Masks{"email"}).RedactBudget(spend.Budget, spend.Sources); visible != spend.Budget {
				t.Errorf("%s: an unrelated mask shows %v as %v", body, spend.Budget, visible)
			}
			if visible, _ := (Masks{"iban"}).RedactBudget(spend.Budget, subject.CompleteSources(spend.Budget, nil)); visible.Name != expectedName {
				t.Errorf("%s: without stored sources, %v is shown as %v", body, spend.Budget, visible)
			}
		}
	}
}
