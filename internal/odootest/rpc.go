package odootest

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const apiPath = "/json/2/"

// Values are a record's fields, or a method's named arguments.
type Values = map[string]any

// Call runs MODEL/METHOD as Odoo's administrator with company as the current one, and decodes its result into result
// unless that is nil. The records of both companies are visible. It shares no code with the adapter, so that tests
// can check one against the other.
func (s *Server) Call(t testing.TB, company Company, result any, method string, arguments Values) {
	t.Helper()
	request := Values{"context": Values{"allowed_company_ids": []int{company.ID, s.North.ID, s.South.ID}}}
	maps.Copy(request, arguments)
	body, err := json.Marshal(request)
	testenv.RequireNoError(t, err)
	post, err := http.NewRequest(http.MethodPost, s.URL+apiPath+method, bytes.NewReader(body))
	testenv.RequireNoError(t, err)
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Authorization", "bearer "+s.Admin.APIKey)
	response, err := http.DefaultClient.Do(post)
	testenv.RequireNoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.RequireNoError(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %.600s", method, response.Status, text)
	}
	if result != nil {
		testenv.RequireNoError(t, json.Unmarshal(text, result))
	}
}

// CreateRecord creates a record of model in company, and returns its id.
func (s *Server) CreateRecord(t testing.TB, company Company, model string, values Values) int {
	t.Helper()
	var ids [1]int
	s.Call(t, company, &ids, model+"/create", Values{"vals_list": []Values{values}})
	return ids[0]
}

// FindRecord returns the id of the one record of model that matches domain.
func (s *Server) FindRecord(t testing.TB, model string, domain ...[]any) int {
	t.Helper()
	var ids []int
	s.Call(t, s.North, &ids, model+"/search", Values{"domain": domain})
	if len(ids) != 1 {
		t.Fatalf("%d records of %s match %v, expected 1", len(ids), model, domain)
	}
	return ids[0]
}

// UpdateRecord writes values to one record of model.
func (s *Server) UpdateRecord(t testing.TB, model string, id int, values Values) {
	t.Helper()
	s.Call(t, s.North, nil, model+"/write", Values{"ids": []int{id}, "vals": values})
}

// ReadField returns the values of field in the records of model that match domain, in the order of their ids, as a JSON
// array. A many-to-one field yields its id.
func (s *Server) ReadField(t testing.TB, model, field string, domain ...[]any) string {
	t.Helper()
	var records []map[string]json.RawMessage
	s.Call(t, s.North, &records, model+"/search_read", Values{"domain": append([][]any{}, domain...), "fields": []string{field}, "order": "id", "load": nil})
	values := []json.RawMessage{}
	for _, record := range records {
		values = append(values, record[field])
	}
	text, err := json.Marshal(values)
	testenv.RequireNoError(t, err)
	return string(text)
}

// Where returns the domain clause that field equals value.
func Where(field string, value any) []any { return []any{field, "=", value} }
