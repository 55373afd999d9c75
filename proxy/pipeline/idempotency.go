package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	// lockTimeout bounds how long a write waits for earlier writes to its resource. Clients time out after a minute.
	lockTimeout = 20 * time.Second
	// inFlightPollInterval is how often a write checks on one that another process is sending.
	inFlightPollInterval = 20 * time.Millisecond
)

// priorCalls is what the ledger holds of earlier writes that match a call.
type priorCalls struct {
	matches        ledger.PriorCalls
	repeatedCallID string  // the call that this one deliberately repeats
	replay         *Result // the stored result that answers this call, if any
	isInFlight     bool    // a matching write is being sent
}

// checkIdempotency acquires lock, and waits until no matching write is in flight. It returns a replay or an error
// if an earlier call determines this one's response.
func (p *Pipeline) checkIdempotency(ctx context.Context, call *erpCall, lock *resourceLock) (priorCalls, error) {
	if !call.isWrite() {
		return priorCalls{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for {
		isLocked := lock.tryLock()
		matches, err := p.findPriorCalls(ctx, call.claim)
		if err != nil {
			return priorCalls{}, p.MapStoreError(err)
		}
		prior, err := p.classifyPriorCalls(call, matches)
		if err != nil || prior.replay != nil {
			return prior, err
		}
		if isLocked && !prior.isInFlight {
			crashPoint("claim_checked")
			return prior, nil
		}
		if !lock.wait(ctx) {
			return prior, &CallError{Reason: Busy, Message: "An earlier write to this record is still being sent.", RetryAfter: 5 * time.Second}
		}
	}
}

// findPriorCalls reads the calls that match claim, after trying to reconcile those of unknown outcome.
func (p *Pipeline) findPriorCalls(ctx context.Context, claim ledger.DedupKeys) (ledger.PriorCalls, error) {
	matches, err := p.Ledger.FindPriorCalls(claim)
	if err != nil {
		return matches, err
	}
	var reconciledIDs []string
	for _, match := range []ledger.Call{matches.SameKey, matches.SameWrite, matches.SameResource} {
		if (match.State == ledger.Unknown || p.Ledger.IsOrphaned(match)) && !slices.Contains(reconciledIDs, match.ID) {
			reconciledIDs = append(reconciledIDs, match.ID)
			p.Recoverer.Reconcile(ctx, match.ID)
		}
	}
	if reconciledIDs == nil {
		return matches, nil
	}
	return p.Ledger.FindPriorCalls(claim)
}

func (p *Pipeline) classifyPriorCalls(call *erpCall, matches ledger.PriorCalls) (prior priorCalls, err error) {
	prior.matches = matches
	if original := matches.SameKey; original.ID != "" {
		if err := checkRetry(call, original); err != nil {
			return prior, err
		}
		prior.isInFlight = original.State == ledger.Sending
		if !prior.isInFlight {
			prior.replay, err = replayResponse(original, call.gate.Masks)
		}
		return prior, err
	}
	prior.repeatedCallID, err = checkDuplicate(call, matches.SameWrite, p.Ledger.Now())
	if err != nil {
		// Without a key, this may be the caller's first retry since the call was approved.
		if matches.SameWrite.Caller == call.Caller.ID && call.args.idempotencyKey == "" {
			if replay, errApproval := p.consumeApprovalResult(call); replay != nil || errApproval != nil {
				prior.replay, err = replay, errApproval
			}
		}
		return prior, err
	}
	latest := matches.SameResource
	if latest.State == ledger.Unknown {
		message := fmt.Sprintf("The outcome of call %s, a write to the same record, is not known yet. Other writes to it wait until that is settled.", latest.ID)
		return prior, &CallError{Reason: Busy, Message: message, EarlierCallID: latest.ID, RetryAfter: time.Minute}
	}
	prior.isInFlight = latest.State == ledger.Sending
	return prior, nil
}

// checkRetry rejects a call that reuses original's idempotency key for anything but a retry.
func checkRetry(call *erpCall, original ledger.Call) error {
	var format string
	switch {
	case !bytes.Equal(original.Digest, call.claim.Digest):
		format = "This idempotency_key belongs to call %s, which had another tool or other arguments. A different write needs a new key."
	case call.args.repeatOf == original.ID:
		format = "This idempotency_key belongs to call %s. A deliberate second write needs a new key."
	default:
		return nil
	}
	return &CallError{Reason: InvalidArguments, Message: fmt.Sprintf(format, original.ID), EarlierCallID: original.ID}
}

// replayResponse returns the stored response of a finished call, under the caller's current masks.
func replayResponse(original ledger.Call, masks policies.Masks) (*Result, error) {
	response := DecodeStoredResponse(original, masks)
	reason := OutcomeUnknown
	switch original.State {
	case ledger.Done:
		return &Result{Value: response.Value, MaskedFields: response.MaskedFields, Note: response.Message, ReplayOf: original.ID}, nil
	case ledger.Partial:
		reason = PartiallyWritten
	case ledger.Rejected:
		reason = ERPRejected
	case ledger.NotSent:
		reason = ERPUnavailable
	}
	return nil, &CallError{Reason: reason, Message: response.Message, EarlierCallID: original.ID, isRetry: true}
}

// checkDuplicate rejects a write that equals the call identical, unless repeat_of names that call and its outcome is known.
// In that case it returns the call's ID.
func checkDuplicate(call *erpCall, identical ledger.Call, now time.Time) (repeatedCallID string, err error) {
	window, repeatOf := call.tool.DuplicateWindow, call.args.repeatOf
	if identical.ID == "" || window == 0 || identical.State == ledger.Done && now.Sub(identical.Changed) >= window {
		if repeatOf != "" && repeatOf != identical.ID {
			return "", &CallError{Reason: InvalidArguments, Message: "repeat_of names no earlier call with these arguments; leave it out."}
		}
		return "", nil
	}
	if repeatOf == identical.ID && !identical.State.IsPending() {
		return identical.ID, nil
	}
	failure := &CallError{Reason: Duplicate, EarlierCallID: identical.ID}
	switch identical.State {
	case ledger.Sending:
		failure.Message = fmt.Sprintf("Call %s is sending the same write just now, so it cannot be repeated yet.", identical.ID)
	case ledger.Unknown:
		failure.Message = fmt.Sprintf("Call %s sent the same write, and may have been booked. It cannot be repeated until that is known.", identical.ID)
	default:
		verb := "made"
		if identical.State == ledger.Partial {
			verb = "made part of"
		}
		failure.Message = fmt.Sprintf("Call %s already %s the same write, at %s.", identical.ID, verb, identical.Changed.In(call.Org.Location).Format(time.RFC3339))
		failure.Advice = fmt.Sprintf("If this was a retry, stop. Only if the user wants it a second time, call again with a new idempotency_key and repeat_of: %q.", identical.ID)
	}
	return "", failure
}
