package transport

import (
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// Clients hold these values, encrypted, across an upgrade.
func TestEncryptedTokensKeepTheirFormat(t *testing.T) {
	testenv.CheckJSONRoundTrip[inputState](t, `{"Expires":"2027-01-05T09:30:00Z","Answers":{"a":"1"},"Approval":"01A","Key":"k","Argument":"customer","Choices":["1"]}`)
	testenv.CheckJSONRoundTrip[pipeline.Continuation](t, `{"Org":"acme","Tool":"searchInvoices","Args":"{}","List":"items","Skip":3}`)
	testenv.CheckJSONRoundTrip[adapters.Page](t, `{"o":1,"s":2,"l":"next","k":3}`)
}
