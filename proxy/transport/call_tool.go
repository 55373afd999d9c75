package transport

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func (r *mcpRequest) executeCall(ctx context.Context, tool string, arguments any, answers map[string]string) (*pipeline.Result, error) {
	return r.pipeline.Execute(ctx, r.rc, pipeline.Request{
		Tool: tool, Arguments: arguments, Size: r.bodyBytes, Answers: answers,
		ReportProgress: r.reportProgress, RetainMemory: r.reservation.retainResponseMemory,
	})
}

func (r *mcpRequest) callTool(ctx context.Context) (mcp.Result, error) {
	answers, isElicitationDone, err := r.resumeElicitation(ctx)
	if err != nil {
		return nil, err
	}
	result, err := r.executeCall(ctx, r.getName(), r.getArguments(), answers)
	switch failure := pipeline.AsCallError(err); {
	case failure == nil:
		return &mcp.CallToolResult{
			Meta: buildResultMeta(result), Content: []mcp.Content{&mcp.TextContent{Text: result.Text()}}, StructuredContent: json.RawMessage(result.Encoded),
		}, nil
	case failure.Script != nil: // after a challenge, a client would send the script again
		return toErrorResult(failure), nil
	case !isElicitationDone && (failure.AwaitsCaller && r.supportsElicitation("url") || failure.Question != nil && r.supportsElicitation("form")):
		return r.buildElicitation(failure, answers), nil
	case failure.Reason == pipeline.UnknownTool:
		return nil, newInvalidParamsError(fmt.Sprintf("Unknown tool %.128q.", r.getName()))
	case r.setChallenge(failure), r.rc.Snapshot.Config.Denials == "error" && failure.Reason.Code() != 0:
		return nil, toWireError(failure)
	default:
		return toErrorResult(failure), nil
	}
}

// executeOrFail runs a call for a method whose result cannot hold an error.
func (r *mcpRequest) executeOrFail(ctx context.Context, tool string, args map[string]any) (*pipeline.Result, error) {
	result, err := r.executeCall(ctx, tool, args, nil)
	if failure := pipeline.AsCallError(err); failure != nil {
		r.setChallenge(failure)
		return nil, toWireError(failure)
	}
	return result, nil
}

func buildResultMeta(result *pipeline.Result) mcp.Meta {
	meta := mcp.Meta{metaCallID: result.CallID()}
	if result.ReplayOf != "" {
		meta[metaReplay] = true
	}
	if result.MoreCursor != "" {
		meta[metaMore] = result.MoreCursor
	}
	if len(result.MaskedFields) > 0 {
		meta[metaMasked] = result.MaskedFields
	}
	return meta
}
