package builtin

import (
	"context"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func switchOrg(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	if call.Subject.Closed != "" {
		return nil, &pipeline.CallError{Reason: pipeline.NotPermitted, Message: call.Subject.Closed}
	}
	if err := call.Pipeline.Ledger.SwitchOrg(call.Caller.Connection, call.Org.ID); err != nil {
		return nil, call.Pipeline.MapStoreError(err)
	}
	return &pipeline.Result{Value: map[string]any{"id": call.Org.ID, "name": call.Org.Name}}, nil
}
