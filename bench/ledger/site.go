package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
)

// crowd is how many people, keys, further budgets and partial writes the site has, so that every list fills its page.
const crowd = 500

// fillSite makes the starter's site with that many calls, unless an earlier run has.
func fillSite(ctx context.Context, dir string, calls int) error {
	filled := filepath.Join(dir, fmt.Sprint("filled-", calls))
	if _, err := os.Stat(filled); err == nil {
		return nil
	}
	paths, err := starter.Write(dir)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(paths[0])
	if err == nil {
		err = os.WriteFile(paths[0], []byte(strings.Replace(string(text), starter.Listen, "127.0.0.1:0", 1)), 0o600)
	}
	if err != nil {
		return err
	}
	b, err := openLedgerFixture(ctx, filepath.Join(dir, "data"))
	if err != nil {
		return err
	}
	defer b.Close()
	// The crowd comes first, so that its records lie deepest and the one large budget is on the first page.
	large := b.spend
	for i := range min(crowd, calls) {
		b.state, b.spend.Name = ledger.Partial, fmt.Sprint("payments:", i)
		_, errKey := identity.CreateKey(b.Ledger, "bench", ledger.Key{Org: starter.Org, Name: fmt.Sprint("key ", i), Roles: []string{"clerk"}})
		_, errPerson := b.invite(fmt.Sprintf("clerk%d@example.com", i), "clerk")
		if err := errors.Join(errKey, errPerson, b.pay()); err != nil {
			return err
		}
	}
	b.state, b.spend = ledger.Done, large
	if err := b.fill(ctx, calls); err != nil {
		return err
	}
	return os.WriteFile(filled, nil, 0o600)
}

// createApprovals leaves a crowd of requests waiting for the administrator, and as many ended. Each run needs its own, since they expire.
func (b *ledgerFixture) createApprovals() error {
	request := approvals.Request{ApprovalPayload: approvals.ApprovalPayload{
		Args: map[string]any{"id": "7"}, Facts: map[string]any{"state": "draft", "customer": "7", "currency": "EUR", "total": json.Number("12100.00")},
		Needs: []approvals.Requirement{{Reason: "The invoice is above 5,000.", By: "invoice.review"}}, Credits: "0",
	}, Connection: benchKey}
	for i := range 2 * crowd {
		a, err := b.RequestApproval(ledger.Approval{
			ID: ulid.Make().String(), Org: starter.Org, Caller: benchKey, CallerName: "bench", Tool: "approveInvoice",
			Digest: ledger.Fingerprint(fmt.Sprint(i)), Basis: request.PayloadHash(), Request: request.Encode(), Expires: time.Now().Add(time.Hour),
		}, 2*crowd)
		if err == nil && i < crowd {
			err = b.CloseApproval(a, ledger.Withdrawn, benchKey, "", "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *ledgerFixture) invite(email, role string) (path string, err error) {
	person, path, err := identity.Invite(b.Ledger, "bench", email, "")
	if err != nil {
		return "", err
	}
	return path, b.SetMembership("bench", person.ID, starter.Org, ledger.MembershipChange{Roles: &[]string{role}})
}

// browser is an administrator who is signed in to a running server.
type browser struct {
	base   string
	client *http.Client
}

var servingLine = regexp.MustCompile(`"serving".*"address":"([^"]+)"`)

// serveSite runs the built binary until stop.
func serveSite(ctx context.Context, dir string) (b browser, stop func(), err error) {
	store, err := ledger.OpenExisting(ctx, filepath.Join(dir, "data"), "")
	if err != nil {
		return b, nil, err
	}
	filled := &ledgerFixture{Ledger: store}
	invitation, err := filled.invite("admin@example.com", "admin")
	if err := errors.Join(err, filled.createApprovals(), store.Close(), buildBinary(ctx, dir)); err != nil {
		return b, nil, err
	}
	server := exec.CommandContext(ctx, filepath.Join(dir, "countersign"), "serve", "--config", filepath.Join(dir, starter.ConfigFile))
	logged, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return b, nil, err
	}
	stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	for lines := bufio.NewScanner(io.TeeReader(logged, os.Stderr)); b.base == "" && lines.Scan(); {
		if found := servingLine.FindStringSubmatch(lines.Text()); found != nil {
			b.base = "http://" + found[1]
		}
	}
	go func() { _, _ = io.Copy(os.Stderr, logged) }()
	jar, _ := cookiejar.New(nil)
	b.client = &http.Client{Jar: jar}
	const password = "the password of a benchmark"
	_, token, _ := strings.Cut(invitation, "token=")
	response, err := b.client.PostForm(b.base+"/invitation", url.Values{"token": {token}, "password": {password}, "again": {password}})
	if err != nil {
		stop()
		return b, nil, err
	}
	return b, stop, response.Body.Close()
}

// get times a page from the request to its last byte.
func (b browser) get(path string) (body string, elapsedTime time.Duration, err error) {
	startedAt := time.Now()
	response, err := b.client.Get(b.base + path)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	elapsedTime = time.Since(startedAt)
	if err == nil && (response.StatusCode != http.StatusOK || response.Request.URL.RequestURI() != path) {
		err = fmt.Errorf("%s answered %s at %s", path, response.Status, response.Request.URL.Path)
	}
	return string(text), elapsedTime, err
}
