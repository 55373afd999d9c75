package sampleerp

import (
	"fmt"
	"strconv"

	"github.com/countersign-mcp/countersign/internal/money"
)

func (e *ERP) listInvoices(r request) reply {
	invoices := filterByReference(r, e.data.Invoices, e.invoicesByReference)
	if r.query.Has("customer") && !r.query.Has("reference") {
		invoices = selectByIDs(e.data.Invoices, e.invoicesByCustomer[parseID(r.query.Get("customer"))])
	}
	filter := func(i Invoice) bool {
		return r.matchesFilter("customer", int64(i.Customer)) && r.matchesFilter("status", int64(i.Status))
	}
	return listRecords(r, invoices, filter, e.serializeInvoice)
}

func (e *ERP) getInvoice(r request) reply {
	invoice := findRecord(e.data.Invoices, r.id)
	if invoice == nil {
		return newNotFoundReply("Invoice")
	}
	return newSuccessReply(e.serializeInvoice(*invoice))
}

// createInvoice does not check that the customer and the products are the company's own.
func (e *ERP) createInvoice(r request) reply {
	var fields struct {
		Customer    ID
		Description string
		Reference   reference
		Date        date
		Lines       []struct {
			Product  ID
			Quantity int64
			Price    *money.Decimal
		}
	}
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	if findRecord(e.data.Contacts, fields.Customer) == nil {
		return newForeignKeyReply("invoice", "customer", fields.Customer)
	}
	if len(fields.Lines) == 0 {
		return newRejectionReply("An invoice needs a line")
	}
	invoice := Invoice{Customer: fields.Customer, Description: fields.Description, Reference: string(fields.Reference), Date: fields.Date.time()}
	for i, line := range fields.Lines {
		product := findRecord(e.data.Products, line.Product)
		if product == nil {
			return newForeignKeyReply("invoice_line", "product", line.Product)
		}
		price := product.Price
		if line.Price != nil {
			price = *line.Price
		}
		if line.Quantity < 1 {
			return newRejectionReply("Line %d: the quantity must be 1 or more", i+1)
		}
		if price.Sign() < 0 || !isWholeCents(price) {
			return newRejectionReply("Line %d: the price must be 0 or more, in whole cents", i+1)
		}
		invoice.addLine(*product, line.Quantity, price)
	}
	return newCreatedReply(e.insertInvoice(r.company, invoice).Record)
}

// addLine rounds the tax of each line to cents.
func (i *Invoice) addLine(product Product, quantity int64, price money.Decimal) {
	net := price.Mul(money.FromInt(quantity)).Round(2)
	tax := net.Mul(product.TaxPercent).Mul(mustParseDecimal("0.01")).Round(2)
	i.Lines = append(i.Lines, Line{Product: product.ID, Quantity: quantity, Price: price, Net: net, Tax: tax})
	i.Net, i.Tax = i.Net.Add(net), i.Tax.Add(tax)
}

// insertInvoice enters a draft in the books.
func (e *ERP) insertInvoice(company ID, invoice Invoice) *Invoice {
	invoice.Record = newRecord(e.data.Invoices, company)
	e.data.Invoices = append(e.data.Invoices, invoice)
	e.invoicesByReference.add(invoice.Reference, invoice.ID)
	e.invoicesByCustomer.add(invoice.Customer, invoice.ID)
	return findRecord(e.data.Invoices, invoice.ID)
}

func (e *ERP) validateInvoice(r request) reply {
	invoice := findRecord(e.data.Invoices, r.id)
	switch {
	case invoice == nil:
		return newNotFoundReply("Invoice")
	case invoice.Status == Cancelled:
		return newRejectionReply("A cancelled invoice cannot be validated")
	case invoice.Status != Draft:
		return newNotModifiedReply()
	}
	invoice.post()
	return newSuccessReply(e.serializeInvoice(*invoice))
}

func (i *Invoice) post() { i.Status, i.Number = Posted, fmt.Sprintf("INV-%05d", i.ID) }

func (e *ERP) serializeInvoice(i Invoice) object {
	lines := make([]object, len(i.Lines))
	for n, line := range i.Lines {
		lines[n] = object{
			"product": line.Product.String(), "label": findRecord(e.data.Products, line.Product).Name,
			"quantity": line.Quantity, "price": formatAmount(line.Price), "net": formatAmount(line.Net), "tax": formatAmount(line.Tax),
		}
	}
	number := i.Number
	if number == "" {
		number = fmt.Sprintf("(PROV%d)", i.ID)
	}
	return object{
		"id": i.ID.String(), "company": i.Company.String(), "number": number, "status": strconv.Itoa(int(i.Status)),
		"customer": i.Customer.String(), "customer_name": findRecord(e.data.Contacts, i.Customer).Name,
		"date": i.Date.Unix(), "description": i.Description, "reference": i.Reference, "lines": lines,
		"currency": e.getCurrency(i.Record),
		"net":      formatAmount(i.Net), "tax": formatAmount(i.Tax), "total": formatAmount(i.Total()), "due": formatAmount(i.Due()),
	}
}
