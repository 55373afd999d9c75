package audit

import (
	"encoding/csv"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func printEntries(t *testing.T, format string, entries ...Entry) string {
	var out strings.Builder
	printer, err := NewPrinter(&out, format)
	testenv.RequireNoError(t, err)
	for _, entry := range entries {
		testenv.RequireNoError(t, printer.Print(entry))
	}
	testenv.RequireNoError(t, printer.Flush())
	return out.String()
}

func csvCell(t *testing.T, entry Entry, column string) string {
	rows, err := csv.NewReader(strings.NewReader(printEntries(t, "csv", entry))).ReadAll()
	testenv.RequireNoError(t, err)
	if len(rows) != 2 {
		t.Fatalf("one record made the rows %q", rows)
	}
	return rows[1][slices.Index(rows[0], column)]
}

func TestTextInACSVCellStaysText(t *testing.T) {
	for text, guarded := range map[string]bool{
		"=1+1": true, "+1": true, "-1": true, "@SUM(A1)": true, "\t=1": true, "\r=1": true, "  =1": true, "＝1": true, "\x00=1": true, "\ufeff=1": true,
		"plain": false, `a,"=1"`: false, "a\n=1": false, "Zoë": false,
	} {
		expected := text
		if guarded {
			expected = "'" + text
		}
		entry := Record{Time: noon, Kind: Call, CallerName: text, Client: text, Tool: text}.Draft().At(1)
		for _, column := range []string{"caller_name", "client", "tool"} {
			if actual := csvCell(t, entry, column); actual != expected {
				t.Errorf("%s is %q, want %q", column, actual, expected)
			}
		}
	}
}

func TestCSVKeepsDigitsAndSurvivesErasure(t *testing.T) {
	entry := Record{Time: noon, Details: map[string]any{"args": map[string]any{"amount": json.Number("12345678901234567.80")}}}.Draft().At(1)
	if actual := csvCell(t, entry, "args"); actual != `{"amount":12345678901234567.80}` {
		t.Errorf("args is %s", actual)
	}
	entry.Details = nil
	if csvCell(t, entry, "args") != "" {
		t.Error("erased args are shown")
	}
}

func TestTableShowsOneRowForEachRecordAndNoControlCharacter(t *testing.T) {
	entries := newPayments(2500)
	entries[0] = Record{Time: noon, Kind: Call, Tool: "a\nb\tc\x1b[2J\u202e", Outcome: "refused", Reason: "denied"}.Draft().At(1)
	table := printEntries(t, "table", entries...)
	if strings.Count(table, "\n") != 2501 || strings.ContainsAny(table, "\t\x1b\u202e") || !strings.Contains(table, "denied") {
		t.Errorf("the table starts %.300q", table)
	}
}
