package e2e

import (
	"net/http"
	"strings"
	"testing"
)

const peoplePath, keysPath = acme + "/people", acme + "/keys"

func TestPersonIsInvitedChangedAndRemovedInTheConsole(t *testing.T) {
	b := newConsoleFixture(t, setup{})
	first := b.admin.submitAction(peoplePath, peoplePath, "email", " Clerk@Example.com", "role", "clerk").secret(t)
	path := peoplePath + "/" + b.getUserID("person", "clerk@example.com")
	link, clerk := b.admin.submitAction(path, path+"/invitation").secret(t), b.newAnonymousSession()
	assertEqual(t, "the replaced link", clerk.get(strings.TrimPrefix(first, b.baseURL())).status, http.StatusBadRequest)
	clerk.submitAction(strings.TrimPrefix(link, b.baseURL()), "/invitation", "password", password, "again", password)
	connected, old := clerk.connect("acme"), b.admin.get(path)
	assertContains(t, old.text(), "Uses agents Yes the organisation's default is on", "clerk, viewer", "payment.record")

	assertContains(t, b.admin.submitAction(path, path, "role", "clerk", "use", "block", "send", "inherit").text(), "Uses agents No the person's own setting blocks it")
	assertEqual(t, "an old page", b.admin.submit(old, path, "role", "viewer", "use", "inherit", "send", "inherit").status, http.StatusConflict)
	assertEqual(t, "blocked", connected.status(), http.StatusForbidden)
	assertContains(t, b.mustRunCommand("access", "show", "clerk@example.com"), "the person's own setting blocks it")
	b.admin.submitAction(path, path, "role", "viewer", "use", "inherit", "send", "allow")
	connected.call("recordPayment", `{"invoice":"2","amount":1}`).assertOutcome("not_permitted")
	connected.call("getInvoice", `{"id":"2"}`).assertOutcome("done")

	assertNotContains(t, b.admin.submitAction(path, path, "use", "inherit", "send", "inherit").text(), "clerk@example.com")
	assertEqual(t, "removed", connected.status(), http.StatusUnauthorized)
	for _, bad := range [][]string{{"email", "nobody", "role", "clerk"}, {"email", "a b@example.com", "role", "clerk"}, {"email", "new@example.com"}, {"email", "new@example.com", "role", "boss"}} {
		assertEqual(t, strings.Join(bad, " "), b.admin.submitAction(peoplePath, peoplePath, bad...).status, http.StatusBadRequest)
	}
}

func TestKeyIsShownOnceAndBelongsToItsMaker(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: largeInvoices})
	create := func() page {
		return b.admin.submitAction(keysPath, keysPath, "name", "nightly", "role", "clerk", "life", "90")
	}
	made := create()
	secret, revoke := made.secret(t), keysPath+"/"+b.getUserID("key", "nightly")+"/revoke"
	assertEqual(t, "caching", made.header.Get("Cache-Control"), "no-store")
	assertContains(t, create().text(), `already has a key named "nightly"`)
	assertNotContains(t, b.admin.get(keysPath).body+b.mustRunCommand("audit", "export")+b.log.String(), secret)
	nightly := b.newBearerAgent(secret)
	assertEqual(t, "approval by its maker", b.admin.submitDecision(nightly.call("recordPayment", largePayment).getApprovalURL(), "approve", "version", "1").status, http.StatusForbidden)

	b.admin.submitAction(keysPath, revoke)
	assertEqual(t, "revoked", nightly.status(), http.StatusUnauthorized)
	successor := b.newBearerAgent(create().secret(t))
	b.admin.submitAction(keysPath, revoke)
	assertEqual(t, "a newer key of that name", successor.status(), http.StatusOK)
}

func TestNobodyGivesMoreThanTheyHold(t *testing.T) {
	b := newConsoleFixture(t, setup{policy: `mask contains "iban" if not "bank" in input.caller.roles`})
	deputy, otherOrg := b.createUser("deputy@example.com", "acme", "viewer"), b.createUser("abroad@example.com", "globex", "admin")
	b.mustRunCommand("access", "set", deputy.email, "--org", "acme", "--role", "people-manage", "--role", "keys-manage", "--use", "block")
	b.createInvitation("member@example.com", "--org", "acme", "--role", "viewer")
	b.createInvitation("senior@example.com", "--org", "acme", "--role", "approver")
	b.createInvitation("shared@example.com", "--org", "acme", "--role", "viewer")
	b.mustRunCommand("access", "set", "shared@example.com", "--org", "globex", "--role", "admin")
	otherOrg.submitAction("/", "/orgs/globex/people", "email", "planted@example.com", "role", "viewer").secret(t)
	pageOf := func(name string) string { return peoplePath + "/" + b.getUserID("person", name+"@example.com") }
	change := func(name string, fields ...string) page {
		return deputy.submitAction(pageOf(name), pageOf(name), append(fields, "use", "inherit", "send", "inherit")...)
	}
	refused := func(label string, actual page, status int) {
		t.Helper()
		assertEqual(t, label, actual.status, status)
		assertNotContains(t, actual.body, `id="secret"`)
	}

	before := b.countAdminChanges()
	refused("lifting one's own block", change("deputy", "role", "people-manage", "role", "keys-manage"), http.StatusForbidden)
	refused("a key while blocked", deputy.submitAction("/", keysPath, "name", "k", "role", "viewer", "life", "30"), http.StatusForbidden)
	b.mustRunCommand("access", "set", deputy.email, "--org", "acme", "--use", "inherit")
	for _, role := range []string{"admin", "clerk", " clerk ", "org-manage", "bank"} {
		refused("giving "+role, change("member", "role", "viewer", "role", role), http.StatusForbidden)
		refused("inviting as "+role, deputy.submitAction("/", peoplePath, "email", "new@example.com", "role", role), http.StatusForbidden)
		refused("a key as "+role, deputy.submitAction("/", keysPath, "name", "k", "role", role, "life", "30"), http.StatusForbidden)
	}
	refused("inviting oneself", deputy.submitAction("/", peoplePath, "email", deputy.email, "role", "viewer"), http.StatusConflict)
	refused("inviting a member", deputy.submitAction("/", peoplePath, "email", b.admin.email, "role", "viewer"), http.StatusConflict)
	refused("a greater person's link", deputy.submitAction("/", pageOf("senior")+"/invitation"), http.StatusForbidden)
	refused("a link to an account with a password", b.admin.submitAction("/", pageOf("deputy")+"/invitation"), http.StatusConflict)
	refused("a link that opens another organisation", b.admin.submitAction("/", pageOf("shared")+"/invitation"), http.StatusConflict)
	refused("an account in another organisation's hands", b.admin.submitAction("/", peoplePath, "email", "planted@example.com", "role", "admin"), http.StatusConflict)
	assertContains(t, change("admin").text(), "org.manage")
	assertEqual(t, "changes, but for the operator's one", b.countAdminChanges(), before+1)

	refused("adding an existing account shows no link", deputy.submitAction("/", peoplePath, "email", otherOrg.email, "role", "viewer"), http.StatusOK)
	assertContains(t, change("member", "role", "keys-manage").text(), "Saved", "keys-manage, viewer")
	_, warning, _ := b.runCommand("access", "set", "planted@example.com", "--org", "acme", "--role", "viewer")
	assertContains(t, warning, "An administrator of globex made the account")
}
