// Package recorded tests an adapter against requests and replies that are written down, with no ERP.
// docs/adapter-tools.md describes the file.
package recorded

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/source"
)

var requestLine = regexp.MustCompile(`^([A-Za-z]+) +((?:/|https?://)[^?]*)(\?.*)?$`)

// Suite is a file of tests.
type Suite struct {
	Place     source.Node
	Adapter   string            `yaml:"adapter"`
	URL       string            `yaml:"url"`
	Secrets   map[string]string `yaml:"secrets"`
	Vars      map[string]any    `yaml:"vars"`
	Reference string            `yaml:"reference"`
	Time      time.Time         `yaml:"time"`
	Always    []exchange        `yaml:"always"`
	Tests     []test            `yaml:"tests"`

	adapter *adapters.Adapter
}

// test is one call. What it leaves out is not checked.
type test struct {
	Place     source.Node
	Name      string         `yaml:"name"`
	Call      string         `yaml:"call"`
	Args      map[string]any `yaml:"args"`
	Vars      map[string]any `yaml:"vars"`
	NextPage  bool           `yaml:"next_page"`
	Requests  []exchange     `yaml:"requests"`
	Facts     map[string]any `yaml:"facts"`
	Result    map[string]any `yaml:"result"`
	More      *bool          `yaml:"more"`
	Unchanged *bool          `yaml:"unchanged"`
	Refusal   string         `yaml:"refusal"`
	Message   string         `yaml:"message"`
}

// exchange is a request that the adapter must make, and the ERP's reply.
type exchange struct {
	Place   source.Node
	Request string         `yaml:"request"`
	Query   map[string]any `yaml:"query"`
	Headers map[string]any `yaml:"headers"`
	Body    any            `yaml:"body"`
	Form    map[string]any `yaml:"form"`

	Status       int               `yaml:"status"`
	ReplyHeaders map[string]string `yaml:"reply_headers"`
	Reply        any               `yaml:"reply"`
	ReplyText    string            `yaml:"reply_text"`
	NoReply      bool              `yaml:"no_reply"`

	method, path string
}

// Load reads a file of tests and its adapter. Its error lists every fault.
func Load(path string) (*Suite, error) {
	text, err := source.ReadText(path)
	if err != nil {
		return nil, err
	}
	var diagnostics source.Diagnostics
	s := &Suite{Adapter: "adapter.yaml", URL: "https://erp.example.com", Reference: "TESTREFERENCE", Time: time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)}
	source.Parse(path, text, &diagnostics).Decode(s)
	if len(diagnostics) > 0 {
		return nil, diagnostics.Err()
	}
	if !slices.Contains(adapters.ListShippedAdapters(), s.Adapter) && !filepath.IsAbs(s.Adapter) {
		s.Adapter = filepath.Join(filepath.Dir(path), s.Adapter)
	}
	s.adapter, err = adapters.Load(s.Adapter)
	if diagnostic, ok := errors.AsType[source.Diagnostic](err); ok && diagnostic.Line == 0 {
		s.Place.Key("adapter").Errorf("%v; name the adapter's file under adapter", err)
		return nil, diagnostics.Err()
	} else if err != nil {
		return nil, err
	}
	s.validate()
	return s, diagnostics.Err()
}

func (s *Suite) validate() {
	s.Place.RequireKey("tests", "at least one, with its call and requests")
	if _, err := adapters.Connect(s.adapter, adapters.Settings{URL: s.URL}); err != nil {
		s.Place.Key("url").Errorf("%v", err)
	}
	for _, name := range s.adapter.Vars {
		if s.Vars[name] == nil {
			s.Place.Key("vars").Errorf("the adapter reads .org.vars.%s; give it under vars", name)
		}
	}
	secrets := map[string]string{}
	for _, name := range s.adapter.Secrets {
		secrets[name] = "test-" + name
	}
	maps.Copy(secrets, s.Secrets)
	s.Secrets = secrets
	for i := range s.Always {
		s.Always[i].validate()
	}
	tools := slices.Collect(maps.Keys(s.adapter.Tools))
	for i := range s.Tests {
		s.Tests[i].validate(tools)
	}
}

func (t *test) validate(tools []string) {
	node := t.Place
	node.RequireKey("call", "the name of a tool")
	if t.Call != "" {
		node.Key("call").RequireOneOf("tool", t.Call, tools)
	}
	t.Name = cmp.Or(t.Name, t.Call)
	if t.Refusal != "" {
		node.Key("refusal").RequireOneOf("refusal", t.Refusal, adapters.ListFailureReasons())
	}
	if t.Refusal != "" && (t.Result != nil || t.More != nil || t.Unchanged != nil) || t.Refusal == "" && t.Message != "" {
		node.Errorf("result, more and unchanged describe a success, and message a refusal; keep one kind")
	}
	for i := range t.Requests {
		t.Requests[i].validate()
	}
}

func (e *exchange) validate() {
	node := e.Place
	parts := requestLine.FindStringSubmatch(strings.TrimSpace(e.Request))
	if parts == nil {
		node.Key("request").Errorf("request must be a method and a path, such as GET /invoices/7")
		return
	}
	e.method, e.path = strings.ToUpper(parts[1]), parts[2]
	if parts[3] != "" {
		values, err := url.ParseQuery(parts[3][1:])
		if err != nil || e.Query != nil {
			node.Key("request").Errorf("put the parameters under query, where they need no escaping")
		}
		e.Query = toFieldMap(values)
	}
	e.Status = cmp.Or(e.Status, 200)
	if e.Status < 200 || e.Status > 599 {
		node.Key("status").Errorf("status must be from 200 to 599")
	}
	if e.Reply != nil && e.ReplyText != "" || e.NoReply && (e.Reply != nil || e.ReplyText != "") {
		node.Errorf("give only one of reply, reply_text and no_reply")
	}
}
