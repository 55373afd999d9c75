package builtin

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func revokeConnection(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	revoked, err := call.Pipeline.Ledger.RevokeConnection(call.Caller.ID, call.Caller.ID, call.GetString("id"))
	if errors.Is(err, ledger.ErrNotFound) {
		return nil, newArgumentError("id: you have no connection with this id.")
	}
	if err != nil {
		return nil, call.Pipeline.MapStoreError(err)
	}
	return &pipeline.Result{Value: map[string]any{"id": revoked.ID, "revokedAt": formatOptionalTime(revoked.Revoked)}}, nil
}
