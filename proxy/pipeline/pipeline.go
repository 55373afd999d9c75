// Package pipeline runs tool calls. Every entry point (MCP, a script, an approved request, a question's look-up)
// calls Pipeline.Execute, so each guard exists once.
//
// A call passes through the stages in runStages. A stage takes the values of earlier stages and returns its own value
// and an error, which is a *CallError. runStages copies each value into a callRecord, from which only the audit
// record is built. Execute is the single exit: it commits that record before it returns anything.
//
// The package knows nothing of HTTP or MCP; package transport maps its results and errors to the wire.
package pipeline

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/internal/membudget"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/monitor"
	"github.com/countersign-mcp/countersign/ratelimit"
	"github.com/countersign-mcp/countersign/snapshot"
)

// maxConflictRetries bounds how often a call is evaluated again because the ledger changed under it.
const maxConflictRetries = 10

// Dependencies are the services that a Pipeline uses. They outlive configuration reloads.
type Dependencies struct {
	Ledger         *ledger.Ledger
	Identity       *identity.Service
	GetSnapshot    func() *snapshot.Snapshot // returns the active configuration
	Limiter        *ratelimit.Limiter
	TokenCipher    *keyfile.Box // encrypts the cursors and state that clients hold
	Telemetry      *monitor.Telemetry
	Rejections     *RejectionAggregator
	ResponseMemory *membudget.Budget
	IsOverloaded   func() bool
	Stopping       <-chan struct{} // closed when the server begins to shut down
	BuiltIns       map[string]BuiltIn
}

// Pipeline executes calls. It is safe for concurrent use.
type Pipeline struct {
	Dependencies
	Recoverer *Recoverer

	resourceLocks keyedMutex
	longPolls     longPollLimiter
	approvalGroup singleflight.Group
}

// New returns a Pipeline that uses deps.
func New(deps Dependencies) *Pipeline {
	return &Pipeline{Dependencies: deps, Recoverer: NewRecoverer(deps.Ledger, deps.Identity, deps.GetSnapshot, deps.Telemetry)}
}

// Execute runs one call and returns its result, or a *CallError. Either is in the audit log by then,
// except a rate-limited call, which is only counted.
func (p *Pipeline) Execute(ctx context.Context, rc RequestContext, req Request) (result *Result, err error) {
	record := newCallRecord(rc, p.Unwrap(rc, req))
	defer record.unlockResource()
	memory := p.ResponseMemory.NewLease(rc.Caller.ID)
	defer func() { releaseResponseMemory(memory, req, result) }()
	ctx = adapters.WithAccount(ctx, rc.Caller.ID, memory)
	ctx, span := p.Telemetry.Traces.StartCall(ctx)

	result, err = p.runStagesWithRecover(ctx, rc, record.request, record)
	result, err = p.finalizeCall(record, result, err)
	p.reportCall(span, record, err)
	return result, err
}

func (p *Pipeline) runStagesWithRecover(ctx context.Context, rc RequestContext, req Request, record *callRecord) (result *Result, err error) {
	defer func() {
		if recover() == nil {
			return
		}
		// The panic value may quote the call's data, so only the stack is logged.
		p.Telemetry.Log.Error("a call panicked", zap.String("call_id", req.id), zap.Stack("stack"))
		failure := &CallError{Reason: Denied, Message: "The proxy failed while it made this call."}
		if record.isAdmittedWrite() {
			failure.Reason, failure.state = OutcomeUnknown, ledger.Unknown
		}
		result, err = nil, failure
	}()
	return p.runStages(ctx, rc, req, record)
}

// runStages is the path of every call. A stage that fails still returns what it had established, for the audit record.
func (p *Pipeline) runStages(ctx context.Context, rc RequestContext, req Request, record *callRecord) (*Result, error) {
	if err := p.checkRateLimits(rc, req); err != nil {
		return nil, err
	}
	target, err := p.resolveTool(ctx, rc, req)
	record.target = target
	if err != nil {
		return nil, err
	}
	access, err := p.authorizeTool(target)
	record.setAccess(access)
	if err != nil {
		return nil, err
	}
	if err := p.checkToolPreconditions(access, req); err != nil {
		return nil, err
	}
	args, err := p.validateArguments(ctx, access, req)
	record.arguments = args
	if err != nil {
		return nil, err
	}
	if access.tool.IsBuiltIn() {
		return p.runBuiltIn(ctx, access, req, args, record)
	}
	call, err := p.prepareCall(ctx, access, req, args)
	record.call = call
	if err != nil {
		return nil, err
	}
	lock := p.resourceLocks.newLock(call)
	record.lock = lock

	for range maxConflictRetries {
		// This precedes policy, which would deny the retry of a payment as already paid.
		prior, err := p.checkIdempotency(ctx, call, lock)
		record.repeatedCallID = prior.repeatedCallID
		if err != nil || prior.replay != nil {
			return prior.replay, err
		}
		facts, err := p.fetchFacts(ctx, call)
		record.facts = facts
		if err != nil {
			return nil, err
		}
		decision, err := p.evaluatePolicy(call, prior, facts)
		record.setDecision(decision)
		if err != nil {
			return nil, err
		}
		evaluated := &evaluatedCall{call, prior, facts, decision}
		admission, err := p.admitCall(ctx, evaluated, record.buildIntent)
		record.admission = admission
		switch {
		case err == nil:
			response, err := p.sendRequest(context.WithoutCancel(ctx), admission)
			record.response = response
			return response.result, err
		case errors.As(err, new(*approvalRequiredError)):
			return p.requestApproval(ctx, evaluated, err, record)
		case !errors.Is(err, errConflict):
			return nil, err
		}
		call, err = p.reauthorizeCall(ctx, call, record)
		if err != nil {
			return nil, err
		}
	}
	return nil, &CallError{Reason: Busy, Message: "Other writes kept changing this record.", RetryAfter: time.Second}
}

// reauthorizeCall repeats authorization with the caller's current rights, after Admit reported a conflict.
func (p *Pipeline) reauthorizeCall(ctx context.Context, previous *erpCall, record *callRecord) (*erpCall, error) {
	target := *previous.toolTarget
	var err error
	target.RequestContext, err = p.RefreshCaller(ctx, target.RequestContext)
	if err != nil {
		return nil, err
	}
	record.target = &target
	access, err := p.authorizeTool(&target)
	record.setAccess(access)
	if err != nil {
		return nil, err
	}
	if err := checkMaskedFilters(access, access.tool, previous.args.values); err != nil {
		return nil, err
	}
	call, err := p.prepareCall(ctx, access, previous.request, previous.args)
	if call != nil {
		call.run.InheritRequests(previous.run)
		record.call = call
	}
	return call, err
}

// releaseResponseMemory releases lease, or hands it to a request that still has a large result to write.
func releaseResponseMemory(lease *membudget.Lease, req Request, result *Result) {
	if result == nil || req.RetainMemory == nil {
		lease.Release()
		return
	}
	req.RetainMemory(lease, len(result.Encoded))
}

// reportCall emits the metrics, span and debug log line of a finished call.
func (p *Pipeline) reportCall(span monitor.Span, record *callRecord, err error) {
	telemetry, target := p.Telemetry, record.target
	line := telemetry.Log.Check(zap.DebugLevel, "a call ended")
	if !telemetry.IsEnabled() && line == nil {
		return
	}
	call := monitor.Call{ID: record.request.id, Org: target.Org.ID, ERP: target.Org.ERPName, Outcome: string(ledger.Done), Duration: time.Since(record.startedAt)}
	if target.Snapshot.HasTool(record.request.Tool) { // any other name is the caller's text
		call.Tool = record.request.Tool
	}
	if target.tool != nil {
		call.Effect = string(target.tool.Effect)
	}
	if failure := AsCallError(err); failure != nil {
		call.Outcome, call.IsDenied = string(failure.Reason), true
	}
	telemetry.Metrics.RecordCall(call)
	span.EndCall(call)
	line.Write(zap.String("call_id", call.ID), span.TraceID(), zap.String("org", call.Org), zap.String("tool", call.Tool),
		zap.String("outcome", call.Outcome), zap.Duration("took", call.Duration))
}
