package identity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	authorizePath        = "/oauth/authorize"
	tokenPath            = "/oauth/token"
	revokePath           = "/oauth/revoke"
	registerPath         = "/oauth/register"
	maxFormBytes         = 32 << 10
)

// Scopes has one scope for each effect of a tool.
var Scopes = []string{"erp.read", "erp.write", "erp.send"}

var grantTypes = []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}

// filterKnownScopes keeps those that mean something here, in their usual order.
func filterKnownScopes(requestedValue []string) (existing []string) {
	for _, scope := range Scopes {
		if slices.Contains(requestedValue, scope) {
			existing = append(existing, scope)
		}
	}
	return existing
}

// Challenge is the WWW-Authenticate header that leads a client to sign in for these scopes. problem may be empty.
func (s *Service) Challenge(problem string, scopes []string) string {
	parts := []string{`realm="countersign"`}
	if problem != "" {
		parts = append(parts, fmt.Sprintf("error=%q", problem))
	}
	if s.listAuthorizationServers() != nil {
		parts = append(parts, fmt.Sprintf("resource_metadata=%q, scope=%q", s.BaseURL()+resourceMetadataPath+"/mcp", strings.Join(filterKnownScopes(scopes), " ")))
	}
	return "Bearer " + strings.Join(parts, ", ")
}

func (s *Service) listAuthorizationServers() (issuers []string) {
	c, base := s.config(), s.BaseURL()
	if base != "" && c.OAuth.Enabled {
		issuers = append(issuers, base)
	}
	if p := c.SignIn.Provider; p != nil && p.AccessTokens != nil {
		issuers = append(issuers, p.Issuer)
	}
	return issuers
}

// RegisterRoutes adds the metadata and the authorization server's endpoints. The pages are the console's.
func (s *Service) RegisterRoutes(mux *http.ServeMux) {
	protocol := op.RegisterServer(&oauthServer{service: s}, op.Endpoints{
		Authorization: op.NewEndpoint(authorizePath), Token: op.NewEndpoint(tokenPath), Revocation: op.NewEndpoint(revokePath),
	}, op.WithServerCORSOptions(nil)).ServeHTTP
	isOn := func() bool { return s.config().OAuth.Enabled && s.BaseURL() != "" }
	hasIssuer := func() bool { return s.listAuthorizationServers() != nil }
	s.route(mux, http.MethodGet, resourceMetadataPath, hasIssuer, s.describeResource)
	s.route(mux, http.MethodGet, resourceMetadataPath+"/mcp", hasIssuer, s.describeResource)
	s.route(mux, http.MethodGet, "/.well-known/oauth-authorization-server", isOn, s.describeServer)
	s.route(mux, http.MethodGet, authorizePath, isOn, protocol)
	s.route(mux, http.MethodPost, tokenPath, isOn, protocol)
	s.route(mux, http.MethodPost, revokePath, isOn, protocol)
	s.route(mux, http.MethodPost, registerPath, isOn, s.register)
}

// route lets any page call an endpoint: clients run in browsers too, and none of these reads a cookie.
func (s *Service) route(mux *http.ServeMux, method, path string, isOn func() bool, serve http.HandlerFunc) {
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Access-Control-Allow-Origin", "*")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		switch {
		case !isOn():
			http.Error(w, "OAuth is off here, or public_url is not set.", http.StatusNotFound)
		case r.Method == http.MethodOptions:
			w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, MCP-Protocol-Version")
			w.WriteHeader(http.StatusNoContent)
		case r.Method != method:
			w.Header().Set("Allow", method)
			http.Error(w, "Use "+method+".", http.StatusMethodNotAllowed)
		default:
			serve(w, r.WithContext(op.ContextWithIssuer(r.Context(), s.BaseURL())))
		}
	})
}

// describeResource is RFC 9728.
func (s *Service) describeResource(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{
		"resource": s.Resource(), "resource_name": "Countersign", "authorization_servers": s.listAuthorizationServers(),
		"scopes_supported": Scopes, "bearer_methods_supported": []string{"header"},
	})
}

// describeServer is RFC 8414.
func (s *Service) describeServer(w http.ResponseWriter, _ *http.Request) {
	base, settings := s.BaseURL(), s.config().OAuth
	methods := append(slices.Clone(registeredMethods), oidc.AuthMethodPrivateKeyJWT)
	metadata := map[string]any{
		"issuer": base, "authorization_endpoint": base + authorizePath, "token_endpoint": base + tokenPath, "revocation_endpoint": base + revokePath,
		"scopes_supported": Scopes, "grant_types_supported": grantTypes,
		"response_types_supported": []string{"code"}, "response_modes_supported": []string{"query"},
		"code_challenge_methods_supported":      []string{"S256"},
		"token_endpoint_auth_methods_supported": methods, "token_endpoint_auth_signing_alg_values_supported": signatureAlgorithms,
		"revocation_endpoint_auth_methods_supported": methods, "revocation_endpoint_auth_signing_alg_values_supported": signatureAlgorithms,
		"authorization_response_iss_parameter_supported": true,
		"client_id_metadata_document_supported":          settings.MetadataDocuments,
	}
	if settings.Registration {
		metadata["registration_endpoint"] = base + registerPath
	}
	writeJSON(w, http.StatusOK, metadata)
}
