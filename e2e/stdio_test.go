package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestStdioServesTheGoSDKAsThePersonWhoSignedIn(t *testing.T) {
	s := newERPFixture(t, setup{})
	d := s.newCLIFixture()
	d.login(s.createUser("clerk@example.com", "acme", "clerk"), "allow")
	for i, revision := range []string{"2026-07-28", "2025-06-18"} {
		var steps lockedBuffer
		client := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1"}, &mcp.ClientOptions{ProgressNotificationHandler: noteProgress(&steps)})
		session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: d.command(binary(), "stdio")}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
		testenv.RequireNoError(t, err)
		assertEqual(t, "the revision", session.InitializeResult().ProtocolVersion, revision)
		_, err = session.ListTools(t.Context(), nil)
		testenv.RequireNoError(t, err)
		params := &mcp.CallToolParams{Name: "recordPayment", Arguments: map[string]any{"org": "acme", "invoice": "5", "amount": i + 1}}
		params.SetProgressToken(i)
		_, err = session.CallTool(t.Context(), params)
		testenv.RequireNoError(t, err)
		waitUntil(t, "progress arrives", func() bool { return strings.HasPrefix(steps.String(), "invoice ") })
		assertEqual(t, "payments", s.readPayments(), i+1)
		testenv.RequireNoError(t, session.Close())
	}
	assertEqual(t, "the caller", s.readAuditRecords("call")[0].CallerName, "clerk@example.com")
}

func TestStdioServesBothTypeScriptClientsWithAKey(t *testing.T) {
	requireNode(t)
	s := newERPFixture(t, setup{})
	config := strings.NewReplacer("https://mcp.example.com/mcp", s.url(), "csk_...", s.clerk.key).Replace(readDocExample(t, "docs/cli.md", "json host"))
	for i, library := range libraries {
		// The older client drops progress that it reads together with the result, so the script goes on for a while.
		code := buildPaymentScript(fmt.Sprint(i+1)) + `for (const end = Date.now() + 500; Date.now() < end;);`
		out, err := s.newCLIFixture().command("node", "client/stdio.js", config, library, `{"name":"execute","arguments":`+codeArgument(code)+`}`).CombinedOutput()
		assertContains(t, string(out), `"getInvoice"`, `"progress":["recordPayment"]`, `"state":"done"`)
		if err != nil {
			t.Error(err)
		}
	}
	// Only a client of 2026-07-28 names itself in a call.
	calls := s.readAuditRecords("call")
	assertEqual(t, "the clients", calls[0].Client+" "+calls[len(calls)-1].Client, "countersign-cli host-on-client/1.0.0")
}

func TestStdioKeepsNumbersAndNeverResends(t *testing.T) {
	b := newExampleFixture(t, "")
	command := b.clerk.desk().command(binary(), "stdio")
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	testenv.RequireNoError(t, command.Start())
	lines := bufio.NewScanner(output)
	send := func(id, tool, arguments string) {
		fmt.Fprint(input, strings.Replace(callBody(tool, arguments), `"id":1`, `"id":`+id, 1), "\r\n\n")
	}
	next := func(parts ...string) {
		t.Helper()
		if !lines.Scan() || !json.Valid(lines.Bytes()) {
			t.Fatalf("got %q", lines.Text())
		}
		assertContains(t, lines.Text(), parts...)
	}
	fmt.Fprint(input, "\uFEFF")
	send("9007199254740995", "getInvoice", `{"id":"7"}`)
	next(`"id":9007199254740995`, `"id":9007199254740993,"price":12345678901234567.89`)
	fmt.Fprintln(input, "{not JSON")
	next(`-32700`)
	send("2", "noSuchTool", `{}`)
	next(`"id":2`, `-32602`)

	arrived, release := b.erp.holdRequest(t, "GET /invoices/8")
	send("3", "getInvoice", `{"id":"8"}`)
	<-arrived
	fmt.Fprintln(input, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":3}}`)
	send("4", "get_budget", `{}`)
	next(`"id":4`, "credits")
	release()

	arrived, _ = b.erp.holdRequest(t, "POST /invoices")
	send("5", "createInvoice", `{"customer":"C-1","amount":123456789.1234567890}`)
	<-arrived
	b.kill()
	next(`"id":5`, `"reason":"outcome_unknown"`, "not sent again")
	send("6", "get_budget", `{}`)
	input.Close()
	next(`"id":6`, "nothing was sent")
	assertEqual(t, "more lines", lines.Scan(), false)
	testenv.RequireNoError(t, command.Wait())
	assertEqual(t, "writes", b.erp.countWrites(), 1)
	assertContains(t, b.erp.listRequests("POST")[0].body, "123456789.1234567890")
}
