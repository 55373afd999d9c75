package console

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

type approvalPageData struct {
	*approvalView
	Status            status
	Blind, Changed    bool
	Asker, Owner      string
	IsKey             bool
	Client, Purpose   string
	Needs             []requirementView
	Facts, Args       []field
	RepeatOf, Credits string
	Budgets           []budgetView
	Plan              []plannedRequestView
	EarlierPlan       []plannedRequestView // requests of earlier versions that are no longer planned
	CreditsWas        string
}

// status is how a request stands, in one sentence.
type status struct{ Tone, Text string }

type requirementView struct {
	Reason, Who, SignedBy string
	IsNew                 bool // an earlier version lacked it
}

type budgetView struct {
	Name, Unit, Per, Limit, Used, Amount, After string
	Over                                        bool
	AmountWas                                   string // in earlier versions, if it has changed
}

type plannedRequestView struct {
	Line, Body string
	Later      bool
	IsChanged  bool // an earlier version lacked this exact request
}

func (v *pageRequest) renderApprovalPage(q *approvalView, formErr error) (err error) {
	page, request := approvalPageData{approvalView: q, Blind: q.isDataHidden, IsKey: !strings.HasPrefix(q.Caller, identity.PersonPrefix)}, q.request
	if page.Status, err = v.getApprovalStatus(q); err != nil {
		return err
	}
	page.Asker, page.Owner, page.Client = v.lookupPersonName(q.Caller, q.CallerName), v.lookupPersonName(request.Requester, ""), escapeInvisible(request.Client)
	if connection, err := v.ledger.GetConnection(request.Connection); err == nil {
		page.Client = connection.ClientName
	}
	if !q.isDataHidden {
		if page.Budgets, err = v.buildBudgetViews(q); err != nil {
			return err
		}
		page.describeCall()
	}
	return v.renderPage(view{Name: "approval", Title: q.Title(), Problem: formErr, Data: page})
}

func (v *pageRequest) lookupPersonName(id, fallback string) string {
	person, err := v.ledger.GetUser(id)
	if err != nil {
		return fallback
	}
	return formatPersonName(person)
}

func formatPersonName(person ledger.Person) string {
	if person.Name != "" && person.Email != "" {
		return person.Name + " (" + person.Email + ")"
	}
	return cmp.Or(person.Email, person.Name, person.ID)
}

func (p *approvalPageData) describeCall() {
	request, sources := p.request, p.request.Sources()
	p.Purpose, p.RepeatOf = p.tool.Description, request.RepeatOf
	if request.Credits != "0" {
		p.Credits = request.Credits
	}
	for i, requirement := range request.ListRequirements() {
		display := requirementView{Reason: p.redactMessage(requirement.Reason), Who: "another person with the permission " + requirement.By}
		if requirement.By == approvals.Self {
			display.Who = "the person who asks"
		}
		if signer := p.quorum.Met[i]; signer != nil {
			display.SignedBy = formatPersonName(signer.Person)
		}
		p.Needs = append(p.Needs, display)
	}
	p.Args, p.Facts = flattenFields(p.masks.RedactValue(request.Args, sources...)), flattenFields(p.masks.RedactValue(request.Facts, sources...))
	p.Plan = p.renderPlan(request.Plan)
	if request.Earlier != nil && p.isPending() {
		p.markVersionChanges()
	}
}

// renderPlan formats the planned ERP requests under the viewer's masks.
func (p *approvalPageData) renderPlan(plan []adapters.PlannedRequest) (views []plannedRequestView) {
	sources := p.request.Sources()
	for _, planned := range plan {
		display := plannedRequestView{Line: planned.Method + " " + p.redactMessage(planned.Path), Later: planned.Later}
		if planned.Body != nil {
			body := jsontext.Value(jsonvalue.Encode(p.masks.RedactValue(planned.Body, sources...)))
			_ = body.Indent(jsontext.WithIndent("  ")) // it was just encoded
			display.Body = p.redactMessage(string(body))
		}
		views = append(views, display)
	}
	return views
}

// buildBudgetViews is where the budgets stand now. Once the call has run they include it, so they are shown no more.
func (v *pageRequest) buildBudgetViews(q *approvalView) (budgets []budgetView, err error) {
	for _, charge := range q.request.Charges {
		if !q.isPending() {
			break
		}
		usage, errUsage := v.ledger.GetUsage(v.r.Context(), q.Org, "", q.org.Location, []ledger.Charge{{Budget: charge.Budget, BudgetTerms: charge.BudgetTerms}})
		amount, err := money.ParseComputed(charge.Amount)
		if err = errors.Join(err, errUsage); err != nil {
			return nil, err
		}
		budget, showAmounts := q.masks.RedactBudgetForOthers(charge.Budget, q.org.CompleteSources(charge.Budget, charge.Sources), q.tool)
		budget.Name = q.masks.NewRedactor(q.request.Sources()...).RedactText(budget.Name)
		for _, limitUsage := range usage {
			after := limitUsage.Used.Add(amount)
			display := budgetView{Name: escapeInvisible(budget.Name), Unit: escapeInvisible(budget.Unit), Per: limitUsage.Per.String(), Over: after.Cmp(limitUsage.Amount) > 0}
			if showAmounts {
				display.Limit, display.Used = groupThousands(limitUsage.Amount.String()), groupThousands(limitUsage.Used.String())
				display.Amount, display.After = groupThousands(charge.Amount), groupThousands(after.String())
				display.AmountWas = describeEarlierAmounts(q.request, charge)
			}
			budgets = append(budgets, display)
		}
	}
	return budgets, nil
}

func (v *pageRequest) getApprovalStatus(q *approvalView) (status, error) {
	var reason string
	if !q.isDataHidden {
		reason = " " + escapeInvisible(q.request.ShowClosingMessage(v.ledger, q.Approval, q.masks, q.allMasks))
	}
	switch q.State {
	case ledger.Pending:
		return v.getPendingStatus(q), nil
	case ledger.Declined:
		return status{"bad", "Declined by " + v.lookupPersonName(q.ClosedBy, q.ClosedBy) + ". Nothing was sent." + reason}, nil
	case ledger.Withdrawn:
		return status{"", "Withdrawn. Nothing was sent for this request." + reason}, nil
	case ledger.Expired:
		return status{"", "This request expired on " + formatTime(q.Expires) + ". Nothing was sent."}, nil
	case ledger.Refused:
		return status{"bad", "Approved, but the call was then refused, so nothing was sent." + reason}, nil
	}
	call, err := v.ledger.GetCall(q.ID)
	return map[ledger.State]status{
		ledger.Done:     {"good", "Approved and done. The call was made once, on " + formatTime(call.Changed) + "."},
		ledger.Sending:  {"warn", "Approved, and being sent. Reload this page for the outcome."},
		ledger.Unknown:  {"warn", "Approved and sent, but the ERP's answer was lost. It will not be sent again."},
		ledger.Partial:  {"bad", "Approved, but only part of it was made. An administrator must look in the ERP."},
		ledger.Rejected: {"bad", "Approved, but the ERP refused it, and wrote nothing."},
		ledger.NotSent:  {"bad", "Approved, but it could not be sent, and nothing was written. It must be asked for again."},
	}[call.State], err
}

func (v *pageRequest) getPendingStatus(q *approvalView) status {
	_, err := v.identity.Resume(v.r.Context(), v.snapshot.Config, q.request.Connection)
	if err == nil && q.request.Payer != "" {
		_, err = v.identity.Resume(v.r.Context(), v.snapshot.Config, q.request.Payer)
	}
	switch {
	case errors.Is(err, identity.ErrUnauthenticated):
		return status{"bad", "The connection or key that asked for this has ended, so the call can no longer be made."}
	case q.quorum.IsComplete():
		return status{"warn", "Approved. The call could not be made just now; the proxy tries again until " + formatTime(q.Expires) + "."}
	case q.CanApprove():
		return status{"warn", "This waits for your approval. Nothing has been sent."}
	case q.IsBlockedByMasks():
		return status{"", "You cannot approve this, because some of its values are masked for you. It needs someone who may see them. Nothing has been sent."}
	case q.request.Requester == "" && slices.ContainsFunc(q.request.Needs, func(requirement approvals.Requirement) bool { return requirement.By == approvals.Self }):
		return status{"bad", "This needs the confirmation of the key's owner, and the key has none."}
	case !q.isOwnRequest() && (q.viewer.Involved || q.quorum.SharesHolderWith(q.viewer)):
		return status{"", "This waits for someone else. You count as one with whoever asks or has approved, since you have owned the key, " +
			"or one person could have opened both accounts. The operator can vouch for an invited account with countersign person confirm."}
	case q.isOwnRequest():
		return status{"", "This waits for someone else, since nobody approves their own request."}
	default:
		return status{"", "This waits for someone else. Nothing has been sent."}
	}
}
