package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

// CallRebuilder implements ledger.CallRebuilder with the adapters of Snapshot. It makes no request to an ERP.
type CallRebuilder struct{ Snapshot *snapshot.Snapshot }

func (r CallRebuilder) findTool(orgID, name string) (*snapshot.Org, *adapters.Tool, error) {
	org := r.Snapshot.Orgs[orgID]
	if org == nil || org.Tools[name] == nil {
		return nil, nil, fmt.Errorf("the configuration has no tool %s in the organisation %s", name, orgID)
	}
	return org, org.Tools[name], nil
}

// RebuildAdmission reverses callRecord.buildIntent.
func (r CallRebuilder) RebuildAdmission(ctx context.Context, intent audit.Record) (*ledger.Admission, error) {
	if r.Snapshot.BuiltIn[intent.Tool] != nil {
		return nil, nil // a script's intent holds nothing; its calls have their own records
	}
	if intent.Details == nil {
		return nil, errors.New("its details were erased")
	}
	org, tool, err := r.findTool(intent.Org, intent.Tool)
	if err != nil {
		return nil, err
	}
	admission := &ledger.Admission{Location: org.Location}
	if admission.Charges, admission.Credits, err = parseCharges(intent.Details["charges"]); err != nil {
		return nil, err
	}
	if tool.Effect == adapters.Read {
		return admission, nil
	}
	args, isObject := intent.Details["args"].(map[string]any)
	if !isObject {
		return nil, errors.New("its record has no arguments")
	}
	facts, _ := intent.Details["facts"].(map[string]any)
	idempotencyKey, _ := intent.Details["idempotency_key"].(string)
	resource, failure := org.ERP.NewExecution(tool, adapters.Call{ID: intent.CallID, Time: intent.Time, Org: org.Org, Args: args}).EvalResource(ctx)
	if failure != nil {
		return nil, errors.Join(errors.New(failure.Message), failure.Cause)
	}
	admission.DedupKeys = newClaim(org.ID, intent.Caller, intent.Tool, idempotencyKey, args)
	admission.DedupKeys.Resource = ledger.Resource(org.ID, resource)
	admission.Pending = recoveryPayload{Args: args, Facts: facts, Time: intent.Time}.encode()
	return admission, nil
}

// parseCharges reads the charges in a record's details.
func parseCharges(value any) (spends []ledger.Charge, credits money.Decimal, err error) {
	charges, _ := value.([]any)
	for _, element := range charges {
		charge, _ := element.(map[string]any)
		if charge["credits"] != nil {
			credits, err = money.ParseComputed(jsonvalue.Text(charge["credits"]))
		} else {
			spend := ledger.Charge{Budget: ledger.Budget{Name: jsonvalue.Text(charge["budget"]), Unit: jsonvalue.Text(charge["unit"])}}
			spend.Amount, err = money.ParseComputed(jsonvalue.Text(charge["amount"]))
			spends = append(spends, spend)
		}
		if err != nil {
			return nil, credits, err
		}
	}
	return spends, credits, nil
}

// RebuildCreated evaluates the tool's `creates` on the fields that its `audit` kept in record.
// A resource that cannot be named is an error only if the policy reads history.
func (r CallRebuilder) RebuildCreated(ctx context.Context, call ledger.Call, record audit.Record) ([]byte, error) {
	if call.Pending == nil || record.Action == "calls.resolve" && record.Details["result"] == nil {
		return nil, nil // a read, or a write that a person settled without a result
	}
	created, err := r.evaluateCreates(ctx, call, record)
	if err != nil && r.Snapshot.Policy.ReadsHistory() {
		return nil, fmt.Errorf("the policy reads history, and the record that the call created is not known: %w", err)
	}
	return created, nil
}

func (r CallRebuilder) evaluateCreates(ctx context.Context, call ledger.Call, record audit.Record) ([]byte, error) {
	org, tool, err := r.findTool(call.Org, call.Tool)
	if err != nil || tool.Creates == nil {
		return nil, err
	}
	payload, err := decodeRecoveryPayload(call.Pending)
	if err != nil {
		return nil, err
	}
	result, _ := record.Details["result"].(map[string]any)
	run := org.ERP.NewExecution(tool, adapters.Call{ID: call.ID, Time: payload.Time, Org: org.Org, Args: payload.Args, Facts: payload.Facts})
	name, err := run.EvalCreatedResource(ctx, result)
	return ledger.Resource(org.ID, name), err
}
