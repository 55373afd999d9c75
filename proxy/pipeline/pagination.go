package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
)

// Continuation is what read_more needs to repeat a read, and to resume where its result was truncated.
// Clients hold it, encrypted, across upgrades.
type Continuation struct {
	Org  string `json:"Org"`
	Tool string `json:"Tool"`
	Args string `json:"Args"`
	List string `json:"List"`
	Skip int    `json:"Skip"`
}

func getContinuationPurpose(rc RequestContext) string { return "rest " + rc.Caller.ID }

// DecodeContinuation decrypts a read_more cursor that was issued to rc's caller.
func (p *Pipeline) DecodeContinuation(rc RequestContext, cursor string) (continuation Continuation, ok bool) {
	ok = p.TokenCipher.Open(getContinuationPurpose(rc), cursor, &continuation)
	return continuation, ok
}

// getCursorPurpose binds a cursor to its organisation, tool and filter arguments.
func getCursorPurpose(target *toolTarget, args map[string]any) string {
	return string(ledger.Fingerprint(target.Org.ID, target.tool.Name, jsonvalue.Canonicalize(adapters.OmitPagingArguments(args))))
}

// encodeCursor encrypts page, since an ERP's link to the next page is a request that no caller may choose.
func (p *Pipeline) encodeCursor(call *erpCall, page adapters.Page) string {
	return p.TokenCipher.Seal(getCursorPurpose(call.toolTarget, call.args.values), page)
}

func (p *Pipeline) decodeCursor(target *toolTarget, args map[string]any) (adapters.Page, error) {
	cursor, _ := args[adapters.ArgCursor].(string)
	if cursor == "" || target.tool.Paging == nil {
		return adapters.Page{}, nil
	}
	var page adapters.Page
	if !p.TokenCipher.Open(getCursorPurpose(target, args), cursor, &page) {
		return page, &CallError{Reason: InvalidArguments, Message: "cursor: this is not the nextCursor of this tool with these arguments."}
	}
	return page, nil
}

// paginateResult adds the cursor to a read's result, and truncates one that is too long after a whole record.
func (p *Pipeline) paginateResult(call *erpCall, result *Result, nextPage *adapters.Page) {
	page, listName, skipCount := call.run.Page(), call.request.Continuation.List, call.request.Continuation.Skip
	if call.tool.Paging != nil {
		listName, skipCount = "items", page.Skip
	}
	if records, ok := result.Value[listName].([]any); ok && skipCount > 0 {
		result.Value[listName] = records[min(skipCount, len(records)):]
	}
	if nextPage != nil {
		result.Value["nextCursor"] = p.encodeCursor(call, *nextPage)
	}
	result.Encoded = jsonvalue.Encode(result.Value)
	maxBytes := call.Snapshot.Config.Agents.MaxResultBytes
	// An approval covers a single read, and a script has its own size limit.
	if len(result.Encoded) <= maxBytes || call.request.approval != nil || call.ScriptID != "" {
		return
	}
	if listName == "" {
		listName = findLongestList(result.Value)
	}
	records, _ := result.Value[listName].([]any)
	if len(records) == 0 {
		return
	}
	result.Value[listName] = []any{}
	keptCount := CountItemsWithinLimit(records, maxBytes-len(jsonvalue.Encode(result.Value)))
	result.Value[listName] = records[:keptCount]
	if keptCount == len(records) {
		return
	}
	result.Encoded = nil
	result.Note = fmt.Sprintf("This result was cut for its length, and lacks the last %d of %s.", len(records)-keptCount, listName)
	page.Skip = skipCount + keptCount
	if call.tool.Paging != nil {
		result.Value["nextCursor"] = p.encodeCursor(call, page)
		return
	}
	continuation := Continuation{Org: call.Org.ID, Tool: call.tool.Name, Args: string(jsonvalue.Encode(call.args.values)), List: listName, Skip: page.Skip}
	result.MoreCursor = p.TokenCipher.Seal(getContinuationPurpose(call.RequestContext), continuation)
	result.Note += " For them, call read_more with the cursor " + result.MoreCursor
}

// findLongestList estimates each list's size from its first record, to avoid encoding all records again.
func findLongestList(value map[string]any) (longestName string) {
	maxBytes := 0
	for _, name := range slices.Sorted(maps.Keys(value)) {
		records, _ := value[name].([]any)
		if len(records) == 0 {
			continue
		}
		if estimatedBytes := len(records) * len(jsonvalue.Encode(records[0])); estimatedBytes > maxBytes {
			longestName, maxBytes = name, estimatedBytes
		}
	}
	return longestName
}

// CountItemsWithinLimit returns how many leading items fit in maxBytes of JSON. It is at least one, so that paging always advances.
func CountItemsWithinLimit(items []any, maxBytes int) int {
	for i, item := range items {
		maxBytes -= len(jsonvalue.Encode(item)) + 1
		if maxBytes < 0 {
			return max(i, 1)
		}
	}
	return len(items)
}
