package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

// The keys that the proxy puts in _meta.
const (
	metaCallID  = "countersign/call_id"
	metaRefusal = "countersign/refusal"
	metaReplay  = "countersign/replay"
	metaMasked  = "countersign/masked"
	metaMore    = "countersign/more"
	metaModule  = "countersign/module"
)

// toWireError is the one mapping from a call's error to a JSON-RPC error.
func toWireError(failure *pipeline.CallError) *jsonrpc.Error {
	code := failure.Reason.Code()
	switch {
	case code != 0:
	case failure.Reason == pipeline.Busy || failure.Reason == pipeline.ERPUnavailable:
		code = jsonrpc.CodeInternalError
	default:
		code = jsonrpc.CodeInvalidParams
	}
	return &jsonrpc.Error{Code: code, Message: failure.Text(), Data: jsonvalue.Encode(failure.Fields())}
}

// toErrorResult is the same error as a tool result. It has no structured content, which some clients would
// validate against the tool's output schema.
func toErrorResult(failure *pipeline.CallError) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: failure.Text()}}, Meta: buildErrorMeta(failure)}
}

func buildErrorMeta(failure *pipeline.CallError) mcp.Meta {
	return mcp.Meta{metaCallID: failure.CallID, metaRefusal: failure.Fields()}
}

func newInvalidRequestError(format string, values ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf(format, values...)}
}

func newInvalidParamsError(message string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: message}
}

func newInternalError(message string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: message}
}

func writeError(w http.ResponseWriter, status int, id any, wireErr *jsonrpc.Error) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) // fails only if the client has disconnected
	writeResponse(w, status, id, "error", wireErr)
}

// bindError gives an error that arose outside a call the heading of the caller's organisation.
func (r *mcpRequest) bindError(err error) *pipeline.CallError {
	failure := pipeline.AsCallError(err)
	failure.Call.Context = &r.rc
	return failure
}

// setChallenge sets the HTTP status of an error that signing in again could resolve, and reports whether it is one.
func (r *mcpRequest) setChallenge(failure *pipeline.CallError) bool {
	if failure.Reason == pipeline.Unauthorized {
		r.status, r.challenge = http.StatusUnauthorized, r.pipeline.Identity.Challenge("invalid_token", identity.Scopes)
	} else if failure.MissingScope != "" {
		// A client requests exactly these scopes next, so they include those that it has.
		scopes := append([]string{failure.MissingScope}, r.rc.Caller.Scopes...)
		r.status, r.challenge = http.StatusForbidden, r.pipeline.Identity.Challenge("insufficient_scope", scopes)
	}
	return r.status != 0
}

// writeAuthError responds to a request whose caller could not be established.
func (h *Handler) writeAuthError(w http.ResponseWriter, r *http.Request, err error) {
	status, oauthError := http.StatusUnauthorized, "invalid_token"
	failure := &pipeline.CallError{Reason: pipeline.Unauthorized, Message: "This credential is unknown, expired or revoked."}
	switch {
	case errors.Is(err, identity.ErrNoScope):
		status, oauthError = http.StatusForbidden, "insufficient_scope"
		failure.Reason, failure.Message = pipeline.NotPermitted, "This token has none of the proxy's scopes."
	case !errors.Is(err, identity.ErrUnauthenticated):
		message := "The proxy cannot check credentials just now."
		if !errors.Is(err, identity.ErrProviderUnavailable) {
			h.pipeline.Telemetry.LogLedgerFailure(err)
			message += " It cannot read its ledger, and did nothing with this request; try again shortly."
		}
		w.Header().Set("Retry-After", "5")
		writeError(w, http.StatusServiceUnavailable, peekRequestID(r), newInternalError(message))
		return
	case errors.Is(err, ledger.ErrKeySuspended):
		failure.Message = "This key is suspended: the proxy was restored from a backup, and the key may have been revoked since that was made. " +
			"An administrator can create a new key, or run `countersign reopen --allow-keys`."
	case errors.Is(err, errBillingKey):
		failure.Message = "The key in X-API-Key is unknown, expired or revoked."
	case r.Header.Get("Authorization") == "":
		oauthError, failure.Message = "", "Sign in, or send a key in the header Authorization: Bearer KEY."
	}
	w.Header().Set("WWW-Authenticate", h.pipeline.Identity.Challenge(oauthError, identity.Scopes))
	h.pipeline.Rejections.Add(identity.Caller{}, failure.Reason)
	writeError(w, status, peekRequestID(r), toWireError(failure))
}

// writeAccessDenied responds to a caller who has access to no organisation.
func (r *mcpRequest) writeAccessDenied(ctx context.Context, reason string) {
	failure := r.bindError(&pipeline.CallError{Reason: pipeline.NotPermitted, Message: reason})
	builtIn := adapters.BuiltInTools()[r.getName()]
	if r.method == methodCallTool && (builtIn == nil || builtIn.Scope != adapters.ScopeUser) {
		// The pipeline denies the call, and audits it.
		r.rc.AccessDeniedReason = reason
		if _, err := r.executeCall(ctx, r.getName(), r.getArguments(), nil); err != nil {
			failure.CallID = pipeline.AsCallError(err).CallID
		}
	} else {
		r.pipeline.Rejections.Add(r.rc.Caller, pipeline.NotPermitted)
	}
	writeError(r.ResponseWriter, http.StatusForbidden, r.id, toWireError(failure))
}

// writeOverloaded responds to a request that exceeds capacity. It writes nothing to the ledger. body is nil unless it is small.
func (r *mcpRequest) writeOverloaded(body []byte) {
	r.pipeline.Rejections.Add(r.rc.Caller, pipeline.Busy)
	failure := r.bindError(&pipeline.CallError{Reason: pipeline.Busy, Message: "The proxy has too many requests in flight.", RetryAfter: time.Second})
	var errParse *jsonrpc.Error
	r.envelope, errParse = parseEnvelope(body)
	switch {
	case errParse != nil || r.id == nil:
		r.Header().Set("Retry-After", "1")
		writeError(r.ResponseWriter, http.StatusServiceUnavailable, r.id, toWireError(failure))
	case r.method == methodCallTool:
		r.writeResult(toErrorResult(failure), nil)
	default:
		r.writeResult(nil, toWireError(failure))
	}
}
