package pipeline

import (
	"maps"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/membudget"
)

// Request is one tool call as its entry point received it.
type Request struct {
	Tool      string
	Arguments any // as parsed; not yet validated
	Size      int // in bytes, for the argument_bytes rate limit

	// Answers holds the person's answers to the tool's questions, by AnswerKey.
	Answers map[string]string
	// ReportProgress is nil unless the client asked for progress notifications.
	ReportProgress func(message string, total int)
	// RetainMemory, if set, takes over the call's response memory until its result has been written.
	RetainMemory func(lease *membudget.Lease, resultBytes int)
	// Continuation is set by read_more.
	Continuation Continuation

	id          string
	requestedAt time.Time // for an approved call, when it was first requested
	isUnwrapped bool      // it arrived inside call_tool or read_more
	approval    *approvedRequest
	choiceQuery *choiceQuery
}

// Unwrap converts a call of a wrapper tool into the call that it contains, which then takes the whole path under
// its own name. Any other request is returned unchanged, as is an invalid wrapper, which validation then rejects.
func (p *Pipeline) Unwrap(rc RequestContext, req Request) Request {
	wrapper := rc.Snapshot.BuiltIn[req.Tool]
	if wrapper == nil || !wrapper.IsWrapper || req.isUnwrapped {
		return req
	}
	received, _ := req.Arguments.(map[string]any)
	wrapperArgs := maps.Clone(received)
	delete(wrapperArgs, adapters.ArgOrg)
	if _, err := wrapper.Validate(wrapperArgs); err != nil {
		return req
	}
	inner, ok := p.BuiltIns[req.Tool].Unwrap(p, rc, received)
	if !ok {
		return req
	}
	req.Tool, req.Arguments, req.Continuation, req.isUnwrapped = inner.Tool, inner.Arguments, inner.Continuation, true
	return req
}
