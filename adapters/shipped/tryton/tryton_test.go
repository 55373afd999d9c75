// Package tryton_test runs the shipped adapter against a real Tryton.
package tryton_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
	"github.com/countersign-mcp/countersign/internal/trytontest"
)

// The JSON-RPC methods that write.
const (
	create = "model.account.invoice.create"
	post   = "model.account.invoice.post"
	pay    = "wizard.account.invoice.pay.execute"
	email  = "model.ir.email.send"
	ship   = "model.stock.shipment.internal.create"
	wait   = "model.stock.shipment.internal.wait"
	assign = "model.stock.shipment.internal.assign_try"
	cancel = "model.stock.shipment.internal.cancel"
)

// The cases share one Tryton, which is slow to start. Each makes the records that it needs.
func TestTryton(t *testing.T) {
	server := trytontest.Start(t)
	for _, c := range []struct {
		name string
		run  func(*fixture)
	}{
		{"reads", testReads},
		{"searches match text", testSearchMatchesLiterally},
		{"order to cash", testOrderToCash},
		{"an invoice gets the form's defaults", testFormDefaults},
		{"money keeps its digits", testExactAmounts},
		{"a draft's total includes tax", testDraftTotal},
		{"only a draft is posted", testInvalidState},
		{"a post that does nothing is no success", testSilentPostFailure},
		{"a form is no payment", testWizardFormIsNotAPayment},
		{"bad amounts book nothing", testInvalidAmounts},
		{"a bad line leaves no invoice", testInvalidLines},
		{"companies are kept apart", testCompanyIsolation},
		{"an idle session is renewed before a write", testIdleSession},
		{"an invoice that changes after the decision is not written", testConcurrentModification},
		{"credit notes are not invoices", checkCreditNotes},
		{"a warning's text is shown", checkWarningText},
		{"a line that changes after the decision is reported", checkLineChangedAfterDecision},
		{"errors", testTrytonErrors},
		{"email", testSendInvoice},
		{"lost replies are recovered", testLostResponses},
		{"lost requests are not found", testLostRequests},
		{"short stock is given back", testInsufficientStock},
		{"a failed undo says what is left", testFailedUndo},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, server, trytontest.User, trytontest.Password)) })
	}
}

// fixture is the adapter, for the company North, behind a relay of its own.
type fixture struct {
	*rig.Rig
	*trytontest.Server
	relay *testservers.Relay
}

func newFixture(t *testing.T, server *trytontest.Server, user, password string) *fixture {
	t.Helper()
	adapter, err := adapters.Load("tryton")
	testenv.RequireNoError(t, err)
	relay := server.StartRelay(t)
	r := rig.New(t, adapter, adapters.Settings{URL: relay.URL, Secrets: map[string]string{"user": user, "password": password}})
	r.Org.Vars = map[string]any{"database": trytontest.Database, "company": server.North.ID}
	return &fixture{r, server, relay}
}

// assertNoWrites checks Tryton's books around calls.
func (f *fixture) assertNoWrites(calls func()) {
	f.Helper()
	before := f.ReadBooks(f)
	calls()
	if after := f.ReadBooks(f); !reflect.DeepEqual(before, after) {
		f.Errorf("the books went from\n%+v to\n%+v", before, after)
	}
}

// getPaidAmounts lists the amounts that Tryton has booked on an invoice.
func (f *fixture) getPaidAmounts(invoice int) string {
	f.Helper()
	var amounts []trytontest.Decimal
	for _, payment := range f.ReadBooks(f).Payments {
		if payment.Invoice == invoice {
			amounts = append(amounts, payment.Amount)
		}
	}
	return fmt.Sprint(amounts)
}

func getLast[T any](records []T) T { return records[len(records)-1] }

func buildIDArguments(id any) string { return fmt.Sprintf(`{"id":"%v"}`, id) }

func buildPaymentArguments(invoice any, amount string) string {
	return fmt.Sprintf(`{"invoice":"%v","amount":%s}`, invoice, amount)
}

func buildStockArguments(product int, quantity string) string {
	return fmt.Sprintf(`{"product":"%d","quantity":%s}`, product, quantity)
}

func buildPricedLine(product int, quantity, price string) string {
	return fmt.Sprintf(`{"product":"%d","quantity":%s,"price":%s}`, product, quantity, price)
}

func buildOrderArguments(customer int, lines string) string {
	return fmt.Sprintf(`{"customer":"%d","lines":[%s]}`, customer, lines)
}
