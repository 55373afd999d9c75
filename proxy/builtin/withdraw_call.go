package builtin

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func withdrawCall(ctx context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	stored, err := findCallInOrg(ctx, call)
	if err != nil {
		return nil, err
	}
	if store := call.Pipeline.Ledger; stored.approval.State != ledger.Withdrawn {
		err := store.CloseApproval(stored.approval, ledger.Withdrawn, call.Caller.ID, "", "")
		if errors.Is(err, ledger.ErrNotPending) {
			return nil, newArgumentError("id: this call does not wait for approval; get_call says what became of it.")
		}
		if err := errors.Join(err, store.ConsumeApproval(stored.ID)); err != nil {
			return nil, call.Pipeline.MapStoreError(err)
		}
	}
	return &pipeline.Result{Value: map[string]any{"id": stored.ID, "state": string(ledger.Withdrawn)}}, nil
}
