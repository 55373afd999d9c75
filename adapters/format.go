// Package adapters maps business tools onto an ERP's own requests. docs/adapters.md describes the format.
package adapters

import (
	"context"
	"fmt"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/yosida95/uritemplate/v3"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
)

// Effect says what a tool or a step does to the world.
type Effect string

// The effects.
const (
	Read  Effect = "read"
	Write Effect = "write"
	Send  Effect = "send"
)

// Choices lists the effects.
func (Effect) Choices() []Effect { return []Effect{Read, Write, Send} }

// Adapter is a loaded adapter file. It does not change after loading.
type Adapter struct {
	Place         source.Node
	Name          string            `yaml:"name"`
	BasePath      string            `yaml:"base_path"`
	Definitions   string            `yaml:"definitions"`
	MaxConcurrent int               `yaml:"max_concurrent"`
	Auth          auth              `yaml:"auth"`
	Defaults      defaults          `yaml:"defaults"`
	Tools         map[string]*Tool  `yaml:"tools"` // without the unsupported ones
	Skills        map[string]*Skill `yaml:"skills"`
	Doctor        doctorChecks      `yaml:"doctor"`

	Secrets []string // that the configuration must give the ERP
	Vars    []string // that it must give each organisation

	readsETags bool
}

type auth struct {
	Headers  *expression   `yaml:"headers"`
	Query    *expression   `yaml:"query"`
	Basic    *expression   `yaml:"basic"`
	Login    *step         `yaml:"login"`
	OAuth    *oauth        `yaml:"oauth"`
	CSRF     *csrf         `yaml:"csrf"`
	MaxAge   time.Duration `yaml:"max_age"`
	Personal *PersonalAuth `yaml:"personal"`
	Cookies  bool          `yaml:"cookies"`
}

// isRenewable reports whether signing in again could change the ERP's mind.
func (a *auth) isRenewable() bool { return a.Login != nil || a.OAuth != nil || a.CSRF != nil }

// shape is what a step and the defaults can both say about a request and its reply.
type shape struct {
	Request  string      `yaml:"request"`
	Path     *expression `yaml:"path"`
	Query    *expression `yaml:"query"`
	Headers  *expression `yaml:"headers"`
	Outcomes []rule      `yaml:"outcomes"`
	Value    *expression `yaml:"value"`
}

type defaults struct {
	Place source.Node
	shape
	Envelope *expression `yaml:"envelope"`
}

// Tool is one business action.
type Tool struct {
	Place       source.Node
	Name        string
	Title       string              `yaml:"title"`
	Description string              `yaml:"description"`
	Module      string              `yaml:"module"`
	Effect      Effect              `yaml:"effect"`
	Permission  string              `yaml:"permission"`
	Cost        money.Decimal       `yaml:"cost"`
	Unsupported string              `yaml:"unsupported"`
	Input       map[string]any      `yaml:"input"`  // after loading, as published
	Output      map[string]any      `yaml:"output"` // likewise
	Searches    map[string][]string `yaml:"searches"`
	URI         string              `yaml:"uri"`
	Questions   []Question          `yaml:"questions"`
	Lookups     []step              `yaml:"lookups"`
	Facts       map[string]Fact     `yaml:"facts"`
	Steps       []step              `yaml:"steps"`
	Finally     []step              `yaml:"finally"`
	Result      *expression         `yaml:"result"`
	Paging      *paging             `yaml:"paging"`
	Audit       []string            `yaml:"audit"`

	Resource              *expression   `yaml:"resource"`
	Creates               *expression   `yaml:"creates"`
	Related               *expression   `yaml:"related"`
	Recover               *recovery     `yaml:"recover"`
	DuplicateWindow       time.Duration `yaml:"duplicate_window"` // after loading, 0 only if idempotent
	Idempotent            bool          `yaml:"idempotent"`
	RepeatWithoutApproval bool          `yaml:"repeat_without_approval"`
	Destructive           *bool         `yaml:"destructive"`

	History HistoryPart
	App     string // empty for an adapter's own

	Scope     Scope
	IsWrapper bool // a built-in tool that contains another call

	callerView    *Tool
	uri           *uritemplate.Template
	factNames     []string // in order
	input, output *jsonschema.Schema
}

// HistoryPart is what a tool has to do with the history of resources.
type HistoryPart struct {
	Resource bool `json:"Resource"`
	Creates  bool `json:"Creates"`
	Related  bool `json:"Related"`
}

// ReadsHistory reports whether a call has a history.
func (h HistoryPart) ReadsHistory() bool { return h.Resource || h.Related }

// WritesHistory reports whether a call goes into one.
func (h HistoryPart) WritesHistory() bool { return h.Resource || h.Creates }

// Fact is a typed value that policy may rely on.
type Fact struct {
	Place source.Node
	Type  string      `yaml:"type"`
	Of    string      `yaml:"of"`
	Value *expression `yaml:"value"`
}

type step struct {
	Place source.Node
	shape
	Name      string      `yaml:"name"`
	Effect    Effect      `yaml:"effect"`
	When      *expression `yaml:"when"`
	ForEach   *expression `yaml:"for_each"`
	Body      *expression `yaml:"body"`
	Form      *expression `yaml:"form"`
	Content   *expression `yaml:"content"`
	Multipart *expression `yaml:"multipart"`
	IfMatch   *expression `yaml:"if_match"`
	Poll      *poll       `yaml:"poll"`
	Require   []condition `yaml:"require"`
	Undo      []step      `yaml:"undo"`
	UndoneBy  string      `yaml:"undone_by"`
	Leaves    *expression `yaml:"leaves"`

	method, template string
}

func (s step) isWrite() bool { return s.Effect != Read }

type condition struct {
	Place source.Node
	That  *expression `yaml:"that"`
	Else  *expression `yaml:"else"`
}

type rule struct {
	Place   source.Node
	When    *expression   `yaml:"when"`
	Is      responseClass `yaml:"is"`
	Message *expression   `yaml:"message"`
	Value   *expression   `yaml:"value"`
}

type recovery struct {
	Place     source.Node
	Steps     []step      `yaml:"steps"`
	Result    *expression `yaml:"result"`
	ProvesAll bool        `yaml:"proves_all"`
	Require   []condition `yaml:"require"`
}

type paging struct {
	Place   source.Node
	Style   string      `yaml:"style"`
	Size    int         `yaml:"size"`
	MaxSize int         `yaml:"max_size"`
	Next    *expression `yaml:"next"`
}

// expression is a jq expression and where it stands.
type expression struct {
	Place    source.Node
	source   string
	compiled *jq.Expr
}

// UnmarshalText keeps the text, which the loader compiles once it knows the definitions.
func (e *expression) UnmarshalText(text []byte) error {
	e.source = string(text)
	return nil
}

func (e *expression) eval(ctx context.Context, scope map[string]any) (any, error) {
	value, err := e.compiled.Eval(ctx, scope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.Place, err)
	}
	return value, nil
}

func (e *expression) evalCondition(ctx context.Context, scope map[string]any) (bool, error) {
	value, err := e.eval(ctx, scope)
	if isNoValue(err) {
		return false, nil
	}
	return value != nil && value != false, err
}
