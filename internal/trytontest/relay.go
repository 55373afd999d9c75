package trytontest

import (
	"encoding/json"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testservers"
)

// StartRelay starts a relay to the server, which stops with the test. Its methods are those of JSON-RPC.
func (s *Server) StartRelay(t testing.TB) *testservers.Relay {
	t.Helper()
	return testservers.StartRelay(t, s.URL, func(_ string, body []byte) (string, error) {
		var call struct{ Method string }
		err := json.Unmarshal(body, &call)
		return call.Method, err
	})
}
