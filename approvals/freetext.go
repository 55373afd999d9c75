package approvals

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const withheldMessage = "It is withheld, since it may hold a value that is masked for you."

// findWithheldText returns the free text of terms that is withheld from a viewer who has lackedMasks, which the caller did not have.
// An approver must read what they approve, so from them only text that appears to hold such a masked value is withheld.
func findWithheldText(terms ApprovalPayload, tool *adapters.Tool, lackedMasks policies.Masks, isApprover bool) policies.WithheldTexts {
	if len(lackedMasks) == 0 {
		return nil
	}
	texts := policies.FindFreeText(tool, terms.Args, terms.Facts)
	return slices.DeleteFunc(texts, func(text string) bool { return isApprover && !lackedMasks.MayOccurIn(text) })
}

// hasTextWithheldFromApprover reports whether subject, as an approver, may not read some free text of the current terms.
func (r *Request) hasTextWithheldFromApprover(subject *policies.Subject, tool *adapters.Tool) bool {
	masks, err := subject.CollectAllMasks()
	return err != nil || len(findWithheldText(r.ApprovalPayload, tool, masks.Without(r.AuthorMasks), true)) > 0
}

// CopyForViewer returns a copy of r for display to viewer, who has viewerMasks. Its Sources include the free text that is
// withheld from viewer. A version with such text loses its planned queries and bodies, which may encode the text in any way.
func (r *Request) CopyForViewer(viewer Signer, viewerMasks policies.Masks, tool *adapters.Tool) *Request {
	shown := *r
	withhold := func(terms ApprovalPayload) ApprovalPayload {
		texts := findWithheldText(terms, tool, viewerMasks.Without(r.AuthorMasks), r.Authorizes(viewer))
		if len(texts) == 0 {
			return terms
		}
		shown.withheldTexts = append(shown.withheldTexts, texts...)
		terms.Plan = slices.Clone(terms.Plan)
		for i := range terms.Plan {
			planned := &terms.Plan[i]
			planned.Path, _, _ = strings.Cut(planned.Path, "?")
			if planned.Body != nil {
				planned.Body = policies.MaskPlaceholder
			}
		}
		return terms
	}
	shown.ApprovalPayload = withhold(r.ApprovalPayload)
	if r.Earlier != nil {
		shown.Earlier = new(withhold(*r.Earlier))
	}
	shown.Intermediate = slices.Clone(r.Intermediate)
	for i, terms := range shown.Intermediate {
		shown.Intermediate[i] = withhold(terms)
	}
	return &shown
}

// ShowClosingMessage returns a.Message for a viewer who has toolMasks on the request's tool, and allMasks on any tool.
// A message is withheld if its author lacked one of those masks: it may quote a value that the request does not hold.
func (r *Request) ShowClosingMessage(store *ledger.Ledger, a ledger.Approval, toolMasks, allMasks policies.Masks) string {
	switch {
	case a.Message == "":
	case a.State == ledger.Declined && len(allMasks) > 0:
		declinerMasks, err := store.ReadDeclinerMasks(a)
		if err != nil || !policies.Masks(declinerMasks).ContainsAll(allMasks) {
			return withheldMessage
		}
	case a.State == ledger.Refused && !slices.Contains([]string{"unauthorized", "not_permitted", "duplicate"}, a.Reason):
		if !r.AuthorMasks.ContainsAll(toolMasks) {
			return withheldMessage
		}
	}
	return toolMasks.RedactMessage(a.Message, r.Sources()...)
}
