package adapters

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-resty/resty/v2"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/membudget"
)

const maxReplyDepth = 100

// Settings say how to reach one ERP. Zero values take the defaults.
type Settings struct {
	URL           string
	Secrets       map[string]string
	Timeout       time.Duration // for each request
	MaxReplyBytes int
	TLS           TLS
	Limits

	Playback http.RoundTripper // answers in place of the network; nothing is then waited for
}

// ERP is a running system with its adapter. It is safe for concurrent use.
type ERP struct {
	Adapter  *Adapter
	settings Settings
	baseURL  *url.URL
	secrets  map[string]any
	client   *resty.Client
	sessions sync.Map // of *session

	tokenClient *http.Client
	tokenStore  TokenStore // nil keeps them in memory alone

	// These outlive a reload.
	queue              *queue
	breaker            *breaker
	pauses             *throttleTracker
	refreshTokenChains *sync.Map // of *renewal and *lockoutGuard
}

// Connect prepares the client. It makes no request.
func Connect(adapter *Adapter, settings Settings) (*ERP, error) {
	base, err := url.Parse(strings.TrimRight(settings.URL, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || base.User != nil || strings.ContainsAny(settings.URL, "?#") {
		return nil, errors.New("url must be an address such as https://erp.example.com/api, with no login or query")
	}
	if base.Path == "" {
		base.Path = strings.TrimRight(path.Join("/", adapter.BasePath), "/")
	}
	settings.Timeout = cmp.Or(settings.Timeout, 30*time.Second)
	settings.Limits = settings.withDefaults(adapter)
	settings.MaxReplyBytes = cmp.Or(settings.MaxReplyBytes, 16<<20)
	erp := &ERP{
		Adapter: adapter, settings: settings, baseURL: base, secrets: map[string]any{},
		queue: newQueue(), breaker: newBreaker(settings.Limits), pauses: newThrottleTracker(), refreshTokenChains: &sync.Map{},
	}
	erp.queue.setLimits(settings.MaxConcurrent, settings.MaxQueued)
	for name, secret := range settings.Secrets {
		erp.secrets[name] = secret
	}
	erp.client = resty.NewWithClient(settings.newClient(settings.TLS.newERPConfig())).SetDoNotParseResponse(true).SetDisableWarn(true)
	if adapter.Auth.OAuth != nil {
		erp.tokenClient = settings.newClient(settings.TLS.newTokenEndpointConfig())
	}
	return erp, nil
}

type request struct {
	method  string
	url     *url.URL
	header  http.Header
	body    []byte
	isWrite bool

	org         string
	caller      string
	route       route
	memory      *membudget.Lease // nil for no budget
	isCommitted bool             // its call has begun to write
	observe     Observer
	template    string

	checkWrite func() error // may be nil
}

type reply struct {
	status     int
	size       int
	header     http.Header
	body       any
	text       string // a body that is not JSON
	isComplete []byte // the body with its white space
	isReadable bool   // JSON, plain text or nothing
	isPolled   bool   // it tells how an accepted request ended
}

// roundTrip sends one request. Its errors name no address and quote no data.
func (e *ERP) roundTrip(ctx context.Context, outgoingRequest request, jar http.CookieJar) (incoming reply, _ *Failure) {
	if failure := outgoingRequest.runWriteCheck(); failure != nil {
		return reply{}, failure
	}
	if outgoingRequest.observe != nil {
		ended := outgoingRequest.observe(ctx, outgoingRequest.method, outgoingRequest.template, outgoingRequest.header)
		defer func() { ended(incoming.status) }()
	}
	ctx, timeout, cancel := withRequestTimeout(ctx, e.settings.Timeout)
	defer cancel()
	var connected atomic.Bool
	var checkFailure atomic.Pointer[Failure]
	if outgoingRequest.isWrite {
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if failure := outgoingRequest.runWriteCheck(); failure != nil {
				checkFailure.Store(failure)
				_ = info.Conn.Close() // unlike cancelling ctx, this cannot race with the transport's write
				return
			}
			connected.Store(true)
		}}
		ctx = httptrace.WithClientTrace(context.WithValue(ctx, writeKey{}, true), trace)
	}
	call := e.client.R().SetContext(ctx)
	call.Header = outgoingRequest.header
	if outgoingRequest.body != nil {
		call.SetBody(bytes.NewReader(outgoingRequest.body))
	}
	if jar != nil {
		call.SetCookies(jar.Cookies(outgoingRequest.url))
	}
	response, err := call.Execute(outgoingRequest.method, outgoingRequest.url.String())
	if err == nil {
		reader := bodyReader{erp: e, out: &outgoingRequest, timeout: timeout}
		incoming, err = reader.readReply(ctx, response.RawResponse)
	}
	if err != nil {
		if errors.Is(err, context.Canceled) {
			err = cmp.Or(context.Cause(ctx), err)
		}
		failure := cmp.Or(checkFailure.Load(), e.classifyTransportError(err))
		if connected.Load() && !isClientCertificateRejected(err) {
			failure.Kind = Unknown
		}
		return reply{}, failure
	}
	if jar != nil {
		jar.SetCookies(outgoingRequest.url, response.Cookies())
	}
	return incoming, nil
}

// classifyTransportError is a request's end without a reply.
func (e *ERP) classifyTransportError(err error) *Failure {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	f := &Failure{Kind: Unavailable}
	switch {
	case errors.Is(err, errNoReplyMemory):
		f.Kind, f.Message, f.RetryAfter = Busy, "The proxy is handling too many large replies from the ERP.", time.Second
	case errors.Is(err, errTreeTooLarge):
		f.Message = "The ERP's replies to this call hold too many values; ask for less."
	case errors.Is(err, errReplyTooLarge):
		f.Message = fmt.Sprintf("The ERP's reply is larger than the limit of %d bytes.", e.settings.MaxReplyBytes)
	case errors.Is(err, context.DeadlineExceeded):
		f.Message, f.hasNoResponse = "The ERP did not answer in time.", true
	case errors.Is(err, context.Canceled):
		f.Message = "The call was cancelled."
	case untrusted:
		f.Message = "The ERP's certificate is not trusted."
	case isClientCertificateRejected(err):
		f.Message = "The ERP did not accept the proxy's certificate."
	case network != nil && network.Op == "dial":
		f.Message, f.hasNoResponse, f.isTransient = "The ERP cannot be reached.", true, true
		f.isUnreachable = true
	case errors.Is(err, io.ErrUnexpectedEOF):
		f.Message, f.hasNoResponse, f.isTransient = "The ERP's reply was cut off.", true, true
	default:
		f.Message, f.hasNoResponse, f.isTransient = "The connection to the ERP broke.", true, true
	}
	f.Cause = errors.New(f.Message)
	return f
}

// convertToUTF8 decodes body from the charset in its Content-Type.
func convertToUTF8(header http.Header, body []byte) []byte {
	_, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if name := parameters["charset"]; name != "" && !strings.EqualFold(name, "utf-8") {
		if charset, err := htmlindex.Get(name); err == nil {
			body, _ = charset.NewDecoder().Bytes(body)
		}
	}
	return body
}

// trimBody removes a byte order mark and surrounding white space.
func trimBody(body []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))) }

func decodeReply(status int, header http.Header, body []byte) reply {
	incoming := reply{status: status, header: header, isComplete: body, isReadable: true}
	body = trimBody(body)
	if len(body) == 0 {
		return incoming
	}
	var err error
	if incoming.body, err = jsonvalue.Decode(body, maxReplyDepth); err != nil {
		mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
		incoming.text = string(body)
		incoming.isReadable = mediaType == "text/plain" && body[0] != '{' && body[0] != '['
	}
	return incoming
}

// isOutage reports the statuses of a server, or a gateway to one, that is down or overloaded.
func (r reply) isOutage() bool {
	return r.status == http.StatusBadGateway || r.status == http.StatusServiceUnavailable || r.status == http.StatusGatewayTimeout
}

func (r reply) getRetryAfter() time.Duration {
	header := r.header.Get("Retry-After")
	if until, err := http.ParseTime(header); err == nil {
		return max(time.Until(until), 0)
	}
	seconds, _ := strconv.ParseUint(header, 10, 16)
	return time.Duration(seconds) * time.Second
}

// toScope is the reply as expressions see it.
func (r reply) toScope() map[string]any {
	headers := make(map[string]any, len(r.header))
	for name, values := range r.header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return map[string]any{"status": r.status, "headers": headers, "body": r.body, "text": r.text, "file": r.toFileValue()}
}
