package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// Reason is the machine-readable cause of a CallError.
type Reason string

// The reasons that clients and the audit log see.
const (
	Unauthorized        Reason = "unauthorized"
	InsufficientCredits Reason = "insufficient_credits"
	NotPermitted        Reason = "not_permitted"
	Denied              Reason = "denied"
	BudgetExceeded      Reason = "budget_exceeded"
	RateLimited         Reason = "rate_limited"
	InvalidArguments    Reason = "invalid_arguments"
	ApprovalRequired    Reason = "approval_required"
	Duplicate           Reason = "duplicate"
	Busy                Reason = "busy"
	ERPRejected         Reason = "erp_rejected"
	ERPUnavailable      Reason = "erp_unavailable"
	PartiallyWritten    Reason = "partially_written"
	OutcomeUnknown      Reason = "outcome_unknown"
	ScriptFailed        Reason = "script_failed"

	// Clients receive these two as standard JSON-RPC errors. Only the audit log has their names.
	UnknownTool Reason = "unknown_tool"
	Malformed   Reason = "malformed"
)

// NothingWritten tells a model that a failed call left the ERP unchanged.
const NothingWritten = "Nothing was written."

// errorSpec is a reason's numeric code (0 for none), its effect on the ERP, and the default advice to a model.
type errorSpec struct {
	code           int64
	effect, advice string
}

var errorSpecs = map[Reason]errorSpec{
	Unauthorized:        {-31401, NothingWritten, "Connect again with a valid credential."},
	InsufficientCredits: {-31402, NothingWritten, "Tell the user."},
	NotPermitted:        {-31403, NothingWritten, "Do not retry; tell the user."},
	Denied:              {-31403, NothingWritten, "Do not retry the same call; correct it if the reason allows, or tell the user."},
	BudgetExceeded:      {-31412, NothingWritten, "Do not split the call to get around this; tell the user. get_budget shows what is left."},
	RateLimited:         {-31429, NothingWritten, "Wait, then retry."},
	InvalidArguments:    {0, NothingWritten, "Correct the arguments and call again."},
	ApprovalRequired: {0, NothingWritten, "Give the user the link; you cannot approve. Once it is approved, the proxy makes this call by itself. " +
		"Learn the outcome from get_call, or by the same call with the same idempotency_key."},
	Duplicate:        {0, "Nothing was written by this call.", "Do not retry; get_call reports on a call of your own."},
	Busy:             {0, NothingWritten, "Retry later, with the same idempotency_key if the call has one."},
	ERPRejected:      {0, NothingWritten, "Correct the call if the reason allows, or tell the user."},
	ERPUnavailable:   {0, NothingWritten, "Retry later, with the same idempotency_key if the call has one."},
	PartiallyWritten: {0, "Part of the write stands in the ERP.", "Do not retry; tell the user what was left."},
	OutcomeUnknown: {0, "The write may have been booked.", "Do not send it again with a new key or changed arguments. " +
		"Ask get_call later, or retry with the same idempotency_key: the proxy never sends it twice."},
}

// Code returns the reason's documented numeric code, or 0 if it has none.
func (r Reason) Code() int64 { return errorSpecs[r].code }

// CallError is every way in which a call does not succeed.
type CallError struct {
	Reason        Reason
	Message       string // for the caller; it holds no masked value
	Advice        string // replaces the reason's default advice
	RetryAfter    time.Duration
	EarlierCallID string    // a call that the error is about
	URL           string    // a page for the user
	MissingScope  string    // an OAuth scope that would permit the call
	AwaitsCaller  bool      // the approval that the call needs is the caller's own
	Question      *Question // whose answer the call lacks
	Cause         error     // for the audit log; it quotes no data

	// Execute sets these.
	Call   CallInfo
	CallID string       // that the caller sees: EarlierCallID, for a retry of that call
	Script ScriptReport // of the script that the error ended

	isRetry      bool
	auditMessage string           // for the audit log, where the caller receives less
	state        ledger.State     // of an admitted call
	verdict      *policies.Effect // replaces the verdict in the audit record
	policyErr    error            // a policy failure that the server's log must explain
}

// AsCallError returns err as a *CallError, or nil for nil. Any other error denies the call, so that it fails closed.
func AsCallError(err error) *CallError {
	if err == nil {
		return nil
	}
	if callErr, ok := errors.AsType[*CallError](err); ok {
		return callErr
	}
	return &CallError{Reason: Denied, Message: "The proxy failed while it made this call.", Cause: err}
}

func (e *CallError) Error() string { return string(e.Reason) + ": " + e.Message }

func (e *CallError) bind(info CallInfo, script ScriptReport) {
	e.Call, e.CallID, e.Script = info, info.ID, script
	if e.isRetry {
		e.CallID = e.EarlierCallID
	}
}

// GetAdvice returns what the model should do next.
func (e *CallError) GetAdvice() string { return cmp.Or(e.Advice, errorSpecs[e.Reason].advice) }

// Text renders the error for a model.
func (e *CallError) Text() string {
	var lines []string
	if e.Call.Context != nil {
		lines = append(lines, e.Call.Context.Org.Heading)
	}
	label := string(e.Reason)
	if code := e.Reason.Code(); code != 0 {
		label = fmt.Sprintf("%s (%d)", label, code)
	}
	lines = append(lines, label+": "+e.Message)
	if e.Script != nil {
		lines = append(lines, e.Script.DescribeFailure()...)
	} else {
		lines = append(lines, errorSpecs[e.Reason].effect+" "+e.GetAdvice())
	}
	if e.URL != "" {
		lines = append(lines, "url: "+e.URL)
	}
	if e.RetryAfter > 0 {
		lines = append(lines, fmt.Sprintf("retry_after_s: %d", e.getRetrySeconds()))
	}
	if e.CallID != "" {
		lines = append(lines, "call_id: "+e.CallID)
	}
	return strings.Join(lines, "\n")
}

func (e *CallError) getRetrySeconds() int64 { return int64(math.Ceil(e.RetryAfter.Seconds())) }

// Fields returns the machine-readable form of the error, as clients and scripts receive it.
func (e *CallError) Fields() map[string]any {
	fields := map[string]any{"reason": string(e.Reason)}
	if e.CallID != "" {
		fields["call_id"] = e.CallID
	}
	if code := e.Reason.Code(); code != 0 {
		fields["code"] = code
	}
	if e.RetryAfter > 0 {
		fields["retry_after_s"] = e.getRetrySeconds()
	}
	if e.URL != "" {
		fields["url"] = e.URL
	}
	if e.Question != nil && e.Question.Choices != nil {
		fields["argument"], fields["choices"] = e.Question.Argument, e.Question.Choices
	}
	if e.EarlierCallID != "" {
		fields["earlier_call_id"] = e.EarlierCallID
	}
	if e.Script != nil {
		maps.Copy(fields, e.Script.ListCalls())
	}
	return fields
}

// MapStoreError converts an error from the ledger or the identity service, and logs a ledger failure.
func (p *Pipeline) MapStoreError(err error) *CallError {
	switch {
	case errors.Is(err, ledger.ErrRevoked) || errors.Is(err, identity.ErrUnauthenticated):
		return &CallError{Reason: Unauthorized, Message: "This connection has ended."}
	case errors.Is(err, identity.ErrProviderUnavailable):
		message := "The company's identity provider cannot be reached, so the proxy cannot check the caller's access."
		return &CallError{Reason: Busy, Message: message, RetryAfter: 5 * time.Second, Cause: err}
	default:
		p.Telemetry.LogLedgerFailure(err)
		return &CallError{Reason: Busy, Message: "The proxy cannot keep its records just now, so it makes no calls.", RetryAfter: 30 * time.Second}
	}
}

// MapPolicyError converts a failure to evaluate policy. The call fails closed.
func (p *Pipeline) MapPolicyError(err error) *CallError {
	// The evaluation timeout is wall-clock time, so a correct policy can exceed it on an overloaded server.
	if errors.Is(err, policies.ErrEvalTimeout) && p.IsOverloaded() {
		return &CallError{Reason: Busy, Message: "The proxy is too busy to judge this call in time.", RetryAfter: time.Second, Cause: err, verdict: new(policies.Effect)}
	}
	p.Telemetry.Metrics.CountPolicyError()
	return &CallError{Reason: Denied, Message: "The policy could not judge this call; the proxy's log says why.", Cause: err, verdict: new(policies.Deny), policyErr: err}
}

// logInternalFailure logs the cause of an error whose message refers the caller to the server's log.
func (p *Pipeline) logInternalFailure(callErr *CallError) {
	if callErr.policyErr != nil {
		p.Telemetry.Log.Error("the policy failed", zap.String("call_id", callErr.Call.ID), zap.String("tool", callErr.Call.ToolName), zap.Error(callErr.policyErr))
	}
}
