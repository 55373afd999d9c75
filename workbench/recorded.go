// Package workbench explains, replays and compares policies, with the evaluator that serves calls.
// It sends nothing to an ERP. docs/workbench.md describes it.
package workbench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/calldetails"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// NotReplayableError is why a recorded call cannot be put to a policy.
type NotReplayableError string

func (u NotReplayableError) Error() string { return string(u) }

const (
	errErased           = NotReplayableError("its arguments and facts have been erased")
	errUndecided        = NotReplayableError("it ended before policy decided")
	errOrgOrToolRemoved = NotReplayableError("its organisation or tool no longer exists")
	errRevision         = NotReplayableError("the policy of its time cannot be loaded")
)

// recordedCall is a call as the audit log has it.
type recordedCall struct {
	audit.Record
	calldetails.Details

	budgetCharges    []charge                  // Details.Charges, parsed
	callerAttributes policies.CallerAttributes // Details.CallerAttributes, parsed
}

type charge struct {
	ledger.Budget
	Amount money.Decimal
	Limits string
}

func readRecorded(entry audit.Entry) (r *recordedCall, err error) {
	r = &recordedCall{}
	if r.Record, err = entry.Record(); err != nil {
		return r, err
	}
	if entry.Details == nil {
		return r, errErased
	}
	if r.Details, err = calldetails.Decode(entry.Details); err != nil {
		return r, err
	}
	for _, stored := range r.Charges {
		parsed := charge{Budget: ledger.Budget{Name: stored.Budget, Unit: stored.Unit}, Limits: stored.Limits}
		if parsed.Amount, err = money.ParseComputed(cmp.Or(stored.Amount, "0")); err != nil {
			return r, err
		}
		r.budgetCharges = append(r.budgetCharges, parsed)
	}
	if r.Verdict == "" {
		return r, errUndecided
	}
	return r, json.Unmarshal(r.CallerAttributes, &r.callerAttributes)
}

// EvalRequest is one call, put to one policy.
type EvalRequest struct {
	Policy *policies.Policy
	Caller policies.Caller
	Payer  *policies.Caller
	Tool   *adapters.Tool
	Input  *policies.Input // nil if only the gate can be asked
}

func (q EvalRequest) evaluate() policies.EvalResult {
	subject, err := q.Policy.NewSubject(q.Caller)
	if err != nil {
		return policies.EvalResult{Effect: policies.Deny, Err: err}
	}
	return subject.Evaluate(q.Tool, q.Input, q.Payer)
}

func (q EvalRequest) listRuleMatches(withValues bool) []policies.RuleMatch {
	subject, err := q.Policy.NewSubject(q.Caller)
	if err != nil {
		return nil
	}
	return subject.ListRuleMatches(q.Tool, q.Input, withValues)
}

// findToolByName also finds a built-in tool. It is nil if the organisation has no such one.
func findToolByName(policy *policies.Policy, org, name string) *adapters.Tool {
	tool := policy.Tools(org)[name]
	if _, exists := policy.Config().Orgs[org]; tool == nil && exists {
		return adapters.BuiltInTools()[name]
	}
	return tool
}

// buildEvalRequest makes the call's input again. History that the policy of its time did not read comes from the ledger.
func (r *recordedCall) buildEvalRequest(policy *policies.Policy, store *ledger.Ledger) (q EvalRequest, err error) {
	q = EvalRequest{Policy: policy, Caller: r.callerAttributes.ToCaller(r.Caller, r.CallerName, r.Org, r.Roles), Tool: findToolByName(policy, r.Org, r.Tool)}
	if q.Tool == nil {
		return q, errOrgOrToolRemoved
	}
	if r.BillingKey != nil {
		attributes := r.callerAttributes
		attributes.Owner, attributes.Client, attributes.Use, attributes.Send = r.BillingKey.Owner, "", "", ""
		attributes.Scopes = identity.Scopes // a key has every scope, whatever the person's connection has
		q.Payer = new(attributes.ToCaller(r.BillingKey.ID, r.BillingKey.Name, r.Org, r.BillingKey.Roles))
	}
	args, _ := r.Args.(map[string]any)
	if r.EvaluatedAt.IsZero() {
		// Only a mask can have denied it without facts, and masks look at nothing but the arguments.
		if subject, err := policy.NewSubject(q.Caller); err == nil && r.Verdict == policies.Deny {
			if gate, err := subject.EvaluateTool(q.Tool); err == nil && gate.CheckMaskedFilter(q.Tool, args) != "" {
				q.Input = &policies.Input{Args: args}
			}
		}
		return q, nil
	}
	q.Input = &policies.Input{Args: args, Facts: r.Facts, Now: r.EvaluatedAt, History: r.History, RepeatOf: r.RepeatOf}
	if r.History == nil && r.Resources != nil && policy.ReadsHistory() {
		q.Input.History, err = store.GetHistoryBefore(r.Org, r.Resources, r.EvaluatedAt)
	}
	return q, err
}

// Revisions compiles the policies that a ledger has had in force, and keeps the last few.
type Revisions struct {
	store    *ledger.Ledger
	restored *lru.Cache[string, func() (*policies.Policy, error)]
}

// NewRevisions reads nothing yet.
func NewRevisions(store *ledger.Ledger) *Revisions {
	restored, _ := lru.New[string, func() (*policies.Policy, error)](8) // fails only for a size below 1
	return &Revisions{store, restored}
}

// Get takes a revision's whole id.
func (r *Revisions) Get(id string) (*policies.Policy, error) {
	return getOrCompute(r.restored, id, func() (*policies.Policy, error) {
		archive, err := r.store.GetArchive(id)
		if errors.Is(err, ledger.ErrNotFound) {
			return nil, fmt.Errorf("no server has had the revision %q in force; `countersign policy revisions` lists those that were", id)
		} else if err != nil {
			return nil, err
		}
		return policies.Restore(id, archive)
	})
}

func getOrCompute[T any](cache *lru.Cache[string, func() (T, error)], key string, compute func() (T, error)) (T, error) {
	get, exists := cache.Get(key)
	if !exists {
		get = sync.OnceValues(compute)
		if existing, isCached, _ := cache.PeekOrAdd(key, get); isCached {
			get = existing
		}
	}
	return get()
}
