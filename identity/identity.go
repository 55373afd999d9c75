// Package identity authenticates a credential and resolves it to a Caller.
// It implements API keys, the OAuth server, local accounts and sign-in through the company's
// identity provider.
package identity

import (
	"crypto/rand"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/oklog/ulid/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/ratelimit"
)

// Service knows who is who. It is safe for concurrent use.
type Service struct {
	ledger *ledger.Ledger
	log    *zap.Logger
	config func() *config.Config // as it is now
	box    *keyfile.Box
	port   string

	buckets      *ratelimit.Limiter
	hashing      chan struct{} // bounds the memory of password hashes
	publicClient *http.Client  // for addresses that strangers choose
	documents    *lru.Cache[string, document]
	provider     atomic.Pointer[provider]
	failed       sync.Map // a person's id to when their last recheck failed
	shared       singleflight.Group
}

// New needs Listening before it serves.
func New(store *ledger.Ledger, buckets *ratelimit.Limiter, current func() *config.Config, log *zap.Logger) (*Service, error) {
	s := &Service{
		ledger: store, buckets: buckets, log: log, config: current, hashing: make(chan struct{}, maxConcurrentHashes),
		publicClient: newPublicOnlyClient(net.DefaultResolver.LookupNetIP, (&net.Dialer{}).DialContext),
	}
	s.documents, _ = lru.New[string, document](cachedDocuments) // fails only for a size below 1
	store.SetGroupMapping(func(groups []string) []string { return current().ListOrgsForGroups(groups) })
	var err error
	s.box, err = keyfile.LoadBox(current().DataDir, KeyFile)
	return s, err
}

// SetListenAddress tells the address in use, which the configuration may leave to the system.
func (s *Service) SetListenAddress(address net.Addr) {
	_, s.port, _ = net.SplitHostPort(address.String())
}

// BaseURL is the issuer, and the start of every link. While it is empty, people cannot sign in.
func (s *Service) BaseURL() string { return s.config().BaseURL(s.port) }

// Resource is the audience of every token.
func (s *Service) Resource() string { return s.BaseURL() + "/mcp" }

// newID sorts by time.
func newID(prefix string) string {
	return prefix + strings.ToLower(ulid.MustNew(ulid.Now(), rand.Reader).String())
}

// Throttled refuses an attempt that comes too soon after others.
type Throttled struct{ Wait time.Duration }

func (t *Throttled) Error() string {
	return "Too many attempts. Try again in " + (t.Wait + time.Second).Truncate(time.Second).String() + "."
}

func (s *Service) throttle(buckets ...ratelimit.Bucket) error {
	if _, wait := s.buckets.Take(buckets...); wait > 0 {
		return &Throttled{wait}
	}
	return nil
}

func newBucket(kind, owner string, burst int, every time.Duration) ratelimit.Bucket {
	return ratelimit.Bucket{Kind: kind, Owner: owner, Rate: ratelimit.Rate{PerSecond: 1 / every.Seconds(), Burst: burst}}
}

// UserError is a failure whose text is for the person who caused it.
type UserError string

func (r UserError) Error() string { return string(r) }
