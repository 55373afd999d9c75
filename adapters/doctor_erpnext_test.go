package adapters_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestDoctorReportsMissingItemPricePermission(t *testing.T) {
	f := startFixture(t, readFile(t, "shipped/erpnext/adapter.yaml"), func(s *adapters.Settings) { s.Secrets["api_secret"] = "the-api-secret" })
	const list = "POST /api/method/frappe.client.get_list"
	f.setRoute(list, respondOK(`{"message":[]}`))
	f.AssertEqual(len(f.ERP.CheckAccount(t.Context(), f.Org)), "0")

	f.setRoute(list, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), `"Item Price"`) {
			respondWith(http.StatusForbidden, `{"exc_type":"PermissionError"}`)(w, r)
			return
		}
		respondOK(`{"message":[]}`)(w, r)
	})
	f.AssertContains(f.ERP.CheckAccount(t.Context(), f.Org)[0].Text, "read access to Item Price")
}
