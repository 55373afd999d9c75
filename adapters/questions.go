package adapters

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

// Question gets a required argument from the person, when a call leaves it out.
// The answer is then an argument like any other, so it can do nothing that the agent could not.
type Question struct {
	Place    source.Node
	Name     string      `yaml:"name"` // for the client; the argument's by default
	Argument string      `yaml:"argument"`
	Uses     []string    `yaml:"uses"` // arguments that serve only to find the choices
	Steps    []step      `yaml:"steps"`
	Message  *expression `yaml:"message"`
	Choices  *expression `yaml:"choices"` // without it, any value of the argument will do

	Read          string      `yaml:"read"`           // the read tool that the steps count as a call of
	ReadArguments *expression `yaml:"read_arguments"` // of that call

	readTool *Tool
}

// GetCallerView is the tool with the arguments that a caller may give. They differ from its own only if it has questions.
func (t *Tool) GetCallerView() *Tool { return cmp.Or(t.callerView, t) }

// GetPropertySchema is an argument's schema.
func (t *Tool) GetPropertySchema(argument string) map[string]any {
	property, _ := getProperties(t.Input)[argument].(map[string]any)
	return property
}

// loadQuestions splits the tool in two, before its schemas are compiled: as it is called, and as it runs once all is answered.
func (l *loader) loadQuestions(tool *Tool) {
	if tool.Questions == nil {
		return
	}
	called, clone := *tool, func(schema map[string]any) map[string]any {
		copied, _ := jsonvalue.MapLeaves(schema, func(leaf any) any { return leaf }).(map[string]any)
		return copied
	}
	called.Input, called.Output, tool.Searches = clone(tool.Input), clone(tool.Output), maps.Clone(tool.Searches)
	required, _ := called.Input["required"].([]any)
	for i := range tool.Questions {
		q := &tool.Questions[i]
		index := slices.Index(required, any(q.Argument))
		q.Name = cmp.Or(q.Name, q.Argument)
		if index < 0 {
			q.Place.Key("argument").Errorf("a question needs an argument that the input requires, and that no other question has")
			return
		}
		required = slices.Delete(required, index, index+1)
		kind := tool.GetPropertySchema(q.Argument)["type"]
		q.Place.Key("argument").RequireOneOf("type of an answer", jsonvalue.Text(kind), []string{"string", "integer", "number", "boolean"})
		for j, name := range q.Uses {
			q.Place.Key("uses").Index(j).RequireOneOf("argument", name, called.ListArgumentNames())
			delete(getProperties(tool.Input), name)
			delete(tool.Searches, name)
		}
	}
	called.Input["required"] = required
	called.compileSchemas(l.validators)
	for i := range tool.Questions {
		q, exprScope := &tool.Questions[i], expressionScope{tool: &called}.withRoots("args", "org", "call", "steps")
		q.Place.RequireKey("message", "a jq expression for what the person is asked")
		l.compileExpression(q.ReadArguments, jq.Local, expressionScope{tool: &called}.withRoots("args", "org"))
		l.loadSteps(q.Place.Key("steps"), q.Steps, Read, &exprScope)
		l.compileExpression(q.Message, jq.Local, exprScope)
		l.compileExpression(q.Choices, jq.Local, exprScope)
	}
	tool.callerView = &called
}

// EvaluateQuestion runs a question's steps. Each choice is a record whose field value is the answer.
func (r *Execution) EvaluateQuestion(ctx context.Context, q *Question) (message string, choices []map[string]any, _ *Failure) {
	if failure := r.runAllSteps(ctx, q.Steps); failure != nil {
		return "", nil, failure
	}
	message = r.evalMessage(ctx, q.Message, r.scope, FormatTitle(q.Argument)+"?")
	if q.Choices == nil {
		return message, nil, nil
	}
	value, err := q.Choices.eval(ctx, r.scope)
	elements, isValid := r.redactor.redactValue(value).([]any)
	for _, element := range elements {
		choice, _ := element.(map[string]any)
		choices, isValid = append(choices, choice), isValid && choice["value"] != nil
	}
	if err == nil && !isValid {
		err = fmt.Errorf("%s: must yield an array of objects, each with a value", q.Choices.Place)
	}
	if err != nil {
		return "", nil, newMappingFailure(err)
	}
	return message, choices, nil
}

// ParseArgument gives an argument that came as text, in a URI or an answer, the type of its schema. Validate refuses what does not fit.
func (t *Tool) ParseArgument(argument, text string) any {
	if kind := t.GetPropertySchema(argument)["type"]; kind == "integer" || kind == "number" || kind == "boolean" {
		if value, err := jsonvalue.Decode([]byte(text), 0); err == nil {
			return value
		}
	}
	return text
}
