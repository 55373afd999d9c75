package console

import (
	"cmp"
	"encoding/json"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/calldetails"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	withheldMessage  = "The message is withheld, since it may hold a value that is masked for you."
	withheldFreeText = "It is withheld, since it may hold a value that is masked for you."
)

// callDetails is a call's business data, under the viewer's masks.
type callDetails struct {
	Message             string
	Reasons             []string // for which it needed approval
	Args, Facts, Result []field
	Charges             []field
	Requests            []adapters.LoggedRequest
}

// detailsReader is the only way from a record's details to a page.
type detailsReader struct {
	calldetails.Details
	record audit.Record
	tool   *adapters.Tool
	masks  policies.Masks // the viewer's, for this tool

	allMasks        policies.Masks // the viewer's, for any tool
	viewerOnlyMasks policies.Masks // those of allMasks that the caller did not have
	freeText        policies.WithheldTexts
	redactor        *policies.Redactor
}

// newDetailsReader is nil if nothing of the details may be shown.
func (v *pageRequest) newDetailsReader(record audit.Record, details []byte) *detailsReader {
	r := &detailsReader{record: record, tool: v.org.Tools[record.Tool]}
	if r.tool == nil || jsonvalue.Unmarshal(details, &r.Details) != nil {
		return nil
	}
	gate, err := v.org.EvaluateTool(r.tool)
	if err != nil {
		return nil
	}
	if r.allMasks, err = v.org.CollectMasks(v.org.SortedTools); err != nil {
		return nil
	}
	r.masks, r.viewerOnlyMasks = gate.Masks, r.allMasks.Without(r.AuthorMasks)
	if args, isObject := r.Args.(map[string]any); isObject && len(r.viewerOnlyMasks) > 0 {
		r.freeText = policies.FindFreeText(r.tool, args, r.Facts)
	}
	r.redactor = r.masks.NewRedactor(r.Args, r.Facts, r.Result, r.Trace, r.freeText)
	return r
}

func (r *detailsReader) redactMessage(text string) string {
	return escapeInvisible(r.redactor.RedactMessage(text))
}

func (r *detailsReader) redactFields(record map[string]any) []field {
	return flattenFields(r.redactor.RedactValue(record))
}

func (r *detailsReader) redactNumber(number string) string {
	return flattenFields(r.redactor.RedactValue(json.Number(number)))[0].Value
}

// describeArguments withholds arguments that fail validation as a whole, since no schema says what their names and values mean.
func (r *detailsReader) describeArguments() []field {
	const label = "As it was given"
	args, isObject := r.Args.(map[string]any)
	_, validationErr := r.tool.GetCallerView().Validate(args)
	switch {
	case r.Args == nil || isObject && len(args) == 0:
		return nil
	case !isObject && len(r.allMasks) == 0:
		return []field{{Label: label, Value: escapeInvisible(jsonvalue.Text(r.Args))}}
	case !isObject, validationErr != nil && len(r.viewerOnlyMasks) > 0:
		return []field{{Label: label, Value: withheldFreeText}}
	case r.freeText != nil:
		return append(r.redactFields(args), field{Label: "Free text", Value: withheldFreeText})
	default:
		return r.redactFields(args)
	}
}

func (r *detailsReader) buildCallDetails(v *pageRequest) callDetails {
	args, _ := r.Args.(map[string]any)
	display := callDetails{Args: r.describeArguments(), Facts: r.redactFields(r.Facts), Result: r.redactFields(r.Result)}
	for _, approval := range r.Approvals {
		if r.record.Decision != "refuse" {
			display.Reasons = append(display.Reasons, r.redactMessage(approval.Reason))
		}
	}
	if r.record.Decision != "approval" || display.Reasons == nil {
		display.Message = r.getRedactedMessage()
	}
	for _, charge := range r.Charges {
		if charge.Credits != "" {
			display.Charges = append(display.Charges, field{Label: "Credits", Value: r.redactNumber(charge.Credits)})
			continue
		}
		budget := ledger.Budget{Name: charge.Budget, Unit: charge.Unit}
		sources := v.org.FindBudgetSources(budget, policies.Input{Args: args, Facts: r.Facts, ResponseBodies: []any{r.Trace}})
		budget, showAmounts := r.masks.RedactBudgetForOthers(budget, sources, r.tool)
		budget.Name, budget.Unit = r.redactor.RedactText(budget.Name), r.redactor.RedactText(budget.Unit)
		value := policies.MaskPlaceholder
		if showAmounts {
			value = r.redactNumber(charge.Amount)
		}
		display.Charges = append(display.Charges, field{Label: v.formatBudgetName(budget.Name), Value: value + " " + escapeInvisible(budget.Unit)})
	}
	for _, request := range r.Requests {
		// A path may be made of any value that the ERP gave, and the record does not say under which name.
		if len(r.masks) > 0 || r.freeText != nil {
			request.Path = cmp.Or(request.Template, request.Path)
		}
		request.Path, request.Failure = escapeInvisible(request.Path), r.redactMessage(request.Failure)
		display.Requests = append(display.Requests, request)
	}
	return display
}

// getRedactedMessage can be scrubbed for other masks than its caller's only if policy wrote it, since policy sees no more than the record holds.
func (r *detailsReader) getRedactedMessage() string {
	record := r.record
	byPolicy := record.Reason == "not_permitted" || record.Reason == "denied" && record.Outcome == "refused" && len(r.Facts) > 0 && record.Earlier == ""
	if r.Message != "" && !byPolicy && (!r.Masks.ContainsAll(r.masks) || len(r.viewerOnlyMasks) > 0) {
		return withheldMessage
	}
	return r.redactMessage(r.Message)
}

// getRedactedNote is what a person wrote on another record of the same call.
func (r *detailsReader) getRedactedNote(details []byte) string {
	var other struct {
		Note        string         `json:"note"`
		Message     string         `json:"message"`
		AuthorMasks policies.Masks `json:"author_masks"`
	}
	_ = jsonvalue.Unmarshal(details, &other) // it may be erased
	note := cmp.Or(other.Note, other.Message)
	if note != "" && !other.AuthorMasks.ContainsAll(r.allMasks) {
		return withheldFreeText
	}
	return r.redactMessage(note)
}
