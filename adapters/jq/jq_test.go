package jq_test

import (
	"context"
	"errors"
	"flag"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still set another
	_ = flag.Set("rapid.checks", "1000")
	m.Run()
}

const definitions = `
def twice: . * 2;
def log: "own " + plain;
def ceil: "own";
def quoted: .args.name | odata;
def raw: .args.name;
def same(f): f;`

func compile(t testing.TB, text string, use jq.Use) (*jq.Expr, error) {
	t.Helper()
	library, err := jq.NewLibrary(definitions)
	testenv.RequireNoError(t, err)
	return library.Compile(text, use)
}

func mustCompile(t testing.TB, text string) *jq.Expr {
	t.Helper()
	library, err := jq.NewLibrary("")
	testenv.RequireNoError(t, err)
	expression, err := library.Compile(text, jq.Local)
	testenv.RequireNoError(t, err)
	return expression
}

// assertResults checks the JSON of each expression's value.
func assertResults(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, expected := range cases {
		value, err := mustCompile(t, text).Eval(t.Context(), nil)
		if actual := string(jsonvalue.Encode(value)); err != nil || actual != expected {
			t.Errorf("%s\ngot  %s, %v\nwant %s", text, actual, err, expected)
		}
	}
}

func TestArithmeticIsExact(t *testing.T) {
	assertResults(t, map[string]string{
		`0.1 + 0.2`: `0.3`, `100.10 - 100`: `0.10`, `19.99 * 3`: `59.97`, `1 / 8`: `0.125`, `5.5 % 2`: `1.5`, `-0.1 - 0.2`: `-0.3`,
		`2 / 3`:                                           "0." + strings.Repeat("6", 37) + "7",
		`9007199254740992 + 1`:                            `9007199254740993`,
		`[0.1, null, 0.2] | add`:                          `0.3`,
		`{a: 0.1, b: 0.2} | [add, add(.[])]`:              `[0.3,0.3]`,
		`reduce (0.1, 0.2) as $x (0; . + $x)`:             `0.3`,
		`{a: 0.1, b: 0.2} | .a += .b | .b *= 3 | .b /= 2`: `{"a":0.3,"b":0.3}`,
		`"\(0.1 + 0.2)"`:                                  `"0.3"`,
		`"12345678901234567.89" | tonumber`:               `12345678901234567.89`,
		`"[12345678901234567.89]" | fromjson | tojson`:    `"[12345678901234567.89]"`,
		`12345678901234567.5 | [floor, ceil, round]`:      `[12345678901234567,12345678901234568,12345678901234568]`,
		`[-12345678901234567.89 | abs, -.]`:               `[12345678901234567.89,12345678901234567.89]`,
		`[.5, 1., 007, 1e2] | map(. + 0)`:                 `[0.5,1,7,100]`,
		`[range(0; 0.4; 0.1)]`:                            `[0,0.1,0.2,0.3]`,
		`[range(3; 0; -1)] + [range(1; 2; 0)]`:            `[3,2,1]`,
		`[5, 6, 7] | [.[0 + 1], .[length - 1:], limit(3 - 2; .[]), range(1 + 1)]`: `[6,[7],5,0,1]`,
	})
}

// As floats, these two are one number.
func TestComparisonsAreExact(t *testing.T) {
	const low, high = "12345678901234567.88", "12345678901234567.89"
	fill := strings.NewReplacer("$l", low, "$h", high)
	cases := map[string]string{}
	for text, expected := range map[string]string{
		`[$l < $h, $l >= $h, $l == $h, $l != $h, 5.0 == 5.00]`:  `[true,false,false,true,true]`,
		`[[$l] == [$h], {a: $l} < {a: $h}, {a: 5.0} == {a: 5}]`: `[false,true,true]`,
		`[$l, $h, $l] | [max, max_by(.), min_by(-.)]`:           `[$h,$h,$h]`,
		`[$h, $l] | [min, sort, sort_by(.), unique]`:            `[$l,[$l,$h],[$l,$h],[$l,$h]]`,
		`[$h, $l, $h] | [group_by(.), unique_by(.)]`:            `[[[$l],[$h,$h]],[$l,$h]]`,
		`[($l | IN($h)), IN($l; $h), ($l | IN($l))]`:            `[false,false,true]`,
		`[$l, $h] - [$h]`: `[$l]`,
	} {
		cases[fill.Replace(text)] = fill.Replace(expected)
	}
	assertResults(t, cases)
}

func TestOtherOperandsKeepTheirMeaning(t *testing.T) {
	assertResults(t, map[string]string{
		`["a" + "b", [1] + [2], null + 1, {a: 1} + {b: 2}, {a: {b: 1}} * {a: {c: 2}}, "a,b" / ","]`:           `["ab",[1,2],1,{"a":1,"b":2},{"a":{"b":1,"c":2}},["a","b"]]`,
		`[(["a", "b"], [[1], [2]], []) | add]`:                                                                `["ab",[1,2],null]`,
		`[{}, [], "b", "a", 2, 1.5, true, false, null] | sort`:                                                `[null,false,true,1.5,2,"a","b",[],{}]`,
		`[{a: 1, n: 1}, {a: 1, n: 2}] | [min_by(.a).n, max_by(.a).n, (unique_by(.a), sort_by(.a) | map(.n))]`: `[1,2,[1],[1,2]]`,
		`[] | [min, max, sort, unique, group_by(.)]`:                                                          `[null,null,[],[],[]]`,
		`[{a: 2} < {b: 1}, [1] < [1, 0]]`:                                                                     `[true,true]`,
	})
}

func TestAssignmentsKeepTheirMeaning(t *testing.T) {
	assertResults(t, map[string]string{
		`[{a: 1}, {a: 2}] | (.[] | select(.a == 2)).a = 5 | .[0].b //= 3 | setpath([2]; 0)`: `[{"a":1,"b":3},{"a":5},0]`,
		`{a: [1, 2], b: 3} | .a[] |= . * 2 | .c = .b | del(.b)`:                             `{"a":[2,4],"c":3}`,
	})
}

func TestValueFunctions(t *testing.T) {
	assertResults(t, map[string]string{
		`[("48.38000000", 20, 0.125, -0.125, -0.001) | fixed(2)]`: `["48.38","20.00","0.13","-0.13","0.00"]`,
		`"19.90" | decimal`: `19.90`,
		`[("2027-01-04", "2027-01-04 23:59:59", "2027-01-04T23:00:00-05:00", 1799020800, "1799107199", "/Date(1799020800000)/",
			"/Date(1799020800000+0000)/", {year: 2027, month: 1, day: 4}) | date] | unique`: `["2027-01-04"]`,
		`"2027-01-04" | [date_epoch, date_odata, date_parts]`: `[1799020800,"/Date(1799020800000)/",{"day":4,"month":1,"year":2027}]`,
		`[(null, -1) | date]`:                                 `[null,"1969-12-31"]`,
		`[(0, "0") | translate({"0": "draft"})]`:              `["draft","draft"]`,
		`{a: null, b: [{c: null, d: false}, null]} | compact`: `{"b":[{"d":false},null]}`,
	})
}

// The log gets these errors, so none may hold the value.
func TestAWrongValueIsAnErrorThatQuotesNoData(t *testing.T) {
	input, _ := jsonvalue.Decode([]byte(`{"text":"4711secret","number":4711,"huge":1e4711,"list":["4711"],"milliseconds":1799020804711}`), 5)
	for _, text := range []string{
		`.text | decimal`, `.none | decimal`, `.none | fixed(2)`, `.number | fixed(99)`, `.text | date`, `.milliseconds | date`, `"2027-02-30" | date`,
		`.text | translate({})`, `.number | like`, `.list | odata`, `.text | all_of`, `.text + .number`, `.text * 2`, `.number / 0`, `.huge + 1`,
		`[.number, .text] | add`, `.text[]`, `.number.field`, `.text | fromjson`, `error(.text)`, `.text | implode`, `.text | strptime("%Y")`,
		`.number | ascii_downcase`, `-.number as $n | [] | .[$n] = 1`, `-.number as $n | [] | flatten($n)`, `.text as $t | "" | test($t + "(")`,
		`.text as $t | "" | format($t)`, `.text as $t | "" | only($t + "(")`, `.text | sort`, `[.huge, 1] | max`, `1, 2`, `1, error(.text)`,
	} {
		value, err := mustCompile(t, text).Eval(t.Context(), input)
		if err == nil || err.Error() == "" || strings.Contains(err.Error(), "4711") {
			t.Errorf("%s: %v, %v", text, value, err)
		}
	}
	if _, err := mustCompile(t, `empty`).Eval(t.Context(), nil); !errors.Is(err, jq.ErrNoValue) {
		t.Errorf("empty: %v", err)
	}
}

func TestFloatAndEnvironmentFunctionsAreUnavailable(t *testing.T) {
	for text, expected := range map[string]string{
		`2 | sqrt`: "floating point", `pow(10; 2)`: "floating point", `_add(0.1; 0.2)`: "floating point", `nan`: "floating point",
		`_range(0; 1; 0.1)`: "floating point", `def f: def sqrt(x): x; sqrt(1); 2 | sqrt`: "floating point",
		`now`: ".call.time", `env.HOME`: "not available", `$ENV.HOME`: "not available", `{$ENV}`: "not available", `input`: "not available",
		`halt`: "not available", `import "x" as x; 1`: "module", `1e999`: "digits", `nope`: "not defined", `{a: }`: "not valid jq", ``: "",
	} {
		if _, err := compile(t, text, jq.Local); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v, want %q", text, err, expected)
		}
	}
}

func TestDefinitionsAreExactAndKeepTheirNames(t *testing.T) {
	expression, err := compile(t, `[(0.15 | twice), ("words" | log), ceil]`, jq.Local)
	testenv.RequireNoError(t, err)
	if value, err := expression.Eval(t.Context(), nil); jsonvalue.Text(value) != `[0.30,"own words","own"]` {
		t.Errorf("got %v, %v", value, err)
	}
}

func TestTimeIsLimited(t *testing.T) {
	startTime := time.Now()
	_, err := mustCompile(t, `try until(false; .) catch "caught"`).Eval(t.Context(), nil)
	if err == nil || !strings.Contains(err.Error(), "more than 2s") || time.Since(startTime) > 5*jq.TimeLimit {
		t.Errorf("after %s: %v", time.Since(startTime), err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := mustCompile(t, `until(false; .)`).Eval(ctx, nil); err == nil || !strings.Contains(err.Error(), "cancel") {
		t.Errorf("when cancelled: %v", err)
	}
}

func TestMemoryIsLimited(t *testing.T) {
	for _, text := range []string{
		`.[100000000] = 1`, `.a[100000000] |= 1`, `.[100000000].a += 1`, `.[100000000] //= 1`, `setpath([100000000]; 1)`,
		`reduce range(60) as $i ("x"; . + .)`,
		`reduce range(20) as $i ("x"; . + .) | [range(4000) as $i | "\(.)\($i)"]`,
		`reduce range(16) as $i ([1]; . + .) | [range(4000) as $i | . + [$i]]`,
	} {
		runtime.GC()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := mustCompile(t, text).Eval(t.Context(), nil)
		runtime.ReadMemStats(&after)
		// Each would take gigabytes. On a slow machine the time runs out first.
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 3*jq.MemoryLimit {
			t.Errorf("%s took %d MiB: %v", text, allocated>>20, err)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{
		`{"$filter": (["a eq \(.args.name | odata)", null] | all_of)}`, `.a += 0.5 | [.[]] | add(.[]) | round`, `def f($x): $x; f(1) as [$a] | -$a`,
		`@json "x\(.a)" + ."b"[1:]?`, `if . then quoted elif 1 then [] | join("'") end`, `reduce .[] as {a: $a} (0; . * $a) | sort_by(.a)`,
	} {
		f.Add(seed)
	}
	library, err := jq.NewLibrary(definitions)
	testenv.RequireNoError(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = jq.NewLibrary(text)
		_, strict := library.Compile(text, jq.Query)
		if _, lax := library.Compile(text, jq.Local); strict == nil && lax != nil {
			t.Fatalf("%q compiles only under the stricter check: %v", text, lax)
		}
	})
}
