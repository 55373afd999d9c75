package sampleerp

import "slices"

func (e *ERP) listProducts(r request) reply {
	matches := r.newLikeMatcher()
	return listRecords(r, slices.Values(e.data.Products), func(p Product) bool { return matches(p.Code, p.Name) }, e.serializeProduct)
}

func (e *ERP) getProduct(r request) reply {
	product := findRecord(e.data.Products, r.id)
	if product == nil {
		return newNotFoundReply("Product")
	}
	return newSuccessReply(e.serializeProduct(*product))
}

func (e *ERP) serializeProduct(p Product) object {
	return object{
		"id": p.ID.String(), "company": p.Company.String(), "code": p.Code, "name": p.Name,
		"price": formatAmount(p.Price), "tax_percent": formatAmount(p.TaxPercent), "currency": e.getCurrency(p.Record),
		"stock": p.Stock, "reserved": p.Reserved,
	}
}
