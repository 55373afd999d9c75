package tryton_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/internal/rig"
	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
	"github.com/countersign-mcp/countersign/internal/trytontest"
)

func testOrderToCash(f *fixture) {
	created := f.AssertSucceeds("createInvoice", buildOrderArguments(f.Acme, buildStockArguments(f.Widget, "2")), `"state":"draft"`, `"net":"39.98"`, `"total":"48.38"`)
	f.AssertEqual(created.Call.Facts, fmt.Sprintf(`{"currency":"EUR","customer":"%d","date":%q,"net":39.98}`, f.Acme, created.Call.Time.UTC().Format(time.DateOnly)))
	id := getLast(f.ReadBooks(f).Invoices).ID
	f.AssertEqual(created.Result["id"], fmt.Sprint(id))

	approved := f.AssertSucceeds("approveInvoice", buildIDArguments(id), `"state":"posted"`, `"due":"48.38"`, `"date":"20`)
	f.AssertEqual(approved.Call.Facts["date"], approved.Call.Time.UTC().Format(time.DateOnly))
	part := f.AssertSucceeds("recordPayment", buildPaymentArguments(id, "19.99"), `"amount":"19.99"`, `"due":"28.39"`, `"state":"posted"`)
	f.AssertEqual(part.Result["id"], fmt.Sprint(getLast(f.ReadBooks(f).Payments).Move))
	rest := f.AssertSucceeds("recordPayment", buildPaymentArguments(id, `"28.39"`), `"due":"0.00"`, `"state":"paid"`)
	f.AssertContains(rest.Call.Facts, `"due":28.39`, `"total":48.38`)

	f.AssertEqual(f.getPaidAmounts(id), "[19.99 28.39]")
	f.AssertEqual(getLast(f.ReadBooks(f).Invoices).State, "paid")
	f.AssertEqual(f.relay.Calls("wizard.account.invoice.pay.delete"), "2")
	f.AssertEqual(f.relay.Calls("common.db.login"), "1")
}

func testFormDefaults(f *fixture) {
	f.AssertSucceeds("createInvoice", buildOrderArguments(f.Exempt, buildStockArguments(f.Widget, "2")), `"net":"39.98"`, `"total":"39.98"`)
	lines := strings.Join([]string{buildStockArguments(f.Widget, "1"), buildPricedLine(f.Service, "3", `"0.1"`), buildPricedLine(f.Widget, "1", "0")}, ",")
	mixed := f.AssertSucceeds("createInvoice", buildOrderArguments(f.Quoted, lines), `"net":"20.29"`, `"total":"24.55"`)
	f.AssertSucceeds("approveInvoice", buildIDArguments(mixed.Result["id"]), `"total":"24.55"`)
}

// Policy's net must be the one that Tryton books, which rounds each line half to even.
func testExactAmounts(f *fixture) {
	for price, net := range map[string]string{"0.125": "0.12", "0.135": "0.14", "1234567890123.45": "1234567890123.45"} {
		o := f.AssertSucceeds("createInvoice", buildOrderArguments(f.Acme, buildPricedLine(f.Widget, "1", price)), `"net":"`+net+`"`)
		f.AssertEqual(o.Call.Facts["net"], net)
		f.AssertSucceeds("getInvoice", buildIDArguments(o.Result["id"]), `"price":"`+price)
	}
}

func testInvalidState(f *fixture) {
	posted, cancelled := f.CreatePostedInvoice(f, f.North), f.CreateDraft(f, f.North)
	f.Call(f, f.North, nil, "model.account.invoice.cancel", []int{cancelled})
	f.assertNoWrites(func() {
		f.AssertFails("approveInvoice", buildIDArguments(posted), adapters.PreconditionFailed, "Only a draft")
		f.AssertFails("approveInvoice", buildIDArguments(cancelled), adapters.PreconditionFailed, "Only a draft")
	})
}

func testSilentPostFailure(f *fixture) {
	id := f.CreateDraft(f, f.North)
	f.relay.QueueFaults(post, nil, testservers.Replace(fmt.Sprintf(`"params":[[%d]`, id), `"params":[[]`))
	f.AssertFails("approveInvoice", buildIDArguments(id), adapters.Partial, "did not post")
	f.AssertEqual(getLast(f.ReadBooks(f).Invoices).State, "draft")
}

func testWizardFormIsNotAPayment(f *fixture) {
	id := f.CreatePostedInvoice(f, f.North)
	f.relay.QueueFaults(pay, testservers.Replace(`"pay",`, `"choice",`))
	f.AssertNotRecovered(f.AssertFails("recordPayment", buildPaymentArguments(id, "5"), adapters.Unknown))
	f.AssertEqual(f.getPaidAmounts(id), "[]")
}

func testInvalidAmounts(f *fixture) {
	draft, posted := f.CreateDraft(f, f.North), f.CreatePostedInvoice(f, f.North)
	f.assertNoWrites(func() {
		f.AssertContains(f.AssertFails("recordPayment", buildPaymentArguments(draft, "1"), adapters.PreconditionFailed, "Only a posted").Call.Facts, `"state":"draft"`)
		for _, amount := range []string{"0", "-1", "0.001", "1.005"} {
			f.AssertFails("recordPayment", buildPaymentArguments(posted, amount), adapters.PreconditionFailed, "above zero")
		}
		f.AssertFails("recordPayment", buildPaymentArguments(posted, "48.39"), adapters.Rejected, "amount to pay")
	})
}

func testInvalidLines(f *fixture) {
	valid := buildStockArguments(f.Widget, "1") + ","
	f.assertNoWrites(func() {
		f.AssertFails("createInvoice", buildOrderArguments(9999, buildStockArguments(f.Widget, "1")), adapters.PreconditionFailed, "no such customer")
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildStockArguments(9999, "1")), adapters.PreconditionFailed, "does not exist")
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildStockArguments(f.Service, "1")), adapters.PreconditionFailed, "no list price")
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildStockArguments(f.Widget, "-1")), adapters.PreconditionFailed, "above zero")
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildPricedLine(f.Widget, "1", "-1")), adapters.PreconditionFailed, "negative")
		// Only Tryton knows that a unit cannot be halved, and how many places a price may have.
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildStockArguments(f.Widget, "0.5")), adapters.Rejected, "digits")
		f.AssertFails("createInvoice", buildOrderArguments(f.Acme, valid+buildPricedLine(f.Widget, "1", "0.00001")), adapters.Rejected, "digits")
	})
}

// expireSession makes the adapter's sessions look as if nobody had used them for ten minutes.
func (f *fixture) expireSession() {
	f.Helper()
	database, err := sql.Open("sqlite", f.File+"?_pragma=busy_timeout(30000)")
	testenv.RequireNoError(f, err)
	defer database.Close()
	_, err = database.Exec(`update ir_session set create_date = datetime('now', '-10 minutes'), write_date = null
		where create_uid = (select id from res_user where login = ?)`, trytontest.User)
	testenv.RequireNoError(f, err)
}

func testIdleSession(f *fixture) {
	id := f.CreateDraft(f, f.North)
	f.AssertSucceeds("getInvoice", buildIDArguments(id))
	f.expireSession()
	f.AssertSucceeds("approveInvoice", buildIDArguments(id), `"state":"posted"`)
	f.AssertEqual(f.relay.Calls("common.db.login"), "2")
	f.expireSession()
	f.AssertSucceeds("recordPayment", buildPaymentArguments(id, "1"))
	f.AssertEqual(f.relay.Calls("common.db.login"), "3")
	f.AssertEqual(f.relay.Calls(pay), "1")
	f.AssertEqual(f.getPaidAmounts(id), "[1.00]")
}

func testConcurrentModification(f *fixture) {
	edit := func(id int) testservers.Fault {
		return func(w http.ResponseWriter, r *http.Request, tryton http.Handler) {
			time.Sleep(1100 * time.Millisecond) // on SQLite, a version counts whole seconds
			f.Call(f, f.North, nil, "model.account.invoice.write", []int{id}, trytontest.Values{"payment_lines": []any{}})
			tryton.ServeHTTP(w, r)
		}
	}
	posted, draft := f.CreatePostedInvoice(f, f.North), f.CreateDraft(f, f.North)
	f.relay.QueueFaults(post, nil, edit(draft))
	f.relay.QueueFaults(pay, edit(posted))
	f.AssertFails("approveInvoice", buildIDArguments(draft), adapters.Busy)
	f.AssertFails("recordPayment", buildPaymentArguments(posted, "1"), adapters.Busy)
	f.AssertEqual(getLast(f.ReadBooks(f).Invoices).State, "draft")
	f.AssertEqual(f.getPaidAmounts(posted), "[]")
}

func testSendInvoice(f *fixture) {
	draft, posted, before := f.CreateDraft(f, f.North), f.CreatePostedInvoice(f, f.North), len(f.Mail.Messages())
	unreachable := f.AssertSucceeds("createInvoice", buildOrderArguments(f.Quoted, buildStockArguments(f.Widget, "1"))).Result["id"]
	f.AssertSucceeds("approveInvoice", buildIDArguments(unreachable))
	f.AssertFails("sendInvoice", buildIDArguments(draft), adapters.PreconditionFailed, "Only a posted")
	f.AssertFails("sendInvoice", buildIDArguments(unreachable), adapters.PreconditionFailed, "no email address")
	f.Mail.WhileDown(f, func() {
		f.AssertNotRecovered(f.AssertFails("sendInvoice", buildIDArguments(posted), adapters.Unavailable))
	})

	mailed := f.AssertSucceeds("sendInvoice", buildIDArguments(posted), `"sent":false`, `"queued":true`, `"email":"billing@acme.test"`)
	f.AssertContains(mailed.Call.Facts, `"recipients":["billing@acme.test"]`)
	messages := f.Mail.Messages()[before:]
	if len(messages) != 1 {
		f.Fatalf("%d messages arrived", len(messages))
	}
	f.AssertEqual(messages[0].To, `["billing@acme.test"]`)
	f.AssertContains(messages[0].Text, "Please find invoice ", "Content-Disposition: attachment")
}

func testLostResponses(f *fixture) {
	dropResponse := func(tool, arguments, method string, before ...testservers.Fault) map[string]any {
		f.Helper()
		calls := f.relay.Calls(method)
		f.relay.QueueFaults(method, append(before, testservers.DropResponse)...)
		found := f.AssertRecovered(f.AssertFails(tool, arguments, adapters.Unknown))
		f.AssertEqual(f.relay.Calls(method)-calls-len(before), "1")
		return found
	}
	before, mails := f.ReadBooks(f), len(f.Mail.Messages())

	created := dropResponse("createInvoice", buildOrderArguments(f.Acme, buildStockArguments(f.Widget, "2")), create)
	id := getLast(f.ReadBooks(f).Invoices).ID
	f.AssertContains(created, fmt.Sprintf(`"id":"%d"`, id), `"state":"draft"`, `"total":"48.38"`)
	f.AssertContains(dropResponse("approveInvoice", buildIDArguments(id), post, nil), `"state":"posted"`, `"total":"48.38"`)
	f.AssertEqual(dropResponse("sendInvoice", buildIDArguments(id), email), fmt.Sprintf(`{"email":"billing@acme.test","id":"%d","queued":true,"sent":false}`, id))
	paid, reserved := dropResponse("recordPayment", buildPaymentArguments(id, `"20.00"`), pay), dropResponse("reserveStock", buildStockArguments(f.Widget, "3"), assign)

	after := f.ReadBooks(f)
	f.AssertEqual(paid, fmt.Sprintf(`{"amount":"20.00","currency":"EUR","due":"28.38","id":"%d","invoice":"%d","state":"posted"}`, getLast(after.Payments).Move, id))
	f.AssertEqual(reserved, fmt.Sprintf(`{"id":"%d","product":"%d","quantity":"3"}`, getLast(after.Shipments).ID, f.Widget))
	f.AssertEqual(f.getPaidAmounts(id), "[20.00]")
	f.AssertEqual([]any{len(after.Invoices) - len(before.Invoices), len(after.Shipments) - len(before.Shipments), len(f.Mail.Messages()) - mails}, "[1,1,1]")
}

func testLostRequests(f *fixture) {
	draft, posted := f.CreateDraft(f, f.North), f.CreatePostedInvoice(f, f.North)
	f.relay.QueueFaults(post, nil, testservers.DropRequest)
	f.AssertNotRecovered(f.AssertFails("approveInvoice", buildIDArguments(draft), adapters.Unknown))

	for _, c := range []struct{ tool, arguments, method string }{
		{"createInvoice", buildOrderArguments(f.Acme, buildStockArguments(f.Widget, "2")), create},
		{"sendInvoice", buildIDArguments(posted), email},
		{"recordPayment", buildPaymentArguments(posted, "1"), pay},
		{"reserveStock", buildStockArguments(f.Widget, "1"), ship},
	} {
		var lost rig.Outcome
		f.relay.QueueFaults(c.method, testservers.DropRequest)
		f.assertNoWrites(func() { lost = f.AssertFails(c.tool, c.arguments, adapters.Unknown) })
		f.AssertSucceeds(c.tool, c.arguments) // another call's write is not this one's
		f.AssertNotRecovered(lost)
	}

	f.relay.QueueFaults(wait, testservers.DropResponse)
	f.AssertNotRecovered(f.AssertFails("reserveStock", buildStockArguments(f.Widget, "1"), adapters.Unknown, "Written before that: the internal shipment"))
}

// getAssignedQuantity is how much of a product Tryton holds back.
func (f *fixture) getAssignedQuantity(product int) (quantity float64) {
	f.Helper()
	for _, move := range f.ReadBooks(f).StockMoves {
		if move.Product == product && move.State == "assigned" {
			quantity += move.Quantity
		}
	}
	return quantity
}

func (f *fixture) cancelLastShipment() {
	f.Helper()
	f.Call(f, f.North, nil, cancel, []int{getLast(f.ReadBooks(f).Shipments).ID})
}

func testInsufficientStock(f *fixture) {
	f.AssertFails("reserveStock", buildStockArguments(f.Service, "1"), adapters.PreconditionFailed, "not counted")
	f.AssertFails("reserveStock", buildStockArguments(f.Gadget, "0"), adapters.PreconditionFailed, "above zero")
	f.AssertNotRecovered(f.AssertFails("reserveStock", buildStockArguments(f.Gadget, "5"), adapters.Rejected, "not enough stock", "were undone"))
	f.AssertEqual(f.getAssignedQuantity(f.Gadget), "0")
	f.AssertEqual(getLast(f.ReadBooks(f).Shipments).State, "cancelled")

	f.Org.Vars["warehouse"] = 9999
	f.AssertFails("reserveStock", buildStockArguments(f.Gadget, "2"), adapters.PreconditionFailed, "variable warehouse")
	var warehouses [1]int
	f.Call(f, f.North, &warehouses, "model.stock.location.search", [][]string{{"type", "=", "warehouse"}})
	f.Org.Vars["warehouse"] = warehouses[0]
	f.AssertSucceeds("reserveStock", buildStockArguments(f.Gadget, "2"), `"quantity":"2"`)
	defer f.cancelLastShipment()
	f.AssertEqual(f.getAssignedQuantity(f.Gadget), "2")
}

func testFailedUndo(f *fixture) {
	f.relay.QueueFaults(cancel, testservers.DropRequest)
	o := f.AssertFails("reserveStock", buildStockArguments(f.Gadget, "5"), adapters.Partial, "not enough stock", "any stock that was assigned")
	defer f.cancelLastShipment()
	f.AssertContains(o.Failure.Message, "Left in the ERP: the internal shipment with the reference "+o.Call.ID)
	f.AssertEqual(f.getAssignedQuantity(f.Gadget), "2")
	f.AssertNotRecovered(o)
}
