package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
)

func auditCommand() *cobra.Command {
	key := withLedger(&cobra.Command{Use: "key", Short: "Print the public key that checks the log", Args: requireArgCount(0, 0)}, anyLedger,
		func(_ context.Context, a admin, _ []string) error {
			_, err := fmt.Fprintln(a.out, a.ledger.Signer.PublicKey)
			return err
		})
	return group("audit", "Export, verify, search and erase the audit log",
		auditExportCommand(), auditVerifyCommand(), key, auditSearchCommand(), auditEraseCommand())
}

func auditExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Write the whole log as JSON Lines, ending in a signed checkpoint", Args: requireArgCount(0, 0)}
	// On one terminal, the records would tear the bar apart.
	bar := progressFlag(cmd, "exporting", isTerminal(os.Stderr) && !isTerminal(os.Stdout))
	return withLedger(cmd, existingLedger, withCheckpoint(func(ctx context.Context, a admin, _ []string) error {
		defer bar.end()
		out := bufio.NewWriterSize(a.out, 256<<10)
		signed, err := a.ledger.ReadLog(ctx, bar.begin, func(entry audit.Entry) error {
			bar.advance(1)
			_, err := out.Write(entry.AppendLine(out.AvailableBuffer()))
			return err
		})
		if err == nil {
			_, err = out.Write(audit.EncodeCheckpointLine(signed))
		}
		if err != nil {
			return err
		}
		return out.Flush()
	}))
}

func auditSearchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "search", Short: "Print the records that match all the filters, oldest first", Args: requireArgCount(0, 0)}
	filter := audit.Filter{InnerCalls: true}
	cmd.Flags().StringVar(&filter.Caller, "caller", "", "a caller's id or `name`")
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "a tool's `name`")
	cmd.Flags().StringVar(&filter.Outcome, "outcome", "", "an `outcome`, or a refusal's reason")
	cmd.Flags().StringVar(&filter.Org, "org", "", "an `organisation`")
	cmd.Flags().StringVar(&filter.CallID, "call", "", "a call's `id`; that of a script also finds the calls that it made")
	cmd.Flags().StringVar(&filter.Kind, "kind", "", "a `kind` of record: "+strings.Join(audit.Kinds(), ", "))
	since := cmd.Flags().String("since", "", "from this `time` on: a duration ago such as 24h, or a date or time in UTC")
	until := cmd.Flags().String("until", "", "before this `time`")
	format := cmd.Flags().String("format", "table", "table, json or csv")
	return withLedger(cmd, existingLedger, func(ctx context.Context, a admin, _ []string) (err error) {
		if err := filter.Check(); err != nil {
			return err
		}
		if filter.Since, err = parseTime("since", *since, ago, time.UTC); err != nil {
			return err
		}
		if filter.Until, err = parseTime("until", *until, ago, time.UTC); err != nil {
			return err
		}
		if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
			return errors.New("--since must be earlier than --until; a date means the start of that day")
		}
		return a.search(ctx, filter, *format)
	})
}

func (a admin) search(ctx context.Context, filter audit.Filter, format string) error {
	out := bufio.NewWriter(a.out)
	printer, err := audit.NewPrinter(out, format)
	if err != nil {
		return err
	}
	found := false
	err = a.ledger.Search(ctx, filter, func(entry audit.Entry) error {
		found = true
		if filter.Org == "" {
			return printer.Print(entry)
		}
		entry, err := a.ledger.RestrictToOrg(entry)
		if err != nil {
			return err
		}
		return printer.Print(entry)
	})
	// The log outlives the configuration, so an organisation is unknown only if neither has it.
	if err == nil && !found && filter.Org != "" {
		err = a.checkOrg(filter.Org)
	}
	if err == nil {
		err = printer.Flush()
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

func auditEraseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "erase", Short: "Remove arguments, facts and stored replies for good; the log still verifies", Args: requireArgCount(0, 0)}
	var erasure ledger.Erasure
	cmd.Flags().StringVar(&erasure.CallID, "call", "", "of the call with this `id`")
	cmd.Flags().StringVar(&erasure.Containing, "containing", "", "of the records that hold this `text`, in any letter case")
	before := cmd.Flags().String("before", "", "of the records before this `time`: a duration ago such as 90d, or a date or time in UTC")
	cmd.MarkFlagsOneRequired("call", "containing", "before")
	return withLedger(cmd, existingLedger, withCheckpoint(func(ctx context.Context, a admin, _ []string) (err error) {
		if erasure.Before, err = parseTime("before", *before, ago, time.UTC); err != nil {
			return err
		}
		erased, err := a.ledger.Erase(ctx, a.actor, erasure)
		if err == nil || erased > 0 {
			fmt.Fprintf(a.out, "Erased the details of %s.\n", formatCount(int64(erased), "record"))
		}
		return err
	}))
}

func formatCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
