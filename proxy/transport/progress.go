package transport

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// After the first unthrottledReports, progress notifications are at least progressInterval apart.
const (
	unthrottledReports = 10
	progressInterval   = 100 * time.Millisecond
)

// needsProgressStream reports whether the client asks for progress on a call of several steps. Only then is the response a stream.
func (r *mcpRequest) needsProgressStream() bool {
	if r.method != methodCallTool || r.getMeta()["progressToken"] == nil {
		return false
	}
	name := r.getName()
	if arguments, _ := r.getArguments().(map[string]any); name == "call_tool" {
		name, _ = arguments["name"].(string)
	}
	for _, system := range r.rc.Snapshot.Systems {
		if tool := system.Tools[name]; tool != nil && len(tool.Lookups)+len(tool.Steps) > 1 {
			return true
		}
	}
	return name == "execute"
}

// newProgressReporter returns a function that advances progress by one. Its message names a step or a tool,
// and holds no data, which may not be in the audit log yet.
func (r *mcpRequest) newProgressReporter(ctx context.Context, session *mcp.ServerSession) func(message string, total int) {
	token := r.getMeta()["progressToken"]
	var count int
	var lastSent time.Time
	return func(message string, total int) {
		count++
		if count > unthrottledReports && time.Since(lastSent) < progressInterval {
			return
		}
		lastSent = time.Now()
		if total < count {
			total = 0 // unknown
		}
		params := &mcp.ProgressNotificationParams{ProgressToken: token, Message: message, Progress: float64(count), Total: float64(total)}
		_ = session.NotifyProgress(ctx, params) // the client may have disconnected
	}
}
