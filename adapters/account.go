package adapters

import (
	"context"
	"net/http"
	"strings"

	"github.com/countersign-mcp/countersign/internal/membudget"
)

// account is who a request's queue slot, failures and reply memory are attributed to.
type account struct {
	caller string
	memory *membudget.Lease // nil for no budget
}

type accountKey struct{}

// WithAccount attributes the ERP requests made under the returned context to caller, and adds the estimated memory of
// their replies to the lease. Those requests must be sequential. The lease's owner releases it when the replies are no
// longer referenced. Requests without an account share one anonymous caller, and have no memory budget.
func WithAccount(ctx context.Context, caller string, memory *membudget.Lease) context.Context {
	return context.WithValue(ctx, accountKey{}, &account{caller: caller, memory: memory})
}

// attributeRequest sets the route, caller and memory of out. A login is shared between calls, so it belongs to none of them.
func (r *Execution) attributeRequest(ctx context.Context, s *step, outgoingRequest *request) {
	outgoingRequest.route = r.getRoute(s)
	if s == r.erp.Adapter.Auth.Login {
		outgoingRequest.caller = "login:" + r.session.person
	} else if owner, found := ctx.Value(accountKey{}).(*account); found {
		outgoingRequest.caller, outgoingRequest.memory = owner.caller, owner.memory
	}
}

func (outgoingRequest *request) getTrafficKey() trafficKey {
	return trafficKey{callerKey{outgoingRequest.org, outgoingRequest.caller}, outgoingRequest.route}
}

// getRoute identifies a GET of a path with placeholders by its template. Any other path may be an RPC endpoint
// that takes the operation in its body or query, so the tool and step are part of the route.
func (r *Execution) getRoute(s *step) route {
	if s.method == http.MethodGet && s.Request != "" && strings.Contains(s.template, "{") {
		return route{method: s.method, template: s.template}
	}
	return route{method: s.method, template: s.template, tool: r.tool.Name, step: s.Name}
}
