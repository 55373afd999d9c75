package recorded_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/adapters/recorded"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func runSuite(t *testing.T, path string) error {
	suite, err := recorded.Load(path)
	if err != nil {
		return err
	}
	for _, result := range suite.Run(t.Context()) {
		err = errors.Join(err, result.Err)
	}
	return err
}

func TestShippedAdaptersPassTheirRecordedTests(t *testing.T) {
	files, _ := filepath.Glob("../shipped/*/tests.yaml")
	if files == nil {
		t.Fatal("there are none")
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) { testenv.RequireNoError(t, runSuite(t, file)) })
	}
}

const adapter = `name: books
auth:
  oauth: {token_url: '"https://login.example.com/token"', client_id: .secrets.id}
tools:
  pay:
    description: Pay.
    effect: write
    permission: pay
    input: {properties: {id: {type: string}}}
    lookups:
      - {name: invoice, request: 'GET /Sales%20Invoice/{id}', query: '{filters: ([["a", 1]] | tojson), tag: [1, 2], company: .org.vars.company}'}
    facts: {total: {type: decimal, value: .steps.invoice.total}}
    steps:
      - {name: job, request: POST /jobs, body: '{total: .facts.total, day: .call.date}', poll: {every: 1m, within: 5m}}
    result: '{id: .steps.job.id}'
`

const tests = `url: https://erp.example.com/api
vars: {company: 1}
always:
  - {request: 'POST https://login.example.com/token', form: {grant_type: client_credentials, client_id: test-id}, reply: {access_token: token}}
tests:
  - call: pay
    args: {id: a/b}
    requests:
      - request: GET /Sales Invoice/a/b
        query: {filters: [[a, 1]], tag: [1, 2], company: 1}
        headers: {authorization: Bearer token, If-Match: null}
        reply: {total: 19.90}
      - request: POST /jobs
        body: {total: 19.9, day: 2030-01-31}
        status: 202
        reply_headers: {Location: '/api/jobs/1?a=b'}
      - {request: 'GET /jobs/1?a=b', reply: {id: 7}}
    facts: {total: 19.90}
    unchanged: false
    result: {id: 7}
`

func TestEachDifferenceFailsOnItsLine(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "adapter.yaml", adapter)
	testenv.RequireNoError(t, runSuite(t, testenv.WriteFile(t, dir, "tests.yaml", "\uFEFF"+strings.ReplaceAll(tests, "\n", "\r\n"))))
	for _, c := range [][3]string{
		{"vars: {company: 1}", "adapter: nowhere.yaml", "2: " + filepath.Join(dir, "nowhere.yaml") + ": cannot be read"},
		{"vars: {company: 1}", "vars: {}", "2: the adapter reads .org.vars.company"},
		{"test-id", "other", "9: the request differs\n    got  POST https://login.example.com/token client_id=test-id"},
		{"call: pay", "call: pai", `6: unknown tool "pai"; did you mean "pay"?`},
		{"args: {id: a/b}", "next_page: true", "7: the test before this one ended"},
		{"args: {id: a/b}", "args: {id: 7}", "6: the call ended as invalid_arguments: id:"},
		{"GET /Sales", "POST /Sales", "9: the request differs\n    got  GET /Sales%20Invoice/a%2Fb?company=1"},
		{"GET /Sales", "/Sales", "9: request must be a method and a path"},
		{"[[a, 1]]", "[[a, '1']]", "10: the query differs"},
		{"tag: [1, 2], ", "", "10: the query differs"},
		{"tag: [1, 2]", "tag: [1, 2], more: 1", "10: the query differs"},
		{"Bearer token", "Bearer other", "11: the header authorization differs"},
		{"total: 19.9,", "total: '19.9',", "14: the body differs"},
		{"status: 202", "status: 201", "17: the call ended without the request GET /jobs/1"},
		{"status: 202", "no_reply: true", "6: the call ended as outcome_unknown"},
		{"1?a=b'", "1?a=c'", "17: the query differs"},
		{"      - {request: 'GET /jobs/1?a=b', reply: {id: 7}}\n", "", "6: the request differs\n    got  GET /jobs/1?a=b\n    want no further request"},
		{"facts: {total: 19.90}", "facts: {total: 19.91}", "18: facts differs"},
		{"unchanged: false", "unchanged: true", "19: unchanged differs"},
		{"unchanged: false", "more: true", "19: more differs"},
		{"result: {id: 7}", "result: {}", "20: result differs"},
		{"unchanged: false\n    result: {id: 7}", "refusal: denied", "19: the outcome differs"},
		{"unchanged: false", "refusal: denied", "6: result, more and unchanged describe a success"},
	} {
		err := runSuite(t, testenv.WriteFile(t, dir, "tests.yaml", strings.Replace(tests, c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), "tests.yaml:"+c[2]) {
			t.Errorf("%s: got %v\nwant %s", c[1], err, c[2])
		}
	}
}
