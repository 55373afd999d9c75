package pipeline

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
)

const maxChoices = 25

// Question is one that the person must answer before the call can continue.
type Question struct {
	Name     string
	Argument string
	Message  string
	Schema   map[string]any // of the argument
	Choices  []Choice       // nil if any value is accepted
}

// Choice is one possible answer to a Question.
type Choice struct {
	Value string `json:"value"`
	Title string `json:"title"`
}

// String quotes the ERP's text, so that no record can imitate another line.
func (q *Question) String() string {
	lines := []string{q.Message}
	for _, choice := range q.Choices {
		lines = append(lines, fmt.Sprintf("- %s %q: %q", q.Argument, choice.Value, choice.Title))
	}
	return strings.Join(lines, "\n")
}

// AnswerKey is the key of an answer in Request.Answers.
func AnswerKey(question, argument string) string { return question + " " + argument }

// answerQuestions returns received with the arguments that the tool can ask for. It fails at the first that needs the person.
func (p *Pipeline) answerQuestions(ctx context.Context, access *toolAccess, req Request, received map[string]any) (map[string]any, error) {
	tool, args := access.tool, map[string]any{}
	maps.Copy(args, received)
	for i := range tool.Questions {
		question := &tool.Questions[i]
		if value := args[question.Argument]; value != nil && value != "" {
			continue
		}
		delete(args, question.Argument)
		answer, isAnswered := req.Answers[AnswerKey(question.Name, question.Argument)]
		if !isAnswered {
			var err error
			if answer, err = p.askQuestion(ctx, access, req, question, args); err != nil {
				return nil, err
			}
		}
		args[question.Argument] = tool.ParseArgument(question.Argument, answer)
	}
	for _, question := range tool.Questions {
		for _, name := range question.Uses {
			delete(args, name)
		}
	}
	return args, nil
}

// askQuestion returns the answer if there is exactly one choice. Otherwise its error holds the question.
func (p *Pipeline) askQuestion(ctx context.Context, access *toolAccess, req Request, question *adapters.Question, received map[string]any) (string, error) {
	tool, org := access.tool.GetCallerView(), access.Org
	args, err := checkArguments(access, tool, received)
	if err != nil {
		return "", err
	}
	login, err := p.requireERPLogin(access.RequestContext)
	if err != nil {
		return "", err
	}
	run := org.ERP.NewExecution(tool, adapters.Call{ID: req.id, Time: req.requestedAt, Org: org.Org, Args: args, Login: login, Observe: p.Telemetry.NewERPObserver(org.ERPName)})
	data, err := p.prepareQuestion(ctx, access, req, question, redactor{callID: req.id, tool: tool, masks: access.gate.Masks, run: run, args: args})
	if err != nil {
		return "", err
	}
	argument := question.Argument
	failure := &CallError{Reason: InvalidArguments, auditMessage: "missing " + argument}
	switch {
	case question.Choices != nil && len(data.choices) == 0:
		failure.Message = fmt.Sprintf("missing %s, and nothing in the ERP matches.", argument)
	case len(data.choices) > maxChoices:
		failure.Message = fmt.Sprintf("missing %s, and more than %d records match; be more exact.", argument, maxChoices)
	case data.hasMaskedValues:
		failure.Message = fmt.Sprintf("missing %s, whose values are masked for you.", argument)
	case len(data.choices) == 1:
		return data.choices[0].Value, nil
	default:
		failure.Question = &Question{Name: question.Name, Argument: argument, Message: data.message, Schema: tool.GetPropertySchema(argument), Choices: data.choices}
		failure.Message = failure.Question.String()
		failure.Advice = fmt.Sprintf("Ask the user, and do not guess. Then call again with their answer in %s.", argument)
	}
	return "", failure
}

// prepareQuestion evaluates question on asker.run. If that needs an ERP request, it is executed as a read of its own.
func (p *Pipeline) prepareQuestion(ctx context.Context, access *toolAccess, req Request, question *adapters.Question, asker redactor) (questionData, error) {
	if asker.run.NeedsRequests(ctx, question) {
		return p.lookUpChoices(ctx, access.RequestContext, req, &choiceQuery{question: question, asker: asker})
	}
	data, failure := evaluateQuestion(ctx, question, asker)
	if failure != nil {
		return data, p.mapERPFailure(failure, asker)
	}
	return data, nil
}
