package pipeline

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/calldetails"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// callRecord collects the values that the stages of one call returned. The audit record is built from it;
// no stage reads it.
type callRecord struct {
	request   Request
	startedAt time.Time

	target         *toolTarget // never nil
	gate           *policies.ToolDecision
	verdict        policies.Effect
	arguments      arguments
	call           *erpCall
	lock           *resourceLock
	repeatedCallID string
	facts          callFacts
	decision       callDecision
	isOverBudget   bool // the call asked for approval to exceed a budget
	admission      *admission
	response       *erpResponse
	script         ScriptReport
}

// newCallRecord assigns the call its ID and time, unless req is an approved request, which keeps its first ones.
func newCallRecord(rc RequestContext, req Request) *callRecord {
	now := time.Now()
	if req.approval == nil {
		req.id, req.requestedAt = ulid.MustNew(ulid.Now(), rand.Reader).String(), now
	}
	return &callRecord{request: req, startedAt: now, target: &toolTarget{RequestContext: rc, rawArguments: req.Arguments}}
}

func (r *callRecord) setAccess(access *toolAccess) {
	if access != nil {
		r.gate, r.verdict = access.gate, access.verdict
	}
}

func (r *callRecord) setDecision(decision callDecision) {
	r.decision, r.verdict = decision, decision.Effect()
}

func (r *callRecord) isReserved() bool { return r.admission != nil && r.admission.isReserved }

func (r *callRecord) isAdmittedWrite() bool { return r.isReserved() && r.admission.isWrite() }

// getMasks returns the masks under which the caller's response was redacted.
func (r *callRecord) getMasks() policies.Masks {
	switch {
	case r.response != nil:
		return r.response.masks
	case r.gate != nil:
		return r.gate.Masks
	default:
		return nil
	}
}

// unlockResource runs after the outcome is committed, so that the next write to the resource sees it.
func (r *callRecord) unlockResource() {
	if r.lock != nil {
		r.lock.release()
	}
}

// buildIntent returns the record that is committed before anything is sent.
func (r *callRecord) buildIntent() audit.Record {
	record, details := r.buildAuditRecord(audit.Intent)
	record.Details = details.ToMap()
	return record
}

// buildAuditRecord returns what is known of the call so far. The caller completes the details and sets record.Details.
func (r *callRecord) buildAuditRecord(kind audit.Kind) (audit.Record, *calldetails.Details) {
	target, req := r.target, &r.request
	record := audit.Record{
		Time: r.startedAt, Kind: kind, CallID: req.id, Org: r.selectAuditOrg(), Caller: target.Caller.ID, CallerName: target.Caller.Name,
		Client: target.ClientName, Tool: TruncateString(req.Tool, MaxNameBytes), Policy: target.Snapshot.Policy.Revision,
		Decision: "allow", Earlier: r.repeatedCallID, Script: getScriptID(target.RequestContext, *req),
	}
	if req.approval != nil {
		var approverIDs []string
		for _, approver := range req.approval.approvers {
			approverIDs = append(approverIDs, approver.ID)
		}
		record.Change = map[string]string{"approved_by": strings.Join(approverIDs, " ")}
	}
	details := &calldetails.Details{
		Args: r.getAuditArguments(), Facts: r.facts.values, Trace: r.facts.provenance, IdempotencyKey: r.arguments.idempotencyKey,
		Roles: target.Caller.Roles, Connection: target.Caller.Connection,
		Charges: describeCharges(r.decision.Decision), Approvals: r.decision.Approvals,
		IsOrgChecked: record.Org != "" && target.Caller.Kind == identity.KindPerson,
	}
	if key := target.BillingKey; key != nil {
		details.BillingKey = &calldetails.BillingKey{ID: key.ID, Name: key.Name, Owner: key.Owner, Roles: key.Roles}
	}
	if target.Subject != nil && len(r.getMasks()) > 0 {
		details.AuthorMasks = target.Subject.AuthorMasks()
	}
	if kind == audit.Call && record.Org != "" && target.Subject != nil && r.verdict != "" {
		r.addPolicyInput(details)
	}
	return record, details
}

func (r *callRecord) getAuditArguments() any {
	if r.arguments.values != nil {
		return r.arguments.values
	}
	raw := r.arguments.raw
	if raw == nil {
		raw = r.target.rawArguments
	}
	if r.request.Size > maxUnvalidatedBytes {
		return TruncateString(jsonvalue.Text(raw), maxUnvalidatedBytes)
	}
	return raw
}

// addPolicyInput records the rest of policy's input, so that the call can be explained and replayed.
func (r *callRecord) addPolicyInput(details *calldetails.Details) {
	details.Verdict, details.CallerAttributes = r.verdict, json.RawMessage(r.target.Subject.CallerAttributes)
	details.EvaluatedAt, details.RepeatOf, details.IsOverBudget = r.decision.evaluatedAt, r.repeatedCallID, r.isOverBudget
	details.Resources = r.facts.resources
	if r.facts.history != nil {
		details.History = append([]ledger.Write{}, r.facts.history.Writes...)
	}
}

func describeCharges(decision policies.Decision) []calldetails.Charge {
	var charges []calldetails.Charge
	for _, spend := range decision.Spends {
		charges = append(charges, calldetails.Charge{Budget: spend.Name, Unit: spend.Unit, Amount: spend.Amount.String(), Limits: spend.DescribeLimits()})
	}
	if decision.Credits.Sign() > 0 {
		charges = append(charges, calldetails.Charge{Credits: decision.Credits.String()})
	}
	return charges
}

// getScriptID returns the script that requested the call, also if the call has waited for approval since.
func getScriptID(rc RequestContext, req Request) string {
	if req.approval != nil {
		return req.approval.request.Script
	}
	return rc.ScriptID
}

// selectAuditOrg returns the organisation under which the call is recorded, and whose administrators may therefore read
// its arguments. It returns "", which only the operator reads, if they may belong to another of a person's organisations.
func (r *callRecord) selectAuditOrg() string {
	if r.request.approval != nil {
		return r.request.approval.Org
	}
	target, caller := r.target, r.target.Caller
	object, _ := target.rawArguments.(map[string]any)
	namedOrg := object[adapters.ArgOrg]
	builtIn := adapters.BuiltInTools()[r.request.Tool]
	switch scope := getScope(builtIn); {
	case target.Org == noOrg:
		return ""
	case caller.Kind != identity.KindPerson:
		return caller.Org
	case !caller.AllOrgs && namedOrg != nil && namedOrg != "" && namedOrg != caller.Org:
		return ""
	case !caller.AllOrgs:
		return caller.Org
	case builtIn != nil && builtIn.RunsOtherTools():
		return "" // a script, or a wrapper that could not be unwrapped, may name further organisations
	case scope == adapters.ScopeUser && !target.requiresOrg:
		return ""
	case target.isOrgNamed, r.arguments.values != nil && scope != adapters.ScopeAllOrgs:
		return caller.Org
	default:
		return ""
	}
}
