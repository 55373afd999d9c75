package transport

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const (
	approvalKey = "approval"
	// approvalTimeout is how long a retry waits for a person who agreed to open the approval page. Clients time out after a minute.
	approvalTimeout = 40 * time.Second
	inputStateTTL   = time.Hour
)

// supportsElicitation reports whether the client can ask its user in mode. Only a stateless client declares that in each request.
func (e envelope) supportsElicitation(mode string) bool {
	capabilities, _ := e.getMeta()[mcp.MetaKeyClientCapabilities].(map[string]any)
	modes, isDeclared := capabilities["elicitation"].(map[string]any)
	return e.isStateless() && (modes[mode] != nil || isDeclared && len(modes) == 0 && mode == "form")
}

// inputState goes to the client, encrypted, with a request for input, and comes back with the answer.
// Replaying it gains nothing: an answer is only an argument, and the ledger consumes an approval once.
type inputState struct {
	Expires time.Time         `json:"Expires"`
	Answers map[string]string `json:"Answers"` // by pipeline.AnswerKey

	Approval string   `json:"Approval"` // the call that awaits approval; empty for a question
	Key      string   `json:"Key"`
	Argument string   `json:"Argument"` // Key and Argument identify the question
	Choices  []string `json:"Choices"`  // empty if any value is accepted
}

// getStatePurpose binds an inputState to its caller, tool and arguments.
func (r *mcpRequest) getStatePurpose() string {
	return string(ledger.Fingerprint("elicitation", r.rc.Caller.ID, r.getName(), string(jsonvalue.Encode(r.getArguments()))))
}

// buildElicitation asks the user for failure's question, or to open its approval page. answers are the earlier ones.
func (r *mcpRequest) buildElicitation(failure *pipeline.CallError, answers map[string]string) *mcp.CallToolResult {
	state := inputState{Expires: time.Now().Add(inputStateTTL), Answers: answers}
	requests := mcp.InputRequestMap{}
	if question := failure.Question; question != nil {
		state.Key, state.Argument = question.Name, question.Argument
		for _, choice := range question.Choices {
			state.Choices = append(state.Choices, choice.Value)
		}
		requests[question.Name] = &mcp.ElicitParams{Mode: "form", Message: question.Message, RequestedSchema: buildFormSchema(question)}
	} else {
		state.Approval = failure.CallID
		requests[approvalKey] = &mcp.ElicitParams{Mode: "url", URL: failure.URL, Message: failure.Message}
	}
	return &mcp.CallToolResult{
		Meta: buildErrorMeta(failure), Content: []mcp.Content{},
		InputRequests: requests, RequestState: r.pipeline.TokenCipher.Seal(r.getStatePurpose(), state),
	}
}

// buildFormSchema returns the flat schema that MCP's form elicitation requires.
func buildFormSchema(question *pipeline.Question) map[string]any {
	field := map[string]any{"type": question.Schema["type"], "title": adapters.FormatTitle(question.Argument)}
	if question.Choices != nil {
		var options []any
		for _, choice := range question.Choices {
			options = append(options, map[string]any{"const": choice.Value, "title": choice.Title})
		}
		field["type"], field["oneOf"] = "string", options
	}
	return map[string]any{"type": "object", "properties": map[string]any{question.Argument: field}, "required": []any{question.Argument}}
}

// resumeElicitation reads the client's response to the last request for input. isDone means that the user must not be asked again.
func (r *mcpRequest) resumeElicitation(ctx context.Context) (answers map[string]string, isDone bool, err error) {
	encryptedState, _ := r.params["requestState"].(string)
	responses, _ := r.params["inputResponses"].(map[string]any)
	if encryptedState == "" {
		return readAcceptedAnswers(responses), false, nil // they need no state, since the agent could pass them as arguments
	}
	var state inputState
	if !r.pipeline.TokenCipher.Open(r.getStatePurpose(), encryptedState, &state) || time.Now().After(state.Expires) {
		return nil, false, newInvalidParamsError("requestState is not that of this call, or has expired.")
	}
	if state.Approval != "" {
		response, hasResponse := responses[approvalKey].(map[string]any)
		r.awaitApproval(ctx, state.Approval, response["action"])
		return state.Answers, hasResponse, nil
	}
	answers = state.Answers
	key := pipeline.AnswerKey(state.Key, state.Argument)
	if answer, isAccepted := readAcceptedAnswers(responses)[key]; isAccepted && (len(state.Choices) == 0 || slices.Contains(state.Choices, answer)) {
		answers = map[string]string{key: answer}
		maps.Copy(answers, state.Answers)
	}
	response, hasResponse := responses[state.Key].(map[string]any)
	return answers, hasResponse && response["action"] != "accept", nil
}

func readAcceptedAnswers(responses map[string]any) map[string]string {
	if len(responses) == 0 {
		return nil
	}
	answers := map[string]string{}
	for question, element := range responses {
		response, _ := element.(map[string]any)
		content, _ := response["content"].(map[string]any)
		for argument, value := range content {
			if response["action"] == "accept" && value != nil && len(question) <= pipeline.MaxNameBytes {
				answers[pipeline.AnswerKey(question, argument)] = jsonvalue.Text(value)
			}
		}
	}
	return answers
}

// awaitApproval handles the user's action, which approves nothing: it only says whether to wait for the approval page.
func (r *mcpRequest) awaitApproval(ctx context.Context, id string, action any) {
	store := r.pipeline.Ledger
	if action == "decline" {
		if approval, err := store.GetApproval(id); err == nil {
			_ = store.CloseApproval(approval, ledger.Withdrawn, r.rc.Caller.ID, "", "The user declined to open it.") // the call reports its state
		}
	}
	if action == "accept" && r.pipeline.CheckCallRate(r.rc) == nil {
		r.pipeline.PollUntil(ctx, r.rc, approvalTimeout, func() bool {
			approval, err := store.GetApproval(id)
			call, _ := store.GetCall(id) // there is none until it is approved
			return err != nil || approval.State != ledger.Pending && call.State != ledger.Sending
		})
	}
}
