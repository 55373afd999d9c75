package adapters

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	maxRequests = 5000 // of one call, with for_each expanded
	maxReplies  = 4    // of the largest size, in the bytes that one call holds
)

// Org is an organisation as expressions see it.
type Org struct {
	ID, Name string
	Vars     map[string]any
	Location *time.Location
}

func (o Org) toScope() map[string]any {
	return map[string]any{"id": o.ID, "name": o.Name, "vars": o.Vars}
}

// Call is what one run of a tool works from.
type Call struct {
	ID    string // also the reference that the ERP carries
	Time  time.Time
	Org   Org
	Args  map[string]any // from Validate
	Facts map[string]any // only to recover an earlier call
	Page  Page
	Login *Login // nil for the shared account

	OnStep  func(name string) // told as each step begins; may be nil
	Observe Observer          // may be nil

	// CheckWrite runs before each write request, after any queue wait and again once the connection is established.
	// If it returns an error, no byte of the request is sent. It may be nil.
	CheckWrite func() error
}

// Observer is told of each request as it leaves, and may add to its header. The path's template holds no values.
// ended gets the reply's status, or 0 if none came.
type Observer func(ctx context.Context, method, template string, header http.Header) (ended func(status int))

// Execution is one call's conversation with the ERP. It is not safe for concurrent use.
type Execution struct {
	erp        *ERP
	session    *session
	tool       *Tool
	call       Call
	scope      map[string]any
	stepValues map[string]any // of the steps, by name
	etags      map[string]any // likewise, if the adapter reads them

	responseBodies     []any // every reply's body
	redactor           secrets
	usage              resourceUsage
	acceptedWriteCount int // writes that succeeded, with or without a change
	writtenSteps       []*step
	resultError        error // why a write's result is incomplete
	requestLog         requestLog

	csrfState    csrfState
	totalBackoff time.Duration                      // between the attempts of reads
	onRequest    func(*step, request, *credentials) // in a rehearsal
}

// resourceUsage is counted afresh for clearing up, which a limit must not prevent.
type resourceUsage struct{ requestCount, replyBytes int }

// NewExecution prepares a run. It makes no request.
func (e *ERP) NewExecution(tool *Tool, call Call) *Execution {
	now := call.Time.UTC()
	if call.Org.Location != nil {
		now = now.In(call.Org.Location)
	}
	r := &Execution{erp: e, session: e.getSession(call.Org, call.Login), tool: tool, call: call, stepValues: map[string]any{}}
	r.scope = map[string]any{
		"args":  call.Args,
		"facts": call.Facts,
		"steps": r.stepValues,
		"org":   call.Org.toScope(),
		"call":  map[string]any{"id": call.ID, "reference": call.ID, "time": now.Format(time.RFC3339), "date": now.Format(time.DateOnly)},
	}
	if e.Adapter.readsETags || tool.App != "" {
		r.etags = map[string]any{}
		r.scope["etags"] = r.etags
	}
	if tool.Paging != nil {
		r.startPage()
	}
	return r
}

// ResponseBodies is all that the ERP has said to this run and all that the adapter made of it,
// so that masked values can be kept out of messages.
func (r *Execution) ResponseBodies() []any { return append([]any{r.stepValues}, r.responseBodies...) }

func (r *Execution) runAllSteps(ctx context.Context, steps []step) *Failure {
	for i := range steps {
		if failure := r.runStep(ctx, &steps[i]); failure != nil {
			return failure
		}
	}
	return nil
}

// runStep performs one step, stores its value and checks its conditions.
func (r *Execution) runStep(ctx context.Context, s *step) *Failure {
	if s.When != nil {
		if isEnabled, err := s.When.evalCondition(ctx, r.scope); err != nil {
			return newMappingFailure(err)
		} else if !isEnabled {
			return nil
		}
	}
	if r.call.OnStep != nil {
		r.call.OnStep(s.Name)
	}
	var failure *Failure
	if s.ForEach == nil {
		r.stepValues[s.Name], failure = r.executeWithRetry(ctx, s, r.scope)
	} else {
		r.stepValues[s.Name], failure = r.executeForEach(ctx, s)
	}
	if failure != nil {
		return failure
	}
	return r.checkConditions(ctx, s, r.scope)
}

func (r *Execution) executeForEach(ctx context.Context, s *step) ([]any, *Failure) {
	value, err := s.ForEach.eval(ctx, r.scope)
	items, ok := value.([]any)
	if err == nil && !ok {
		err = fmt.Errorf("%s: must yield an array", s.ForEach.Place)
	}
	if err != nil {
		return nil, newMappingFailure(err)
	}
	r.usage.requestCount += len(items)
	if r.usage.requestCount > maxRequests {
		return nil, &Failure{Kind: Invalid, Message: fmt.Sprintf("This call needs more than %d requests to the ERP; split it.", maxRequests)}
	}
	values := make([]any, 0, len(items))
	for _, item := range items {
		value, failure := r.executeWithRetry(ctx, s, extendScope(r.scope, "item", item))
		if failure != nil {
			return values, failure
		}
		values = append(values, value)
	}
	return values, nil
}

// executeWithRetry sends a step's request. Only a read is repeated: once after its session has ended,
// and after a failure that may pass.
func (r *Execution) executeWithRetry(ctx context.Context, s *step, scope map[string]any) (any, *Failure) {
	startTime, renewed := time.Now(), false
	for attempts := 1; ; attempts++ {
		credentials, failure := r.prepareCredentials(ctx, s)
		if failure != nil {
			return nil, failure
		}
		value, failure := r.executeAttempt(ctx, s, scope, credentials)
		if failure == nil {
			return value, nil
		}
		if failure.isSessionExpired {
			r.session.invalidateCredentials(credentials)
		}
		switch {
		case s.isWrite():
			return nil, failure
		case failure.isSessionExpired && !renewed && r.erp.Adapter.Auth.isRenewable():
			renewed = true
		case !r.waitBeforeRetry(ctx, failure, attempts, time.Since(startTime)):
			return nil, failure
		}
	}
}

func (r *Execution) executeAttempt(ctx context.Context, s *step, scope map[string]any, credentials *credentials) (value any, failure *Failure) {
	if failure := r.checkTotalReplySize(); failure != nil {
		return nil, failure
	}
	outgoingRequest, err := r.buildRequest(ctx, s, scope)
	if err != nil {
		return nil, newMappingFailure(err)
	}
	incoming, failure := r.sendRequest(ctx, s, outgoingRequest, credentials)
	if failure == nil && s.Poll != nil && incoming.status == http.StatusAccepted {
		incoming, failure = r.pollUntilDone(ctx, s, scope, outgoingRequest.url, incoming)
	}
	if failure == nil {
		incoming = r.redactReply(incoming)
		value, failure = r.classifyReply(ctx, s, scope, incoming)
	}
	if failure == nil && r.etags != nil && s.ForEach == nil && !incoming.isPolled {
		r.etags[s.Name] = incoming.getETag()
	}
	if failure != nil && failure.Kind == Unknown && !s.isWrite() {
		failure.Kind = Unavailable
	}
	return value, failure
}

// sendRequest is the one way by which a run's requests leave.
func (r *Execution) sendRequest(ctx context.Context, s *step, outgoingRequest request, credentials *credentials) (reply, *Failure) {
	if r.onRequest != nil {
		r.onRequest(s, outgoingRequest, credentials)
	}
	credentials.addTo(&outgoingRequest)
	outgoingRequest.org, outgoingRequest.isCommitted = r.call.Org.ID, outgoingRequest.isCommitted || r.writtenSteps != nil
	outgoingRequest.observe, outgoingRequest.template = r.call.Observe, s.template
	outgoingRequest.checkWrite = r.call.CheckWrite
	jar := r.applyCSRFToken(s, &outgoingRequest, credentials)
	incoming, failure := r.sendUnlessRejected(ctx, s, outgoingRequest, jar)
	r.requestLog.addEntry(s, outgoingRequest, incoming, failure)
	if failure == nil {
		r.responseBodies, r.redactor = append(r.responseBodies, incoming.body), r.redactor.withCookies(incoming.header)
		r.usage.replyBytes += incoming.size
	}
	return incoming, failure
}

func (r *Execution) checkTotalReplySize() *Failure {
	maxLength := maxReplies * r.erp.settings.MaxReplyBytes
	if r.usage.replyBytes <= maxLength {
		return nil
	}
	message := fmt.Sprintf("The ERP's replies to this call come to more than %d bytes; ask for less.", maxLength)
	return &Failure{Kind: Unavailable, Message: message, Cause: errors.New(message)}
}

func (r *Execution) checkConditions(ctx context.Context, s *step, scope map[string]any) *Failure {
	for _, condition := range s.Require {
		isTrue, err := condition.That.evalCondition(ctx, scope)
		if err != nil {
			failure := newMappingFailure(err)
			if s.isWrite() {
				failure.Kind = Unknown
			}
			return failure
		}
		if !isTrue {
			message := r.evalMessage(ctx, condition.Else, scope, "The record is not as this tool requires.")
			return &Failure{Kind: PreconditionFailed, Message: message, Cause: errors.New(condition.Place.String() + ": does not hold")}
		}
	}
	return nil
}
