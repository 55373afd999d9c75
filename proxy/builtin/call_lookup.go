package builtin

import (
	"context"
	"errors"
	"strings"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const stateAwaitingApproval = "awaiting_approval"

// storedCall is a call as the ledger has it: admitted, awaiting approval, or only in the audit log.
type storedCall struct {
	ledger.Call
	reason   string
	approval ledger.Approval // zero if it never requested one
}

// findCallOrg returns the organisation in which the caller made the call that the argument id names.
func findCallOrg(ctx context.Context, p *pipeline.Pipeline, rc pipeline.RequestContext, arguments any) (string, error) {
	args, _ := arguments.(map[string]any)
	id, _ := args["id"].(string)
	stored, err := findOwnCall(ctx, p, rc.Caller.ID, id)
	return stored.Org, err
}

// findCallInOrg returns the call that the argument id names, if the caller made it in this organisation or in none.
func findCallInOrg(ctx context.Context, call *pipeline.BuiltInCall) (storedCall, error) {
	stored, err := findOwnCall(ctx, call.Pipeline, call.Caller.ID, call.GetString("id"))
	if err == nil && stored.Org != call.Org.ID && stored.Org != "" {
		return storedCall{}, newUnknownCallError()
	}
	return stored, err
}

func newUnknownCallError() error { return newArgumentError("id: you have made no call with this id.") }

func findOwnCall(ctx context.Context, p *pipeline.Pipeline, callerID, id string) (storedCall, error) {
	stored, err := findCall(ctx, p.Ledger, strings.ToUpper(strings.TrimSpace(id)))
	if err != nil {
		return storedCall{}, p.MapStoreError(err)
	}
	if stored.Caller != callerID {
		return storedCall{}, newUnknownCallError()
	}
	return stored, nil
}

// findCall returns the zero value if no call has this id.
func findCall(ctx context.Context, store *ledger.Ledger, id string) (stored storedCall, err error) {
	if id == "" {
		return stored, nil
	}
	stored.approval, err = store.GetApproval(id)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return stored, err
	}
	stored.Call, err = store.GetCall(id)
	if !errors.Is(err, ledger.ErrNotFound) {
		return stored, err
	}
	if approval := stored.approval; approval.ID != "" {
		stored.Call = ledger.Call{ID: id, Org: approval.Org, Caller: approval.Caller, Tool: approval.Tool, State: ledger.State(approval.State), Admitted: approval.Created}
		stored.reason = approval.Reason
		if approval.State == ledger.Pending {
			stored.State = stateAwaitingApproval
		}
		return stored, nil
	}
	err = store.Search(ctx, audit.Filter{CallID: id, Kind: string(audit.Call)}, func(entry audit.Entry) error {
		record, err := entry.Record()
		stored.Call = ledger.Call{ID: id, Org: record.Org, Caller: record.Caller, Tool: record.Tool, State: ledger.State(record.Outcome), Admitted: record.Time}
		stored.reason = record.Reason
		if record.Outcome == pipeline.OutcomeReplayed {
			stored.State = ledger.Done
		}
		return err
	})
	return stored, err
}
