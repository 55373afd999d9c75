package demo

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// agent is an MCP client with one key.
type agent struct {
	role string
	*mcp.ClientSession
}

type bearer string

func (key bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(request)
}

func connect(ctx context.Context, endpoint, role, key string) (agent, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "countersign-demo", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: bearer(key)}}, nil)
	return agent{role, session}, err
}

func (a agent) toolNames(ctx context.Context) (names []string, err error) {
	for tool, err := range a.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

// outcomeOf is a refusal's reason, or done.
func outcomeOf(result *mcp.CallToolResult) string {
	if !result.IsError {
		return done
	}
	refusal, _ := result.Meta[metaRefusal].(map[string]any)
	reason, _ := refusal["reason"].(string)
	return reason
}

func textOf(result *mcp.CallToolResult) (text string) {
	for _, content := range result.Content {
		if part, ok := content.(*mcp.TextContent); ok {
			text += part.Text
		}
	}
	return text
}
