package jsonvalue_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func decode(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonvalue.Decode([]byte(text), 3)
	testenv.RequireNoError(t, err)
	return value
}

func TestNumbersKeepTheirDigitsAndKeysAreOrdered(t *testing.T) {
	value := decode(t, ` {"b": [12345678901234567.89, 9007199254740993, 1.50, 1e400], "a": {"\u00e9": [null, true, "<\n>"]}} `)
	const expected = `{"a":{"é":[null,true,"<\n>"]},"b":[12345678901234567.89,9007199254740993,1.50,1e400]}`
	if actual := jsonvalue.Text(value); actual != expected {
		t.Errorf("got %s", actual)
	}
}

func TestDecodeRejectsWhatHasNoSingleReading(t *testing.T) {
	for _, text := range []string{
		`{"amount":1,"amount":9999}`, `[{"a":1,"\u0061":2}]`, "\"\xff\"", `"\ud800"`, `{} {}`, `1]`, `[1,]`, `{"a"}`, `{1:2}`, `[`, ``, `NaN`, `01`,
		`[[[[]]]]`, strings.Repeat(`{"a":`, 1<<20),
	} {
		if value, err := jsonvalue.Decode([]byte(text), 3); err == nil {
			t.Errorf("%.40q is read as %v", text, value)
		}
	}
}

func TestEncodeTakesWhatJQMakes(t *testing.T) {
	values := []any{7, new(big.Int).Lsh(big.NewInt(1), 70), 0.5, math.NaN(), "\xff"}
	if actual := jsonvalue.Text(values); actual != "[7,1180591620717411303424,0.5,null,\"\uFFFD\"]" {
		t.Errorf("got %s", actual)
	}
	expected := []any{json.Number("7"), json.Number("1180591620717411303424"), json.Number("0.5"), nil, "\xff"}
	if actual := jsonvalue.MapLeaves(values, jsonvalue.Scalar); !reflect.DeepEqual(actual, expected) {
		t.Errorf("the scalars are %#v", actual)
	}
	if values[0] != 7 {
		t.Error("MapLeaves changed its input")
	}
}

func TestWalkGoesThroughArrays(t *testing.T) {
	var visits []string
	jsonvalue.Walk(decode(t, `{"a":[{"b":1,"c":2}],"d":3}`), func(path []string, value any) {
		visits = append(visits, strings.Join(path, ".")+"="+jsonvalue.Text(value))
	})
	slices.Sort(visits)
	if actual := strings.Join(visits, " "); actual != `a.b=1 a.c=2 a=[{"b":1,"c":2}] a={"b":1,"c":2} d=3` {
		t.Errorf("visited %s", actual)
	}
}

// What Decode takes, encoding/json must read as the same value, before and after Encode.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{`{"a":[1.50,"é\u0000",null],"b":{}}`, `-0e-0`, `{"a":1,"A":2}`, `[[]] `, `"\ud83d\ude00"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := jsonvalue.Decode(data, 20)
		if err != nil {
			return
		}
		for _, text := range [][]byte{data, jsonvalue.Encode(value)} {
			var other any
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&other); err != nil || !json.Valid(text) || !reflect.DeepEqual(value, other) {
				t.Fatalf("%q is %#v, but %q is %#v, %v", data, value, text, other, err)
			}
		}
	})
}
