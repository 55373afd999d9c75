package transport

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestLargeRequestsShareMemoryAndDoNotBlockSmallOnes(t *testing.T) {
	limits := NewCapacity(config.Capacity{Requests: 10, MemoryMB: 1})
	readRequest := func(body string) (*reservation, error) {
		reserved := limits.reserve("a")
		_, err := reserved.readBody(strings.NewReader(body))
		return reserved, err
	}
	largest, err := readRequest(strings.Repeat("{},", maxRequestBytes/3))
	testenv.RequireNoError(t, err)
	for name, body := range map[string]string{"long": strings.Repeat("a", 20<<10), "short but dense": strings.Repeat("{},", 1000)} {
		if _, err := readRequest(body); !errors.Is(err, errOverCapacity) {
			t.Errorf("a %s request beside the largest: %v", name, err)
		}
	}
	_, err = readRequest(`{"id":1}`)
	testenv.RequireNoError(t, err)
	largest.release()
	_, err = readRequest(strings.Repeat("a", 20<<10))
	testenv.RequireNoError(t, err)
}

func TestReservationsReleaseAllThatTheyTake(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := NewCapacity(config.Capacity{Requests: 4, MemoryMB: 1})
		var reservations []*reservation
		for _, size := range rapid.SliceOf(rapid.IntRange(0, 3*smallRequestBytes)).Draw(t, "sizes") {
			sent := strings.Repeat(rapid.SampledFrom([]string{"a", ",", "{"}).Draw(t, "text"), size)
			source, cutOff := io.Reader(strings.NewReader(sent)), rapid.Bool().Draw(t, "cut off")
			if cutOff {
				source = io.MultiReader(source, iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			reserved := limits.reserve("a")
			reservations = append(reservations, reserved)
			body, err := reserved.readBody(source)
			if err == nil && (cutOff || string(body) != sent) || limits.Requests.Used() > limits.Requests.Limit() {
				t.Fatalf("read %d of %d bytes, with %d in flight", len(body), size, limits.Requests.Used())
			}
			if rapid.Bool().Draw(t, "ends") {
				reserved.release()
			}
		}
		for _, reserved := range reservations {
			reserved.release()
		}
		if limits.Requests.Used() != 0 || limits.RequestMemory.Used() != 0 {
			t.Fatalf("%d requests and %d bytes are left", limits.Requests.Used(), limits.RequestMemory.Used())
		}
	})
}

func TestMemoryEstimateCoversTheParsedRequest(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, element := range []string{`0`, `"ab"`, `[]`, `{}`, `{"a":0}`, `{"a":{"b":[0]}}`, `{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9}`} {
		body := []byte("[" + strings.Repeat(element+",", 20_000) + "0]")
		before := heap()
		value, err := jsonvalue.Decode(body, maxRequestDepth)
		testenv.RequireNoError(t, err)
		if held := heap() - before; held > estimateMemoryBytes(body) {
			t.Errorf("a list of %s holds %d bytes, and weighs %d", element, held, estimateMemoryBytes(body))
		}
		runtime.KeepAlive(value)
	}
}
