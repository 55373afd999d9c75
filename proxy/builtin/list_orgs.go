package builtin

import (
	"context"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

func listOrgs(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	orgs, err := call.Pipeline.ListOrgContexts(call.RequestContext)
	if err != nil {
		return nil, call.Pipeline.MapStoreError(err)
	}
	items := make([]any, len(orgs))
	for i, rc := range orgs {
		items[i] = map[string]any{
			"id": rc.Org.ID, "name": rc.Org.Name, "active": rc.Org.ID == call.ActiveOrg, "roles": rc.Subject.Roles,
			"useMcp": rc.Subject.Use.Allowed, "sendMcp": rc.Subject.Send.Allowed,
		}
	}
	return newListResult(items), nil
}
