package jsonvalue_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func measureHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEstimateTreeBytesCoversTheDecodedValue(t *testing.T) {
	for _, element := range []string{`10`, `"ab"`, `[]`, `{"a":0}`, `{"a":{"b":[0]}}`, `{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9}`} {
		text := "[" + strings.Repeat(element+",", 20_000) + "0]"
		before := measureHeap()
		value := decodeDeep(t, text)
		held := measureHeap() - before
		if estimate := jsonvalue.EstimateTreeBytes([]byte(text)) + int64(len(text)); held > estimate {
			t.Errorf("a list of %s holds %d bytes, estimated %d", element, held, estimate)
		}
		runtime.KeepAlive(value)
	}
}

func decodeDeep(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonvalue.Decode([]byte(text), 10)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEstimateTreeBytesIgnoresTheContentOfStrings(t *testing.T) {
	actual, expected := jsonvalue.EstimateTreeBytes([]byte(`["{,\"[,\\",{}]`)), jsonvalue.EstimateTreeBytes([]byte(`["",{}]`))
	if actual != expected {
		t.Errorf("got %d, expected %d", actual, expected)
	}
}
