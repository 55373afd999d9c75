package transport

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
)

// connectSDK registers no tools with go-sdk: its middleware serves them from each request's snapshot.
func (h *Handler) connectSDK() {
	build, _ := debug.ReadBuildInfo()
	info := &mcp.Implementation{Name: "countersign", Title: "Countersign", Version: build.Main.Version}
	server := mcp.NewServer(info, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{
			Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}, Resources: &mcp.ResourceCapabilities{},
			Extensions: map[string]any{viewsExtension: map[string]any{}},
		},
		SetCacheable: func(_ context.Context, _ mcp.Request, hints *mcp.Cacheable) {
			hints.CacheScope = privateCacheHint.CacheScope
		},
	})
	server.AddReceivingMiddleware(interceptMethod)
	newHandler := func(useJSON bool) http.Handler {
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: true, JSONResponse: useJSON,
			DisableLocalhostProtection: true, // ValidateHostHeader does it, and knows public_url
		})
	}
	h.sdk, h.streamingSDK = newHandler(true), newHandler(false)
	h.serverInfo, _ = json.Marshal(info) // strings always encode
}

func (r *mcpRequest) serveWithSDK(sdk http.Handler, httpRequest *http.Request, body []byte) {
	httpRequest = httpRequest.WithContext(context.WithValue(httpRequest.Context(), mcpRequestKey{}, r))
	httpRequest.Body = io.NopCloser(bytes.NewReader(body))
	sdk.ServeHTTP(r, httpRequest)
}

func interceptMethod(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, sdkRequest mcp.Request) (mcp.Result, error) {
		r := ctx.Value(mcpRequestKey{}).(*mcpRequest)
		if r.isStreamed {
			r.reportProgress = r.newProgressReporter(ctx, sdkRequest.GetSession().(*mcp.ServerSession))
		}
		result, err := r.dispatchMethod(ctx, func() (mcp.Result, error) { return next(ctx, method, sdkRequest) })
		if list, isList := result.(*toolList); isList {
			return list.toSDKResult(), nil
		}
		return result, err
	}
}

// dispatchMethod serves both the fast path and go-sdk. fallback is go-sdk's own handling of the method.
func (r *mcpRequest) dispatchMethod(ctx context.Context, fallback func() (mcp.Result, error)) (result mcp.Result, err error) {
	defer func() {
		if recover() != nil {
			r.pipeline.Telemetry.Log.Error("a request panicked", zap.Stack("stack"))
			result, err = nil, newInternalError("The proxy failed.")
		}
	}()
	switch r.method {
	case methodCallTool:
		return r.callTool(ctx)
	case methodListTools:
		return r.listTools()
	case "prompts/list":
		return r.listPrompts()
	case "prompts/get":
		return r.getPrompt(ctx)
	case "resources/list":
		return r.listResources()
	case "resources/templates/list":
		return r.listResourceTemplates()
	case "resources/read":
		return r.readResource(ctx)
	default:
		result, err = fallback()
		if err == nil {
			r.setInstructions(result)
		}
		return result, err
	}
}
