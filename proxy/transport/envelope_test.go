package transport

import (
	"encoding/json"
	"testing"
)

// Whatever the edge accepts, a lenient parser behind it must read as the same method and tool.
func FuzzEnvelopeHasOneReading(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":[1.10]}}}`,
		`{"jsonrpc":"2.0","id":"1","method":"tools/call","params":{"name":"a","NAME":"b"}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/list","paramſ":{"name":"b"}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		request, invalid := parseEnvelope(body)
		var lenient struct {
			Method string
			Params struct{ Name string }
		}
		if invalid != nil || json.Unmarshal(body, &lenient) != nil {
			return
		}
		if lenient.Method != request.method || lenient.Params.Name != request.getName() {
			t.Fatalf("%s reads as %+v and as %+v", body, request, lenient)
		}
	})
}
