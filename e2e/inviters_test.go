package e2e

import "testing"

// acceptInvitation sets the password through the invitation at path, and returns the signed-in browser.
func (s *testServer) acceptInvitation(path string) *browserSession {
	s.t.Helper()
	v := s.newAnonymousSession()
	assertContains(s.t, v.submit(v.get(path), "/invitation", "password", password, "again", password).body, "Sign out")
	return v
}

func TestPromise6InvitingASecondAccountApprovesNothing(t *testing.T) {
	s := newManagedShop(t, setup{policy: largeInvoices})
	manager := s.createUser("manager@example.com", "acme", "manager")
	second := s.acceptInvitation(manager.inviteInConsole("second@example.com", "manager"))
	third := s.acceptInvitation(manager.inviteInConsole("third@example.com", "approver"))
	fourth := s.acceptInvitation(second.inviteInConsole("fourth@example.com", "approver"))

	own := manager.connect("acme").pay("5", 1).getApprovalURL()
	for _, link := range []string{own, third.connect("acme").pay("5", 2).getApprovalURL()} {
		for _, account := range []*browserSession{manager, second, third, fourth} {
			account.submitDecision(link, "approve", "version", "1")
		}
	}
	assertContains(t, second.get(own).body, "countersign person confirm")

	// The ownerless key's request needs two different people.
	needsTwo := s.clerk.pay("5", 3).getApprovalURL()
	for _, account := range []*browserSession{second, manager, third, fourth} {
		account.submitDecision(needsTwo, "approve", "version", "1")
	}
	assertEqual(t, "write count", s.erp.countWrites(), 0)

	manager.inviteInConsole("unused@example.com", "approver")
	_, problem, _ := s.runCommand("person", "confirm", "unused@example.com")
	assertContains(t, problem, "has not set a password")
	s.mustRunCommand("person", "confirm", "third@example.com")
	assertContains(t, third.submitDecision(own, "approve").body, "Approved and done")
}
