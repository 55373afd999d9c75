package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy"
)

func callsCommand() *cobra.Command {
	// Listing can add to the log: it marks the calls of a server that died as unknown.
	list := withLedger(&cobra.Command{Use: "list", Short: "List the writes that are unknown or partial", Args: requireArgCount(0, 0)}, existingLedger,
		withCheckpoint(func(_ context.Context, a admin, _ []string) error {
			calls, err := a.ledger.RecoverOrphanedCalls()
			if err != nil {
				return err
			}
			var rows [][]string
			for _, call := range calls {
				rows = append(rows, []string{call.ID, string(call.State), formatTime(call.Admitted), call.Org, call.Tool, call.CallerName})
			}
			return printTable(a.out, "CALL STATE ADMITTED ORG TOOL CALLER", rows)
		}))
	return group("calls", "Find and settle writes whose outcome is in doubt", list, callsResolveCommand())
}

func callsResolveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resolve ID (--written | --not-written)", Short: "Settle a write as you found it in the ERP", Args: requireArgCount(1, 1)}
	written := cmd.Flags().Bool("written", false, "the ERP holds it: the charges stand, and a repeat is a duplicate")
	notWritten := cmd.Flags().Bool("not-written", false, "the ERP holds nothing of it: the holds are released, and it may be retried")
	note := cmd.Flags().String("note", "", "`text` for the audit log, such as what you checked")
	recordID := cmd.Flags().String("record-id", "", "with --written, the `id` of the record that the call created")
	force := cmd.Flags().Bool("force", false, "settle it although its server may be running, its request may be in flight or the ERP cannot be searched; audited")
	return withLedger(cmd, existingLedger, withCheckpoint(func(ctx context.Context, a admin, args []string) error {
		if *written == *notWritten {
			return errors.New("look in the ERP, then give either --written or --not-written")
		}
		if _, err := a.ledger.RecoverOrphanedCalls(); err != nil {
			return err
		}
		files, err := openForERP(a.basics.Path)
		if err != nil {
			fmt.Fprintf(a.notes, "The ERP cannot be searched, since the files do not load: %v\n", err)
		}
		resolution := ledger.Resolution{By: a.actor, CallID: args[0], Note: *note, Written: *written, RecordID: strings.TrimSpace(*recordID), Force: *force}
		err = proxy.ResolveCall(ctx, a.ledger, files, resolution, func(wait time.Duration) {
			fmt.Fprintf(a.notes, "The call's server was interrupted, and its request may still be in flight. Waiting %s.\n", wait.Round(time.Second))
		})
		if err != nil {
			return explainResolveError(args[0], err)
		}
		result := "not written: its holds are released, and it may be retried"
		if *written {
			result = "written: its charges stand"
		}
		_, err = fmt.Fprintf(a.out, "Call %s is settled as %s.\n", args[0], result)
		return err
	}))
}

// explainResolveError adds what to do next to an error of proxy.ResolveCall.
func explainResolveError(callID string, err error) error {
	const override = "--force overrides this, at the risk of a duplicate write"
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return fmt.Errorf("there is no admitted call %q; `countersign calls list` shows those that can be resolved", callID)
	case errors.Is(err, ledger.ErrSenderRunning):
		return fmt.Errorf("call %s is not settled: %w; wait for that server or stop it, and try again; %s", callID, err, override)
	case errors.Is(err, ledger.ErrRecoveryFailed):
		return fmt.Errorf("call %s is not settled: %w; try again with the server's files and secrets, once the ERP answers; %s", callID, err, override)
	case errors.Is(err, ledger.ErrRecordIDRequired):
		return fmt.Errorf("call %s is not settled: %w; give it with --record-id", callID, err)
	case errors.Is(err, ledger.ErrFoundInERP):
		return fmt.Errorf("call %s is not settled as not written: %w", callID, err)
	default:
		return err
	}
}
