package console

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/ledger"
)

// resolveTimeout covers the wait for a request in flight under the default ERP timeout, and the search after it.
const resolveTimeout = 45 * time.Second

var errSettled = httpError{http.StatusConflict, "This write is no longer in doubt, so nothing was changed."}

func isInDoubt(call ledger.Call) bool {
	return call.State == ledger.Unknown || call.State == ledger.Partial
}

func (v *pageRequest) showUnsettled() error {
	calls, total, err := v.ledger.ListInDoubtCalls(v.org.ID, v.getPageOffset(rowsPerPage), rowsPerPage+1)
	if err != nil {
		return err
	}
	page := struct {
		Writes []event
		Total  int
		Pager  pager
	}{Total: total}
	calls, page.Pager = paginate(v, calls, rowsPerPage)
	for _, call := range calls {
		page.Writes = append(page.Writes, event{
			Time: call.Admitted, CallID: call.ID, Who: escapeInvisible(call.CallerName), Tool: v.getToolTitle(call.Tool),
			Outcome: getOutcomeStatus(string(call.State)), CallPath: v.org.Path("unsettled", call.ID),
		})
	}
	return v.renderPage(view{Name: "unsettled", Title: "Writes to settle", Data: page})
}

func (v *pageRequest) loadCallFromPath() (ledger.Call, error) {
	call, err := v.ledger.GetCall(v.r.PathValue("id"))
	if err == nil && call.Org != v.org.ID {
		return ledger.Call{}, errNotFound
	}
	return call, err
}

// showUnsettledCall lets those who settle see the calls that are in doubt, and no others.
func (v *pageRequest) showUnsettledCall() error {
	call, err := v.loadCallFromPath()
	if err != nil {
		return err
	}
	if !isInDoubt(call) && !v.org.hasAnyPermission(readActivity) {
		return errSettled
	}
	return v.renderCallPage(nil)
}

func (v *pageRequest) settleCall() error {
	call, err := v.loadCallFromPath()
	if err != nil {
		return err
	}
	found, note := v.getFormValue("found"), strings.TrimSpace(v.getFormValue("note"))
	expectedState, selected := map[string]ledger.State{"written": ledger.Done, "not-written": ledger.NotSent}[found]
	if isInDoubt(call) {
		if !selected || utf8.RuneCountInString(note) > maxReasonLength {
			return v.renderCallPage(newBadRequestError("Look in the ERP, then choose what you found. A note may have up to 500 characters."))
		}
		ctx, cancel := context.WithTimeout(v.r.Context(), resolveTimeout)
		defer cancel()
		operationErr := v.proxy.ResolveCall(ctx, ledger.Resolution{
			By: v.session.ID, CallID: call.ID, Note: note, Written: expectedState == ledger.Done, Force: v.getFormValue("force") != "",
			RecordID: strings.TrimSpace(v.getFormValue("record_id")), AuthorMasks: v.org.AuthorMasks(),
		})
		if text := describeResolveRefusal(operationErr); text != "" {
			return v.renderCallPage(httpError{http.StatusConflict, text})
		}
		if call, err = v.loadCallFromPath(); err != nil {
			return err
		}
		if operationErr != nil && isInDoubt(call) {
			return operationErr
		}
	}
	if !selected || call.State != expectedState { // a double click finds what it wanted
		return errSettled
	}
	return v.redirectAfterSave("unsettled")
}

// describeResolveRefusal is empty unless err is a reason for which settling is refused.
func describeResolveRefusal(err error) string {
	switch {
	case errors.Is(err, ledger.ErrFoundInERP):
		return "The proxy has just found this write, or a part of it, in the ERP. Look there again."
	case errors.Is(err, ledger.ErrSenderRunning), errors.Is(err, ledger.ErrRequestInFlight):
		return "This write may still be on its way to the ERP, so nothing was changed. Try again in a few minutes."
	case errors.Is(err, ledger.ErrRecordIDRequired):
		return "This write created a record. Enter that record's id, so that the controls know who created it."
	case errors.Is(err, ledger.ErrRecoveryFailed):
		return "The proxy could not look for this write in the ERP, so nothing was changed. Try again when the ERP answers."
	default:
		return ""
	}
}
