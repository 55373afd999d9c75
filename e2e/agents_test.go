package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func (a *agent) client(options *mcp.ClientOptions) *mcp.ClientSession {
	a.t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: a.url(), HTTPClient: &http.Client{Transport: a}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test-agent", Version: "1"}, options).Connect(a.t.Context(), transport, nil)
	testenv.RequireNoError(a.t, err)
	return session
}

// column joins one field of a result's items.
func (r *reply) column(field string) string {
	var result struct{ Items []map[string]any }
	_ = json.Unmarshal(r.Result, &result)
	var values []string
	for _, item := range result.Items {
		values = append(values, fmt.Sprint(item[field]))
	}
	return strings.Join(values, " ")
}

func TestSkillsPromptsAndSearchShowOnlyWhatTheCallerCanDo(t *testing.T) {
	s := newERPFixture(t, setup{})
	viewer := s.newAgent("acme", "viewer", "viewer")
	assertEqual(t, "the clerk's", s.clerk.call("list_skills", `{}`).column("name"), "invoice-a-customer record-a-payment review-receivables win-a-deal")
	assertEqual(t, "the viewer's", viewer.call("list_skills", `{}`).column("name"), "review-receivables")
	viewer.call("list_skills", `{"name":"record-a-payment"}`).assertOutcome("invalid_arguments")
	guide := s.clerk.call("list_skills", `{"name":"record-a-payment"}`).assertOutcome("done", "Never split")

	prompts, err := viewer.client(nil).ListPrompts(t.Context(), nil)
	testenv.RequireNoError(t, err)
	assertEqual(t, "prompts", fmt.Sprint(len(prompts.Prompts), prompts.Prompts[0].Name), "1review-receivables")
	prompt, err := s.clerk.client(nil).GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "record-a-payment"})
	testenv.RequireNoError(t, err)
	assertContains(t, guide.raw, prompt.Messages[0].Content.(*mcp.TextContent).Text[:40])
	if _, err := viewer.client(nil).GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "record-a-payment"}); err == nil {
		t.Error("the viewer got a prompt that it cannot list")
	}

	const query = `{"query":"book the payments of a customer","limit":1}`
	assertEqual(t, "the best", s.clerk.call("search_tools", query).assertOutcome("done", "idempotency_key").column("name"), "recordPayment")
	assertNotContains(t, viewer.call("search_tools", `{"query":"recordPayment"}`).assertOutcome("done").column("name"), "recordPayment")
	everywhere := s.createUser("clerk@example.com", "acme", "clerk").connect("*")
	everywhere.call("search_tools", query).assertOutcome("done", `"required":["invoice","amount","org"]`)
	everywhere.call("list_skills", `{}`).assertOutcome("done", "win-a-deal")
}

func TestCompactListCallsAnyToolByName(t *testing.T) {
	s := newERPFixture(t, setup{config: readDocExample(t, "docs/agents.md", "yaml config-part"), policy: `deny contains "No." if input.args.amount == 13`})
	s.mustRunCommand("org", "set", "acme", "--events=true")
	person := s.createUser("clerk@example.com", "acme", "clerk").connect("*")
	assertEqual(t, "ERP tools", strings.Join(regexp.MustCompile(`\w*[A-Z]\w*`).FindAllString(person.toolNames(), -1), " "), "searchInvoices")
	if size := len(person.post(listBody).body); size >= 8000 {
		t.Errorf("the list has %d bytes", size)
	}
	const pay = `{"name":"recordPayment","arguments":{"invoice":"5","amount":%d}}`
	s.clerk.call("call_tool", pay, 13).assertOutcome("denied")
	s.newAgent("acme", "viewer", "viewer").call("call_tool", pay, 1).assertOutcome("not_permitted")
	person.call("call_tool", pay, 1).assertOutcome("invalid_arguments", "Name the organisation")
	for _, bad := range []string{`{}`, `{"name":"nothing"}`, `{"name":"call_tool","arguments":{"name":"searchDeals"}}`, `{"name":"searchDeals","arguments":[]}`} {
		s.clerk.call("call_tool", "%s", bad).assertOutcome("invalid_arguments")
	}
	id := s.clerk.call("call_tool", pay, 1).assertOutcome("done").Meta.CallID
	assertContains(t, s.mustRunCommand("audit", "search", "--call", id), "recordPayment")
	assertEqual(t, "payments", s.readPayments(), 1)
}

func TestLongResultIsCutAtARecord(t *testing.T) {
	s := newERPFixture(t, setup{config: "agents: {max_result_bytes: 400}"})
	var ids []string
	for cursor := ""; len(ids) == 0 || cursor != ""; {
		page := s.clerk.call("searchInvoices", `{"limit":3,"cursor":%q}`, cursor).assertOutcome("done")
		ids, cursor = append(ids, page.column("id")), page.getField("nextCursor")
	}
	whole := prepareERPFixture(t, setup{})
	whole.start()
	assertEqual(t, "the records", strings.TrimSpace(strings.Join(ids, " ")), whole.clerk.call("searchInvoices", `{}`).column("id"))
	assertEqual(t, "the first was cut", len(strings.Fields(ids[0])) < 3, true)
	assertEqual(t, "tools found", s.clerk.call("search_tools", `{"query":"getInvoice"}`).assertOutcome("done", "was cut").column("name"), "getInvoice")

	var lines []string
	for i := range 12 {
		lines = append(lines, fmt.Sprintf(`{"product":"1","quantity":%d}`, i+1))
	}
	page := s.clerk.call("getInvoice", `{"id":%q}`, s.clerk.call("createInvoice", `{"customer":"1","lines":[%s]}`, strings.Join(lines, ",")).getField("id"))
	cursorIn, quantities := regexp.MustCompile(`"countersign/more":"([^"]+)"`), ""
	s.newAgent("acme", "clerk", "other").call("read_more", `{"cursor":%q}`, cursorIn.FindStringSubmatch(page.raw)[1]).assertOutcome("invalid_arguments")
	for {
		quantities += strings.Join(regexp.MustCompile(`"quantity":"?\d+`).FindAllString(string(page.assertOutcome("done").Result), -1), "")
		cursor := cursorIn.FindStringSubmatch(page.raw)
		if cursor == nil {
			break
		}
		page = s.clerk.call("read_more", `{"cursor":%q}`, cursor[1])
	}
	assertEqual(t, "the lines", strings.Join(regexp.MustCompile(`\d+`).FindAllString(quantities, -1), " "), "1 2 3 4 5 6 7 8 9 10 11 12")
}

func TestQuestionFillsInAnArgumentAndApprovesNothing(t *testing.T) {
	s := newERPFixture(t, setup{policy: `mask contains "email" if input.caller.name == "masked"
approval contains {"reason": "Shipping.", "by": "call.repeat"} if { input.tool.name == "createInvoice"; input.args.customer == "2" }`})
	const order = `{"customerName":%q,"lines":[{"product":"1","quantity":1}]}`
	s.clerk.call("createInvoice", order, "bakery").assertOutcome("done", "Example Bakery")
	s.clerk.newInvoice(1).assertOutcome("duplicate")
	s.clerk.call("createInvoice", order, "nobody").assertOutcome("invalid_arguments", "nothing in the ERP matches")
	assertContains(t, s.clerk.call("createInvoice", order, "a").assertOutcome("invalid_arguments", `- customer "2": "Placeholder Shipping, billing@shipping.example"`).raw, `"choices":[{`)
	s.newAgent("acme", "clerk", "masked").call("createInvoice", order, "a").assertOutcome("denied", "masked for you")

	for choice, expected := range map[string]string{"3": "done", "2": "approval_required", "": "invalid_arguments"} {
		session := s.clerk.client(&mcp.ClientOptions{ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			assertEqual(t, "the question", request.Params.Message, "Which customer is this invoice for?")
			if choice == "" {
				return &mcp.ElicitResult{Action: "decline"}, nil
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"customer": choice}}, nil
		}})
		asked := &agent{testServer: s.testServer, session: func() (*mcp.ClientSession, error) { return session, nil }}
		asked.call("createInvoice", order, "a").assertOutcome(expected)
	}
	assertEqual(t, "writes", s.erp.countWrites(), 2)
}

func TestQuestionWithoutChoicesTakesWhatThePersonTypes(t *testing.T) {
	t.Parallel()
	asked := newFixtureSite(t)
	asked.session = func() (*mcp.ClientSession, error) {
		return asked.client(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "a clerk", "color": "green"}}, nil
		}}), nil
	}
	asked.call("test_input_required_result_multi_round", `{}`).assertOutcome("done", `{"color":"green","name":"a clerk"}`)
}

func TestResourceIsReadThroughItsTool(t *testing.T) {
	s := newERPFixture(t, setup{policy: `mask contains "iban"
forbid contains "No invoices." if input.tool.name == "getInvoice"`})
	session := s.clerk.client(nil)
	templates, err := session.ListResourceTemplates(t.Context(), nil)
	testenv.RequireNoError(t, err)
	assertEqual(t, "templates", fmt.Sprint(len(templates.ResourceTemplates), templates.ResourceTemplates[0].URITemplate), "1erp://contacts/{id}")
	read := func(by *mcp.ClientSession, uri string) string {
		result, err := by.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
		if err != nil {
			return err.Error()
		}
		return result.Contents[0].Text
	}
	assertEqual(t, "a contact", read(session, "erp://contacts/1"), string(s.clerk.call("examineContact", `{"id":"1"}`).Result))
	for uri, expected := range map[string]string{"erp://invoices/2": "No invoices.", "erp://contacts/4": "no such contact", "erp://contacts/%2e%2e": "invalid_arguments", "file:///x": "not found"} {
		assertContains(t, read(session, uri), expected)
	}
	assertContains(t, read(s.createUser("clerk@example.com", "acme", "clerk").connect("*").client(nil), "erp://contacts/1?org=acme"), "Example Bakery")
}

func TestProgressNamesEachStep(t *testing.T) {
	s := newERPFixture(t, setup{})
	body := strings.Replace(callBody("recordPayment", `{"invoice":"5","amount":1}`), `"name"`, `"_meta":{"progressToken":7},"name"`, 1)
	streamed := s.clerk.post(body)
	assertContains(t, streamed.body, `"progressToken":7`, `"progress":1`, `"progress":2`, `"message":"invoice"`, `"structuredContent"`)
	assertEqual(t, "the type", streamed.header.Get("Content-Type"), "text/event-stream")
	narrow := s.createUser("clerk@example.com", "acme", "clerk").connect("acme", "erp.read").post(body)
	assertEqual(t, "a scope's challenge", narrow.status, http.StatusForbidden)
	assertContains(t, narrow.header.Get("WWW-Authenticate"), "insufficient_scope")
}

func TestEventsResumeAndShowOnlyWhatThePersonMaySee(t *testing.T) {
	o := newApprovalFixture(t, setup{policy: largeInvoices + paymentBudget})
	payer, bystander := o.createUser("payer@example.com", "acme", "clerk").connect("acme"), o.createUser("bystander@example.com", "acme", "clerk").connect("*")
	payer.call("list_events", `{}`).assertOutcome("not_permitted", "--events=true")
	assertNotContains(t, payer.toolNames(), "list_events")
	o.mustRunCommand("org", "set", "acme", "--events=true")
	assertContains(t, payer.toolNames(), "list_events")
	o.clerk.call("list_events", `{}`).assertOutcome("not_permitted")
	cursor, others := payer.call("list_events", `{}`).assertOutcome("done", `"events":"true"`).getField("nextCursor"), bystander.call("list_events", `{}`).getField("nextCursor")
	bystander.call("list_events", `{"cursor":%q}`, cursor).assertOutcome("invalid_arguments")

	woken := make(chan *reply)
	go func() { woken <- payer.call("list_events", `{"cursor":%q,"wait_s":40}`, cursor) }()
	link := payer.call("recordPayment", largePayment).getApprovalURL()
	assertEqual(t, "waiting", (<-woken).column("type"), "approval.requested")
	o.erp.injectFault("POST /payments", dropRequest)
	o.approver.submitDecision(link, "approve")
	o.reload("countersign.yaml", strings.Replace(readFile(t, o.config), "127.0.0.1:0", o.host(), 1)) // tokens are bound to the address
	o.kill()
	o.mustRunCommand("calls", "resolve", strings.TrimPrefix(link, "/approvals/"), "--not-written")
	o.mustRunCommand("access", "set", "payer@example.com", "--org", "acme", "--send", "block")
	o.start()

	var types []string
	for more := true; more; {
		page := payer.call("list_events", `{"cursor":%q,"limit":2}`, cursor).assertOutcome("done")
		types, cursor, more = append(types, page.column("type")), page.getField("nextCursor"), page.getField("more") == "true"
	}
	assertEqual(t, "events", strings.Join(types, " "), "approval.requested budget.near_limit approval.approved write.reconciled access.changed")
	assertEqual(t, "a bystander's", bystander.call("list_events", `{"cursor":%q}`, others).assertOutcome("done").column("type"), "")
}

func TestOnePersonsWaitsCannotFillTheServer(t *testing.T) {
	const maxWaiting = 16
	o := newApprovalFixture(t, setup{})
	o.mustRunCommand("org", "set", "acme", "--events=true")
	reader := o.createUser("reader@example.com", "acme", "clerk").connect("acme")
	cursor, answers := reader.call("list_events", `{}`).assertOutcome("done").getField("nextCursor"), make(chan string)
	for range maxWaiting + 1 {
		go func() { answers <- reader.call("list_events", `{"cursor":%q,"wait_s":40}`, cursor).column("type") }()
	}
	assertEqual(t, "the one too many", <-answers, "")
	o.mustRunCommand("org", "set", "acme", "--default-send=true")
	for range maxWaiting {
		assertEqual(t, "one that waited", <-answers, "access.changed")
	}
}

// noteProgress writes down each notification's message.
func noteProgress(steps *lockedBuffer) func(context.Context, *mcp.ProgressNotificationClientRequest) {
	return func(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
		fmt.Fprint(steps, request.Params.Message, " ")
	}
}
