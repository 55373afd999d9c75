package ledger

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/audit"
)

var edgeCaseStrings = []string{"a\x00", "a\xff", "a\uFFFD", "a\U0010FF00", "a\U0010FFFF", "a\U0010FEFF", "a\xf4\x8f", "a?1 $1 ' \\"}

func FuzzPostgresText(f *testing.F) {
	for _, text := range edgeCaseStrings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if encodedText := toPostgresText(text); !utf8.ValidString(encodedText) || strings.Contains(encodedText, "\x00") || fromPostgresText(encodedText) != text {
			t.Errorf("%q becomes %q, and then %q", text, encodedText, fromPostgresText(encodedText))
		}
	})
}

func TestAnyTextIsKeptAsItIs(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for i, text := range edgeCaseStrings {
		a := r.newPayment(euros("1", limit("1", "day")))
		a.Charges[0].Name, a.Tool, a.Intent.Tool, a.Intent.Details = fmt.Sprint(i, strings.ToValidUTF8(text, "")), text, text, map[string]any{"args": text}
		r.must(r.Admit(a))
		callOutcome := r.newOutcome(a.CallID, Rejected)
		callOutcome.Message = text
		if used := r.getBudgetUsed(a.Charges[0], noon.Location()); used.String() != "1" {
			t.Errorf("the budget %q has %s", text, used)
		}
		r.must(r.Finish(callOutcome))
		if actual := must(r.GetCall(a.CallID)).Message; actual != text || len(r.search(audit.Filter{Tool: text})) != 1 {
			t.Errorf("%q came back as %q, or is not found", text, actual)
		}
	}
	must(r.verify())
}

func TestMembersAreFoundByGroupAndByText(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for id, groups := range map[string][]string{"Émile": {"x", `fin"ance`}, "nul": {"a\x00"}, "none": nil} {
		must(r.UpsertOIDCUser(Person{ID: id, Issuer: "provider", Subject: id, Email: id + "@example.com", Groups: groups, Checked: noon}))
	}
	for part, expected := range map[string]int{"": 2, "ÉMILE": 1, "%": 0} {
		if actual := must(r.ListMembers("acme", []string{`fin"ance`, "a\x00"}, part, 0, 10)); len(actual) != expected {
			t.Errorf("%q finds %+v", part, actual)
		}
	}
}
