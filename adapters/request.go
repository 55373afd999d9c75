package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// buildRequest makes a step's request from typed values, escaping each for where it goes.
func (r *Execution) buildRequest(ctx context.Context, s *step, scope map[string]any) (request, error) {
	defaults := &r.erp.Adapter.Defaults
	outgoingRequest := request{method: s.method, isWrite: s.isWrite(), header: http.Header{"Accept": {"application/json"}, "User-Agent": {"countersign"}}}
	r.attributeRequest(ctx, s, &outgoingRequest)
	segments, errPath := r.evalMergedObject(ctx, scope, defaults.Path, s.Path)
	query, errQuery := r.evalMergedObject(ctx, scope, defaults.Query, s.Query)
	headers, errHeaders := r.evalMergedObject(ctx, scope, defaults.Headers, s.Headers)
	if err := errors.Join(errPath, errQuery, errHeaders); err != nil {
		return outgoingRequest, err
	}
	path, err := fillPath(s.template, segments, r.call.Args)
	if err != nil {
		return outgoingRequest, err
	}
	if outgoingRequest.url, err = url.Parse(r.erp.baseURL.String() + path); err != nil {
		return outgoingRequest, fmt.Errorf("%s: the path is not valid in a URL", s.Place)
	}
	outgoingRequest.url.RawQuery = encodeQuery(query)
	if r.call.Page.Link != "" && s == &r.tool.Steps[len(r.tool.Steps)-1] {
		if outgoingRequest.url, err = r.resolveLink(ctx, scope, outgoingRequest.url, r.call.Page.Link); err != nil {
			return outgoingRequest, err
		}
	}
	if err := r.addBody(ctx, s, scope, &outgoingRequest); err != nil {
		return outgoingRequest, err
	}
	return outgoingRequest, cmp.Or(setHeaders(outgoingRequest.header, headers), addIfMatch(ctx, s.IfMatch, scope, outgoingRequest.header))
}

func (r *Execution) addBody(ctx context.Context, s *step, scope map[string]any, outgoingRequest *request) error {
	if s.Content != nil {
		return addContent(ctx, s.Content, scope, outgoingRequest)
	}
	if s.Multipart != nil {
		return addMultipart(ctx, s.Multipart, scope, outgoingRequest)
	}
	if s.Form != nil {
		fields, err := evalObject(ctx, scope, s.Form)
		outgoingRequest.body = []byte(encodeQuery(fields))
		outgoingRequest.header.Set("Content-Type", "application/x-www-form-urlencoded")
		return err
	}
	if s.Body == nil {
		return nil
	}
	body, err := s.Body.eval(ctx, scope)
	if envelope := r.erp.Adapter.Defaults.Envelope; err == nil && envelope != nil {
		body, err = envelope.eval(ctx, extendScope(scope, "body", body))
	}
	if body == nil {
		return err
	}
	outgoingRequest.body = jsonvalue.Encode(body)
	outgoingRequest.header.Set("Content-Type", "application/json")
	return err
}

// evalObject evaluates an expression that yields one. It is nil for no expression.
func evalObject(ctx context.Context, scope map[string]any, e *expression) (map[string]any, error) {
	if e == nil {
		return nil, nil
	}
	value, err := e.eval(ctx, scope)
	fields, ok := value.(map[string]any)
	if err == nil && !ok {
		err = fmt.Errorf("%s: must yield an object", e.Place)
	}
	return fields, err
}

// evalMergedObject lays a step's values over the defaults. An app cannot replace a default, in any letter case,
// since the defaults are what binds a request to the organisation's company.
func (r *Execution) evalMergedObject(ctx context.Context, scope map[string]any, shared, local *expression) (map[string]any, error) {
	defaults, errShared := evalObject(ctx, scope, shared)
	values, errOwn := evalObject(ctx, scope, local)
	if err := cmp.Or(errShared, errOwn); err != nil || values == nil {
		return defaults, err
	}
	combined := maps.Clone(values)
	for name, value := range defaults {
		if r.tool.App != "" {
			maps.DeleteFunc(combined, func(other string, _ any) bool { return strings.EqualFold(other, name) })
		}
		if _, replaced := combined[name]; !replaced {
			combined[name] = value
		}
	}
	return combined, nil
}

func fillPath(template string, mapped, args map[string]any) (path string, err error) {
	path = placeholderPattern.ReplaceAllStringFunc(template, func(braced string) string {
		name := braced[1 : len(braced)-1]
		value, ok := mapped[name]
		if !ok {
			value = args[name]
		}
		text := jsonvalue.Text(value)
		_, isObject := value.(map[string]any)
		_, isArray := value.([]any)
		if value == nil || isObject || isArray || !isSafePathSegment(text) {
			err = jq.NotAllowedError(name + ` must be one value, without control characters, and not empty, "." or ".."`)
		}
		return url.PathEscape(text)
	})
	return path, err
}

// isSafePathSegment reports whether text names something below the path before it. Some servers decode %2F,
// trim spaces or cut at a semicolon before they resolve dots.
func isSafePathSegment(text string) bool {
	named := false
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		part = strings.TrimSpace(part)
		if part == "." || part == ".." {
			return false
		}
		named = named || part != ""
	}
	return named && !strings.ContainsFunc(text, unicode.IsControl)
}

func encodeQuery(fields map[string]any) string {
	if len(fields) == 0 {
		return ""
	}
	values := url.Values{}
	for name, field := range fields {
		for _, value := range toValueList(field) {
			values.Add(name, jsonvalue.Text(value))
		}
	}
	return queryEscapeReplacer.Replace(values.Encode())
}

// OData servers refuse + for a space, and some want the $ of $filter as it is.
var queryEscapeReplacer = strings.NewReplacer("+", "%20", "%24", "$")

func addQuery(address *url.URL, encoded string) {
	if encoded != "" {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+encoded, "&")
	}
}

func escapeQuery(text string) string { return queryEscapeReplacer.Replace(url.QueryEscape(text)) }

func setHeaders(header http.Header, fields map[string]any) error {
	for name, value := range fields {
		if value == nil {
			continue
		}
		text := jsonvalue.Text(value)
		if strings.ContainsFunc(text, unicode.IsControl) {
			return jq.NotAllowedError("no control characters in the header " + name)
		}
		header.Set(name, text)
	}
	return nil
}

// resolveSameOriginLink resolves a link to a next page or a job, and keeps it on the configured address whatever host the ERP named.
func (e *ERP) resolveSameOriginLink(from *url.URL, link string) (*url.URL, error) {
	next, err := from.Parse(strings.ReplaceAll(link, " ", "%20"))
	if err != nil || !strings.HasPrefix(next.Path, e.baseURL.Path+"/") || !isSafePathSegment(next.Path) {
		return nil, errors.New("the ERP's link leads outside its url")
	}
	return &url.URL{Scheme: e.baseURL.Scheme, Host: e.baseURL.Host, Path: next.Path, RawPath: next.RawPath, RawQuery: next.RawQuery}, nil
}

func extendScope(scope map[string]any, name string, value any) map[string]any {
	wider := maps.Clone(scope)
	wider[name] = value
	return wider
}
