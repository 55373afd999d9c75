package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup FILE", Short: "Write the ledger and its keys to a new file, also while servers run", Args: requireArgCount(1, 1)}
	return withLedger(cmd, existingLedger, withCheckpoint(func(ctx context.Context, a admin, args []string) error {
		ctx, stop := untilInterrupted(ctx) // so that no partial copy stays
		defer stop()
		if err := a.ledger.Backup(ctx, a.actor, args[0]); err != nil {
			return err
		}
		_, err := fmt.Fprintf(a.out, "Wrote %s. It holds the keys and business data, unencrypted.\n", args[0])
		return err
	}))
}

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "move", Short: "Take the SQLite ledger in data_dir to the empty PostgreSQL database", Args: requireArgCount(0, 0)}
	return withImportAction(cmd, func(ctx context.Context, basics *config.Basics, _ []string) (string, error) {
		if basics.Database == "" {
			return "", fmt.Errorf("%s has no database; set it to the PostgreSQL URL to move to", basics.Path)
		}
		retired, err := ledger.Move(ctx, getActor(), basics.DataDir, basics.Database)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Moved the ledger. The SQLite file is now %s; delete it once you have a backup.\n", retired)
		}
		return "", err
	})
}

// withImportAction makes cmd fill the ledger that --config names, print the advice that fill returns, and then verify the log.
func withImportAction(cmd *cobra.Command, fill func(context.Context, *config.Basics, []string) (advice string, err error)) *cobra.Command {
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		basics, err := config.LoadBasics(*path)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		advice, err := fill(ctx, basics, args)
		if err != nil {
			return err
		}
		return runOnLedger(cmd, *path, anyLedger, args, withCheckpoint(func(ctx context.Context, a admin, _ []string) error {
			fmt.Fprint(a.notes, advice)
			backedUp, err := a.ledger.AwaitsReopening()
			if !backedUp.IsZero() {
				a.basics.CheckpointFile = "" // its later checkpoints are of what was lost
			}
			v := &verification{bar: &progress{label: "verifying", isEnabled: isTerminal(os.Stderr)}, out: a.out}
			if err = errors.Join(err, a.printSuspension(), v.checkLedger(ctx, a, nil)); err != nil {
				return fmt.Errorf("the ledger was copied, but its log does not verify: %w", err)
			}
			return nil
		}))
	}
	return cmd
}

func reopenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reopen", Short: "Let a restored ledger serve, from the next request", Args: requireArgCount(0, 0)}
	var options ledger.ReopenOptions
	cmd.Flags().BoolVar(&options.AllowKeys, "allow-keys", false, "let the restored keys work, although one may have been revoked since the backup")
	cmd.Flags().BoolVar(&options.AllowWrites, "allow-writes", false, "admit writes, although a retry of one made since the backup would be sent again")
	return withLedger(cmd, existingLedger, withCheckpoint(func(_ context.Context, a admin, _ []string) error {
		waited, err := a.ledger.Reopen(a.actor, options)
		if err != nil {
			return err
		}
		if waited {
			fmt.Fprintln(a.out, "The ledger is open.")
		} else {
			fmt.Fprintln(a.out, "The ledger was already open.")
		}
		if options.AllowKeys {
			fmt.Fprintln(a.out, "The restored keys are allowed.")
		}
		if options.AllowWrites {
			fmt.Fprintln(a.out, "Writes are allowed.")
		}
		return a.printSuspension()
	}))
}

// printSuspension prints each suspension that is in force, with the command that lifts it.
func (a admin) printSuspension() error {
	suspension, err := a.ledger.ReadSuspension()
	if suspension.KeyCount > 0 {
		fmt.Fprintf(a.notes, "Suspended: %s. Revoke again any that was revoked since the backup, then run `countersign reopen --allow-keys`.\n",
			formatCount(int64(suspension.KeyCount), "restored key"))
	}
	if suspension.Writes {
		fmt.Fprintln(a.notes, "Suspended: all writes. Have agents drop their retries, then run `countersign reopen --allow-writes`.")
	}
	return err
}
