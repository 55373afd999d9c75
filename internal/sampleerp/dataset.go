package sampleerp

import (
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/internal/money"
)

// Dataset are all the records. Each list is in order of id, from 1, and the companies share one numbering.
type Dataset struct {
	Companies    []Company
	Contacts     []Contact
	Products     []Product
	Invoices     []Invoice
	Payments     []Payment
	Mails        []Mail
	Reservations []Reservation
	Deals        []Deal
}

// Snapshot returns a copy, which later requests do not change.
func (e *ERP) Snapshot() Dataset {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	copied := Dataset{
		Companies:    slices.Clone(e.data.Companies),
		Contacts:     slices.Clone(e.data.Contacts),
		Products:     slices.Clone(e.data.Products),
		Invoices:     slices.Clone(e.data.Invoices),
		Payments:     slices.Clone(e.data.Payments),
		Mails:        slices.Clone(e.data.Mails),
		Reservations: slices.Clone(e.data.Reservations),
		Deals:        slices.Clone(e.data.Deals),
	}
	for i, invoice := range copied.Invoices {
		copied.Invoices[i].Lines = slices.Clone(invoice.Lines)
	}
	return copied
}

// Record is what all records but a company have in common.
type Record struct{ ID, Company ID }

func (r Record) owner() ID { return r.Company }

// Company keeps its books in one currency.
type Company struct {
	ID             ID
	Name, Currency string
}

// Contact is a customer.
type Contact struct {
	Record
	Name, Email, IBAN string
}

// Product is something to sell. Reserved is the part of Stock that reservations hold.
type Product struct {
	Record
	Code, Name        string
	Price, TaxPercent money.Decimal
	Stock, Reserved   int64
}

// Status is an invoice's state. Its number is what the API shows.
type Status int

// The states of an invoice.
const (
	Draft Status = iota
	Posted
	Paid
	Cancelled
)

// Invoice is a sales invoice. It has no Number until it is validated.
type Invoice struct {
	Record
	Customer                       ID
	Number, Description, Reference string
	Status                         Status
	Date                           time.Time
	Lines                          []Line
	Net, Tax, Paid                 money.Decimal
}

// Total includes tax.
func (i Invoice) Total() money.Decimal { return i.Net.Add(i.Tax) }

// Due is what is left to pay.
func (i Invoice) Due() money.Decimal {
	if i.Status == Cancelled {
		return money.Decimal{}
	}
	return i.Total().Sub(i.Paid)
}

// Line is one product on an invoice.
type Line struct {
	Product         ID
	Quantity        int64
	Price, Net, Tax money.Decimal
}

// Payment is money received for one invoice.
type Payment struct {
	Record
	Invoice   ID
	Amount    money.Decimal
	Date      time.Time
	Reference string
}

// Mail notes that an invoice was sent. No mail leaves the process.
type Mail struct {
	Record
	Invoice       ID
	To, Reference string
}

// Reservation asks for Quantity units of a product, and holds Assigned of them.
type Reservation struct {
	Record
	Product            ID
	Quantity, Assigned int64
	Cancelled          bool
	Reference          string
}

// Deal is a sale in progress.
type Deal struct {
	Record
	Customer     ID
	Title, Stage string
	Value        money.Decimal
}

// findRecord returns the record with that id, or nil. It ignores the company, as every by-id route does.
func findRecord[T any](records []T, id ID) *T {
	if id < 1 || id > ID(len(records)) {
		return nil
	}
	return &records[id-1]
}

func newRecord[T any](records []T, company ID) Record {
	return Record{ID: ID(len(records) + 1), Company: company}
}

func (e *ERP) getCurrency(r Record) string { return findRecord(e.data.Companies, r.Company).Currency }
