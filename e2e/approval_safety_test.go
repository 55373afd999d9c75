package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// clockAdapter derives a look-up, facts and a request from the call's time and ID. Its time fact changes
// each second, as a date fact does at midnight.
const clockAdapter = `name: clock
auth: {headers: '{"X-Api-Key": .secrets.api_key, "X-Company": "1"}'}
tools:
  recordPayment:
    description: Record a payment.
    effect: write
    permission: payment.record
    input: {type: object, properties: {invoice: {type: string}, amount: {type: string, format: decimal}}, required: [invoice, amount]}
    lookups: [{name: invoice, request: 'GET /invoices/{invoice}'}]
    facts:
      time: {type: string, value: .call.time}
      reference: {type: string, value: .call.reference}
      total: {type: decimal, value: .steps.invoice.total}
      due: {type: decimal, value: .steps.invoice.due}
    steps:
      - name: payment
        request: POST /payments
        body: '{invoice: .args.invoice, amount: (.args.amount | tostring), reference: .facts.reference}'
    result: '{paid: true}'
`

const (
	releaseApproval = `
approval contains {"reason": "Release.", "by": "payment.release"} if input.tool.name == "recordPayment"
`
	bankApproval = `
approval contains {"reason": "New bank account.", "by": "payment.approve"} if input.tool.name == "changeBankDetails"
`
	newIBAN    = "DE89370400440532013000"
	bankChange = `{"id":"1","iban":"` + newIBAN + `"}`
)

func TestRetryKeepsTheFirstTimeAndIDOfAPendingRequest(t *testing.T) {
	o := newApprovalFixture(t, setup{adapter: clockAdapter, policy: largeInvoices + releaseApproval +
		`charge contains {"budget": input.facts.time, "amount": input.args.amount, "unit": "EUR", "limit": 1000, "per": "day"} if input.tool.name == "recordPayment"`})
	treasurer := o.createUser("treasurer@example.com", "acme", "treasurer")
	first := o.clerk.call("recordPayment", largePayment)
	link, askedSecond := first.getApprovalURL(), time.Now().Unix()
	o.approver.submitDecision(link, "approve")
	waitUntil(t, "the time fact has changed", func() bool { return time.Now().Unix() > askedSecond })

	assertEqual(t, "the retry's link", o.clerk.call("recordPayment", largePayment).getApprovalURL(), link)
	assertNotContains(t, treasurer.get(link).body, `id="changed"`)
	assertContains(t, treasurer.submitDecision(link, "approve").body, "Approved and done")
	assertNotContains(t, o.mustRunCommand("audit", "export"), "approval.revise")
	assertEqual(t, "writes", o.erp.countWrites(), 1)
	assertContains(t, fmt.Sprint(o.erp.listRequests("POST")), first.Meta.CallID)

	// A change in the ERP is still detected, once.
	const secondPayment = `{"invoice":"5","amount":1}`
	link = o.clerk.call("recordPayment", secondPayment).getApprovalURL()
	o.postToERP("/payments", `{"invoice":5,"amount":"100"}`)
	for range 3 {
		o.clerk.call("recordPayment", secondPayment).getApprovalURL()
	}
	assertContains(t, treasurer.get(link).body, `id="changed"`)
	assertEqual(t, "revisions", strings.Count(o.mustRunCommand("audit", "export"), "approval.revise"), 1)
}

func TestRetryKeepsSignaturesWhenABudgetHasRoomAgain(t *testing.T) {
	const budget = "budgets: {soft: {tools: [recordPayment], amount: args.amount, limit: {EUR: 1000}, per: year, over: approval}}"
	o := newApprovalFixture(t, setup{policy: largeInvoices, config: budget})
	second := o.createUser("second@example.com", "acme", "approver")
	arrived, release := o.erp.holdRequest(t, "POST /payments")
	outcome := make(chan string)
	go func() { outcome <- o.clerk.pay("2", 500).outcome() }()
	<-arrived
	link := o.clerk.call("recordPayment", largePayment).assertOutcome("approval_required", "budget.approve").getApprovalURL()
	o.approver.submitDecision(link, "approve")
	o.postToERP("/payments", `{"invoice":2,"amount":"200"}`) // the ERP now rejects the held payment, which releases its charge
	release()
	assertEqual(t, "the held payment", <-outcome, "erp_rejected")

	o.clerk.call("recordPayment", largePayment).getApprovalURL()
	assertContains(t, second.submitDecision(link, "approve").body, "Approved and done")
}

func TestApprovalPageMarksChangesOfEveryEarlierVersion(t *testing.T) {
	o := newApprovalFixture(t, setup{adapter: `name: books
tools:
  payBill:
    description: Pay a bill.
    effect: write
    permission: payment.record
    input: {type: object}
    lookups: [{name: bill, request: GET /bill}]
    facts:
      customer: {type: string, value: .steps.bill.customer}
      total: {type: decimal, value: .steps.bill.total}
      note: {type: string, value: .steps.bill.note}
      state: {type: string, value: .steps.bill.state}
      currency: {type: string, value: '"EUR"'}
    steps: [{name: payment, request: POST /bill, body: '{account: .steps.bill.account}'}]
    result: '{paid: true}'
auth: {headers: '{"X-Api-Key": .secrets.api_key}'}
`, policy: `approval contains {"reason": "A bill.", "by": "payment.approve"} if input.tool.name == "payBill"
charge contains {"budget": "bills", "amount": input.facts.total, "unit": "EUR", "limit": 100000, "per": "year"} if input.tool.name == "payBill"`})
	var link string
	for _, bill := range []string{
		`{"customer":"Bakery","total":100,"note":"one","state":"open","account":"first-account"}`,
		`{"customer":"Garage","total":9000,"note":"one","state":"held","account":"other-account"}`,
		`{"customer":"Garage","total":9000,"note":"two","state":"open","account":"other-account"}`,
		`{"customer":"Garage","total":9000,"note":"three","state":"open","account":"other-account"}`,
	} {
		o.erp.injectFault("GET /bill", respondWith(http.StatusOK, "application/json", bill))
		link = o.clerk.call("payBill", `{}`).getApprovalURL()
	}
	body := o.approver.get(link).body
	assertContains(t, body, "<ins><bdi>Garage", "<del><bdi>Bakery<", "<ins><bdi>9,000", "<del><bdi>100<", "<del><bdi>one, then two<", "<del><bdi>held<")
	assertContains(t, body, "<ins>9,000</ins>", "<del>100</del>", ">Changed<", "first-account")
	assertNotContains(t, body, "<ins><bdi>EUR")
}

func TestNobodyApprovesValuesThatAreMaskedForThem(t *testing.T) {
	t.Parallel()
	port, certificate, inbox := startMailServer(t)
	u := setup{
		policy: bankApproval + releaseApproval + largeInvoices + `
approval contains {"reason": "Own.", "by": "self"} if input.tool.name == "approveInvoice"
mask contains field if { input.caller.name == "masked@example.com"; some field in ["iban"] }`,
		files:  map[string]string{"mail.pem": certificate},
		config: fmt.Sprintf(`approvals: {email: {host: 127.0.0.1, port: %d, from: approvals@example.com, username: proxy, password: mail secret}}`, port),
	}
	s := prepareERPFixture(t, u)
	s.writeFile("countersign.yaml", strings.Replace(buildApprovalConfig(u, s.erp.url), "deal.move]", "deal.move, contact.bank]", 1))
	s.mustRunCommand("org", "set", "acme", "--events=true")
	s.start("SSL_CERT_FILE=" + filepath.Join(s.dir, "mail.pem"))
	masked, unmasked := s.createUser("masked@example.com", "acme", "approver"), s.createUser("visible@example.com", "acme", "approver")
	treasurer := s.createUser("treasurer@example.com", "acme", "treasurer")
	requester := s.createUser("clerk@example.com", "acme", "clerk").connect("acme")

	link := requester.call("changeBankDetails", bankChange).getApprovalURL()
	form := masked.get(link)
	assertContains(t, form.body, "You cannot approve this, because some of its values are masked for you")
	assertNotContains(t, form.body, `value="approve"`, newIBAN)
	assertContains(t, masked.get("/approvals").body, "Nothing waits for your approval")
	assertEqual(t, "a submitted approval", masked.submit(form, link, "answer", "approve", "version", "1").status, http.StatusForbidden)
	assertNotContains(t, masked.connect("acme").call("list_events", `{}`).assertOutcome("done").raw, link)
	assertContains(t, unmasked.connect("acme").call("list_events", `{}`).assertOutcome("done").raw, link)
	waitUntil(t, "the notice is sent", func() bool { return strings.Contains(inbox.String(), "RCPT visible@example.com") })
	assertContains(t, unmasked.submitDecision(link, "approve").body, "Approved and done")
	assertNotContains(t, inbox.String(), "RCPT masked@example.com")

	// A mask that hides nothing in a request is no obstacle. One that is added later voids the signature.
	link = requester.call("recordPayment", largePayment).getApprovalURL()
	assertContains(t, masked.submitDecision(link, "approve").body, "Approved</span> <bdi>masked@example.com")
	s.reload(policyFile, buildPolicy(strings.Replace(u.policy, `["iban"]`, `["total"]`, 1)))
	assertNotContains(t, treasurer.submitDecision(link, "approve").body, "Approved and done")
	assertEqual(t, "payments on a masked signature", s.readPayments(), 0)
	assertContains(t, unmasked.submitDecision(link, "approve").body, "Approved and done")

	link = masked.connect("acme").call("approveInvoice", `{"id":"1"}`).assertOutcome("approval_required", "they cannot confirm this call").getApprovalURL()
	assertNotContains(t, masked.get(link).body, `value="approve"`)
}

func TestStarterControllerCanApproveABankChange(t *testing.T) {
	t.Parallel()
	s := prepareERPFixture(t, setup{policy: strings.Replace(bankApproval, "payment.approve", "invoice.review", 1)})
	s.writeFile("policies/finance.rego", readFile(t, "../cmd/countersign/starter/files/policies/finance.rego"))
	s.writeFile("countersign.yaml", strings.NewReplacer("127.0.0.1:8080", "127.0.0.1:0", "http://127.0.0.1:18400", s.erp.url).
		Replace(readFile(t, "../cmd/countersign/starter/files/countersign.yaml")))
	s.start()
	link := s.createUser("first@example.com", "acme", "controller").connect("acme").call("changeBankDetails", bankChange).getApprovalURL()
	assertContains(t, s.createUser("second@example.com", "acme", "controller").submitDecision(link, "approve").body, newIBAN, "Approved and done")
}

func TestApprovalThatNoRoleCanGiveFailsToLoad(t *testing.T) {
	t.Parallel()
	const budget = "budgets: {soft: {%s tools: [recordPayment], amount: args.amount, limit: {EUR: 1}, per: day, over: approval}}"
	const charge = `charge contains {"budget": "paid", "amount": 1, "unit": "EUR", "limit": 1, "per": "day", "over": "approval"}`
	checkConfig := func(u setup, acmeGrants string) string {
		config := strings.NewReplacer("[call.repeat]", "[]", "name: Acme Works,", "roles: {chief: {grants: ["+acmeGrants+"]}},").Replace(u.configText("http://127.0.0.1:1"))
		_, problems, err := newTestServer(t, map[string]string{"countersign.yaml": config, policyFile: buildPolicy(u.policy)}).runCommand("check")
		if err == nil {
			return "loaded"
		}
		return problems
	}
	assertContains(t, checkConfig(setup{policy: charge}, ""), `company.rego:3: no role grants "budget.approve"`)
	assertContains(t, checkConfig(setup{policy: `approval contains {"reason": "r", "by": "call.repeat"}`}, ""), `company.rego:3: no role grants "call.repeat"`)
	assertContains(t, checkConfig(setup{config: fmt.Sprintf(budget, "")}, "budget.approve"), "countersign.yaml:", `no role of globex grants "budget.approve"`)
	assertEqual(t, "with a grant", checkConfig(setup{policy: charge, config: fmt.Sprintf(budget, "orgs: [acme],")}, "budget.approve"), "loaded")
}

func TestRepeatThatNoRoleCanApproveNamesTheMissingGrant(t *testing.T) {
	t.Parallel()
	s := prepareERPFixture(t, setup{})
	s.writeFile("countersign.yaml", strings.Replace(setup{}.configText(s.erp.url), "[call.repeat]", "[]", 1))
	s.start()
	first := s.clerk.pay("2", 5).assertOutcome("done").Meta.CallID
	s.clerk.call("recordPayment", `{"invoice":"2","amount":5,"repeat_of":%q}`, first).assertOutcome("approval_required", "until an administrator grants call.repeat")
}

func TestReplayGivesAPayingKeyItsOwnScopes(t *testing.T) {
	const policy = `charge contains {"budget": "keys", "amount": input.args.amount, "unit": "EUR", "limit": 100, "per": "year"} if {
	input.tool.name == "recordPayment"
	"erp.send" in input.caller.scopes
}`
	s := newERPFixture(t, setup{policy: policy})
	person := s.createUser("p@example.com", "acme", "clerk").connect("acme", "erp.read", "erp.write")
	assertNotContains(t, person.post(callBody("recordPayment", `{"invoice":"2","amount":6}`), "X-API-Key", s.clerk.key).body, `"isError":true`)
	assertEqual(t, "differences under the same policy", s.replay(policy), "")
	assertContains(t, s.replay(strings.Replace(policy, `"limit": 100`, `"limit": 5`, 1)), "allow ")
}
