package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func readFixture(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	testenv.RequireNoError(t, err)
	return string(text)
}

func TestRecordComesBackWithoutItsDetails(t *testing.T) {
	record := Record{
		Time: noon, Kind: Call, CallID: "c", Org: "o", Caller: "k", CallerName: "n", Client: "cl", Tool: "t", Policy: "p", Decision: "allow",
		Outcome: "done", Reason: "r", Earlier: "e", ReplyBytes: new(0), DurationUS: 5, Action: "a", Change: map[string]string{"x": "y"},
		Count: 2, Erased: []Span{{1, 2}}, Details: map[string]any{"args": "private"},
	}
	entry := record.Draft().At(3)
	actual, err := entry.Record()
	testenv.RequireNoError(t, err)
	record.Details = nil
	if !reflect.DeepEqual(actual, record) || bytes.Contains(entry.Body, []byte("private")) {
		t.Errorf("got %+v from %s", actual, entry.Body)
	}
}

// Otherwise an erased amount could be found by trying them all.
func TestEqualDetailsHaveDifferentCommitments(t *testing.T) {
	record := Record{Time: noon, Details: map[string]any{"args": "500", SaltKey: "chosen"}}
	if first, second := record.Draft().At(1), record.Draft().At(1); bytes.Equal(first.Body, second.Body) {
		t.Errorf("both are %s", first.Body)
	}
}

func TestAnyTextMakesOneLineOfJSONThatVerifies(t *testing.T) {
	signer := newSigner(t)
	for _, text := range []string{
		"line\nbreak\r\u2028\u0085", "\xff\x00", `\`, `,"commitment":"`, `","hash":"`, `"kind":"erasure"`, "commitment", "hash", strings.Repeat("long", 50_000),
	} {
		entry := Record{
			Time: noon, Kind: Call, Tool: text, Client: text, Change: map[string]string{"a": text, text: text},
			Details: map[string]any{"args": map[string]any{"a": 1, text: text}, "reply": json.RawMessage("{\n}")},
		}.Draft().At(1)
		lines := export(t, signer, []Entry{entry})
		_, errJSON := jsonvalue.Decode([]byte(lines[0]), 10)
		if _, err := verify(signer, lines); err != nil || errJSON != nil || strings.Count(lines[0], "\n") != 1 {
			t.Errorf("%.40q: %v, %v", text, err, errJSON)
		}
	}
}

// computeRoot is the hash of a tree as RFC 6962 defines it, computed naively.
func computeRoot(entries []Entry) [32]byte {
	if len(entries) == 1 {
		return sha256.Sum256(append([]byte{0}, entries[0].Body...))
	}
	split := 1
	for 2*split < len(entries) {
		split *= 2
	}
	left, right := computeRoot(entries[:split]), computeRoot(entries[split:])
	return sha256.Sum256(append(append([]byte{1}, left[:]...), right[:]...))
}

func TestTreeResumedAtEachSizeHasTheStandardRoot(t *testing.T) {
	signer, entries, tree := newSigner(t), newPayments(70), &Tree{}
	for i, entry := range entries {
		signed, err := signer.Sign(tree)
		testenv.RequireNoError(t, err)
		tree, err = signer.Resume(signed, tree.Frontier())
		testenv.RequireNoError(t, err)
		testenv.RequireNoError(t, tree.Add(entry.Hash))
		if tree.root() != computeRoot(entries[:i+1]) {
			t.Fatalf("the root of %d records is wrong", i+1)
		}
	}
}

func TestDamagedKeyFileIsRejected(t *testing.T) {
	dir := t.TempDir()
	_, err := LoadSigner(dir)
	testenv.RequireNoError(t, err)
	pair, err := os.ReadFile(filepath.Join(dir, "keys", "audit.key"))
	testenv.RequireNoError(t, err)
	private, _, _ := strings.Cut(string(pair), "\n")
	for _, damaged := range []string{private, string(pair[:20]), private + "\n" + newSigner(t).String()} {
		testenv.WriteFile(t, dir, "keys/audit.key", damaged)
		_, err := LoadSigner(dir)
		assertFailure(t, err, "restore it from a backup")
	}
}
