package transport

import (
	"cmp"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/snapshot"
)

// toolDescriptorKey is everything besides the snapshot that a tool's entry in tools/list depends on.
type toolDescriptorKey struct {
	tool     *adapters.Tool
	withOrg  bool
	withView bool
}

// toolDescriptor is a tool's entry in tools/list.
type toolDescriptor struct {
	tool    *mcp.Tool
	encoded jsonvalue.Encoded
}

// getDescriptor returns tool's entry for the caller, from a cache that lasts as long as the snapshot.
func (r *mcpRequest) getDescriptor(tool *adapters.Tool) *toolDescriptor {
	cache := r.descriptors.Get(r.rc.Snapshot, func(*snapshot.Snapshot) *sync.Map { return &sync.Map{} })
	key := toolDescriptorKey{tool: tool, withOrg: r.pipeline.NeedsOrgArgument(r.rc, tool), withView: r.canUseViews()}
	if cached, ok := cache.Load(key); ok {
		return cached.(*toolDescriptor)
	}
	entry := buildToolEntry(key, r.pipeline.BuildInputSchema(tool, key.withOrg), r.rc.Snapshot.Config.Agents.Compact)
	descriptor := &toolDescriptor{tool: entry, encoded: jsonvalue.Encode(entry)}
	cache.Store(key, descriptor)
	return descriptor
}

func buildToolEntry(key toolDescriptorKey, inputSchema map[string]any, isCompact bool) *mcp.Tool {
	tool := key.tool
	isReadOnly := !tool.HasSideEffects()
	mayCallAnyTool := tool.RunsOtherTools() && !isReadOnly
	entry := &mcp.Tool{
		Name: tool.Name, Title: tool.Title, Description: tool.Description, InputSchema: json.RawMessage(jsonvalue.Encode(inputSchema)), Meta: mcp.Meta{},
		Annotations: &mcp.ToolAnnotations{
			Title: tool.Title, ReadOnlyHint: isReadOnly, IdempotentHint: tool.Effect == adapters.Read && !mayCallAnyTool || tool.Idempotent,
			DestructiveHint: cmp.Or(tool.Destructive, new(!isReadOnly)), OpenWorldHint: new(tool.Effect == adapters.Send || mayCallAnyTool),
		},
	}
	if isCompact && tool.IsBuiltIn() {
		entry.Annotations.Title = "" // it only repeats the title
	} else {
		entry.OutputSchema = json.RawMessage(jsonvalue.Encode(tool.Output))
	}
	if isCompact && isReadOnly {
		entry.Annotations.DestructiveHint = nil // it has no meaning for a read
	}
	if tool.Module != "" {
		entry.Meta[metaModule] = tool.Module
	}
	if view := selectView(tool); key.withView && view != "" {
		entry.Meta["ui"] = buildViewReference(view)
	}
	return entry
}
