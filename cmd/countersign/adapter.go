package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/recorded"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const maxArgumentDepth = 32

func adapterCommand() *cobra.Command {
	return group("adapter", "Test an adapter, or try one call", adapterTestCommand(), adapterTryCommand())
}

func adapterTestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "test FILE...", Short: "Run an adapter against recorded requests and replies", Args: requireArgCount(1, 1000)}
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		var faults []error
		var ran, failed int64
		for _, file := range files {
			suite, err := recorded.Load(file)
			if err != nil {
				faults = append(faults, err)
				continue
			}
			for _, result := range suite.Run(cmd.Context()) {
				ran++
				if result.Err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), "ok     ", result.Name)
				} else {
					failed++
					fmt.Fprintf(cmd.OutOrStdout(), "FAILED  %s\n%v\n", result.Name, result.Err)
				}
			}
		}
		if failed > 0 {
			faults = append(faults, fmt.Errorf("%d of %s failed", failed, formatCount(ran, "test")))
		}
		if faults == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s passed.\n", formatCount(ran, "test"))
		}
		return errors.Join(faults...)
	}
	return cmd
}

func adapterTryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "try TOOL [ARGUMENTS] --org ORG", Short: "Print the requests of a call, and send only its reads", Args: requireArgCount(1, 2)}
	configPath := configFlag(cmd)
	orgID := cmd.Flags().String("org", "", "the `organisation` whose ERP and variables are used")
	requireFlags(cmd, "org")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := openForERP(*configPath)
		if err != nil {
			return err
		}
		org := files.Orgs[*orgID]
		if org == nil {
			return fmt.Errorf("unknown organisation %q; %s", *orgID, source.SuggestName(*orgID, config.SortedKeys(files.Orgs)))
		}
		if !org.SharedLogin {
			return errors.New("this ERP takes only people's own logins; to try it, give one under its secrets")
		}
		tool := org.ERP.Adapter.Tools[args[0]]
		if tool == nil {
			return fmt.Errorf("unknown tool %q; %s", args[0], source.SuggestName(args[0], config.SortedKeys(org.ERP.Adapter.Tools)))
		}
		arguments, err := parseArguments(tool, append(args, "{}")[1])
		if err != nil {
			return err
		}
		rehearsal, failure := org.ERP.NewExecution(tool, adapters.Call{ID: rand.Text(), Time: time.Now(), Org: org.Org, Args: arguments}).DryRun(cmd.Context())
		printRehearsal(cmd.OutOrStdout(), rehearsal)
		if failure != nil {
			return errors.Join(fmt.Errorf("%s: %s", failure.Kind.Reason(), failure.Message), failure.Cause)
		}
		return nil
	}
	return cmd
}

func parseArguments(tool *adapters.Tool, text string) (map[string]any, error) {
	arguments, err := parseObject([]byte(text))
	if err != nil {
		return nil, err
	}
	return tool.Validate(arguments)
}

func parseObject(text []byte) (map[string]any, error) {
	const remedy = `the arguments must be one JSON object, such as '{"id": "7"}'`
	decoded, err := jsonvalue.Decode(text, maxArgumentDepth)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remedy, err)
	}
	arguments, ok := decoded.(map[string]any)
	if !ok {
		return nil, errors.New(remedy)
	}
	return arguments, nil
}

func printRehearsal(out io.Writer, rehearsal adapters.DryRunResult) {
	parts := rehearsal.Requests
	if len(rehearsal.Facts) > 0 {
		parts = append(parts, "# facts\n"+jsonvalue.Text(rehearsal.Facts))
	}
	if rehearsal.Result != nil {
		parts = append(parts, "# result\n"+jsonvalue.Text(rehearsal.Result))
	}
	if parts != nil {
		fmt.Fprintln(out, strings.Join(parts, "\n\n"))
	}
}
