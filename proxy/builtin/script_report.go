package builtin

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// scriptReport implements pipeline.ScriptReport. The proxy keeps it, so no script can omit a write.
type scriptReport struct {
	writes, approvals, failures []innerCall
	logs                        []string
	exception                   string
}

type innerCall struct {
	Tool   string          `json:"tool"`
	Org    string          `json:"org,omitempty"`
	CallID string          `json:"call_id"`
	State  string          `json:"state,omitempty"`
	Reason pipeline.Reason `json:"reason,omitempty"`
	URL    string          `json:"url,omitempty"`
}

func newInnerCall(info pipeline.CallInfo, callID string) innerCall {
	return innerCall{Tool: pipeline.TruncateString(info.ToolName, pipeline.MaxNameBytes), Org: info.Context.Org.ID, CallID: callID}
}

// appendUnique skips a retry, which reports its first call again.
func appendUnique(calls []innerCall, call innerCall) []innerCall {
	if slices.ContainsFunc(calls, func(listed innerCall) bool { return listed.CallID == call.CallID && listed.State == call.State }) {
		return calls
	}
	return append(calls, call)
}

func (r *scriptReport) addResult(result *pipeline.Result) {
	if !result.Call.Tool.HasSideEffects() {
		return
	}
	call := newInnerCall(result.Call, result.CallID())
	call.State = string(ledger.Done)
	if result.ReplayOf != "" {
		call.State = pipeline.OutcomeReplayed
	}
	r.writes = appendUnique(r.writes, call)
}

func (r *scriptReport) addError(failure *pipeline.CallError) {
	call := newInnerCall(failure.Call, failure.CallID)
	call.URL = failure.URL
	switch failure.Reason {
	case pipeline.OutcomeUnknown:
		call.State = string(ledger.Unknown)
		r.writes = appendUnique(r.writes, call)
	case pipeline.PartiallyWritten:
		call.State = string(ledger.Partial)
		r.writes = appendUnique(r.writes, call)
	case pipeline.ApprovalRequired:
		r.approvals = appendUnique(r.approvals, call)
	default:
		call.Reason = failure.Reason
		r.failures = appendUnique(r.failures, call)
	}
}

// ListCalls always has the writes, and the other lists if they are not empty.
func (r *scriptReport) ListCalls() map[string]any {
	lists := map[string]any{"writes": append([]innerCall{}, r.writes...)}
	if r.approvals != nil {
		lists["approvals"] = r.approvals
	}
	if r.failures != nil {
		lists["refused"] = r.failures
	}
	return lists
}

func (r *scriptReport) listCallsAndLogs() map[string]any {
	fields := r.ListCalls()
	if r.logs != nil {
		fields["logs"] = r.logs
	}
	return fields
}

func (r *scriptReport) hasWriteInState(state ledger.State) bool {
	return slices.ContainsFunc(r.writes, func(write innerCall) bool { return write.State == string(state) })
}

// GetOutcome is "failed" only if the script wrote nothing.
func (r *scriptReport) GetOutcome() string {
	switch {
	case r.hasWriteInState(ledger.Done) || r.hasWriteInState(ledger.Partial):
		return string(ledger.Partial)
	case r.hasWriteInState(ledger.Unknown):
		return string(ledger.Unknown)
	default:
		return "failed"
	}
}

// getAdvice returns what the model must learn even if the script caught the error.
func (r *scriptReport) getAdvice() string {
	var sentences []string
	if r.hasWriteInState(ledger.Unknown) {
		sentences = append(sentences, "A write whose state is unknown may have been booked. Do not send it again; ask get_call later.")
	}
	if r.hasWriteInState(ledger.Partial) {
		sentences = append(sentences, "Part of a write whose state is partial stands in the ERP. Do not retry it; tell the user.")
	}
	if r.approvals != nil {
		sentences = append(sentences, "Give the user each link under approvals. Once one is approved, the proxy makes that call by itself, but runs no more of the script.")
	}
	return strings.Join(sentences, " ")
}

// DescribeFailure returns the exception, the effect on the ERP with advice, and the inner calls as JSON.
func (r *scriptReport) DescribeFailure() []string {
	var lines []string
	if r.exception != "" {
		lines = append(lines, r.exception)
	}
	effect := pipeline.NothingWritten
	if r.writes != nil {
		effect = "The script stopped there, and its writes below are not undone. Do not run it again as it is: leave those out."
	} else if r.approvals == nil {
		effect += " Correct the script if the reason allows, or tell the user."
	}
	return append(lines, strings.TrimSpace(effect+" "+r.getAdvice()), string(jsonvalue.Encode(r.listCallsAndLogs())))
}
