package search

import (
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
)

func TestFindRanksTheBestMatchFirst(t *testing.T) {
	var tools []*adapters.Tool
	for _, name := range []string{"getTaskList", "postOrderCreateInvoice", "postOrder", "getOrder", "getParty", "putParty", "void_invoice"} {
		tools = append(tools, &adapters.Tool{Name: name})
	}
	index := New(tools)
	for query, expected := range map[string]string{
		"create an order": "postOrder", "list orders": "getOrder", "show the task lists": "getTaskList", "change a customer": "putParty",
		"create a bill for an order": "postOrderCreateInvoice", "voiding invoices": "void_invoice", " GetOrder ": "getOrder",
	} {
		if found := index.Find(query); len(found) == 0 || found[0].Name != expected {
			t.Errorf("%q does not find %s first", query, expected)
		}
	}
	if found := index.Find("the weather"); len(found) > 0 {
		t.Errorf("found %s for words that no tool has", found[0].Name)
	}
}
