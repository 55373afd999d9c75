// Package sampleerp is a small in-memory REST ERP, for the demo and for tests.
// It has its own business rules and, on purpose, the bad manners of a legacy system; docs/sample-erp.md lists them.
package sampleerp

import (
	_ "embed"
	"io"
	"net/http"
	"sync"
)

// APIKey opens every route but that of the description, which needs none. It is public: the books hold only fictional records.
const APIKey = "sample-erp-key"

const maxBodyBytes = 1 << 20

//go:embed openapi.yaml
var description []byte

// ERP serves one set of books. Each request is atomic.
type ERP struct {
	mux *http.ServeMux

	mutex sync.Mutex
	data  Dataset
	// Indexes keep a look-up's cost level as the books grow.
	invoicesByReference     index[string]
	invoicesByCustomer      index[ID]
	paymentsByReference     index[string]
	paymentsByInvoice       index[ID]
	mailsByReference        index[string]
	reservationsByReference index[string]
}

// New returns an ERP that holds the seed records.
func New() *ERP {
	e := &ERP{
		mux:                     http.NewServeMux(),
		invoicesByReference:     index[string]{},
		invoicesByCustomer:      index[ID]{},
		paymentsByReference:     index[string]{},
		paymentsByInvoice:       index[ID]{},
		mailsByReference:        index[string]{},
		reservationsByReference: index[string]{},
	}
	e.seedData()
	for pattern, handle := range map[string]handler{
		"GET /contacts":                  e.listContacts,
		"GET /contacts/{id}":             e.getContact,
		"PUT /contacts/{id}":             e.updateContact,
		"GET /products":                  e.listProducts,
		"GET /products/{id}":             e.getProduct,
		"GET /invoices":                  e.listInvoices,
		"GET /invoices/{id}":             e.getInvoice,
		"POST /invoices":                 e.createInvoice,
		"POST /invoices/{id}/validate":   e.validateInvoice,
		"POST /invoices/{id}/send":       e.sendInvoice,
		"GET /mails":                     e.listMails,
		"GET /payments":                  e.listPayments,
		"POST /payments":                 e.createPayment,
		"GET /reservations":              e.listReservations,
		"POST /reservations":             e.createReservation,
		"POST /reservations/{id}/assign": e.assignReservation,
		"POST /reservations/{id}/cancel": e.cancelReservation,
		"GET /deals":                     e.listDeals,
		"GET /deals/{id}":                e.getDeal,
		"PUT /deals/{id}":                e.moveDeal,
	} {
		e.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { e.handleRequest(r, handle).write(w) })
	}
	e.mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(description) // fails only if the client has gone
	})
	e.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "API not found", http.StatusNotImplemented)
	})
	return e
}

func (e *ERP) ServeHTTP(w http.ResponseWriter, r *http.Request) { e.mux.ServeHTTP(w, r) }

// A handler runs with the books locked. Its reply must share no memory that a later request changes.
type handler func(request) reply

func (e *ERP) handleRequest(r *http.Request, handle handler) reply {
	if r.Header.Get("X-Api-Key") != APIKey {
		return newErrorReply(http.StatusUnauthorized, "Bad or missing X-Api-Key")
	}
	// Read before locking, so that a slow client holds up nobody else.
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if err != nil {
		return newRejectionReply("Unreadable body")
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	company := findRecord(e.data.Companies, parseID(r.Header.Get("X-Company")))
	if company == nil {
		return newErrorReply(http.StatusForbidden, "Bad or missing X-Company")
	}
	return handle(request{company: company.ID, id: parseID(r.PathValue("id")), query: r.URL.Query(), body: body})
}
