package adapters_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

const withArguments = `
name: test
tools:
  run:
    description: A tool.
    permission: test.run
    effect: write
    steps: [{name: a, request: POST /a}]
    result: '{}'
    input:
      type: object
      required: [id]
      properties:
        id: {type: string, pattern: '^[1-9][0-9]*$'}
        status: {type: string, enum: [draft, paid]}
        day: {type: string, format: date}
        count: {type: integer}
        amount: {type: string, format: decimal, exclusiveMinimum: 0, maximum: 12345678901234567.89, multipleOf: 0.01}
        rate: {type: string, format: decimal, enum: ["0.21", "0.09"]}
        fee: {anyOf: [{type: string, format: decimal}, {const: none}]}
        tags: {type: array}
        lines:
          type: array
          items:
            type: object
            properties: {price: {type: string, format: decimal}, discount: {type: string, format: decimal, default: "0.0"}}
`

func TestArgumentsBecomeOneCanonicalValue(t *testing.T) {
	f := startFixture(t, withArguments)
	for input, expected := range map[string]string{
		`"amount":"19.90"`: `"amount":19.90`, `"amount":19.90`: `"amount":19.90`, `"amount":1e2`: `"amount":100`,
		`"amount":12345678901234567.89`: `"amount":12345678901234567.89`, `"count":7.0`: `"count":7`, `"count":9007199254740993`: `"count":9007199254740993`,
		`"fee":"1.5"`: `"fee":1.5`, `"fee":"none"`: `"fee":"none"`, `"rate":"0.21"`: `"rate":0.21`, `"rate":0.090`: `"rate":0.090`,
		`"lines":[{"price":"1"}]`: `"lines":[{"discount":0.0,"price":1}]`,
	} {
		args, err := f.ValidateArguments("run", `{"id":"7",`+input+`}`)
		delete(args, "id")
		if err != nil || jsonvalue.Text(args) != "{"+expected+"}" {
			t.Errorf("%s is %s, %v", input, jsonvalue.Text(args), err)
		}
	}
}

func TestValidateNamesTheInvalidArgument(t *testing.T) {
	f := startFixture(t, withArguments)
	for input, expected := range map[string]string{
		`{"id":"7","stauts":"paid"}`:                       `unknown argument "stauts"; did you mean "status"?`,
		`{"id":"7","ID":"8"}`:                              `unknown argument "ID"`,
		`{"id":"7","stauts":1,"amuont":1}`:                 `unknown argument "amuont"; did you mean "amount"?; unknown argument "stauts"`,
		`{"id":"7","lines":[{},{"prize":1}]}`:              `lines.1: unknown argument "prize"`,
		`{"id":"7","` + strings.Repeat("x", 9999) + `":1}`: `unknown argument "xxx`,
		`{}`:                                         `missing id`,
		`{"id":7}`:                                   `id: got number, want string`,
		`{"id":"007"}`:                               `id: '007' does not match`,
		`{"id":"7\n"}`:                               `id: `,
		`{"id":"7","day":"2027-02-30"}`:              `day: `,
		`{"id":"7","count":7.5}`:                     `count: got number, want integer`,
		`{"id":"7","count":1e999999}`:                `count: more than 38 digits`,
		`{"id":"7","tags":[1e999999]}`:               `tags.0: more than 38 digits`,
		`{"id":"7","amount":null}`:                   `amount: got null`,
		`{"id":"7","amount":"1,000"}`:                `amount: not a decimal`,
		`{"id":"7","amount":"NaN"}`:                  `amount: not a decimal`,
		`{"id":"7","amount":"0.00"}`:                 `amount: must be above 0`,
		`{"id":"7","amount":"0.001"}`:                `amount: must be a multiple of 0.01`,
		`{"id":"7","amount":"12345678901234567.90"}`: `amount: must be at most 12345678901234567.89`,
		`{"id":"7","amount":"` + strings.Repeat("1", 39) + `"}`: `amount: more than 38 digits`,
		`{"id":"7","rate":"0.1"}`:                               `rate: `,
	} {
		if args, err := f.ValidateArguments("run", input); args != nil || err == nil || !strings.HasPrefix(err.Error(), expected) || len(err.Error()) > 500 {
			t.Errorf("%.60s: %.200v\nwant %s", input, err, expected)
		}
	}
}

func TestPublishedSchemas(t *testing.T) {
	f := startFixture(t, withArguments)
	run := f.ERP.Adapter.Tools["run"]
	f.AssertEqual(run.ListArgumentNames(), `["amount","count","day","fee","id","idempotency_key","lines","rate","repeat_of","status","tags"]`)
	f.AssertContains(run.Input, `{"additionalProperties":false,`, `"tags":{"items":{},"type":"array"}`, `"rate":{"enum":["0.21","0.09"],"format":"decimal","type":"string"}`)
	f.AssertEqual(run.Output, `{"type":"object"}`)
	f.AssertEqual([]bool{run.IsNumber("amount"), run.IsNumber("count"), run.IsNumber("id")}, `[true,true,false]`)

	paged := startFixture(t, buildToolYAML("read", postStep+"\npaging: {style: offset}\noutput: {required: [items], properties: {items: {type: array}}}")).ERP.Adapter.Tools["run"]
	f.AssertEqual(paged.ListArgumentNames(), `["amount","count","cursor","id","limit","list","text"]`)
	f.AssertContains(paged.Input, `"maximum":100`, "20 by default")
	f.AssertContains(paged.Output, `{"properties":{"items":{"type":["array","null"]},"nextCursor":{`, `}},"type":"object"}`)
}

// A canonical value is valid, and validating it changes nothing.
func FuzzValidate(f *testing.F) {
	adapter, err := adapters.Parse("test.yaml", withArguments)
	testenv.RequireNoError(f, err)
	f.Add([]byte(`{"id":"7","amount":"1e1","count":2.0,"fee":"3","rate":0.21,"tags":[{"a":1.0}],"lines":[{"price":-0}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, _ := jsonvalue.Decode(data, 10)
		input, _ := value.(map[string]any)
		first, err := adapter.Tools["run"].Validate(input)
		if err != nil {
			return
		}
		if second, err := adapter.Tools["run"].Validate(first); err != nil || jsonvalue.Text(first) != jsonvalue.Text(second) {
			t.Fatalf("%s is %v, then %v, %v", data, first, second, err)
		}
	})
}
