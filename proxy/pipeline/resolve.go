package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
)

// toolTarget is a tool in the organisation where the call runs.
type toolTarget struct {
	RequestContext
	tool         *adapters.Tool
	rawArguments any    // without org, unless that names an organisation that the caller could not enter
	activeOrg    string // the connection's organisation, which may differ from the call's
	requiresOrg  bool   // the tool is about the organisation that the call names
	isOrgNamed   bool   // the call named its organisation, and entered it
}

func (t *toolTarget) isWrite() bool { return t.tool.Effect != adapters.Read }

// resolveTool finds the call's organisation and its tool there. No argument changes who the caller is.
// The target is never nil.
func (p *Pipeline) resolveTool(ctx context.Context, rc RequestContext, req Request) (*toolTarget, error) {
	target := &toolTarget{RequestContext: rc, rawArguments: req.Arguments, activeOrg: rc.Caller.Org, requiresOrg: p.BuiltIns[req.Tool].RequiresOrg}
	var err error
	if rc.ScriptID != "" {
		if target.RequestContext, err = p.Reauthenticate(ctx, rc); err != nil {
			return target, err
		}
	}
	if !rc.Snapshot.HasTool(req.Tool) {
		return target, NewUnknownToolError(rc, req)
	}
	orgID, arguments, err := extractOrgArgument(req.Arguments)
	if err != nil {
		return target, err
	}
	target.tool, target.rawArguments = rc.Snapshot.BuiltIn[req.Tool], arguments

	if findOrg := p.BuiltIns[req.Tool].FindOrg; findOrg != nil && orgID == "" && rc.Caller.AllOrgs {
		if orgID, err = findOrg(ctx, p, target.RequestContext, arguments); err != nil {
			return target, err
		}
		if orgID == "" && target.Org == noOrg {
			target.RequestContext, err = p.selectPermittedOrg(target.RequestContext, target.tool)
			return target, err
		}
	}
	if orgID != "" {
		if target.RequestContext, err = p.selectOrg(target.RequestContext, orgID); err != nil {
			target.rawArguments = req.Arguments
			return target, err
		}
		target.isOrgNamed = true
	}

	switch scope := getScope(target.tool); {
	case scope == adapters.ScopeUser && target.requiresOrg && orgID == "":
		err = &CallError{Reason: InvalidArguments, Message: "missing org; list_orgs shows yours."}
	case scope == adapters.ScopeUser:
	case scope == adapters.ScopeAllOrgs && orgID == "" && rc.Caller.AllOrgs:
		target.RequestContext, err = p.selectPermittedOrg(target.RequestContext, target.tool)
	default:
		target.tool, err = findOrgTool(target, req)
	}
	return target, err
}

// getScope returns the scope of a built-in tool, or "" for nil.
func getScope(tool *adapters.Tool) adapters.Scope {
	if tool == nil {
		return ""
	}
	return tool.Scope
}

// findOrgTool looks up a tool that runs in exactly one organisation.
func findOrgTool(target *toolTarget, req Request) (*adapters.Tool, error) {
	allOrgs := target.Caller.AllOrgs
	if target.Org == noOrg && !allOrgs {
		return target.tool, &CallError{Reason: NotPermitted, Message: "You are no longer in this connection's organisation."}
	}
	tool := target.Org.Tools[req.Tool]
	switch {
	// Chats share a connection, and one may switch its organisation while another writes.
	case target.Org == noOrg || allOrgs && !target.isOrgNamed && (tool == nil || tool.Effect != adapters.Read):
		message := "Name the organisation in org; list_orgs shows yours. After switch_org a read may leave it out, but a write never can."
		return tool, &CallError{Reason: InvalidArguments, Message: message}
	case tool != nil:
		return tool, nil
	case allOrgs:
		return nil, &CallError{Reason: NotPermitted, Message: "This organisation's ERP has no such tool."}
	default:
		return nil, NewUnknownToolError(target.RequestContext, req)
	}
}

// NewUnknownToolError reports that req names no tool. Inside a wrapper or a script, the name is an argument.
func NewUnknownToolError(rc RequestContext, req Request) *CallError {
	if req.isUnwrapped || rc.ScriptID != "" {
		return &CallError{Reason: InvalidArguments, Message: fmt.Sprintf("There is no tool %.128q; search_tools finds those that there are.", req.Tool)}
	}
	return &CallError{Reason: UnknownTool}
}

// extractOrgArgument returns the org argument, and the arguments without it.
func extractOrgArgument(arguments any) (orgID string, remaining any, err error) {
	object, _ := arguments.(map[string]any)
	value, isPresent := object[adapters.ArgOrg]
	if !isPresent {
		return "", arguments, nil
	}
	orgID, isString := value.(string)
	if !isString && value != nil {
		return "", arguments, &CallError{Reason: InvalidArguments, Message: "org must be an organisation's id, as text."}
	}
	object = maps.Clone(object)
	delete(object, adapters.ArgOrg)
	return orgID, object, nil
}

// selectOrg returns rc in the organisation orgID. Its error does not reveal whether that organisation exists.
func (p *Pipeline) selectOrg(rc RequestContext, orgID string) (RequestContext, error) {
	caller, err := rc.Caller.ForOrg(p.Ledger, rc.Snapshot.Config, orgID)
	if err != nil {
		return rc, p.MapStoreError(err)
	}
	if caller.Org == "" {
		failure := &CallError{Reason: NotPermitted, Message: fmt.Sprintf("You are not in an organisation with the id %.70q, or this connection does not reach it.", orgID)}
		if rc.Caller.Kind == identity.KindPerson {
			failure.Advice = "list_orgs shows the ids that you can use."
		}
		return rc, failure
	}
	selected, err := rc.WithCaller(caller)
	if err != nil {
		return selected, p.MapPolicyError(err)
	}
	return selected, nil
}

// selectPermittedOrg returns rc in an organisation whose policy permits tool, preferring the active one.
func (p *Pipeline) selectPermittedOrg(rc RequestContext, tool *adapters.Tool) (RequestContext, error) {
	if rc.Subject != nil && rc.IsPermitted(tool) {
		return rc, nil
	}
	orgs, err := p.ListOrgContexts(rc)
	if err != nil {
		return rc, p.MapStoreError(err)
	}
	if index := slices.IndexFunc(orgs, func(org RequestContext) bool { return org.IsPermitted(tool) }); index >= 0 {
		return orgs[index], nil
	}
	if rc.Subject == nil && len(orgs) > 0 {
		return orgs[0], nil // authorizeTool then gives that organisation's reason
	}
	return rc, nil
}
