package e2e

import (
	"net/http"
	"testing"
)

func TestInvitedPersonSignsInWithABrowser(t *testing.T) {
	s := newERPFixture(t, setup{})
	b := s.browser()
	assertEqual(t, "the invitation", b.visit(s.createInvitation("clerk@example.com", "--org", "acme", "--role", "clerk")), http.StatusOK)
	b.screenshot("invitation")
	b.fill("password", password, "again", password+"!")
	assertEqual(t, "with a slip", b.click("main button"), http.StatusBadRequest)
	assertContains(t, b.text("[role=alert]"), "differ")
	b.fill("password", password, "again", password)
	b.click("main button")
	assertContains(t, b.text("main"), "Acme Works")

	b.click(`form[action="/signout"] button`)
	b.screenshot("signin")
	assertEqual(t, "as nobody", b.signIn("nobody@example.com"), http.StatusBadRequest)
	b.screenshot("signin-refused")
	b.signIn("clerk@example.com")
	assertContains(t, b.text("main"), "Acme Works")

	b.visit(s.register("A program").authorization())
	b.toggle(`[value="erp.send"]`)
	assertEqual(t, "send is ticked", b.has(`[value="erp.send"]:checked`), false)
	assertEqual(t, "the redirect host", b.text("#redirect-host"), "localhost:51000")
	b.screenshot("consent")
	for _, choice := range []string{"erp.read", "erp.write", "*"} {
		b.toggle(`[value="` + choice + `"]`)
	}
	assertEqual(t, "allowing nothing", b.click(allowButton), http.StatusBadRequest)
	assertEqual(t, "a scope is ticked again", b.has(`[name=scope]:checked`), false)
	assertEqual(t, "the organisation is kept", b.has(`[value="*"]:checked`), true)
}
