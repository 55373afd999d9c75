package adapters

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/source"
)

const defaultDuplicateWindow = 24 * time.Hour

//go:embed shipped/*/adapter.yaml
var shippedFiles embed.FS

var toolNamePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// ListShippedAdapters lists the adapters that are in the binary.
func ListShippedAdapters() []string {
	names, _ := fs.Glob(shippedFiles, "shipped/*/adapter.yaml")
	for i, name := range names {
		names[i] = path.Base(path.Dir(name))
	}
	return names
}

// Load reads a shipped adapter by name, or else a file. Its error lists every fault.
func Load(nameOrPath string) (*Adapter, error) {
	if text, err := shippedFiles.ReadFile("shipped/" + nameOrPath + "/adapter.yaml"); err == nil {
		return Parse("adapters/shipped/"+nameOrPath+"/adapter.yaml", string(text))
	}
	text, err := source.ReadText(nameOrPath)
	if err != nil && !strings.ContainsAny(nameOrPath, `./\`) {
		err = fmt.Errorf("%w; give a file, or a shipped adapter: %s", err, strings.Join(ListShippedAdapters(), ", "))
	}
	if err != nil {
		return nil, err
	}
	return Parse(nameOrPath, text)
}

// Parse loads an adapter from its text. file names it in faults.
func Parse(file, text string) (*Adapter, error) {
	var diagnostics source.Diagnostics
	adapter := &Adapter{}
	source.Parse(file, text, &diagnostics).Decode(adapter)
	if len(diagnostics) == 0 {
		newLoader(adapter).loadAdapter()
	}
	if err := diagnostics.Err(); err != nil {
		return nil, err
	}
	return adapter, nil
}

// loader checks a decoded adapter and compiles what is in it.
type loader struct {
	adapter    *Adapter
	app        string // whose tools these are, if any
	library    *jq.Library
	validators validatorCache
	compiled   map[expressionKey]*jq.Expr // tools repeat each other's expressions
}

func newLoader(adapter *Adapter) *loader {
	return &loader{adapter: adapter, validators: validatorCache{}, compiled: map[expressionKey]*jq.Expr{}}
}

type expressionKey struct {
	source string
	use    jq.Use
}

// expressionScope is what an expression can refer to where it stands.
type expressionScope struct {
	tool  *Tool // nil outside a tool
	roots []string
	steps []string
}

func (s expressionScope) withRoots(roots ...string) expressionScope {
	s.roots = slices.Concat(s.roots, roots)
	return s
}

func (l *loader) loadAdapter() {
	adapter := l.adapter
	var err error
	if l.library, err = jq.NewLibrary(adapter.Definitions); err != nil {
		reportJQError(adapter.Place.Key("definitions"), err)
		return
	}
	adapter.Place.RequireKey("name", "the ERP's name, such as books")
	adapter.Place.RequireKey("tools", "at least one tool")
	if strings.ContainsAny(adapter.BasePath, "?#{}") || strings.Contains(adapter.BasePath, "://") {
		adapter.Place.Key("base_path").Errorf("base_path is a plain path, such as /api/v2")
	}
	anyStep := expressionScope{}.withRoots("args", "org", "call", "steps", "etags", "facts", "item", "page")
	l.loadShape(&adapter.Defaults.shape, anyStep)
	l.compileExpression(adapter.Defaults.Envelope, jq.Request, anyStep.withRoots("body"))
	l.loadAuth(&adapter.Auth)
	l.loadTools()
	resolveQuestionReads(adapter.Tools, nil)
	l.loadDoctorChecks()
	checkSkills(adapter.Place.Key("skills"), adapter.Skills, adapter.Tools)
	slices.Sort(adapter.Secrets)
	slices.Sort(adapter.Vars)
	adapter.Secrets, adapter.Vars = slices.Compact(adapter.Secrets), slices.Compact(adapter.Vars)
	l.loadPersonalAuth(adapter.Auth.Personal)
}

func (l *loader) loadTools() {
	for name, tool := range l.adapter.Tools {
		switch {
		case tool == nil:
			l.adapter.Place.Key("tools").Key(name).Errorf("tool %q is empty; give it a description, effect, permission, steps and result", name)
		case tool.Unsupported != "":
			delete(l.adapter.Tools, name)
		default:
			tool.Name, tool.App = name, l.app
			l.loadTool(tool)
		}
	}
	l.checkNames()
}

// checkNames also refuses names that differ only in case, which a model or a rule would confuse.
func (l *loader) checkNames() {
	taken := map[string]string{}
	for name := range BuiltInTools() {
		taken[name] = "the built-in tool " + name
	}
	for _, name := range slices.Sorted(maps.Keys(l.adapter.Tools)) {
		if other := taken[strings.ToLower(name)]; other != "" {
			l.adapter.Place.Key("tools").Key(name).Errorf("tool name %q collides with %s; choose another", name, other)
		}
		taken[strings.ToLower(name)] = name
	}
}

func (l *loader) loadAuth(auth *auth) {
	exprScope := expressionScope{}.withRoots("org", "secrets")
	for _, expression := range []*expression{auth.Headers, auth.Query, auth.Basic} {
		l.compileExpression(expression, jq.Local, exprScope.withRoots("session"))
	}
	if auth.OAuth != nil {
		l.loadOAuth(auth.OAuth, exprScope)
		if auth.Login != nil {
			auth.OAuth.Place.Errorf("oauth and login are two ways to sign in; remove one")
		}
	}
	if auth.CSRF != nil {
		auth.Cookies = true
		l.loadCSRF(auth.CSRF)
	}
	if auth.Login != nil {
		auth.Login.Name = "login"
		for _, key := range []string{"when", "for_each", "poll"} {
			if node := auth.Login.Place.Key(key); node.IsPresent() {
				node.Errorf("a login is always one request; remove %s", key)
			}
		}
		l.loadStep(auth.Login, Read, &exprScope)
	}
}

func (l *loader) loadTool(tool *Tool) {
	node := tool.Place
	if !toolNamePattern.MatchString(tool.Name) {
		node.Errorf("tool name %q must be up to 64 letters, digits and underscores, starting with a letter", tool.Name)
	}
	node.RequireKey("description", "what the tool does, for the model")
	node.RequireKey("permission", "what a role must grant, such as invoice.read")
	node.RequireKey("steps", "the requests that do the work")
	node.RequireKey("result", "a jq expression that names what the caller gets")
	requireOneOf(node, "effect", tool.Effect, tool.Effect.Choices()...)
	if tool.Cost.Sign() < 0 {
		node.Key("cost").Errorf("cost cannot be negative")
	}
	tool.Title = cmp.Or(tool.Title, FormatTitle(tool.Name))
	tool.History = HistoryPart{Resource: tool.Resource != nil, Creates: tool.Creates != nil, Related: tool.Related != nil}
	l.checkWriteKeys(tool)
	l.loadPaging(tool)
	l.loadQuestions(tool)
	tool.compileSchemas(l.validators)
	l.loadURITemplate(tool)
	for argument := range tool.Searches {
		node.Key("searches").Key(argument).RequireOneOf("argument", argument, tool.ListArgumentNames())
	}
	if fields := getProperties(tool.Output); fields != nil {
		for _, name := range tool.Audit {
			node.Key("audit").RequireOneOf("result field", name, slices.Collect(maps.Keys(fields)))
		}
	}
	tool.factNames = slices.Sorted(maps.Keys(tool.Facts))
	l.compileToolExpressions(tool)
}

// compileToolExpressions compiles a tool's steps and mappings, in the order in which a call gives them more to see.
func (l *loader) compileToolExpressions(tool *Tool) {
	node, exprScope := tool.Place, expressionScope{tool: tool}.withRoots("args", "org")
	l.compileExpression(tool.Resource, jq.Local, exprScope)
	exprScope = exprScope.withRoots("call", "steps", "etags")
	if tool.Paging != nil {
		exprScope = exprScope.withRoots("page")
	}
	l.loadSteps(node.Key("lookups"), tool.Lookups, Read, &exprScope)
	for name, fact := range tool.Facts {
		l.loadFact(name, fact, exprScope)
	}
	exprScope = exprScope.withRoots("facts")
	l.compileExpression(tool.Related, jq.Local, expressionScope{tool: tool}.withRoots("args", "org", "facts"))
	l.compileExpression(tool.Creates, jq.Local, expressionScope{tool: tool}.withRoots("args", "org", "result"))
	l.loadSteps(node.Key("steps"), tool.Steps, tool.Effect, &exprScope)
	l.loadSteps(node.Key("finally"), tool.Finally, tool.Effect, &exprScope)
	l.compileExpression(tool.Result, jq.Local, exprScope)
	if tool.Paging != nil {
		l.compileExpression(tool.Paging.Next, jq.Local, exprScope)
	}
	if tool.Effect != Read && node.Key("steps").IsPresent() && !slices.ContainsFunc(tool.Steps, step.isWrite) {
		node.Key("steps").Errorf("no step writes; add one, or make the tool's effect read")
	}
	if recovery := tool.Recover; recovery != nil {
		exprScope.steps = nil
		recovery.Place.RequireKey("steps", "the requests that look for the write")
		recovery.Place.RequireKey("result", "a jq expression that yields the result, or nothing")
		l.loadSteps(recovery.Place.Key("steps"), recovery.Steps, Read, &exprScope)
		l.compileExpression(recovery.Result, jq.Local, exprScope)
		l.loadConditions(recovery.Require, exprScope)
	}
}

func (l *loader) checkWriteKeys(tool *Tool) {
	switch {
	case tool.Effect == Read:
		for _, key := range []string{"resource", "creates", "related", "recover", "duplicate_window", "repeat_without_approval"} {
			if node := tool.Place.Key(key); node.IsPresent() {
				node.Errorf("%s is for writes; remove it, or change the tool's effect", key)
			}
		}
	case !tool.Idempotent:
		tool.DuplicateWindow = cmp.Or(tool.DuplicateWindow, defaultDuplicateWindow)
	case tool.DuplicateWindow != 0:
		tool.Place.Key("duplicate_window").Errorf("an idempotent tool has no window; remove one of the two")
	}
}

func (l *loader) loadPaging(tool *Tool) {
	paging := tool.Paging
	if paging == nil {
		return
	}
	requireOneOf(paging.Place, "style", paging.Style, "offset", "page", "link")
	if paging.Style == "link" {
		paging.Place.RequireKey("next", "a jq expression for the next page's URL")
	}
	if tool.Effect != Read {
		paging.Place.Errorf("paging is for reads; remove it")
	}
	paging.MaxSize = cmp.Or(paging.MaxSize, max(100, paging.Size))
	paging.Size = min(cmp.Or(paging.Size, 20), paging.MaxSize)
}

func (l *loader) loadFact(name string, fact Fact, exprScope expressionScope) {
	scalars := []string{"string", "decimal", "integer", "boolean", "date"}
	if fact.Type == "" {
		fact.Place.Errorf("fact %q has no type; use string, decimal, integer, boolean, date or list", name)
	} else if requireOneOf(fact.Place, "type", fact.Type, append(scalars, "list")...); fact.Type == "list" {
		requireOneOf(fact.Place, "of", fact.Of, scalars...)
	}
	fact.Place.RequireKey("value", "a jq expression over .steps")
	l.compileExpression(fact.Value, jq.Local, exprScope)
}

func (l *loader) compileExpression(e *expression, use jq.Use, exprScope expressionScope) {
	if e == nil {
		return
	}
	key := expressionKey{e.source, use}
	e.compiled = l.compiled[key]
	if e.compiled == nil {
		var err error
		if e.compiled, err = l.library.Compile(e.source, use); err != nil {
			reportJQError(e.Place, err)
			return
		}
		l.compiled[key] = e.compiled
	}
	for _, ref := range e.compiled.Refs {
		l.checkRef(e.Place.AtOffset(strings.Index(e.source, "."+strings.Join(ref.Path, "."))), ref, exprScope)
	}
}

// checkRef refuses a misspelt name, which jq would read as null and leave out of the request.
func (l *loader) checkRef(node source.Node, ref jq.Ref, exprScope expressionScope) {
	root, below := ref.Path[0], ref.Path[1:]
	switch visible := slices.Contains(exprScope.roots, root); {
	case root == "secrets" && !visible:
		node.Errorf(".secrets is visible only under auth; move this there")
		return
	case ref.Direct && !visible:
		node.Errorf(".%s is not visible here; %s", root, source.SuggestName(root, exprScope.roots))
		return
	}
	l.adapter.readsETags = l.adapter.readsETags || root == "etags"
	if len(below) == 0 || ref.Optional && root != "call" {
		return
	}
	switch inTool := exprScope.tool != nil && !ref.Shared; {
	case root == "secrets":
		l.adapter.Secrets = append(l.adapter.Secrets, below[0])
	case root == "org" && below[0] == "vars" && len(below) > 1:
		l.adapter.Vars = append(l.adapter.Vars, below[1])
	case root == "org" && ref.Direct:
		node.RequireOneOf(".org field", below[0], []string{"id", "name", "vars"})
	case root == "call":
		node.RequireOneOf(".call field", below[0], []string{"id", "reference", "time", "date"})
	case root == "args" && inTool:
		node.RequireOneOf("argument", below[0], exprScope.tool.ListArgumentNames())
	case root == "facts" && inTool:
		node.RequireOneOf("fact", below[0], exprScope.tool.factNames)
	case (root == "steps" || root == "etags" && ref.Direct) && inTool:
		node.RequireOneOf("earlier step", below[0], exprScope.steps)
	}
}

func reportJQError(node source.Node, err error) {
	if syntax, ok := errors.AsType[*jq.SyntaxError](err); ok {
		node, err = node.AtOffset(syntax.Offset), syntax
	}
	node.Errorf("%v", err)
}

func requireOneOf[T ~string](node source.Node, key string, value T, allowed ...T) {
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	if value == "" {
		node.RequireKey(key, "one of "+strings.Join(names, ", "))
	} else {
		node.Key(key).RequireOneOf(key, string(value), names)
	}
}

// FormatTitle turns recordPayment, or record_payment, into "Record payment".
func FormatTitle(name string) string {
	var title []rune
	letters := []rune(strings.ReplaceAll(name, "_", " "))
	for i, letter := range letters {
		beforeLower := i+1 < len(letters) && unicode.IsLower(letters[i+1])
		startsWord := i > 0 && letters[i-1] != ' ' && unicode.IsUpper(letter) && (beforeLower || !unicode.IsUpper(letters[i-1]))
		switch {
		case i == 0:
			letter = unicode.ToUpper(letter)
		case startsWord && beforeLower:
			title, letter = append(title, ' '), unicode.ToLower(letter)
		case startsWord:
			title = append(title, ' ')
		}
		title = append(title, letter)
	}
	return string(title)
}
