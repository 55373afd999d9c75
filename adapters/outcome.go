package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// FailureKind says why a call did not succeed, and with that whether anything was written.
type FailureKind int

// Up to Unavailable, the ERP holds nothing of the call.
const (
	Invalid            FailureKind = iota + 1 // an argument cannot go where the adapter puts it
	PreconditionFailed                        // a condition or a fact does not hold
	Rejected                                  // the ERP refused
	Busy                                      // the record changed, or the ERP is at its limit
	Unavailable                               // the ERP was not reached, or a read failed
	Partial                                   // some writes stand
	Unknown                                   // a write may stand
)

// Reason is the refusal that a caller gets.
func (k FailureKind) Reason() string { return ListFailureReasons()[k-Invalid] }

// ListFailureReasons lists the refusals, in the order of their kinds.
func ListFailureReasons() []string {
	return []string{"invalid_arguments", "denied", "erp_rejected", "busy", "erp_unavailable", "partially_written", "outcome_unknown"}
}

// Failure is how a run went wrong.
type Failure struct {
	Kind       FailureKind
	Message    string // for the model; may quote the ERP's data
	RetryAfter time.Duration
	Cause      error // for the log; quotes no data

	isSessionExpired bool
	isTransient      bool // a read may fare better in a moment
	hasNoResponse    bool // the ERP gave no reply
	isUnreachable    bool // no connection could be made
	isThrottled      bool // the request was kept from the ERP, to spare it
}

// responseClass is what an outcome rule says of a reply.
type responseClass string

const (
	classOK             responseClass = "ok"
	classEmpty          responseClass = "empty"
	classAlreadyDone    responseClass = "already_done"
	classRejected       responseClass = "rejected"
	classConflict       responseClass = "conflict"
	classRetry          responseClass = "retry"
	classReauthenticate responseClass = "reauthenticate"
	classUnknown        responseClass = "unknown"
)

// Choices lists the verdicts.
func (responseClass) Choices() []responseClass {
	return []responseClass{classOK, classEmpty, classAlreadyDone, classRejected, classConflict, classRetry, classReauthenticate, classUnknown}
}

const unreadableReplyMessage = "The adapter could not read the ERP's reply."

func isNoValue(err error) bool { return errors.Is(err, jq.ErrNoValue) }

// newMappingFailure is an expression's failure at a point where the step has sent nothing.
func newMappingFailure(err error) *Failure {
	if rejection, ok := errors.AsType[jq.NotAllowedError](err); ok {
		return &Failure{Kind: Invalid, Message: rejection.Error() + "."}
	}
	return &Failure{Kind: Unavailable, Message: "The adapter could not map this call; the proxy's log names the line.", Cause: err}
}

// classifyReply turns a reply into the step's value or a failure.
func (r *Execution) classifyReply(ctx context.Context, s *step, scope map[string]any, incoming reply) (any, *Failure) {
	defaults, local := &r.erp.Adapter.Defaults, s.Outcomes
	if incoming.isPolled {
		local = s.Poll.Outcomes
	}
	rules, extract := slices.Concat(local, defaults.Outcomes), cmp.Or(s.Value, defaults.Value)
	if rules != nil || extract != nil {
		scope = extendScope(scope, "reply", incoming.toScope())
	}
	matched, isOwn := rule{Is: classifyByStatus(incoming)}, false
	for i, candidate := range rules {
		if candidate.Is == classEmpty && s.isWrite() {
			continue // a default that takes 404 for an empty list must not take it for a payment
		}
		isTrue, err := candidate.When.evalCondition(ctx, scope)
		if err != nil {
			return nil, &Failure{Kind: Unknown, Message: unreadableReplyMessage, Cause: err}
		}
		if isTrue {
			matched, isOwn = candidate, i < len(local)
			break
		}
	}
	switch {
	case incoming.isPolled && s.isWrite() && !isOwn && matched.Is != classOK:
		matched = rule{Is: classUnknown} // that a job cannot be read does not show that it failed
	case !incoming.isPolled && r.erp.Adapter.Auth.CSRF.isTokenRequired(incoming):
		matched = rule{Is: classReauthenticate}
	}
	if failure := newResponseFailure(matched.Is, incoming); failure != nil {
		failure.Message = r.evalMessage(ctx, matched.Message, scope, failure.Message)
		failure.Cause = fmt.Errorf("%s: HTTP %d, taken as %s", s.Place, incoming.status, matched.Is)
		if matched.Is == classUnknown && incoming.isOutage() && !s.isWrite() {
			failure.isTransient, failure.RetryAfter = true, incoming.getRetryAfter()
		}
		return nil, failure
	}
	if s.isWrite() {
		r.acceptedWriteCount++
		if matched.Is != classAlreadyDone {
			r.writtenSteps = append(r.writtenSteps, s)
		}
	}
	extract = cmp.Or(matched.Value, extract)
	switch {
	case matched.Is == classEmpty && matched.Value == nil:
		return []any{}, nil
	case extract != nil:
		value, err := extract.eval(ctx, scope)
		if err != nil && !s.isWrite() {
			return nil, newMappingFailure(err)
		}
		r.resultError = cmp.Or(r.resultError, err) // the write stands, even if its reply is of no use
		return value, nil
	case incoming.text != "" && incoming.isReadable:
		return incoming.text, nil
	default:
		return incoming.body, nil
	}
}

func classifyByStatus(incoming reply) responseClass {
	switch class := incoming.status / 100; {
	case class == 2 && incoming.isReadable:
		return classOK
	case incoming.status == http.StatusUnauthorized:
		return classReauthenticate
	case incoming.status == http.StatusPreconditionFailed:
		return classConflict
	case incoming.status == http.StatusTooManyRequests:
		return classRetry
	case class == 4 && incoming.status != http.StatusRequestTimeout:
		return classRejected
	default:
		return classUnknown
	}
}

func newResponseFailure(class responseClass, incoming reply) *Failure {
	switch class {
	case classRejected:
		if incoming.status == http.StatusNotFound {
			return &Failure{Kind: Rejected, Message: "The ERP has no such record."}
		}
		return &Failure{Kind: Rejected, Message: fmt.Sprintf("The ERP refused the request (HTTP %d).", incoming.status)}
	case classConflict:
		return &Failure{Kind: Busy, Message: "The record changed in the ERP during this call."}
	case classRetry:
		return &Failure{Kind: Unavailable, Message: "The ERP asks to try later.", RetryAfter: incoming.getRetryAfter(), isTransient: true}
	case classReauthenticate:
		return &Failure{Kind: Unavailable, Message: "The ERP did not accept the proxy's credentials.", isSessionExpired: true}
	case classUnknown:
		return &Failure{Kind: Unknown, Message: fmt.Sprintf("The ERP gave no usable answer (HTTP %d).", incoming.status)}
	default:
		return nil
	}
}

// evalMessage evaluates a message for the model.
func (r *Execution) evalMessage(ctx context.Context, message *expression, scope map[string]any, fallback string) string {
	if message == nil {
		return fallback
	}
	value, err := message.eval(ctx, scope)
	if err != nil || value == nil || value == "" {
		return fallback
	}
	return jsonvalue.Text(r.redactor.redactValue(value))
}
