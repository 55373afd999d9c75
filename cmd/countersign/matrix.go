package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/workbench"
)

type matrixOptions struct {
	config, draft                      *string
	org, by, revision, against, format string
}

func policyMatrixCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "matrix", Short: "Show who may list which tool, or how that has changed", Args: requireArgCount(0, 0)}
	o := &matrixOptions{config: configFlag(cmd), draft: draftFlag(cmd)}
	cmd.Flags().StringVar(&o.org, "org", "", "the `organisation`, if there are several")
	cmd.Flags().StringVar(&o.by, "by", "role", "the columns: role, person or key")
	cmd.Flags().StringVar(&o.revision, "revision", "", "an earlier `revision`, in place of the configuration's policy")
	cmd.Flags().StringVar(&o.against, "against", "", "show only what differs from this `revision` or folder")
	cmd.Flags().StringVar(&o.format, "format", "table", "table or csv")
	cmd.MarkFlagsMutuallyExclusive("policies", "revision")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.format = strings.ToLower(o.format)
		if o.format != "table" && o.format != "csv" {
			return fmt.Errorf("unknown format %q; use table or csv", o.format)
		}
		if o.by == "role" && o.revision == "" && (o.against == "" || isDirectory(o.against)) {
			return o.print(cmd.Context(), admin{out: cmd.OutOrStdout()}, nil)
		}
		return runOnLedger(cmd, *o.config, existingLedger, nil, o.print)
	}
	return cmd
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (o *matrixOptions) load(a admin, revision, directory string) (*policies.Policy, error) {
	if revision != "" {
		return workbench.NewRevisions(a.ledger).Get(revision)
	}
	return loadPolicy(*o.config, directory)
}

func (o *matrixOptions) print(_ context.Context, a admin, _ []string) error {
	callers := map[string]workbench.CallerLister{"role": workbench.ListRoleCallers, "person": workbench.NewPersonLister(a.ledger), "key": workbench.NewKeyLister(a.ledger)}[o.by]
	if callers == nil {
		return fmt.Errorf("--by %q is not role, person or key", o.by)
	}
	policy, err := o.load(a, o.revision, *o.draft)
	if err != nil {
		return err
	}
	if o.org, err = chooseOrg(policy.Config(), o.org); err != nil {
		return err
	}
	matrix, err := workbench.BuildMatrix(policy, o.org, callers)
	rows := matrixRows(matrix)
	if o.against != "" && err == nil {
		rows, err = o.difference(a, matrix, callers)
	}
	if err != nil {
		return err
	}
	if o.format == "csv" {
		return audit.WriteCSV(a.out, rows)
	}
	for i, row := range rows {
		rows[i] = audit.Printable(row...)
	}
	return printRows(a.out, rows)
}

func matrixRows(matrix workbench.Matrix) [][]string {
	rows := [][]string{append([]string{"tool"}, matrix.Callers...)}
	for _, row := range matrix.Rows {
		cells := []string{row.Tool}
		for _, lists := range row.Lists {
			cells = append(cells, map[bool]string{true: "yes", false: "no"}[lists])
		}
		rows = append(rows, cells)
	}
	return rows
}

func (o *matrixOptions) difference(a admin, matrix workbench.Matrix, callers workbench.CallerLister) ([][]string, error) {
	revision, directory := o.against, ""
	if isDirectory(o.against) {
		revision, directory = "", o.against
	}
	policy, err := o.load(a, revision, directory)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--against takes a folder or a revision"), err)
	}
	earlier, err := workbench.BuildMatrix(policy, o.org, callers)
	var rows [][]string
	for change, cells := range map[string][]workbench.Cell{"gains": matrix.Without(earlier), "loses": earlier.Without(matrix)} {
		for _, cell := range cells {
			rows = append(rows, []string{cell.Caller, change, cell.Tool})
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return slices.Insert(rows, 0, []string{o.by, "change", "tool"}), err
}
