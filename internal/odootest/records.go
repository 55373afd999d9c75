package odootest

import (
	"maps"
	"testing"
)

// CreateCustomer creates a firm that all companies share. overrides are laid over its fields.
func (s *Server) CreateCustomer(t testing.TB, name string, overrides Values) int {
	t.Helper()
	values := Values{"name": name, "is_company": true}
	maps.Copy(values, overrides)
	return s.CreateRecord(t, s.North, "res.partner", values)
}

// CreateProduct creates a stocked product at 19.99 that all companies share. overrides are laid over its fields.
func (s *Server) CreateProduct(t testing.TB, name string, overrides Values) int {
	t.Helper()
	values := Values{"name": name, "list_price": 19.99, "type": "consu", "is_storable": true}
	maps.Copy(values, overrides)
	return s.CreateRecord(t, s.North, "product.product", values)
}

// AddStock puts quantity units of product in a location of company.
func (s *Server) AddStock(t testing.TB, company Company, location, product, quantity int) {
	t.Helper()
	s.CreateRecord(t, company, "stock.quant", Values{"location_id": location, "product_id": product, "quantity": quantity})
}

// CreateDraft creates a draft invoice of 100.00, or 115.00 with tax. overrides are laid over its fields.
func (s *Server) CreateDraft(t testing.TB, company Company, customer int, overrides Values) int {
	t.Helper()
	tax := s.FindRecord(t, "account.tax", Where("company_id", company.ID), Where("type_tax_use", "sale"), Where("amount", 15))
	line := Values{"name": "Consulting", "quantity": 1, "price_unit": 100, "tax_ids": []int{tax}}
	values := Values{"move_type": "out_invoice", "company_id": company.ID, "partner_id": customer, "invoice_line_ids": [][]any{{0, 0, line}}}
	maps.Copy(values, overrides)
	return s.CreateRecord(t, company, "account.move", values)
}

// CreatePostedInvoice creates a draft as CreateDraft does, and posts it.
func (s *Server) CreatePostedInvoice(t testing.TB, company Company, customer int) int {
	t.Helper()
	id := s.CreateDraft(t, company, customer, nil)
	s.Call(t, company, nil, "account.move/action_post", Values{"ids": []int{id}})
	return id
}

// ReadRecordField returns one field of one record as JSON.
func (s *Server) ReadRecordField(t testing.TB, model string, id int, field string) string {
	t.Helper()
	list := s.ReadField(t, model, field, Where("id", id))
	return list[1 : len(list)-1]
}

// ReadPayments returns the amounts of the payments on invoice as a JSON array.
func (s *Server) ReadPayments(t testing.TB, invoice int) string {
	t.Helper()
	return s.ReadField(t, "account.payment", "amount", Where("invoice_ids", invoice))
}
