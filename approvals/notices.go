package approvals

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/wneessen/go-mail"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/webhook"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

// notification is all that leaves the proxy about a request. It has no field for business data.
type notification struct {
	CallID  string    `json:"call_id"`
	Org     string    `json:"org"`
	URL     string    `json:"url"`
	Version int64     `json:"version"`
	Expires time.Time `json:"expires_at"`

	OwnerlessKey bool `json:"ownerless_key,omitempty"` // the request needs one more approver
}

// Notify tells each destination that has not yet heard of a request's present version.
// A crash between telling and noting it tells that destination twice.
func Notify(ctx context.Context, store *ledger.Ledger, files *snapshot.Snapshot, a ledger.Approval, baseURL string) error {
	deliveries, err := listDeliveries(ctx, store, files, a, notification{CallID: a.ID, Org: a.Org, URL: baseURL + Path(a.ID), Version: a.Version, Expires: a.Expires.UTC()})
	if err != nil {
		return err
	}
	var failures []error
	for destination, deliver := range deliveries {
		if slices.Contains(a.Notified, destination) {
			continue
		}
		if err = deliver(); err == nil {
			err = store.MarkNotified(a, destination)
		}
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return store.MarkNotified(a, ledger.AllDestinations)
}

func listDeliveries(ctx context.Context, store *ledger.Ledger, files *snapshot.Snapshot, a ledger.Approval, n notification) (map[string]func() error, error) {
	request, err := Decode(a)
	// Whoever confirms their own call has the link from their agent.
	if err != nil || request.Requester == a.Caller && !slices.ContainsFunc(request.ListRequirements(), func(requirement Requirement) bool { return requirement.By != Self }) {
		return nil, err
	}
	n.OwnerlessKey = request.UsesOwnerlessKey()
	deliveries, settings := map[string]func() error{}, files.Config.Approvals
	for _, hook := range settings.Webhooks {
		if len(hook.Orgs) == 0 || slices.Contains(hook.Orgs, a.Org) {
			deliveries[hex.EncodeToString(ledger.Fingerprint(hook.URL, hook.Format))] = func() error { return n.post(ctx, hook) }
		}
	}
	if settings.Email == nil {
		return deliveries, nil
	}
	people, err := store.ListMembers(a.Org, config.SortedKeys(files.Config.Orgs[a.Org].Groups), "", 0, math.MaxInt32)
	for i := 0; i < len(people) && err == nil; i++ {
		var signer Signer
		signer, err = LoadSigner(store, files, people[i], a, request)
		if signer.Email != "" && signer.ID != a.Caller && request.Concerns(signer) {
			deliveries[signer.ID] = func() error { return n.mail(ctx, settings.Email, signer.Email) }
		}
	}
	return deliveries, err
}

func (n notification) id() string { return fmt.Sprintf("%s_%d", n.CallID, n.Version) }

func (n notification) headline() string {
	if n.Version > 1 {
		return "A request has changed, and waits for approval again"
	}
	return "A request waits for approval"
}

// describeOwnerlessKey returns a further line for the notice's text, or nothing if the request uses no key without an owner.
func (n notification) describeOwnerlessKey() string {
	if !n.OwnerlessKey {
		return ""
	}
	return "\n" + OwnerlessReason
}

func (n notification) post(ctx context.Context, hook *config.Webhook) error {
	now := time.Now()
	var payload any = map[string]any{"type": "approval.requested", "timestamp": now.UTC(), "data": n}
	if hook.Format == "slack" {
		payload = map[string]any{"text": n.headline() + ": " + n.URL + n.describeOwnerlessKey(), "unfurl_links": false}
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	header := http.Header{}
	if signer, unsigned := standardwebhooks.NewWebhookRaw(hook.Key()); unsigned == nil {
		signature, err := signer.Sign(n.id(), now, body)
		if err != nil {
			return err
		}
		header.Set(standardwebhooks.HeaderWebhookID, n.id())
		header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	if err := webhook.Post(ctx, hook.URL, header, body); err != nil {
		return fmt.Errorf("the webhook at %s: %w", hook.Place, err)
	}
	return nil
}

func (n notification) mail(ctx context.Context, server *config.Email, to string) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.Subject("Countersign: " + n.headline())
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, fmt.Sprintf("%s. Sign in to see it:\n\n%s\n\nIt expires on %s.%s\n", n.headline(), n.URL,
		n.Expires.Format("2 Jan 2006, 15:04 UTC"), n.describeOwnerlessKey()))
	options := []mail.Option{mail.WithPort(server.Port), mail.WithTimeout(10 * time.Second), map[string]mail.Option{
		"starttls": mail.WithTLSPolicy(mail.TLSMandatory), "implicit": mail.WithSSL(), "none": mail.WithTLSPolicy(mail.NoTLS),
	}[server.TLS]}
	if server.Username != "" {
		options = append(options, mail.WithSMTPAuth(mail.SMTPAuthAutoDiscover), mail.WithUsername(server.Username), mail.WithPassword(server.Password))
	}
	client, err := mail.NewClient(server.Host, options...)
	if err = errors.Join(err, message.From(server.From), message.To(to)); err != nil {
		return err
	}
	return client.DialAndSendWithContext(ctx, message)
}
