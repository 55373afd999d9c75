package money_test

import (
	"encoding/json"
	"errors"
	"flag"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still set another
	_ = flag.Set("rapid.checks", "1000")
	m.Run()
}

func parse(t *testing.T, text string) money.Decimal {
	t.Helper()
	d, err := money.Parse(text)
	testenv.RequireNoError(t, err)
	return d
}

func TestParseKeepsDigitsAndPlaces(t *testing.T) {
	longest := strings.Repeat("9", money.MaxDigits)
	for text, expected := range map[string]string{
		"19.90": "19.90", "12345678901234567.89": "12345678901234567.89", "9007199254740993": "9007199254740993",
		"1e3": "1000", "1.5E-3": "0.0015", "-0": "0", "-0.00": "0.00", "0e5": "0", longest: longest, "0." + longest: "0." + longest,
	} {
		if actual := parse(t, text).String(); actual != expected {
			t.Errorf("%s is read as %s", text, actual)
		}
	}
}

func TestParseRejects(t *testing.T) {
	for expected, texts := range map[error][]string{
		money.ErrSyntax:  {"", " 1", "1\n", "+1", "01", "1.", ".5", "1,000.00", "1_000", "0x10", "NaN", "Infinity", "1e", "--1", "١٢", "€5"},
		money.ErrTooLong: {strings.Repeat("9", 39), "0." + strings.Repeat("1", 39), "1e38", "1e-39", "1e999999999999", strings.Repeat("1", 1<<20)},
	} {
		for _, text := range texts {
			if _, err := money.Parse(text); !errors.Is(err, expected) {
				t.Errorf("%.50q: %v, want %v", text, err, expected)
			}
		}
	}
}

func TestDivision(t *testing.T) {
	for _, c := range [][3]string{{"1", "4", "0.25"}, {"100", "0.01", "10000"}, {"2", "3", "0." + strings.Repeat("6", 37) + "7"}} {
		if actual, err := parse(t, c[0]).Quo(parse(t, c[1])); err != nil || actual.String() != c[2] {
			t.Errorf("%s / %s is %s, %v", c[0], c[1], actual, err)
		}
	}
	_, errQuo := money.FromInt(1).Quo(money.Decimal{})
	_, errRem := money.FromInt(1).Rem(parse(t, "0.00"))
	if errQuo == nil || errRem == nil {
		t.Errorf("dividing by zero gives %v and %v", errQuo, errRem)
	}
}

func TestDecimalIsStoredAndSentAsText(t *testing.T) {
	var d money.Decimal
	testenv.RequireNoError(t, json.Unmarshal([]byte(`"19.90"`), &d))
	if encoded, _ := json.Marshal(d); string(encoded) != `"19.90"` {
		t.Errorf("the JSON is %s", encoded)
	}
	stored, _ := d.Value()
	for _, column := range []any{stored, []byte("19.90")} {
		if err := d.Scan(column); err != nil || d.String() != "19.90" {
			t.Errorf("%#v is scanned as %s, %v", column, d, err)
		}
	}
	for _, column := range []any{nil, 19.9} {
		if d.Scan(column) == nil {
			t.Errorf("%#v is scanned as %s", column, d)
		}
	}
}

// draw gives a decimal, and the same value in math/big to check it against.
func draw(t *rapid.T, label string) (money.Decimal, *big.Rat) {
	text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,18})(\.[0-9]{0,18}[0-95])?`).Draw(t, label)
	d, err := money.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return d, toRat(text)
}

func toRat(text string) *big.Rat {
	value, _ := new(big.Rat).SetString(text)
	return value
}

func assertEqual(t *rapid.T, what string, actual money.Decimal, expected *big.Rat) {
	if toRat(actual.String()).Cmp(expected) != 0 {
		t.Fatalf("%s is %s, want %s", what, actual, expected)
	}
}

func TestArithmeticIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, x := draw(t, "a")
		b, y := draw(t, "b")
		assertEqual(t, "a + b", a.Add(b), new(big.Rat).Add(x, y))
		assertEqual(t, "a - b", a.Sub(b), new(big.Rat).Sub(x, y))
		assertEqual(t, "a * b", a.Mul(b), new(big.Rat).Mul(x, y))
		assertEqual(t, "|a|", a.Abs(), new(big.Rat).Abs(x))
		if a.Cmp(b) != x.Cmp(y) || a.Sign() != x.Sign() || a.IsInteger() != x.IsInt() {
			t.Fatalf("order %d, sign %d, whole %t", a.Cmp(b), a.Sign(), a.IsInteger())
		}
		if y.Sign() != 0 {
			quotient, _ := a.Mul(b).Quo(b)
			assertEqual(t, "a * b / b", quotient, x)
			remainder, _ := a.Rem(b)
			ratio := new(big.Rat).Quo(x, y)
			times := new(big.Rat).SetInt(new(big.Int).Quo(ratio.Num(), ratio.Denom()))
			assertEqual(t, "a % b", remainder, new(big.Rat).Sub(x, times.Mul(times, y)))
		}
		assertEqual(t, "a, after all that", a, x)
	})
}

func TestRounding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, x := draw(t, "a")
		places := rapid.Uint8Range(0, 20).Draw(t, "places")
		expected := x.FloatString(int(places)) // it too rounds halves away from zero
		if toRat(expected).Sign() == 0 {
			expected = strings.TrimPrefix(expected, "-")
		}
		if actual := a.Round(places).String(); actual != expected {
			t.Fatalf("rounded to %s, want %s", actual, expected)
		}
		floor := new(big.Int).Div(x.Num(), x.Denom())
		assertEqual(t, "the floor", a.Floor(), new(big.Rat).SetInt(floor))
		if !x.IsInt() {
			floor.Add(floor, big.NewInt(1))
		}
		assertEqual(t, "the ceiling", a.Ceil(), new(big.Rat).SetInt(floor))
	})
}

func TestEqualValuesReduceToOneRepresentation(t *testing.T) {
	one, zero := parse(t, "1.000"), parse(t, "-0.00")
	rapid.Check(t, func(t *rapid.T) {
		a, x := draw(t, "a")
		assertEqual(t, "reduced", a.Reduced(), x)
		if padded := a.Mul(one).Add(zero); padded.Reduced().String() != a.Reduced().String() {
			t.Fatalf("%s and %s", padded.Reduced(), a.Reduced())
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"19.90", "-0.0", "1e37", "1E-38", "0e0", "1,5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := money.Parse(text)
		if err != nil {
			return
		}
		again, err := money.Parse(d.String())
		if err != nil || again.String() != d.String() || !json.Valid([]byte(text)) || toRat(text).Cmp(toRat(d.String())) != 0 {
			t.Fatalf("%q is read as %s, and that as %s, %v", text, d, again, err)
		}
	})
}
