package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/ratelimit"
)

const (
	cachedDocuments  = 500
	maxDocumentBytes = 16 << 10
)

var (
	// The host is shown at consent, so it has no letter that only looks like another.
	documentURL = regexp.MustCompile(`^https://[a-z0-9-]+(\.[a-z0-9-]+)*/[!"$-~]{1,500}$`)
	maxAge      = regexp.MustCompile(`(?i)(?:^|[ ,])max-age=(\d{1,9})`)
	noCaching   = regexp.MustCompile(`(?i)no-(cache|store)`)
)

// document is a client's metadata, fetched from the URL that is its id.
type document struct {
	client *oauthClient
	stale  time.Time
}

// getClientByDocument takes connected to mean that the request has shown a connection of this client.
func (s *Service) getClientByDocument(ctx context.Context, id string, connected bool) (*oauthClient, error) {
	address, err := url.Parse(id)
	if err != nil || !documentURL.MatchString(id) || path.Clean(address.Path) != strings.TrimSuffix(address.Path, "/") {
		return nil, newUnknownClientError("a client id that is a URL has a host in lower-case ASCII and a path, and no login, port, fragment or dot segments")
	}
	cached, existing := s.documents.Get(id)
	if existing && time.Now().Before(cached.stale) {
		return cached.client, nil
	}
	// Strangers can empty the shared buckets, which must not keep anyone from refreshing.
	buckets := []ratelimit.Bucket{newBucket("document of a connection", id, 10, time.Second)}
	if !connected {
		buckets = []ratelimit.Bucket{newBucket("document", address.Host, 30, time.Second), newBucket("document", "", 100, 100*time.Millisecond)}
	}
	fetched, err, _ := s.shared.Do(fmt.Sprintf("document %t %s", connected, id), func() (any, error) {
		if err := s.throttle(buckets...); err != nil {
			return document{}, err
		}
		return s.fetchDocument(context.WithoutCancel(ctx), address, id)
	})
	if _, throttled := errors.AsType[*Throttled](err); throttled {
		return nil, s.orServerError(err)
	}
	if invalid, ok := errors.AsType[UserError](err); ok {
		s.documents.Remove(id)
		return nil, newUnknownClientError("the client's metadata document is refused: %s", invalid)
	}
	if err != nil {
		// What went wrong on the way would tell a stranger about the network. It is no invalid_client, on which a client drops its tokens.
		s.log.Warn("a client's metadata document could not be fetched", zap.String("client_id", id), zap.Error(err))
		return nil, op.NewStatusError(oidc.ErrServerError().WithDescription("the client's metadata document could not be fetched"), http.StatusServiceUnavailable)
	}
	s.documents.Add(id, fetched.(document))
	return fetched.(document).client, nil
}

func (s *Service) fetchDocument(ctx context.Context, address *url.URL, id string) (document, error) {
	request := (&http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"Accept": {"application/json"}}}).WithContext(ctx)
	response, err := s.publicClient.Do(request)
	if errors.Is(err, errNotPublic) {
		return document{}, UserError(errNotPublic.Error())
	} else if err != nil {
		return document{}, err
	}
	defer response.Body.Close()
	if isTransient(response.StatusCode) {
		return document{}, errors.New(response.Status)
	} else if response.StatusCode != http.StatusOK {
		return document{}, UserError(fmt.Sprintf("its address answers %d, and redirects are not followed", response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes+1))
	if err != nil {
		return document{}, err
	}
	client, authMethods := &oauthClient{}, tokenEndpointAuthMethods{}
	if len(body) > maxDocumentBytes || json.Unmarshal(body, client) != nil || json.Unmarshal(body, &authMethods) != nil || client.ID != id {
		return document{}, UserError("it must be JSON of up to 16 KiB whose client_id is its own address")
	}
	if err := cmp.Or(client.check(), s.selectAuthMethods(client, authMethods)); err != nil {
		return document{}, UserError(err.Error())
	}
	client.vouchedBy = address.Host
	return document{client, time.Now().Add(getCacheTTL(response.Header.Get("Cache-Control")))}, nil
}

// getCacheTTL follows the header, between a minute, which one sign-in needs, and a day.
func getCacheTTL(cacheControl string) time.Duration {
	ttl := time.Hour
	if found := maxAge.FindStringSubmatch(cacheControl); found != nil {
		seconds, _ := strconv.Atoi(found[1])
		ttl = time.Duration(seconds) * time.Second
	}
	if noCaching.MatchString(cacheControl) {
		ttl = 0
	}
	return min(max(ttl, time.Minute), 24*time.Hour)
}

// isTransient reports whether a failure may be gone at the next try.
func isTransient(status int) bool { return status >= 500 || status == http.StatusTooManyRequests }
