package testenv

import (
	"encoding/json"
	"strings"
	"testing"
)

// CheckJSONRoundTrip fails the test unless golden, decoded into a T and encoded again, yields the same bytes.
// Line breaks in golden are ignored. It fails when a field of T is renamed, removed, reordered, or added without omitzero.
func CheckJSONRoundTrip[T any](t testing.TB, golden string) {
	t.Helper()
	expected := strings.ReplaceAll(golden, "\n", "")
	decoder := json.NewDecoder(strings.NewReader(expected))
	decoder.UseNumber()
	var value T
	RequireNoError(t, decoder.Decode(&value))
	actual, err := json.Marshal(value)
	RequireNoError(t, err)
	if string(actual) != expected {
		t.Errorf("the stored format of %T changed:\nexpected %s\nactual   %s", value, expected, actual)
	}
}
