package main

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestReportGivesMediansAndTheHighestPeak(t *testing.T) {
	var out strings.Builder
	testenv.RequireNoError(t, report(&out, options{}, []result{{
		work:        "read",
		toolbox:     []sample{{Rate: 3000}, {Rate: 5000}},
		countersign: []sample{{9000, 100, 900, 60}, {1000, 900, 700, 90}, {3000, 300, 100, 70}},
	}}))
	const expected = "read Countersign 3000 0.75 300 0.70 90"
	if actual := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(actual, expected) {
		t.Errorf("got %s, want it to end with %s", actual, expected)
	}
}
