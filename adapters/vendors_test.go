package adapters_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// stubTransport answers every request alike, and keeps the last.
type stubTransport struct{ body, request string }

func (o *stubTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	var sent []byte
	if r.Body != nil {
		sent, _ = io.ReadAll(r.Body)
	}
	o.request = r.URL.Query().Get("sqlfilters") + r.URL.Query().Get("$filter") + string(sent)
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(o.body)), Request: r}, nil
}

// A recorded test cannot ask a question.
func TestVendorsFindACustomerByName(t *testing.T) {
	for _, c := range []struct{ adapter, company, filter, reply string }{
		{"dolibarr", "1", `(t.entity:=:1) and (t.client:>:0) and (t.nom:like:'%O_B_%')`, `[{"id":"7","name":"O'Brien","email":""}]`},
		{"erpnext", "Acme", `["customer_name","like","%O_B_%"]`, `{"message":[{"name":"7","customer_name":"O'Brien"}]}`},
		{"odoo", "1", `[["company_id","in",[1,false]],["name","ilike","O'B\\%"]]`, `{"records":[{"id":7,"name":"O'Brien","email":false}]}`},
		{
			"businesscentral", "cccccccc-0000-0000-0000-000000000001", `contains(tolower(displayName),'o''b%')`,
			`{"access_token":"the-token","token_type":"Bearer","value":[{"id":"7","displayName":"O'Brien","email":""}]}`,
		},
	} {
		t.Run(c.adapter, func(t *testing.T) {
			adapter, err := adapters.Load(c.adapter)
			testenv.RequireNoError(t, err)
			network, secrets := &stubTransport{body: c.reply}, map[string]string{}
			for _, name := range adapter.Secrets {
				secrets[name] = "test-" + name
			}
			erp, err := adapters.Connect(adapter, adapters.Settings{URL: "https://erp.example.com", Secrets: secrets, Playback: network})
			testenv.RequireNoError(t, err)
			tool := adapter.Tools["createInvoice"]
			org := adapters.Org{ID: "acme", Vars: map[string]any{"company": c.company, "tenant": "example.com"}}
			run := erp.NewExecution(tool.GetCallerView(), adapters.Call{Org: org, Args: map[string]any{"customerName": "O'B%"}})
			_, choices, failure := run.EvaluateQuestion(t.Context(), &tool.Questions[0])
			if failure != nil || len(choices) != 1 || jsonvalue.Text(choices[0]) != `{"email":null,"name":"O'Brien","value":"7"}` {
				t.Errorf("the choices are %v, with the failure %+v", choices, failure)
			}
			if !strings.Contains(network.request, c.filter) {
				t.Errorf("it asked %s, want %s", network.request, c.filter)
			}
		})
	}
}
