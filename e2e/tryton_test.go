package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
	"github.com/countersign-mcp/countersign/internal/testservers"
	"github.com/countersign-mcp/countersign/internal/trytontest"
)

const trytonConfig = `listen: 127.0.0.1:0
data_dir: data
policies: policies
erps:
  books:
    adapter: tryton
    breaker: {failures: 1000} # a case loses more requests in a row than it would bear
    url: %s
    secrets:
      user: %s
      password: ${TRYTON_PASSWORD}
orgs:
  north:
    erp: books
    vars: {database: %s, company: %d}
roles:
  clerk:
    grants: [contact.read, product.read, invoice.read, invoice.create, invoice.approve, payment.record]
`

const trytonPolicy = `deny contains "Only a posted invoice can be paid." if {
	input.tool.name == "recordPayment"
	input.facts.state != "posted"
}

charge contains {"budget": "payments", "amount": input.args.amount, "unit": input.facts.currency, "limit": 40, "per": "24h"} if {
	input.tool.name == "recordPayment"
}`

const trytonPay = "wizard.account.invoice.pay.execute"

// The cases share one Tryton, which is slow to start. Each has its own installation.
func TestTryton(t *testing.T) {
	tryton := trytontest.Start(t)
	for _, revision := range []string{"2026-07-28", "2025-11-25"} {
		t.Run("the TypeScript client runs order to cash under "+revision, func(t *testing.T) { trytonOrderToCash(t, tryton, revision) })
	}
	t.Run("a second person approves a payment in the browser", func(t *testing.T) { trytonCountersigned(t, tryton) })
	t.Run("a payment whose reply is lost is found at once", func(t *testing.T) { trytonFoundAtOnce(t, tryton) })
	t.Run("a payment whose reply is lost is held until it is found", func(t *testing.T) { trytonFoundLater(t, tryton) })
	t.Run("a person works under their own login", func(t *testing.T) { trytonOwnLogin(t, tryton) })
}

// trytonClerk starts a server for the company North, with a relay between it and Tryton.
func trytonClerk(t *testing.T, tryton *trytontest.Server) (*agent, *testservers.Relay) {
	t.Helper()
	relay := tryton.StartRelay(t)
	s := newTestServer(t, map[string]string{
		"countersign.yaml": fmt.Sprintf(trytonConfig, relay.URL, trytontest.User, trytontest.Database, tryton.North.ID),
		policyFile:         buildPolicy(trytonPolicy),
	})
	s.env = []string{"TRYTON_PASSWORD=" + trytontest.Password}
	s.enableOrgAccess("north")
	s.start()
	return s.newAgent("north", "clerk", "clerk"), relay
}

func trytonOrderToCash(t *testing.T, tryton *trytontest.Server, revision string) {
	requireNode(t)
	clerk, relay := trytonClerk(t, tryton)
	foreign := tryton.CreatePostedInvoice(t, tryton.South)
	expected := tryton.ReadBooks(t)

	var problems strings.Builder
	client := exec.CommandContext(t.Context(), "node", "client/order-to-cash.js", clerk.url(), revision, strconv.Itoa(foreign))
	client.Env, client.Stderr = append(os.Environ(), "COUNTERSIGN_KEY="+clerk.key), &problems
	out, err := client.Output()
	if err != nil {
		t.Fatalf("the client: %v\n%s", err, &problems)
	}
	var made struct {
		Invoice int `json:"invoice,string"`
		Payment int `json:"payment,string"`
	}
	testenv.RequireNoError(t, json.Unmarshal(out, &made))

	expected.Invoices = append(expected.Invoices, trytontest.Invoice{ID: made.Invoice, Company: tryton.North.ID, Party: tryton.Acme, State: "posted", Total: "48.38"})
	expected.Payments = append(expected.Payments, trytontest.Payment{Move: made.Payment, Invoice: made.Invoice, Amount: "20.00"})
	expected.Moves += 2
	assertEqual(t, "Tryton's books", fmt.Sprintf("%+v", tryton.ReadBooks(t)), fmt.Sprintf("%+v", expected))
	assertEqual(t, "payments that reached Tryton", relay.Calls(trytonPay), 1)
	assertEqual(t, "charged", clerk.getBudgetUsed("payments"), "20")
}

// trytonPayments lists the amounts that Tryton has booked on an invoice.
func trytonPayments(t *testing.T, tryton *trytontest.Server, invoice int) string {
	t.Helper()
	var amounts []trytontest.Decimal
	for _, payment := range tryton.ReadBooks(t).Payments {
		if payment.Invoice == invoice {
			amounts = append(amounts, payment.Amount)
		}
	}
	return fmt.Sprint(amounts)
}

const trytonPayment = `{"invoice":"%d","amount":%q,"idempotency_key":%q}`

func trytonCountersigned(t *testing.T, tryton *trytontest.Server) {
	clerk, relay := trytonClerk(t, tryton)
	clerk.createInvitation("owner@example.com", "--org", "north", "--role", "clerk") // a key without an owner needs a second approver
	clerk.mustRunCommand("key", "set", "--org", "north", "--name", "clerk", "--owner", "owner@example.com")
	clerk.writeFile(policyFile, buildPolicy(`approval contains {"reason": "The invoice is above 40.", "by": "payment.approve"} if {
	input.tool.name == "recordPayment"
	input.facts.total > 40
}`))
	clerk.reload("countersign.yaml", readFile(t, clerk.config)+"  controller: {grants: [payment.approve]}\n")
	invoice := tryton.CreatePostedInvoice(t, tryton.North)
	pay := func() *reply { return clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first") }
	link := pay().assertOutcome("approval_required").Meta.Refusal.URL

	controller, b := clerk.createUser("controller@example.com", "north", "controller"), clerk.browser()
	b.visit(link)
	b.signIn(controller.email)
	assertContains(t, b.text("#facts"), "48.38", "posted")
	assertEqual(t, "before the click", trytonPayments(t, tryton, invoice), "[]")
	b.click("#approve")
	assertContains(t, b.text("#status"), "Approved and done")
	assertEqual(t, "due", pay().assertOutcome("done", "replay").getField("due"), "18.38")
	assertEqual(t, "payments", fmt.Sprint(trytonPayments(t, tryton, invoice), relay.Calls(trytonPay)), "[30.00]1")
}

func trytonFoundAtOnce(t *testing.T, tryton *trytontest.Server) {
	clerk, relay := trytonClerk(t, tryton)
	invoice := tryton.CreatePostedInvoice(t, tryton.North)
	relay.QueueFaults(trytonPay, testservers.DropResponse)
	first := clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first").assertOutcome("done")
	assertEqual(t, "due", first.getField("due"), "18.38")

	assertEqual(t, "the retry", string(clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first").assertOutcome("done", "replay").Result), string(first.Result))
	clerk.call("recordPayment", trytonPayment, invoice, "30.0", "fresh").assertOutcome("duplicate", first.Meta.CallID)
	assertEqual(t, "payments", trytonPayments(t, tryton, invoice), "[30.00]")
	assertEqual(t, "payments that reached Tryton", relay.Calls(trytonPay), 1)
	assertEqual(t, "charged", clerk.getBudgetUsed("payments"), "30")
}

func trytonFoundLater(t *testing.T, tryton *trytontest.Server) {
	const search = "model.account.move.search_read"
	clerk, relay := trytonClerk(t, tryton)
	invoice, other := tryton.CreatePostedInvoice(t, tryton.North), tryton.CreatePostedInvoice(t, tryton.North)
	relay.QueueFaults(trytonPay, testservers.DropResponse)
	relay.QueueFaults(search, slices.Repeat([]testservers.Fault{testservers.DropRequest}, 1000)...)
	lost := clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first").assertOutcome("outcome_unknown").Meta.Refusal.CallID

	clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first").assertOutcome("outcome_unknown")
	clerk.call("recordPayment", trytonPayment, invoice, "30.00", "fresh").assertOutcome("duplicate", lost)
	clerk.call("recordPayment", trytonPayment, invoice, "1.00", "same invoice").assertOutcome("busy")
	clerk.call("recordPayment", trytonPayment, other, "10.01", "over the hold").assertOutcome("budget_exceeded")

	clerk.kill()
	relay.QueueFaults(search)
	clerk.start()
	clerk.reconnect()
	waitUntil(t, "the restarted server finds the payment", func() bool {
		return clerk.call("get_call", `{"id":%q}`, lost).getField("state") == "done"
	})
	assertEqual(t, "due", clerk.call("recordPayment", trytonPayment, invoice, "30.00", "first").assertOutcome("done", "replay").getField("due"), "18.38")
	clerk.call("recordPayment", trytonPayment, invoice, "1.00", "same invoice").assertOutcome("done")

	assertEqual(t, "payments", trytonPayments(t, tryton, invoice)+trytonPayments(t, tryton, other), "[30.00 1.00][]")
	assertEqual(t, "payments that reached Tryton", relay.Calls(trytonPay), 2)
	assertEqual(t, "charged", clerk.getBudgetUsed("payments"), "31")
}
