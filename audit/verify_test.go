package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

var noon = time.Date(2030, time.March, 15, 12, 0, 0, 0, time.UTC)

func newSigner(t testing.TB) *Signer {
	signer, err := LoadSigner(t.TempDir())
	testenv.RequireNoError(t, err)
	return signer
}

func newPayments(n int) (entries []Entry) {
	for i := range n {
		record := Record{
			Time: noon, Kind: Call, Org: "acme", Tool: "recordPayment", Outcome: "done",
			Details: map[string]any{"args": map[string]any{"amount": json.Number("500.00"), "note": "Zoë"}},
		}
		entries = append(entries, record.Draft().At(int64(i+1)))
	}
	return entries
}

func sign(t testing.TB, signer *Signer, entries []Entry) string {
	var tree Tree
	for _, entry := range entries {
		testenv.RequireNoError(t, tree.Add(entry.Hash))
	}
	signed, err := signer.Sign(&tree)
	testenv.RequireNoError(t, err)
	return signed
}

// export returns lines with their ends.
func export(t testing.TB, signer *Signer, entries []Entry) (lines []string) {
	for _, entry := range entries {
		lines = append(lines, string(entry.AppendLine(nil)))
	}
	return append(lines, string(EncodeCheckpointLine(sign(t, signer, entries))))
}

func verify(signer *Signer, lines []string, prior ...Checkpoint) (Report, error) {
	return NewVerifier(signer.PublicKey, prior).VerifyExport(strings.NewReader(strings.Join(lines, "")))
}

func assertFailure(t *testing.T, err error, format string, values ...any) {
	t.Helper()
	if expected := fmt.Sprintf(format, values...); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, want %q", err, expected)
	}
}

func TestTamperingFailsAtItsPosition(t *testing.T) {
	signer := newSigner(t)
	const size = 7
	whole := export(t, signer, newPayments(size))
	edit := func(old, text string) func([]string, int) []string {
		return func(lines []string, i int) []string {
			lines[i] = strings.Replace(lines[i], old, text, 1)
			return lines
		}
	}
	for expected, tamper := range map[string]func(lines []string, i int) []string{
		"record %d was edited: it does not match":   edit("done", "lost"),
		"record %d was edited: its arguments":       edit("500.00", "500.0"),
		"record %d was edited: its arguments, fact": edit("}\n", `,"outcome":"refused"}`+"\n"),
		"record %d is missing":                      func(lines []string, i int) []string { return slices.Delete(lines, i, i+1) },
		"record %d is missing or out of order": func(lines []string, i int) []string {
			return slices.Insert(lines, i, whole[(i+1)%size])
		},
		"record %d was edited: its details are gone": func(lines []string, i int) []string {
			bare, _, _ := strings.Cut(lines[i], `,"args"`)
			lines[i] = bare + "}\n"
			return lines
		},
		"record %d is not a whole record": func(lines []string, i int) []string { return append(lines[:i], lines[i][:len(lines[i])-9]) },
		"cut off after record %d":         func(lines []string, i int) []string { return lines[:i+1] },
	} {
		for i := range size {
			_, err := verify(signer, tamper(slices.Clone(whole), i))
			assertFailure(t, err, expected, i+1)
		}
	}
	for i := range size - 1 {
		swapped := slices.Clone(whole)
		swapped[i], swapped[i+1] = swapped[i+1], swapped[i]
		_, err := verify(signer, swapped)
		assertFailure(t, err, "line %d: record %[1]d is missing or out of order", i+1)
	}
}

func TestNoByteOfARecordCanChange(t *testing.T) {
	signer := newSigner(t)
	lines := export(t, signer, newPayments(2))
	for i := range len(lines[1]) - 1 {
		for _, edited := range []string{
			lines[1][:i] + string([]byte{lines[1][i] ^ 1}) + lines[1][i+1:], lines[1][:i] + lines[1][i+1:], lines[1][:i+1] + "0" + lines[1][i+1:],
		} {
			_, err := verify(signer, []string{lines[0], edited, lines[2]})
			assertFailure(t, err, "record 2 ")
		}
	}
}

func TestOnlyTheRightCheckpointEndsALog(t *testing.T) {
	signer, entries := newSigner(t), newPayments(3)
	lines := export(t, signer, entries)
	callOutcome := func(last ...string) []string { return slices.Concat(lines[:3], last) }
	for expected, log := range map[string][]string{
		"not signed with this key":           export(t, newSigner(t), entries),
		"or was edited":                      {lines[0], lines[1], strings.Replace(lines[3], `\n3\n`, `\n2\n`, 1)},
		"record 3 is not covered":            callOutcome(export(t, signer, entries[:2])[2]),
		"do not match the signed checkpoint": {lines[0], export(t, signer, newPayments(2))[1], lines[2], lines[3]},
		"line 5: text follows":               callOutcome(lines[3], lines[0]),
		"line 4: the checkpoint is not":      callOutcome(lines[3][:50]),
		"line 2: the checkpoint is not":      slices.Insert(slices.Clone(lines), 1, `{"checkpoint":""}`+"\n"),
		"cut off after record 0":             nil,
	} {
		_, err := verify(signer, log)
		assertFailure(t, err, "%s", expected)
	}
}

func TestLogMustExtendEarlierCheckpoints(t *testing.T) {
	signer, entries := newSigner(t), newPayments(9)
	var witnessed []byte
	for _, size := range []int{5, 0, 9, 5, 2} {
		witnessed = append(witnessed, EncodeCheckpointLine(sign(t, signer, entries[:size]))...)
	}
	prior, err := ReadCheckpoints(bytes.NewReader(witnessed), signer.PublicKey)
	testenv.RequireNoError(t, err)
	_, err = verify(signer, export(t, signer, entries), prior...)
	testenv.RequireNoError(t, err)

	_, err = verify(signer, export(t, signer, entries[:7]), prior...)
	assertFailure(t, err, "record 8 is missing, of 9")
	entries[3] = newPayments(4)[3]
	_, err = verify(signer, export(t, signer, entries), prior...)
	assertFailure(t, err, "records 1 to 5 were rewritten")

	_, err = ReadCheckpoints(bytes.NewReader(witnessed), newSigner(t).PublicKey)
	assertFailure(t, err, "line 1: the checkpoint was not signed with this key")
	_, err = ReadCheckpoints(strings.NewReader("\n"), signer.PublicKey)
	assertFailure(t, err, "no checkpoint")
}

func TestDetailsMayBeGoneOnlyWhereAnErasureSays(t *testing.T) {
	signer := newSigner(t)
	entries := append(newPayments(8),
		Record{Time: noon, Kind: Erasure, Erased: []Span{{4, 5}, {7, 7}}}.Draft().At(9),
		Record{Time: noon, Kind: Erasure, Erased: []Span{{2, 4}}}.Draft().At(10))
	for _, seq := range []int{2, 3, 4, 5, 7} {
		entries[seq-1].Details = nil
	}
	if report, err := verify(signer, export(t, signer, entries)); err != nil || report != (Report{Records: 10, Erased: 5}) {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, seq := range []int{1, 6, 8, 9} {
		stripped := slices.Clone(entries)
		stripped[seq-1].Details = nil
		_, err := verify(signer, export(t, signer, stripped))
		assertFailure(t, err, "record %d was edited: its details are gone", seq)
	}
}

func TestExportVerifiesAsWindowsSavesIt(t *testing.T) {
	signer := newSigner(t)
	plain := strings.Join(export(t, signer, newPayments(3)), "")
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	testenv.RequireNoError(t, err)
	for name, text := range map[string]string{
		"CRLF": crlf, "a byte-order mark": "\ufeff" + crlf, "UTF-16": utf16, "blank lines": "\n" + plain + "\n\n", "no last line end": strings.TrimSpace(plain),
	} {
		if report, err := verify(signer, []string{text}); err != nil || report.Records != 3 {
			t.Errorf("with %s: %+v, %v", name, report, err)
		}
	}
}

func TestReformattedExportIsToldWhy(t *testing.T) {
	signer := newSigner(t)
	var indented bytes.Buffer
	for _, line := range export(t, signer, newPayments(1)) {
		testenv.RequireNoError(t, json.Indent(&indented, []byte(line), "", "  "))
	}
	_, err := verify(signer, []string{indented.String()})
	assertFailure(t, err, "as `audit export` wrote it")
}

// FuzzVerifyExport checks that nothing verifies but the signed records.
func FuzzVerifyExport(f *testing.F) {
	// A fixed log, since each of the fuzzer's processes must have the same.
	key, err := ParsePublicKey(readFixture(f, "log.key"))
	testenv.RequireNoError(f, err)
	original := readFixture(f, "log.jsonl")
	for _, seed := range []string{original, "\ufeff" + strings.ReplaceAll(original, "\n", "\r\n"), original[:len(original)/2], `{"seq":1,"commitment":"`, ""} {
		f.Add([]byte(seed))
	}
	records := func(export []byte) (lines []string) {
		_ = forEachLine(bytes.NewReader(export), func(line []byte) error {
			lines = append(lines, string(line))
			return nil
		})
		return lines[:len(lines)-1]
	}
	f.Fuzz(func(t *testing.T, export []byte) {
		_, _ = ReadCheckpoints(bytes.NewReader(export), key) // must not panic
		_, err := NewVerifier(key, nil).VerifyExport(bytes.NewReader(export))
		if err == nil && !slices.Equal(records(export), records([]byte(original))) || err != nil && string(export) == original {
			t.Errorf("got %v for %q", err, export)
		}
	})
}
