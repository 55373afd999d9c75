package ledger

import (
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestJSONColumnsKeepTheirStoredFormat(t *testing.T) {
	const limits = `"limits":[{"limit":"10.50","per":"day","over_approval":true}],"sources":{"customer":"1"}`
	testenv.CheckJSONRoundTrip[reservation](t, `{"budgets":[{"budget":"paid","unit":"EUR"}],"credits":"2"}`)
	testenv.CheckJSONRoundTrip[BudgetTerms](t, `{`+limits+`}`)
	testenv.CheckJSONRoundTrip[Charged](t, `{`+limits+`,"tools":["pay"],"configured":true}`)
	testenv.CheckJSONRoundTrip[Write](t, `{"call_id":"01A","tool":"pay","resource":"invoice:1","state":"done","time":"2027-01-05T09:30:00Z",
"caller":"key_1","caller_name":"bot","person":"per_1"}`)
}
