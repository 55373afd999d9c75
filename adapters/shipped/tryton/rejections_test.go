package tryton_test

import (
	"fmt"
	"net/http"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/trytontest"
)

// setQuantity edits the only line of a draft, without writing the invoice itself.
func (f *fixture) setQuantity(invoice, quantity int) {
	f.Helper()
	var lines []int
	f.Call(f, f.North, &lines, "model.account.invoice.line.search", [][]any{{"invoice", "=", invoice}})
	f.Call(f, f.North, nil, "model.account.invoice.line.write", lines, trytontest.Values{"quantity": quantity})
}

func checkCreditNotes(f *fixture) {
	invoice, empty := f.CreateDraft(f, f.North), f.CreateDraft(f, f.North)
	var lines []int
	f.Call(f, f.North, &lines, "model.account.invoice.line.search", [][]any{{"invoice", "=", empty}})
	f.Call(f, f.North, nil, "model.account.invoice.line.delete", lines)
	draftNote, postedNote := f.CreateDraft(f, f.North), f.CreateDraft(f, f.North)
	f.setQuantity(draftNote, -5000)
	f.setQuantity(postedNote, -2)
	f.CreatePostedInvoice(f, f.South) // renews the administrator's session, which posting needs
	f.Call(f, f.North, nil, post, []int{postedNote})

	f.AssertEqual(f.AssertSucceeds("searchInvoices", `{"limit":2}`).IDs(), fmt.Sprint(empty, invoice))
	f.assertNoWrites(func() {
		f.AssertFails("getInvoice", buildIDArguments(draftNote), adapters.PreconditionFailed, "credit note")
		f.AssertFails("approveInvoice", buildIDArguments(draftNote), adapters.PreconditionFailed, "credit note")
		f.AssertFails("sendInvoice", buildIDArguments(postedNote), adapters.PreconditionFailed, "credit note")
		f.AssertFails("recordPayment", buildPaymentArguments(postedNote, "1"), adapters.PreconditionFailed, "credit note")
	})
}

// Tryton warns when posting gives an invoice a due date in the past.
func checkWarningText(f *fixture) {
	id := f.CreateDraft(f, f.North)
	f.Call(f, f.North, nil, "model.account.invoice.write", []int{id}, trytontest.Values{"payment_term_date": "2001-02-03"})
	f.assertNoWrites(func() {
		f.AssertFails("approveInvoice", buildIDArguments(id), adapters.Rejected, "a person must confirm", "2001")
	})
}

func checkLineChangedAfterDecision(f *fixture) {
	id := f.CreateDraft(f, f.North)
	f.relay.QueueFaults(post, nil, func(w http.ResponseWriter, r *http.Request, tryton http.Handler) {
		f.setQuantity(id, 200)
		tryton.ServeHTTP(w, r)
	})
	f.AssertFails("approveInvoice", buildIDArguments(id), adapters.Partial, "total changed")
}
