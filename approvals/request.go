// Package approvals defines approval requests and the signatures that each one requires.
// The ledger persists the requests, the console displays them, and the proxy executes the
// approved calls.
package approvals

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	// Self is the need that only the caller in person can meet.
	Self = "self"
	// OverBudget is the permission of those who may let a call pass a budget that asks.
	OverBudget = policies.BudgetApprovalPermission
)

// ErrErased reports a request whose contents have been erased.
var ErrErased = errors.New("the request's details have been erased")

// Requirement is one signature that a call needs.
type Requirement struct {
	Reason string          `json:"Reason"`
	By     string          `json:"By"`    // Self, or a permission
	Lifts  []ledger.Budget `json:"Lifts"` // the budgets that it lets the call pass

	alternatives []string // if not nil, the permissions of which any one meets it; By then only describes them
}

// Charge is what the call would spend of one budget.
type Charge struct {
	ledger.Budget
	ledger.BudgetTerms
	Amount string `json:"Amount"`
}

// ApprovalPayload is all that an approver is shown of a call. If any of it changes, they are asked again.
type ApprovalPayload struct {
	Args     map[string]any            `json:"Args"`
	Facts    map[string]any            `json:"Facts"`
	RepeatOf string                    `json:"RepeatOf"`
	Needs    []Requirement             `json:"Needs"`
	Charges  []Charge                  `json:"Charges"`
	Credits  string                    `json:"Credits"`
	Plan     []adapters.PlannedRequest `json:"Plan"`
}

// Request is a call that waits, with all that it takes to run it later.
type Request struct {
	ApprovalPayload
	Earlier      *ApprovalPayload         `json:"Earlier"`               // the first version, once the terms have changed
	Intermediate []ApprovalPayload        `json:"Intermediate,omitzero"` // later superseded versions; see Supersede
	Trace        policies.FieldProvenance `json:"Trace"`

	Time        time.Time `json:"Time"`
	RetryKey    string    `json:"RetryKey"`
	Connection  string    `json:"Connection"`
	Payer       string    `json:"Payer"`
	Scopes      []string  `json:"Scopes"`
	Client      string    `json:"Client"`
	Requester   string    `json:"Requester"` // the person who asks, or who owns the key that does; empty if it has no owner
	PayersOwner string    `json:"PayersOwner"`
	Script      string    `json:"Script"` // the call of execute that asked, if one did

	AuthorMasks   policies.Masks         `json:"AuthorMasks,omitempty"` // the caller's, when it wrote the arguments
	withheldTexts policies.WithheldTexts // see CopyForViewer
}

// Encode is for the ledger.
func (r *Request) Encode() []byte {
	encoded, _ := json.Marshal(r) // it holds only what was JSON before
	return encoded
}

// Decode reads a stored request, with its numbers exact.
func Decode(a ledger.Approval) (*Request, error) {
	if a.Request == nil {
		return nil, ErrErased
	}
	request := &Request{}
	return request, jsonvalue.Unmarshal(a.Request, request)
}

// PayloadHash is a digest of the terms. Numbers count by value.
func (t ApprovalPayload) PayloadHash() []byte {
	var charges []any
	for _, charge := range t.Charges {
		charges = append(charges, []any{charge.Name, charge.Unit, json.Number(charge.Amount)})
	}
	return ledger.Fingerprint(jsonvalue.Canonicalize([]any{t.Args, t.Facts, t.RepeatOf, t.Needs, charges, t.Credits, t.Plan}))
}

// BudgetOverrides is the budgets that the needs let the call pass.
func (t ApprovalPayload) BudgetOverrides() (budgets []ledger.Budget) {
	for _, requirement := range t.Needs {
		budgets = append(budgets, requirement.Lifts...)
	}
	return budgets
}

// Sources is where a text about this request may have got a masked value from.
func (r *Request) Sources() []any {
	sources := []any{r.Args, r.Facts, map[string]any(r.Trace), r.withheldTexts}
	for _, version := range r.EarlierVersions() {
		sources = append(sources, version.Args, version.Facts)
	}
	return sources
}

// BuildRequirements makes one need of each element. All that are by the caller make one, since only one person can meet them.
func BuildRequirements(elements []policies.Approval) (requirements []Requirement) {
	self := -1
	for _, element := range elements {
		if element.By == Self && self >= 0 {
			requirements[self].Reason += " " + element.Reason
			continue
		}
		if element.By == Self {
			self = len(requirements)
		}
		requirements = append(requirements, Requirement{Reason: element.Reason, By: element.By})
	}
	return requirements
}

// Path is the request's page, below the proxy's address.
func Path(id string) string { return "/approvals/" + id }
