package odoo_test

import (
	"os"
	"regexp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func (f *fixture) readReservedQuantities(product int) string {
	f.Helper()
	return f.ReadField(f, "stock.quant", "reserved_quantity", where("product_id", product))
}

func testAvailableStock(f *fixture) {
	product := f.createStockedProduct("Hinge", 3)
	warehouse := f.CreateRecord(f, f.North, "stock.warehouse", values{"name": "Annex", "code": "ANX", "company_id": f.North.ID})
	f.AddStock(f, f.North, f.FindRecord(f, "stock.location", where("warehouse_id", warehouse), where("name", "Stock")), product, 100)

	f.AssertSucceeds("searchProducts", `{"query":"Hinge"}`, `"available":3`)
	f.AssertFails("reserveStock", buildStockArguments(product, 4), adapters.PreconditionFailed, "not enough stock")
	f.AssertEqual(f.relay.Calls(saveTransfer), "0")
	f.AssertSucceeds("reserveStock", buildStockArguments(product, 3))
	f.AssertSucceeds("searchProducts", `{"query":"Hinge"}`, `"available":0`)
	f.AssertEqual(f.readReservedQuantities(product), "[3.0,0.0]")

	f.Org.Vars["operation_type"] = f.FindRecord(f, "stock.picking.type", where("warehouse_id", warehouse), where("code", "outgoing"))
	f.AssertSucceeds("searchProducts", `{"query":"Hinge"}`, `"available":100`)
	f.AssertSucceeds("reserveStock", buildStockArguments(product, 100))
	f.AssertEqual(f.readReservedQuantities(product), "[3.0,100.0]")

	f.Org.Vars["operation_type"] = f.South.DeliveryType
	f.AssertSucceeds("searchProducts", `{"query":"Hinge"}`, `"available":null`)
	delete(f.Org.Vars, "operation_type")
	f.AssertSucceeds("searchProducts", `{"query":"Hinge"}`, `"available":null`)
}

func testShortReservation(f *fixture) {
	product := f.createStockedProduct("Latch", 5)
	quant := f.FindRecord(f, "stock.quant", where("product_id", product))
	f.relay.QueueFaults(saveTransfer, runBefore(func() { f.UpdateRecord(f, "stock.quant", quant, values{"quantity": 2}) }))
	f.AssertFails("reserveStock", buildStockArguments(product, 5), adapters.Rejected, "not enough stock", "undone")
	f.AssertEqual(f.readReservedQuantities(product), "[0.0]")
	f.AssertEqual(f.ReadField(f, "stock.move", "state", where("product_id", product)), `["cancel"]`)
}

// The ids in the manual's example are those of a new Odoo database.
func testDocumentedConfiguration(f *fixture) {
	page, err := os.ReadFile("../../../docs/odoo.md")
	testenv.RequireNoError(f, err)
	example := regexp.MustCompile("(?s)```yaml odoo\n(.*?)```").FindSubmatch(page)[1]
	f.Setenv("ERP_SECRET", f.Agent.APIKey)
	loaded, err := config.Load(testenv.WriteFile(f, f.TempDir(), "countersign.yaml", string(example)+"roles: {viewer: {grants: [invoice.read]}}\n"))
	testenv.RequireNoError(f, err)
	f.Org.Vars = loaded.Orgs["acme"].Vars

	product := f.createStockedProduct("Bolt", 1)
	f.AssertSucceeds("reserveStock", buildStockArguments(product, 1))
	f.AssertEqual(f.readReservedQuantities(product), "[1.0]")
}
