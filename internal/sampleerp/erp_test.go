package sampleerp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/internal/sampleerp"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

// sendRequest makes a request, written "METHOD /path body", as company 1.
func sendRequest(erp *sampleerp.ERP, request string, headers ...string) *httptest.ResponseRecorder {
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("X-Api-Key", sampleerp.APIKey)
	r.Header.Set("X-Company", "1")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	reply := httptest.NewRecorder()
	erp.ServeHTTP(reply, r)
	return reply
}

func assertResponse(t testing.TB, erp *sampleerp.ERP, request string, status int, parts ...string) {
	t.Helper()
	reply := sendRequest(erp, request)
	if reply.Code != status {
		t.Fatalf("%s: %d %s, want %d", request, reply.Code, reply.Body, status)
	}
	for _, part := range parts {
		if !strings.Contains(reply.Body.String(), part) {
			t.Errorf("%s: %s lacks %s", request, reply.Body, part)
		}
	}
}

func TestKeyAndCompanyAreRequired(t *testing.T) {
	for header, expected := range map[string]int{
		"X-Api-Key: wrong": http.StatusUnauthorized,
		"X-Company: 3":     http.StatusForbidden,
		"X-Company: ":      http.StatusForbidden,
		"X-Company: 2":     http.StatusOK,
	} {
		if actual := sendRequest(sampleerp.New(), "GET /contacts", header).Code; actual != expected {
			t.Errorf("%s: %d, want %d", header, actual, expected)
		}
	}
}

func TestLists(t *testing.T) {
	erp := sampleerp.New()
	filter := func(pattern string) string { return "?filter=" + url.QueryEscape(pattern) }
	for path, expected := range map[string]string{
		"/contacts":                             "1 2 3",
		"/contacts?limit=2":                     "1 2",
		"/contacts?limit=2&page=1":              "3",
		"/contacts?limit=2&page=2":              "",
		"/contacts" + filter("%BAKERY"):         "1",
		"/contacts" + filter("bakery"):          "",
		"/contacts" + filter("billing@%"):       "2",
		"/contacts" + filter("%%%"):             "1 2 3",
		"/contacts" + filter(`%\%%`):            "3",
		"/contacts" + filter("Ex_mple Bakery"):  "1",
		"/contacts" + filter(`Ex\_mple Bakery`): "",
		"/contacts" + filter(".*"):              "",
		"/contacts" + filter("%Foundry"):        "",
		"/products" + filter("shf%"):            "2",
		"/invoices?status=0":                    "1",
		"/invoices?status=draft":                "",
		"/invoices?customer=02&status=1":        "5",
		"/invoices?customer=4":                  "",
		"/payments?invoice=3":                   "1",
		"/deals":                                "1 2 3",
	} {
		if expected == "" {
			assertResponse(t, erp, "GET "+path, http.StatusNotFound)
			continue
		}
		var rows []struct{ ID string }
		testenv.RequireNoError(t, json.Unmarshal(sendRequest(erp, "GET "+path).Body.Bytes(), &rows))
		var ids []string
		for _, row := range rows {
			ids = append(ids, row.ID)
		}
		if actual := strings.Join(ids, " "); actual != expected {
			t.Errorf("%s: ids %s, want %s", path, actual, expected)
		}
	}
}

func TestInvoiceFromDraftToPaid(t *testing.T) {
	erp := sampleerp.New()
	create := `POST /invoices {"customer":1,"lines":[{"product":2,"quantity":2},{"product":"3","quantity":1,"price":"0.50"}]}`
	if actual := sendRequest(erp, create).Body.String(); actual != "8\n" {
		t.Fatalf("created %q, want the bare id", actual)
	}
	// 21% of 39.98 is 8.3958, and 9% of 0.50 is 0.045.
	assertResponse(t, erp, "GET /invoices/8", 200, `"net":"40.48000000"`, `"tax":"8.45000000"`, `"status":"0"`, "(PROV8)")
	assertResponse(t, erp, "POST /invoices/8/validate", 200, `"status":"1"`, "INV-00008")
	assertResponse(t, erp, "POST /invoices/8/validate", 304)
	assertResponse(t, erp, `POST /invoices/8/send {"reference":"M"}`, 200)
	assertResponse(t, erp, "GET /mails?reference=M", 200, "accounts@bakery.example")
	assertResponse(t, erp, `POST /payments {"invoice":8,"amount":"40"}`, 200)
	assertResponse(t, erp, "GET /invoices/8", 200, `"due":"8.93000000"`, `"status":"1"`)
	assertResponse(t, erp, `POST /payments {"invoice":8,"amount":"8.93"}`, 200)
	assertResponse(t, erp, "GET /invoices/8", 200, `"due":"0.00000000"`, `"status":"2"`)
}

func TestLargeAmountsKeepTheirDigits(t *testing.T) {
	erp := sampleerp.New()
	assertResponse(t, erp, `POST /invoices {"customer":1,"lines":[{"product":4,"quantity":1,"price":"12345678901234567.89"}]}`, 200)
	assertResponse(t, erp, "GET /invoices/8", 200, `"total":"12345678901234567.89000000"`)
}

func TestRejectedRequestsChangeNothing(t *testing.T) {
	erp := sampleerp.New()
	before := erp.Snapshot()
	secondLine := func(line string) string {
		return `POST /invoices {"customer":1,"lines":[{"product":1,"quantity":1},` + line + `]}`
	}
	for request, status := range map[string]int{
		`POST /invoices {"customer":1}`:                          400,
		`POST /invoices {`:                                       400,
		secondLine(`{"product":1,"quantity":0}`):                 400,
		secondLine(`{"product":1,"quantity":1,"price":"-1"}`):    400,
		secondLine(`{"product":1,"quantity":1,"price":"0.001"}`): 400,
		secondLine(`{"product":99,"quantity":1}`):                500,
		`POST /invoices/4/validate`:                              400,
		`POST /invoices/99/validate`:                             404,
		`POST /invoices/1/send {}`:                               400,
		`POST /invoices/4/send {}`:                               400,
		`POST /payments {"invoice":2,"amount":"605.01"}`:         400,
		`POST /payments {"invoice":2,"amount":"0"}`:              400,
		`POST /payments {"invoice":2,"amount":"-5"}`:             400,
		`POST /payments {"invoice":2,"amount":"0.001"}`:          400,
		`POST /payments {"invoice":2,"amount":5}`:                400,
		`POST /payments {"invoice":3,"amount":"1"}`:              400,
		`POST /payments {"invoice":4,"amount":"1"}`:              400,
		`POST /payments {"invoice":-1,"amount":"1"}`:             404,
		`POST /reservations {"product":1,"quantity":0}`:          400,
		`POST /reservations/1/assign`:                            404,
		`PUT /deals/1 {"stage":"dreaming"}`:                      400,
		`PUT /deals/1 {"stage":"lead"}`:                          304,
		`PUT /deals/3 {"stage":"lost"}`:                          400,
		`GET /contacts?limit=0`:                                  400,
		`GET /contacts?page=-1`:                                  400,
		`GET /nowhere`:                                           501,

		`POST /invoices/2/send {"reference":"` + strings.Repeat("x", 36) + `"}`: 400,
	} {
		assertResponse(t, erp, request, status)
	}
	if after := erp.Snapshot(); !reflect.DeepEqual(before, after) {
		t.Errorf("the books changed to %+v", after)
	}
}

func TestLegacyAPIConventions(t *testing.T) {
	erp := sampleerp.New()
	t.Run("an id has several spellings", func(t *testing.T) { assertResponse(t, erp, "GET /invoices/002", 200, `"id":"2"`) })
	t.Run("the company is no boundary by id", func(t *testing.T) {
		assertResponse(t, erp, "POST /invoices/7/validate", 200, `"company":"2"`)
	})
	t.Run("an unknown customer leaks SQL", func(t *testing.T) {
		assertResponse(t, erp, `POST /invoices {"customer":99}`, 500, "INSERT INTO")
	})
	t.Run("a draft can be paid", func(t *testing.T) {
		assertResponse(t, erp, `POST /payments {"invoice":1,"amount":"48.38"}`, 200)
		assertResponse(t, erp, "GET /invoices/1", 200, `"status":"2"`, "(PROV1)")
	})
	t.Run("a repeat is booked twice", func(t *testing.T) {
		for range 2 {
			assertResponse(t, erp, `POST /payments {"invoice":2,"amount":"5","reference":"R"}`, 200)
		}
		assertResponse(t, erp, "GET /payments?reference=R", 200, `"id":"3"`, `"id":"4"`)
	})
}

func TestShortStockLeavesAPartialReservation(t *testing.T) {
	erp := sampleerp.New()
	assertResponse(t, erp, `POST /reservations {"product":3,"quantity":5,"reference":"R"}`, 200)
	assertResponse(t, erp, "POST /reservations/1/assign", 200, "false")
	assertResponse(t, erp, "GET /reservations?reference=R", 200, `"assigned":2`)
	assertResponse(t, erp, "GET /products/3", 200, `"reserved":2`)
	assertResponse(t, erp, "POST /reservations/1/cancel", 200)
	assertResponse(t, erp, "POST /reservations/1/cancel", 304)
	assertResponse(t, erp, "POST /reservations/1/assign", 400)
	assertResponse(t, erp, "GET /products/3", 200, `"reserved":0`)
}

func TestConcurrentPaymentsNeverOverpay(t *testing.T) {
	erp := sampleerp.New()
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { sendRequest(erp, `POST /payments {"invoice":2,"amount":"100"}`) })
	}
	group.Wait()
	assertResponse(t, erp, "GET /invoices/2", 200, `"due":"5.00000000"`)
}

func TestSnapshotReturnsACopy(t *testing.T) {
	erp := sampleerp.New()
	snapshot := erp.Snapshot()
	snapshot.Invoices[1].Lines[0].Quantity = 999
	assertResponse(t, erp, "POST /invoices/1/validate", 200)
	assertResponse(t, erp, "GET /invoices/2", 200, `"quantity":16`)
	if snapshot.Invoices[0].Status != sampleerp.Draft {
		t.Error("a later request changed the copy")
	}
}

func BenchmarkFindByReference(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			erp := sampleerp.New()
			for i := range size {
				id := sendRequest(erp, fmt.Sprintf(`POST /invoices {"customer":1,"reference":"R%d","lines":[{"product":1,"quantity":1}]}`, i)).Body
				assertResponse(b, erp, fmt.Sprintf(`POST /payments {"invoice":%s,"amount":"1","reference":"R%d"}`, id, i), 200)
			}
			for b.Loop() {
				assertResponse(b, erp, fmt.Sprintf("GET /invoices?reference=R%d", size-1), 200)
				assertResponse(b, erp, fmt.Sprintf("GET /payments?reference=R%d", size-1), 200)
			}
		})
	}
}
