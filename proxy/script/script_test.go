package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestMain(m *testing.M) {
	RunWorkerIfRequested()
	os.Exit(m.Run())
}

// echoHost answers a call with its arguments, after it has run onCall.
type echoHost struct{ onCall func() }

func (e echoHost) Call(_ context.Context, name string, arguments any) ([]byte, Thrown) {
	if e.onCall != nil {
		e.onCall()
	}
	if name == "refused" {
		return nil, Thrown{"message": "No.", "reason": "denied", "code": -31403, "call_id": "C1"}
	}
	return jsonvalue.Encode(arguments), nil
}

func (echoHost) Spec(_ context.Context, name string) ([]byte, Thrown) {
	return jsonvalue.Encode("spec " + name), nil
}

func (echoHost) Search(_ context.Context, query string) ([]byte, Thrown) {
	return jsonvalue.Encode("search " + query), nil
}

func newPool(t *testing.T) *Pool {
	pool := &Pool{}
	t.Cleanup(pool.Close)
	return pool
}

func describeOutcome(outcome Outcome) string {
	text := fmt.Sprint(string(outcome.Result), outcome.Truncations, outcome.Logs)
	if outcome.Failure != nil {
		text += fmt.Sprint(*outcome.Failure)
	}
	return text
}

func TestRunReturnsExpectedOutcomes(t *testing.T) {
	pool := newPool(t)
	for _, c := range [][2]string{
		{``, `[] []`},
		{"\uFEFFconst a = 1\r\nreturn a // the end", `1[] []`},
		{`return [countersign.call("a", {n: 1}), await countersign.call("a"), await countersign.spec("a"), countersign.search("b")]`, `[{"n":1},{},"spec a","search b"]`},
		{`try { countersign.call("refused") } catch (e) { return [e instanceof Error, e.reason, e.code, e.call_id, e.message] }`, `[true,"denied",-31403,"C1","No."]`},
		{"\n\nawait countersign.call('refused')", `at line 3. Error: No. C1}`},
		{"let a\nreturn (", `SyntaxError`},
		{`throw {a: 1}`, `{"a":1}`},
		{`throw new Proxy({}, {get() { throw 1 }})`, `cannot be shown`},
		{`throw "x".repeat(1e6)`, `xxx… }`},
		{`return [2n ** 64n, NaN, new Map([["a", new Set([1])]]), "😀".slice(0, 1), "\0"]`, `["18446744073709551616","NaN",{"a":[1]},"�","\u0000"]`},
		{`return [(async () => 1)()]`, `await it first`},
		{`const a = []; a.push(a); return a`, `circular`},
		{`console.log("a", {b: 1}); for (let i = 0; i < 9999; i++) console.log("line")`, `[a {"b":1} line`},
		{`console.log("x".repeat(1e6)); console.log("more")`, `[the log ends at 8 KiB]]`},

		{`globalThis.kept = Object.prototype.kept = 1; JSON.parse = JSON.stringify = null; return countersign.call("a", {b: 1})`, `{"b":1}`},
		{`return [typeof kept, typeof {}.kept]`, `["undefined","undefined"]`},
		{`return "fetch require process std os setTimeout print ask end calculate run".split(" ").filter(name => name in globalThis)`, `[][]`},
		{`await import("os")`, `could not load module`},
		{`Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)`, `TypeError`},

		{`const d = countersign.decimal; return [d.add("0.1", "0.2"), d.mul("19.99", 3), d.round(d.div(10, 3), 2), d.cmp("10", "9.5"), d.sub(d.sum(["1.10", "2.20"]), 1)]`, `["0.3","59.97","3.33",1,"2.30"]`},
		{`countersign.decimal.add(0.1 + 0.2, 1)`, `float arithmetic`},
		{`countersign.decimal.add(undefined, 1)`, `not a decimal`},
		{`countersign.decimal.div(1, 0)`, `division by zero`},
		{`countersign.call("a", {amount: 0 / 0})`, `amount is NaN`},

		{`const f = () => f() + 1; f()`, `too deep at line 1`},
		{`JSON.parse("[".repeat(1e5))`, `too deep`},
		{`const a = []; for (;;) a.push("x".repeat(1e5) + a.length)`, `24 MiB`},
		{`globalThis.a = null; for (;;) a = {a}`, `24 MiB`},
		{`new Uint8Array(1e9)`, `24 MiB`},
		{`await new Promise(() => {})`, `nothing will settle`},
		{`for (;;) try { countersign.call("refused") } catch {}`, `after 200 calls`},
		{`countersign.call("a", {text: "x".repeat(1e6)})`, `takes up to 256`},
		{`let a = {}; for (let i = 0; i < 40; i++) a = {a}; countersign.call("a", a)`, `nested more than 32`},
		{`let a = {}; for (let i = 0; i < 40; i++) a = {a}; return a`, `nested more than 32`},
		{`return "x".repeat(1e6)`, `cannot be cut`},
		{`return {n: 1, page: {rows: Array(1e4).fill("x".repeat(400))}}`, `x"]}}[result.page.rows lacks its last 9998 records.]`},
	} {
		outcome, err := pool.Run(t.Context(), "caller", c[0], 1000, echoHost{})
		testenv.RequireNoError(t, err)
		if actual := describeOutcome(outcome); !strings.Contains(actual, c[1]) {
			t.Errorf("%s\ngot %.300s\nwant %s", c[0], actual, c[1])
		}
	}
}

func TestADeadWorkerIsReplacedAndACancelledScriptIsKilled(t *testing.T) {
	pool := newPool(t)
	_, err := pool.Run(t.Context(), "caller", ``, 100, echoHost{})
	testenv.RequireNoError(t, err)
	pool.idle[0].kill()
	_, err = pool.idle[0].process.Process.Wait()
	testenv.RequireNoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	outcome, err := pool.Run(ctx, "caller", `console.log("began"); countersign.call("a"); for (;;);`, 100, echoHost{cancel})
	if actual := describeOutcome(outcome); err != nil || !strings.Contains(actual, "[began]{The script was stopped, since") || len(pool.idle) != 0 {
		t.Errorf("got %s, %v, with %d idle", actual, err, len(pool.idle))
	}
}

func TestPoolLimitsScriptsGloballyAndPerCaller(t *testing.T) {
	pool, release := newPool(t), make(chan struct{})
	var started, ended sync.WaitGroup
	for i := range maxRunning {
		started.Add(1)
		ended.Go(func() {
			_, _ = pool.Run(t.Context(), strconv.Itoa(i/maxPerCaller), `countersign.call("a")`, 100, echoHost{func() { started.Done(); <-release }})
		})
	}
	started.Wait()
	for caller, expected := range map[string]error{"0": ErrCallerBusy, "another": ErrBusy} {
		if _, err := pool.Run(t.Context(), caller, ``, 100, echoHost{}); !errors.Is(err, expected) {
			t.Errorf("caller %s: got %v, want %v", caller, err, expected)
		}
	}
	close(release)
	_, err := pool.Run(t.Context(), "0", ``, 100, echoHost{})
	testenv.RequireNoError(t, err)
	ended.Wait()
}

func decodeObject(t *testing.T, text string) map[string]any {
	value, err := jsonvalue.Decode([]byte(text), maxDepth)
	testenv.RequireNoError(t, err)
	return value.(map[string]any)
}

const numberSchema = `{"properties": {"amount": {"type": "string", "format": "decimal"}, "note": {"type": "string"},
	"lines": {"items": {"properties": {"id": {"anyOf": [{"type": ["integer", "null"]}]}, "rate": {"type": "number"}}}}}}`

func TestNumberConversionIsExact(t *testing.T) {
	schema := decodeObject(t, numberSchema)
	const input = `{"amount":100,"free":[7,19.90,1e3,-9007199254740992],"lines":[{"id":9007199254740993,"rate":2},{"id":9007199254740991}]}`
	const seen = `{"amount":"100","free":[7,"19.90","1e3","-9007199254740992"],"lines":[{"id":"9007199254740993","rate":"2"},{"id":9007199254740991}]}`
	if actual := jsonvalue.Text(ConvertResult(schema, decodeObject(t, input))); actual != seen {
		t.Errorf("got %s", actual)
	}
	for arguments, expected := range map[string]string{
		`{"lines":[{"id":"9007199254740993","rate":"0.50"}]}`:            `{"lines":[{"id":9007199254740993,"rate":0.50}]}`,
		`{"amount":"12345678901234567.89","note":"0.30000000000000004"}`: `{"amount":"12345678901234567.89","note":"0.30000000000000004"}`,
		`{"amount":19.9}`:                    `{"amount":19.9}`,
		`{"amount":"0.300000000000000040"}`:  `{"amount":"0.300000000000000040"}`,
		`{"amount":0.30000000000000004}`:     `amount: 0.30000000000000004 looks like`,
		`{"amount":"0.09999999997671694"}`:   `amount: 0.09999999997671694 looks like`,
		`{"amount":"5.551115123125783e-17"}`: `looks like`,
		`{"amount":12345678901234568}`:       `looks like`,
		`{"lines":[{"id":1e+21}]}`:           `lines.0.id: 1e+21 looks like`,
	} {
		args, err := ConvertArguments(schema, decodeObject(t, arguments))
		if actual := jsonvalue.Text(args); err == nil && actual != expected || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %s, %v", arguments, actual, err)
		}
	}
}

func TestFloatArithmeticOnCentsIsExactOrRejected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, n := rapid.Int64Range(0, 1e12).Draw(t, "a"), rapid.Int64Range(0, 1e12).Draw(t, "b"), rapid.Int64Range(1, 99).Draw(t, "n")
		x, y := float64(a)/100, float64(b)/100
		for float, cents := range map[float64]int64{x + y: a + b, x - y: a - b, x * float64(n): a * n} {
			text := strconv.FormatFloat(float, 'f', -1, 64)
			if float != float64(cents)/100 && checkExact(json.Number(text)) == nil {
				t.Fatalf("%s passed for %d cents", text, cents)
			}
		}
	})
}

func FuzzResultIsTruncatedAtRecordBoundaries(f *testing.F) {
	f.Add(`{"a":[1,{"b":[2,3]},"],"],"c":[[4],5],"d":"text"}`, 30)
	f.Add(`[[1,2],[3]]`, 7)
	f.Add(`[1,2]`, 1)
	f.Fuzz(func(t *testing.T, text string, maxBytes int) {
		outcome := truncateResult([]byte(text), max(maxBytes, 0))
		if _, err := jsonvalue.Decode(outcome.Result, maxDepth); outcome.Result != nil && (err != nil || len(outcome.Result) > maxBytes) {
			t.Errorf("%q in %d became %q", text, maxBytes, outcome.Result)
		}
	})
}
