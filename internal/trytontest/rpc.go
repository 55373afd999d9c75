package trytontest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

// Values are a record's fields, or a context.
type Values = map[string]any

// Call runs a method as Tryton's administrator, in a company, and decodes its result into result unless that
// is nil. It shares no code with the adapter, so that tests can check one against the other.
func (s *Server) Call(t testing.TB, company Company, result any, method string, params ...any) {
	t.Helper()
	s.post(t, result, method, append(params, Values{"company": company.ID}))
}

func (s *Server) signIn(t testing.TB) {
	t.Helper()
	var session [2]any
	s.post(t, &session, "common.db.login", []any{"admin", Values{"password": Password}})
	s.authorization = "Session " + base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "admin:%v:%v", session[0], session[1]))
}

func (s *Server) post(t testing.TB, result any, method string, params []any) {
	t.Helper()
	body, err := json.Marshal(Values{"id": 1, "method": method, "params": params})
	testenv.RequireNoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/"+Database+"/", bytes.NewReader(body))
	testenv.RequireNoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	if s.authorization != "" {
		request.Header.Set("Authorization", s.authorization)
	}
	response, err := http.DefaultClient.Do(request)
	testenv.RequireNoError(t, err)
	defer response.Body.Close()

	var reply struct{ Result, Error json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != nil {
		t.Fatalf("%s: %s, error %s, %v", method, response.Status, reply.Error, err)
	}
	if result != nil {
		testenv.RequireNoError(t, json.Unmarshal(reply.Result, result))
	}
}
