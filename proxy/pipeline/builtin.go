package pipeline

import (
	"context"
	"slices"
	"strconv"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/policies"
)

// BuiltIn is the implementation of a tool that the proxy runs itself. Package builtin registers them.
type BuiltIn struct {
	// Run executes an authorized, validated call. Its error is a *CallError.
	Run func(ctx context.Context, call *BuiltInCall) (*Result, error)
	// Unwrap is set for a wrapper tool. It returns the Tool, Arguments and Continuation of the inner call.
	Unwrap func(p *Pipeline, rc RequestContext, args map[string]any) (inner Request, ok bool)
	// FindOrg, if set, derives the organisation from the arguments of a call that names none. It may return "".
	FindOrg func(ctx context.Context, p *Pipeline, rc RequestContext, arguments any) (string, error)
	// RequiresOrg makes the org argument mandatory.
	RequiresOrg bool
	// IsListed, if set, decides from the caller's organisations whether tools/list shows a tool of adapters.ScopeUser.
	IsListed func(orgs []RequestContext) bool
}

// ScriptReport is what a script has done so far. It is part of the script's error and audit record.
type ScriptReport interface {
	// GetOutcome returns the audit outcome of the script if it fails.
	GetOutcome() string
	// ListCalls returns the script's writes, pending approvals and failed calls, for CallError.Fields.
	ListCalls() map[string]any
	// DescribeFailure returns the lines that replace an error's usual effect and advice.
	DescribeFailure() []string
}

// BuiltInCall is the input of BuiltIn.Run. A built-in tool needs no permission and charges no budget.
type BuiltInCall struct {
	RequestContext
	Pipeline *Pipeline

	ID             string
	Tool           *adapters.Tool
	Args           map[string]any
	Masks          policies.Masks
	ActiveOrg      string // the connection's organisation, which may differ from the call's
	IsOrgNamed     bool
	IsUnwrapped    bool
	ReportProgress func(message string, total int) // may be nil

	record *callRecord
}

func (p *Pipeline) runBuiltIn(ctx context.Context, access *toolAccess, req Request, args arguments, record *callRecord) (*Result, error) {
	return p.BuiltIns[req.Tool].Run(ctx, &BuiltInCall{
		RequestContext: access.RequestContext, Pipeline: p, ID: req.id, Tool: access.tool, Args: args.values, Masks: access.gate.Masks,
		ActiveOrg: access.activeOrg, IsOrgNamed: access.isOrgNamed, IsUnwrapped: req.isUnwrapped, ReportProgress: req.ReportProgress, record: record,
	})
}

// GetString returns a string argument, or "" if it is absent.
func (c *BuiltInCall) GetString(name string) string {
	value, _ := c.Args[name].(string)
	return value
}

// GetInt returns an integer argument, which the tool's schema has bounded.
func (c *BuiltInCall) GetInt(name string) int {
	value, _ := strconv.Atoi(jsonvalue.Text(c.Args[name]))
	return value
}

// ListAccessibleOrgs returns the organisations that the call may report on: the one that it names, or else each of the
// caller's. For a tool of adapters.ScopeAllOrgs, only those whose policy permits the tool.
func (c *BuiltInCall) ListAccessibleOrgs() ([]RequestContext, error) {
	if c.IsOrgNamed {
		return []RequestContext{c.RequestContext}, nil
	}
	orgs, err := c.Pipeline.ListOrgContexts(c.RequestContext)
	if err != nil {
		return nil, c.Pipeline.MapStoreError(err)
	}
	return slices.DeleteFunc(orgs, func(org RequestContext) bool {
		return c.Tool.Scope == adapters.ScopeAllOrgs && !org.IsPermitted(c.Tool)
	}), nil
}

// RecordIntent commits the call's arguments to the audit log, before the tool makes other calls.
func (c *BuiltInCall) RecordIntent() error {
	if err := c.Pipeline.Ledger.Record(c.record.buildIntent()); err != nil {
		return c.Pipeline.MapStoreError(err)
	}
	return nil
}

// SetScriptReport attaches report to any error of this call, including a panic or a failed audit commit.
func (c *BuiltInCall) SetScriptReport(report ScriptReport) { c.record.script = report }
