package builtin

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// listConnections pages by connection ID. The cursor needs no encryption, since it selects only among the caller's own.
func listConnections(_ context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	store, cursor, limit := call.Pipeline.Ledger, call.GetString("cursor"), call.GetInt("limit")
	if cursor != "" {
		if last, err := store.GetConnection(cursor); err != nil || last.Person != call.Caller.ID {
			return nil, newArgumentError("cursor: this is not a nextCursor of list_connections.")
		}
	}
	page, total, err := store.ListConnections(call.Caller.ID, cursor, limit+1)
	if err != nil {
		return nil, call.Pipeline.MapStoreError(err)
	}
	var nextCursor any
	if len(page) > limit {
		page, nextCursor = page[:limit], page[limit-1].ID
	}
	items := []any{}
	for _, connection := range page {
		item := map[string]any{
			"id": connection.ID, "clientId": connection.ClientID, "name": connection.ClientName, "org": connection.Org, "scopes": connection.Scopes,
			"current":   connection.ID == call.Caller.Connection,
			"createdAt": formatOptionalTime(connection.Created), "expiresAt": formatOptionalTime(connection.Expires), "revokedAt": formatOptionalTime(connection.Revoked),
		}
		if connection.AllOrgs {
			item["org"] = nil
		}
		items = append(items, item)
	}
	return &pipeline.Result{Value: map[string]any{"items": items, "total": total, "nextCursor": nextCursor}}, nil
}

// formatOptionalTime returns JSON null for the zero time.
func formatOptionalTime(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(time.RFC3339)
}
