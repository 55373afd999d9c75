package e2e

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const leaverEmail = "leaver@example.com"

// accessChanges are the commands that end leaverEmail's access to acme, each with the command that gives it back.
var accessChanges = map[string]struct{ end, restore string }{
	"removed":  {"access set leaver@example.com --org acme --no-roles", "access set leaver@example.com --org acme --role clerk"},
	"blocked":  {"access set leaver@example.com --org acme --use block", "access set leaver@example.com --org acme --use inherit"},
	"disabled": {"person disable leaver@example.com", "person enable leaver@example.com"},
}

// assignOwner invites a clerk with this email into acme, and gives them the key with this name.
func (s *testServer) assignOwner(keyName, email string) {
	s.t.Helper()
	s.createInvitation(email, "--org", "acme", "--role", "clerk")
	s.mustRunCommand("key", "set", "--org", "acme", "--name", keyName, "--owner", email)
}

// newOwnerlessOffice is newOffice with a clerk key that has no owner.
func newOwnerlessOffice(t *testing.T, u setup) *approvalFixture {
	t.Helper()
	t.Parallel()
	s := prepareERPFixture(t, u)
	s.writeFile("countersign.yaml", buildApprovalConfig(u, s.erp.url))
	s.start()
	return &approvalFixture{s, s.createUser("approver@example.com", "acme", "approver")}
}

func TestPromise8KeyEndsWithItsOwnersAccess(t *testing.T) {
	t.Parallel()
	for name, change := range accessChanges {
		t.Run(name, func(t *testing.T) {
			o := newOwnerlessOffice(t, setup{policy: largeInvoices})
			o.createInvitation(leaverEmail, "--org", "acme", "--role", "clerk")
			key := o.newAgent("acme", "clerk", "nightly", "--owner", leaverEmail)
			colleague := o.approver.connect("acme")
			link := key.call("recordPayment", largePayment).getApprovalURL()
			form := o.approver.get(link)

			// This call is authenticated before the change, and reaches Admit after it.
			arrived, release := o.erp.holdRequest(t, "GET /invoices/2")
			responses := make(chan response, 1)
			go func() { responses <- key.post(callBody("recordPayment", `{"invoice":"2","amount":"1"}`)) }()
			<-arrived
			_, notes, err := o.runCommand(strings.Fields(change.end)...)
			release()
			testenv.RequireNoError(t, err)
			assertContains(t, notes, `The key "nightly" of acme is revoked`)
			assertContains(t, (<-responses).body, `"reason":"unauthorized"`)

			assertEnded := func(stage string) {
				assertEqual(t, "bearer key, "+stage, key.status(), http.StatusUnauthorized)
				assertEqual(t, "paying key, "+stage, colleague.post(listBody, "X-API-Key", key.key).status, http.StatusUnauthorized)
			}
			assertEnded("after the change")
			_, problem, _ := o.runCommand("key", "create", "--org", "acme", "--role", "clerk", "--name", "another", "--owner", leaverEmail)
			assertContains(t, problem, "cannot own a key of acme")
			o.mustRunCommand(strings.Fields(change.restore)...)
			assertEnded("after access is restored")

			o.approver.submit(form, link, "answer", "approve")
			assertEqual(t, "write count", o.erp.countWrites(), 0)
			assertEqual(t, "another key", o.clerk.status(), http.StatusOK)
			assertContains(t, o.mustRunCommand("audit", "export"), `"action":"key.revoke"`)
		})
	}
}

func TestScriptStopsWhenItsPayingKeysOwnerLeaves(t *testing.T) {
	s := newERPFixture(t, setup{})
	s.createInvitation(leaverEmail, "--org", "acme", "--role", "clerk")
	key := s.newAgent("acme", "clerk", "nightly", "--owner", leaverEmail)
	caller := s.createUser("caller@example.com", "acme", "clerk").connect("acme")
	arrived, release := s.erp.holdRequest(t, "GET /invoices/2")
	responses := make(chan response, 1)
	script := `{"code":"await countersign.call('getInvoice', {id: '2'}); return await countersign.call('getInvoice', {id: '5'})"}`
	go func() { responses <- caller.post(callBody("execute", script), "X-API-Key", key.key) }()
	<-arrived
	s.mustRunCommand(strings.Fields(accessChanges["removed"].end)...)
	release()
	assertContains(t, (<-responses).body, "unauthorized")
	assertEqual(t, "reads after the removal", len(s.erp.listRequests("GET /invoices/5")), 0)
}

var invitationPath = regexp.MustCompile(`/invitation\?token=\w+`)

// inviteInConsole adds a new person to acme on the People page, and returns the path of their invitation.
func (v *browserSession) inviteInConsole(email, role string) string {
	v.t.Helper()
	shown := v.submit(v.get("/orgs/acme/people"), "/orgs/acme/people", "email", email, "role", role)
	path := invitationPath.FindString(html.UnescapeString(shown.body))
	if path == "" {
		v.t.Fatalf("no invitation for %s in:\n%s", email, shown.body)
	}
	return path
}

// newManagedShop starts a shop that has the role manager, which may approve and manage people.
func newManagedShop(t *testing.T, u setup) *erpFixture {
	t.Helper()
	t.Parallel()
	s := prepareERPFixture(t, u)
	s.writeFile("countersign.yaml", strings.Replace(buildApprovalConfig(u, s.erp.url), "roles:\n", "roles:\n  manager: {inherits: [approver], grants: [people.manage]}\n", 1))
	s.start()
	return s
}

func TestAddingALeaverAgainRevivesNothing(t *testing.T) {
	s := newManagedShop(t, setup{})
	s.enableOrgAccess("globex")
	formerMember := s.createUser(leaverEmail, "acme", "manager")
	s.mustRunCommand("access", "set", leaverEmail, "--org", "globex", "--role", "viewer")
	s.mustRunCommand("access", "set", leaverEmail, "--org", "acme", "--send", "allow")
	single, all := formerMember.connect("acme"), formerMember.connect("*")
	otherKey := s.newAgent("globex", "viewer", "elsewhere", "--owner", leaverEmail)
	invitations := []string{formerMember.inviteInConsole("friend@example.com", "clerk"), s.createInvitation(leaverEmail)}
	unrelated := s.createInvitation("unrelated@example.com", "--org", "acme", "--role", "clerk")

	s.mustRunCommand(strings.Fields(accessChanges["removed"].end)...)
	s.mustRunCommand(strings.Fields(accessChanges["removed"].restore)...)

	assertEqual(t, "connection to acme", single.status(), http.StatusUnauthorized)
	all.call("getInvoice", `{"id":"2","org":"acme"}`).assertOutcome("not_permitted")
	all.call("getInvoice", `{"id":"6","org":"globex"}`).assertOutcome("done")
	formerMember.connect("*").call("getInvoice", `{"id":"2","org":"acme"}`).assertOutcome("done")
	assertEqual(t, "key of another organisation", otherKey.status(), http.StatusOK)
	assertContains(t, s.mustRunCommand("access", "show", leaverEmail, "--org", "acme"), "sendMcp: false")
	for _, path := range invitations {
		assertContains(t, s.newAnonymousSession().get(path).body, "This invitation has been used")
	}
	assertEqual(t, "another's invitation", s.newAnonymousSession().get(unrelated).status, http.StatusOK)
}

func TestConsoleNamesTheKeysThatEnd(t *testing.T) {
	s := newManagedShop(t, setup{})
	manager := s.createUser("manager@example.com", "acme", "manager")
	s.createInvitation(leaverEmail, "--org", "acme", "--role", "clerk")
	key := s.newAgent("acme", "clerk", "nightly", "--owner", leaverEmail)
	list := manager.get("/orgs/acme/people?q=" + url.QueryEscape(leaverEmail))
	path := regexp.MustCompile(`/orgs/acme/people/per_\w+`).FindString(list.body)
	form := manager.get(path)
	assertContains(t, form.body, "their keys end for good", "nightly")
	assertContains(t, manager.submit(form, path, "use", "inherit", "send", "inherit").body, "revoked for good", "nightly")
	assertEqual(t, "status", key.status(), http.StatusUnauthorized)
}

func TestKeyEndsWhenTheProviderDropsItsOwner(t *testing.T) {
	c := newOIDCFixture(t, oidcSetup{provider: "recheck: 1s,"})
	keys := map[string]*agent{}
	for _, login := range []string{"moved", "dismissed", "staying"} {
		c.addAccount(login, "finance")
		c.signInUser(login)
		keys[login] = c.newAgent("acme", "clerk", login, "--owner", login+"@example.com")
		assertEqual(t, login, keys[login].status(), http.StatusOK)
	}
	c.addAccount("moved", "sales")
	c.removeAccount("dismissed")
	for _, login := range []string{"moved", "dismissed"} {
		// Only the key makes requests, so it must trigger the recheck.
		waitUntil(t, "the key "+login+" ends", func() bool { return keys[login].status() == http.StatusUnauthorized })
		c.addAccount(login, "finance")
		c.signInUser(login)
		assertEqual(t, login+" after returning", keys[login].status(), http.StatusUnauthorized)
	}
	assertEqual(t, "staying", keys["staying"].status(), http.StatusOK)
}
