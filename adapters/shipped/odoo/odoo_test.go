// Package odoo_test runs the shipped adapter against a real Odoo.
package odoo_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/odootest"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

// The methods that write.
const (
	saveBankAccount = "res.partner.bank/web_save"
	saveInvoice     = "account.move/web_save"
	postInvoice     = "account.move/action_post"
	sendMail        = "account.move.send.wizard/action_send_and_print"
	createPayment   = "account.payment.register/action_create_payments"
	saveTransfer    = "stock.picking/web_save"
	assignTransfer  = "stock.picking/action_assign"
	writeDeal       = "crm.lead/write"
)

const (
	oldIBAN = "ES9121000418450200051332"
	newIBAN = "DE89370400440532013000"
)

type values = odootest.Values

var where = odootest.Where

// The cases share one Odoo, which is slow to start. Each creates the records that it needs.
func TestOdoo(t *testing.T) {
	server := odootest.Start(t)
	for _, c := range []struct {
		name string
		run  func(*fixture)
	}{
		{"contacts", testContacts},
		{"order to cash", testOrderToCash},
		{"deals", testDeals},
		{"company isolation", testCompanyIsolation},
		{"lost responses are recovered", testLostResponses},
		{"lost requests are not found", testLostRequests},
		{"a company's own bank account is not changed", testOwnBankAccount},
		{"a failed mail is an error", testFailedMail},
		{"a mail to an invalid address is an error", testInvalidAddress},
		{"a queued mail is not sent", testQueuedMail},
		{"recipients lists every outside address", testRecipients},
		{"a contact person's invoices are the firm's", testContactPerson},
		{"the date fact is the booking date", testBookingDate},
		{"an undated draft is booked on the organisation's date", testUndatedDraft},
		{"a draft that changes after the look-up is reported", testChangedDraft},
		{"a payment in a locked period is refused", testLockedPayment},
		{"available is the stock that reserveStock draws on", testAvailableStock},
		{"a short reservation is cancelled", testShortReservation},
		{"invalid payments book nothing", testInvalidPayments},
		{"a blocked invoice is not paid", testBlockedInvoice},
		{"a product that is not for sale is not invoiced", testProductNotForSale},
		{"the documented configuration works", testDocumentedConfiguration},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, server)) })
	}
}

// fixture is the adapter, for the company North, behind a relay of its own.
type fixture struct {
	*rig.Rig
	*odootest.Server
	relay *testservers.Relay
}

func newFixture(t *testing.T, server *odootest.Server) *fixture {
	t.Helper()
	adapter, err := adapters.Load("odoo")
	testenv.RequireNoError(t, err)
	relay := server.StartRelay(t)
	r := rig.New(t, adapter, adapters.Settings{URL: relay.URL, Timeout: odootest.RequestTimeout, Secrets: map[string]string{"api_key": server.Agent.APIKey}})
	r.Org.Vars = map[string]any{"database": odootest.Database, "company": server.North.ID, "operation_type": server.North.DeliveryType}
	return &fixture{r, server, relay}
}

// runBefore returns a fault that calls change, then passes the request on.
func runBefore(change func()) testservers.Fault {
	return func(w http.ResponseWriter, r *http.Request, odoo http.Handler) {
		change()
		odoo.ServeHTTP(w, r)
	}
}

// recoverCall looks for the write of o from a new run, and returns its result and why it is partial, if it is.
func (f *fixture) recoverCall(o rig.Outcome) (result map[string]any, partialReason string) {
	f.Helper()
	run := f.ERP.NewExecution(o.Tool, o.Call)
	result, err := run.Recover(f.Context())
	if err != nil || result["id"] == nil {
		f.Fatalf("%s: recovered %v, error %v", o.Tool.Name, result, err)
	}
	return result, run.DescribePartialRecovery(f.Context())
}

// createStockedProduct creates a product with quantity units in North's warehouse.
func (f *fixture) createStockedProduct(name string, quantity int) int {
	f.Helper()
	product := f.CreateProduct(f, name, nil)
	f.AddStock(f, f.North, f.North.StockLocation, product, quantity)
	return product
}

func (f *fixture) createDeal(company odootest.Company, customer int) int {
	f.Helper()
	return f.CreateRecord(f, company, "crm.lead", values{
		"name": "Ovens", "type": "opportunity", "company_id": company.ID, "partner_id": customer, "expected_revenue": 5000,
	})
}

func (f *fixture) createBankAccount(partner int) {
	f.Helper()
	f.CreateRecord(f, f.North, "res.partner.bank", values{"partner_id": partner, "acc_number": oldIBAN})
}

func (f *fixture) readBankAccounts(partner int) string {
	f.Helper()
	return f.ReadField(f, "res.partner.bank", "acc_number", where("partner_id", partner))
}

func (f *fixture) readInvoiceField(invoice int, field string) string {
	f.Helper()
	return f.ReadRecordField(f, "account.move", invoice, field)
}

// countMails returns how many mails the SMTP server has received for address.
func (f *fixture) countMails(address string) (count int) {
	for _, message := range f.Mail.Messages() {
		if slices.Contains(message.To, address) {
			count++
		}
	}
	return count
}

func (f *fixture) parseResultID(o rig.Outcome) int {
	f.Helper()
	id, err := strconv.Atoi(jsonvalue.Text(o.Result["id"]))
	testenv.RequireNoError(f, err)
	return id
}

func buildIDArguments(id int) string { return fmt.Sprintf(`{"id":"%d"}`, id) }

func buildBankArguments(contact int) string {
	return fmt.Sprintf(`{"id":"%d","iban":%q}`, contact, newIBAN)
}

func buildInvoiceArguments(customer, product int) string {
	return fmt.Sprintf(`{"customer":"%d","lines":[{"product":"%d","quantity":2}]}`, customer, product)
}

func buildPaymentArguments(invoice int, amount string) string {
	return fmt.Sprintf(`{"invoice":"%d","amount":%q}`, invoice, amount)
}

func buildStockArguments(product, quantity int) string {
	return fmt.Sprintf(`{"product":"%d","quantity":%d}`, product, quantity)
}

func buildDealArguments(deal int, stage string) string {
	return fmt.Sprintf(`{"id":"%d","stage":%q}`, deal, stage)
}
