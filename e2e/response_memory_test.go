package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const exportAdapter = `name: export
tools:
  export:
    description: Lists records.
    permission: invoice.read
    effect: read
    input: {properties: {encoding: {type: string}}}
    steps: [{name: list, request: 'GET /export/{encoding}'}]
    result: '{items: [.steps.list[] | {id, number, customer, total, iban, note}]}'
`

// readPeakMemoryMB returns the server's peak resident set size.
func (s *testServer) readPeakMemoryMB() int {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.server.Process.Pid))
	testenv.RequireNoError(s.t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	testenv.RequireNoError(s.t, err)
	return kibibytes * 1024 / 1e6
}

// serveExports answers /export/ENCODING with 10 MB of records, or with one record for the encoding "small".
func (p *faultInjectingProxy) serveExports(t *testing.T) {
	record := `{"id":12345,"number":"INV-012345","customer":"Northwind Traders","total":"1234.50","currency":"EUR","date":"2027-01-04",` +
		`"iban":"DE89370400440532013000","note":"Delivery to the warehouse, second gate"}`
	body := []byte("[" + strings.Repeat(record+",", 10e6/(len(record)+1)) + record + "]")
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(body)
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, writer.Close())
	serve := func(encoding string, data []byte, header http.Header) {
		p.injectFault("GET /export/"+encoding, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			for name := range header {
				w.Header().Set(name, header.Get(name))
			}
			_, _ = w.Write(data)
		})
	}
	serve("identity", body, http.Header{"Content-Length": {strconv.Itoa(len(body))}})
	serve("chunked", body, nil)
	serve("gzip", compressed.Bytes(), http.Header{"Content-Encoding": {"gzip"}})
	serve("small", []byte("["+record+"]"), nil)
}

func TestConcurrentLargeResponsesStayUnder400MB(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); runtime.GOOS != "linux" || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("needs /proc, and a build without the race detector's memory overhead")
	}
	for _, callCount := range []int{16, 64} {
		t.Run(strconv.Itoa(callCount), func(t *testing.T) {
			s := prepareERPFixture(t, setup{config: withMetrics, adapter: exportAdapter, policy: `mask contains "iban"`})
			other := s.newAgent("acme", "clerk", "other")
			s.erp.serveExports(t)
			s.start()
			start := time.Now()
			var calls sync.WaitGroup
			var doneCount atomic.Int32
			for index := range callCount {
				calls.Go(func() {
					actual := s.clerk.call("export", `{"encoding":%q}`, []string{"identity", "chunked", "gzip"}[index%3])
					if actual.outcome() == "done" {
						doneCount.Add(1)
					} else if actual.outcome() != "busy" {
						t.Errorf("expected done or busy, got %.500s", actual.raw)
					}
				})
			}
			waitUntil(t, "large responses are in flight", func() bool { return len(s.erp.listRequests("GET /export/")) >= 13 })
			assertEqual(t, "a small response meanwhile", other.call("export", `{"encoding":"small"}`).outcome(), "done")
			calls.Wait()
			peakMB := s.readPeakMemoryMB()
			t.Logf("%d of %d calls done in %s, peak %d MB", doneCount.Load(), callCount, time.Since(start).Round(time.Millisecond), peakMB)
			if peakMB >= 400 || doneCount.Load() == 0 {
				t.Fatal("expected a peak under 400 MB, and at least one call done")
			}
			s.awaitMetric("countersign_response_memory_bytes 0")
		})
	}
}
