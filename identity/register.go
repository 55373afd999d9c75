package identity

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"go.uber.org/zap"
)

const maxRegistrationBytes = 4 << 10 // of what is kept

var registeredMethods = []oidc.AuthMethod{oidc.AuthMethodNone, oidc.AuthMethodBasic, oidc.AuthMethodPost}

// register is RFC 7591. It keeps only the fields that it uses.
func (s *Service) register(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, description string) {
		writeJSON(w, status, map[string]string{"error": code, "error_description": description})
	}
	if !s.config().OAuth.Registration {
		refuse(http.StatusNotFound, "invalid_request", "clients cannot register themselves here; ask the administrator for a client id")
		return
	}
	if throttled, ok := errors.AsType[*Throttled](s.throttle(newBucket("register", GetOrigin(r), 60, time.Second), newBucket("register", "", 300, 200*time.Millisecond))); ok {
		w.Header().Set("Retry-After", strconv.Itoa(int(throttled.Wait.Seconds())+1))
		refuse(http.StatusTooManyRequests, "temporarily_unavailable", throttled.Error())
		return
	}
	var requestedValue oauthClient
	if err := json.UnmarshalRead(r.Body, &requestedValue); err != nil {
		refuse(http.StatusBadRequest, "invalid_client_metadata", "send one JSON object of up to 32 KiB, with redirect_uris as a list")
		return
	}
	client := oauthClient{ID: newID(registeredPrefix), Name: requestedValue.Name, Redirects: requestedValue.Redirects, Method: requestedValue.Method}
	if err := client.check(); err != nil {
		refuse(http.StatusBadRequest, "invalid_redirect_uri", err.Error())
		return
	}
	// The server may answer with another method than was asked. A client that names none may send no secret.
	if !slices.Contains(registeredMethods, requestedValue.Method) {
		client.Method = oidc.AuthMethodNone
	}
	answer := map[string]any{
		"client_id": client.ID, "client_id_issued_at": time.Now().Unix(), "client_name": client.Name, "redirect_uris": client.Redirects,
		"token_endpoint_auth_method": client.Method, "grant_types": grantTypes, "response_types": client.ResponseTypes(),
	}
	if client.Method != oidc.AuthMethodNone {
		secret := newSecret("")
		client.SecretHash, answer["client_secret"], answer["client_secret_expires_at"] = hashToken(secret), secret, 0
	}
	metadata, err := json.Marshal(client)
	if err != nil || len(metadata) > maxRegistrationBytes {
		refuse(http.StatusBadRequest, "invalid_redirect_uri", "the redirect URIs are too long")
		return
	}
	if err := s.ledger.RegisterClient(client.ID, metadata); err != nil {
		s.log.Error("the ledger failed", zap.Error(err))
		refuse(http.StatusServiceUnavailable, "temporarily_unavailable", "the proxy cannot keep its records just now")
		return
	}
	writeJSON(w, http.StatusCreated, answer)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value, json.Deterministic(true)) // the client may be gone
}
