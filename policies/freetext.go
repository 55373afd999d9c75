package policies

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// Without returns the masks of m that are not among other.
func (m Masks) Without(other Masks) Masks {
	return slices.DeleteFunc(slices.Clone(m), func(mask string) bool { return slices.Contains(other, mask) })
}

// CollectAllMasks returns the masks that hold for the subject on any tool of its organisation.
func (s *Subject) CollectAllMasks() (Masks, error) {
	return s.CollectMasks(slices.Collect(maps.Values(s.policy.Tools(s.orgID))))
}

// AuthorMasks returns the masks that hold for the subject on every ERP tool that it may call. Text that the subject
// writes cannot quote a value that it read under one of them. The result is empty if the policy fails.
func (s *Subject) AuthorMasks() Masks { return s.authorMasks() }

func (s *Subject) computeAuthorMasks() (common Masks) {
	isFirst := true
	var ofForbiddenTools Masks
	for _, tool := range s.policy.Tools(s.orgID) {
		if tool.IsBuiltIn() {
			continue
		}
		gate, err := s.EvaluateTool(tool)
		switch {
		case err != nil:
			return nil
		case gate.Forbidden != nil:
			ofForbiddenTools = append(ofForbiddenTools, gate.Masks...)
		case len(gate.Masks) == 0:
			return nil
		case isFirst:
			common, isFirst = gate.Masks, false
		default:
			common = common.Without(common.Without(gate.Masks))
		}
	}
	if isFirst { // the subject may call no tool, and so reads nothing
		return sortUnique(ofForbiddenTools)
	}
	return common
}

// FindFreeText returns the texts among a call's valid arguments that could embed any value: those that tool's schema
// does not constrain, that are no id, and that no fact confirms. Redaction cannot check them, since it finds only known values.
func FindFreeText(tool *adapters.Tool, args, facts map[string]any) (texts WithheldTexts) {
	confirmed := map[string]bool{}
	jsonvalue.Walk(facts, func(_ []string, value any) {
		if text, isText := value.(string); isText {
			confirmed[text] = true
		}
	})
	var visit func(key string, value any, schema map[string]any)
	visit = func(key string, value any, schema map[string]any) {
		switch value := value.(type) {
		case map[string]any:
			properties, _ := schema["properties"].(map[string]any)
			for name, field := range value {
				property, isDeclared := properties[name].(map[string]any)
				if !isDeclared && strings.ContainsAny(name, "0123456789@ ") {
					visit("", name, nil)
				}
				visit(name, field, property)
			}
		case []any:
			items, _ := schema["items"].(map[string]any)
			for _, element := range value {
				visit(key, element, items)
			}
		case string:
			if !confirmed[value] && isFreeText(key, value, schema) {
				texts = append(texts, value)
			}
		}
	}
	visit("", args, tool.GetCallerView().Input)
	return texts
}

func isFreeText(key, text string, schema map[string]any) bool {
	format, _ := schema["format"].(string)
	if schema["enum"] != nil || schema["const"] != nil || slices.Contains([]string{"date", "date-time", "time", "decimal", "uuid"}, format) {
		return false
	}
	isToken := !strings.ContainsFunc(text, unicode.IsSpace) && !strings.Contains(text, "@")
	if isToken && (schema["pattern"] != nil || idKey.MatchString(key)) {
		return false
	}
	return len(foldText(text)) >= minDistinctBytes
}

var (
	isoDate = regexp.MustCompile(`\b\d{4}-[01]\d-[0-3]\d\b`)
	// accountNumber matches nine digits or more with any spacing, and an IBAN whose bank code is in letters.
	accountNumber = regexp.MustCompile(`\d(?:[^\pL\pN,]{0,3}\d){8}|(?i)\b[a-z]{2}\d{2}(?:[^\pL\pN]?[a-z]){4,8}[^\pL\pN]?\d`)
	anyDate       = regexp.MustCompile(`\b\d{1,4}[-./]\d{1,2}[-./]\d{1,4}\b`)
	emailAddress  = regexp.MustCompile(`\S\s?[@＠]\s?\S+\.\pL`)
	// postalAddress matches a postal code with its town, and a word for a street beside a number.
	postalAddress = regexp.MustCompile(`\b\d{5}\s+\p{Lu}|\b\d{4}\s?\p{Lu}{2}\s+\p{Lu}|\b\p{Lu}{2}\s+\d{5}\b|\b\p{Lu}{1,2}\d[\p{Lu}\d]?\s\d\p{Lu}{2}\b|` +
		`(?i)\d.{0,40}\b(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|square|rue)\b|` +
		`(?:street|road|avenue|lane|stra(?:ss|ß)e|str\.|weg|platz|straat|gatan|\brue\b|\bvia\b|\bcalle\b|\bbox\b).{0,30}\d`)
)

// valueFormats has, by a word in a mask's name, the formats of the values that such a field holds.
var valueFormats = map[string][]*regexp.Regexp{
	"iban": {accountNumber}, "bank": {accountNumber}, "acc": {accountNumber}, "card": {accountNumber},
	"phone": {accountNumber}, "mobile": {accountNumber}, "taxid": {accountNumber}, "vat": {accountNumber},
	"mail": {emailAddress}, "recipient": {emailAddress}, "address": {emailAddress, postalAddress}, "street": {postalAddress},
}

// MayOccurIn reports whether text appears to hold a value of a masked field: it has the format of such a value,
// or it names the field and holds a digit. It is a heuristic, for text that a person must read in order to approve it.
func (m Masks) MayOccurIn(text string) bool {
	if m.IsNamedIn(text) && strings.ContainsFunc(text, unicode.IsDigit) {
		return true
	}
	withoutDates := isoDate.ReplaceAllLiteralString(text, "date")
	for _, mask := range m {
		if strings.Contains(mask, "birth") && anyDate.MatchString(text) && (Masks{"born", "birth", "dob"}).IsNamedIn(text) {
			return true
		}
		for word, formats := range valueFormats {
			if strings.Contains(mask, word) && slices.ContainsFunc(formats, func(format *regexp.Regexp) bool { return format.MatchString(withoutDates) }) {
				return true
			}
		}
	}
	return false
}
