package snapshot

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

func loadTLS(settings config.ERP, diagnostics *source.Diagnostics) adapters.TLS {
	files, node := settings.TLS, settings.Place.WithDiagnostics(diagnostics).Key("tls")
	loaded := adapters.TLS{ServerName: files.ServerName}
	if node.IsNonEmpty() && !strings.HasPrefix(strings.ToLower(settings.URL), "https:") {
		node.Errorf("tls has no effect on this url; start it with https://")
	}
	if files.CAFile != "" {
		loaded.RootCAs = loadRootCAs(node.Key("ca_file"), files.CAFile)
	}
	if files.CertFile == "" {
		if files.KeyFile != "" {
			node.RequireKey("cert_file", "the certificate that belongs to key_file")
		}
		return loaded
	}
	if clientCertificate := loadKeyPair(node, files.CertFile, files.KeyFile); clientCertificate != nil {
		loaded.ClientCertificates = []tls.Certificate{*clientCertificate}
	}
	return loaded
}

// loadKeyPair is nil after a fault.
func loadKeyPair(node source.Node, certFile, keyFile string) *tls.Certificate {
	certificate := config.ReadSecret(node.Key("cert_file"), certFile)
	key := config.ReadSecret(node.Key("cert_file"), cmp.Or(keyFile, certFile))
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err == nil {
		return &pair
	}
	if certificate != "" && key != "" {
		node.Key("cert_file").Errorf("%v; cert_file and key_file take a certificate and its key in PEM, without a passphrase", err)
	}
	return nil
}

func loadRootCAs(node source.Node, path string) (rootCAs []*x509.Certificate) {
	pemData := config.ReadSecret(node, path)
	for block, rest := pem.Decode([]byte(pemData)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			rootCAs = append(rootCAs, certificate)
		}
	}
	if rootCAs == nil && pemData != "" {
		node.Errorf("%s holds no certificate in PEM; convert a binary one with: openssl x509 -inform der", path)
	}
	return rootCAs
}
