package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/oauth2"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/ratelimit"
)

const (
	connectionsEach = 50 // under what one person may consent to in a burst
	redirect        = "http://localhost/callback"
)

// issuer is the product's own OAuth server, called in this process, so that the ledger holds what real sign-ins leave.
type issuer struct {
	store   *ledger.Ledger
	service *identity.Service
	routes  *http.ServeMux
	client  string
}

// storeConnections returns the access token of each.
func storeConnections(ctx context.Context, path string, count int) (tokens []string, err error) {
	settings, err := config.LoadForLinks(path)
	if err != nil {
		return nil, err
	}
	settings.OAuth.AccessTokenTTL = time.Hour
	o := &issuer{routes: http.NewServeMux()}
	if o.store, err = ledger.Open(ctx, settings.DataDir, settings.Database); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, o.store.Close()) }()
	if o.service, err = identity.New(o.store, &ratelimit.Limiter{}, func() *config.Config { return settings }, zap.NewNop()); err != nil {
		return nil, err
	}
	o.service.RegisterRoutes(o.routes)
	if o.client, err = o.post("/oauth/register", `{"redirect_uris":["`+redirect+`"]}`, "client_id"); err != nil {
		return nil, err
	}
	tokens = make([]string, count)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(200) // they share commits
	for i, own := range slices.Collect(slices.Chunk(tokens, connectionsEach)) {
		group.Go(func() error { return o.connectPerson(ctx, fmt.Sprintf("clerk%d@example.com", i), own) })
	}
	return tokens, group.Wait()
}

func (o *issuer) connectPerson(ctx context.Context, email string, tokens []string) error {
	person, _, err := identity.Invite(o.store, "bench", email, "")
	if err == nil {
		err = o.store.SetMembership("bench", person.ID, "acme", ledger.MembershipChange{Roles: &[]string{"clerk"}})
	}
	for i := 0; i < len(tokens) && err == nil; i++ {
		if err = ctx.Err(); err == nil {
			tokens[i], err = o.connect(person)
		}
	}
	return err
}

func (o *issuer) connect(person ledger.Person) (string, error) {
	verifier := oauth2.GenerateVerifier()
	consent := identity.Consent{
		ClientID: o.client, ClientName: "mcpload", Redirect: redirect, Challenge: oauth2.S256ChallengeFromVerifier(verifier), Scopes: identity.Scopes,
	}
	address, err := o.service.Grant(consent, person, "acme", identity.Scopes)
	if err != nil {
		return "", err
	}
	back, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	return o.post("/oauth/token", url.Values{
		"grant_type": {"authorization_code"}, "code": back.Query()["code"], "client_id": {o.client}, "redirect_uri": {redirect}, "code_verifier": {verifier},
	}.Encode(), "access_token")
}

// post returns one field of the answer.
func (o *issuer) post(path, body, field string) (string, error) {
	request := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}, Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}}
	request.Body = io.NopCloser(strings.NewReader(body))
	response := httptest.NewRecorder()
	o.routes.ServeHTTP(response, request)
	var answer map[string]any
	_ = json.Unmarshal(response.Body.Bytes(), &answer) // the field is then missing
	value, found := answer[field].(string)
	if !found {
		return "", fmt.Errorf("%s answered %d: %s", path, response.Code, response.Body)
	}
	return value, nil
}
