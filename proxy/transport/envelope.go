package transport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const (
	maxRequestDepth         = 32
	protocolVersion20260728 = "2026-07-28"
	methodCallTool          = "tools/call"
	methodListTools         = "tools/list"
)

var methods = []string{
	methodCallTool, methodListTools, "initialize", "ping", "server/discover", "subscriptions/listen",
	"prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read",
}

// envelope is the only parse of a request. Its tool and arguments are what policy evaluates and the ERP receives.
type envelope struct {
	id     any
	method string
	params map[string]any

	hasUnknownFields bool // a member that JSON-RPC does not define, or params that are not an object
}

// parseEnvelope rejects any request that two JSON parsers could read differently.
func parseEnvelope(body []byte) (request envelope, wireErr *jsonrpc.Error) {
	value, err := jsonvalue.Decode(body, maxRequestDepth)
	if err != nil {
		return request, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "The request is not strict JSON: " + pipeline.TruncateString(err.Error(), 300)}
	}
	fields, isObject := value.(map[string]any)
	if !isObject {
		return request, newInvalidRequestError("Send one JSON-RPC object in each request; a batch is refused.")
	}
	switch fields["id"].(type) {
	case string, json.Number:
		request.id = fields["id"]
	}
	request.method, _ = fields["method"].(string)
	request.params, _ = fields["params"].(map[string]any)
	knownFieldCount := 3
	if request.params != nil {
		knownFieldCount++
	}
	request.hasUnknownFields = len(fields) != knownFieldCount
	variant := cmp.Or(findCaseVariant(fields, "jsonrpc", "id", "method", "params"), findCaseVariant(request.params, "name", "arguments", "_meta", "cursor", "uri"))
	switch {
	case variant != "":
		return request, newInvalidRequestError("The key %q has the wrong letter case.", variant)
	case fields["jsonrpc"] != "2.0" || request.method == "":
		return request, newInvalidRequestError(`A request needs "jsonrpc": "2.0" and a method.`)
	case request.method == methodCallTool && request.id == nil:
		return request, newInvalidRequestError("A call needs an id, which is a string or a number.")
	case request.method == methodCallTool && request.getName() == "":
		return request, newInvalidParamsError("A call needs params, with the tool's name.")
	case request.id != nil && !slices.Contains(methods, request.method):
		return request, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: fmt.Sprintf("Unknown method %.100q; this server has tools, prompts and resources.", request.method)}
	}
	return request, nil
}

func findCaseVariant(object map[string]any, names ...string) string {
	for key := range object {
		for _, name := range names {
			if key != name && strings.EqualFold(key, name) {
				return key
			}
		}
	}
	return ""
}

func (e envelope) getMeta() map[string]any {
	meta, _ := e.params["_meta"].(map[string]any)
	return meta
}

// isStateless reports whether the client speaks 2026-07-28 or later, which has no sessions.
func (e envelope) isStateless() bool {
	version, _ := e.getMeta()[mcp.MetaKeyProtocolVersion].(string)
	return version >= protocolVersion20260728
}

// getName returns the name of the tool or prompt.
func (e envelope) getName() string {
	name, _ := e.params["name"].(string)
	return name
}

func (e envelope) getArguments() any { return e.params["arguments"] }

// getClientName falls back on the user agent, since a client of the 2025 revisions names itself only in initialize.
func (e envelope) getClientName(userAgent string) string {
	info, _ := e.getMeta()[mcp.MetaKeyClientInfo].(map[string]any)
	name, _ := info["name"].(string)
	if version, _ := info["version"].(string); name != "" && version != "" {
		name += "/" + version
	}
	return pipeline.TruncateString(cmp.Or(name, userAgent, "unnamed"), pipeline.MaxNameBytes)
}
