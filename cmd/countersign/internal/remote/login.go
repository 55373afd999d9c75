package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

const (
	loginTimeout = 10 * time.Minute
	callbackPath = "/callback"
)

// Login signs a person in, through a browser that show must lead to the link. It returns the server's address.
// Without a clientID, it registers a client.
func Login(ctx context.Context, address, clientID string, show func(link string)) (endpoint string, err error) {
	if endpoint, err = chooseEndpoint(address); err != nil {
		return "", err
	}
	if _, err := readLogins(); err != nil { // before the person takes any trouble
		return "", err
	}
	server, scopes, err := discover(ctx, endpoint)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	own, redirect := login{ClientID: clientID, TokenURL: server.TokenEndpoint, RevokeURL: server.RevocationEndpoint}, "http://"+listener.Addr().String()+callbackPath
	if clientID == "" {
		if own.ClientID, err = register(ctx, server, redirect); err != nil {
			return "", err
		}
	}
	flow, state, verifier, resource := own.oauth(), rand.Text(), oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", endpoint)
	flow.Endpoint.AuthURL, flow.RedirectURL, flow.Scopes = server.AuthorizationEndpoint, redirect, scopes
	show(flow.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource))
	code, err := awaitCode(ctx, listener, state, server)
	if err != nil {
		return "", err
	}
	token, err := flow.Exchange(context.WithValue(ctx, oauth2.HTTPClient, oauthClient()), code, oauth2.VerifierOption(verifier), resource)
	if err != nil {
		return "", failf(SignedOut, "the sign-in could not be completed: %v", err)
	}
	own.storeToken(token)
	var replaced login
	err = changeLogins(ctx, func(saved *logins) error {
		replaced = saved.Servers[endpoint]
		saved.Latest, saved.Servers[endpoint] = endpoint, own
		return nil
	})
	if err == nil && replaced.AccessToken != "" {
		_ = replaced.revoke() // nobody holds its tokens now, so at worst it expires unused
	}
	return endpoint, err
}

func discover(ctx context.Context, endpoint string) (server *oauthex.AuthServerMeta, scopes []string, _ error) {
	metadata := strings.TrimSuffix(endpoint, "/mcp") + "/.well-known/oauth-protected-resource/mcp"
	resource, err := oauthex.GetProtectedResourceMetadata(ctx, metadata, endpoint, oauthClient())
	if err == nil && len(resource.AuthorizationServers) > 0 {
		server, err = auth.GetAuthServerMetadata(ctx, resource.AuthorizationServers[0], oauthClient())
	}
	if errors.As(err, new(*url.Error)) {
		return nil, nil, failf(Later, "%s cannot be reached: %v", endpoint, err)
	}
	if server == nil {
		return nil, nil, fmt.Errorf("%s offers no sign-in: %w; spell the address as its public_url, or use a key", endpoint, cmp.Or(err, errors.New("it has no authorization server")))
	}
	return server, resource.ScopesSupported, nil
}

func register(ctx context.Context, server *oauthex.AuthServerMeta, redirect string) (clientID string, _ error) {
	if server.RegistrationEndpoint == "" {
		return "", errors.New("this server registers no clients; ask its administrator for one that redirects to http://127.0.0.1" + callbackPath + ", and give --client-id")
	}
	client, err := oauthex.RegisterClient(ctx, server.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "Countersign command line", RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}, oauthClient())
	if err != nil {
		return "", err
	}
	return client.ClientID, nil
}

// awaitCode ignores a request without the state, since any program or page on this machine can reach the port.
func awaitCode(ctx context.Context, listener net.Listener, state string, server *oauthex.AuthServerMeta) (string, error) {
	answers := make(chan url.Values, 1)
	web := &http.Server{ReadHeaderTimeout: oauthTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != callbackPath || r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the sign-in that countersign waits for.", http.StatusBadRequest)
			return
		}
		const page = "You can close this page, and go back to countersign.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // before the server closes
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = web.Serve(listener) }()
	defer web.Close()
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	select {
	case <-ctx.Done():
		return "", failf(SignedOut, "nobody signed in within %v", loginTimeout)
	case answer := <-answers:
		// RFC 9207: another server's code must not be taken for this one's.
		if (answer.Has("iss") || server.AuthorizationResponseIssParameterSupported) && answer.Get("iss") != server.Issuer {
			return "", failf(SignedOut, "the answer came from %.200q, not from %s", answer.Get("iss"), server.Issuer)
		}
		if answer.Has("error") {
			return "", failf(SignedOut, "the sign-in was refused: %.300q", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
		}
		return answer.Get("code"), nil
	}
}

// Logout ends the connection at the server, and then forgets its tokens. With force it forgets them in any case.
func Logout(ctx context.Context, address string, force bool) (endpoint string, revoked bool, err error) {
	if endpoint, err = chooseEndpoint(address); err != nil {
		return "", false, err
	}
	err = changeLogins(ctx, func(saved *logins) error {
		own, existing := saved.Servers[endpoint]
		if !existing {
			return failf(SignedOut, "You are not signed in to %s.", endpoint)
		}
		err := own.revoke()
		revoked = err == nil
		if !revoked && !force {
			return failf(Later, "the connection was not revoked, so you are still signed in: %v; try again, or give --force", err)
		}
		delete(saved.Servers, endpoint)
		return nil
	})
	return endpoint, revoked, err
}

// revoke is RFC 7009.
func (l *login) revoke() error {
	response, err := oauthClient().PostForm(l.RevokeURL, url.Values{"client_id": {l.ClientID}, "token": {cmp.Or(l.RefreshToken, l.AccessToken)}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", l.RevokeURL, response.Status)
	}
	return nil
}
