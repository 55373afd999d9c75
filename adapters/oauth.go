package adapters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/countersign-mcp/countersign/adapters/jq"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

// oauth says how to get an access token.
type oauth struct {
	Place        source.Node
	TokenURL     *expression `yaml:"token_url"`
	ClientID     *expression `yaml:"client_id"`
	ClientSecret *expression `yaml:"client_secret"`
	ClientAuth   string      `yaml:"client_auth"`
	Scopes       []string    `yaml:"scopes"`
	RefreshToken *expression `yaml:"refresh_token"`
	Parameters   *expression `yaml:"parameters"`
	Assertion    *assertion  `yaml:"assertion"`
}

func (l *loader) loadOAuth(o *oauth, exprScope expressionScope) {
	o.Place.RequireKey("token_url", `a jq expression for the token endpoint, such as '"https://login.example.com/token"'`)
	o.Place.RequireKey("client_id", "a jq expression, such as .secrets.client_id")
	o.ClientAuth = cmp.Or(o.ClientAuth, "basic")
	requireOneOf(o.Place, "client_auth", o.ClientAuth, "basic", "body")
	if o.TokenURL != nil && (strings.HasPrefix(o.TokenURL.source, "http") || strings.HasPrefix(o.TokenURL.source, "/")) {
		o.TokenURL.Place.Errorf(`token_url is a jq expression; put the address in both kinds of quotes: '"%s"'`, o.TokenURL.source)
		return
	}
	for _, e := range []*expression{o.TokenURL, o.ClientID, o.ClientSecret, o.RefreshToken, o.Parameters} {
		l.compileExpression(e, jq.Local, exprScope)
	}
	if o.Assertion != nil {
		l.loadAssertion(o.Assertion, exprScope)
	}
}

// tokenRequest is an oauth with its expressions evaluated.
type tokenRequest struct {
	url, clientID, clientSecret, refreshToken string
	fields                                    map[string]any
}

// fetchToken signs in. Its errors quote nothing that the token endpoint said but a standard code.
func (r *Execution) fetchToken(ctx context.Context, o *oauth) (*oauth2.Token, error) {
	outgoing, err := r.buildTokenRequest(ctx, o)
	if err != nil {
		return nil, err
	}
	fetch := func() (*oauth2.Token, error) {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, r.erp.tokenClient), r.erp.settings.Timeout)
		defer cancel()
		token, err := outgoing.newClientConfig(o.ClientAuth).Token(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %s", o.Place, describeTokenFailure(err))
		}
		r.redactor = r.redactor.withValues(listSecretEncodings(token.RefreshToken)...)
		return token, nil
	}
	if outgoing.refreshToken == "" {
		return fetch()
	}
	return r.erp.refreshAccessToken(ctx, r.session.person, outgoing, fetch)
}

func (r *Execution) buildTokenRequest(ctx context.Context, o *oauth) (outgoing tokenRequest, err error) {
	values, err := evalStrings(ctx, r.scope, o.TokenURL, o.ClientID, o.ClientSecret, o.RefreshToken)
	if err != nil {
		return outgoing, err
	}
	outgoing = tokenRequest{url: values[0], clientID: values[1], clientSecret: values[2], refreshToken: values[3], fields: map[string]any{}}
	if strings.HasPrefix(outgoing.url, "/") {
		outgoing.url = r.erp.baseURL.Scheme + "://" + r.erp.baseURL.Host + outgoing.url
	}
	address, err := url.Parse(outgoing.url)
	if err != nil || address.Host == "" || address.Scheme != "https" && !config.IsLoopback(address.Hostname()) &&
		(address.Scheme != r.erp.baseURL.Scheme || address.Host != r.erp.baseURL.Host) {
		return outgoing, fmt.Errorf("%s: token_url must yield an https:// address, or a path on the ERP's host", o.TokenURL.Place)
	}
	if outgoing.clientSecret == "" || o.ClientAuth == "body" {
		outgoing.fields["client_id"], outgoing.fields["client_secret"] = outgoing.clientID, outgoing.clientSecret
	}
	outgoing.fields["scope"] = strings.Join(o.Scopes, " ")
	errAssertion := o.Assertion.addTo(ctx, r.scope, &outgoing)
	parameters, err := evalObject(ctx, r.scope, o.Parameters)
	maps.Copy(outgoing.fields, parameters)
	return outgoing, errors.Join(errAssertion, err)
}

// newClientConfig serves every grant: the library lets a parameter replace grant_type. The style is set,
// because otherwise it would try a refused secret a second way.
func (t tokenRequest) newClientConfig(clientAuth string) *clientcredentials.Config {
	client := &clientcredentials.Config{TokenURL: t.url, AuthStyle: oauth2.AuthStyleInParams, EndpointParams: url.Values{}}
	if t.clientSecret != "" && clientAuth == "basic" {
		client.ClientID, client.ClientSecret, client.AuthStyle = t.clientID, t.clientSecret, oauth2.AuthStyleInHeader
	}
	for name, value := range t.fields {
		if value != nil && value != "" {
			client.EndpointParams.Set(name, jsonvalue.Text(value))
		}
	}
	return client
}

func describeTokenFailure(err error) string {
	standard := []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}
	rejection, rejected := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case rejected && slices.Contains(standard, rejection.ErrorCode):
		return fmt.Sprintf("the token endpoint answered HTTP %d, %s", rejection.Response.StatusCode, rejection.ErrorCode)
	case rejected:
		return fmt.Sprintf("the token endpoint answered HTTP %d", rejection.Response.StatusCode)
	case errors.As(err, new(*url.Error)):
		return "the token endpoint was not reached: " + describeConnectionError(err)
	default:
		return "the token endpoint's reply holds no token"
	}
}

// getRefreshTime is early enough that no write goes out with a token that is about to expire. Zero is never.
func getRefreshTime(token *oauth2.Token) time.Time {
	if token.Expiry.IsZero() {
		return time.Time{}
	}
	return token.Expiry.Add(-min(time.Until(token.Expiry)/2, time.Minute))
}

// evalStrings evaluates expressions. One that is absent or yields null gives "".
func evalStrings(ctx context.Context, scope map[string]any, expressions ...*expression) ([]string, error) {
	combined := make([]string, len(expressions))
	for i, e := range expressions {
		if e == nil {
			continue
		}
		value, err := e.eval(ctx, scope)
		if err != nil {
			return nil, err
		}
		if value != nil {
			combined[i] = jsonvalue.Text(value)
		}
	}
	return combined, nil
}
