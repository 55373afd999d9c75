package policies

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/ledger"
)

func TestBudgetNameHidesFreeTextThatHoldsAMaskedValue(t *testing.T) {
	const text = "pay NL91 ABNA 0417 1643 00"
	for _, test := range []struct {
		masks                      Masks
		path, value, expectedValue string
	}{
		{Masks{"iban"}, "description", text, MaskPlaceholder},
		{Masks{"iban"}, "description" + derivedNameMark, strings.ToLower(text), MaskPlaceholder},
		{Masks{"iban"}, "customer", "C-1042", "C-1042"},
		{nil, "description", text, text},
	} {
		budget := ledger.Budget{Name: "by:" + test.value, Unit: "EUR"}
		if actual, _ := test.masks.RedactBudgetForOthers(budget, map[string]string{test.path: test.value}); actual.Name != "by:"+test.expectedValue {
			t.Errorf("%s under %v: actual %q, expected %q", test.path, test.masks, actual.Name, "by:"+test.expectedValue)
		}
	}
}
