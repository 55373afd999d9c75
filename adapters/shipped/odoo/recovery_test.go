package odoo_test

import (
	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// writeCase is one write tool's call, with the Odoo method that completes it and the state that it changes.
type writeCase struct {
	tool, arguments, method string
	readState               func() string
	expectedState           string
}

// createWriteCases returns a case for each write tool, on new records for a customer with this email.
func (f *fixture) createWriteCases(email string) []writeCase {
	customer, product := f.CreateCustomer(f, "Remote customer", values{"email": email}), f.createStockedProduct("Cable", 5)
	newCustomer := f.CreateCustomer(f, "New remote customer", nil)
	draft, posted := f.CreateDraft(f, f.North, customer, nil), f.CreatePostedInvoice(f, f.North, customer)
	deal := f.createDeal(f.North, customer)
	readTotals := func() string { return f.ReadField(f, "account.move", "amount_total", where("partner_id", newCustomer)) }
	readMails := func() string { return f.readMailStatuses(customer) }
	return []writeCase{
		{"changeBankDetails", buildBankArguments(customer), saveBankAccount, func() string { return f.readBankAccounts(customer) }, `["` + newIBAN + `"]`},
		{"createInvoice", buildInvoiceArguments(newCustomer, product), saveInvoice, readTotals, "[45.98]"},
		{"approveInvoice", buildIDArguments(draft), postInvoice, func() string { return f.readInvoiceField(draft, "state") }, `"posted"`},
		{"sendInvoice", buildIDArguments(posted), sendMail, readMails, `["sent"]`},
		{"recordPayment", buildPaymentArguments(posted, "30.00"), createPayment, func() string { return f.ReadPayments(f, posted) }, "[30.0]"},
		{"reserveStock", buildStockArguments(product, 2), assignTransfer, func() string { return f.readReservedQuantities(product) }, "[2.0]"},
		{"moveDeal", buildDealArguments(deal, "proposal"), writeDeal, func() string { return f.ReadRecordField(f, "crm.lead", deal, "stage_id") }, "3"},
	}
}

func testLostResponses(f *fixture) {
	for _, c := range f.createWriteCases("pay@lost-response.test") {
		f.relay.QueueFaults(c.method, testservers.DropResponse)
		_, partialReason := f.recoverCall(f.AssertFails(c.tool, c.arguments, adapters.Unknown))
		f.AssertEqual(partialReason, "")
		f.AssertEqual(c.readState(), c.expectedState)
		f.AssertEqual(f.relay.Calls(c.method), "1")
	}
	f.AssertEqual(f.countMails("pay@lost-response.test"), "1")
}

func testLostRequests(f *fixture) {
	for _, c := range f.createWriteCases("pay@lost-request.test") {
		initialState := c.readState()
		f.relay.QueueFaults(c.method, testservers.DropRequest)
		f.AssertNotRecovered(f.AssertFails(c.tool, c.arguments, adapters.Unknown))
		f.AssertEqual(c.readState(), initialState)
	}
}
