package pipeline

import (
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	maxMessageBytes = 4000
	// MaxNameBytes bounds a caller-supplied name in a record or a message.
	MaxNameBytes = 128
)

// redactor removes the masked values of one call from its messages and results.
type redactor struct {
	callID string
	tool   *adapters.Tool
	masks  policies.Masks
	run    *adapters.Execution

	args, facts  map[string]any
	maskedValues map[string]any // from look-ups that run did not make itself
}

func (c *erpCall) newRedactor(facts map[string]any) redactor {
	return redactor{callID: c.request.id, tool: c.tool, masks: c.gate.Masks, run: c.run, args: c.args.values, facts: facts}
}

// listSources returns all data in which the call may hold a masked value.
func (r redactor) listSources() []any {
	return append(r.run.ResponseBodies(), r.args, r.facts, r.maskedValues)
}

// redactMessage redacts and truncates a message that policy or the ERP wrote.
func (r redactor) redactMessage(message string) string {
	return TruncateString(r.masks.RedactMessage(message, r.listSources()...), maxMessageBytes)
}

// redactResult returns result without masked values, and the names of the fields that it removed.
func (r redactor) redactResult(result map[string]any) (map[string]any, []string) {
	if len(r.masks) == 0 {
		return result, nil
	}
	return r.masks.RedactResult(result, r.tool.AcceptsResult, r.listSources()...)
}

// TruncateString cuts value to maxBytes of valid UTF-8, and marks the cut with an ellipsis.
func TruncateString(value string, maxBytes int) string {
	if len(value) <= maxBytes {
		return value
	}
	return strings.ToValidUTF8(value[:maxBytes], "") + "…"
}
