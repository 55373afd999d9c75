package policies

import (
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// These lengths, in folded bytes, keep a short or common value from being redacted where it occurs by coincidence.
const (
	// minDistinctBytes is the shortest value that is redacted in data. In a message, a value of any length is.
	minDistinctBytes = 5
	// minCodeBytes is the shortest value with a digit that is redacted inside a word, and the shortest number that is redacted outside prose.
	minCodeBytes = 8
	// minPhraseBytes is the shortest value without a digit that is redacted inside a word.
	minPhraseBytes = 12
	// minMessageSubstringBytes is the shortest value that is redacted inside a word of a message.
	minMessageSubstringBytes = 6
)

// maxEscapedBytes is the longest value that is also searched for as a URL would spell it.
const maxEscapedBytes = 1024

var idKey = regexp.MustCompile(`^(?i:id)$|[_.](?i:id)$|\p{Ll}I[dD]$`)

// isIdentityKey reports whether a field named key identifies its record.
func isIdentityKey(key string) bool { return key == "name" || idKey.MatchString(key) }

// origin says how a mask covers a value. A lower origin is redacted in more fields.
type origin int

const (
	originField    origin = iota // the mask names the value's own field
	originNested                 // the mask names an object around it, which may repeat its parent's name
	originNestedID               // likewise, and the value is an id, which may refer to a visible record
)

// WithheldTexts is a source whose texts are redacted whatever the masks are. See FindFreeText.
type WithheldTexts []string

// Redactor removes the values that some sources hold under masked fields from other data, wherever they recur and
// whatever their case, spacing and punctuation. It is not safe for concurrent use.
type Redactor struct {
	masks   Masks
	formats map[string]bool
	index   valueIndex[origin]
	folded  foldedText // scratch space
}

// NewRedactor indexes the values that sources hold under masked fields. Each source is a JSON value or WithheldTexts.
func (m Masks) NewRedactor(sources ...any) *Redactor {
	r := &Redactor{masks: m}
	for _, source := range sources {
		if texts, isWithheld := source.(WithheldTexts); isWithheld {
			for _, text := range texts {
				r.addValue(text, originField)
			}
		} else if len(m) > 0 {
			r.collectValues(source, make([]string, 0, 8), false)
		}
	}
	return r
}

func (r *Redactor) collectValues(value any, path []string, isMasked bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			below := append(path, key) //nolint:gocritic // the path is not kept
			r.collectValues(field, below, isMasked || r.masks.Covers(below...) || strings.Contains(key, ".") && r.masks.coversPathOrAncestor(below))
		}
	case []any:
		for _, element := range value {
			r.collectValues(element, path, isMasked)
		}
	default:
		switch {
		case !isMasked:
		case r.masks.Covers(path...):
			r.addValue(value, originField)
		case idKey.MatchString(path[len(path)-1]):
			r.addValue(value, originNestedID)
		default:
			r.addValue(value, originNested)
		}
	}
}

func (r *Redactor) addValue(value any, from origin) {
	if r.formats == nil {
		r.formats = map[string]bool{}
	}
	all := listValueFormats(value)
	if text, isText := value.(string); isText && len(text) <= maxEscapedBytes {
		all = append(all, url.QueryEscape(text), url.PathEscape(text))
	}
	for _, representation := range sortUnique(all) {
		r.formats[representation] = true
		for _, key := range splitIntoKeys(foldText(representation)) {
			if known, exists := r.index.entries[key]; !exists || from < known {
				r.index.put(key, from)
			}
		}
	}
}

// redact replaces each occurrence of an indexed value of at least minBytes that accept allows. accept may read r.folded.
func (r *Redactor) redact(text string, minBytes int, accept func(start, end int, from origin) bool) string {
	if r.index.entries == nil {
		return text
	}
	var spans []span
	r.folded.reset(text)
	r.index.scan(r.folded.bytes, minBytes, func(start, end int, from origin) {
		if !accept(start, end, from) {
			return
		}
		// The chunks of a long value adjoin each other.
		if last := len(spans) - 1; last >= 0 && (start < spans[last].end || start == spans[last].end && end-start == maxKeyBytes) {
			spans[last].end = max(spans[last].end, end)
		} else {
			spans = append(spans, span{start, end})
		}
	})
	if spans == nil {
		return text
	}
	return replaceSpans(text, spans)
}

// RedactMessage redacts a message, which may quote a value of any length.
func (r *Redactor) RedactMessage(message string) string {
	return r.redact(message, 1, func(start, end int, _ origin) bool {
		return end-start >= minMessageSubstringBytes || r.folded.isWordBoundary(start) && r.folded.isWordBoundary(end)
	})
}

// redactField redacts the text of a field named key. It leaves values that are likely to recur by coincidence.
func (r *Redactor) redactField(key, text string) string {
	var isProse *bool // computed for the first short number
	return r.redact(text, minDistinctBytes, func(start, end int, from origin) bool {
		folded, length, digitCount := &r.folded, end-start, 0
		for _, b := range folded.bytes[start:end] {
			if isDigit(b) {
				digitCount++
			}
		}
		switch {
		case from == originNestedID, from == originNested && length == len(folded.bytes) && isIdentityKey(key):
			return false
		case length == maxKeyBytes:
			return true
		case digitCount == length:
			if length < minCodeBytes && isProse == nil {
				isProse = new(strings.ContainsFunc(text, unicode.IsSpace) && strings.ContainsFunc(text, unicode.IsLetter))
			}
			return (length >= minCodeBytes || *isProse) && folded.isNumberBoundary(start) && folded.isNumberBoundary(end)
		default:
			return length >= minPhraseBytes || length >= minCodeBytes && digitCount > 0 || folded.isWordBoundary(start) && folded.isWordBoundary(end)
		}
	})
}

// RedactText redacts a text that is data, such as a name. Unlike Scrub, it leaves short values.
func (r *Redactor) RedactText(text string) string { return r.redactField("", text) }

// isMaskedKey reports whether an object's key holds a masked value, as in a map by account number.
func (r *Redactor) isMaskedKey(key string) bool {
	return strings.ContainsAny(key, "0123456789@ ") && r.RedactText(key) != key
}

// RedactValue copies value for a page. A masked field, and a field that equals a masked value, become Hidden; other texts are redacted.
func (r *Redactor) RedactValue(value any) any { return r.redactValue(value, nil) }

func (r *Redactor) redactValue(value any, path []string) any {
	if r.masks.Covers(path...) {
		return MaskPlaceholder
	}
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			shownKey := key
			if r.isMaskedKey(key) {
				shownKey = r.RedactText(key)
			}
			object[shownKey] = r.redactValue(field, append(path, key))
		}
		return object
	case []any:
		array := make([]any, len(value))
		for i, element := range value {
			array[i] = r.redactValue(element, path)
		}
		return array
	}
	if r.formats == nil {
		return value
	}
	if slices.ContainsFunc(listValueFormats(value), func(representation string) bool { return r.formats[representation] }) {
		return MaskPlaceholder
	}
	if text, isText := value.(string); isText {
		return r.RedactText(text)
	}
	if number, isNumber := value.(json.Number); isNumber && r.RedactText(string(number)) != string(number) {
		return MaskPlaceholder
	}
	return value
}

// RedactResult returns result without its masked fields, and with every value that result or sources hold under a
// masked field redacted in its other fields. removed names the fields that were removed. result is not modified.
//
// conforms reports whether a result satisfies its tool's output schema. If Hidden would violate the schema,
// the redacted fields are removed instead, which every output schema allows.
func (m Masks) RedactResult(result map[string]any, conforms func(map[string]any) bool, sources ...any) (redacted map[string]any, removed []string) {
	if len(m) == 0 {
		return result, nil
	}
	masked, removed := m.Apply(result)
	r := m.NewRedactor(append([]any{result}, sources...)...)
	if r.index.entries == nil {
		return masked, removed
	}
	editor := resultEditor{editText: r.redactField, dropsKey: r.isMaskedKey, removed: map[string]bool{}}
	edited, changed := editor.edit("", masked)
	if changed && !conforms(edited.(map[string]any)) {
		editor.removesEditedText = true
		edited, _ = editor.edit("", masked)
	}
	return edited.(map[string]any), sortUnique(slices.AppendSeq(removed, maps.Keys(editor.removed)))
}

// RemoveUncheckedText returns result without the texts that could embed a masked value, and the names of their fields.
// It is for a stored result whose sources are gone. Identifiers and short values stay. result is not modified.
func RemoveUncheckedText(result map[string]any) (visible map[string]any, removed []string) {
	editor := resultEditor{removesEditedText: true, removed: map[string]bool{}, dropsKey: func(string) bool { return false }}
	editor.editText = func(key, text string) string {
		if strings.ContainsFunc(text, unicode.IsSpace) || strings.Contains(text, "@") || len(foldText(text)) >= minPhraseBytes {
			if !idKey.MatchString(key) {
				return MaskPlaceholder
			}
		}
		return text
	}
	edited, _ := editor.edit("", result)
	return edited.(map[string]any), slices.Sorted(maps.Keys(editor.removed))
}

// resultEditor rewrites the scalars of a result, and copies only the objects and arrays that change.
type resultEditor struct {
	editText          func(key, text string) string
	dropsKey          func(key string) bool
	removesEditedText bool
	removed           map[string]bool // the names of the fields that were removed
}

// edit returns the edited value of the field named key. A changed value of nil means that the field must be removed.
func (e *resultEditor) edit(key string, value any) (edited any, changed bool) {
	switch original := jsonvalue.Scalar(value).(type) {
	case map[string]any:
		return e.editObject(original)
	case []any:
		array := original
		for i, element := range original {
			if element, elementChanged := e.edit(key, element); elementChanged {
				if !changed {
					array, changed = slices.Clone(original), true
				}
				array[i] = element
			}
		}
		return array, changed
	case json.Number:
		if e.editText(key, string(original)) != string(original) {
			return nil, true
		}
	case string:
		text := e.editText(key, original)
		if text == original {
			break
		}
		// A text without letters is an amount or a date, which a client parses whatever the schema says.
		if e.removesEditedText || !strings.ContainsFunc(original, unicode.IsLetter) {
			return nil, true
		}
		return text, true
	}
	return value, false
}

func (e *resultEditor) editObject(original map[string]any) (object map[string]any, changed bool) {
	object = original
	for key, field := range original {
		field, fieldChanged := e.edit(key, field)
		isDropped := e.dropsKey(key)
		if !fieldChanged && !isDropped {
			continue
		}
		if !changed {
			object, changed = maps.Clone(original), true
		}
		switch {
		case isDropped:
			delete(object, key)
		case field == nil:
			delete(object, key)
			e.removed[key] = true
		default:
			object[key] = field
		}
	}
	return object, changed
}
