package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
)

// admin is what a command that works on the ledger has at hand.
type admin struct {
	basics *config.Basics
	config *config.Config // nil unless the command grants
	ledger *ledger.Ledger
	actor  string
	out    io.Writer // the result, which a script may read
	notes  io.Writer // all else
}

type adminFunc func(ctx context.Context, a admin, args []string) error

// prerequisite is what a command cannot do without, besides data_dir and database.
type prerequisite int

const (
	// anyLedger works before the first start, and through faults in the configuration:
	// a server goes on with its last good one, so access must still be seen and taken away.
	anyLedger prerequisite = iota
	// existingLedger is the same, for a command whose success on a new ledger would mislead.
	existingLedger
	// requireValidConfig is for a command that grants.
	requireValidConfig
)

const sameLedgerAdvice = "check --config, and that data_dir, database and their variables are the same as the server's"

// withLedger makes cmd run on the ledger that --config names.
func withLedger(cmd *cobra.Command, need prerequisite, run adminFunc) *cobra.Command {
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runOnLedger(cmd, *path, need, args, run) }
	return cmd
}

func runOnLedger(cmd *cobra.Command, configPath string, need prerequisite, args []string, run adminFunc) (err error) {
	a := admin{actor: getActor(), out: cmd.OutOrStdout(), notes: cmd.ErrOrStderr()}
	if need == requireValidConfig {
		if a.config, err = config.LoadForAdmin(configPath); err != nil {
			return err
		}
	}
	if a.basics, err = config.LoadBasics(configPath); err != nil {
		return err
	}
	if a.basics.IsInvalid {
		fmt.Fprintf(a.notes, "%s has faults, which do not stop this command; `countersign check` lists them.\n", configPath)
	}
	if a.ledger, err = a.openLedger(cmd.Context(), need); err != nil {
		return err
	}
	return errors.Join(run(cmd.Context(), a, args), a.ledger.Close())
}

// openLedger speaks up whenever this may not be the server's ledger.
func (a admin) openLedger(ctx context.Context, need prerequisite) (*ledger.Ledger, error) {
	if need != existingLedger {
		store, err := ledger.Open(ctx, a.basics.DataDir, a.basics.Database)
		if err == nil && store.Created {
			fmt.Fprintf(a.notes, "Created a new ledger at %s. If a server already has one, this command does not reach it: %s.\n", store.Path, sameLedgerAdvice)
		}
		return store, err
	}
	store, err := ledger.OpenExisting(ctx, a.basics.DataDir, a.basics.Database)
	if errors.Is(err, ledger.ErrMissing) {
		return nil, fmt.Errorf("%w; %s", err, sameLedgerAdvice)
	}
	if err != nil {
		return nil, err
	}
	// A backup holds no replica registrations, so a restored ledger has none until a server starts on it.
	if backupTime, err := store.AwaitsReopening(); err == nil && !backupTime.IsZero() {
		return store, nil
	}
	if ever, _ := store.GetServingStatus(); !ever {
		fmt.Fprintf(a.notes, "No server has ever run on the ledger at %s. If one should have, %s.\n", store.Path, sameLedgerAdvice)
	}
	return store, nil
}

// noteIfNoServer follows a block or a revocation, which stops nobody if it went to the wrong ledger.
func (a admin) noteIfNoServer() {
	if _, now := a.ledger.GetServingStatus(); !now {
		fmt.Fprintf(a.notes, "No server is running on the ledger at %s. If one is running, this change has not reached it.\n", a.ledger.Path)
	}
}

// withCheckpoint signs what a command has added to the log, since no server may be running to do it.
func withCheckpoint(run adminFunc) adminFunc {
	return func(ctx context.Context, a admin, args []string) error {
		if err := run(ctx, a, args); err != nil {
			return err
		}
		if _, err := a.ledger.SignCheckpoint(ctx); err != nil {
			return fmt.Errorf("the command was carried out, but the audit log could not be sealed: %w", err)
		}
		return nil
	}
}

// getActor names the operating system's user. In a container that user may have only a number.
func getActor() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return "os:" + current.Username
	}
	return "os:" + strconv.Itoa(os.Getuid())
}

// checkOrg refuses a misspelt organisation. Unless the command grants, one that only the ledger knows will do:
// the file may have lost it while a server still serves it.
func (a admin) checkOrg(org string) error {
	if _, existing := a.basics.Orgs[org]; existing {
		return nil
	}
	if a.config == nil {
		keys, errKeys := a.ledger.ListKeys(org)
		access, errAccess := a.ledger.GetOrgSettings(org)
		if err := errors.Join(errKeys, errAccess); err != nil || org != "" && len(keys) > 0 || access != (ledger.Access{}) {
			return err
		}
	}
	if a.basics.OrgsErr != nil && org != "" {
		fmt.Fprintf(a.notes, "Check the spelling of %q: it has no key and no access, and the organisations in %s cannot be read.\n", org, a.basics.Path)
		return nil
	}
	return fmt.Errorf("%s has no organisation %q; %s", a.basics.Path, org, source.SuggestName(org, config.SortedKeys(a.basics.Orgs)))
}

func printTable(out io.Writer, header string, rows [][]string) error {
	return printRows(out, append([][]string{strings.Fields(header)}, rows...))
}

func printRows(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// Which way from now a duration counts.
const (
	ago   = -1
	ahead = 1
)

// parseTime reads a flag as a duration from now, a date, which starts at midnight in zone, or an exact time.
func parseTime(flag, text string, direction time.Duration, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if duration, err := source.ParseDuration(text); err == nil {
		return time.Now().Add(direction * duration), nil
	}
	representation := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		// The first instant of year 1 would pass for no time at all.
		if parsed, err := time.ParseInLocation(layout, representation, zone); err == nil && parsed.Year() > 1 {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("--%s %q is not a time; give a duration (90d, 12h), a date (2030-01-31) or a time (2030-01-31T09:00:00Z)", flag, text)
}
