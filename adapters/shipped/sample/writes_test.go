package sample_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func TestOrderToCash(t *testing.T) {
	r := startFixture(t)
	created := r.AssertSucceeds("createInvoice",
		`{"customer":"2","date":"2030-01-31","description":"Shelving","lines":[{"product":"2","quantity":3},{"product":"3","quantity":3,"price":0.1}]}`,
		`"id":"8"`, `"state":"draft"`, `"net":"60.27"`, `"total":"72.89"`, `"description":"Shelving"`)
	r.AssertEqual(created.Call.Facts, `{"currency":"EUR","customer":"2","date":"2030-01-31","net":60.27}`)

	approved := r.AssertSucceeds("approveInvoice", `{"id":"8"}`, `"state":"posted"`, `"number":"INV-00008"`)
	r.AssertEqual(approved.Call.Facts, `{"currency":"EUR","customer":"2","date":"2030-01-31","id":"8","state":"draft","total":72.89}`)

	sent := r.AssertSucceeds("sendInvoice", `{"id":"8"}`, `{"id":"8","queued":false,"sent":true}`)
	r.AssertEqual(sent.Call.Facts, `{"currency":"EUR","customer":"2","date":"2030-01-31","id":"8","recipients":["billing@shipping.example"],"state":"posted","total":72.89}`)

	r.AssertSucceeds("recordPayment", `{"invoice":"8","amount":70}`, `{"amount":"70.00","currency":"EUR","due":"2.89","id":"2","invoice":"8","state":"posted"}`)
	paid := r.AssertSucceeds("recordPayment", `{"invoice":"8","amount":"2.89","date":"2030-02-01"}`, `"due":"0.00"`, `"state":"paid"`)
	r.AssertEqual(paid.Call.Facts, `{"currency":"EUR","customer":"2","date":"2030-02-01","due":2.89,"id":"8","state":"posted","total":72.89}`)

	snapshot := r.sample.Snapshot()
	if len(snapshot.Invoices) != 8 || len(snapshot.Payments) != 3 || len(snapshot.Mails) != 1 {
		t.Fatalf("the books hold %+v", snapshot)
	}
	r.AssertEqual(snapshot.Mails[0].To, "billing@shipping.example")
	r.AssertEqual(snapshot.Payments[2].Reference, paid.Call.ID)
}

func TestMoneyKeepsItsDigits(t *testing.T) {
	r := startFixture(t)
	r.Org.Vars["company"] = 2
	const amount = "12345678901234567.89"
	o := r.AssertSucceeds("createInvoice", `{"customer":"4","lines":[{"product":"4","quantity":1,"price":`+amount+`}]}`, `"total":"`+amount+`"`)
	r.AssertContains(o.Call.Facts, `"net":`+amount)
	r.AssertSucceeds("approveInvoice", `{"id":"8"}`)
	r.AssertSucceeds("recordPayment", `{"invoice":"8","amount":`+amount+`}`, `"state":"paid"`)
	r.AssertEqual(r.sample.Snapshot().Payments[1].Amount.String(), amount)
}

func TestASecondApprovalOrMoveChangesNothing(t *testing.T) {
	r := startFixture(t)
	for _, c := range []struct{ tool, arguments, expected string }{
		{"approveInvoice", `{"id":"1"}`, `"state":"posted"`},
		{"moveDeal", `{"id":"1","stage":"won"}`, `"stage":"won"`},
	} {
		first, second := r.AssertSucceeds(c.tool, c.arguments, c.expected), r.AssertSucceeds(c.tool, c.arguments)
		r.AssertEqual(second.Result, jsonvalue.Text(first.Result))
		if first.Unchanged || !second.Unchanged {
			t.Errorf("%s: unchanged is %t, then %t", c.tool, first.Unchanged, second.Unchanged)
		}
	}
	r.AssertEqual(r.sample.Snapshot().Deals[0].Stage, "won")
	r.AssertEqual(r.AssertSucceeds("moveDeal", `{"id":"2","stage":"lost"}`).Call.Facts, `{"id":"2","stage":"proposal"}`)
}

func TestWritesToOneInvoiceShareAResource(t *testing.T) {
	r := startFixture(t)
	for tool, arguments := range map[string]string{
		"approveInvoice": `{"id":"2"}`, "sendInvoice": `{"id":"2"}`, "recordPayment": `{"invoice":"2","amount":1}`,
	} {
		o := r.AssertSucceeds(tool, arguments)
		resource, _ := r.ERP.NewExecution(o.Tool, o.Call).EvalResource(t.Context())
		r.AssertEqual(resource, "invoice:2")
	}
}

func TestAFailedReadBackKeepsTheWritesID(t *testing.T) {
	r := startFixture(t)
	r.overrideRoute("GET /invoices/8", dropRequest)
	r.AssertEqual(r.CallTool("createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1}]}`).Result, `{"id":"8","state":"draft"}`)

	r.overrideRoute("POST /payments", func(w http.ResponseWriter, request *http.Request) {
		r.overrideRoute("GET /", dropRequest)
		r.sample.ServeHTTP(w, request)
	})
	r.AssertEqual(r.CallTool("recordPayment", `{"invoice":"2","amount":"1"}`).Result, `{"amount":"1.00","currency":"EUR","id":"2","invoice":"2"}`)
}

func TestRecover(t *testing.T) {
	for _, c := range []struct{ tool, arguments, write string }{
		{"createInvoice", `{"customer":"1","lines":[{"product":"1","quantity":1}]}`, "POST /invoices"},
		{"approveInvoice", `{"id":"1"}`, "POST /invoices/1/validate"},
		{"sendInvoice", `{"id":"2"}`, "POST /invoices/2/send"},
		{"recordPayment", `{"invoice":"2","amount":"5"}`, "POST /payments"},
		{"reserveStock", `{"product":"1","quantity":5}`, "POST /reservations/{id}/assign"},
		{"moveDeal", `{"id":"1","stage":"lost"}`, "PUT /deals/1"},
		{"changeBankDetails", `{"id":"1","iban":"XX00EXAMPLE0000000009"}`, "PUT /contacts/1"},
	} {
		t.Run(c.tool+" gives the result of a lost reply", func(t *testing.T) {
			r := startFixture(t)
			r.overrideRoute(c.write, r.dropResponse)
			lost := r.AssertFails(c.tool, c.arguments, adapters.Unknown)
			r.AssertEqual(r.AssertRecovered(lost), jsonvalue.Text(startFixture(t).AssertSucceeds(c.tool, c.arguments).Result))
		})
		t.Run(c.tool+" does not find a lost request", func(t *testing.T) {
			r := startFixture(t)
			r.overrideRoute(c.write, dropRequest)
			lost := r.AssertFails(c.tool, c.arguments, adapters.Unknown)
			if result := r.AssertRecovered(lost); result != nil {
				t.Errorf("found %v", result)
			}
			if c.tool == "approveInvoice" || c.tool == "moveDeal" || c.tool == "changeBankDetails" {
				return // they leave no reference, and are found by the record's state
			}
			r.restoreRoutes()
			r.AssertSucceeds(c.tool, c.arguments)
			r.overrideRoute("GET /", func(w http.ResponseWriter, request *http.Request) {
				request.URL.RawQuery = ""
				r.sample.ServeHTTP(w, request)
			})
			if result := r.AssertRecovered(lost); result != nil {
				t.Errorf("with the filter ignored, found another call's %v", result)
			}
		})
	}
}

func TestReserveStock(t *testing.T) {
	const tooMany = `{"product":"3","quantity":5}`
	reserved := func(r *fixture) any { return r.sample.Snapshot().Products[2].Reserved }
	t.Run("holds the quantity", func(t *testing.T) {
		r := startFixture(t)
		o := r.AssertSucceeds("reserveStock", `{"product":"3","quantity":2}`, `{"id":"1","product":"3","quantity":2}`)
		r.AssertEqual(o.Call.Facts, `{"product":"3"}`)
		r.AssertSucceeds("searchProducts", `{"query":"manual"}`, `"available":0`)
	})
	t.Run("undoes a partial reservation", func(t *testing.T) {
		r := startFixture(t)
		r.AssertFails("reserveStock", tooMany, adapters.Rejected, "not enough stock", "undone")
		r.AssertEqual(reserved(r), "0")
		r.AssertEqual(r.sample.Snapshot().Reservations[0].Cancelled, "true")
	})
	t.Run("says what a failed undo left", func(t *testing.T) {
		r := startFixture(t)
		r.overrideRoute("POST /reservations/1/cancel", dropRequest)
		r.AssertFails("reserveStock", tooMany, adapters.Partial, "reservation 1", "less than was asked for")
		r.AssertEqual(reserved(r), "2")
	})
	t.Run("does not recover a partial reservation as done", func(t *testing.T) {
		r := startFixture(t)
		r.overrideRoute("POST /reservations/1/assign", r.dropResponse)
		lost := r.AssertFails("reserveStock", tooMany, adapters.Unknown, "reservation 1")
		if result := r.AssertRecovered(lost); result != nil || strings.Contains(lost.Failure.Message, "undone") {
			t.Errorf("found %v after %q", result, lost.Failure.Message)
		}
	})
}
