package identity

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/config"
)

// GetOrigin names where a request comes from, for throttling. One IPv6 network counts as one address.
func GetOrigin(r *http.Request) string {
	address := parseHop(r.RemoteAddr)
	if network, err := address.Prefix(64); err == nil {
		return network.String()
	}
	return address.String()
}

// BehindProxies gives a request the address that the trusted reverse proxies say it came from.
// Without that, all people would share the limits of one address, and one stranger could use them up.
func (s *Service) BehindProxies(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if trusted := s.config().TrustedProxies; trusted != nil {
			r = r.WithContext(r.Context())
			r.RemoteAddr = netip.AddrPortFrom(getClientAddress(r, trusted), 0).String()
		}
		next.ServeHTTP(w, r)
	})
}

// getClientAddress reads from the right, since each proxy appends, and whatever stands before that is the client's own word.
func getClientAddress(r *http.Request, trusted []config.Network) netip.Addr {
	from := parseHop(r.RemoteAddr)
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		before := parseHop(hop)
		if !before.IsValid() || !slices.ContainsFunc(trusted, func(network config.Network) bool { return network.Contains(from) }) {
			break
		}
		from = before
	}
	return from
}

// parseHop takes an address with or without a port.
func parseHop(text string) netip.Addr {
	text = strings.TrimSpace(text)
	address, _ := netip.ParseAddr(text)
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}
