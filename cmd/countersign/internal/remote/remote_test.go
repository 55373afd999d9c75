package remote

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestAddressHasOneRepresentation(t *testing.T) {
	for address, expected := range map[string]string{
		"mcp.example.com": "https://mcp.example.com/mcp", "\tHTTPS://MCP.example.com/mcp/ \r\n": "https://mcp.example.com/mcp",
		"127.0.0.1:8080": "http://127.0.0.1:8080/mcp", "http://[::1]:8080/": "http://[::1]:8080/mcp",
		"": "", "ftp://example.com": "", "https://user:secret@example.com": "", "example.com/other": "", "example.com/mcp?key=1": "",
	} {
		if actual, err := parseEndpoint(address); actual != expected || (err == nil) != (expected != "") {
			t.Errorf("%q: got %q, %v", address, actual, err)
		}
	}
}

func TestCallIsSentOnceWhateverStandsInFront(t *testing.T) {
	var answer, requests atomic.Int32
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		if answer.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/mcp")
		w.Header().Set("Content-Type", "text/event-stream")
		w.WriteHeader(int(answer.Load()))
	}))
	defer front.Close()
	client := &Client{endpoint: front.URL + "/mcp", key: "key"}
	for _, c := range []struct {
		answer   int32
		expected Status
	}{{307, Failed}, {401, SignedOut}, {404, Failed}, {429, Later}, {502, MayBeWritten}, {200, MayBeWritten}, {0, MayBeWritten}} {
		answer.Store(c.answer)
		_, err := client.Call(t.Context(), "recordPayment", nil)
		if sent := requests.Swap(0); err == nil || AsFailure(err).Status != c.expected || sent != 1 {
			t.Errorf("HTTP %d: sent %d times, with %#v", c.answer, sent, err)
		}
	}
}

func TestLineThatIsTooLongFailsAlone(t *testing.T) {
	var out strings.Builder
	testenv.RequireNoError(t, (&Client{}).Relay(t.Context(), strings.NewReader(strings.Repeat("x", maxLineBytes+1)+"\n\n[]"), &out, &out))
	if lines := strings.Split(out.String(), "\n"); len(lines) != 3 || !strings.Contains(lines[0], "larger than") || !strings.Contains(lines[1], "a batch") {
		t.Errorf("got %s", out.String())
	}
}
