package sampleerp

import "cmp"

func (e *ERP) sendInvoice(r request) reply {
	var fields struct {
		To        string
		Reference reference
	}
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	invoice := findRecord(e.data.Invoices, r.id)
	if invoice == nil {
		return newNotFoundReply("Invoice")
	}
	if invoice.Status == Draft || invoice.Status == Cancelled {
		return newRejectionReply("Only a posted or paid invoice can be sent")
	}
	mail := Mail{
		Record:    newRecord(e.data.Mails, invoice.Company),
		Invoice:   invoice.ID,
		To:        cmp.Or(fields.To, findRecord(e.data.Contacts, invoice.Customer).Email),
		Reference: string(fields.Reference),
	}
	e.data.Mails = append(e.data.Mails, mail)
	e.mailsByReference.add(mail.Reference, mail.ID)
	return newCreatedReply(mail.Record)
}

func (e *ERP) listMails(r request) reply {
	return listRecords(r, filterByReference(r, e.data.Mails, e.mailsByReference), matchAll, func(m Mail) object {
		return object{"id": m.ID.String(), "invoice": m.Invoice.String(), "to": m.To, "reference": m.Reference}
	})
}
