package policies

import (
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// The setting's bytes are also hashed into the policy revision.
func TestArchiveKeepsItsStoredFormat(t *testing.T) {
	testenv.CheckJSONRoundTrip[archive[archivedConfig]](t, `{
"Files":[{"Path":"policies/p.rego","Name":"p.rego","Text":"package countersign"},{"Path":"a/p.rego","Name":"p.rego","Text":"","App":"a"}],
"Setting":{
"Orgs":{"acme":{"Place":{},"Name":"Acme","ERP":"books","Timezone":"Europe/Madrid","Vars":{"company":1},
"Roles":{"local":{"Place":{},"Inherits":null,"Grants":null}},"Groups":{"finance":["clerk"]}}},
"Roles":{"clerk":{"Place":{},"Inherits":["viewer"],"Grants":["payment.record"]}},
"Budgets":{"daily":{"Place":{},"Orgs":["acme"],"Role":"clerk","Caller":"bot","Each":"org","Tools":["pay"],"Amount":"args.amount",
"Currency":"facts.currency","Limit":{"EUR":"10.50"},"Per":"day","Over":"refuse"}},
"Tools":[{"Name":"pay","Module":"sales","Permission":"payment.record","Effect":"write","Cost":"2","RepeatWithoutApproval":true,
"Input":{"type":"object"},"Output":{"type":"object"},"Searches":{"query":["name"]},"Facts":{"totals":["list","decimal"]},
"History":{"Resource":true,"Creates":true,"Related":true},"App":"a"}],
"ERPs":{"books":[0]}}}`)
}

func TestAuditDetailsKeepTheirStoredFormat(t *testing.T) {
	testenv.CheckJSONRoundTrip[Approval](t, `{"reason":"Large.","by":"self"}`)
	testenv.CheckJSONRoundTrip[CallerAttributes](t, `{"owner":"per_1","client":"cli_1","scopes":["erp.read"],"use_mcp":"allow","send_mcp":"block",
"default_access":true,"default_send":true,"blocked":true,"send_blocked":true,"apps":"a"}`)
}
