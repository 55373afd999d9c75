// Package remote is the proxy's own MCP client, for the command line.
//
// It uses go-sdk's transport without its session, so that messages stay raw JSON, whose numbers keep their digits,
// and so that nothing is ever retried.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/config"
)

// The variables that choose a server, and a key in place of the person.
const (
	URLVariable = "COUNTERSIGN_URL"
	KeyVariable = "COUNTERSIGN_KEY"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	// codeTransport is what go-sdk adds to the errors of its own transport.
	codeTransport = -32005
)

// Client reaches one server, with a key or as the person who has signed in to it.
type Client struct {
	endpoint, key string
}

// New takes the address from the environment if it is empty, and else from the latest login.
func New(address string) (*Client, error) {
	key, hasKey := os.LookupEnv(KeyVariable)
	key = strings.TrimSpace(key)
	if hasKey && key == "" {
		return nil, fmt.Errorf("%s is empty; give it a key, or unset it to act as yourself", KeyVariable)
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s holds more than a key; give it just what `countersign key create` printed", KeyVariable)
	}
	// The latest login may be to another server than the key's.
	if hasKey && address == "" && os.Getenv(URLVariable) == "" {
		return nil, fmt.Errorf("a key needs its server's address; set %s, or give --url", URLVariable)
	}
	endpoint, err := chooseEndpoint(address)
	return &Client{endpoint, key}, err
}

func chooseEndpoint(address string) (string, error) {
	fromEnvironment, isSet := os.LookupEnv(URLVariable)
	if address != "" || isSet {
		return parseEndpoint(cmp.Or(address, fromEnvironment))
	}
	saved, err := readLogins()
	if err == nil && saved.Latest == "" {
		err = failf(SignedOut, "no server is known; run `countersign login URL`, or set %s and %s", URLVariable, KeyVariable)
	}
	return saved.Latest, err
}

// parseEndpoint takes an address with or without its scheme and /mcp.
func parseEndpoint(address string) (string, error) {
	text := strings.TrimSpace(address)
	hasScheme := strings.Contains(text, "://")
	if !hasScheme {
		text = "https://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil ||
		parsed.RawQuery != "" || strings.TrimSuffix(strings.TrimRight(parsed.Path, "/"), "/mcp") != "" {
		return "", fmt.Errorf("the address, from the command or %s, is not a server's; write it as https://mcp.example.com/mcp", URLVariable)
	}
	if !hasScheme && config.IsLoopback(parsed.Hostname()) {
		parsed.Scheme = "http"
	}
	return parsed.Scheme + "://" + strings.ToLower(parsed.Host) + "/mcp", nil
}

// post is one HTTP request, and what is known of its fate.
type post struct {
	token, version string
	connected      atomic.Bool
	status         int
	failure        error
}

func (p *post) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { p.connected.Store(true) },
	}))
	request.Header.Set("Authorization", "Bearer "+p.token)
	request.Header.Set("User-Agent", clientName)
	if p.version != "" && request.Header.Get(versionHeader) == "" {
		request.Header.Set(versionHeader, p.version)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	p.failure = err
	if err == nil {
		p.status = response.StatusCode
	}
	return response, err
}

// A redirect would send a call, and its token, a second time.
func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// exchange sends a request once, and returns its result, which is nil for a notification.
// Its error is the server's *jsonrpc.Error, or a *Failure. version is what initialize agreed on, if anything did.
func (c *Client) exchange(ctx context.Context, request *jsonrpc.Request, version string, notify func(jsonrpc.Message)) ([]byte, error) {
	token, err := c.token(ctx)
	if err != nil {
		return nil, err
	}
	// The server keeps no sessions, and a connection of go-sdk's that has failed once stays failed.
	sent := &post{token: token, version: version}
	transport := &mcp.StreamableClientTransport{Endpoint: c.endpoint, HTTPClient: &http.Client{Transport: sent, CheckRedirect: noRedirects}, MaxRetries: -1}
	connection, err := transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	for err = connection.Write(ctx, request); err == nil && request.IsCall(); {
		var message jsonrpc.Message
		message, err = connection.Read(ctx)
		if response, isResponse := message.(*jsonrpc.Response); isResponse {
			if err = response.Error; err == nil {
				return response.Result, nil
			}
		} else if err == nil {
			notify(message)
		}
	}
	if err == nil {
		return nil, nil
	}
	if refused, ok := errors.AsType[*jsonrpc.Error](err); ok && refused.Code != codeTransport {
		if sent.status == http.StatusUnauthorized && c.key == "" {
			refused.Message += "\n" + c.signInAdvice()
		}
		return nil, refused
	}
	return nil, c.explain(sent, request, cmp.Or(sent.failure, err))
}

// explain says whether a request without an answer may have had its effect.
func (c *Client) explain(sent *post, request *jsonrpc.Request, cause error) *Failure {
	switch {
	case !sent.connected.Load():
		return failf(Later, "%s cannot be reached, so nothing was sent: %v", c.endpoint, cause)
	case sent.status >= 300 && sent.status < 500:
		status := map[int]Status{http.StatusTooManyRequests: Later, http.StatusUnauthorized: SignedOut}[sent.status]
		return failf(cmp.Or(status, Failed), "%s answered HTTP %d, and made no call; check the address", c.endpoint, sent.status)
	case request.Method != methodCall:
		return failf(Later, "%s did not answer: %v", c.endpoint, cause)
	default:
		return failf(MayBeWritten, "%s did not answer: %v. The call may have been made, and was not sent again. "+
			"Retry a write only with the same idempotency_key.", c.endpoint, cause)
	}
}

func (c *Client) signInAdvice() string { return "Sign in with `countersign login " + c.endpoint + "`." }
