// Package jq compiles the expressions of an adapter: jq with decimal arithmetic, functions that
// escape for filter languages, and no way to join a raw value into one.
package jq

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// ErrNoValue reports an expression that yielded nothing.
var ErrNoValue = errors.New("yields no value")

var (
	undefined = regexp.MustCompile(`^(?:function|variable) not defined: ([^/]+)`)
	// gojq's messages start with words and a type, and go on to quote the value.
	errorDataPrefix = regexp.MustCompile(`^[\pL_@ ]*(: (null|boolean|number|string|array|object)\b)?`)
)

// Use says what an expression's value is for, which decides how strictly joined text is checked.
type Use int

// The uses of an expression.
const (
	Local   Use = iota // stays in the proxy, or goes to the caller
	Request            // goes to the ERP
	Query              // goes to the ERP where filter languages live
)

// SyntaxError is a fault at a byte of the expression.
type SyntaxError struct {
	Offset  int
	Message string
}

func (e *SyntaxError) Error() string { return e.Message }

// Library holds an adapter's definitions.
type Library struct {
	definitions []definition // the prelude's, then the adapter's
	options     []gojq.CompilerOption
}

type definition struct {
	tree   *gojq.FuncDef
	calls  []string
	refs   []Ref
	safety safety
}

// NewLibrary compiles a text of defs. The library is usable even when there is an error.
func NewLibrary(text string) (*Library, error) {
	library := &Library{options: slices.Concat(newExactFunctions(), newEscapeFunctions(), newValueFunctions())}
	if err := library.addDefinitions(prelude); err != nil {
		return library, err
	}
	return library, library.addDefinitions(text)
}

func (l *Library) addDefinitions(text string) error {
	tree, err := parse(text + "\n.")
	if err != nil {
		return err
	}
	for _, def := range tree.FuncDefs {
		calls, refs := collectReferences(def)
		next := definition{def, calls, refs, l.getSafety(def.Body)}
		if violation := l.prepareTree(def, Query); violation != nil && err == nil {
			err = &SyntaxError{strings.Index(text, "def "+def.Name), violation.Error()}
		}
		l.definitions = append(l.definitions, next)
	}
	if err == nil {
		_, err = l.compile(tree, text)
	}
	return err
}

func (l *Library) findDefinition(call *gojq.Func) *definition {
	for i, def := range slices.Backward(l.definitions) {
		if definesFunction(def.tree, call) {
			return &l.definitions[i]
		}
	}
	return nil
}

func definesFunction(def *gojq.FuncDef, call *gojq.Func) bool {
	return def.Name == call.Name && len(def.Args) == len(call.Args)
}

// Expr is a compiled expression, safe for concurrent use.
type Expr struct {
	code    *gojq.Code
	Refs    []Ref
	Escaped []string // the keys of its objects whose values are fit for a filter
}

// Compile checks and compiles one expression.
func (l *Library) Compile(text string, use Use) (*Expr, error) {
	tree, err := parse(text)
	if err != nil {
		return nil, err
	}
	calls, refs := collectReferences(tree)
	escaped := l.listEscapedFields(tree)
	if err := l.prepareTree(tree, use); err != nil {
		return nil, err
	}
	// A definition calls only earlier ones, so one pass backwards finds all that are needed.
	for _, def := range slices.Backward(l.definitions) {
		if slices.Contains(calls, def.tree.Name) {
			calls = append(calls, def.calls...)
			tree.FuncDefs = slices.Insert(tree.FuncDefs, 0, def.tree)
			for _, ref := range def.refs {
				refs = append(refs, Ref{Path: ref.Path, Optional: ref.Optional, Shared: true})
			}
		}
	}
	code, err := l.compile(tree, text)
	if err != nil {
		return nil, err
	}
	return &Expr{code, refs, escaped}, nil
}

// compile gives an undefined name its place in the text, and a remedy.
func (l *Library) compile(tree *gojq.Query, text string) (*gojq.Code, error) {
	code, err := gojq.Compile(tree, l.options...)
	if err == nil {
		return code, nil
	}
	if name := undefined.FindStringSubmatch(err.Error()); name != nil {
		offset := strings.Index(text, name[1])
		if word := regexp.MustCompile(`(?:^|[^\w.])(` + regexp.QuoteMeta(name[1]) + `)\b`).FindStringSubmatchIndex(text); word != nil {
			offset = word[2]
		}
		return nil, &SyntaxError{offset, err.Error() + "; a field starts with a dot, and text stands in double quotes"}
	}
	return nil, err
}

func parse(text string) (*gojq.Query, error) {
	tree, err := gojq.Parse(text)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, &SyntaxError{syntax.Offset - 1, "not valid jq: " + syntax.Error()}
	}
	return tree, err
}

func (l *Library) prepareTree(tree any, use Use) error {
	if err := l.checkJoins(tree, use); err != nil {
		return err
	}
	return l.makeExact(tree)
}

// Eval yields the expression's one value. Its errors quote no data, so they may be logged.
func (e *Expr) Eval(ctx context.Context, input any) (any, error) {
	ctx, stop := withResourceLimits(ctx)
	defer stop()
	values := e.code.RunWithContext(ctx, input)
	value, ok := values.Next()
	if !ok {
		return nil, ErrNoValue
	}
	if err, ok := value.(error); ok {
		return nil, sanitizeError(ctx, err)
	}
	if extra, ok := values.Next(); ok {
		if err, ok := extra.(error); ok {
			return nil, sanitizeError(ctx, err)
		}
		return nil, errors.New("yields more than one value; wrap it in [ ] or first( )")
	}
	return value, nil
}

// safeError comes from a function of this package, whose errors quote no data.
type safeError struct{ error }

func sanitizeError(ctx context.Context, err error) error {
	if safeErr, ok := errors.AsType[safeError](err); ok {
		return safeErr.error
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, ok := errors.AsType[gojq.ValueError](err); ok {
		return errors.New("called error")
	}
	return errors.New(strings.TrimSpace(errorDataPrefix.FindString(err.Error())))
}
