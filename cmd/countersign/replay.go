package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/workbench"
)

// changeReport prints changes as they come, as JSON, or else at the end, grouped by rule.
type changeReport struct {
	asJSON, failOnAllow bool
	limit               int
	since, until, org   string

	out             *bufio.Writer
	groups          map[string]*changeGroup
	changed, looser int64
}

type changeGroup struct {
	count int64
	rows  [][]string
}

func changeFlags(cmd *cobra.Command) *changeReport {
	r := &changeReport{groups: map[string]*changeGroup{}}
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print one line for each changed call, and nothing else, on stdout")
	cmd.Flags().BoolVar(&r.failOnAllow, "fail-on-allow", false, "fail if any call is newly allowed, or needs less approval")
	cmd.Flags().IntVar(&r.limit, "limit", 20, "how many calls to list under each rule")
	cmd.Flags().StringVar(&r.since, "since", "", "from this `time` on: a duration ago such as 30d, or a date or time in UTC")
	cmd.Flags().StringVar(&r.until, "until", "", "before this `time`")
	cmd.Flags().StringVar(&r.org, "org", "", "only this `organisation`")
	return r
}

func (r *changeReport) begin(a admin) (filter audit.Filter, err error) {
	r.out, filter.Org = bufio.NewWriter(a.out), r.org
	if filter.Since, err = parseTime("since", r.since, ago, time.UTC); err == nil {
		filter.Until, err = parseTime("until", r.until, ago, time.UTC)
	}
	if err == nil && r.org != "" {
		err = a.checkOrg(r.org)
	}
	return filter, err
}

func (r *changeReport) add(change workbench.Change) error {
	r.changed++
	if change.Looser {
		r.looser++
	}
	if r.asJSON {
		return json.NewEncoder(r.out).Encode(change)
	}
	rules := strings.Join(change.Rules, ", ")
	if rules == "" {
		rules = "no one rule"
	} else if change.Looser {
		rules += " of the earlier policy"
	}
	heading := fmt.Sprintf("%s: %s -> %s", rules, change.Before, change.After)
	if r.groups[heading] == nil {
		r.groups[heading] = &changeGroup{}
	}
	group := r.groups[heading]
	group.count++
	if len(group.rows) < r.limit {
		group.rows = append(group.rows, audit.Printable("  "+change.CallID, formatTime(change.Time), change.Org, change.Caller, change.Tool, strings.Join(change.Reasons, " ")))
	}
	return nil
}

// end prints the groups and the summary, which stays out of JSON's way.
func (r *changeReport) end(notes io.Writer, summary string) error {
	for _, heading := range slices.Sorted(maps.Keys(r.groups)) {
		group := r.groups[heading]
		fmt.Fprintf(r.out, "%s, %s\n", heading, formatCount(group.count, "call"))
		if err := printRows(r.out, group.rows); err != nil {
			return err
		}
		if more := group.count - int64(len(group.rows)); more > 0 {
			fmt.Fprintf(r.out, "  and %d more; --json lists all\n", more)
		}
		fmt.Fprintln(r.out)
	}
	if !r.asJSON {
		notes = r.out
	}
	fmt.Fprint(notes, summary)
	if err := r.out.Flush(); err != nil || !r.failOnAllow || r.looser == 0 {
		return err
	}
	return fmt.Errorf("the draft newly allows %s", formatCount(r.looser, "call"))
}

func policyReplayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay", Short: "List the recorded calls that a draft would decide otherwise", Args: requireArgCount(0, 0)}
	draftDir, report, bar := draftFlag(cmd), changeFlags(cmd), progressFlag(cmd, "replaying", isTerminal(os.Stderr))
	currentPolicy := cmd.Flags().Bool("todays-config", false, "use the configuration's roles, budgets and variables, not those of each call's time")
	return withLedger(cmd, existingLedger, func(ctx context.Context, a admin, _ []string) error {
		filter, err := report.begin(a)
		if err != nil {
			return err
		}
		draft, err := loadPolicy(a.basics.Path, *draftDir)
		if err != nil {
			return err
		}
		size, err := a.ledger.GetLogSize()
		if err != nil {
			return err
		}
		replay := workbench.NewReplay(a.ledger, draft)
		replay.Since, replay.Until, replay.Org, replay.CountedUntil, replay.UseCurrentConfig = filter.Since, filter.Until, filter.Org, filter.Since, *currentPolicy
		bar.begin(size)
		err = replay.Run(ctx, 0, size, report.add, bar.advance)
		bar.end()
		if err != nil {
			return err
		}
		var summary strings.Builder
		fmt.Fprintf(&summary, "Judged %s: %d changed, %d newly allowed.\n", formatCount(int64(replay.EvaluatedCount), "call"), report.changed, report.looser)
		for _, reasonText := range slices.Sorted(maps.Keys(replay.SkippedCounts)) {
			fmt.Fprintf(&summary, "Could not judge %s: %s.\n", formatCount(int64(replay.SkippedCounts[reasonText]), "call"), reasonText)
		}
		return report.end(a.notes, summary.String())
	})
}

func policyShadowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "shadow", Short: "List the calls that a shadow policy has decided otherwise", Args: requireArgCount(0, 0)}
	report := changeFlags(cmd)
	return withLedger(cmd, existingLedger, func(ctx context.Context, a admin, _ []string) error {
		filter, err := report.begin(a)
		filter.Kind = string(audit.Shadow)
		if err == nil {
			err = a.ledger.Search(ctx, filter, func(entry audit.Entry) error {
				change, _, err := workbench.ParseChange(entry)
				if err != nil {
					return err
				}
				return report.add(change)
			})
		}
		if err != nil {
			return err
		}
		return report.end(a.notes, fmt.Sprintf("The shadow policy differed on %s, and newly allowed %d.\n", formatCount(report.changed, "call"), report.looser))
	})
}
