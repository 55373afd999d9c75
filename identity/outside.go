package identity

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
)

var errNotPublic = errors.New("the host has an address that is not public")

type (
	resolver func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dialer   func(ctx context.Context, network, address string) (net.Conn, error)
)

// newPublicOnlyClient dials the very addresses that it has checked, so that a second answer from DNS changes nothing.
// It uses no HTTP proxy, which would resolve the name again.
func newPublicOnlyClient(resolve resolver, dial dialer) *http.Client {
	guarded := func(ctx context.Context, network, hostPort string) (connection net.Conn, err error) {
		host, port, _ := net.SplitHostPort(hostPort)
		addresses, err := resolve(ctx, "ip", host)
		if err != nil {
			return nil, err
		}
		if len(addresses) == 0 || slices.ContainsFunc(addresses, isNotPublic) {
			return nil, errNotPublic
		}
		for _, address := range addresses {
			if connection, err = dial(ctx, network, net.JoinHostPort(address.Unmap().String(), port)); err == nil {
				break
			}
		}
		return connection, err
	}
	return &http.Client{
		Timeout:       5 * time.Second,
		Transport:     &http.Transport{DialContext: guarded, DisableKeepAlives: true, MaxResponseHeaderBytes: 32 << 10},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// specialRanges are the rest of what IANA sets aside, with the IPv6 ranges that wrap an IPv4 address.
var specialRanges = strings.Fields(`0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24
	203.0.113.0/24 240.0.0.0/4 168.63.129.16/32 2001::/23 2001:db8::/32 2002::/16 3fff::/20`)

func isNotPublic(address netip.Addr) bool {
	address = address.Unmap()
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	return !address.IsGlobalUnicast() || address.IsPrivate() || address.Is6() && !within("2000::/3") || slices.ContainsFunc(specialRanges, within)
}
