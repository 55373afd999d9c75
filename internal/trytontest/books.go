package trytontest

import (
	"encoding/json"
	"testing"
)

// Decimal is an amount in Tryton's own digits.
type Decimal string

// UnmarshalJSON unwraps Tryton's {"__class__": "Decimal"}.
func (d *Decimal) UnmarshalJSON(data []byte) error {
	var wrapped struct{ Decimal string }
	err := json.Unmarshal(data, &wrapped)
	*d = Decimal(wrapped.Decimal)
	return err
}

// Invoice is an invoice as Tryton stores it.
type Invoice struct {
	ID, Company, Party int
	State              string
	Total              Decimal `json:"total_amount"`
}

// Payment is the line of an account move that pays an invoice.
type Payment struct {
	Move    int
	Invoice int     `json:"invoice_payment"`
	Amount  Decimal `json:"credit"`
}

// Shipment is an internal shipment.
type Shipment struct {
	ID    int
	State string
}

// StockMove is one product's part in an internal shipment.
type StockMove struct {
	Product  int
	Quantity float64
	State    string
}

// Books are the records that a tool can write, in every company, oldest first.
type Books struct {
	Invoices   []Invoice
	Payments   []Payment
	Shipments  []Shipment
	StockMoves []StockMove
	Moves      int // account moves: one for each posted invoice and each payment
}

// ReadBooks reads them straight from Tryton.
func (s *Server) ReadBooks(t testing.TB) Books {
	t.Helper()
	var b Books
	read := func(rows any, model string, clause []any, fields ...string) {
		s.Call(t, s.North, rows, "model."+model+".search_read", []any{clause}, 0, nil, [][]string{{"id", "ASC"}}, fields)
	}
	read(&b.Invoices, "account.invoice", []any{}, "company", "party", "state", "total_amount")
	read(&b.Payments, "account.move.line", []any{"invoice_payment", "!=", nil}, "move", "invoice_payment", "credit")
	read(&b.Shipments, "stock.shipment.internal", []any{}, "state")
	read(&b.StockMoves, "stock.move", []any{"from_location.type", "=", "storage"}, "product", "quantity", "state")
	s.Call(t, s.North, &b.Moves, "model.account.move.search_count", []any{})
	return b
}

// CreateDraft makes an invoice to Acme for two Widgets: 39.98, or 48.38 with tax. Like any draft made through the API,
// it has no tax lines yet.
func (s *Server) CreateDraft(t testing.TB, company Company) int {
	t.Helper()
	return s.createInvoice(t, company, "revenue", Values{
		"type":    "out",
		"account": company.Receivable,
		"lines": []any{[]any{"create", []Values{{
			"product":    s.Widget,
			"unit":       s.findFirstID(t, "product.uom", "name", "Unit"),
			"account":    company.Revenue,
			"quantity":   2,
			"unit_price": "19.99",
			"taxes":      []any{[]any{"add", []int{company.Tax}}},
		}}}},
	})
}

// CreatePostedInvoice makes a Draft and posts it.
func (s *Server) CreatePostedInvoice(t testing.TB, company Company) int {
	t.Helper()
	id := s.CreateDraft(t, company)
	s.signIn(t) // posting needs a fresh session
	s.Call(t, company, nil, "model.account.invoice.post", []int{id})
	return id
}

// CreateSupplierInvoice makes an empty draft from Acme.
func (s *Server) CreateSupplierInvoice(t testing.TB, company Company) int {
	t.Helper()
	return s.createInvoice(t, company, "expense", Values{"type": "in", "account": company.Payable})
}

func (s *Server) createInvoice(t testing.TB, company Company, journal string, values Values) int {
	t.Helper()
	values["party"] = s.Acme
	values["invoice_address"] = s.findFirstID(t, "party.address", "party", s.Acme)
	values["journal"] = s.findFirstID(t, "account.journal", "type", journal)
	var ids [1]int
	s.Call(t, company, &ids, "model.account.invoice.create", []Values{values})
	return ids[0]
}

func (s *Server) findFirstID(t testing.TB, model, field string, value any) int {
	t.Helper()
	var ids [1]int
	s.Call(t, s.North, &ids, "model."+model+".search", [][]any{{field, "=", value}})
	return ids[0]
}
