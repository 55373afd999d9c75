package calldetails

import (
	"reflect"
	"testing"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestDetailsKeepTheirStoredFormat(t *testing.T) {
	const stored = `{"approvals":[{"reason":"Large.","by":"self"}],"args":{"amount":12345678901234567.89},"author_masks":["iban"],"cause":"timeout",` +
		`"charges":[{"amount":"5","budget":"pay","limits":"10 per day","unit":"EUR"},{"credits":"1"}],"connection":"key_1","facts":{"total":1.10},` +
		`"history":[],"idempotency_key":"k","judged":"2027-01-05T09:30:00Z","masks":["email"],"message":"No.","org_checked":true,"over_budget":true,` +
		`"paying_key":{"id":"key_2","name":"n","owner":"","roles":["clerk"]},"repeat_of":"01A","requests":[{"method":"GET","path":"/a","status":200,"step":"s"}],` +
		`"resources":["invoice:1"],"result":{"id":"1"},"rights":{"scopes":["a"]},"roles":["clerk"],"trace":{"x":"y"},"verdict":"allow"}`
	details, err := Decode([]byte(stored))
	testenv.RequireNoError(t, err)
	fields := details.ToMap()
	if actual := string(jsonvalue.Encode(fields)); actual != stored {
		t.Errorf("round trip:\n actual %s\nexpected %s", actual, stored)
	}
	if expected := reflect.TypeFor[Details]().NumField(); len(fields) != expected {
		t.Errorf("ToMap wrote %d fields, but Details has %d", len(fields), expected)
	}
}
