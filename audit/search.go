package audit

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/internal/source"
)

// Filter selects records. An empty field matches all.
type Filter struct {
	Org, Tool, CallID, Kind string
	Caller                  string // an id or a name
	Outcome                 string // an outcome or a refusal's reason
	Since, Until            time.Time
	InnerCalls              bool // CallID also matches the calls of that script
}

// Check refuses a word that no record can have, since finding nothing would pass for an answer.
func (f Filter) Check() error {
	if f.Kind != "" && !slices.Contains(Kinds(), f.Kind) {
		return fmt.Errorf("there is no kind of record %q; %s", f.Kind, source.SuggestName(f.Kind, Kinds()))
	}
	if existing := slices.Concat(Outcomes(), Reasons()); f.Outcome != "" && !slices.Contains(existing, f.Outcome) {
		return fmt.Errorf("there is no outcome or reason %q; %s", f.Outcome, source.SuggestName(f.Outcome, existing))
	}
	return nil
}

// Printer writes entries for people or programs.
type Printer struct {
	Print func(Entry) error
	Flush func() error
}

// NewPrinter prints as a table, as JSON Lines or as CSV.
func NewPrinter(out io.Writer, format string) (Printer, error) {
	switch strings.ToLower(format) {
	case "table":
		return newTablePrinter(out), nil
	case "csv":
		return newCSVPrinter(out), nil
	case "json":
		return Printer{
			Print: func(entry Entry) error { _, err := out.Write(entry.AppendLine(nil)); return err },
			Flush: func() error { return nil },
		}, nil
	default:
		return Printer{}, fmt.Errorf("unknown format %q; use table, json or csv", format)
	}
}

func newTablePrinter(out io.Writer) Printer {
	const rowsInMemory = 1000
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SEQ\tTIME\tKIND\tORG\tCALLER\tWHAT\tOUTCOME\tCALL")
	rows := 0
	return Printer{Flush: table.Flush, Print: func(entry Entry) error {
		record, err := entry.Record()
		if err != nil {
			return err
		}
		cells := []string{
			strconv.FormatInt(entry.Seq, 10), record.Time.Format(time.RFC3339), string(record.Kind), record.Org,
			cmp.Or(record.CallerName, record.Caller), strings.TrimSpace(cmp.Or(record.Tool, record.Action) + " " + record.summary()),
			cmp.Or(record.Reason, record.Outcome), record.CallID,
		}
		for i, cell := range cells {
			cells[i] = strings.Map(printable, cmp.Or(cell, "-"))
		}
		_, err = fmt.Fprintln(table, strings.Join(cells, "\t"))
		rows++
		if rows%rowsInMemory == 0 {
			return table.Flush()
		}
		return err
	}}
}

// Printable makes each cell safe to print on one line of a terminal.
func Printable(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = strings.Map(printable, cell)
	}
	return cells
}

// printable keeps a caller's text from steering the terminal.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

func (r Record) summary() string {
	var parts []string
	if r.Count > 0 {
		parts = append(parts, "count="+strconv.Itoa(r.Count))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Change)) {
		parts = append(parts, name+"="+r.Change[name])
	}
	return strings.Join(parts, " ")
}

func newCSVPrinter(out io.Writer) Printer {
	table := csv.NewWriter(out)
	_ = table.Write(strings.Fields(`seq time kind org caller caller_name client tool decision outcome reason call_id
		policy_revision reply_bytes action change args facts`)) // Flush reports any error
	return Printer{
		Flush: func() error { table.Flush(); return table.Error() },
		Print: func(entry Entry) error {
			record, err := entry.Record()
			var details struct {
				Args  jsontext.Value `json:"args"`
				Facts jsontext.Value `json:"facts"`
			}
			if err == nil && entry.Details != nil {
				err = json.Unmarshal(entry.Details, &details)
			}
			if err != nil {
				return err
			}
			size := ""
			if record.ReplyBytes != nil {
				size = strconv.Itoa(*record.ReplyBytes)
			}
			cells := []string{
				strconv.FormatInt(entry.Seq, 10), record.Time.Format(time.RFC3339Nano), string(record.Kind), record.Org, record.Caller,
				record.CallerName, record.Client, record.Tool, record.Decision, record.Outcome, record.Reason, record.CallID,
				record.Policy, size, record.Action, record.summary(), string(details.Args), string(details.Facts),
			}
			for i, cell := range cells {
				cells[i] = escapeFormula(cell)
			}
			return table.Write(cells)
		},
	}
}

// WriteCSV writes rows whose cells stay text in a spreadsheet.
func WriteCSV(out io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = escapeFormula(cell)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// escapeFormula keeps a spreadsheet from running a cell as a formula.
func escapeFormula(cell string) string {
	start := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	if start != cell || strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}
