package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
)

// outcomeLabels has each outcome, and each reason for a refusal.
var outcomeLabels = map[string]status{
	"done":                 {"good", "Done"},
	"replayed":             {"good", "Replayed"},
	"sending":              {"warn", "Being sent"},
	"refused":              {"bad", "Refused"},
	"rejected":             {"bad", "Rejected by the ERP"},
	"not_sent":             {"", "Not written"},
	"partial":              {"warn", "Partly written"},
	"unknown":              {"warn", "Outcome unknown"},
	"unauthorized":         {"bad", "Not signed in"},
	"insufficient_credits": {"bad", "Too few credits"},
	"not_permitted":        {"bad", "Not permitted"},
	"denied":               {"bad", "Denied"},
	"budget_exceeded":      {"bad", "Over budget"},
	"rate_limited":         {"", "Too many calls"},
	"invalid_arguments":    {"", "Invalid arguments"},
	"approval_required":    {"warn", "Approval asked"},
	"duplicate":            {"", "Duplicate"},
	"busy":                 {"", "Busy"},
	"erp_rejected":         {"bad", "Refused by the ERP"},
	"erp_unavailable":      {"bad", "ERP unavailable"},
	"failed":               {"bad", "Failed"},
	"script_failed":        {"bad", "The script failed"},
	"unknown_tool":         {"", "Unknown tool"},
	"malformed":            {"", "Malformed"},
}

var actionLabels = map[string]string{
	"access.set":         "Changed a person's access",
	"approval.ask":       "Asked for approval",
	"approval.revise":    "Asked again, after a change",
	"approval.sign":      "Approved",
	"approval.granted":   "All approvals were given",
	"approval.declined":  "Declined",
	"approval.withdrawn": "Withdrew the request",
	"approval.expired":   "The request expired",
	"approval.refused":   "Refused after approval",
	"app.install":        "Installed an app",
	"app.remove":         "Removed an app",
	"budget.near":        "Took a budget near its limit",
	"shadow.differs":     "The shadow policy differed",
	"call.interrupted":   "Interrupted",
	"call.late_outcome":  "The outcome arrived after it was settled",
	"call.recorded":      "The outcome was recorded later",
	"call.recovered":     "Found in the ERP",
	"calls.resolve":      "Settled by hand",
	"connection.create":  "Connected a program",
	"connection.revoke":  "Ended a connection",
	"credits.add":        "Changed the credits",
	"key.create":         "Made a key",
	"person.confirm":     "Confirmed whose an invited account is",
	"key.set":            "Gave a key to another owner",
	"key.revoke":         "Revoked a key",
	"org.set":            "Changed the switches",
}

func getOutcomeStatus(outcome string) status {
	return cmp.Or(outcomeLabels[outcome], status{Text: outcome})
}

// event is the lasting part of a record, in a reader's words. It holds no business data, so nothing in it is masked.
type event struct {
	Time             time.Time
	CallID           string
	Who, Client      string
	Action, Tool     string
	Change, CallPath string
	Outcome          status
}

func (v *pageRequest) buildEvent(record audit.Record) event {
	e := event{
		Time: record.Time, Who: escapeInvisible(cmp.Or(record.CallerName, v.lookupCallerName(record.Caller))), Client: escapeInvisible(record.Client),
		Action: cmp.Or(actionLabels[record.Action], record.Action), Tool: v.getToolTitle(record.Tool), Outcome: getOutcomeStatus(record.Outcome),
	}
	if record.Outcome == "refused" && record.Reason != "" {
		e.Outcome = getOutcomeStatus(record.Reason)
	}
	if by := record.Change["by"]; by != "" {
		e.Who = v.lookupCallerName(by)
	}
	switch {
	case record.CallID != "":
		e.CallPath = v.org.Path("calls", record.CallID)
	case record.Kind == audit.Count:
		e.Action = fmt.Sprintf("Requests turned away: %d", record.Count)
	default:
		e.Change = v.describeChange(record.Change)
	}
	return e
}

func (v *pageRequest) describeChange(change map[string]string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(change)) {
		value := cmp.Or(change[name], "none")
		switch name {
		case "key", "connection", "client": // ids, which say nothing to a reader
			continue
		case "person", "owner", "previous_owner":
			value = v.lookupCallerName(value)
		}
		parts = append(parts, strings.ReplaceAll(name, "_", " ")+": "+value)
	}
	return escapeInvisible(strings.Join(parts, " · "))
}

// lookupCallerName is a person's address or a live key's name, and otherwise the id.
func (v *pageRequest) lookupCallerName(id string) string {
	if strings.HasPrefix(id, identity.PersonPrefix) {
		person, _ := v.ledger.GetUser(id)
		return escapeInvisible(cmp.Or(person.Email, person.Name, id))
	}
	key, _, _ := v.ledger.GetActiveKeyByID(id)
	return escapeInvisible(cmp.Or(key.Name, id))
}

func (v *pageRequest) getToolTitle(name string) string {
	if tool := v.org.Tools[name]; tool != nil {
		return tool.Title
	}
	// Any other name is a caller's unvalidated text, which may hold a value that is masked for the viewer.
	if masks, err := v.org.CollectMasks(v.org.SortedTools); name != "" && (err != nil || len(masks) > 0) {
		return "An unknown tool"
	}
	return escapeInvisible(name)
}
