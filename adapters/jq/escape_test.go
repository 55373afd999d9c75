package jq_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/adapters/jq"
)

func TestEscapes(t *testing.T) {
	const guid = `0a1b2c3d-0000-4000-8000-00000000ABCD`
	assertResults(t, map[string]string{
		`[("O'Brien", 19.90, true, null) | odata]`:                   `["'O''Brien'","19.90","true","null"]`,
		`"` + guid + `" | [odata("guid"), odata_v2("guid")]`:         `["` + guid + `","guid'` + guid + `'"]`,
		`"2027-01-04T10:00:00Z" | [odata("date"), odata_v2("date")]`: `["2027-01-04","datetime'2027-01-04T00:00:00'"]`,
		`"39.98" | odata_v2("decimal")`:                              `"39.98M"`,
		`"5%_\\" | like`:                                             `"5\\%\\_\\\\"`,
		`"Müller a.b@c-d%') or (x" | sqlfilter`:                      `"Müller a.b@c-d___ or _x"`,
		`[("AB", 12) | only("[A-Z]+|[0-9]+")]`:                       `["AB",12]`,
		`[(["a or b", null, "c"], [null]) | all_of]`:                 `["(a or b) and (c)",null]`,
	})
}

func TestAllowListRejectsOtherValues(t *testing.T) {
	for _, text := range []string{
		`"AB1" | only("[A-Z]+")`, `"AB\n" | only("[A-Z]+")`, `"AB 1" | only("[A-Z]+|[0-9]+")`, `null | only("[a-z]+")`, `["a"] | only(".*")`,
		`"1) or (1" | odata("guid")`, `"x" | odata("date")`, `"1 or 1" | odata_v2("decimal")`,
	} {
		if value, err := mustCompile(t, text).Eval(t.Context(), nil); !errors.Is(err, jq.ErrNotAllowed) {
			t.Errorf("%s: %v, %v", text, value, err)
		}
	}
}

// checkStringProperty checks what a function makes of texts that are rich in the marks of filter languages.
func checkStringProperty(t *testing.T, function string, property func(text, escaped string) bool) {
	t.Helper()
	expression := mustCompile(t, function)
	chars := rapid.OneOf(rapid.RuneFrom([]rune(`'"\%_():,* a`+"\n\x00")), rapid.Rune())
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(chars).Draw(t, "text")
		if value, err := expression.Eval(t.Context(), text); err != nil || !property(text, value.(string)) {
			t.Fatalf("got %q, %v", value, err)
		}
	})
}

func TestODataLiteralCannotBeTerminatedEarly(t *testing.T) {
	literal := regexp.MustCompile(`^'((?:[^']|'')*)'$`)
	for _, function := range []string{"odata", "odata_v2"} {
		checkStringProperty(t, function, func(text, escaped string) bool {
			parts := literal.FindStringSubmatch(escaped)
			return parts != nil && strings.ReplaceAll(parts[1], "''", "'") == text
		})
	}
}

func TestALikePatternHasNoWildcardAndMatchesItsText(t *testing.T) {
	literal, escape := regexp.MustCompile(`^(?:[^\\%_]|\\[\\%_])*$`), regexp.MustCompile(`\\(.)`)
	checkStringProperty(t, "like", func(text, escaped string) bool {
		return literal.MatchString(escaped) && escape.ReplaceAllString(escaped, "$1") == text
	})
}

func TestASQLFilterHasNoSyntaxAndStillMatchesItsText(t *testing.T) {
	checkStringProperty(t, "sqlfilter", func(text, escaped string) bool {
		pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(escaped), "_", ".") + "$"
		return !strings.ContainsAny(escaped, `'"\%():,*`+"\n\x00") && utf8.ValidString(escaped) && regexp.MustCompile(pattern).MatchString(text)
	})
}

func TestARawValueCannotBeJoinedIntoAFilter(t *testing.T) {
	for _, text := range []string{
		`{q: "name eq '\(.args.name)'"}`,
		`{q: "id eq \(.steps.found.id)"}`,
		`{q: ("name eq " + .args.name)}`,
		`{q: ("name eq " + (.args.name | tostring))}`,
		`{q: (["name eq", .args.name] | join(" "))}`,
		`{q: (["name eq ", .args.name] | add)}`,
		`{q: (.args.names | join(" or "))}`,
		`{q: (.args.names | map(ascii_downcase) | join(","))}`,
		`{q: (.args.clauses | all_of)}`,
		`{q: ([.args.clause] | all_of)}`,
		`{q: "name eq"} | .q += .args.name`,
		`{q: "a \(.args.name | odata | .[1:])"}`,
		`{q: "a \((.args.name | odata)[1:])"}`,
		`{q: "a \(.args.name // "x")"}`,
		`{q: "a \(if .args.all then "x" else .args.name end)"}`,
		`{q: "a \(.args.name | if . == null then "x" end)"}`,
		`{q: "name eq '\(.args.name | @text)'"}`,
		`{q: @text "name eq '\(.args.name)'"}`,
		`{q: "a \(raw)"}`,
		`{q: "a \(same(.args.name))"}`,
		`{"$filter": .args.filter}`,
		`{sqlfilters: .args.filter}`,
		`.args.filter as $f | {"$filter": $f}`,
		`.args | {"$filter": .filter}`,
		`.args | {sqlfilters}`,
		`{"$filter": raw}`,
		`{"$filter": "\(.args.filter)"}`,
		`{q: "\(.org.vars.scope)\(.args.name)"}`,
	} {
		if _, err := compile(t, text, jq.Query); err == nil || !strings.Contains(err.Error(), "unescaped") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

// odata brings its own quotes, and like escapes none.
func TestEscapeMustMatchItsContext(t *testing.T) {
	for _, text := range []string{
		`{q: "name eq '\(.args.name | odata)'"}`, `{q: "name eq '\(quoted)'"}`, `{q: ("name like '%" + (.args.name | like) + "%'")}`,
	} {
		if _, err := compile(t, text, jq.Query); err == nil || !strings.Contains(err.Error(), "between quotes") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEscapedAndTrustedValuesCanBeJoined(t *testing.T) {
	for _, text := range []string{
		`{"$filter": (["Company eq \(.org.vars.company | odata)", "Name eq \(.args.name | odata)"] | all_of)}`,
		`{"$filter": "kind eq 'a' and name eq \(quoted)"}`,
		`{"$filter": (if .args.name then "name eq " + (.args.name | odata) else null end)}`,
		`{"$filter": (.args.name | values | "name eq \(odata)") // null}`,
		`{"$filter": (.args.ids | map("id eq \(odata)") | join(" or "))}`,
		`{"$filter": ([.args.ids[] | "id eq \(odata)"] | join(" or "))}`,
		`{sqlfilters: "(t.nom:like:'%\(.args.name | sqlfilter)%')"}`,
		`{q: "ref='\(.call.reference)' and company=\(.org.vars.company | tostring) skip \(.page.offset + 1)"}`,
		`{name: .args.name, page: (.args.page + 1), filters: ([["name", "=", .args.name]] | tojson)}`,
	} {
		if _, err := compile(t, text, jq.Query); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestABodyIsCheckedWhereItsTextLooksLikeAFilter(t *testing.T) {
	for text, rejected := range map[string]bool{
		`{note: "Paid by \(.args.name)"}`: false, `{names: (.args.names | join(", "))}`: false,
		`{q: "SELECT id WHERE name = \(.args.name)"}`: true, `["name", "ilike", "%" + .args.name]`: true,
	} {
		if _, err := compile(t, text, jq.Request); (err != nil) != rejected {
			t.Errorf("%s: %v", text, err)
		}
	}
	if _, err := jq.NewLibrary(`def clause: "name eq \(.args.name)";`); err == nil {
		t.Error("a definition joins a raw value")
	}
}
