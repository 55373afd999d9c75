package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

const (
	clientName = "countersign-cli"
	revision   = "2026-07-28" // which needs no handshake
	methodCall = "tools/call"
)

// Tool is an entry of a list or a search.
type Tool struct {
	Name, Title string
	JSON        json.RawMessage `json:"-"`
}

// Result is that of a call which succeeded.
type Result struct {
	Text string
	JSON json.RawMessage
	More string // the cursor for read_more, if the result was cut
}

// Tools lists all that the caller has or, with a query, the best for it.
func (c *Client) Tools(ctx context.Context, query string) ([]Tool, error) {
	var page struct {
		Tools, Items []json.RawMessage
		NextCursor   string
	}
	if query != "" {
		found, err := c.Call(ctx, "search_tools", map[string]any{"query": query, "limit": 20})
		if err == nil {
			err = json.Unmarshal(found.JSON, &page)
		}
		return toolsOf(page.Items), err
	}
	var tools []Tool
	for params := map[string]any{}; ; params["cursor"], page.NextCursor, page.Tools = page.NextCursor, "", nil {
		if err := c.request(ctx, "tools/list", params, &page); err != nil {
			return nil, err
		}
		tools = append(tools, toolsOf(page.Tools)...)
		if page.NextCursor == "" {
			return tools, nil
		}
	}
}

func toolsOf(entries []json.RawMessage) []Tool {
	tools := make([]Tool, len(entries))
	for i, entry := range entries {
		_ = json.Unmarshal(entry, &tools[i]) // a field of another type stays empty
		tools[i].JSON = entry
	}
	return tools
}

// Call returns a refusal as a *Failure.
func (c *Client) Call(ctx context.Context, tool string, arguments map[string]any) (Result, error) {
	var result struct {
		Content           []struct{ Text string }
		StructuredContent json.RawMessage
		IsError           bool
		Meta              struct {
			Refusal map[string]any `json:"countersign/refusal"`
			More    string         `json:"countersign/more"`
		} `json:"_meta"`
	}
	if err := c.request(ctx, methodCall, map[string]any{"name": tool, "arguments": arguments}, &result); err != nil {
		return Result{}, err
	}
	var texts []string
	for _, part := range result.Content {
		texts = append(texts, part.Text)
	}
	if result.IsError {
		return Result{}, newCallFailure(strings.Join(texts, "\n"), result.Meta.Refusal)
	}
	return Result{strings.Join(texts, "\n"), result.StructuredContent, result.Meta.More}, nil
}

func newCallFailure(message string, fields map[string]any) *Failure {
	failure := &Failure{Status: statusOfReason(jsonvalue.Text(fields["reason"])), Message: message, Fields: fields}
	if writes, _ := fields["writes"].([]any); len(writes) > 0 {
		failure.Status = MayBeWritten // a script that stopped halfway
	}
	return failure
}

func (c *Client) request(ctx context.Context, method string, params map[string]any, into any) error {
	params["_meta"] = map[string]any{mcp.MetaKeyProtocolVersion: revision, mcp.MetaKeyClientCapabilities: map[string]any{}}
	id, _ := jsonrpc.MakeID("1") // any string is an id
	result, err := c.exchange(ctx, &jsonrpc.Request{ID: id, Method: method, Params: jsonvalue.Encode(params)}, "", func(jsonrpc.Message) {})
	if refused, ok := errors.AsType[*jsonrpc.Error](err); ok {
		var fields map[string]any
		_ = jsonvalue.Unmarshal(refused.Data, &fields)
		if fields["reason"] != nil {
			return newCallFailure(refused.Message, fields)
		}
		if refused.Code == jsonrpc.CodeInternalError {
			return failf(map[bool]Status{true: MayBeWritten, false: Later}[method == methodCall], "%s", refused.Message)
		}
		return failf(Invalid, "%s", refused.Message)
	} else if err != nil {
		return err
	}
	if err := jsonvalue.Unmarshal(result, into); err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.endpoint, err)
	}
	return nil
}
