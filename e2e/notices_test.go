package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const noticeSecret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE="

// mailSession takes mail only after a login, which its server offers only over TLS.
type mailSession struct {
	inbox    *lockedBuffer
	loggedIn bool
}

func (*mailSession) AuthMechanisms() []string { return []string{sasl.Plain} }
func (*mailSession) Reset()                   {}
func (*mailSession) Logout() error            { return nil }

func (m *mailSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		m.loggedIn = user == "proxy" && password == "mail secret"
		return nil
	}), nil
}

func (m *mailSession) Mail(string, *smtp.MailOptions) error {
	if !m.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (m *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	if strings.HasPrefix(to, "gone@") {
		return errors.New("no such mailbox")
	}
	_, err := fmt.Fprintln(m.inbox, "RCPT", to)
	return err
}

func (m *mailSession) Data(message io.Reader) error {
	_, err := io.Copy(m.inbox, quotedprintable.NewReader(message))
	return err
}

func startMailServer(t *testing.T) (port int, certificate string, inbox *lockedBuffer) {
	t.Helper()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	inbox = &lockedBuffer{}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{inbox: inbox}, nil }))
	server.TLSConfig = &tls.Config{Certificates: issuer.TLS.Certificates}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.RequireNoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().(*net.TCPAddr).Port, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})), inbox
}

func TestApproversAreNotifiedOnceAndAfterARestart(t *testing.T) {
	var away atomic.Bool
	away.Store(true)
	hooks := newFaultInjectingProxy(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/signed" && away.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	port, certificate, inbox := startMailServer(t)
	o := newApprovalFixture(t, setup{policy: largeInvoices, files: map[string]string{"mail.pem": certificate}, config: fmt.Sprintf(`approvals:
  webhooks:
    - {url: "%[1]s/signed", secret: %[2]s}
    - {url: "%[1]s/slack", format: slack, orgs: [acme]}
    - {url: "%[1]s/abroad", format: slack, orgs: [globex]}
  email: {host: 127.0.0.1, port: %[3]d, from: "Countersign <approvals@example.com>", username: proxy, password: mail secret}`, hooks.url, noticeSecret, port)})
	o.env = []string{"SSL_CERT_FILE=" + filepath.Join(o.dir, "mail.pem")}
	for email, place := range map[string][2]string{"owner": {"acme", "approver"}, "gone": {"acme", "approver"}, "clerk": {"acme", "clerk"}, "abroad": {"globex", "approver"}} {
		o.createInvitation(email+"@example.com", "--org", place[0], "--role", place[1])
	}
	requester := o.newAgent("acme", "clerk", "owned", "--owner", "owner@example.com")
	link := requester.call("recordPayment", largePayment).getApprovalURL()
	waitUntil(t, "the first attempt has ended", func() bool { return strings.Contains(o.log.String(), "not delivered") })
	assertEqual(t, "mail to a server that is not trusted", inbox.String(), "")

	o.kill()
	away.Store(false)
	failed := len(hooks.listRequests("POST /signed"))
	o.start()
	waitUntil(t, "the notices are tried twice more", func() bool { return strings.Count(o.log.String(), "no such mailbox") >= 2 })
	signed, slack := hooks.listRequests("POST /signed")[failed:], hooks.listRequests("POST /slack")
	assertEqual(t, "notices", fmt.Sprint(len(signed), len(slack), len(hooks.listRequests("POST /abroad")), strings.Count(inbox.String(), "RCPT")), "1 1 0 1")
	receiver, err := standardwebhooks.NewWebhook(noticeSecret)
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, receiver.Verify([]byte(signed[0].body), signed[0].header))
	assertContains(t, slack[0].body, `{"text":"A request waits`)
	assertContains(t, inbox.String(), "RCPT approver@example.com")
	for _, notice := range []string{signed[0].body, slack[0].body, inbox.String()} {
		assertContains(t, notice, link)
		assertNotContains(t, notice, "900.00", "5,000", "ayment", "owned")
	}

	o.postToERP("/payments", `{"invoice":5,"amount":"100"}`)
	o.approver.submitDecision(link, "approve")
	waitUntil(t, "the change is told", func() bool { return strings.Contains(inbox.String(), "has changed") })
}

func TestFaultyNoticeSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	config := setup{config: `approvals:
  webhooks: [{url: hooks.example.com, secret: hunter2}, {url: "https://example.com", format: slak, orgs: [acne]}, null]
  email: {host: "mail.example.com:25", tls: none, password: hunter2}`}.configText("http://127.0.0.1:1")
	_, problems, _ := newTestServer(t, map[string]string{"countersign.yaml": config, policyFile: buildPolicy("")}).runCommand("check")
	assertContains(t, problems, "https://", "openssl rand", `"slack"`, `"acme"`, "under port", "sender's address", "in the clear")
	assertNotContains(t, problems, "hunter2")
}
