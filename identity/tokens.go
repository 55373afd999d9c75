package identity

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/ledger"
)

const (
	accessPrefix  = "csa_"
	refreshPrefix = "csr_"
)

func newInvalidGrantError(reasonText string) error {
	return oidc.ErrInvalidGrant().WithDescription("%s", reasonText)
}

// orServerError keeps a failure's own words from the client, and lets it keep its tokens.
func (s *Service) orServerError(err error) error {
	if err == nil {
		return nil
	}
	status := http.StatusServiceUnavailable
	if _, throttled := errors.AsType[*Throttled](err); throttled {
		status = http.StatusTooManyRequests
	} else {
		s.log.Error("a token request failed", zap.Error(err))
	}
	return op.NewStatusError(oidc.ErrServerError().WithDescription("try again later"), status)
}

// CodeExchange trades a code for a connection's first tokens.
func (o *oauthServer) CodeExchange(_ context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	s, provided := o.service, r.Data
	code, err := s.ledger.GetToken(ledger.Code, hashToken(provided.Code))
	var codeData authorizationCodeData
	if err == nil {
		err = json.Unmarshal([]byte(code.Data), &codeData)
	}
	if err != nil {
		return nil, s.grantError(err)
	}
	challenge := &oidc.CodeChallenge{Challenge: codeData.Challenge, Method: oidc.CodeChallengeMethodS256}
	switch {
	case codeData.Connection.ClientID != r.Client.GetID():
		return nil, newInvalidGrantError("the code is another client's")
	case codeData.Redirect != provided.RedirectURI:
		return nil, newInvalidGrantError("redirect_uri is not that of the authorization request")
	case len(provided.CodeVerifier) < 43 || !oidc.VerifyCodeChallenge(challenge, provided.CodeVerifier):
		return nil, newInvalidGrantError("code_verifier does not match the challenge")
	}
	if err := s.checkResource(provided.Resource); err != nil {
		return nil, err
	}
	response, tokens := s.issueTokens(codeData.Connection, codeData.Connection.Scopes)
	return response, s.grantError(s.ledger.Redeem(code.Hash, codeData.Connection, tokens...))
}

// RefreshToken rotates a connection's tokens.
func (o *oauthServer) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	s, provided := o.service, r.Data
	authContext, err := s.ledger.GetAuthContext(s.getRefreshConnection(provided.RefreshToken))
	if _, err = s.resolveCaller(ctx, s.config(), authContext, err); err != nil {
		return nil, s.grantError(err)
	}
	connection := authContext.Connection
	if connection.ClientID != r.Client.GetID() {
		return nil, newInvalidGrantError("the token is another client's")
	}
	if err := s.checkResource(provided.Resource); err != nil {
		return nil, err
	}
	// Clients repeat the scopes that they first asked for, so one that consent left out is dropped, not refused.
	scopes := connection.Scopes
	if requestedValue := filterKnownScopes(provided.Scopes); requestedValue != nil {
		scopes = slices.DeleteFunc(requestedValue, func(scope string) bool { return !slices.Contains(connection.Scopes, scope) })
		if len(scopes) == 0 {
			return nil, oidc.ErrInvalidScope().WithDescription("the person did not grant this scope")
		}
	}
	if err := s.throttle(newBucket("refresh", connection.ID, 60, time.Second)); err != nil {
		return nil, s.orServerError(err)
	}
	response, tokens := s.issueTokens(connection, scopes)
	return response, s.grantError(s.ledger.Rotate(connection.ID, hashToken(provided.RefreshToken), s.config().OAuth.RefreshGrace, tokens...))
}

func (s *Service) grantError(err error) error {
	switch {
	case errors.Is(err, ledger.ErrReused):
		return newInvalidGrantError("this was used before, so its connection has been revoked")
	case errors.Is(err, ledger.ErrNotFound) || errors.Is(err, ErrUnauthenticated):
		return newInvalidGrantError("this is unknown, expired or revoked")
	default:
		return s.orServerError(err)
	}
}

// issueTokens seals the connection's id into the refresh token, so that its reuse shows long after the ledger has dropped it.
func (s *Service) issueTokens(connection ledger.Connection, scopes []string) (*op.Response, []ledger.Token) {
	ttl := min(s.config().OAuth.AccessTokenTTL, time.Until(connection.Expires))
	access, accessToken := newToken(s.ledger.Now(), accessPrefix, ledger.AccessToken, ttl, strings.Join(scopes, " "))
	refresh := refreshPrefix + s.box.Seal("refresh", [2]string{connection.ID, newSecret("")})
	refreshToken := ledger.Token{Hash: hashToken(refresh), Kind: ledger.RefreshToken, Issued: s.ledger.Now(), Expires: connection.Expires}
	return op.NewResponse(&oidc.AccessTokenResponse{
		AccessToken: access, RefreshToken: refresh, TokenType: oidc.BearerToken, ExpiresIn: uint64(max(ttl/time.Second, 1)), Scope: scopes,
	}), []ledger.Token{accessToken, refreshToken}
}

// getRefreshConnection is empty for a token that this proxy never issued.
func (s *Service) getRefreshConnection(token string) string {
	var sealed [2]string
	if rest, ok := strings.CutPrefix(token, refreshPrefix); !ok || !s.box.Open("refresh", rest, &sealed) {
		return ""
	}
	return sealed[0]
}

// Revocation is RFC 7009. Either kind of token ends its whole connection, and an unknown one is no error.
func (o *oauthServer) Revocation(_ context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	s := o.service
	id := s.getRefreshConnection(r.Data.Token)
	access, err := s.ledger.GetToken(ledger.AccessToken, hashToken(r.Data.Token))
	if err == nil {
		id = access.Owner
	} else if !errors.Is(err, ledger.ErrNotFound) {
		return nil, s.orServerError(err)
	}
	connection, err := s.ledger.GetConnection(id)
	if err == nil && connection.ClientID != r.Client.GetID() {
		return nil, newInvalidGrantError("the token is another client's")
	}
	if err == nil {
		_, err = s.ledger.RevokeConnection(connection.ClientID, connection.Person, id)
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = nil
	}
	return op.NewResponse(struct{}{}), s.orServerError(err)
}
