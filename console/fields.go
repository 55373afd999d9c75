package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// field is one value of a record, in a reader's words.
type field struct {
	Label, Value string
	Was          string // if it has changed
}

// flattenFields lists every value of a record, and leaves none out: an approver must see all that is sent.
func flattenFields(record any) []field { return appendFields(nil, "", record) }

func appendFields(fields []field, label string, value any) []field {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			title := adapters.FormatTitle(strings.ReplaceAll(key, "_", " "))
			if label != "" {
				title = label + " · " + title
			}
			fields = appendFields(fields, title, value[key])
		}
		return fields
	case []any:
		if len(value) == 0 {
			return append(fields, field{Label: escapeInvisible(label), Value: "none"})
		}
		for i, element := range value {
			fields = appendFields(fields, fmt.Sprintf("%s %d", label, i+1), element)
		}
		return fields
	case json.Number:
		return append(fields, field{Label: escapeInvisible(label), Value: groupThousands(string(value))})
	default:
		return append(fields, field{Label: escapeInvisible(label), Value: escapeInvisible(jsonvalue.Text(value))})
	}
}

// groupThousands puts commas between the thousands of a decimal, and keeps every digit.
func groupThousands(number string) string {
	takeSorted, end := strings.IndexFunc(number, unicode.IsDigit), strings.IndexByte(number+".", '.')
	for end -= 3; end > takeSorted; end -= 3 {
		number = number[:end] + "," + number[end:]
	}
	return number
}

// escapeInvisible spells out the characters that would hide or reorder text.
func escapeInvisible(text string) string {
	var display strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) || r == '\n' || r == '\t' {
			display.WriteRune(r)
		} else if r != '\r' {
			fmt.Fprintf(&display, "‹%U›", r)
		}
	}
	return display.String()
}
