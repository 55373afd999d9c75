package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
)

const (
	done             = "done"
	approvalRequired = "approval_required"
	metaRefusal      = "countersign/refusal"
)

type object = map[string]any

// tour takes steps until one goes wrong, and keeps that error.
type tour struct {
	out      io.Writer
	endpoint string
	ledger   *ledger.Ledger

	chapters, calls int
	waiting         object // the refusal of the call that waits for approval
	err             error
}

func (t *tour) run(ctx context.Context, viewerKey, clerkKey string) error {
	viewer, err := connect(ctx, t.endpoint, "viewer", viewerKey)
	if err != nil {
		return err
	}
	defer viewer.Close()
	clerk, err := connect(ctx, t.endpoint, "clerk", clerkKey)
	if err != nil {
		return err
	}
	defer clerk.Close()

	t.startSection("Each role lists its own tools")
	order := object{"customer": "1", "lines": []any{object{"product": "1", "quantity": 200}}}
	t.list(ctx, viewer, "getInvoice", "createInvoice")
	t.list(ctx, clerk, "createInvoice", "sendInvoice")
	t.write(ctx, viewer, "createInvoice", order, "not_permitted")

	t.startSection("The clerk creates an invoice. A retry with a new key books nothing")
	draft := t.write(ctx, clerk, "createInvoice", order, done, "id", "state", "customerName", "total", "currency")["id"]
	t.write(ctx, clerk, "createInvoice", order, "duplicate")

	t.startSection("Policy judges the ERP's own record: neither call states the invoice's state or total")
	t.write(ctx, clerk, "recordPayment", object{"invoice": draft, "amount": "100.00"}, "denied")
	t.write(ctx, clerk, "approveInvoice", object{"id": draft}, approvalRequired)

	t.startSection("A budget runs out: payments of 1,000 for each customer in 24 hours")
	paid := t.write(ctx, clerk, "recordPayment", object{"invoice": "5", "amount": "600.00"}, done, "amount", "currency", "due")
	t.write(ctx, clerk, "recordPayment", object{"invoice": "5", "amount": "500.00"}, "budget_exceeded")
	t.call(ctx, clerk, "get_budget", object{}, done, "budgets")
	if due := t.call(ctx, clerk, "getInvoice", object{"id": "5"}, done, "state", "total", "due")["due"]; due != paid["due"] {
		t.failf("the refused payment changed what is due from %v to %v", paid["due"], due)
	}

	t.startSection("Every call, allowed or refused, is in a signed audit log")
	if t.err == nil {
		t.err = t.showTrail(ctx)
	}
	return t.err
}

func (t *tour) failf(format string, values ...any) {
	if t.err == nil {
		t.err = fmt.Errorf("the demo failed: "+format, values...)
	}
}

func (t *tour) startSection(title string) {
	t.chapters++
	if t.err == nil {
		fmt.Fprintf(t.out, "\n%d. %s\n\n", t.chapters, title)
	}
}

func (t *tour) printLine(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(t.out, "   "+strings.TrimSuffix(line, "\n"))
	}
}

func (t *tour) list(ctx context.Context, by agent, present, absent string) {
	if t.err != nil {
		return
	}
	names, err := by.toolNames(ctx)
	if err != nil {
		t.failf("listing the %s's tools: %w", by.role, err)
		return
	}
	t.printLine(by.role + "> tools/list")
	for row := range slices.Chunk(names, 7) {
		t.printLine("  " + strings.Join(row, " "))
	}
	if !slices.Contains(names, present) || slices.Contains(names, absent) {
		t.failf("the %s should list %s, and not %s", by.role, present, absent)
	}
}

// write gives each attempt a new idempotency key, as a careless model does.
func (t *tour) write(ctx context.Context, by agent, tool string, args object, expected string, shown ...string) object {
	keyed := maps.Clone(args)
	keyed["idempotency_key"] = fmt.Sprint("demo-", t.calls)
	return t.call(ctx, by, tool, keyed, expected, shown...)
}

// call prints the shown fields of a result, or the text of a refusal.
func (t *tour) call(ctx context.Context, by agent, tool string, args object, expected string, shown ...string) object {
	if t.err != nil {
		return nil
	}
	t.calls++
	t.printLine(fmt.Sprintf("%s> %s %s", by.role, tool, jsonvalue.Encode(args)))
	result, err := by.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		t.failf("%s: %w", tool, err)
		return nil
	}
	if actual := outcomeOf(result); actual != expected {
		t.failf("%s should end as %s, but ended as %s:\n%s", tool, expected, actual, textOf(result))
		return nil
	}
	if expected == approvalRequired {
		t.waiting, _ = result.Meta[metaRefusal].(object)
	}
	if result.IsError {
		_, refusal, _ := strings.Cut(textOf(result), "\n") // the first line names the organisation
		refusal, _, _ = strings.Cut(refusal, "\ncall_id:")
		t.printLine("  " + strings.ReplaceAll(refusal, "\n", "\n  "))
		return nil
	}
	fields, _ := result.StructuredContent.(object)
	var parts []string
	for _, name := range shown {
		if fields[name] == nil {
			t.failf("the result of %s has no %s", tool, name)
		}
		parts = append(parts, name+": "+jsonvalue.Text(fields[name]))
	}
	t.printLine("  " + strings.Join(parts, ", "))
	return fields
}

func (t *tour) showTrail(ctx context.Context) error {
	var table strings.Builder
	printer, err := audit.NewPrinter(&table, "table")
	if err != nil {
		return err
	}
	recorded := 0
	err = t.ledger.Search(ctx, audit.Filter{Kind: string(audit.Call)}, func(entry audit.Entry) error {
		recorded++
		return printer.Print(entry)
	})
	if err == nil {
		err = printer.Flush()
	}
	if err != nil {
		return err
	}
	t.printLine(table.String())
	if recorded != t.calls {
		return fmt.Errorf("the demo failed: the log has %d of its %d calls", recorded, t.calls)
	}
	verifier := audit.NewVerifier(t.ledger.Signer.PublicKey, nil)
	signed, err := t.ledger.ReadLog(ctx, func(int64) {}, verifier.Add)
	if err != nil {
		return err
	}
	report, err := verifier.Close(signed)
	if err == nil {
		fmt.Fprintf(t.out, "\n   With intents and administrative changes that makes %d records, and they verify.\n", report.Records)
	}
	return err
}
