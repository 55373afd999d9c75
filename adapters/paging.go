package adapters

import (
	"context"
	"fmt"
	"strconv"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// Page is a position in a list. The zero value is its start.
type Page struct {
	Offset int    `json:"o,omitzero"`
	Size   int    `json:"s,omitzero"`
	Link   string `json:"l,omitzero"`
	Skip   int    `json:"k,omitzero"` // records of this page that an earlier result already had
}

func (r *Execution) startPage() {
	paging, page := r.tool.Paging, &r.call.Page
	// Numbered pages must keep their size, or they would skip or repeat records.
	if limit, err := strconv.Atoi(jsonvalue.Text(r.call.Args[ArgLimit])); err == nil && (page.Size == 0 || paging.Style == "offset" && page.Skip == 0) {
		page.Size = limit
	}
	if page.Size == 0 {
		page.Size = paging.Size
	}
	r.scope["page"] = map[string]any{"size": page.Size, "offset": page.Offset, "number": page.Offset / page.Size}
}

// Page is the one that this run reads.
func (r *Execution) Page() Page { return r.call.Page }

func (r *Execution) getNextPage(ctx context.Context, result map[string]any) (*Page, error) {
	page := r.call.Page
	items, ok := result["items"].([]any)
	if !ok {
		return nil, fmt.Errorf("%s: a paged result needs an array, or an object with items", r.tool.Result.Place)
	}
	if r.tool.Paging.Style == "link" {
		value, err := r.tool.Paging.Next.eval(ctx, r.scope)
		if link, _ := value.(string); link != "" {
			return &Page{Size: page.Size, Link: link}, nil
		}
		if isNoValue(err) {
			return nil, nil
		}
		return nil, err
	}
	if len(items) < page.Size {
		if r.tool.Paging.Style != "offset" || r.tool.Paging.Next == nil || len(items) == 0 {
			return nil, nil
		}
		// The ERP may have cut the page short itself.
		if more, err := r.tool.Paging.Next.evalCondition(ctx, r.scope); !more {
			return nil, err
		}
		return &Page{Offset: page.Offset + len(items), Size: page.Size}, nil
	}
	result["items"] = items[:page.Size]
	return &Page{Offset: page.Offset + page.Size, Size: page.Size}, nil
}

// OmitPagingArguments is the arguments that choose a list's records, as apart from its page.
func OmitPagingArguments(args map[string]any) map[string]any {
	selection := extendScope(args, ArgLimit, nil)
	delete(selection, ArgCursor)
	return selection
}
