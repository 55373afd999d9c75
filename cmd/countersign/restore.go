package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/proxy/pipeline"
	"github.com/countersign-mcp/countersign/snapshot"
)

const (
	afterRestore = `The ledger is as it was at %s, and serves nobody until you run ` + "`countersign reopen`" + `. It has forgotten all since. First:
- revoke again the keys, people and access that were taken away, and block again what was blocked;
- repeat any erasure, password change and key rotation;
- deduct the credits that were spent since, and allow for the charges that budgets no longer count.
If you have a later audit export, restore into an empty ledger with --audit-export instead.
Everyone must sign in again, and pending approvals are withdrawn.
`
	afterRestoreWithExport = `The ledger serves nobody until you run ` + "`countersign reopen`" + `. It knows of no write or revocation after %s.
Everyone must sign in again, and pending approvals are withdrawn.
`
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Fill an empty ledger from a backup; it stays shut until reopen", Args: requireArgCount(1, 1)}
	exportPath := cmd.Flags().String("audit-export", "", "a `file` that audit export wrote after the backup; its writes and revocations are applied")
	keyText := cmd.Flags().String("audit-key", "", "the `text` that audit key last printed, if the export needs it after a key rotation")
	return withImportAction(cmd, func(ctx context.Context, basics *config.Basics, args []string) (string, error) {
		if !cmd.Flags().Changed("audit-export") {
			if *keyText != "" {
				return "", errors.New("--audit-key needs --audit-export")
			}
			backedUp, _, err := ledger.RestoreWithExport(ctx, getActor(), args[0], basics.DataDir, basics.Database, nil)
			return fmt.Sprintf(afterRestore, formatTime(backedUp)), err
		}
		report, err := restoreWithExport(ctx, basics, args[0], *exportPath, *keyText)
		if err != nil {
			return "", err
		}
		printExportReport(cmd.OutOrStdout(), report)
		return fmt.Sprintf(afterRestoreWithExport, formatTime(report.LastRecordTime)), nil
	})
}

func restoreWithExport(ctx context.Context, basics *config.Basics, backupPath, exportPath, keyText string) (*ledger.ExportReport, error) {
	file, err := os.Open(exportPath)
	if err != nil {
		return nil, fmt.Errorf("--audit-export: %w", err)
	}
	defer file.Close()
	loaded, err := snapshot.Open(basics.Path)
	if err != nil {
		return nil, fmt.Errorf("--audit-export needs the configuration and its adapters, to rebuild the writes: %w", err)
	}
	export := &ledger.AuditExport{Reader: file, Calls: pipeline.CallRebuilder{Snapshot: loaded}, Groups: loaded.Config.ListOrgsForGroups}
	if keyText != "" {
		key, err := audit.ParsePublicKey(keyText)
		if err != nil {
			return nil, fmt.Errorf("--audit-key: %w", err)
		}
		export.TrustedKey = &key
	}
	_, report, err := ledger.RestoreWithExport(ctx, getActor(), backupPath, basics.DataDir, basics.Database, export)
	return report, err
}

func printExportReport(out io.Writer, report *ledger.ExportReport) {
	fmt.Fprintf(out, "Applied %s from the audit export, which reaches %s:\n", formatCount(report.RecordCount, "record"), formatTime(report.LastRecordTime))
	fmt.Fprintf(out, "  writes: %d\n  settlements: %d\n  erased records: %d\n", report.WriteCount, report.SettlementCount, report.ErasedCount)
	for _, action := range slices.Sorted(maps.Keys(report.AdminCounts)) {
		fmt.Fprintf(out, "  %s: %d\n", action, report.AdminCounts[action])
	}
	for _, note := range report.Notes {
		fmt.Fprintln(out, note)
	}
	for _, reason := range report.KeySuspensions {
		fmt.Fprintf(out, "The keys stay suspended, because %s.\n", reason)
	}
	if report.WriteSuspension != "" {
		fmt.Fprintf(out, "Writes stay suspended, because %s.\n", report.WriteSuspension)
	}
}
