package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	maxInboxRows     = 100
	maxClosedRows    = 20
	maxReasonLength  = 500
	maxSummaryFields = 3
	maxSummaryLength = 40
)

// approvalView is a request for approval, as the signed-in person stands to it.
type approvalView struct {
	ledger.Approval
	org          orgContext
	request      *approvals.Request // empty once erased
	quorum       approvals.QuorumStatus
	viewer       approvals.Signer
	tool         *adapters.Tool // nil if the adapter no longer has it
	masks        policies.Masks // the viewer's, for this tool
	allMasks     policies.Masks // the viewer's, for any tool
	isDataHidden bool           // the viewer's masks are not known, so no data may be shown
}

// loadApprovalView is ErrNotFound unless the request is the viewer's own, or theirs to sign, or they may see the organisation's activity.
func (v *pageRequest) loadApprovalView(a ledger.Approval, orgCtx orgContext) (*approvalView, error) {
	request, err := approvals.Decode(a)
	erased := errors.Is(err, approvals.ErrErased)
	if erased {
		request = &approvals.Request{}
	} else if err != nil {
		return nil, err
	}
	q := &approvalView{Approval: a, org: orgCtx, request: request, tool: orgCtx.Tools[a.Tool], isDataHidden: true}
	q.viewer, err = request.LoadInvolvement(v.ledger, a.Org, request.NewSigner(v.session.Person, orgCtx.Subject, q.tool))
	if err != nil {
		return nil, err
	}
	if !q.isOwnRequest() && !request.Authorizes(q.viewer) && !orgCtx.hasAnyPermission(readActivity) {
		return nil, ledger.ErrNotFound
	}
	if q.tool != nil && !erased {
		gate, errGate := orgCtx.EvaluateTool(q.tool)
		allMasks, errMasks := orgCtx.CollectAllMasks()
		if errGate == nil && errMasks == nil {
			q.masks, q.allMasks, q.isDataHidden = gate.Masks, allMasks, false
			q.request = request.CopyForViewer(q.viewer, allMasks, q.tool)
		}
	}
	q.quorum, err = approvals.EvaluateQuorum(v.ledger, v.snapshot, a, request, nil)
	return q, err
}

func (q *approvalView) isOwnRequest() bool {
	return q.viewer.ID == q.Caller || q.viewer.ID == q.request.Requester
}

func (q *approvalView) isPending() bool { return q.State == ledger.Pending }

// CanApprove is false for someone who cannot be shown what they would approve.
func (q *approvalView) CanApprove() bool {
	return q.isPending() && !q.isDataHidden && q.quorum.Awaits(q.viewer)
}

// IsBlockedByMasks reports whether the viewer has the permission to approve, but not to see all that they would approve.
func (q *approvalView) IsBlockedByMasks() bool {
	return q.isPending() && q.viewer.Masked && q.request.Authorizes(q.viewer)
}

func (q *approvalView) CanDecline() bool {
	return q.isPending() && !q.isOwnRequest() && q.request.Authorizes(q.viewer)
}

func (q *approvalView) CanWithdraw() bool { return q.isPending() && q.isOwnRequest() }

func (q *approvalView) Title() string {
	if q.tool == nil {
		return q.Tool
	}
	return q.tool.Title
}

func (q *approvalView) OrgName() string { return q.org.Name }

// CallPath is empty for someone who may not see the call's record.
func (q *approvalView) CallPath() string {
	if !q.org.hasAnyPermission(readActivity) {
		return ""
	}
	return q.org.Path("calls", q.ID)
}

// Why is the first reason for which it needs approval.
func (q *approvalView) Why() string {
	if q.isDataHidden || len(q.request.Needs) == 0 {
		return ""
	}
	return q.redactMessage(q.request.Needs[0].Reason)
}

// Gist is the start of the arguments, which tells one request from the next in a list.
func (q *approvalView) Gist() string {
	if q.isDataHidden {
		return ""
	}
	fields := flattenFields(q.masks.RedactValue(q.request.Args, q.request.Sources()...))
	var parts []string
	for _, f := range fields[:min(len(fields), maxSummaryFields)] {
		if utf8.RuneCountInString(f.Value) > maxSummaryLength {
			f.Value = string([]rune(f.Value)[:maxSummaryLength]) + "…"
		}
		parts = append(parts, f.Label+" "+f.Value)
	}
	return strings.Join(parts, " · ")
}

func (q *approvalView) redactMessage(text string) string {
	return escapeInvisible(q.masks.RedactMessage(text, q.request.Sources()...))
}

func (v *pageRequest) showInbox() error {
	orgContexts, err := v.listOrgContexts()
	var inbox struct {
		Yours, Others, Ended []*approvalView
		More                 bool
	}
	for i := 0; i < len(orgContexts) && err == nil; i++ {
		pending, errPending := v.ledger.ListPendingApprovals(orgContexts[i].ID)
		closed, errClosed := v.ledger.ListEndedApprovals(orgContexts[i].ID, maxInboxRows)
		if err = errors.Join(errPending, errClosed); err != nil {
			return err
		}
		for _, a := range slices.Concat(pending, closed) {
			q, err := v.loadApprovalView(a, orgContexts[i])
			switch {
			case errors.Is(err, ledger.ErrNotFound):
			case err != nil:
				return err
			case q.CanApprove():
				inbox.Yours = append(inbox.Yours, q)
			case q.isPending():
				inbox.Others = append(inbox.Others, q)
			default:
				inbox.Ended = append(inbox.Ended, q)
			}
		}
	}
	if err != nil {
		return err
	}
	inbox.More = max(len(inbox.Yours), len(inbox.Others)) > maxInboxRows
	takeSorted := func(list []*approvalView, maxCount int, order func(a, b *approvalView) int) []*approvalView {
		return slices.SortedFunc(slices.Values(list), order)[:min(len(list), maxCount)]
	}
	compareOldestFirst := func(a, b *approvalView) int { return a.Created.Compare(b.Created) }
	inbox.Yours, inbox.Others = takeSorted(inbox.Yours, maxInboxRows, compareOldestFirst), takeSorted(inbox.Others, maxInboxRows, compareOldestFirst)
	inbox.Ended = takeSorted(inbox.Ended, maxClosedRows, func(a, b *approvalView) int { return b.Closed.Compare(a.Closed) })
	return v.renderPage(view{Name: "approvals", Title: "Approvals", Data: inbox})
}

// loadApprovalFromPath reads the request that the path names. It is nil if the person has been sent to prove who they are.
func (v *pageRequest) loadApprovalFromPath() (*approvalView, error) {
	a, err := v.ledger.GetApproval(v.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	orgContexts, err := v.listOrgContexts()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(orgContexts, func(orgCtx orgContext) bool { return orgCtx.ID == a.Org })
	if i < 0 {
		return nil, errNotFound
	}
	q, err := v.loadApprovalView(a, orgContexts[i])
	if err == nil && q.isPending() && time.Since(v.session.Proved) > v.snapshot.Config.Approvals.SignInWithin {
		return nil, v.redirect("/signin?" + url.Values{"next": {approvals.Path(a.ID)}, "afresh": {""}}.Encode())
	}
	return q, err
}

func (v *pageRequest) showApproval() error {
	q, err := v.loadApprovalFromPath()
	if q == nil || err != nil {
		return err
	}
	return v.renderApprovalPage(q, nil)
}

func (v *pageRequest) submitApprovalDecision() error {
	q, err := v.loadApprovalFromPath()
	if q == nil || err != nil {
		return err
	}
	viewedApproval, decision, reason := q.Approval, v.getFormValue("answer"), strings.TrimSpace(v.getFormValue("reason"))
	viewedApproval.Version, _ = strconv.ParseInt(v.getFormValue("version"), 10, 64) // no version is 0, which none has
	hasSigned := slices.ContainsFunc(q.Signatures, func(s ledger.Signature) bool { return s.Person == v.session.ID })
	switch {
	case decision == "approve" && hasSigned && viewedApproval.Version == q.Version: // a double click
	case decision == "approve" && q.CanApprove():
		err = v.ledger.Sign(q.ID, viewedApproval.Version, v.session.Person)
	case decision == "decline" && q.CanDecline() && (reason == "" || utf8.RuneCountInString(reason) > maxReasonLength):
		err = httpError{http.StatusBadRequest, "Give a reason for declining, of up to 500 characters."}
	case decision == "decline" && q.CanDecline():
		err = v.ledger.DeclineApproval(q.Approval, v.session.ID, reason, q.org.AuthorMasks())
	case decision == "withdraw" && q.CanWithdraw():
		err = v.ledger.CloseApproval(q.Approval, ledger.Withdrawn, v.session.ID, "", "")
	case !q.isPending():
		err = ledger.ErrNotPending
	case decision == "approve" && q.IsBlockedByMasks():
		err = httpError{http.StatusForbidden, "Your approval was not recorded, because some values of this request are masked for you."}
	default:
		err = httpError{http.StatusForbidden, "That is not yours to do, so nothing was changed."}
	}
	if err == nil {
		v.proxy.RunApproval(v.r.Context(), q.ID)
		return v.redirect(approvals.Path(q.ID))
	}
	if errors.Is(err, ledger.ErrNotPending) {
		err = httpError{http.StatusConflict, "This request changed or ended while the page was open, so your answer was not recorded. This is how it stands now."}
	}
	q, operationErr := v.loadApprovalFromPath()
	if q == nil || operationErr != nil {
		return operationErr
	}
	return v.renderApprovalPage(q, err)
}
