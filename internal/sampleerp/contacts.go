package sampleerp

import "slices"

func (e *ERP) listContacts(r request) reply {
	matches := r.newLikeMatcher()
	return listRecords(r, slices.Values(e.data.Contacts), func(c Contact) bool { return matches(c.Name, c.Email) }, e.serializeContact)
}

func (e *ERP) getContact(r request) reply {
	contact := findRecord(e.data.Contacts, r.id)
	if contact == nil {
		return newNotFoundReply("Contact")
	}
	return newSuccessReply(e.serializeContact(*contact))
}

func (e *ERP) updateContact(r request) reply {
	var fields struct{ IBAN string }
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	contact := findRecord(e.data.Contacts, r.id)
	switch {
	case contact == nil:
		return newNotFoundReply("Contact")
	case fields.IBAN == "":
		return newRejectionReply("A contact needs a bank account")
	}
	contact.IBAN = fields.IBAN
	return newSuccessReply(e.serializeContact(*contact))
}

func (e *ERP) serializeContact(c Contact) object {
	return object{
		"id": c.ID.String(), "company": c.Company.String(),
		"name": c.Name, "email": c.Email, "iban": c.IBAN, "currency": e.getCurrency(c.Record),
	}
}
