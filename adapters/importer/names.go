package importer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/countersign-mcp/countersign/adapters"
)

const (
	maxToolName               = 48 // leaves room for the prefix that a host adds
	maxPropertyName           = 60
	maxToolDescriptionLength  = 1000
	maxFieldDescriptionLength = 300
)

var (
	word    = regexp.MustCompile(`[A-Z]+[a-z0-9]*|[a-z0-9]+`)
	acronym = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
	notWord = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// splitWords splits HTTPStatus, http_status and X-Http-Status.
func splitWords(name string) []string {
	return word.FindAllString(acronym.ReplaceAllString(removeAccents(name), "$1 $2"), -1)
}

// toPhrase is a name's words in lower case, for matching.
func toPhrase(name string) string { return strings.ToLower(strings.Join(splitWords(name), " ")) }

func removeAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFD.String(strings.ReplaceAll(text, "ß", "ss")))
}

func toCamelCase(text string) string {
	words := splitWords(text)
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
		if i == 0 {
			words[i] = strings.ToLower(word)
		}
	}
	return strings.Join(words, "")
}

// truncateName keeps long names apart, whatever else the description holds.
func truncateName(name string, maxLength int) string {
	if len(name) <= maxLength {
		return name
	}
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%X", name[:maxLength-4], hash[:2])
}

// nameRegistry hands out each name once.
type nameRegistry map[string]int

func (n nameRegistry) reserveName(name string, fold func(string) string) string {
	for base := name; n[fold(name)] > 0; name = base + strconv.Itoa(n[fold(base)]) {
		n[fold(base)]++
	}
	n[fold(name)] = 1
	return name
}

func preserveCase(name string) string { return name }

// nameTools runs before any are selected, so that a tool has the same name and permission in every import.
func nameTools(operations []*operation) {
	usedNames := nameRegistry{}
	for name := range adapters.BuiltInTools() {
		usedNames[name] = 1
	}
	for _, op := range operations {
		filter := toCamelCase(op.name)
		if filter == "" || !unicode.IsLetter(rune(filter[0])) {
			filter = toCamelCase(op.method + " " + filter)
		}
		op.name = usedNames.reserveName(truncateName(filter, maxToolName), strings.ToLower)
		if op.name != truncateName(filter, maxToolName) {
			op.notes = append(op.notes, fmt.Sprintf("the name %s is taken, so a number is added", filter))
		}
	}
}

// toPortableName is a property's name as every client takes it, and as Rego and jq can write it after a dot.
func toPortableName(name string) string {
	if identifier.MatchString(name) && len(name) <= maxPropertyName {
		return name
	}
	name = cmp.Or(strings.Trim(notWord.ReplaceAllString(removeAccents(name), "_"), "_"), "field")
	if !identifier.MatchString(name) {
		name = "_" + name
	}
	return truncateName(name, maxPropertyName)
}

// toSingleLine makes a description's text fit for a model or a terminal.
func toSingleLine(text string, maxLength int) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }), " ")
	if len(text) <= maxLength {
		return text
	}
	return strings.ToValidUTF8(text[:maxLength], "") + "…"
}

func joinSentences(parts ...string) string {
	parts = slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" }))
	for i := range len(parts) - 1 {
		if !strings.HasSuffix(parts[i], ".") && !strings.HasSuffix(parts[i], "…") {
			parts[i] += "."
		}
	}
	return strings.Join(parts, " ")
}
