package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// PlannedRequest is a write that a call is about to make.
type PlannedRequest struct {
	Step   string `json:"Step"`
	Method string `json:"Method"`
	Path   string `json:"Path"`  // with its query, below the ERP's address
	Body   any    `json:"Body"`  // JSON, a form as text, or nil
	Later  bool   `json:"Later"` // it is built from what earlier steps answer, so only its method and template are known
}

// SetCallIdentity makes later look-ups and plans of this run use another call's id and time.
func (r *Execution) SetCallIdentity(id string, callTime time.Time) {
	r.call.ID, r.call.Time = id, callTime
	r.scope["call"] = r.erp.NewExecution(r.tool, r.call).scope["call"]
}

// PlanRequests builds the tool's writes as Send would, after LookUp. It makes no request.
func (r *Execution) PlanRequests(ctx context.Context) (plan []PlannedRequest) {
	for i := range r.tool.Steps {
		if s := &r.tool.Steps[i]; s.isWrite() {
			planned, err := r.planStep(ctx, *s)
			if err != nil {
				planned = []PlannedRequest{{Step: s.Name, Method: s.method, Path: s.template, Later: true}}
			}
			plan = append(plan, planned...)
		}
	}
	return plan
}

func (r *Execution) planStep(ctx context.Context, s step) (plan []PlannedRequest, err error) {
	s.IfMatch = nil // a plan shows no headers, and the version may come from a step
	requests, err := r.buildStepRequests(ctx, &s)
	for _, outgoingRequest := range requests {
		body, err := jsonvalue.Decode(outgoingRequest.body, maxReplyDepth)
		if err != nil && outgoingRequest.body != nil {
			body = string(outgoingRequest.body)
		}
		path := strings.TrimPrefix(outgoingRequest.url.RequestURI(), r.erp.baseURL.EscapedPath())
		plan = append(plan, PlannedRequest{Step: s.Name, Method: s.method, Path: jsonvalue.Text(r.redactor.redactValue(path)), Body: r.redactor.redactValue(body)})
	}
	return plan, err
}

var errDependsOnEarlierStep = errors.New("it is built from what earlier steps answer")

// buildStepRequests builds what a step would send, from the look-ups alone.
func (r *Execution) buildStepRequests(ctx context.Context, s *step) (requests []request, err error) {
	defaults := &r.erp.Adapter.Defaults
	if slices.ContainsFunc([]*expression{s.When, s.ForEach, s.Path, s.Query, s.Body, s.Form, s.Content, s.Multipart, defaults.Path, defaults.Query, defaults.Envelope}, r.dependsOnPendingSteps) {
		return nil, errDependsOnEarlierStep
	}
	if s.When != nil {
		if isEnabled, err := s.When.evalCondition(ctx, r.scope); err != nil || !isEnabled {
			return nil, err
		}
	}
	items := []any{nil}
	if s.ForEach != nil {
		value, err := s.ForEach.eval(ctx, r.scope)
		var isArray bool
		items, isArray = value.([]any)
		if err != nil || !isArray || len(items) > maxRequests {
			return nil, cmp.Or(err, fmt.Errorf("%s: must yield an array of up to %d elements", s.ForEach.Place, maxRequests))
		}
	}
	for _, item := range items {
		outgoingRequest, err := r.buildRequest(ctx, s, extendScope(r.scope, "item", item))
		if err != nil {
			return nil, err
		}
		requests = append(requests, outgoingRequest)
	}
	return requests, nil
}

// dependsOnPendingSteps reports whether an expression may read a step that is no look-up.
func (r *Execution) dependsOnPendingSteps(e *expression) bool {
	if e == nil {
		return false
	}
	for _, ref := range e.compiled.Refs {
		isRead := func(s step) bool { return len(ref.Path) == 1 || ref.Path[1] == s.Name }
		if (ref.Path[0] == "steps" || ref.Path[0] == "etags") && slices.ContainsFunc(r.tool.Steps, isRead) {
			return true
		}
	}
	return false
}
