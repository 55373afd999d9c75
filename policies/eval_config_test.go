package policies

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Ledgers hold archives in this form, so it must stay readable whatever the Go types come to be called.
const storedArchive = `{"Files":[{"Path":"policies/p.rego","Name":"p.rego",
"Text":"package countersign\ndeny contains input.org.timezone if { input.facts.total > input.org.vars.most; input.args.amount > count(input.history) }"}],
"Setting":{"Orgs":{"acme":{"Name":"Acme","ERP":"books","Timezone":"Europe/Madrid","Vars":{"most":5}}},
"Roles":{"clerk":{"Inherits":["payer"]},"payer":{"Grants":["payment.record"]}},
"Budgets":{"daily":{"Tools":["pay"],"Amount":"args.amount","Limit":{"EUR":"10.50"},"Per":"day","Over":"refuse","Each":"org"}},
"Tools":[{"Name":"pay","Permission":"payment.record","Effect":"write","Cost":"2","Facts":{"total":["decimal",""]},"History":{"Resource":true},
"Input":{"type":"object","properties":{"amount":{"type":"number"}},"required":["amount"]}}],"ERPs":{"books":[0]}}}`

func TestRestoredArchivePreservesDecisions(t *testing.T) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	fmt.Fprint(writer, storedArchive)
	testenv.RequireNoError(t, writer.Close())
	for range 2 {
		policy, err := Restore("r", compressed.Bytes())
		testenv.RequireNoError(t, err)
		subject, err := policy.NewSubject(newClerk())
		testenv.RequireNoError(t, err)
		evaluate := func(facts string) EvalResult {
			return subject.Evaluate(policy.Tools("acme")["pay"], &Input{Args: parseObject(`{"amount":1}`), Facts: parseObject(facts)}, nil)
		}
		allowed := evaluate(`{"total":5}`)
		if actual := fmt.Sprint(evaluate(`{"total":6}`).Reasons(), allowed.Spends[0].DescribeLimits(), allowed.Credits); actual != "[Europe/Madrid]10.50 per day2" {
			t.Errorf("got %s", actual)
		}
		compressed = *bytes.NewBuffer(policy.Archive())
	}
}
