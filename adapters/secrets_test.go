package adapters_test

import (
	"encoding/json"
	"testing"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestSecretIsRedactedInAnyEncoding(t *testing.T) {
	f := startFixture(t, buildToolYAML("read", `
steps: [{name: a, request: GET /a, outcomes: [{when: .reply.status == 400, is: rejected, message: .reply.body}]}]
result: '{text: .steps.a}'`)+"auth: {query: '{key: .secrets.slash}'}", func(s *adapters.Settings) {
		s.Secrets["slash"], s.Secrets["odd"], s.Secrets["overlap"] = "s3cr3t/key", `é "<😀>\ word`, "key-and-more"
	})
	for echo, expected := range map[string]string{
		`{"key":"s3cr3t\/key","path":"a\/b"}`:       `{"key":"[secret]","path":"a\/b"}`,
		`\u00733cr3t\u002Fkey s3cr3t\u002fke\u0079`: `[secret] [secret]`,
		`"{\"key\":\"s3cr3t\\\/key\"}"`:             `"{\"key\":\"[secret]\"}"`,
		`\u00e9 \"\u003c\ud83d\ude00\u003e\\ word.`: `[secret].`,
		`é \"<😀>\\ word`:                            `[secret]`,
		`é &#34;&lt;😀&gt;\ word`:                    `[secret]`,
		`%C3%A9+%22%3C%F0%9F%98%80%3E%5C+word`:      `[secret]`,
		`s3cr3t\/key-and-more`:                      `[secret]`,
		`\ud83d s3cr3t\/key \u12 \`:                 `\ud83d [secret] \u12 \`,
		`s3cr3t\/kez C:\new`:                        `s3cr3t\/kez C:\new`,
	} {
		body, err := json.Marshal(echo)
		testenv.RequireNoError(t, err)
		f.setRoute("GET /a", respondOK(string(body)), respondWith(400, string(body)))
		f.AssertEqual(f.AssertSucceeds("run", `{}`).Result["text"], expected)
		f.AssertEqual(f.AssertFails("run", `{}`, adapters.Rejected).Failure.Message, expected)
	}
}
