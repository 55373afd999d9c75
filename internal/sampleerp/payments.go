package sampleerp

import (
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
)

// createPayment pays a draft too, and books a repeated request again.
func (e *ERP) createPayment(r request) reply {
	var fields struct {
		Invoice   ID
		Amount    money.Decimal
		Date      date
		Reference reference
	}
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	invoice := findRecord(e.data.Invoices, fields.Invoice)
	switch {
	case invoice == nil:
		return newNotFoundReply("Invoice")
	case invoice.Status == Cancelled:
		return newRejectionReply("A cancelled invoice cannot be paid")
	case fields.Amount.Sign() <= 0 || !isWholeCents(fields.Amount):
		return newRejectionReply("The amount must be above 0, in whole cents")
	case fields.Amount.Cmp(invoice.Due()) > 0:
		return newRejectionReply("The amount is more than is due")
	}
	return newCreatedReply(e.recordPayment(invoice, fields.Amount, fields.Date.time(), string(fields.Reference)))
}

func (e *ERP) recordPayment(invoice *Invoice, paid money.Decimal, day time.Time, reference string) Record {
	payment := Payment{Record: newRecord(e.data.Payments, invoice.Company), Invoice: invoice.ID, Amount: paid, Date: day, Reference: reference}
	e.data.Payments = append(e.data.Payments, payment)
	e.paymentsByReference.add(reference, payment.ID)
	e.paymentsByInvoice.add(invoice.ID, payment.ID)
	invoice.Paid = invoice.Paid.Add(paid)
	if invoice.Due().Sign() == 0 {
		invoice.Status = Paid
	}
	return payment.Record
}

func (e *ERP) listPayments(r request) reply {
	payments := filterByReference(r, e.data.Payments, e.paymentsByReference)
	if r.query.Has("invoice") && !r.query.Has("reference") {
		payments = selectByIDs(e.data.Payments, e.paymentsByInvoice[parseID(r.query.Get("invoice"))])
	}
	return listRecords(r, payments, func(p Payment) bool { return r.matchesFilter("invoice", int64(p.Invoice)) }, func(p Payment) object {
		return object{"id": p.ID.String(), "invoice": p.Invoice.String(), "amount": formatAmount(p.Amount), "date": p.Date.Unix(), "reference": p.Reference}
	})
}
