package builtin

import (
	"context"
	"fmt"
	"maps"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func unwrapCallTool(_ *pipeline.Pipeline, _ pipeline.RequestContext, args map[string]any) (pipeline.Request, bool) {
	innerArgs := map[string]any{}
	if received, ok := args["arguments"].(map[string]any); ok {
		innerArgs = maps.Clone(received)
	}
	if org := args[adapters.ArgOrg]; innerArgs[adapters.ArgOrg] == nil && org != nil {
		innerArgs[adapters.ArgOrg] = org
	}
	return pipeline.Request{Tool: jsonvalue.Text(args["name"]), Arguments: innerArgs}, true
}

func unwrapReadMore(p *pipeline.Pipeline, rc pipeline.RequestContext, args map[string]any) (pipeline.Request, bool) {
	continuation, ok := p.DecodeContinuation(rc, jsonvalue.Text(args["cursor"]))
	if !ok {
		return pipeline.Request{}, false
	}
	innerArgs := pipeline.DecodeObject([]byte(continuation.Args))
	innerArgs[adapters.ArgOrg] = continuation.Org
	return pipeline.Request{Tool: continuation.Tool, Arguments: innerArgs, Continuation: continuation}, true
}

// rejectWrapper runs only for a wrapper inside a wrapper, or for a cursor that could not be decrypted.
func rejectWrapper(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	if call.IsUnwrapped {
		return nil, newArgumentError(fmt.Sprintf("name: call %s itself.", call.Tool.Name))
	}
	return nil, newArgumentError("cursor: this is not from a result of yours.")
}
