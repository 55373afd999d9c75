package builtin

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func getCall(ctx context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	p := call.Pipeline
	stored, err := findCallInOrg(ctx, call)
	if err != nil {
		return nil, err
	}
	// The caller sees no more of the call than its own tool would show now.
	var gate *policies.ToolDecision
	if tool := call.Org.Tools[stored.Tool]; tool != nil && stored.Org != "" {
		gate, _ = call.Subject.EvaluateTool(tool) // nil on a policy error
	}
	isPermitted := gate != nil && gate.Forbidden == nil
	if isPermitted && (stored.State == ledger.Unknown || p.Ledger.IsOrphaned(stored.Call)) {
		p.Recoverer.Reconcile(ctx, stored.ID)
		if stored, err = findCallInOrg(ctx, call); err != nil {
			return nil, err
		}
	}
	result := &pipeline.Result{Value: map[string]any{"id": stored.ID, "tool": stored.Tool, "state": string(stored.State), "time": stored.Admitted.Format(time.RFC3339)}}
	if stored.reason != "" {
		result.Value["reason"] = stored.reason
	}
	if stored.State == stateAwaitingApproval {
		result.Value["url"] = p.Identity.BaseURL() + approvals.Path(stored.ID)
	} else if isPermitted {
		addStoredResponse(result, call, stored, slices.Concat(gate.Masks, call.Masks))
	}
	// An approved read is consumed once its result is returned. A write's retry may still ask for the same response.
	if approval := stored.approval; approval.ID != "" && approval.Write == nil && approval.State != ledger.Pending && !approval.Collected && !stored.State.IsPending() {
		if err := p.Ledger.ConsumeApproval(approval.ID); err != nil {
			return nil, p.MapStoreError(err)
		}
	}
	return result, nil
}

// addStoredResponse adds the result or the failure message of stored to result, under masks.
func addStoredResponse(result *pipeline.Result, call *pipeline.BuiltInCall, stored storedCall, masks policies.Masks) {
	var message string
	if stored.Reply != nil {
		response := pipeline.DecodeStoredResponse(stored.Call, masks)
		message = response.Message
		if stored.State == ledger.Done {
			result.Value["result"], result.MaskedFields = response.Value, response.MaskedFields
		}
	} else if stored.approval.ID != "" {
		message = call.Pipeline.DescribeClosedApproval(call.RequestContext, stored.approval, masks)
	}
	if message != "" {
		result.Value["message"] = message
	}
}
