package adapters

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"
)

// Servers close an idle connection after 2 to 5 seconds or more. A write that meets that close
// has an unknown fate, so the proxy closes first.
const idleConnTimeout = 1500 * time.Millisecond

// TLS is what an ERP needs beyond a certificate that the system trusts.
type TLS struct {
	RootCAs            []*x509.Certificate // in place of the system's
	ClientCertificates []tls.Certificate   // the proxy's own, for mutual TLS
	ServerName         string
}

func (t TLS) newERPConfig() *tls.Config {
	config := &tls.Config{Certificates: t.ClientCertificates, ServerName: t.ServerName}
	if t.RootCAs != nil {
		config.RootCAs = t.addRootCAs(x509.NewCertPool())
	}
	return config
}

// newTokenEndpointConfig trusts the system's authorities too, since a private ERP may have a public token endpoint.
func (t TLS) newTokenEndpointConfig() *tls.Config {
	config := &tls.Config{Certificates: t.ClientCertificates}
	if system, err := x509.SystemCertPool(); err == nil {
		config.RootCAs = t.addRootCAs(system)
	}
	return config
}

func (t TLS) addRootCAs(pool *x509.CertPool) *x509.CertPool {
	for _, rootCA := range t.RootCAs {
		pool.AddCert(rootCA)
	}
	return pool
}

// isClientCertificateRejected reports the alert with which a server ends a handshake, having read no request.
// Under TLS 1.3 it arrives once the client thinks itself connected.
func isClientCertificateRejected(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}

func (s Settings) newClient(tlsConfig *tls.Config) *http.Client {
	client := &http.Client{
		Transport:     s.Playback,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if s.Playback == nil {
		client.Transport = newTransport(s.MaxConcurrent, tlsConfig)
	}
	return client
}

// noRetryTransport keeps net/http from sending a write again, which it does on a reused connection
// for a GET, or for any request with an Idempotency-Key, whose body it can rebuild.
type noRetryTransport struct{ pooled, unpooled *http.Transport }

type writeKey struct{}

func newTransport(connections int, tlsConfig *tls.Config) noRetryTransport {
	pooled := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     tlsConfig,
		MaxIdleConnsPerHost: connections,
		IdleConnTimeout:     idleConnTimeout,
		Protocols:           &http.Protocols{},
	}
	pooled.Protocols.SetHTTP1(true) // the HTTP/2 client has resends of its own
	newCredentials := pooled.Clone()
	newCredentials.DisableKeepAlives = true
	return noRetryTransport{pooled, newCredentials}
}

func (t noRetryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Context().Value(writeKey{}) == nil {
		return t.pooled.RoundTrip(request)
	}
	if request.ContentLength == 0 {
		return t.unpooled.RoundTrip(request)
	}
	once := *request
	once.GetBody = nil
	return t.pooled.RoundTrip(&once)
}
