package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/odootest"
	"github.com/countersign-mcp/countersign/internal/testservers"
)

const (
	odooSendMail      = "account.move.send.wizard/action_send_and_print"
	odooCreatePayment = "account.payment.register/action_create_payments"
)

// The cases share one Odoo, which is slow to start. Each has its own installation.
func TestOdoo(t *testing.T) {
	odoo := odootest.Start(t)
	t.Run("order to cash under the starter policy", func(t *testing.T) { testOdooOrderToCash(t, odoo) })
	t.Run("a contact person shares the firm's budget", func(t *testing.T) { testOdooFirmBudget(t, odoo) })
	t.Run("the company's own bank account is not changed", func(t *testing.T) { testOdooOwnBankAccount(t, odoo) })
	t.Run("a failed mail whose response is lost is not done", func(t *testing.T) { testOdooFailedMail(t, odoo) })
	t.Run("doctor names what is missing", func(t *testing.T) { testOdooDoctor(t, odoo) })
}

// newOdooSite returns the starter's configuration and policy, with its ERP replaced by the Odoo at url.
func newOdooSite(t *testing.T, url, apiKey string, company, operationType int) *testServer {
	t.Helper()
	const starterDirectory = "../cmd/countersign/starter/files/"
	config := strings.NewReplacer(
		starter.Listen, "127.0.0.1:0",
		"adapter: sample", fmt.Sprintf("adapter: odoo\n    timeout: %s\n    breaker: {failures: 1000}", odootest.RequestTimeout),
		"http://"+starter.ERPListen, url,
		"sample-erp-key", strconv.Quote(apiKey),
		"{company: 1}", fmt.Sprintf("{company: %d, operation_type: %d}", company, operationType),
	).Replace(readFile(t, starterDirectory+starter.ConfigFile))
	return newTestServer(t, map[string]string{starter.ConfigFile: config, "policies/finance.rego": readFile(t, starterDirectory+"policies/finance.rego")})
}

// startOdooSite serves the company North, with a relay between the server and Odoo.
func startOdooSite(t *testing.T, odoo *odootest.Server) (*testServer, *testservers.Relay) {
	t.Helper()
	relay := odoo.StartRelay(t)
	s := newOdooSite(t, relay.URL, odoo.Agent.APIKey, odoo.North.ID, odoo.North.DeliveryType)
	s.mustRunCommand("org", "set", starter.Org, "--default-access=true", "--default-send=true")
	s.start()
	return s, relay
}

func testOdooOrderToCash(t *testing.T, odoo *odootest.Server) {
	s, relay := startOdooSite(t, odoo)
	clerk, controller := s.newAgent(starter.Org, "clerk", "clerk"), s.createUser("controller@example.com", starter.Org, "controller")
	customer, product := odoo.CreateCustomer(t, "Bakery", odootest.Values{"email": "pay@bakery.test"}), odoo.CreateProduct(t, "Oven", nil)

	// The net of 4,500 is below the starter's approval threshold, and the total with Odoo's tax is above it.
	created := clerk.call("createInvoice", `{"customerName":"bakery","lines":[{"product":"%d","quantity":1,"price":"4500"}]}`, product).assertOutcome("done")
	assertEqual(t, "customer", created.getField("customer"), strconv.Itoa(customer))
	invoice, _ := strconv.Atoi(created.getField("id"))
	clerk.call("recordPayment", `{"invoice":"%d","amount":"1.00"}`, invoice).assertOutcome("denied", "still a draft")
	link := clerk.call("approveInvoice", `{"id":"%d"}`, invoice).getApprovalURL()
	assertEqual(t, "state before the approval", odoo.ReadRecordField(t, "account.move", invoice, "state"), `"draft"`)
	controller.submitDecision(link, "approve")
	// The clerk's key has no owner, so its request needs a second approver.
	s.createUser("second@example.com", starter.Org, "controller").submitDecision(link, "approve")
	waitUntil(t, "Odoo has posted the invoice", func() bool { return odoo.ReadRecordField(t, "account.move", invoice, "state") == `"posted"` })

	const payment = `{"invoice":"%d","amount":%q,"idempotency_key":%q}`
	relay.QueueFaults(odooCreatePayment, testservers.DropResponse)
	assertEqual(t, "due", clerk.call("recordPayment", payment, invoice, "600.00", "first").assertOutcome("done").getField("due"), "4575.00")
	clerk.call("recordPayment", payment, invoice, "600.00", "first").assertOutcome("done", "replay")
	clerk.call("recordPayment", payment, invoice, "500.00", "second").assertOutcome("budget_exceeded")
	assertEqual(t, "payments", odoo.ReadPayments(t, invoice), "[600.0]")
	assertEqual(t, "payment requests", relay.Calls(odooCreatePayment), 1)

	sender := controller.connect(starter.Org)
	controller.submitDecision(sender.call("sendInvoice", `{"id":"%d"}`, invoice).getApprovalURL(), "approve")
	waitUntil(t, "the mail server has the invoice", func() bool {
		return slices.ContainsFunc(odoo.Mail.Messages(), func(m testservers.Message) bool { return slices.Contains(m.To, "pay@bakery.test") })
	})
}

func testOdooFirmBudget(t *testing.T, odoo *odootest.Server) {
	s, _ := startOdooSite(t, odoo)
	clerk := s.newAgent(starter.Org, "clerk", "clerk")
	firm := odoo.CreateCustomer(t, "Mill Ltd", nil)
	person := odoo.CreateCustomer(t, "Ann", odootest.Values{"is_company": false, "parent_id": firm})
	for _, c := range []struct {
		addressee                         int
		expectedOutcome, expectedPayments string
	}{{firm, "done", "[600.0]"}, {person, "budget_exceeded", "[]"}} {
		line := odootest.Values{"name": "Grain", "price_unit": 600}
		invoice := odoo.CreateDraft(t, odoo.North, c.addressee, odootest.Values{"invoice_line_ids": [][]any{{0, 0, line}}})
		clerk.call("approveInvoice", `{"id":"%d"}`, invoice).assertOutcome("done")
		clerk.call("recordPayment", `{"invoice":"%d","amount":"600.00"}`, invoice).assertOutcome(c.expectedOutcome)
		assertEqual(t, "payments", odoo.ReadPayments(t, invoice), c.expectedPayments)
	}
}

func testOdooOwnBankAccount(t *testing.T, odoo *odootest.Server) {
	s, _ := startOdooSite(t, odoo)
	account := odoo.CreateRecord(t, odoo.North, "res.partner.bank", odootest.Values{"partner_id": odoo.North.Partner, "acc_number": "ES9121000418450200051332"})
	s.newAgent(starter.Org, "controller", "controller").call("changeBankDetails", `{"id":"%d","iban":"DE89370400440532013000"}`, odoo.North.Partner).assertOutcome("denied")
	assertEqual(t, "IBAN", odoo.ReadRecordField(t, "res.partner.bank", account, "acc_number"), `"ES9121000418450200051332"`)
}

// The first call's mail is found at once. The second's is found by the background job.
func testOdooFailedMail(t *testing.T, odoo *odootest.Server) {
	const readMessages = "mail.message/web_search_read"
	s, relay := startOdooSite(t, odoo)
	controller := s.createUser("controller@example.com", starter.Org, "controller")
	sender, customer := controller.connect(starter.Org), odoo.CreateCustomer(t, "Dairy", odootest.Values{"email": "pay@dairy.test"})
	sendInvoice := func() (callID string) {
		relay.QueueFaults(odooSendMail, testservers.DropResponse)
		held := sender.call("sendInvoice", `{"id":"%d"}`, odoo.CreatePostedInvoice(t, odoo.North, customer))
		odoo.Mail.WhileDown(t, func() { controller.submitDecision(held.getApprovalURL(), "approve") })
		return held.Meta.Refusal.CallID
	}
	getCall := func(id string) *reply { return sender.call("get_call", `{"id":%q}`, id) }

	first := getCall(sendInvoice())
	assertEqual(t, "state", first.getField("state"), "partial")
	assertContains(t, first.raw, "was not sent")

	relay.QueueFaults(readMessages, slices.Repeat([]testservers.Fault{testservers.DropRequest}, 1000)...)
	secondID := sendInvoice()
	assertEqual(t, "state", getCall(secondID).getField("state"), "unknown")
	relay.QueueFaults(readMessages)
	waitUntil(t, "the mail is found", func() bool { return getCall(secondID).getField("state") != "unknown" })
	assertEqual(t, "state", getCall(secondID).getField("state"), "partial")
	assertEqual(t, "mail requests", relay.Calls(odooSendMail), 2)
}

// runFailingDoctor returns the report of a doctor that must exit with an error.
func (s *testServer) runFailingDoctor() string {
	s.t.Helper()
	report, _, err := s.runCommand("doctor")
	if err == nil {
		s.t.Errorf("doctor passed:\n%s", report)
	}
	return report
}

func testOdooDoctor(t *testing.T, odoo *odootest.Server) {
	north := odoo.North
	report := newOdooSite(t, odoo.URL, odoo.Agent.APIKey, north.ID, north.DeliveryType).mustRunCommand("doctor")
	assertNotContains(t, report, "warning")

	restricted := newOdooSite(t, odoo.URL, odoo.Restricted.APIKey, north.ID, north.DeliveryType)
	missingGroups := []string{"Accounting / Invoicing", "Sales / User: All Documents", "Inventory / User", "Contact / Creation"}
	assertContains(t, restricted.runFailingDoctor(), append(missingGroups, "Role / User")...)
	const linkCommand = 4
	internalUserGroup := odoo.FindRecord(t, "res.groups", odootest.Where("name", "Role / User"))
	odoo.UpdateRecord(t, "res.users", odoo.Restricted.ID, odootest.Values{"group_ids": [][]any{{linkCommand, internalUserGroup}}})
	report = restricted.runFailingDoctor()
	assertContains(t, report, missingGroups...)
	assertNotContains(t, report, "Role / User")

	const archivedType = 5
	assertContains(t, newOdooSite(t, odoo.URL, odoo.Agent.APIKey, north.ID, archivedType).runFailingDoctor(), "operation_type", "2 (", "Delivery Orders")
	assertContains(t, newOdooSite(t, odoo.URL, odoo.Restricted.APIKey, odoo.South.ID, odoo.South.DeliveryType).runFailingDoctor(), "not in the company 2")
	assertContains(t, newOdooSite(t, odoo.URL, "not-an-api-key", north.ID, north.DeliveryType).runFailingDoctor(), "did not accept the credentials")
}

func TestDoctorExplainsTheRedirectOfOdoo18(t *testing.T) {
	t.Parallel()
	odoo18 := httptest.NewServer(http.RedirectHandler("/web/login", http.StatusSeeOther))
	defer odoo18.Close()
	assertContains(t, newOdooSite(t, odoo18.URL, "test-api-key", 1, 2).runFailingDoctor(), "HTTP 303", "Odoo 19 or later")
}
