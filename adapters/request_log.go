package adapters

import (
	"net/url"
	"strings"
)

const (
	// The first and the last requests are kept, since a long run's end says how it failed.
	retainedEntriesPerEnd = 20
	maxPathBytes          = 300
)

// requestLog is the requests of a run. It does little, since most are never looked at.
type requestLog struct {
	entries      []requestLogEntry
	skippedCount int // between the first and the last that are kept
}

type requestLogEntry struct {
	step    *step
	url     *url.URL
	status  int
	failure string
}

func (j *requestLog) addEntry(s *step, outgoingRequest request, incoming reply, failure *Failure) {
	next := requestLogEntry{step: s, url: outgoingRequest.url, status: incoming.status}
	if failure != nil {
		next.failure = failure.Message
	}
	if len(j.entries) == 2*retainedEntriesPerEnd {
		j.entries = append(j.entries[:retainedEntriesPerEnd], j.entries[retainedEntriesPerEnd+1:]...)
		j.skippedCount++
	}
	j.entries = append(j.entries, next)
}

// InheritRequests makes the requests of earlier, a run of the same call, the start of r's journal. r must not have made any.
func (r *Execution) InheritRequests(previous *Execution) {
	r.requestLog, r.redactor = previous.requestLog, previous.redactor
}

// LoggedRequest is one ERP request in the audit log. Queries, bodies and logins are left out.
// In a long run, one element has only Skipped, the number of requests that were not kept.
type LoggedRequest struct {
	Failure  string `json:"failure,omitempty"` // set instead of Status
	Method   string `json:"method,omitempty"`
	Path     string `json:"path,omitempty"`
	Skipped  int    `json:"skipped,omitempty"`
	Status   int    `json:"status,omitempty"`
	Step     string `json:"step,omitempty"`
	Template string `json:"template,omitempty"` // of a Path that holds values
}

// GetRequestLog returns the requests that the run has made. It is never nil.
func (r *Execution) GetRequestLog() []LoggedRequest {
	requests := make([]LoggedRequest, 0, len(r.requestLog.entries)+1)
	for i, m := range r.requestLog.entries {
		if i == retainedEntriesPerEnd && r.requestLog.skippedCount > 0 {
			requests = append(requests, LoggedRequest{Skipped: r.requestLog.skippedCount})
		}
		path := r.redactor.redactString(strings.TrimPrefix(m.url.Path, r.erp.baseURL.Path))
		if len(path) > maxPathBytes {
			path = strings.ToValidUTF8(path[:maxPathBytes], "") + "…"
		}
		request := LoggedRequest{Step: m.step.Name, Method: m.step.method, Path: path, Failure: m.failure}
		if path != m.step.template {
			request.Template = m.step.template
		}
		if m.failure == "" {
			request.Status = m.status
		}
		requests = append(requests, request)
	}
	return requests
}
