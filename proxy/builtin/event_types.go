package builtin

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// eventTypes maps the audit actions that are events to their event type.
var eventTypes = map[string]string{
	"approval.ask": "approval.requested", "approval.granted": "approval.approved", "approval.declined": "approval.declined",
	"approval.withdrawn": "approval.withdrawn", "approval.expired": "approval.expired", "approval.refused": "approval.refused",
	pipeline.ActionRecovered: "write.reconciled", "calls.resolve": "write.reconciled", ledger.ActionBudgetNear: "budget.near_limit",
	ledger.ActionOutcomeRecorded: "write.reconciled", ledger.ActionLateOutcome: "write.late_outcome",
	"org.set": "access.changed", "access.set": "access.changed", "person.groups": "access.changed", "app.install": "access.changed",
	"app.remove": "access.changed", "key.create": "access.changed", "key.revoke": "access.changed", "connection.revoke": "access.changed",
}

// buildEvent returns nil for a record that is not an event, or that the caller may not see.
func (r *eventReader) buildEvent(entry audit.Entry, orgs []pipeline.RequestContext) (map[string]any, error) {
	record, err := entry.Record()
	index := slices.IndexFunc(orgs, func(rc pipeline.RequestContext) bool {
		return rc.Org.ID == record.Org || record.Org == "" && record.Change["person"] == rc.Caller.ID
	})
	if err != nil || index < 0 || eventTypes[record.Action] == "" || record.Time.Before(r.since) {
		return nil, err
	}
	var data map[string]any
	switch p, rc := r.call.Pipeline, orgs[index]; {
	case strings.HasPrefix(record.Action, "approval."):
		data, err = buildApprovalData(p, rc, record)
	case record.Action == ledger.ActionBudgetNear:
		data, err = buildBudgetData(p.Ledger, rc, record, entry.Details)
	case record.Kind == audit.Settlement || record.Action == ledger.ActionLateOutcome:
		if record.Caller == rc.Caller.ID || rc.HasPermission("activity.read", "calls.resolve") {
			data = map[string]any{"state": record.Outcome}
		}
	default:
		data = buildAccessData(rc, record)
	}
	if data == nil {
		return nil, err
	}
	event := map[string]any{"type": eventTypes[record.Action], "time": record.Time.Format(time.RFC3339), "data": data}
	for name, value := range map[string]string{"org": record.Org, "call_id": record.CallID, "tool": record.Tool} {
		if value != "" {
			event[name] = value
		}
	}
	return event, err
}

func buildApprovalData(p *pipeline.Pipeline, rc pipeline.RequestContext, record audit.Record) (map[string]any, error) {
	approval, err := p.Ledger.GetApproval(record.CallID)
	if err != nil {
		return nil, err
	}
	request, err := approvals.Decode(approval)
	if errors.Is(err, approvals.ErrErased) {
		request = &approvals.Request{}
	} else if err != nil {
		return nil, err
	}
	isVisible := approval.Caller == rc.Caller.ID || request.Requester == rc.Caller.ID || rc.HasPermission("activity.read") ||
		request.Concerns(request.NewSigner(ledger.Person{ID: rc.Caller.ID}, rc.Subject, rc.Org.Tools[approval.Tool]))
	if !isVisible {
		return nil, nil
	}
	return map[string]any{"url": p.Identity.BaseURL() + approvals.Path(approval.ID)}, nil
}

func buildBudgetData(store *ledger.Ledger, rc pipeline.RequestContext, record audit.Record, details []byte) (map[string]any, error) {
	var alert struct {
		ledger.Budget
		Sources map[string]string `json:"sources"`
		Used    string            `json:"used"`
		Limit   string            `json:"limit"`
		Per     string            `json:"per"`
	}
	isErased := jsonvalue.Unmarshal(details, &alert) != nil
	masks, errMasks := rc.ListAllMasks()
	hasCharged, err := store.HasChargedBudget(rc.Org.ID, rc.Caller.ID, alert.Budget)
	isOwnBudget := hasCharged || slices.ContainsFunc(rc.Subject.ListBudgets(), func(own ledger.Charge) bool { return own.Budget == alert.Budget })
	if isErased || errMasks != nil || err != nil || !isOwnBudget && !rc.HasPermission("budgets.read") {
		return nil, err
	}
	budget, showsAmounts := masks.RedactBudgetForOthers(alert.Budget, rc.Subject.CompleteSources(alert.Budget, alert.Sources), rc.Org.Tools[record.Tool])
	data := map[string]any{"budget": budget.Name, "unit": budget.Unit, "per": alert.Per}
	if showsAmounts {
		data["used"], data["limit"] = alert.Used, alert.Limit
	}
	return data, nil
}

func buildAccessData(rc pipeline.RequestContext, record audit.Record) map[string]any {
	person := record.Change["person"]
	if person != "" && person != rc.Caller.ID && !rc.HasPermission("people.manage") || record.Change["key"] != "" && !rc.HasPermission("keys.manage") {
		return nil
	}
	data := map[string]any{"action": record.Action}
	for name, value := range record.Change {
		data[name] = value
	}
	return data
}
