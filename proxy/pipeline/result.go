package pipeline

import (
	"cmp"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// CallInfo identifies the call that produced a Result or a CallError. Execute sets it.
type CallInfo struct {
	ID       string
	ToolName string          // of the inner call, if the request was a wrapper
	Tool     *adapters.Tool  // nil if it was not resolved
	Context  *RequestContext // in the organisation where the call ran

	isReserved bool
}

// Result is the response to a call that was carried out, now or by the call that it replays.
type Result struct {
	Value        map[string]any // masked
	Encoded      []byte         // Value as JSON; Execute sets it if it is nil
	MaskedFields []string       // the fields that masks removed
	Note         string
	MoreCursor   string // for read_more
	ReplayOf     string // the ID of the replayed call

	Call CallInfo

	questionData *questionData // set by a question's look-up
}

func (r *Result) bind(info CallInfo) {
	r.Call = info
	if r.Encoded == nil {
		r.Encoded = jsonvalue.Encode(r.Value)
	}
}

// CallID is the ID that the caller sees: that of the first call, for a replay.
func (r *Result) CallID() string { return cmp.Or(r.ReplayOf, r.Call.ID) }

// Text renders the result for a model.
func (r *Result) Text() string {
	var lines []string
	if r.ReplayOf != "" {
		lines = append(lines, "This is a replay of the first call's result. Nothing was written again.")
	}
	if r.Note != "" {
		lines = append(lines, r.Note)
	}
	if len(r.MaskedFields) > 0 {
		lines = append(lines, "Masked for you by policy: "+strings.Join(r.MaskedFields, ", "))
	}
	lines = append(lines, "call_id: "+r.CallID())
	return r.Call.Context.Org.Heading + "\n" + string(r.Encoded) + "\n" + strings.Join(lines, "\n")
}
