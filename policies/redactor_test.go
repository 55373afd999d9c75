package policies

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

func acceptAnyResult(map[string]any) bool { return true }

// reformatValue changes the case of value's letters, and inserts separators between its characters.
func reformatValue(random *rand.Rand, value string) string {
	separators := []string{" ", "\u00a0", "\u202f", "\u200b", "-", "\u2011", ".", "\n", "  "}
	var out strings.Builder
	for i, r := range value {
		if i > 0 && random.IntN(3) == 0 {
			out.WriteString(separators[random.IntN(len(separators))])
		}
		if random.IntN(2) == 0 {
			r = unicode.ToUpper(r)
		}
		out.WriteRune(r)
	}
	return out.String()
}

func TestRedactionRemovesOnlyMaskedValuesInEveryFormat(t *testing.T) {
	// The values and the surrounding words share no character, so the expected text is known exactly.
	valueRunes, words := []rune("abcdéü0123456789"), []string{"to", "Host", "(sum)", "工場", "x_y", "\"list\""}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		var values, actual, expected []string
		var records []any
		for range 1 + random.IntN(5) {
			value := make([]rune, minDistinctBytes+random.IntN(150))
			for i := range value {
				value[i] = valueRunes[random.IntN(len(valueRunes))]
			}
			values = append(values, "f"+string(value)+"g")
			records = append(records, map[string]any{"IBAN": reformatValue(random, values[len(values)-1])})
		}
		for range 1 + random.IntN(8) {
			word := words[random.IntN(len(words))]
			actual = append(actual, word, reformatValue(random, values[random.IntN(len(values))]))
			expected = append(expected, word, MaskPlaceholder)
		}
		text, expectedText := strings.Join(actual, " "), strings.Join(expected, " ")
		result := map[string]any{"lines": []any{map[string]any{"text": text, "unit": "EUR"}}}
		before := jsonvalue.Text(result)
		redacted, _ := Masks{"iban"}.RedactResult(result, acceptAnyResult, records)
		expectedResult := jsonvalue.Text(map[string]any{"lines": []any{map[string]any{"text": expectedText, "unit": "EUR"}}})
		if jsonvalue.Text(redacted) != expectedResult || jsonvalue.Text(result) != before {
			t.Fatalf("seed %d: %s became %s", seed, before, jsonvalue.Text(redacted))
		}
		if message := (Masks{"iban"}).RedactMessage(text, records); message != expectedText {
			t.Fatalf("seed %d: the message %q became %q", seed, text, message)
		}
		if page := jsonvalue.Text(Masks{"iban"}.RedactValue(result, map[string]any(FindFieldProvenance(result, records)))); page != expectedResult {
			t.Fatalf("seed %d: with only its trace, %s became %s", seed, before, page)
		}
	}
}

func TestRedactResultLeavesCoincidences(t *testing.T) {
	masks := Masks{"bank", "city", "email", "phone", "salary"}
	source := parseObject(`{"bank":{"id":"550e8400-e29b","currency":"EUR","ok":true,"rank":0,"branch":"12","holder":"Example Bakery","number":"12345678"},
		"city":"Paris","email":"ann@bakery.example","phone":"+49 (30) 1234-567","salary":85000}`)
	for result, expected := range map[string]string{
		`{"currency":"EUR","id":"12","ok":true,"rank":0,"text":"12 for 0 EUR"}`: "",
		`{"customer":"550e8400-e29b","name":"Example Bakery"}`:                  "",
		`{"id":85000,"number":"INV-85000","text":"A comparison of 9123456789"}`: "",
		`{"text":"Pay 85,000.00 in PARIS"}`:                                     `{"text":"Pay [masked] in [masked]"}`,
		`{"link":"/?to=ann%40bakery.example","text":"Tel49301234567"}`:          `{"link":"/?to=[masked]","text":"Tel[masked]"}`,
		`{"account":12345678,"all":["1234 5678"],"by":{"12345678":1}}`:          `{"all":[null],"by":{}}`,
		`{"text":"ＡＮＮ＠ｂａｋｅｒｙ．ｅｘａｍｐｌｅ"}`:                                         `{"text":"[masked]"}`,
	} {
		if expected == "" {
			expected = result
		}
		if redacted, _ := masks.RedactResult(parseObject(result), acceptAnyResult, source); jsonvalue.Text(redacted) != expected {
			t.Errorf("%s became %s, expected %s", result, jsonvalue.Text(redacted), expected)
		}
	}
}

func TestRedactResultRemovesAFieldThatWouldViolateTheSchema(t *testing.T) {
	tools, err := adapters.ParseToolDeclarations("tools.yaml", `
get_call: {title: Read, description: Read., effect: read, output: {properties: {contact: {type: string, format: email}, id: {type: string}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	redacted, removed := Masks{"email"}.RedactResult(parseObject(`{"id":"1","email":"ann@bakery.example","contact":"ANN@bakery.example"}`), tools["get_call"].AcceptsResult)
	if actual := fmt.Sprint(jsonvalue.Text(redacted), removed); actual != `{"id":"1"}[contact email]` {
		t.Errorf("got %s", actual)
	}
}

// buildLargeResult returns recordCount records of 1 kB, each with a masked value that recurs in its text.
func buildLargeResult(recordCount int) map[string]any {
	records := make([]any, recordCount)
	for i := range records {
		text := strings.Repeat("DE89 3704 delivery ", 51) + fmt.Sprintf("de89 3704 %014d", i)
		records[i] = map[string]any{"iban": fmt.Sprintf("DE893704%014d", i), "text": text}
	}
	return map[string]any{"items": records}
}

// A search for each value in each text would compare 100 GB here, and exceed the test's timeout.
func TestRedactResultHandlesTenThousandValuesInTenMegabytes(t *testing.T) {
	redacted, _ := Masks{"iban"}.RedactResult(buildLargeResult(10_000), acceptAnyResult)
	if count := strings.Count(jsonvalue.Text(redacted), "delivery "+MaskPlaceholder+`"`); count != 10_000 {
		t.Errorf("%d texts were redacted", count)
	}
}

func TestRedactResultAllocatesNothingWithoutMasks(t *testing.T) {
	result := buildLargeResult(10)
	if count := testing.AllocsPerRun(5, func() { Masks{}.RedactResult(result, acceptAnyResult, result) }); count != 0 {
		t.Errorf("%v allocations", count)
	}
}

func BenchmarkRedactResult(b *testing.B) {
	for _, recordCount := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint(recordCount), func(b *testing.B) {
			result := buildLargeResult(recordCount)
			for b.Loop() {
				Masks{"iban"}.RedactResult(result, acceptAnyResult)
			}
		})
	}
}

func TestMayOccurInDistinguishesIdentifiersFromDescriptions(t *testing.T) {
	masks := Masks{"address", "birthdate", "email", "iban", "phone", "salary"}
	for text, expected := range map[string]bool{
		"Consulting, 3 days in March 2030": false, "PO 4500012, from 2030-01-01 - 2030-01-31": false, "10 boxes @ 1,250.00": false,
		"FY30 consulting services": false, "Our IBAN is on the invoice": false,
		"Pay to de89 3704\u00a00044-0532.0130 00": true, "GB29 NWBK 6016": true, "Copy to ann@bakery.example": true, "Call +49 30 1234567": true,
		"Deliver to 221b Baker Street": true, "Hauptstraße 5": true, "Salary: 85000": true, "Born 31.01.1980": true,
	} {
		if masks.MayOccurIn(text) != expected {
			t.Errorf("%q: expected %v", text, expected)
		}
	}
	if (Masks{"iban"}).MayOccurIn("Copy to ann@bakery.example") {
		t.Error("an email address was taken for an IBAN")
	}
}
