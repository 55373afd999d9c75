package adapters_test

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestMutualTLSAndDoctorFindings(t *testing.T) {
	const year = 365 * 24 * time.Hour
	server, client, other := testenv.NewCertificate(t, year), testenv.NewCertificate(t, time.Hour), testenv.NewCertificate(t, year)
	f := startFixture(t, buildToolYAML("write", postStep))
	address := testenv.ServeMutualTLS(t, f, server, client)
	connect := func(rootCA, local testenv.Certificate, name string) {
		f.reload(func(s *adapters.Settings) {
			s.URL, s.TLS = address+"/api", adapters.TLS{RootCAs: []*x509.Certificate{rootCA.Leaf}, ClientCertificates: []tls.Certificate{local.Certificate}, ServerName: name}
		})
	}
	connect(server, client, "erp.example.com")
	f.AssertSucceeds("run", `{}`)
	f.AssertContains(f.ERP.CheckAddress(t.Context()), "the ERP's certificate is valid until", `"warning","Subject":"TLS","Text":"the client certificate expires on`)
	f.assertRequests("POST /a 1", "GET /")

	connect(other, client, "erp.example.com")
	f.AssertFails("run", `{}`, adapters.Unavailable, "not trusted")
	f.AssertContains(f.ERP.CheckAddress(t.Context()), "tls.ca_file")
	connect(server, client, "")
	f.AssertFails("run", `{}`, adapters.Unavailable, "not trusted")
	f.AssertContains(f.ERP.CheckAddress(t.Context()), "erp.example.com", "tls.server_name")
	connect(server, other, "erp.example.com")
	f.AssertFails("run", `{}`, adapters.Unavailable, "did not accept the proxy's certificate")
	f.AssertContains(f.ERP.CheckAddress(t.Context()), "tls.cert_file")
	f.assertRequests()
}
