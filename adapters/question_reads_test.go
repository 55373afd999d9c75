package adapters

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestEachShippedQuestionHasItsReadTool(t *testing.T) {
	for _, name := range ListShippedAdapters() {
		adapter, err := Load(name)
		testenv.RequireNoError(t, err)
		for _, tool := range adapter.Tools {
			for _, q := range tool.Questions {
				if q.Steps != nil && q.ReadTool() == nil || q.Argument == "customer" && q.ReadTool() != adapter.Tools["searchContacts"] {
					t.Errorf("%s: the question %s of %s has the read tool %v", name, q.Name, tool.Name, q.ReadTool())
				}
			}
		}
	}
}

func TestAQuestionsReadToolIsInferredOnlyIfUnambiguous(t *testing.T) {
	const text = `name: books
tools:
  find: &find {description: d, effect: read, permission: p, paging: {style: page}, steps: [{name: s, request: GET /contacts}], result: '{items: []}'}
  other: {<<: *find, steps: [{name: s, request: GET /OTHER}]}
  create:
    {description: d, effect: write, permission: q, steps: [{name: s, request: POST /x}], result: '{}',
    input: {properties: {id: {type: string}}, required: [id]},
    questions: [{READ argument: id, message: '"?"', steps: [{name: s, request: GET /ASKED}]}]}
`
	for _, c := range []struct{ other, question, read, expected string }{
		{"products", "contacts", "", "find"},
		{"contacts", "contacts", "", ""},
		{"products", "parties", "", ""},
		{"contacts", "parties", "read: other,", "other"},
	} {
		adapter, err := Parse("books.yaml", strings.NewReplacer("OTHER", c.other, "ASKED", c.question, "READ", c.read).Replace(text))
		testenv.RequireNoError(t, err)
		if actual := adapter.Tools["create"].Questions[0].ReadTool(); actual != adapter.Tools[c.expected] {
			t.Errorf("%+v: got %v", c, actual)
		}
	}
	if _, err := Parse("books.yaml", strings.Replace(text, "READ", "read: create,", 1)); err == nil || !strings.Contains(err.Error(), "read tool") {
		t.Errorf("a write was accepted as the read tool: %v", err)
	}
}
