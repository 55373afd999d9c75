package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/workbench"
)

func policyTestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "test", Short: "Run the policy's Rego tests and tables, with no ERP", Args: requireArgCount(0, 0)}
	configPath, draft := configFlag(cmd), draftFlag(cmd)
	junit := cmd.Flags().String("junit", "", "also write the results to this `file`, as JUnit XML")
	minimum := cmd.Flags().Uint8("min-coverage", 0, "fail if the tests reach less than this `percent` of the lines")
	verbose := cmd.Flags().BoolP("verbose", "v", false, "list the tests that pass too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *minimum > 100 {
			return errors.New("--min-coverage is a percentage, from 0 to 100")
		}
		policy, err := loadPolicy(*configPath, *draft)
		if err != nil {
			return err
		}
		dir := cmp.Or(*draft, policy.Config().Policies)
		if dir == "" {
			return errors.New("the configuration has no policies folder; name one with --policies")
		}
		files, err := policies.ReadTests(dir)
		if err != nil {
			return err
		}
		run, err := workbench.RunTests(cmd.Context(), policy, files)
		if err != nil {
			return err
		}
		passed, failed, skipped := run.CountResults()
		if passed+failed == 0 {
			return fmt.Errorf("no test ran; put a table in %s, in a file that ends in _test.yaml, or rules named test_… in one that ends in _test.rego", dir)
		}
		out := cmd.OutOrStdout()
		printResults(out, run.Results, *verbose)
		percent, err := printCoverage(out, run.Coverage)
		fmt.Fprintf(out, "\n%d passed, %d failed, %d skipped. Coverage: %d%%.\n", passed, failed, skipped, percent)
		if *junit != "" {
			report, errReport := run.MarshalJUnit()
			err = errors.Join(err, errReport, os.WriteFile(*junit, report, 0o644))
		}
		if failed > 0 {
			err = errors.Join(err, fmt.Errorf("%s failed", formatCount(int64(failed), "test")))
		}
		if percent < int(*minimum) {
			err = errors.Join(err, fmt.Errorf("coverage is under %d%%; add tests that reach the missed lines", *minimum))
		}
		return err
	}
	return cmd
}

func printResults(out io.Writer, results []policies.TestResult, verbose bool) {
	printed := false
	for _, r := range results {
		word := "PASS"
		switch {
		case r.Skipped:
			word = "SKIP"
		case r.Failures != nil:
			word = "FAIL"
		case !verbose:
			continue
		}
		heading := fmt.Sprintf("%s %s:%d: %s", word, r.File, r.Line, r.Name)
		fmt.Fprintln(out, strings.Join(audit.Printable(append([]string{heading}, r.Failures...)...), "\n  "))
		printed = true
	}
	if printed {
		fmt.Fprintln(out)
	}
}

// printCoverage rounds down, so that 100 means every line.
func printCoverage(out io.Writer, files []policies.FileCoverage) (percent int, _ error) {
	share := func(lines, missed int) int {
		if lines == 0 {
			return 100
		}
		return 100 * (lines - missed) / lines
	}
	var rows [][]string
	var lines, missed int
	for _, file := range files {
		lines, missed = lines+file.Lines, missed+len(file.UncoveredLines)
		rows = append(rows, []string{file.File, fmt.Sprint(share(file.Lines, len(file.UncoveredLines)), "%"), cmp.Or(formatLineRanges(file.UncoveredLines), "-")})
	}
	return share(lines, missed), printTable(out, "FILE COVERED MISSED_LINES", rows)
}

// formatLineRanges writes 3, 4, 5, 9 as "3-5, 9".
func formatLineRanges(lines []int) string {
	var parts []string
	for first, last := 0, 0; first < len(lines); first = last + 1 {
		for last = first; last+1 < len(lines) && lines[last+1] == lines[last]+1; {
			last++
		}
		parts = append(parts, fmt.Sprint(lines[first]))
		if last > first {
			parts[len(parts)-1] += fmt.Sprint("-", lines[last])
		}
	}
	return strings.Join(parts, ", ")
}
