package approvals

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/ledger"
)

const goldenTerms = `"Args":{"amount":900.50,"invoice":"5"},"Facts":{"total":12100.00},"RepeatOf":"01A",
"Needs":[{"Reason":"Large.","By":"payment.approve","Lifts":null},{"Reason":"Over.","By":"budget.approve","Lifts":[{"budget":"paid","unit":"EUR"}]}],
"Charges":[{"budget":"paid","unit":"EUR","limits":[{"limit":"100","per":"day","over_approval":true}],"sources":{"total.#":""},"Amount":"900.50"}],
"Credits":"2",
"Plan":[{"Step":"pay","Method":"POST","Path":"/payments","Body":{"amount":900.50},"Later":false},{"Step":"note","Method":"PUT","Path":"/notes/{id}","Body":null,"Later":true}]`

const goldenRequest = `{` + goldenTerms + `,"Earlier":{` + goldenTerms + `},"Trace":{"invoice.total":["12100.00"]},
"Time":"2027-01-05T09:30:00Z","RetryKey":"k","Connection":"con_1","Payer":"key_1","Scopes":["erp.write"],"Client":"agent/1",
"Requester":"per_1","PayersOwner":"per_2","Script":"01B"}`

func TestRequestKeepsItsStoredFormat(t *testing.T) {
	testenv.CheckJSONRoundTrip[Request](t, goldenRequest)
}

// Signatures are bound to the basis, so a different hash for the same terms would void every pending approval on upgrade.
func TestBasisKeepsItsHash(t *testing.T) {
	request, err := Decode(ledger.Approval{Request: []byte(strings.ReplaceAll(goldenRequest, "\n", ""))})
	testenv.RequireNoError(t, err)
	const expected = "3d69ec675119550938ebbec6fc428100f4428e37"
	if actual := hex.EncodeToString(request.PayloadHash()); actual != expected {
		t.Errorf("basis: expected %s, actual %s", expected, actual)
	}
}
