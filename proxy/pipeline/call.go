package pipeline

import (
	"context"
	"net/url"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

// erpCall is an authorized, validated call of an ERP tool.
type erpCall struct {
	*toolAccess
	request  Request
	args     arguments
	run      *adapters.Execution
	claim    ledger.DedupKeys // zero for a read
	resource string           // the record that a write changes, if its tool names one
}

// prepareCall creates the call's ERP execution and, for a write, its deduplication keys. It makes no ERP request.
func (p *Pipeline) prepareCall(ctx context.Context, access *toolAccess, req Request, args arguments) (*erpCall, error) {
	page, err := p.decodeCursor(access.toolTarget, args.values)
	if err != nil {
		return nil, err
	}
	login, err := p.requireERPLogin(access.RequestContext)
	if err != nil {
		return nil, err
	}
	org, tool, callID := access.Org, access.tool, req.id
	call := &erpCall{toolAccess: access, request: req, args: args}
	settings := adapters.Call{
		ID: callID, Time: req.requestedAt, Org: org.Org, Args: args.values, Page: page, Login: login, Observe: p.Telemetry.NewERPObserver(org.ERPName),
		CheckWrite: func() error { return p.Ledger.CheckSendable(callID) },
	}
	if report := req.ReportProgress; report != nil {
		settings.OnStep = func(step string) { report(step, len(tool.Lookups)+len(tool.Steps)) }
	}
	call.run = org.ERP.NewExecution(tool, settings)
	if !call.isWrite() {
		return call, nil
	}
	resource, failure := call.run.EvalResource(ctx)
	if failure != nil {
		return call, p.mapERPFailure(failure, call.newRedactor(nil))
	}
	call.resource = resource
	call.claim = newClaim(org.ID, access.Caller.ID, tool.Name, args.idempotencyKey, args.values)
	call.claim.Resource = ledger.Resource(org.ID, resource)
	return call, nil
}

// newClaim returns the digest and the retry key of a write. idempotencyKey may be empty.
func newClaim(org, caller, tool, idempotencyKey string, args map[string]any) ledger.DedupKeys {
	claim := ledger.DedupKeys{Digest: ledger.Fingerprint(org, tool, jsonvalue.Canonicalize(args))}
	if idempotencyKey != "" {
		claim.IdempotencyKey = ledger.Fingerprint(org, caller, idempotencyKey)
	}
	return claim
}

// findERPLogin returns the account under which callerID's requests go to the ERP; nil is the shared one.
// Where people have their own logins, a person never falls back to the shared one.
func findERPLogin(service *identity.Service, org *snapshot.Org, callerID string) (login *adapters.Login, isUsable bool, err error) {
	if !org.PersonalLogins || !strings.HasPrefix(callerID, identity.PersonPrefix) {
		return nil, org.SharedLogin, nil
	}
	secrets, err := service.GetERPLogin(callerID, org.ERPName)
	return &adapters.Login{Person: callerID, Secrets: secrets}, secrets != nil, err
}

func (p *Pipeline) requireERPLogin(rc RequestContext) (*adapters.Login, error) {
	login, isUsable, err := findERPLogin(p.Identity, rc.Org, rc.Caller.ID)
	switch {
	case err != nil:
		return nil, p.MapStoreError(err)
	case isUsable:
		return login, nil
	case login == nil:
		return nil, &CallError{Reason: NotPermitted, Message: "This ERP takes only people's own logins, and a key has none."}
	}
	return nil, &CallError{
		Reason: NotPermitted, Message: "This ERP needs the user's own login, which they have not linked.",
		URL:    p.Identity.BaseURL() + "/account/erp/" + url.PathEscape(rc.Org.ERPName),
		Advice: "Give the user this link, and call again once they have used it. Never ask for their password.",
	}
}
