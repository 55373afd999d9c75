package policies

import (
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// FieldProvenance says under which names the ERP holds some values, since facts and requests may give them other names than a mask uses.
// It is shaped like a record: each dotted path has its values.
type FieldProvenance map[string]any

// FindFieldProvenance finds the fields of seen, all that the ERP said, whose values shown repeats: as a whole field, or inside a longer text.
func FindFieldProvenance(visible any, seen []any) FieldProvenance {
	visibleFormats, trace := map[string]bool{}, FieldProvenance{}
	var longTexts []string
	jsonvalue.Walk([]any{visible}, func(_ []string, value any) {
		for _, representation := range listValueFormats(value) {
			visibleFormats[representation] = true
		}
		if text, isText := value.(string); isText && isLongText(text) {
			longTexts = append(longTexts, text)
		}
	})
	embedded := findEmbeddedValues(longTexts, seen)
	traced := map[[2]string]bool{}
	jsonvalue.Walk(seen, func(path []string, value any) {
		if !slices.ContainsFunc(listValueFormats(value), func(representation string) bool { return visibleFormats[representation] || embedded[representation] }) {
			return
		}
		key, text := strings.Join(path, "."), jsonvalue.Text(value)
		if !traced[[2]string{key, text}] {
			traced[[2]string{key, text}] = true
			values, _ := trace[key].([]any)
			trace[key] = append(values, text)
		}
	})
	return trace
}

func isLongText(text string) bool { return len(text) >= minPhraseBytes || strings.Contains(text, " ") }

// HasLongText reports whether fields have a text, other than an id, that is long enough to embed another value.
func HasLongText(fields map[string]any) (found bool) {
	jsonvalue.Walk(fields, func(path []string, value any) {
		text, _ := value.(string)
		found = found || isLongText(text) && !idKey.MatchString(path[len(path)-1])
	})
	return found
}

// findEmbeddedValues returns the spellings of the values in seen that occur in one of texts, whatever their case and spacing.
func findEmbeddedValues(texts []string, seen []any) map[string]bool {
	if texts == nil {
		return nil
	}
	var index valueIndex[map[string]bool]
	jsonvalue.Walk(seen, func(_ []string, value any) {
		for _, representation := range listValueFormats(value) {
			if len(representation) < minDistinctBytes {
				continue
			}
			for _, key := range splitIntoKeys(foldText(representation)) {
				if index.entries[key] == nil {
					index.put(key, map[string]bool{})
				}
				index.entries[key][representation] = true
			}
		}
	})
	embedded := map[string]bool{}
	var folded foldedText
	for _, text := range texts {
		folded.reset(text)
		index.scan(folded.bytes, minDistinctBytes, func(_, _ int, found map[string]bool) {
			maps.Copy(embedded, found)
			clear(found) // a key that recurs costs no second copy
		})
	}
	return embedded
}

// TraceMaskedFields returns the values that seen holds under masked fields, as a source for a later Redactor.
func (m Masks) TraceMaskedFields(seen []any) FieldProvenance {
	if len(m) == 0 {
		return nil
	}
	trace := FieldProvenance{}
	jsonvalue.Walk(seen, func(path []string, value any) {
		if m.coversPathOrAncestor(path) && listValueFormats(value) != nil {
			key := strings.Join(path, ".")
			values, _ := trace[key].([]any)
			trace[key] = append(values, value)
		}
	})
	return trace
}

// Add records a diagnostic for file and line, ignoring duplicates.
func (t FieldProvenance) Add(other FieldProvenance) {
	for path, more := range other {
		values, _ := t[path].([]any)
		added, _ := more.([]any)
		for _, value := range added {
			if !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		t[path] = values
	}
}
