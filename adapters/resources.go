package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxRelated = 100

// EvalResource names the record that the call writes to, or is empty.
func (r *Execution) EvalResource(ctx context.Context) (string, *Failure) {
	if r.tool.Resource == nil {
		return "", nil
	}
	value, err := r.tool.Resource.eval(ctx, r.scope)
	name, ok := value.(string)
	if err == nil && !ok {
		err = fmt.Errorf("%s: must yield a string", r.tool.Resource.Place)
	}
	if err != nil {
		return "", newMappingFailure(err)
	}
	return name, nil
}

// EvalRelatedResources names the other records whose history bears on the call. It needs the facts.
func (r *Execution) EvalRelatedResources(ctx context.Context) (names []string, _ *Failure) {
	if r.tool.Related == nil {
		return nil, nil
	}
	value, err := r.tool.Related.eval(ctx, r.scope)
	elements, isList := value.([]any)
	if !isList {
		elements = []any{value}
	}
	for _, element := range elements {
		if name, ok := element.(string); ok {
			names = append(names, name)
		}
	}
	if err == nil && (len(names) != len(elements) || len(names) > maxRelated) {
		err = fmt.Errorf("%s: must yield a string, or an array of up to %d", r.tool.Related.Place, maxRelated)
	}
	if err != nil {
		return nil, newMappingFailure(err)
	}
	return names, nil
}

// EvalCreatedResource names the record that a write has made, from its result before any mask. It is empty if the tool names none.
func (r *Execution) EvalCreatedResource(ctx context.Context, result map[string]any) (string, error) {
	if r.tool.Creates == nil {
		return "", nil
	}
	scope := maps.Clone(r.scope)
	scope["result"] = result
	value, err := r.tool.Creates.eval(ctx, scope)
	// jq adds null to a string without complaint.
	if name, ok := value.(string); ok && !slices.ContainsFunc([]string{":", ":null"}, func(end string) bool { return strings.HasSuffix(name, end) }) {
		return name, nil
	}
	return "", errors.Join(err, fmt.Errorf("%s: the result names no record", r.tool.Creates.Place))
}

// EvalResources names the records whose history a call would see.
func (t *Tool) EvalResources(ctx context.Context, org Org, args, facts map[string]any) ([]string, error) {
	r := &Execution{tool: t, scope: map[string]any{"args": args, "facts": facts, "org": org.toScope()}}
	local, failure := r.EvalResource(ctx)
	related, failureRelated := r.EvalRelatedResources(ctx)
	failure = cmp.Or(failure, failureRelated)
	if failure != nil {
		return nil, errors.Join(errors.New(failure.Message), failure.Cause)
	}
	return slices.DeleteFunc(append(related, local), func(name string) bool { return name == "" }), nil
}
