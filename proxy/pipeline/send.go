package pipeline

import (
	"context"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// erpResponse is what came of an admitted call.
type erpResponse struct {
	result *Result // nil on an error

	run             *adapters.Execution // that made the requests
	masks           policies.Masks
	createdResource []byte
	auditFields     map[string]any           // the part of the result that the tool keeps in the audit log
	provenance      policies.FieldProvenance // of the facts and auditFields, if auditFields may quote a masked value
	isDenied        bool                     // nothing was sent, since a mask denies the question's filter
	isUnchanged     bool                     // the ERP already held the write
	isRecovered     bool                     // the response was lost, and recover found the write
}

// sendRequest sends the call to the ERP once, classifies the outcome and masks the result. The response is never nil.
func (p *Pipeline) sendRequest(ctx context.Context, call *admission) (*erpResponse, error) {
	if query := call.request.choiceQuery; query != nil {
		return p.sendChoiceQuery(ctx, call, query)
	}
	redactor := call.newRedactor(call.facts.values)
	output, failure := call.run.Send(ctx)
	crashPoint("sent")
	if failure != nil {
		return p.handleSendFailure(ctx, call, failure, redactor)
	}
	response := p.Recoverer.buildResponse(ctx, call.Org.ID, redactor, output.Result)
	response.isUnchanged = output.Unchanged
	if output.ResultError != nil {
		p.Telemetry.Log.Warn("a write's result is incomplete", zap.String("call_id", call.request.id), zap.Error(output.ResultError))
		response.result.Note = "The write is done, but the ERP's reply was incomplete. Do not repeat it; read the record if you need more."
	}
	if !call.isWrite() {
		p.paginateResult(call.erpCall, response.result, output.Next)
	}
	return response, nil
}

// handleSendFailure searches the ERP for a write of unknown outcome. Any other failure is final.
func (p *Pipeline) handleSendFailure(ctx context.Context, call *admission, failure *adapters.Failure, redactor redactor) (*erpResponse, error) {
	callErr := p.mapERPFailure(failure, redactor)
	failed := &erpResponse{run: call.run, masks: call.gate.Masks}
	if failure.Kind != adapters.Unknown {
		return failed, callErr
	}
	if call.tool.Recover == nil {
		callErr.Advice = "Do not send it again. Tell the user: an administrator must look in the ERP, and settle this call."
	}
	recovered, partialMessage, err := p.Recoverer.recoverWrite(ctx, call.Org.ID, redactor)
	if err != nil {
		p.Recoverer.logFailure(ctx, call.request.id, err)
	}
	switch {
	case recovered == nil:
		return failed, callErr
	case partialMessage != "":
		failed.createdResource = recovered.createdResource
		return failed, &CallError{Reason: PartiallyWritten, Message: callErr.Message + " " + partialMessage, Cause: failure.Cause, state: ledger.Partial}
	default:
		return recovered, nil
	}
}

// buildResponse masks the ERP's result, and extracts what the ledger and the audit log keep of it.
func (r *Recoverer) buildResponse(ctx context.Context, orgID string, redactor redactor, value map[string]any) *erpResponse {
	run := redactor.run
	created, err := run.EvalCreatedResource(ctx, value)
	if err != nil {
		r.telemetry.Log.Warn("a write will be missing from the history of the record that it created", zap.String("call_id", redactor.callID), zap.Error(err))
	}
	response := &erpResponse{
		result: &Result{}, run: run, masks: redactor.masks,
		createdResource: ledger.Resource(orgID, created), auditFields: selectAuditFields(redactor.tool, value),
	}
	if policies.HasLongText(response.auditFields) {
		response.provenance = policies.FindFieldProvenance([]any{redactor.facts, response.auditFields}, append(run.ResponseBodies(), value))
	}
	response.result.Value, response.result.MaskedFields = redactor.redactResult(value)
	return response
}

func selectAuditFields(tool *adapters.Tool, value map[string]any) map[string]any {
	if len(tool.Audit) == 0 {
		return nil
	}
	fields := make(map[string]any, len(tool.Audit))
	for _, name := range tool.Audit {
		fields[name] = value[name]
	}
	return fields
}

// mapERPFailure converts a failed ERP request or mapping into the caller's error.
func (p *Pipeline) mapERPFailure(failure *adapters.Failure, redactor redactor) *CallError {
	callErr := &CallError{
		Reason: Reason(failure.Kind.Reason()), Message: redactor.redactMessage(failure.Message), RetryAfter: failure.RetryAfter,
		Cause: failure.Cause, state: ledger.NotSent,
	}
	switch failure.Kind {
	case adapters.Rejected:
		callErr.state = ledger.Rejected
	case adapters.Partial:
		callErr.state = ledger.Partial
	case adapters.Unknown:
		callErr.state = ledger.Unknown
	}
	// The ERP may quote a masked value that no response held, which the redactor cannot know.
	if failure.Kind != adapters.Invalid && redactor.masks.IsNamedIn(failure.Message) {
		callErr.Message = "The reason concerns a field that is masked for you; an administrator can find it by the call id."
		callErr.auditMessage = TruncateString(failure.Message, maxMessageBytes)
	}
	if failure.Kind >= adapters.Unavailable {
		p.Telemetry.Log.Warn("a call to the ERP failed", zap.String("call_id", redactor.callID), zap.String("tool", redactor.tool.Name),
			zap.String("reason", string(callErr.Reason)), zap.Error(failure.Cause))
	}
	return callErr
}
