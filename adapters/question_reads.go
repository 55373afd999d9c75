package adapters

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// ReadTool returns the read tool whose rights, rules and charges govern the question's steps.
// It is nil if the adapter names none and none can be inferred. Such a question must not run its steps.
func (q *Question) ReadTool() *Tool { return q.readTool }

// resolveQuestionReads sets the read tool of each question of tools. hostTools are the adapter's, if tools are an app's.
func resolveQuestionReads(tools, hostTools map[string]*Tool) {
	reads := map[string]*Tool{}
	for _, group := range []map[string]*Tool{hostTools, tools} {
		for name, tool := range group {
			// A tool that has questions of its own could lead back to the same question.
			if tool != nil && tool.Effect == Read && tool.Questions == nil {
				reads[name] = tool
			}
		}
	}
	for _, tool := range tools {
		if tool == nil {
			continue
		}
		for i := range tool.Questions {
			q := &tool.Questions[i]
			if q.Read == "" {
				q.readTool = inferReadTool(q, reads)
				continue
			}
			q.Place.Key("read").RequireOneOf("read tool without questions", q.Read, slices.Collect(maps.Keys(reads)))
			q.readTool = reads[q.Read]
		}
	}
}

// inferReadTool returns the only tool of reads that starts with the same request as q and makes all of q's others.
// Among several, it returns the only one that searches. Otherwise it returns nil.
func inferReadTool(q *Question, reads map[string]*Tool) *Tool {
	if len(q.Steps) == 0 {
		return nil
	}
	var candidates []*Tool
	for _, tool := range reads {
		lacksRequest := func(s step) bool { return !slices.ContainsFunc(tool.Steps, s.hasSameRoute) }
		if len(tool.Steps) > 0 && tool.Steps[0].hasSameRoute(q.Steps[0]) && !slices.ContainsFunc(q.Steps, lacksRequest) {
			candidates = append(candidates, tool)
		}
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(tool *Tool) bool { return tool.Paging == nil && tool.Searches == nil })
	}
	if len(candidates) != 1 {
		return nil
	}
	return candidates[0]
}

func (s step) hasSameRoute(other step) bool {
	return s.method == other.method && s.template == other.template
}

// NeedsRequests reports whether any of q's steps would be sent to the ERP. It makes no request.
func (r *Execution) NeedsRequests(ctx context.Context, q *Question) bool {
	return slices.ContainsFunc(q.Steps, func(s step) bool {
		if s.When == nil {
			return true
		}
		isTrue, err := s.When.evalCondition(ctx, r.scope)
		return isTrue || err != nil
	})
}

// MapReadArguments returns the arguments of q's read tool that correspond to the run's own: those that read_arguments
// yields or, by default, q's only argument under uses as the read tool's only argument.
func (r *Execution) MapReadArguments(ctx context.Context, q *Question) (map[string]any, *Failure) {
	args := map[string]any{}
	if q.ReadArguments != nil {
		value, err := q.ReadArguments.eval(ctx, r.scope)
		mapped, isObject := value.(map[string]any)
		if err == nil && !isObject {
			err = fmt.Errorf("%s: must yield an object", q.ReadArguments.Place)
		}
		if err != nil {
			return nil, newMappingFailure(err)
		}
		maps.Copy(args, jsonvalue.MapLeaves(mapped, jsonvalue.Scalar).(map[string]any))
	} else if name := q.readTool.findSearchArgument(); name != "" && len(q.Uses) == 1 {
		args[name] = r.call.Args[q.Uses[0]]
	}
	maps.DeleteFunc(args, func(_ string, value any) bool { return value == nil })
	return args, nil
}

// findSearchArgument returns the tool's only argument apart from those for paging, or its only one under searches, or "".
func (t *Tool) findSearchArgument() string {
	names := slices.DeleteFunc(t.ListArgumentNames(), func(name string) bool { return t.Paging != nil && (name == ArgCursor || name == ArgLimit) })
	if len(names) != 1 {
		names = slices.Collect(maps.Keys(t.Searches))
	}
	if len(names) != 1 {
		return ""
	}
	return names[0]
}
