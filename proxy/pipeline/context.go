package pipeline

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

// RequestContext is an authenticated caller and the one configuration snapshot that serves its request.
// It is a value: methods that change the caller or the organisation return a new one.
type RequestContext struct {
	Snapshot   *snapshot.Snapshot
	Caller     identity.Caller
	BillingKey *identity.Caller // a key whose budgets are charged as well

	// Org and Subject are the caller's organisation, and the caller as policy sees it there.
	// Without an organisation, Org is an empty placeholder and Subject is nil.
	Org     *snapshot.Org
	Subject *policies.Subject

	// AccessDeniedReason denies every tool, even if an organisation is opened while the call runs.
	AccessDeniedReason string
	ClientName         string // for the audit log, never for policy
	ScriptID           string // the call of execute that makes this call, if any
	ClientDisconnected <-chan struct{}
}

var noOrg = &snapshot.Org{Heading: "No organisation is active", System: &snapshot.System{}}

// WithCaller returns rc for caller, in the caller's organisation. It fails if policy cannot be evaluated for the caller.
func (rc RequestContext) WithCaller(caller identity.Caller) (RequestContext, error) {
	rc.Caller, rc.Org, rc.Subject = caller, rc.Snapshot.Orgs[caller.Org], nil
	if rc.Org == nil {
		rc.Org = noOrg
		return rc, nil
	}
	var err error
	rc.Subject, err = rc.Snapshot.Policy.NewSubject(caller)
	return rc, err
}

// IsPermitted reports whether authorization allows tool in rc's organisation. A policy error denies it.
func (rc RequestContext) IsPermitted(tool *adapters.Tool) bool {
	gate, err := rc.Subject.EvaluateTool(tool)
	return err == nil && gate.Forbidden == nil && !rc.IsScriptForbidden()
}

// IsScriptForbidden reports whether rc belongs to a script, in an organisation whose policy forbids scripts.
func (rc RequestContext) IsScriptForbidden() bool {
	return rc.ScriptID != "" && rc.Subject.ForbidsScripts()
}

// HasPermission reports whether the caller holds any of permissions in rc's organisation.
func (rc RequestContext) HasPermission(permissions ...string) bool {
	return slices.ContainsFunc(permissions, func(permission string) bool { return slices.Contains(rc.Subject.Permissions, permission) })
}

// ListAllMasks returns the caller's masks over all tools, for text that may derive from any tool's data.
func (rc RequestContext) ListAllMasks() (policies.Masks, error) {
	return rc.Subject.CollectMasks(rc.Org.SortedTools)
}

// RefreshCaller returns rc with the caller's current rights in the same organisation. Its error is a *CallError.
func (p *Pipeline) RefreshCaller(ctx context.Context, rc RequestContext) (RequestContext, error) {
	caller, err := p.Identity.Resume(ctx, rc.Snapshot.Config, rc.Caller.Connection)
	if err != nil {
		return rc, p.MapStoreError(err)
	}
	caller.Scopes = rc.Caller.Scopes // the token's, which may be fewer than the connection's
	caller, err = caller.ForOrg(p.Ledger, rc.Snapshot.Config, rc.Org.ID)
	if err != nil {
		return rc, p.MapStoreError(err)
	}
	refreshed, err := rc.WithCaller(caller)
	if err != nil {
		return rc, p.MapPolicyError(err)
	}
	return refreshed, nil
}

// Reauthenticate refreshes the caller and checks the billing key of a script, whose HTTP request was authenticated earlier.
func (p *Pipeline) Reauthenticate(ctx context.Context, rc RequestContext) (RequestContext, error) {
	rc, err := p.RefreshCaller(ctx, rc)
	if err != nil || rc.BillingKey == nil {
		return rc, err
	}
	if _, err := p.Identity.Resume(ctx, rc.Snapshot.Config, rc.BillingKey.ID); err != nil {
		return rc, p.MapStoreError(err)
	}
	return rc, nil
}

// ListOrgContexts returns rc in each of the caller's organisations.
func (p *Pipeline) ListOrgContexts(rc RequestContext) ([]RequestContext, error) {
	callers, err := rc.Caller.ListMemberships(p.Ledger, rc.Snapshot.Config)
	if err != nil {
		return nil, err
	}
	contexts := make([]RequestContext, len(callers))
	for i, caller := range callers {
		if contexts[i], err = rc.WithCaller(caller); err != nil {
			return nil, err
		}
	}
	return contexts, nil
}

// CheckOrgAccess returns why the caller has access to no organisation, or "" if it has access to one.
func (p *Pipeline) CheckOrgAccess(rc RequestContext) (deniedReason string, err error) {
	if rc.Subject != nil && rc.Subject.Closed == "" {
		return "", nil
	}
	deniedReason = "You are in no organisation that this connection reaches. An administrator can add you with `countersign access set`."
	if rc.Caller.Kind == identity.KindKey {
		deniedReason = "This key's organisation is no longer in the proxy's configuration."
	}
	// This runs on every request of a connection without an active organisation, so it stops at the first accessible one.
	for member, err := range rc.Caller.Memberships(p.Ledger, rc.Snapshot.Config) {
		if err != nil {
			return "", err
		}
		subject, err := rc.Snapshot.Policy.NewSubject(member)
		if err != nil || subject.Closed == "" {
			return "", err
		}
		deniedReason = subject.Closed
	}
	return deniedReason, nil
}
