// Package calldetails defines the erasable details of a call's audit record: its arguments, facts and policy input.
// The pipeline writes them, and the workbench, the console and a restore read them. The JSON names are a stored format,
// which docs/audit.md describes.
package calldetails

import (
	"encoding/json"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// Details is the business data of an intent or a call record. Zero fields are omitted, except the first four.
type Details struct {
	Args       any            `json:"args"` // an object if they passed validation
	Facts      map[string]any `json:"facts"`
	Roles      []string       `json:"roles"`
	Connection string         `json:"connection"`

	BillingKey     *BillingKey         `json:"paying_key"`
	IdempotencyKey string              `json:"idempotency_key"`
	Trace          map[string]any      `json:"trace"` // the ERP fields from which Facts and Result derive
	Charges        []Charge            `json:"charges"`
	Approvals      []policies.Approval `json:"approvals"`
	AuthorMasks    policies.Masks      `json:"author_masks"`
	IsOrgChecked   bool                `json:"org_checked"` // Args belong to the record's organisation

	// The rest of policy's input, if policy was evaluated.
	Verdict          policies.Effect `json:"verdict"`
	CallerAttributes json.RawMessage `json:"rights"`
	EvaluatedAt      time.Time       `json:"judged"` // zero if only the tool was authorized
	RepeatOf         string          `json:"repeat_of"`
	IsOverBudget     bool            `json:"over_budget"` // the call asked for approval to exceed a budget
	Resources        []string        `json:"resources"`
	History          []ledger.Write  `json:"history"` // nil unless policy read it

	// The outcome.
	Requests []adapters.LoggedRequest `json:"requests"`
	Result   map[string]any           `json:"result"` // the fields that the tool lists under audit
	Message  string                   `json:"message"`
	Masks    policies.Masks           `json:"masks"` // under which Message was redacted
	Cause    string                   `json:"cause"`
}

// BillingKey is the key whose budgets a person's call also spent.
type BillingKey struct {
	ID    string   `json:"id"`
	Name  string   `json:"name"`
	Owner string   `json:"owner"`
	Roles []string `json:"roles"`
}

// Charge is an amount of one budget or, if only Credits is set, of prepaid credits.
type Charge struct {
	Amount  string `json:"amount,omitempty"`
	Budget  string `json:"budget,omitempty"`
	Credits string `json:"credits,omitempty"`
	Limits  string `json:"limits,omitempty"`
	Unit    string `json:"unit,omitempty"`
}

// Decode reads stored details, with their numbers exact.
func Decode(data []byte) (Details, error) {
	var details Details
	err := jsonvalue.Unmarshal(data, &details)
	return details, err
}

// ToMap returns the details for audit.Record, which encodes a map without reflection.
func (d *Details) ToMap() map[string]any {
	fields := map[string]any{"args": d.Args, "facts": d.Facts, "roles": d.Roles, "connection": d.Connection}
	setIf(fields, d.BillingKey != nil, "paying_key", d.BillingKey)
	setIf(fields, d.IdempotencyKey != "", "idempotency_key", d.IdempotencyKey)
	setIf(fields, len(d.Trace) > 0, "trace", d.Trace)
	setIf(fields, d.Charges != nil, "charges", d.Charges)
	setIf(fields, d.Approvals != nil, "approvals", d.Approvals)
	setIf(fields, len(d.AuthorMasks) > 0, audit.AuthorMasksKey, []string(d.AuthorMasks))
	setIf(fields, d.IsOrgChecked, ledger.OrgCheckedKey, true)
	setIf(fields, d.Verdict != "", "verdict", string(d.Verdict))
	setIf(fields, d.CallerAttributes != nil, "rights", jsonvalue.Encoded(d.CallerAttributes))
	setIf(fields, !d.EvaluatedAt.IsZero(), "judged", d.EvaluatedAt.UTC().Format(time.RFC3339Nano))
	setIf(fields, d.RepeatOf != "", "repeat_of", d.RepeatOf)
	setIf(fields, d.IsOverBudget, "over_budget", true)
	setIf(fields, d.Resources != nil, "resources", d.Resources)
	setIf(fields, d.History != nil, "history", d.History)
	setIf(fields, d.Requests != nil, "requests", d.Requests)
	setIf(fields, d.Result != nil, "result", d.Result)
	setIf(fields, d.Message != "", "message", d.Message)
	setIf(fields, len(d.Masks) > 0, "masks", []string(d.Masks))
	setIf(fields, d.Cause != "", "cause", d.Cause)
	return fields
}

func setIf[T any](fields map[string]any, isPresent bool, name string, value T) {
	if isPresent {
		fields[name] = value
	}
}
