package adapters

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/source"
)

// maxSteps bounds each list of steps.
const maxSteps = 32

var (
	requestLinePattern = regexp.MustCompile(`^(?i)(GET|HEAD|POST|PUT|PATCH|MERGE|DELETE)\s+(/\S*)$`)
	placeholderPattern = regexp.MustCompile(`\{([^{}/]*)\}`)
	keyLiteral         = regexp.MustCompile(`\([^)]*`)
	// Go sends a path as it is only if all of it is escaped. Otherwise it undoes the values' %2F too.
	unescaped   = regexp.MustCompile(placeholderPattern.String() + `|[^\w\-.~!$&'()*+,;=:@/%]`)
	quotedValue = regexp.MustCompile(`'\{|\}'`)
)

// loadSteps loads a list whose steps have the given effect unless they say that they read.
func (l *loader) loadSteps(node source.Node, steps []step, effect Effect, exprScope *expressionScope) {
	if len(steps) > maxSteps {
		node.Errorf("%d steps are more than the limit of %d; use for_each, or split the tool", len(steps), maxSteps)
	}
	for i := range steps {
		s := &steps[i]
		s.Place.RequireKey("name", "the name under which .steps holds its value")
		if slices.Contains(exprScope.steps, s.Name) {
			s.Place.Key("name").Errorf("step name %q is taken; choose another", s.Name)
		}
		l.loadStep(s, effect, exprScope)
		undoes := func(previous step) bool { return previous.Name == s.UndoneBy && previous.Undo != nil }
		if s.UndoneBy != "" && !slices.ContainsFunc(steps[:i], undoes) {
			s.Place.Key("undone_by").Errorf("%q is not an earlier step that has undo", s.UndoneBy)
		}
	}
}

func (l *loader) loadStep(s *step, effect Effect, exprScope *expressionScope) {
	s.Effect = cmp.Or(s.Effect, effect)
	if s.Effect != effect {
		requireOneOf(s.Place, "effect", s.Effect, s.Effect.Choices()...)
	}
	if effect == Read && s.isWrite() {
		s.Place.Key("effect").Errorf("only the steps of a write or send tool may write; remove this")
	}
	l.compileExpression(s.When, jq.Local, *exprScope)
	l.compileExpression(s.ForEach, jq.Local, *exprScope)
	each := *exprScope
	if s.ForEach != nil {
		each = each.withRoots("item")
	}
	l.loadShape(&s.shape, each)
	l.parseRequestLine(s, exprScope.tool)
	l.restrictAppStep(s)
	bodies := slices.DeleteFunc([]*expression{s.Body, s.Form, s.Content, s.Multipart}, func(e *expression) bool { return e == nil })
	for _, body := range bodies {
		l.compileExpression(body, jq.Request, each)
	}
	l.compileExpression(s.IfMatch, jq.Local, each)
	l.loadPoll(s.Poll, each)
	for _, rule := range s.Outcomes {
		if rule.Is == classEmpty && s.isWrite() {
			rule.Place.Errorf("empty is for reads; use ok, already_done or rejected")
		}
	}
	if len(bodies) > 1 {
		bodies[1].Place.Errorf("a step has a body or a form, a content or a multipart; keep one")
	}
	if len(bodies) > 0 && (s.method == "GET" || s.method == "HEAD") {
		s.Place.Errorf("%s sends no body; use query, or another method", s.method)
	}

	exprScope.steps = append(slices.Clip(exprScope.steps), s.Name)
	if s == l.adapter.Auth.Login {
		*exprScope = exprScope.withRoots("steps")
	}
	l.compileExpression(s.Leaves, jq.Local, *exprScope)
	l.loadConditions(s.Require, *exprScope)
	if !s.isWrite() && (s.Undo != nil || s.UndoneBy != "") {
		s.Place.Errorf("a step that reads has nothing to undo; remove undo and undone_by")
	}
	undoScope := *exprScope
	l.loadSteps(s.Place.Key("undo"), s.Undo, Write, &undoScope)
}

func (l *loader) loadConditions(conditions []condition, exprScope expressionScope) {
	for _, condition := range conditions {
		condition.Place.RequireKey("that", "a jq condition")
		condition.Place.RequireKey("else", "a jq expression for the message")
		l.compileExpression(condition.That, jq.Local, exprScope)
		l.compileExpression(condition.Else, jq.Local, exprScope)
	}
}

func (l *loader) loadShape(shape *shape, exprScope expressionScope) {
	l.compileExpression(shape.Path, jq.Request, exprScope)
	l.compileExpression(shape.Query, jq.Query, exprScope)
	l.compileExpression(shape.Headers, jq.Request, exprScope)
	exprScope = exprScope.withRoots("reply")
	l.compileExpression(shape.Value, jq.Local, exprScope)
	for _, rule := range shape.Outcomes {
		rule.Place.RequireKey("when", "a jq condition over .reply")
		requireOneOf(rule.Place, "is", rule.Is, rule.Is.Choices()...)
		l.compileExpression(rule.When, jq.Local, exprScope)
		l.compileExpression(rule.Message, jq.Local, exprScope)
		l.compileExpression(rule.Value, jq.Local, exprScope)
	}
}

func (l *loader) parseRequestLine(s *step, tool *Tool) {
	node := s.Place.Key("request")
	parts := requestLinePattern.FindStringSubmatch(strings.TrimSpace(cmp.Or(s.Request, l.adapter.Defaults.Request)))
	if parts == nil {
		node.Errorf("request must be a method and a path, such as GET /invoices/{id}")
		return
	}
	s.method, s.template = strings.ToUpper(parts[1]), unescaped.ReplaceAllStringFunc(parts[2], func(part string) string {
		if placeholderPattern.MatchString(part) {
			return part
		}
		return url.PathEscape(part)
	})
	mapped := s.Path != nil || l.adapter.Defaults.Path != nil
	switch _, badEscape := url.PathUnescape(s.template); {
	case strings.ContainsAny(placeholderPattern.ReplaceAllString(parts[2], ""), "?#{}"):
		node.Errorf("a request's path holds only segments and {names}; put parameters under query")
	case badEscape != nil:
		node.Errorf("a %% in a path starts an escape; write %%25 for the sign itself")
	case quotedValue.MatchString(s.template), !escapesKeys(s.template, s.Path, l.adapter.Defaults.Path):
		node.Errorf("a value inside a key must be escaped for it; write (Key={id}) without quotes, and path: '{id: (.args.id | odata)}'")
	case !mapped:
		for _, name := range placeholderPattern.FindAllStringSubmatch(s.template, -1) {
			if tool == nil {
				node.Errorf("%s has no value; map it under path", name[0])
			} else {
				node.RequireOneOf("argument", name[1], tool.ListArgumentNames())
			}
		}
	}
}

// escapesKeys reports whether each {name} between brackets is mapped to an escaped value.
func escapesKeys(template string, paths ...*expression) bool {
	for _, name := range placeholderPattern.FindAllStringSubmatch(strings.Join(keyLiteral.FindAllString(template, -1), ""), -1) {
		escapes := func(path *expression) bool {
			return path != nil && (path.compiled == nil || slices.Contains(path.compiled.Escaped, name[1])) // else it has its own fault
		}
		if !slices.ContainsFunc(paths, escapes) {
			return false
		}
	}
	return true
}
