package adapters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// DryRunResult is what a call asked of the ERP, and what it would go on to ask.
type DryRunResult struct {
	Requests      []string // as text, with the credentials hidden
	Facts, Result map[string]any
}

// DryRun makes a call's look-ups. It then makes the steps of a read, and only builds those of a write.
func (r *Execution) DryRun(ctx context.Context) (DryRunResult, *Failure) {
	var combined DryRunResult
	r.onRequest = func(s *step, outgoingRequest request, credentials *credentials) {
		combined.Requests = append(combined.Requests, fmt.Sprintf("# %s: sent\n%s", s.Name, r.formatRedactedRequest(s, outgoingRequest, credentials)))
	}
	var failure *Failure
	combined.Facts, failure = r.LookUpFacts(ctx)
	if failure != nil {
		return combined, failure
	}
	if r.tool.Effect == Read {
		success, failure := r.Send(ctx)
		combined.Result = success.Result
		return combined, failure
	}
	for _, s := range slices.Concat(r.tool.Steps, r.tool.Finally) {
		planned, err := r.buildStepRequests(ctx, &s)
		if errors.Is(err, errDependsOnEarlierStep) || slices.ContainsFunc([]*expression{s.Headers, s.IfMatch, r.erp.Adapter.Defaults.Headers}, r.dependsOnPendingSteps) {
			combined.Requests = append(combined.Requests, fmt.Sprintf("# %s: not sent; %v\n%s %s%s", s.Name, errDependsOnEarlierStep, s.method, r.erp.baseURL, s.template))
			continue
		}
		if err != nil {
			return combined, newMappingFailure(err)
		}
		for _, outgoingRequest := range planned {
			credentials, failure := r.prepareCredentials(ctx, &s)
			if failure != nil {
				return combined, failure
			}
			combined.Requests = append(combined.Requests, fmt.Sprintf("# %s: not sent\n%s", s.Name, r.formatRedactedRequest(&s, outgoingRequest, credentials)))
		}
	}
	return combined, nil
}

// formatRedactedRequest takes a request that has no credentials yet, and gives only their names. So a short secret stays hidden too.
func (r *Execution) formatRedactedRequest(s *step, outgoingRequest request, credentials *credentials) string {
	address := *outgoingRequest.url
	outgoingRequest.header = outgoingRequest.header.Clone()
	if jar := r.applyCSRFToken(s, &outgoingRequest, credentials); jar != nil && jar.Cookies(outgoingRequest.url) != nil {
		outgoingRequest.header.Set("Cookie", redactedValue)
	}
	if csrf := r.erp.Adapter.Auth.CSRF; csrf != nil && s != &csrf.fetch && outgoingRequest.header.Get(csrf.Header) != "" {
		outgoingRequest.header.Set(csrf.Header, redactedValue)
	}
	for name := range credentials.header {
		outgoingRequest.header.Set(name, redactedValue)
	}
	parameters, _ := url.ParseQuery(credentials.query)                                                // encodeQuery wrote it
	address.RawQuery = strings.Trim(strings.Replace(address.RawQuery, credentials.query, "", 1), "&") // a job's link may have it
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		addQuery(&address, escapeQuery(name)+"="+redactedValue)
	}
	lines := []string{outgoingRequest.method + " " + address.String()}
	for _, name := range slices.Sorted(maps.Keys(outgoingRequest.header)) {
		lines = append(lines, name+": "+outgoingRequest.header.Get(name))
	}
	if outgoingRequest.body != nil {
		lines = append(lines, "", string(outgoingRequest.body))
	}
	return r.redactor.redactString(strings.Join(lines, "\n"))
}
