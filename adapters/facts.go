package adapters

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
)

// LookUpFacts runs the tool's look-ups and returns its facts, each present and of its declared type.
func (r *Execution) LookUpFacts(ctx context.Context) (map[string]any, *Failure) {
	clear(r.stepValues)
	clear(r.etags)
	r.usage = resourceUsage{}
	if failure := r.runAllSteps(ctx, r.tool.Lookups); failure != nil {
		return nil, failure
	}
	facts := make(map[string]any, len(r.tool.Facts))
	for _, name := range r.tool.factNames {
		fact := r.tool.Facts[name]
		value, err := fact.Value.eval(ctx, r.scope)
		typed, ok := convertFactValue(fact.Type, fact.Of, value)
		if err == nil && !ok {
			err = fmt.Errorf("%s: the value is not of type %s", fact.Place, fact.Type)
		}
		if err != nil {
			message := fmt.Sprintf("The ERP's record has no %s of type %s, so policy cannot judge the call.", name, fact.Type)
			return nil, &Failure{Kind: PreconditionFailed, Message: message, Cause: err}
		}
		// Policy's messages may quote a fact, and policy must not judge a changed one.
		if !reflect.DeepEqual(typed, r.redactor.redactValue(typed)) {
			message := fmt.Sprintf("The %s of the ERP's record holds a credential, so policy cannot judge the call.", name)
			return nil, &Failure{Kind: PreconditionFailed, Message: message, Cause: fmt.Errorf("%s: the value holds a secret", fact.Place)}
		}
		facts[name] = typed
	}
	r.scope["facts"] = facts
	return facts, nil
}

func convertFactValue(kind, elementType string, value any) (any, bool) {
	switch kind {
	case "boolean":
		_, ok := value.(bool)
		return value, ok
	case "decimal", "integer":
		number, err := money.Parse(jsonvalue.Text(value))
		if kind == "integer" {
			return number.Reduced().Number(), err == nil && number.IsInteger()
		}
		return number.Number(), err == nil
	case "list":
		elements, ok := value.([]any)
		typed := make([]any, len(elements))
		for i := 0; ok && i < len(elements); i++ {
			typed[i], ok = convertFactValue(elementType, "", elements[i])
		}
		return typed, ok
	case "date":
		_, err := time.Parse(time.DateOnly, jsonvalue.Text(value))
		return value, err == nil
	default:
		_, ok := value.(string)
		return value, ok
	}
}

// ConvertFacts gives facts that a person wrote the types that LookUp would. It refuses one that the tool lacks, and a missing one.
func (t *Tool) ConvertFacts(input map[string]any) (map[string]any, error) {
	facts := map[string]any{}
	for name := range input {
		if _, cached := t.Facts[name]; !cached {
			return nil, fmt.Errorf("%s has no fact %q; %s", t.Name, name, source.SuggestName(name, t.factNames))
		}
	}
	for _, name := range t.factNames {
		var ok bool
		facts[name], ok = convertFactValue(t.Facts[name].Type, t.Facts[name].Of, input[name])
		if !ok {
			return nil, fmt.Errorf("%s needs the fact %s, of type %s; its facts are %s", t.Name, name, t.Facts[name].Type, strings.Join(t.factNames, ", "))
		}
	}
	return facts, nil
}
