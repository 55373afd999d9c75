package search

import (
	"strings"
	"unicode"

	"github.com/kljensen/snowball/english"

	"github.com/countersign-mcp/countersign/adapters"
)

// Each line is a family: words that people and APIs use for much the same.
var (
	verbs = []string{
		"get search list find query filter look read show fetch retrieve examine view",
		"create add new make record post raise enter",
		"update change edit modify set patch put",
		"delete remove",
	}
	nouns = []string{
		"party customer client contact supplier vendor partner",
		"product article item",
		"invoice bill",
		"shipment ship",
		"inventory stocktake",
		"price cost",
	}
)

// synonymGroup is indexed as one more word, under a key that no stem can be.
type synonymGroup struct {
	key    string
	isVerb bool
}

func indexSynonymGroups() map[string]synonymGroup {
	groups := map[string]synonymGroup{}
	for isVerb, lines := range map[bool][]string{true: verbs, false: nouns} {
		for _, line := range lines {
			for _, stem := range (stemmer{}).stemWords(line) {
				groups[stem] = synonymGroup{"~" + line, isVerb}
			}
		}
	}
	return groups
}

// stemmer remembers each word's stems, since tools repeat few words very often.
type stemmer map[string][]string

func (s stemmer) stemWords(text string) (stems []string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if _, isCached := s[word]; !isCached {
			s[word] = nil
			for part := range strings.FieldsSeq(strings.ToLower(adapters.FormatTitle(word))) {
				if !english.IsStopWord(part) {
					s[word] = append(s[word], english.Stem(part, true))
				}
			}
		}
		stems = append(stems, s[word]...)
	}
	return stems
}
