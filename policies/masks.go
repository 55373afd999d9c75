package policies

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// MaskPlaceholder stands in text for a masked value.
const MaskPlaceholder = "[masked]"

var wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

// selectorName matches the arguments whose values name fields to sort or filter by.
var selectorName = regexp.MustCompile(`(?i)sort|order_?by|^order$|filter|group_?by|field|column|domain|where`)

// Masks are the fields that a caller must not see, as dotted paths in lower case.
type Masks []string

// Covers reports whether a path ends in a masked one.
func (m Masks) Covers(path ...string) bool {
	return slices.ContainsFunc(m, func(mask string) bool { return hasMaskSuffix(path, mask) })
}

// ContainsAll reports whether each of the other masks is among these.
func (m Masks) ContainsAll(other Masks) bool {
	return !slices.ContainsFunc(other, func(mask string) bool { return !slices.Contains(m, mask) })
}

// hasMaskSuffix also takes a key that has dots of its own, as some ERPs name a related record's field.
func hasMaskSuffix(path []string, mask string) bool {
	for _, key := range slices.Backward(path) {
		if len(mask) <= len(key) {
			cut := len(key) - len(mask)
			return strings.EqualFold(key[cut:], mask) && (cut == 0 || key[cut-1] == '.')
		}
		cut := len(mask) - len(key)
		if mask[cut-1] != '.' || !strings.EqualFold(mask[cut:], key) {
			return false
		}
		mask = mask[:cut-1]
	}
	return false
}

// coversPathOrAncestor reports whether a path is masked, or lies below one that is.
func (m Masks) coversPathOrAncestor(path []string) bool {
	if slices.ContainsFunc(path, func(key string) bool { return strings.Contains(key, ".") }) {
		path = strings.Split(strings.Join(path, "."), ".")
	}
	for end := range path {
		if m.Covers(path[:end+1]...) {
			return true
		}
	}
	return false
}

// Apply returns a result without its masked fields, and their names. It leaves the given one as it is.
func (m Masks) Apply(result map[string]any) (masked map[string]any, removed []string) {
	if len(m) == 0 {
		return result, nil
	}
	names := map[string]bool{}
	value, _ := m.removeMaskedFields(result, make([]string, 0, 8), names)
	return value.(map[string]any), slices.Sorted(maps.Keys(names))
}

// removeMaskedFields copies only the objects and arrays that lose something.
func (m Masks) removeMaskedFields(value any, path []string, names map[string]bool) (_ any, changed bool) {
	switch original := value.(type) {
	case map[string]any:
		object := original
		for key, field := range original {
			below := append(path, key) //nolint:gocritic // the path is not kept
			covered, isChanged := m.Covers(below...), false
			if !covered {
				field, isChanged = m.removeMaskedFields(field, below, names)
			}
			if (covered || isChanged) && !changed {
				object, changed = maps.Clone(original), true
			}
			if covered {
				delete(object, key)
				names[key] = true
			} else if isChanged {
				object[key] = field
			}
		}
		return object, changed
	case []any:
		for i, element := range original {
			if element, isChanged := m.removeMaskedFields(element, path, names); isChanged {
				if !changed {
					value, changed = slices.Clone(original), true
				}
				value.([]any)[i] = element
			}
		}
	}
	return value, changed
}

// RedactMessage is Redactor.Scrub for one message.
func (m Masks) RedactMessage(message string, sources ...any) string {
	return m.NewRedactor(sources...).RedactMessage(message)
}

// RedactValue is Redactor.Conceal for one value.
func (m Masks) RedactValue(value any, sources ...any) any {
	return m.NewRedactor(sources...).RedactValue(value)
}

func compareLongestFirst(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }

// IsNamedIn reports whether text has a masked field's name as words, however they are joined: ibanPrefix has iban.
func (m Masks) IsNamedIn(text string) bool {
	words := splitWords(text)
	return slices.ContainsFunc(m, func(mask string) bool {
		name := strings.Join(splitWords(getLastSegment(mask)), "")
		for start := range words {
			rest, matches := name, true
			for i := start; i < len(words) && matches && rest != ""; i++ {
				rest, matches = strings.CutPrefix(rest, words[i])
			}
			if matches && rest == "" && name != "id" {
				return true
			}
		}
		return false
	})
}

func splitWords(text string) []string {
	spaced := strings.ToLower(wordStart.ReplaceAllString(text, "$1 $2"))
	return strings.FieldsFunc(spaced, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func getLastSegment(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// FindMaskedFilterArgument names an argument by which a call searches or sorts on a masked field, and so could guess it. It is empty if none does.
func (m Masks) FindMaskedFilterArgument(tool *adapters.Tool, args map[string]any) (argument string) {
	if len(m) == 0 {
		return ""
	}
	jsonvalue.Walk(args, func(path []string, value any) {
		name := path[len(path)-1]
		isMaskedFilter := slices.ContainsFunc(tool.Searches[path[0]], func(field string) bool { return m.mayCoverField(field) })
		if text, isText := value.(string); tool.Effect == adapters.Read {
			// Fetching a record by its own id searches nothing.
			isMaskedFilter = isMaskedFilter || name != "id" && (m.Covers(path...) || m.mayCoverField(name) || m.IsNamedIn(name)) ||
				isText && slices.ContainsFunc(path, selectorName.MatchString) && m.IsNamedIn(text)
		}
		if isMaskedFilter && value != nil && (argument == "" || path[0] < argument) {
			argument = path[0]
		}
	})
	return argument
}

// mayCoverField judges a field whose place in the record is not known, so a mask's last name is enough.
func (m Masks) mayCoverField(field string) bool {
	return m.coversPathOrAncestor(strings.Split(field, ".")) ||
		slices.ContainsFunc(m, func(mask string) bool { return strings.EqualFold(getLastSegment(mask), getLastSegment(field)) })
}
