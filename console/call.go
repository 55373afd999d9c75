package console

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
)

// callView is one call, from all its records.
type callView struct {
	ID, Policy, Decision      string
	Asked                     event
	Took                      time.Duration
	Outcome                   status
	ApprovalPath, EarlierPath string
	Script, ScriptPath        string
	History                   []historyRow
	CanSettle                 bool
	Blind                     bool // its details are erased, or the viewer's masks for them are not known
	Explanation               *explanation
	callDetails
}

type historyRow struct {
	event
	Note string
}

func (v *pageRequest) showCall() error { return v.renderCallPage(nil) }

func (v *pageRequest) renderCallPage(formErr error) error {
	page := callView{ID: strings.ToUpper(v.r.PathValue("id"))}
	entries, err := v.ledger.ListCallEntries(v.org.ID, page.ID)
	if err != nil {
		return err
	}
	records, evaluatedIndex := make([]audit.Record, len(entries)), 0
	for i, entry := range entries {
		if records[i], err = entry.Record(); err != nil {
			return err
		}
		if records[i].Kind == audit.Call || records[i].Kind == audit.Intent {
			evaluatedIndex = i // the last, since a call that waits for approval is judged again
		}
	}
	record := records[evaluatedIndex]
	page.Asked, page.Policy, page.Took = v.buildEvent(record), record.Policy, (time.Duration(record.DurationUS) * time.Microsecond).Round(100*time.Microsecond)
	page.Asked.Time, page.Outcome, page.Decision = records[0].Time, page.Asked.Outcome, describeDecision(record)
	if record.Earlier != "" && v.org.hasAnyPermission(readActivity) {
		page.EarlierPath = v.org.Path("calls", record.Earlier)
	}
	restricted, err := v.ledger.RestrictToOrg(entries[evaluatedIndex])
	if err != nil {
		return err
	}
	reader := v.newDetailsReader(record, restricted.Details)
	page.Blind = reader == nil
	if !page.Blind {
		page.callDetails = reader.buildCallDetails(v)
	}
	if !page.Blind && v.org.hasAnyPermission(readPolicy) {
		if page.Explanation, err = v.buildExplanation(reader); err != nil {
			return err
		}
	}
	for i, callRecord := range records {
		row := historyRow{event: v.buildEvent(callRecord)}
		if callRecord.Kind == audit.Intent {
			row.Action = "Admitted"
		}
		row.Action = cmp.Or(row.Action, "Answered")
		if !page.Blind && (callRecord.Kind == audit.Settlement || callRecord.Action == "approval.declined") {
			row.Note = reader.getRedactedNote(entries[i].Details)
		}
		page.History = append(page.History, row)
	}
	if err := errors.Join(v.addApproval(&page, record), v.addState(&page), v.addScript(&page, record)); err != nil {
		return err
	}
	return v.renderPage(view{Name: "call", Title: cmp.Or(page.Asked.Tool, "A call"), Problem: formErr, Data: page})
}

func describeDecision(record audit.Record) string {
	if record.Decision == "allow" && record.Change["approved_by"] != "" {
		return "Allowed, after approval"
	}
	return map[string]string{"allow": "Allowed", "refuse": "Refused", "approval": "Needs approval"}[record.Decision]
}

// addApproval links to the call's request for approval or, from a retry, to the one that it met.
func (v *pageRequest) addApproval(page *callView, record audit.Record) error {
	a, err := v.ledger.GetApproval(page.ID)
	if errors.Is(err, ledger.ErrNotFound) && record.Reason == "approval_required" {
		a, err = v.ledger.GetApproval(record.Earlier)
	}
	if closed, exists := map[ledger.ApprovalState]status{
		ledger.Pending: {"warn", "Waiting for approval"}, ledger.Declined: {"bad", "Declined"}, ledger.Withdrawn: {"", "Withdrawn"}, ledger.Expired: {"", "Expired"},
	}[a.State]; exists && a.ID == page.ID {
		page.Outcome = closed
	}
	if err == nil {
		_, err = v.loadApprovalView(a, v.org)
	}
	if err == nil {
		page.ApprovalPath = approvals.Path(a.ID)
	}
	return ignoreNotFound(err)
}

// addState is for a call that was admitted, whose fate may have been learnt since it was answered.
func (v *pageRequest) addState(page *callView) error {
	call, err := v.ledger.GetCall(page.ID)
	if err == nil {
		page.Outcome, page.CanSettle = getOutcomeStatus(string(call.State)), isInDoubt(call) && v.org.hasAnyPermission(resolveCalls)
	}
	return ignoreNotFound(err)
}

// addScript links to the script that made the call, unless its record is another organisation's.
func (v *pageRequest) addScript(page *callView, record audit.Record) error {
	page.Script = record.Script
	if page.Script == "" || !v.org.hasAnyPermission(readActivity) {
		return nil
	}
	_, err := v.ledger.ListCallEntries(v.org.ID, page.Script)
	if err == nil {
		page.ScriptPath = v.org.Path("calls", page.Script)
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	}
	return err
}
