package sampleerp

import "slices"

func (e *ERP) listDeals(r request) reply {
	return listRecords(r, slices.Values(e.data.Deals), matchAll, e.serializeDeal)
}

func (e *ERP) getDeal(r request) reply {
	deal := findRecord(e.data.Deals, r.id)
	if deal == nil {
		return newNotFoundReply("Deal")
	}
	return newSuccessReply(e.serializeDeal(*deal))
}

func (e *ERP) moveDeal(r request) reply {
	var fields struct{ Stage string }
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	deal := findRecord(e.data.Deals, r.id)
	switch {
	case deal == nil:
		return newNotFoundReply("Deal")
	case !slices.Contains([]string{"lead", "qualified", "proposal", "won", "lost"}, fields.Stage):
		return newRejectionReply("Unknown stage")
	case deal.Stage == fields.Stage:
		return newNotModifiedReply()
	case deal.Stage == "won":
		return newRejectionReply("A won deal cannot be moved")
	}
	deal.Stage = fields.Stage
	return newSuccessReply(e.serializeDeal(*deal))
}

func (e *ERP) serializeDeal(d Deal) object {
	return object{
		"id": d.ID.String(), "company": d.Company.String(), "customer": d.Customer.String(),
		"title": d.Title, "stage": d.Stage, "value": formatAmount(d.Value), "currency": e.getCurrency(d.Record),
	}
}
