package approvals

import (
	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// NewSigner returns person, with the rights of subject, as a signer of the request. If the policy fails, so that
// the masks of subject are unknown, the signer is Masked. tool is nil if the adapter no longer has it; the call is then refused.
func (r *Request) NewSigner(person ledger.Person, subject *policies.Subject, tool *adapters.Tool) Signer {
	signer := Signer{Person: person, Permissions: append([]string{Self}, subject.Permissions...)}
	if tool != nil {
		gate, err := subject.EvaluateTool(tool)
		signer.Masked = err != nil || r.IsMaskedBy(gate.Masks) || r.hasTextWithheldFromApprover(subject, tool)
	}
	return signer
}

// IsMaskedBy reports whether masks hide any part of the request's current arguments, facts or planned ERP requests.
func (r *Request) IsMaskedBy(masks policies.Masks) bool {
	if len(masks) == 0 {
		return false
	}
	sources, values := r.Sources(), []any{r.Args, r.Facts}
	for _, planned := range r.Plan {
		values = append(values, planned.Body)
		for _, text := range []string{planned.Path, jsonvalue.Text(planned.Body)} {
			if masks.RedactMessage(text, sources...) != text {
				return true
			}
		}
	}
	return jsonvalue.Text(masks.RedactValue(values, sources...)) != jsonvalue.Text(values)
}
