package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// Success is a call that the ERP carried out.
type Success struct {
	Result      map[string]any
	Next        *Page // nil on the last page
	Unchanged   bool  // a write that the ERP already had
	ResultError error // why a write's Result is incomplete; quotes no data
}

// Send runs the tool's steps, once. If one fails after a write, it undoes what it can.
func (r *Execution) Send(ctx context.Context) (Success, *Failure) {
	failure := r.runSteps(ctx)
	changed := r.writtenSteps != nil
	resultError := r.resultError
	for i := range r.tool.Finally {
		r.usage = resourceUsage{}
		_ = r.runStep(context.WithoutCancel(ctx), &r.tool.Finally[i]) // clearing up changes no outcome
	}
	if failure != nil {
		return Success{}, failure
	}
	value, err := r.tool.Result.eval(context.WithoutCancel(ctx), r.scope) // a write's id must not be lost
	result, schemaError := r.conformToOutputSchema(value)
	err = cmp.Or(err, schemaError)
	if r.tool.Effect != Read {
		return Success{Result: result, Unchanged: !changed, ResultError: cmp.Or(resultError, err)}, nil
	}
	success := Success{Result: result}
	if err == nil && r.tool.Paging != nil {
		success.Next, err = r.getNextPage(ctx, result)
	}
	if err != nil {
		return Success{}, &Failure{Kind: Unavailable, Message: "The ERP's reply is not what the adapter expects.", Cause: err}
	}
	return success, nil
}

func (r *Execution) runSteps(ctx context.Context) *Failure {
	steps := r.tool.Steps
	for i := range steps {
		failure := r.runStep(ctx, &steps[i])
		if failure == nil && r.resultError != nil && slices.ContainsFunc(steps[i+1:], step.isWrite) {
			failure = &Failure{Kind: Unavailable, Message: unreadableReplyMessage, Cause: r.resultError} // the next write would be built on null
		}
		if failure == nil {
			continue
		}
		if r.writtenSteps == nil {
			return failure
		}
		ctx, rest := context.WithoutCancel(ctx), steps[i:]
		switch {
		case failure.Kind == Unknown:
			failure.Message += " Written before that: " + r.describeWrites(ctx, r.writtenSteps) + "."
			return failure
		case slices.ContainsFunc(rest, step.isWrite) || failure.Kind == PreconditionFailed:
			return r.undoWrites(ctx, failure)
		case slices.ContainsFunc(rest, func(s step) bool { return s.Require != nil }):
			return &Failure{Kind: Unknown, Message: "The write was sent, but could not be confirmed. " + failure.Message, Cause: failure.Cause}
		default:
			r.resultError = errors.Join(errors.New("a read after the write failed"), failure.Cause)
			return nil
		}
	}
	return nil
}

// undoWrites takes the run's writes back, latest first.
func (r *Execution) undoWrites(ctx context.Context, failure *Failure) *Failure {
	written := slices.Compact(slices.Clone(r.writtenSteps))
	undone := map[string]bool{}
	var notes []string
	for _, s := range slices.Backward(written) {
		if s.Undo == nil {
			continue
		}
		r.usage, r.acceptedWriteCount = resourceUsage{}, 0
		if failed := r.runAllSteps(ctx, s.Undo); failed == nil {
			undone[s.Name] = r.acceptedWriteCount > 0 // steps that were all skipped took nothing back
		} else {
			notes = append(notes, fmt.Sprintf("Undoing step %s failed: %s", s.Name, failed.Message))
			failure.Cause = errors.Join(failure.Cause, failed.Cause)
		}
	}
	remaining := slices.DeleteFunc(written, func(s *step) bool { return undone[s.Name] || undone[s.UndoneBy] })
	if len(remaining) > 0 {
		failure.Kind, failure.RetryAfter = Partial, 0
		notes = append(notes, "Left in the ERP: "+r.describeWrites(ctx, remaining)+".")
	} else {
		notes = append(notes, "The earlier steps were undone.")
	}
	if failure.Kind == PreconditionFailed {
		failure.Kind = Rejected
	}
	failure.Message += " " + strings.Join(notes, " ")
	return failure
}

func (r *Execution) describeWrites(ctx context.Context, written []*step) string {
	var parts []string
	for _, s := range slices.Compact(slices.Clone(written)) {
		fallback := fmt.Sprintf("what step %s wrote", s.Name)
		if values, ok := r.stepValues[s.Name].([]any); ok && s.ForEach != nil {
			fallback += fmt.Sprintf(" for its first %d items", len(values))
		}
		parts = append(parts, r.evalMessage(ctx, s.Leaves, r.scope, fallback))
	}
	return strings.Join(parts, "; ")
}

// Recover looks in the ERP for the write of this run's call, and only reads.
// A nil result proves nothing: the write may still arrive.
func (r *Execution) Recover(ctx context.Context) (map[string]any, error) {
	recovery := r.tool.Recover
	if recovery == nil {
		return nil, nil
	}
	clear(r.stepValues)
	r.usage = resourceUsage{}
	if failure := r.runAllSteps(ctx, recovery.Steps); failure != nil {
		return nil, cmp.Or(failure.Cause, errors.New("a request of recover could not be sent"))
	}
	value, err := recovery.Result.eval(ctx, r.scope)
	if isNoValue(err) || isBlank(value) && err == nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	result, _ := r.conformToOutputSchema(value) // the write is found, whatever its fields look like
	return result, nil
}

// recoversAll reports whether what Recover finds shows that all of the tool's writes stand.
// With several, finding one says nothing of the others, unless the adapter says that it checks them.
func (t *Tool) recoversAll() bool {
	writes := slices.DeleteFunc(slices.Clone(t.Steps), func(s step) bool { return !s.isWrite() })
	return t.Recover.ProvesAll || len(writes) == 1 && writes[0].ForEach == nil
}

// DescribePartialRecovery returns, once Recover has found the write, why the call is only partially written.
// It returns "" if the call is done.
func (r *Execution) DescribePartialRecovery(ctx context.Context) string {
	if !r.tool.recoversAll() {
		return "The ERP holds at least part of this call; its later steps may not have been made."
	}
	// Cancellation must not make a condition fail.
	if failure := r.checkConditions(context.WithoutCancel(ctx), &step{Effect: Read, Require: r.tool.Recover.Require}, r.scope); failure != nil {
		return failure.Message
	}
	return ""
}

// isBlank reports what jq makes of a record that is not there.
func isBlank(value any) bool {
	blank := true
	jsonvalue.MapLeaves(value, func(leaf any) any {
		blank = blank && (leaf == nil || leaf == false || leaf == "" || leaf == "null")
		return nil
	})
	return blank
}

// conformToOutputSchema makes a value into a result that fits the output schema, by dropping the fields that do not.
func (r *Execution) conformToOutputSchema(value any) (result map[string]any, schemaError error) {
	switch value := r.redactor.redactValue(value).(type) {
	case map[string]any:
		result = maps.Clone(value) // its fields are changed from here on
	case []any:
		result = map[string]any{"items": value}
	case nil:
		result = map[string]any{}
	default:
		result = map[string]any{"value": value}
	}
	if r.tool.output == nil {
		return result, nil
	}
	for _, violation := range collectValidationErrors(r.tool.output.Validate(result)) {
		schemaError = fmt.Errorf("%s: the result does not fit the output schema", r.tool.Result.Place)
		if len(violation.path) == 0 {
			return map[string]any{}, schemaError
		}
		schemaError = fmt.Errorf("%w at %s", schemaError, violation.path[0])
		delete(result, violation.path[0])
	}
	return result, schemaError
}
