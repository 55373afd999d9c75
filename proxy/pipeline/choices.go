package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/policies"
)

const maxChoiceTitleBytes = 200

// questionData is what a question's expressions yield, under the caller's masks.
type questionData struct {
	message         string
	choices         []Choice
	hasMaskedValues bool // a choice's value is masked
}

// choiceQuery makes a read send a question's requests instead of its tool's own.
type choiceQuery struct {
	question *adapters.Question
	asker    redactor // has the asking call's tool, masks, arguments and ERP execution
}

// evaluateQuestion runs question's steps on redactor.run, and redacts the message and the choices.
func evaluateQuestion(ctx context.Context, question *adapters.Question, redactor redactor) (questionData, *adapters.Failure) {
	message, records, failure := redactor.run.EvaluateQuestion(ctx, question)
	if failure != nil {
		return questionData{}, failure
	}
	sources, masks := redactor.listSources(), redactor.masks
	for _, record := range records {
		sources = append(sources, record)
	}
	redact := masks.NewRedactor(sources...).RedactMessage
	data := questionData{message: TruncateString(redact(message), maxMessageBytes), hasMaskedValues: masks.Covers(question.Argument)}
	for _, record := range records[:min(len(records), maxChoices+1)] {
		value := jsonvalue.Text(record["value"])
		title := redact(cmp.Or(describeChoice(record, masks), value))
		data.hasMaskedValues = data.hasMaskedValues || redact(value) != value
		data.choices = append(data.choices, Choice{Value: value, Title: TruncateString(title, maxChoiceTitleBytes)})
	}
	return data, nil
}

// describeChoice joins the unmasked fields of record, its name first.
func describeChoice(record map[string]any, masks policies.Masks) string {
	visible, _ := masks.Apply(record)
	var parts []string
	for _, field := range slices.Sorted(maps.Keys(visible)) {
		switch {
		case visible[field] == nil || field == "value":
		case field == "name":
			parts = slices.Insert(parts, 0, jsonvalue.Text(visible[field]))
		default:
			parts = append(parts, jsonvalue.Text(visible[field]))
		}
	}
	return strings.Join(parts, ", ")
}

// lookUpChoices executes query as a call of the question's read tool, with its own ID. That call is authorized,
// rate-limited, evaluated, charged and audited like any read.
func (p *Pipeline) lookUpChoices(ctx context.Context, rc RequestContext, req Request, query *choiceQuery) (questionData, error) {
	question, readTool := query.question, query.question.ReadTool()
	if readTool == nil {
		p.Telemetry.Log.Warn("a question's steps match no single read tool, so they are not run; name one under read",
			zap.String("tool", req.Tool), zap.String("question", question.Name))
		return questionData{}, &CallError{Reason: InvalidArguments, Message: fmt.Sprintf("missing %s, which this tool cannot look up.", question.Argument)}
	}
	readArgs, failure := query.asker.run.MapReadArguments(ctx, question)
	if failure != nil {
		return questionData{}, p.mapERPFailure(failure, query.asker)
	}
	readArgs[adapters.ArgOrg] = rc.Org.ID
	result, err := p.Execute(ctx, rc, Request{Tool: readTool.Name, Arguments: readArgs, Size: req.Size, choiceQuery: query})
	if err != nil {
		return questionData{}, describeFailedLookUp(AsCallError(err), question.Argument, readTool.Name)
	}
	if result.questionData == nil { // the result is the replay of an earlier, approved read
		return questionData{}, &CallError{Reason: InvalidArguments, Message: fmt.Sprintf("missing %s; find it with %s.", question.Argument, readTool.Name)}
	}
	return *result.questionData, nil
}

// sendChoiceQuery is sendRequest for a question's look-up. The masks of both tools apply.
func (p *Pipeline) sendChoiceQuery(ctx context.Context, read *admission, query *choiceQuery) (*erpResponse, error) {
	redactor := query.asker
	redactor.callID, redactor.facts = read.request.id, read.facts.values
	redactor.masks = slices.Concat(read.gate.Masks, query.asker.masks)
	redactor.run.InheritRequests(read.run)
	response := &erpResponse{run: redactor.run, masks: redactor.masks}

	filters := maps.Clone(redactor.args)
	maps.DeleteFunc(filters, func(name string, _ any) bool { return !slices.Contains(query.question.Uses, name) })
	if denial := (&policies.ToolDecision{Masks: redactor.masks}).CheckMaskedFilter(redactor.tool, filters); denial != "" {
		response.isDenied = true
		return response, &CallError{Reason: Denied, Message: denial}
	}
	data, failure := evaluateQuestion(ctx, query.question, redactor)
	if failure != nil {
		callErr := p.mapERPFailure(failure, redactor)
		if failure.Kind == adapters.PreconditionFailed {
			callErr.Reason = InvalidArguments
		}
		return response, callErr
	}
	response.result = &Result{Value: map[string]any{"choices": data.choices}, questionData: &data}
	return response, nil
}

// describeFailedLookUp converts the error of a question's read into that of the call that lacks argument.
func describeFailedLookUp(read *CallError, argument, readTool string) *CallError {
	failure := &CallError{
		Reason: read.Reason, RetryAfter: read.RetryAfter, URL: read.URL, EarlierCallID: read.CallID,
		Message: fmt.Sprintf("missing %s, and looking it up is a call of %s: %s", argument, readTool, read.Message),
	}
	switch read.Reason {
	case NotPermitted:
		failure.Reason = InvalidArguments
		failure.Advice = fmt.Sprintf("Ask the user for %s itself, and call again with it.", argument)
	case ApprovalRequired:
		failure.Reason = InvalidArguments
		failure.Advice = fmt.Sprintf("Give the user the link. Once it is approved, get_call with the id %s has the records; call again with %s.", read.CallID, argument)
	case RateLimited:
		failure.EarlierCallID = "" // such a call has no audit record
	}
	return failure
}
