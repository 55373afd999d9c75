package transport

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// go-sdk builds a session for each request, which costs more than the call itself. The fast path avoids that for
// a well-formed tools/call or tools/list. Any request that go-sdk might treat differently, and every invalid one, goes to go-sdk.

var (
	fastPathParams         = map[string][]string{methodCallTool: {"name", "arguments", "_meta"}, methodListTools: {"cursor", "_meta"}}
	legacyProtocolVersions = []string{"", "2025-03-26", "2025-06-18", "2025-11-25"}
)

func (e envelope) canUseFastPath(header http.Header) bool {
	for name, value := range e.params {
		_, isString := value.(string)
		_, isObject := value.(map[string]any)
		if !slices.Contains(fastPathParams[e.method], name) || name == "cursor" && !isString || name == "_meta" && !isObject {
			return false
		}
	}
	if number, isNumber := e.id.(json.Number); isNumber {
		if integer, err := number.Int64(); err != nil || strconv.FormatInt(integer, 10) != string(number) {
			return false
		}
	}
	hasHeader := func(name, value string) bool { return len(header[name]) == 1 && header[name][0] == value }
	if fastPathParams[e.method] == nil || e.id == nil || e.hasUnknownFields || header["Last-Event-Id"] != nil || !hasHeader("Content-Type", "application/json") ||
		!hasHeader("Accept", "application/json, text/event-stream") && !hasHeader("Accept", "application/json,text/event-stream") {
		return false
	}
	meta := e.getMeta()
	if _, hasVersion := meta[mcp.MetaKeyProtocolVersion]; !hasVersion {
		return len(header["Mcp-Protocol-Version"]) <= 1 && slices.Contains(legacyProtocolVersions, header.Get("Mcp-Protocol-Version"))
	}
	info, hasInfo := meta[mcp.MetaKeyClientInfo]
	return meta[mcp.MetaKeyProtocolVersion] == protocolVersion20260728 && hasHeader("Mcp-Protocol-Version", protocolVersion20260728) && hasHeader("Mcp-Method", e.method) &&
		(e.method != methodCallTool || hasHeader("Mcp-Name", e.getName()) && !strings.HasPrefix(e.getName(), "=?")) &&
		canDecodeAs[mcp.ClientCapabilities](meta[mcp.MetaKeyClientCapabilities]) && (!hasInfo || isNameAndVersion(info) || canDecodeAs[mcp.Implementation](info))
}

func isNameAndVersion(info any) bool {
	fields, _ := info.(map[string]any)
	_, hasName := fields["name"].(string)
	_, hasVersion := fields["version"].(string)
	return hasName && hasVersion && len(fields) == 2
}

func canDecodeAs[T any](value any) bool {
	object, isObject := value.(map[string]any)
	return isObject && (len(object) == 0 || json.Unmarshal(jsonvalue.Encode(object), new(T)) == nil)
}

func (r *mcpRequest) serveFastPath(ctx context.Context) {
	// As under go-sdk, a client's disconnect cancels nothing.
	r.writeResult(r.dispatchMethod(context.WithoutCancel(ctx), nil))
}

// writeResult writes result or err exactly as go-sdk would.
func (r *mcpRequest) writeResult(result mcp.Result, err error) {
	r.Header()["Cache-Control"] = []string{"no-cache, no-transform"}
	if wireErr, ok := errors.AsType[*jsonrpc.Error](err); ok {
		status := 0
		if r.status == 0 && r.isStateless() && wireErr.Code == jsonrpc.CodeInvalidParams {
			status = http.StatusBadRequest
		}
		writeError(r, status, r.id, wireErr)
		return
	}
	fields, meta, resultType := listResultMembers(result)
	if r.isStateless() {
		meta, fields = meta.With(mcp.MetaKeyServerInfo, r.serverInfo), fields.With("resultType", resultType)
	}
	if len(meta) > 0 {
		fields = fields.With("_meta", meta)
	}
	writeResponse(r, 0, r.id, "result", fields)
}

// listResultMembers bypasses encoding/json, which would validate the parts that are already encoded.
func listResultMembers(result mcp.Result) (fields, meta jsonvalue.Members, resultType string) {
	fields, meta, resultType = make(jsonvalue.Members, 0, 5), make(jsonvalue.Members, 0, 3), "complete"
	switch result := result.(type) {
	case *toolList:
		fields = fields.With("tools", result.listEncodedTools()).With("ttlMs", result.TTLMs).With("cacheScope", result.CacheScope)
		if result.NextCursor != "" {
			fields = fields.With("nextCursor", result.NextCursor)
		}
	case *mcp.CallToolResult:
		for name, value := range result.Meta {
			meta = meta.With(name, value)
		}
		content := make([]any, len(result.Content))
		for i, part := range result.Content {
			content[i] = jsonvalue.Members{{Name: "type", Value: "text"}, {Name: "text", Value: part.(*mcp.TextContent).Text}}
		}
		fields = fields.With("content", content)
		if result.IsError {
			fields = fields.With("isError", true)
		}
		if structured, ok := result.StructuredContent.(json.RawMessage); ok {
			fields = fields.With("structuredContent", jsonvalue.Encoded(structured))
		}
		if result.InputRequests != nil {
			fields, resultType = fields.With("inputRequests", result.InputRequests).With("requestState", result.RequestState), "input_required"
		}
	}
	return fields, meta, resultType
}
