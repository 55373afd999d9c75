package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/trytontest"
)

func trytonOwnLogin(t *testing.T, tryton *trytontest.Server) {
	relay := tryton.StartRelay(t)
	config := strings.NewReplacer("adapter: tryton", "adapter: tryton\n    personal_logins: true", "payment.record", "payment.record, stock.reserve").
		Replace(fmt.Sprintf(trytonConfig, relay.URL, trytontest.User, trytontest.Database, tryton.North.ID))
	s := newTestServer(t, map[string]string{"countersign.yaml": config, policyFile: buildPolicy(trytonPolicy)})
	s.env = []string{"TRYTON_PASSWORD=" + trytontest.Password}
	s.enableOrgAccess("north")
	s.start()
	person, key := s.createUser("clerk@example.com", "north", "clerk").connect("north"), s.newAgent("north", "clerk", "script")
	invoice, link := tryton.CreatePostedInvoice(t, tryton.North), s.baseURL()+"/account/erp/books"

	person.call("recordPayment", trytonPayment, invoice, "5.00", "unlinked").assertOutcome("not_permitted", link)
	assertEqual(t, "requests before a login is linked", relay.Requests(), 0)

	b := s.browser()
	b.visit(link)
	b.signIn("clerk@example.com")
	b.screenshot("erplogin")
	b.fill("secret.user", trytontest.Storekeeper, "secret.password", "not the password")
	assertEqual(t, "a wrong password", b.click("button.primary"), http.StatusBadRequest)
	assertContains(t, b.text("[role=alert]"), "did not accept")
	b.screenshot("erplogin-refused")
	person.call("searchProducts", `{}`).assertOutcome("not_permitted", link)
	b.fill("secret.user", trytontest.Storekeeper, "secret.password", trytontest.Password)
	b.click("button.primary")
	assertContains(t, b.text("[role=status]"), "is linked")
	b.screenshot("erplogin-linked")
	b.fill("secret.user", trytontest.Visitor, "secret.password", "not the password")
	assertEqual(t, "a wrong replacement", b.click("button.primary"), http.StatusBadRequest)
	assertEqual(t, "it is called linked", b.has("[role=status]"), false)

	// The role allows both calls. Tryton allows this user only the first.
	reserved := person.call("reserveStock", `{"product":"%d","quantity":1}`, tryton.Widget).assertOutcome("done")
	shipment, _ := strconv.Atoi(reserved.getField("id"))
	var made []struct {
		By struct{ Login string } `json:"create_uid."`
	}
	tryton.Call(t, tryton.North, &made, "model.stock.shipment.internal.read", []int{shipment}, []string{"create_uid.login"})
	assertEqual(t, "who Tryton says made it", fmt.Sprint(made), "[{{"+trytontest.Storekeeper+"}}]")
	person.call("recordPayment", trytonPayment, invoice, "5.00", "linked").assertOutcome("erp_rejected", "not allowed to access")
	assertEqual(t, "payments", trytonPayments(t, tryton, invoice), "[]")
	key.call("recordPayment", trytonPayment, invoice, "5.00", "shared").assertOutcome("done")
	assertEqual(t, "payments by the shared account", trytonPayments(t, tryton, invoice), "[5.00]")
	person.call("getInvoice", `{"id":"%d"}`, invoice).assertOutcome("erp_rejected", "not allowed to access")

	b.click(`button[name="unlink"]`)
	person.call("searchProducts", `{}`).assertOutcome("not_permitted", link)
	assertNotContains(t, s.log.String()+s.mustRunCommand("audit", "export"), trytontest.Password, "not the password")
}
