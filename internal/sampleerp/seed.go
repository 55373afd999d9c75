package sampleerp

import (
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
)

// seedData enters the records that docs/sample-erp.md lists. The demo and many tests rely on their ids.
func (e *ERP) seedData() {
	e.data = Dataset{
		Companies: []Company{{1, "Acme Sample Works", "EUR"}, {2, "Other Sample Trading", "USD"}},
		Contacts: []Contact{
			{Record{1, 1}, "Example Bakery", "accounts@bakery.example", "XX00EXAMPLE0000000001"},
			{Record{2, 1}, "Placeholder Shipping", "billing@shipping.example", "XX00EXAMPLE0000000002"},
			{Record{3, 1}, "100% Fictional Textiles", "office@textiles.example", "XX00EXAMPLE0000000003"},
			{Record{4, 2}, "Specimen Foundry", "payables@foundry.example", "XX00EXAMPLE0000000004"},
		},
		Products: []Product{
			{Record{1, 1}, "BRK-2040", "Steel bracket", mustParseDecimal("31.25"), mustParseDecimal("21"), 500, 0},
			{Record{2, 1}, "SHF-0900", "Oak shelf", mustParseDecimal("19.99"), mustParseDecimal("21"), 40, 0},
			{Record{3, 1}, "MAN-0001", "Printed manual", mustParseDecimal("12.50"), mustParseDecimal("9"), 2, 0},
			{Record{4, 2}, "ING-0010", "Copper ingot", mustParseDecimal("80.00"), mustParseDecimal("0"), 100, 0},
		},
		Deals: []Deal{
			{Record{1, 1}, 1, "Shelving for a second shop", "lead", mustParseDecimal("2400.00")},
			{Record{2, 1}, 2, "Warehouse refit", "proposal", mustParseDecimal("18000.00")},
			{Record{3, 1}, 3, "Showroom brackets", "won", mustParseDecimal("950.00")},
			{Record{4, 2}, 4, "Yearly copper supply", "qualified", mustParseDecimal("40000.00")},
		},
	}
	for _, sale := range []struct {
		customer, product ID
		quantity          int64
		status            Status
	}{
		{1, 2, 2, Draft},
		{1, 1, 16, Posted},
		{2, 1, 4, Paid},
		{3, 3, 1, Cancelled},
		{2, 1, 320, Posted},
		{4, 4, 10, Posted},
		{4, 4, 1, Draft},
	} {
		product, draft := *findRecord(e.data.Products, sale.product), Invoice{Customer: sale.customer, Date: time.Now()}
		draft.addLine(product, sale.quantity, product.Price)
		invoice := e.insertInvoice(product.Company, draft)
		if sale.status != Draft {
			invoice.post()
		}
		if sale.status == Paid {
			e.recordPayment(invoice, invoice.Total(), invoice.Date, "")
		}
		invoice.Status = sale.status
	}
}

// mustParseDecimal reads a literal of this package.
func mustParseDecimal(literal string) money.Decimal {
	d, err := money.Parse(literal)
	if err != nil {
		panic(err)
	}
	return d
}
