package audit

import (
	"os"
	"regexp"
	"testing"
)

// The words are declared by packages that this one cannot import.
func TestEveryWordThatIsRecordedCanBeSearchedFor(t *testing.T) {
	for path, declaration := range map[string]string{
		"../proxy/pipeline/errors.go":   ` Reason += "(\w+)"`,
		"../proxy/pipeline/finalize.go": `Outcome\w+ += "(\w+)"`,
		"../proxy/reload.go":            `recordReload\(\w+, "(\w+)"`,
		"../ledger/calls.go":            `State = "(\w+)"`,
	} {
		text, err := os.ReadFile(path)
		words := regexp.MustCompile(declaration).FindAllStringSubmatch(string(text), -1)
		if len(words) == 0 {
			t.Errorf("%s declares no word: %v", path, err)
		}
		for _, word := range words {
			// No call ends as it starts.
			if err := (Filter{Outcome: word[1]}).Check(); err != nil && word[1] != "sending" {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
