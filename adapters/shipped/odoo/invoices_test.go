package odoo_test

import (
	"fmt"
	"strconv"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func testOrderToCash(f *fixture) {
	customer, product := f.CreateCustomer(f, "Bakery", values{"email": "pay@bakery.test"}), f.createStockedProduct("Bracket", 10)
	f.AssertSucceeds("searchProducts", `{"query":"bracket"}`, `"price":"19.99"`, `"taxPercent":"15.00"`, `"available":10`)
	created := f.AssertSucceeds("createInvoice", buildInvoiceArguments(customer, product), `"state":"draft"`, `"net":"39.98"`, `"total":"45.98"`)
	invoice := f.parseResultID(created)
	f.AssertEqual(f.readInvoiceField(invoice, "amount_total"), "45.98")
	f.AssertEqual(f.AssertSucceeds("getInvoice", buildIDArguments(invoice)).Result, jsonvalue.Text(created.Result))

	f.AssertSucceeds("approveInvoice", buildIDArguments(invoice), `"state":"posted"`, `"number":"INV/`)
	f.AssertEqual(f.readInvoiceField(invoice, "state"), `"posted"`)
	f.AssertFails("approveInvoice", buildIDArguments(invoice), adapters.PreconditionFailed, "Only a draft")
	f.AssertSucceeds("sendInvoice", buildIDArguments(invoice), `"queued":false`, `"sent":true`)
	f.AssertEqual(f.countMails("pay@bakery.test"), "1")
	mails := f.Mail.Messages()
	f.AssertContains(mails[len(mails)-1].Text, "application/pdf")

	f.AssertSucceeds("recordPayment", buildPaymentArguments(invoice, "20.00"), `"due":"25.98"`, `"state":"posted"`)
	f.AssertSucceeds("recordPayment", buildPaymentArguments(invoice, "25.98"), `"due":"0.00"`, `"state":"paid"`)
	f.AssertEqual(f.ReadPayments(f, invoice), "[20.0,25.98]")
	f.AssertEqual(f.CollectPages("searchInvoices", fmt.Sprintf(`{"customer":"%d","state":"paid"}`, customer)), strconv.Itoa(invoice))
}

func testProductNotForSale(f *fixture) {
	customer := f.CreateCustomer(f, "Scrap buyer", nil)
	product := f.CreateProduct(f, "Raw steel", values{"sale_ok": false})
	f.AssertFails("createInvoice", buildInvoiceArguments(customer, product), adapters.PreconditionFailed, "not for sale")
	f.AssertEqual(f.ReadField(f, "account.move", "id", where("partner_id", customer)), "[]")
}

func testInvalidPayments(f *fixture) {
	customer := f.CreateCustomer(f, "Overpayer", nil)
	draft, posted := f.CreateDraft(f, f.North, customer, nil), f.CreatePostedInvoice(f, f.North, customer)
	f.AssertFails("recordPayment", buildPaymentArguments(draft, "1.00"), adapters.PreconditionFailed, "Only a posted")
	f.AssertFails("recordPayment", buildPaymentArguments(posted, "115.01"), adapters.PreconditionFailed, "no more than is due")
	f.AssertFails("recordPayment", buildPaymentArguments(posted, "1.005"), adapters.PreconditionFailed, "whole cents")
	f.AssertEqual(f.ReadField(f, "account.payment", "id", where("partner_id", customer)), "[]")
}

func testBlockedInvoice(f *fixture) {
	invoice := f.CreatePostedInvoice(f, f.North, f.CreateCustomer(f, "Disputer", nil))
	f.Call(f, f.North, nil, "account.move/action_toggle_block_payment", values{"ids": []int{invoice}})
	f.AssertFails("recordPayment", buildPaymentArguments(invoice, "1.00"), adapters.PreconditionFailed, "blocked")
	f.AssertEqual(f.ReadPayments(f, invoice), "[]")

	f.Call(f, f.North, nil, "account.move/action_toggle_block_payment", values{"ids": []int{invoice}})
	f.AssertSucceeds("recordPayment", buildPaymentArguments(invoice, "1.00"))
	f.AssertEqual(f.ReadPayments(f, invoice), "[1.0]")
}

// setLockDate sets one of North's lock dates until the test ends.
func (f *fixture) setLockDate(field, date string) {
	f.Helper()
	f.UpdateRecord(f, "res.company", f.North.ID, values{field: date})
	f.Cleanup(func() { f.UpdateRecord(f, "res.company", f.North.ID, values{field: false}) })
}

// approveAndCheckDate approves draft, checks that the fact date is Odoo's booking date, and returns it and the call's time.
func (f *fixture) approveAndCheckDate(draft int) (string, time.Time) {
	f.Helper()
	call := f.AssertSucceeds("approveInvoice", buildIDArguments(draft)).Call
	date := jsonvalue.Text(call.Facts["date"])
	f.AssertEqual(f.readInvoiceField(draft, "date"), strconv.Quote(date))
	return date, call.Time
}

func testBookingDate(f *fixture) {
	customer := f.CreateCustomer(f, "Late customer", nil)
	income := f.FindRecord(f, "account.account", where("company_ids", f.North.ID), where("name", "Product Sales"))
	journal := f.CreateRecord(f, f.North, "account.journal", values{"name": "Late sales", "code": "LATE", "type": "sale", "default_account_id": income})
	language := f.FindRecord(f, "res.lang", where("code", "en_US"))
	createDraft := func(date string) int {
		return f.CreateDraft(f, f.North, customer, values{"invoice_date": date, "journal_id": journal})
	}
	// Odoo books on the last day of the first open month while the journal is empty, and later of the first open year.
	f.setLockDate("sale_lock_date", "2020-02-03")
	for _, c := range []struct{ dateFormat, invoiceDate, expectedDate string }{
		{"%d.%m.%Y", "2020-01-15", "2020-02-29"},
		{"%Y-%m-%d", "2020-01-15", "2020-12-31"},
		{"%m/%d/%Y", "2020-02-03", "2020-12-31"},
		{"%m/%d/%Y", "2020-02-04", "2020-02-04"},
	} {
		f.UpdateRecord(f, "res.lang", language, values{"date_format": c.dateFormat})
		date, _ := f.approveAndCheckDate(createDraft(c.invoiceDate))
		f.AssertEqual(date, c.expectedDate)
	}

	// It books no later than today.
	f.setLockDate("fiscalyear_lock_date", time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly))
	date, callTime := f.approveAndCheckDate(createDraft("2020-06-15"))
	f.AssertEqual(date, callTime.UTC().Format(time.DateOnly))
}

// At any time, the date differs from UTC's in one of the first two zones.
func testUndatedDraft(f *fixture) {
	customer := f.CreateCustomer(f, "Distant customer", nil)
	for _, offset := range []time.Duration{14 * time.Hour, -12 * time.Hour, 5*time.Hour + 30*time.Minute, 0} {
		f.Org.Location = time.FixedZone("", int(offset.Seconds()))
		date, callTime := f.approveAndCheckDate(f.CreateDraft(f, f.North, customer, nil))
		f.AssertEqual(date, callTime.In(f.Org.Location).Format(time.DateOnly))
	}
}

func testChangedDraft(f *fixture) {
	customer, otherCustomer := f.CreateCustomer(f, "First customer", nil), f.CreateCustomer(f, "Second customer", nil)
	for _, change := range []values{{"invoice_date": "2021-03-04"}, {"partner_id": otherCustomer}} {
		draft := f.CreateDraft(f, f.North, customer, nil)
		f.relay.QueueFaults(postInvoice, runBefore(func() { f.UpdateRecord(f, "account.move", draft, change) }))
		f.AssertNotRecovered(f.AssertFails("approveInvoice", buildIDArguments(draft), adapters.Partial, "changed while"))
	}
}

func testLockedPayment(f *fixture) {
	invoice := f.CreatePostedInvoice(f, f.North, f.CreateCustomer(f, "Early payer", nil))
	f.setLockDate("fiscalyear_lock_date", "2020-02-03")
	const arguments = `{"invoice":"%d","amount":"1.00","date":%q}`
	f.AssertFails("recordPayment", fmt.Sprintf(arguments, invoice, "2020-02-03"), adapters.PreconditionFailed, "locked")
	f.AssertEqual(f.ReadPayments(f, invoice), "[]")

	paid := f.AssertSucceeds("recordPayment", fmt.Sprintf(arguments, invoice, "2020-02-04"))
	f.AssertEqual(paid.Call.Facts["date"], "2020-02-04")
	f.AssertEqual(f.ReadField(f, "account.move", "date", where("origin_payment_id", f.parseResultID(paid))), `["2020-02-04"]`)
}
