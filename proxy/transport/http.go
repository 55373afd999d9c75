// Package transport serves MCP over HTTP. It authenticates a request, parses it once, passes tool calls to the
// pipeline, and maps results and errors to the wire (errors.go). It decides nothing that policy decides.
//
// A plain tools/call or tools/list is served from that one parse (fastpath.go). Every other request goes through
// go-sdk, whose middleware calls the same handlers.
package transport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/proxy/transport/connlimit"
	"github.com/countersign-mcp/countersign/snapshot"
)

const maxRequestBytes = 2 << 20

var errBillingKey = errors.New("the key in X-API-Key")

// Handler serves /mcp.
type Handler struct {
	pipeline *pipeline.Pipeline
	capacity *Capacity

	sdk, streamingSDK http.Handler
	serverInfo        jsonvalue.Encoded
	descriptors       snapshot.Cache[*sync.Map] // toolDescriptorKey to *toolDescriptor
}

// NewHandler returns a Handler that admits requests within capacity, and executes their calls with p.
func NewHandler(p *pipeline.Pipeline, capacity *Capacity) *Handler {
	h := &Handler{pipeline: p, capacity: capacity}
	h.connectSDK()
	return h
}

// mcpRequest is one authenticated HTTP request. It wraps the ResponseWriter so that a handler behind go-sdk can set the status.
type mcpRequest struct {
	*Handler
	envelope
	http.ResponseWriter

	rc             pipeline.RequestContext
	reservation    *reservation
	bodyBytes      int
	reportProgress func(message string, total int) // nil unless the response is a stream
	isStreamed     bool

	status    int    // 0 for the default
	challenge string // the WWW-Authenticate header that goes with status
}

type mcpRequestKey struct{}

// Write sends the status that go-sdk gives a handler no way to set.
func (r *mcpRequest) Write(body []byte) (int, error) {
	if r.status != 0 {
		r.Header().Set("WWW-Authenticate", r.challenge)
		r.WriteHeader(r.status)
		r.status = 0
	}
	return writeWithDeadlines(r.ResponseWriter, body)
}

// Unwrap lets go-sdk flush.
func (r *mcpRequest) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// ServeHTTP handles everything that needs an HTTP status, then dispatches to the fast path or to go-sdk.
func (h *Handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	active := h.pipeline.GetSnapshot()
	if origin := httpRequest.Header.Get("Origin"); origin != "" && !isOwnOrigin(origin, httpRequest, active.Config.PublicURL) {
		writeError(w, http.StatusForbidden, nil, newInvalidRequestError("The origin %.100q is not the proxy's own.", origin))
		return
	}
	if httpRequest.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "This MCP endpoint takes only POST.", http.StatusMethodNotAllowed)
		return
	}
	rc, err := h.authenticate(httpRequest, active)
	if err != nil {
		h.writeAuthError(w, httpRequest, err)
		return
	}
	r := &mcpRequest{Handler: h, ResponseWriter: w, rc: rc, reservation: h.capacity.reserve(rc.Caller.ID)}
	defer r.reservation.release()
	if r.reservation.hasSlot {
		connlimit.Protect(httpRequest.Context())
	}
	body, ok := r.readEnvelope(httpRequest)
	if !ok {
		return
	}
	httpRequest = h.pipeline.Telemetry.Traces.ExtractTraceContext(httpRequest, r.getMeta())
	deniedReason, err := h.pipeline.CheckOrgAccess(r.rc)
	r.isStreamed = r.needsProgressStream()
	switch {
	case err != nil:
		h.writeAuthError(w, httpRequest, err)
	case deniedReason != "":
		r.writeAccessDenied(httpRequest.Context(), deniedReason)
	case r.isStreamed:
		r.serveWithSDK(h.streamingSDK, httpRequest, body)
	case r.canUseFastPath(httpRequest.Header):
		r.serveFastPath(httpRequest.Context())
	default:
		r.serveWithSDK(h.sdk, httpRequest, body)
	}
}

func (h *Handler) authenticate(r *http.Request, active *snapshot.Snapshot) (pipeline.RequestContext, error) {
	rc := pipeline.RequestContext{Snapshot: active, ClientDisconnected: r.Context().Done()}
	caller, err := h.pipeline.Identity.Authenticate(r.Context(), active.Config, r.Header.Get("Authorization"))
	if err != nil {
		return rc, err
	}
	if key := strings.TrimSpace(r.Header.Get("X-API-Key")); key != "" {
		billingKey, err := h.pipeline.Identity.AuthenticateKey(r.Context(), active.Config, key)
		if err != nil {
			return rc, fmt.Errorf("%w: %w", errBillingKey, err)
		}
		rc.BillingKey = &billingKey
	}
	return rc.WithCaller(caller)
}

// readEnvelope reads and parses the body. If that is malformed or exceeds capacity, it writes the response and returns false.
func (r *mcpRequest) readEnvelope(httpRequest *http.Request) (body []byte, ok bool) {
	w := r.ResponseWriter
	body, err := r.reservation.readBody(&deadlineReader{body: http.MaxBytesReader(w, httpRequest.Body, maxRequestBytes), writer: w, start: time.Now()})
	status := http.StatusBadRequest
	var wireErr *jsonrpc.Error
	switch {
	case errors.Is(err, errOverCapacity):
		r.writeOverloaded(body)
		return nil, false
	case errors.As(err, new(*http.MaxBytesError)):
		status, wireErr = http.StatusRequestEntityTooLarge, newInvalidRequestError("The request is larger than %d MiB.", maxRequestBytes>>20)
	case err != nil:
		wireErr = newInvalidRequestError("The request was cut off.")
	default:
		r.envelope, wireErr = parseEnvelope(body)
	}
	if wireErr == nil {
		// An OAuth client is identified by its client ID. A key's client can only name itself.
		r.bodyBytes, r.rc.ClientName = len(body), cmp.Or(r.rc.Caller.Client, r.getClientName(httpRequest.UserAgent()))
		return body, true
	}
	if wireErr.Code == jsonrpc.CodeMethodNotFound {
		status = http.StatusOK // before 2026-07-28, a 404 tells a client that its session has ended
		if httpRequest.Header.Get("MCP-Protocol-Version") >= protocolVersion20260728 {
			status = http.StatusNotFound
		}
	}
	r.pipeline.Rejections.Add(r.rc.Caller, pipeline.Malformed)
	writeError(w, status, r.id, wireErr)
	return nil, false
}

// peekRequestID finds the ID of a small request, without the cost of reading an unauthenticated large one.
func peekRequestID(r *http.Request) any {
	body, _ := io.ReadAll(io.LimitReader(r.Body, 8<<10))
	request, _ := parseEnvelope(body)
	return request.id
}

// writeResponse writes a JSON-RPC response whose member is "result" or "error". A status of 0 leaves the default.
func writeResponse(w http.ResponseWriter, status int, id any, member string, content any) {
	jsonvalue.WithEncodedBuffer(make(jsonvalue.Members, 0, 3).With("jsonrpc", "2.0").With("id", id).With(member, content), func(body []byte) {
		w.Header()["Content-Type"], w.Header()["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(len(body))}
		if status != 0 {
			w.WriteHeader(status)
		}
		_, _ = w.Write(body) // the client may have disconnected
	})
}
