package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// Certificate is self-signed, so it is its own authority. It serves a client, or a server named erp.example.com.
type Certificate struct {
	tls.Certificate
	PEM, KeyPEM string
}

// NewCertificate makes one that expires after life.
func NewCertificate(t testing.TB, ttl time.Duration) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	RequireNoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"erp.example.com"}, NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(ttl)}
	template.Subject.CommonName = rand.Text()
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	RequireNoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	RequireNoError(t, err)
	c := Certificate{
		PEM:    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		KeyPEM: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
	c.Certificate, err = tls.X509KeyPair([]byte(c.PEM), []byte(c.KeyPEM))
	RequireNoError(t, err)
	return c
}

// ServeMutualTLS starts a server that takes only one client, and returns its URL.
func ServeMutualTLS(t testing.TB, handler http.Handler, own, client Certificate) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AddCert(client.Leaf)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}
