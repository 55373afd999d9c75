package pipeline

import (
	"cmp"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/calldetails"
	"github.com/countersign-mcp/countersign/ledger"
)

// The audit outcomes of a call that sent no request of its own.
const (
	OutcomeRefused  = "refused"
	OutcomeReplayed = "replayed"
)

// finalizeCall renders the call's response, settles its reservations and commits its audit record.
// If that commit fails, it withholds the response.
func (p *Pipeline) finalizeCall(record *callRecord, result *Result, err error) (*Result, error) {
	target := record.target
	info := CallInfo{ID: record.request.id, ToolName: record.request.Tool, Tool: target.tool, Context: &target.RequestContext, isReserved: record.isReserved()}
	callErr := AsCallError(err)
	var responseBytes int
	if callErr != nil {
		callErr.bind(info, record.script)
		p.logInternalFailure(callErr)
		if callErr.Reason == RateLimited && record.script == nil {
			p.Rejections.Add(target.Caller, RateLimited)
			return nil, callErr
		}
		responseBytes = len(callErr.Text())
	} else {
		result.bind(info)
		responseBytes = len(result.Encoded)
	}
	outcome := buildOutcome(record, result, callErr)
	outcome.Record.ReplyBytes = &responseBytes
	crashPoint("classified")
	var errCommit error
	if info.isReserved {
		errCommit = p.Ledger.Finish(outcome)
	} else {
		errCommit = p.Ledger.Record(outcome.Record)
	}
	crashPoint("finished")
	if errCommit != nil {
		callErr = p.MapStoreError(fmt.Errorf("recording call %s: %w", info.ID, errCommit))
		if record.isAdmittedWrite() {
			callErr = &CallError{Reason: OutcomeUnknown, Message: "The write was sent, but the proxy could not record what came of it."}
		}
		callErr.bind(info, record.script)
	}
	if callErr == nil {
		return result, nil
	}
	return nil, callErr
}

// buildOutcome returns the call's final state and audit record. Exactly one of result and callErr is set.
func buildOutcome(record *callRecord, result *Result, callErr *CallError) ledger.CallOutcome {
	if callErr != nil && callErr.verdict != nil {
		record.verdict = *callErr.verdict
	}
	auditRecord, details := record.buildAuditRecord(audit.Call)
	auditRecord.DurationUS = time.Since(record.startedAt).Microseconds()
	outcome := ledger.CallOutcome{CallID: record.request.id, Record: auditRecord}
	if response := record.response; response != nil {
		outcome.Created, outcome.Unchanged = response.createdResource, response.isUnchanged
		details.Requests, details.Result = response.run.GetRequestLog(), response.auditFields
		if response.provenance != nil {
			details.Trace = response.provenance
		}
		if response.isRecovered {
			outcome.Record.Action = ActionRecovered
		}
	} else if record.call != nil {
		details.Requests = record.call.run.GetRequestLog()
	}
	if callErr != nil {
		describeError(record, callErr, &outcome, details)
	} else {
		describeResult(record, result, &outcome)
	}
	outcome.Record.Details = details.ToMap()
	return outcome
}

func describeResult(record *callRecord, result *Result, outcome *ledger.CallOutcome) {
	outcome.State, outcome.Record.Outcome = ledger.Done, string(ledger.Done)
	if record.target.isWrite() || record.request.approval != nil {
		outcome.Reply = storedResponse{Result: result.Value, MaskedFields: result.MaskedFields, Masks: record.getMasks()}.encode()
		outcome.Message = result.Note
	}
	if result.ReplayOf != "" {
		outcome.Record.Outcome, outcome.Record.Earlier = OutcomeReplayed, result.ReplayOf
	}
}

func describeError(record *callRecord, callErr *CallError, outcome *ledger.CallOutcome, details *calldetails.Details) {
	auditRecord := &outcome.Record
	auditRecord.Reason, auditRecord.Earlier = string(callErr.Reason), cmp.Or(callErr.EarlierCallID, auditRecord.Earlier)
	switch {
	case record.isReserved() || record.admission != nil && (record.response == nil || !record.response.isDenied):
		outcome.State, outcome.Message = cmp.Or(callErr.state, ledger.NotSent), callErr.Message
		outcome.Reply = storedResponse{Masks: record.getMasks()}.encode()
		auditRecord.Outcome = string(outcome.State)
	case record.script != nil:
		auditRecord.Outcome = record.script.GetOutcome()
	case callErr.Reason == ApprovalRequired:
		auditRecord.Decision, auditRecord.Outcome = "approval", OutcomeRefused
	default:
		auditRecord.Decision, auditRecord.Outcome = "refuse", OutcomeRefused
	}
	if callErr.Message != "" {
		details.Message = cmp.Or(callErr.auditMessage, callErr.Message)
	}
	if callErr.auditMessage == "" {
		details.Masks = record.getMasks()
	}
	if callErr.Cause != nil {
		details.Cause = callErr.Cause.Error()
	}
}
