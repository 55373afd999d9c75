package builtin

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/proxy/pipeline"
)

const (
	eventBatchSize = 500
	// defaultEventAge is how far back a call without a cursor starts.
	defaultEventAge = 7 * 24 * time.Hour
)

// selectEventOrgs returns the organisations that the caller may use, and that have events enabled.
func selectEventOrgs(orgs []pipeline.RequestContext) []pipeline.RequestContext {
	return slices.DeleteFunc(slices.Clone(orgs), func(rc pipeline.RequestContext) bool {
		return !rc.Caller.Access.Events || rc.Subject.Closed != "" || rc.IsScriptForbidden()
	})
}

func hasEventsEnabled(orgs []pipeline.RequestContext) bool { return len(selectEventOrgs(orgs)) > 0 }

// eventReader reads one page of events from the audit log. Its position in the log is the cursor, so no event is missed.
type eventReader struct {
	call     *pipeline.BuiltInCall
	position int64
	since    time.Time
	items    []any
	hasMore  bool
}

func listEvents(ctx context.Context, call *pipeline.BuiltInCall) (*pipeline.Result, error) {
	p, cursorPurpose := call.Pipeline, "events "+call.Caller.ID
	reader := &eventReader{call: call, items: []any{}}
	if cursor := call.GetString("cursor"); cursor == "" {
		reader.since = time.Now().Add(-defaultEventAge)
	} else if !p.TokenCipher.Open(cursorPurpose, cursor, &reader.position) {
		return nil, newArgumentError("cursor: this is not a nextCursor of list_events.")
	}
	var err error
	p.PollUntil(ctx, call.RequestContext, time.Duration(call.GetInt("wait_s"))*time.Second, func() bool {
		err = reader.readPage(ctx)
		return err != nil || len(reader.items) > 0
	})
	if err != nil {
		return nil, err
	}
	return &pipeline.Result{Value: map[string]any{"items": reader.items, "more": reader.hasMore, "nextCursor": p.TokenCipher.Seal(cursorPurpose, reader.position)}}, nil
}

// listOrgs uses the caller's current rights, which may have changed while it waited.
func (r *eventReader) listOrgs(ctx context.Context) (orgs []pipeline.RequestContext, err error) {
	r.call.RequestContext, err = r.call.Pipeline.RefreshCaller(ctx, r.call.RequestContext)
	if err != nil {
		return nil, err
	}
	orgs, err = r.call.ListAccessibleOrgs()
	if err != nil {
		return nil, err
	}
	orgs = selectEventOrgs(orgs)
	if len(orgs) == 0 {
		message := "Events are off. An administrator can switch them on with: countersign org set ORG --config FILE --events=true"
		return nil, &pipeline.CallError{Reason: pipeline.NotPermitted, Message: message}
	}
	return orgs, nil
}

// readPage appends events until the page is full or the log ends.
func (r *eventReader) readPage(ctx context.Context) error {
	orgs, err := r.listOrgs(ctx)
	if err != nil {
		return err
	}
	p, limit := r.call.Pipeline, r.call.GetInt("limit")
	for {
		entries, endPosition, err := p.Ledger.ListEvents(r.position, eventBatchSize)
		if err != nil {
			return p.MapStoreError(err)
		}
		for _, entry := range entries {
			event, err := r.buildEvent(entry, orgs)
			if err != nil {
				return p.MapStoreError(err)
			}
			if event != nil && len(r.items) == limit {
				r.hasMore = true
				return nil
			}
			if event != nil {
				r.items = append(r.items, event)
			}
			r.position = entry.Seq
		}
		r.position = endPosition
		if len(entries) < eventBatchSize {
			return nil
		}
	}
}
