package console

import (
	"slices"
	"testing"
)

func TestMarkChangesFlagsRemovedValue(t *testing.T) {
	before := flattenFields(map[string]any{"recipients": []any{"accounts@example.com", "archive@example.com"}})
	now := flattenFields(map[string]any{"recipients": []any{"accounts@example.com"}})
	expected := []field{before[0], {Label: before[1].Label, Value: "nothing", Was: "archive@example.com"}}
	if actual := markChanges(now, before); !slices.Equal(actual, expected) {
		t.Errorf("got %v, want %v", actual, expected)
	}
}
