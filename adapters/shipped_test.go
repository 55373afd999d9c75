package adapters_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Duplicates are found by comparing the validated arguments.
func TestAnEmptyDescriptionIsTheSameWriteAsNone(t *testing.T) {
	const call = `{"customer":"1","lines":[{"product":"1","quantity":1}]`
	for _, name := range []string{"dolibarr", "erpnext", "odoo", "sample", "tryton"} {
		adapter, err := adapters.Load(name)
		testenv.RequireNoError(t, err)
		r := &rig.Rig{T: t, ERP: &adapters.ERP{Adapter: adapter}}
		omitted, err := r.ValidateArguments("createInvoice", call+`}`)
		testenv.RequireNoError(t, err)
		empty, err := r.ValidateArguments("createInvoice", call+`,"description":""}`)
		testenv.RequireNoError(t, err)
		r.AssertEqual(omitted, jsonvalue.Text(empty))
	}
}
