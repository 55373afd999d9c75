package adapters

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/countersign-mcp/countersign/internal/config"
)

const expiryWarningPeriod = 30 * 24 * time.Hour

// CheckStatus is how a check came out.
type CheckStatus string

// The grades.
const (
	CheckPassed  CheckStatus = "ok"
	CheckWarning CheckStatus = "warning"
	CheckFailed  CheckStatus = "FAILED"
)

// Finding is the outcome of one check, and what to do about it. It holds no secret.
type Finding struct {
	Status        CheckStatus
	Subject, Text string
}

// CheckAddress asks for the ERP's address without credentials. Any answer shows that the address and TLS work.
func (e *ERP) CheckAddress(ctx context.Context) []Finding {
	ctx, cancel := context.WithTimeout(ctx, e.settings.Timeout)
	defer cancel()
	var findings []Finding
	for _, local := range e.settings.TLS.ClientCertificates {
		findings = append(findings, checkExpiry("the client certificate", local.Leaf))
	}
	response, err := e.client.R().SetContext(ctx).SetDoNotParseResponse(true).SetHeader("User-Agent", "countersign").Get(e.baseURL.String() + "/")
	if err != nil {
		return append(findings, Finding{CheckFailed, "address", describeConnectionError(err)})
	}
	httpResult := response.RawResponse
	defer httpResult.Body.Close()
	address := Finding{CheckPassed, "address", "it answers"}
	if to, err := httpResult.Location(); err == nil && (to.Scheme != e.baseURL.Scheme || to.Host != e.baseURL.Host) {
		address = Finding{CheckWarning, "address", fmt.Sprintf("it redirects to %s://%s, and the proxy follows no redirect; if the API is there, change url", to.Scheme, to.Host)}
	}
	findings = append([]Finding{address}, findings...)
	switch {
	case httpResult.TLS != nil:
		return append(findings, checkExpiry("the ERP's certificate", httpResult.TLS.PeerCertificates[0]))
	case config.IsLoopback(e.baseURL.Hostname()):
		return append(findings, Finding{CheckPassed, "TLS", "none, on loopback"})
	default:
		return append(findings, Finding{CheckWarning, "TLS", "none, so secrets cross the network in the clear; use an https:// url"})
	}
}

func checkExpiry(name string, certificate *x509.Certificate) Finding {
	day := certificate.NotAfter.Format(time.DateOnly)
	switch remaining := time.Until(certificate.NotAfter); {
	case remaining < 0:
		return Finding{CheckFailed, "TLS", fmt.Sprintf("%s expired on %s; renew it", name, day)}
	case remaining < expiryWarningPeriod:
		return Finding{CheckWarning, "TLS", fmt.Sprintf("%s expires on %s; renew it", name, day)}
	default:
		return Finding{CheckPassed, "TLS", fmt.Sprintf("%s is valid until %s", name, day)}
	}
}

// describeConnectionError tells an operator why a request got no reply. It quotes no URL, which may hold a secret.
func describeConnectionError(err error) string {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	hostnameError, isHostnameError := errors.AsType[x509.HostnameError](err)
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "the host's name was not found; check its spelling, and this machine's DNS"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens on that port; check the port, and that the server is running"
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return "that port does not speak TLS; check the port, or use http://"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "its certificate is from an unknown authority; give that authority's certificate as tls.ca_file"
	case isHostnameError:
		return fmt.Sprintf("its certificate is for %q, not for this host; use such a name in url, or as tls.server_name", hostnameError.Certificate.DNSNames)
	case isInvalid && invalid.Reason == x509.Expired:
		return "its certificate has expired or is not valid yet; renew it, or set this machine's clock"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate is not valid for a server; have it issued again"
	case isClientCertificateRejected(err):
		return "it wants a client certificate that it trusts; give one as tls.cert_file and tls.key_file"
	case network != nil && network.Timeout():
		return "it did not answer in time; check the address, the firewall and HTTPS_PROXY"
	default:
		return "the connection broke; check the scheme and the port, and whether it wants a client certificate (tls.cert_file)"
	}
}

// CheckLogin signs in for an organisation and makes one read, since only a request shows whether a key works.
func (e *ERP) CheckLogin(ctx context.Context, org Org) Finding {
	finding := func(status CheckStatus, format string, values ...any) Finding {
		return Finding{status, "login for " + org.ID, strings.ReplaceAll(fmt.Sprintf(format, values...), "\n", ": ")}
	}
	tool, args := e.Adapter.findSimplestReadTool()
	run := e.NewExecution(cmp.Or(tool, &Tool{}), Call{ID: "DOCTOR", Time: time.Now(), Org: org, Args: args, Page: Page{Size: 1}})
	if _, failure := run.getCredentials(ctx); failure != nil {
		return finding(CheckFailed, "%v; check the ERP's secrets and the organisation's vars", failure.Cause)
	}
	auth := &e.Adapter.Auth
	switch {
	case tool == nil && auth.Login == nil && auth.OAuth == nil:
		return finding(CheckWarning, "not checked, since every read needs arguments; make one with `countersign adapter try`")
	case tool == nil:
		return finding(CheckPassed, "signed in")
	}
	_, failure := run.LookUpFacts(ctx)
	if failure == nil {
		_, failure = run.Send(ctx)
	}
	if failure == nil {
		_, failure = run.prepareCredentials(ctx, &step{Effect: Write}) // a write's CSRF token
	}
	if failure != nil {
		return finding(CheckFailed, "%s", e.explainReadFailure(tool.Name, failure))
	}
	return finding(CheckPassed, "%s works", tool.Name)
}

// findSimplestReadTool is a read that needs no arguments, and if possible one whose page can be kept to one record.
func (a *Adapter) findSimplestReadTool() (found *Tool, args map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(a.Tools)) {
		tool := a.Tools[name]
		if tool.Effect != Read || found != nil && (found.Paging != nil || tool.Paging == nil) {
			continue
		}
		if defaults, err := tool.Validate(map[string]any{}); err == nil {
			found, args = tool, defaults
		}
	}
	return found, args
}
