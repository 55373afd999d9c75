package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/proxy/script"
)

// scriptHost serves the calls that one script makes.
type scriptHost struct {
	outer            *pipeline.BuiltInCall
	innerContext     pipeline.RequestContext // from which each inner call starts
	isIntentRecorded bool
	callErrors       map[string]*pipeline.CallError // by the call_id that the script received
	report           scriptReport
}

func (r *Registry) execute(ctx context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	if call.ScriptID != "" {
		return nil, &pipeline.CallError{Reason: pipeline.NotPermitted, Message: "A script cannot run execute."}
	}
	innerContext, err := buildInnerContext(call)
	if err != nil {
		return nil, err
	}
	host := &scriptHost{outer: call, innerContext: innerContext, callErrors: map[string]*pipeline.CallError{}}
	call.SetScriptReport(&host.report)
	outcome, err := r.scripts.Run(ctx, call.Caller.ID, call.GetString("code"), call.Snapshot.Config.Agents.MaxResultBytes, host)
	if err == nil {
		return host.buildResult(outcome)
	}
	call.SetScriptReport(nil)
	if errors.Is(err, script.ErrBusy) || errors.Is(err, script.ErrCallerBusy) {
		return nil, &pipeline.CallError{Reason: pipeline.Busy, Message: err.Error() + ".", RetryAfter: 5 * time.Second}
	}
	call.Pipeline.Telemetry.Log.Error("a script could not be run", zap.String("call_id", call.ID), zap.Error(err))
	return nil, &pipeline.CallError{Reason: pipeline.Busy, Message: "The proxy cannot run scripts just now; its log says why.", RetryAfter: 30 * time.Second, Cause: err}
}

// buildInnerContext starts inner calls in the connection's active organisation. The pipeline may have selected
// another one only to authorize execute, and a read that names no organisation must not go there.
func buildInnerContext(call *pipeline.BuiltInCall) (pipeline.RequestContext, error) {
	rc := call.RequestContext
	rc.ScriptID = call.ID
	if call.IsOrgNamed || call.Org.ID == call.ActiveOrg {
		return rc, nil
	}
	caller, err := call.Caller.ForOrg(call.Pipeline.Ledger, call.Snapshot.Config, call.ActiveOrg)
	if err != nil {
		return rc, call.Pipeline.MapStoreError(err)
	}
	rc, err = rc.WithCaller(caller)
	if err != nil {
		return rc, call.Pipeline.MapPolicyError(err)
	}
	return rc, nil
}

func (h *scriptHost) buildResult(outcome script.Outcome) (*pipeline.Result, error) {
	h.report.logs = outcome.Logs
	if outcome.Failure != nil {
		h.report.exception = outcome.Failure.Thrown
		return nil, h.buildError(outcome.Failure.Message, h.callErrors[outcome.Failure.CallID])
	}
	result := &pipeline.Result{Value: h.report.listCallsAndLogs(), Note: h.report.getAdvice()}
	result.Value["result"] = nil
	if outcome.Result != nil {
		result.Value["result"] = outcome.Result
	} else if outcome.Logs == nil {
		result.Note += " The script returned nothing: code is a function's body, so end it with return."
	}
	if outcome.Truncations != nil {
		result.Value["cut"] = outcome.Truncations
		result.Note += " The result was cut for its length. For the rest, use a script that only reads, and returns less."
	}
	result.Note = strings.TrimSpace(result.Note)
	return result, nil
}

// buildError returns the error of a failed script. inner is the uncaught error of one of its calls, or nil.
func (h *scriptHost) buildError(message string, inner *pipeline.CallError) *pipeline.CallError {
	failure := &pipeline.CallError{Reason: pipeline.ScriptFailed, Message: message}
	if inner == nil {
		return failure
	}
	failure.URL = inner.URL
	if inner.CallID != h.outer.ID {
		failure.EarlierCallID = inner.CallID
	}
	// After a write, the reason must not invite a client to run the script again.
	if h.report.writes == nil {
		failure.Reason, failure.RetryAfter = inner.Reason, inner.RetryAfter
	} else if !slices.Contains([]pipeline.Reason{pipeline.RateLimited, pipeline.Busy, pipeline.ERPUnavailable}, inner.Reason) {
		failure.Reason = inner.Reason
	}
	return failure
}

// Call implements countersign.call.
func (h *scriptHost) Call(ctx context.Context, name string, arguments any) ([]byte, script.Thrown) {
	value, exception := h.executeInnerCall(ctx, name, arguments)
	if exception != nil {
		return nil, exception
	}
	return jsonvalue.Encode(value), nil
}

// Search implements countersign.search with search_tools.
func (h *scriptHost) Search(ctx context.Context, query string) ([]byte, script.Thrown) {
	value, exception := h.executeInnerCall(ctx, "search_tools", map[string]any{"query": query})
	result, _ := value.(map[string]any)
	return jsonvalue.Encode(result["items"]), exception
}

// executeInnerCall runs one call through the pipeline, under its own ID and the active configuration.
func (h *scriptHost) executeInnerCall(ctx context.Context, name string, arguments any) (any, script.Thrown) {
	// The source is on disk before any of its calls, so that a crash leaves none unexplained.
	if !h.isIntentRecorded {
		if err := h.outer.RecordIntent(); err != nil {
			return nil, h.throwWithoutCall(err)
		}
		h.isIntentRecorded = true
	}
	p, rc := h.outer.Pipeline, h.innerContext
	rc.Snapshot = p.GetSnapshot()
	req := p.Unwrap(rc, pipeline.Request{Tool: name, Arguments: arguments, Size: len(jsonvalue.Encode(arguments))})
	if h.outer.ReportProgress != nil && rc.Snapshot.HasTool(req.Tool) {
		h.outer.ReportProgress(req.Tool, 0)
	}
	result, err := p.Execute(ctx, rc, req)
	if failure := pipeline.AsCallError(err); failure != nil {
		h.report.addError(failure)
		return nil, h.throw(failure)
	}
	h.report.addResult(result)
	if req.Tool == "switch_org" {
		h.innerContext = *result.Call.Context
	}
	if len(result.Encoded) > script.MaxResponseBytes {
		return nil, script.Thrown{"call_id": result.CallID(), "message": fmt.Sprintf(
			"The call is done, but its result is larger than the %d MiB that a script takes at once. Ask for fewer records.", script.MaxResponseBytes>>20)}
	}
	return script.ConvertResult(result.Call.Tool.Output, pipeline.DecodeObject(result.Encoded)), nil
}

// Spec implements countersign.spec. It shows what tools/list would, so it has a list's rate limit and no audit record.
func (h *scriptHost) Spec(ctx context.Context, name string) ([]byte, script.Thrown) {
	p, rc := h.outer.Pipeline, h.innerContext
	rc.Snapshot = p.GetSnapshot()
	if err := p.CheckListRate(rc); err != nil {
		return nil, h.throwWithoutCall(err)
	}
	rc, err := p.Reauthenticate(ctx, rc)
	if err != nil {
		return nil, h.throwWithoutCall(err)
	}
	orgs, err := p.ListOrgContexts(rc)
	if err != nil {
		return nil, h.throwWithoutCall(p.MapStoreError(err))
	}
	for _, org := range orgs {
		if tool := org.Org.Tools[name]; tool != nil && org.IsPermitted(tool) {
			return jsonvalue.Encode(describeTool(p, org, tool)), nil
		}
	}
	return nil, h.throwWithoutCall(pipeline.NewUnknownToolError(rc, pipeline.Request{Tool: name}))
}

// throwWithoutCall throws an error that has no call of its own, under the script's call ID.
func (h *scriptHost) throwWithoutCall(err error) script.Thrown {
	failure := pipeline.AsCallError(err)
	failure.CallID = h.outer.ID
	return h.throw(failure)
}

// throw omits "Nothing was written", which a script could quote in a result for which it is false.
func (h *scriptHost) throw(failure *pipeline.CallError) script.Thrown {
	h.callErrors[failure.CallID] = failure
	exception := script.Thrown(failure.Fields())
	exception["message"] = fmt.Sprintf("%s: %s %s", failure.Reason, failure.Message, failure.GetAdvice())
	return exception
}
