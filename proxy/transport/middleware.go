package transport

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-mcp/countersign/internal/config"
)

// AwaitsReopeningMessage explains why a restored ledger serves no request.
const AwaitsReopeningMessage = "The proxy was restored from a backup, and serves nobody until an administrator runs `countersign reopen`."

// RequireReopened rejects every request to a restored ledger until it is reopened. That includes the console,
// since the ledger may hold an administrator who has since been removed.
func (h *Handler) RequireReopened(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch backupTime, err := h.pipeline.Ledger.AwaitsReopening(); {
		case err != nil:
			h.writeAuthError(w, r, err)
		case backupTime.IsZero():
			next.ServeHTTP(w, r)
		case r.URL.Path == "/mcp":
			writeError(w, http.StatusServiceUnavailable, peekRequestID(r), newInternalError(AwaitsReopeningMessage))
		default:
			http.Error(w, AwaitsReopeningMessage, http.StatusServiceUnavailable)
		}
	})
}

// ValidateHostHeader protects a loopback listener against DNS rebinding.
func (h *Handler) ValidateHostHeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if host := getHostname(r); local != nil && local.IP.IsLoopback() && !config.IsLoopback(host) {
			publicURL, _ := url.Parse(h.pipeline.GetSnapshot().Config.PublicURL) // validated at load
			if !strings.EqualFold(host, publicURL.Hostname()) {
				writeError(w, http.StatusForbidden, nil, newInvalidRequestError("The proxy does not serve the host %.100q. Behind a reverse proxy, set public_url.", host))
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func getHostname(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

func isOwnOrigin(origin string, r *http.Request, publicURL string) bool {
	return strings.EqualFold(origin, publicURL) || config.IsLoopback(getHostname(r)) && origin == "http://"+r.Host
}
