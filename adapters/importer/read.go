package importer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-resty/resty/v2"

	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	fetchTimeout = 2 * time.Minute
	maxRedirects = 10
)

var httpURLPattern = regexp.MustCompile(`(?i)^https?://`)

// ReadDescription gets a description from a file or a URL. Each header is "Name: value".
func ReadDescription(ctx context.Context, location string, headers []string) (string, error) {
	if !httpURLPattern.MatchString(location) {
		return source.ReadText(location)
	}
	address, err := url.Parse(location)
	if err != nil {
		return "", errors.New("the description's URL is not valid")
	}
	client := resty.New().SetTimeout(fetchTimeout).SetRedirectPolicy(resty.RedirectPolicyFunc(func(next *http.Request, previous []*http.Request) error {
		switch {
		case len(previous) > maxRedirects:
			return errors.New("too many redirects")
		case headers != nil && (next.URL.Host != address.Host || next.URL.Scheme != address.Scheme):
			return fmt.Errorf("it redirects to %s, which would get the headers; give that URL itself", FormatLocation(next.URL.String()))
		}
		return nil
	}))
	request := client.R().SetContext(ctx).SetDoNotParseResponse(true)
	for _, header := range headers {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return "", errors.New(`a header is written "Name: value"`)
		}
		request.SetHeader(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	reply, err := request.Get(location)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot be fetched: %w", FormatLocation(location), err)
	}
	defer reply.RawBody().Close()
	switch reply.StatusCode() {
	case http.StatusOK:
		return source.ReadAll(FormatLocation(location), reply.RawBody())
	case http.StatusUnauthorized, http.StatusForbidden:
		return "", fmt.Errorf("%s answers HTTP %d; give the login with --header, or save the description and give the file", FormatLocation(location), reply.StatusCode())
	default:
		return "", fmt.Errorf("%s answers HTTP %d; check the URL", FormatLocation(location), reply.StatusCode())
	}
}

// FormatLocation names a description in a message, without the login or query of its URL.
func FormatLocation(location string) string {
	address, err := url.Parse(location)
	if err != nil || !httpURLPattern.MatchString(location) {
		return location
	}
	return address.Scheme + "://" + address.Host + address.EscapedPath()
}

// ResolveServerURL is the ERP's address, as far as the description or its own URL tells it.
func ResolveServerURL(location string, result *Result) string {
	address, err := url.Parse(location)
	if result.Server != "" || err != nil || !httpURLPattern.MatchString(location) {
		return result.Server
	}
	if service, isOData := strings.CutSuffix(FormatLocation(location), "/$metadata"); isOData {
		return service
	}
	return address.Scheme + "://" + address.Host
}
