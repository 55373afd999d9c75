package policies

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

// Caller is who is judged.
type Caller = identity.Caller

var emptyOrg = config.Org{Timezone: config.Zone{Location: time.UTC}}

func buildCallerInput(caller Caller, granted grants) map[string]any {
	return map[string]any{
		"id": caller.ID, "name": caller.Name, "kind": caller.Kind, "person": caller.Person(), "roles": toAnySlice(granted.roles), "permissions": toAnySlice(granted.permissions),
		"client": caller.Client, "scopes": toAnySlice(caller.Scopes), "use_mcp": string(cmp.Or(caller.Use, ledger.Inherit)), "send_mcp": string(cmp.Or(caller.Send, ledger.Inherit)),
	}
}

func buildOrgInput(caller Caller, org config.Org, budgets []configuredBudget) map[string]any {
	budgetInputs := make([]any, len(budgets))
	for i, budget := range budgets {
		budgetInputs[i] = budget.buildInput()
	}
	access := caller.Access
	return map[string]any{
		"id": caller.Org, "name": org.Name, "timezone": org.Timezone.String(), "vars": org.Vars, "budgets": budgetInputs, "apps": toAnySlice(strings.Fields(access.Apps)),
		"default_access": access.DefaultAccess, "default_send": access.DefaultSend, "blocked": access.Blocked, "send_blocked": access.SendBlocked,
	}
}

func buildToolInput(tool *adapters.Tool) map[string]any {
	return map[string]any{
		"name": tool.Name, "module": tool.Module, "app": tool.App, "effect": string(tool.Effect), "permission": tool.Permission,
		"cost": tool.Cost.Number(), "repeat_without_approval": tool.RepeatWithoutApproval,
	}
}

func buildHistoryInput(writes []ledger.Write) []any {
	entries := make([]any, len(writes))
	for i, w := range writes {
		entries[i] = map[string]any{
			"call_id": w.CallID, "tool": w.Tool, "resource": w.Resource, "state": string(w.State), "time": formatUnixNano(w.Time),
			"caller": w.Caller, "caller_name": w.CallerName, "person": w.Person, "aliases": toAnySlice(w.Aliases),
		}
	}
	return entries
}

func formatUnixNano(t time.Time) json.Number { return json.Number(strconv.FormatInt(t.UnixNano(), 10)) }

func toAnySlice(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}

// newInputField is a field of the input. Its value is JSON, which always converts.
func newInputField(name string, value any) [2]*ast.Term {
	return ast.Item(ast.InternedTerm(name), ast.NewTerm(ast.MustInterfaceToValue(value)))
}
