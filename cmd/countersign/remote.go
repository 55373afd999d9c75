package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/cmd/countersign/internal/remote"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	maxArgumentBytes  = 2 << 20 // as the server takes
	completionTimeout = 3 * time.Second
)

// printed is a command's result, for people and for --json.
type printed struct {
	text string
	json []byte
}

func urlFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("url", "", "the server's `address`; by default "+remote.URLVariable+", or that of the latest login")
}

// withJSON prints what run returns. With --json, a failure is JSON on stdout too.
func withJSON(cmd *cobra.Command, run func(args []string) (printed, error)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON, also for a failure")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := run(args)
		if err != nil {
			failure := remote.AsFailure(err)
			fields := map[string]any{"message": failure.Message}
			maps.Copy(fields, failure.Fields)
			result.json, failure.Message = jsonvalue.Encode(map[string]any{"error": fields}), printableLines(failure.Message)
			err = failure
		}
		var errPrint error
		if *asJSON {
			_, errPrint = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", result.json)
		} else if err == nil {
			_, errPrint = fmt.Fprintln(cmd.OutOrStdout(), printableLines(strings.TrimSuffix(result.text, "\n")))
		}
		return errors.Join(err, errPrint)
	}
	return cmd
}

// printableLines keeps the ERP's text from steering the terminal.
func printableLines(text string) string {
	return strings.Join(audit.Printable(strings.Split(text, "\n")...), "\n")
}

func withClient(cmd *cobra.Command, run func(ctx context.Context, client *remote.Client, args []string) (printed, error)) *cobra.Command {
	address := urlFlag(cmd)
	return withJSON(cmd, func(args []string) (printed, error) {
		client, err := remote.New(*address)
		if err != nil {
			return printed{}, err
		}
		return run(cmd.Context(), client, args)
	})
}

func asTable(header string, rows [][]string, asJSON []byte) (printed, error) {
	for _, row := range rows {
		audit.Printable(row...)
	}
	var table strings.Builder
	err := printTable(&table, header, rows)
	return printed{table.String(), asJSON}, err
}

func toolsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tools [QUERY...]", Short: "List a server's tools that you may use, or search them", ValidArgsFunction: cobra.NoFileCompletions}
	return withClient(cmd, func(ctx context.Context, client *remote.Client, args []string) (printed, error) {
		tools, err := client.Tools(ctx, strings.Join(args, " "))
		if err != nil {
			return printed{}, err
		}
		rows, entries := make([][]string, len(tools)), make([]any, len(tools))
		for i, tool := range tools {
			rows[i], entries[i] = []string{tool.Name, tool.Title}, jsonvalue.Encoded(tool.JSON)
		}
		return asTable("NAME TITLE", rows, jsonvalue.Encode(entries))
	})
}

func callCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "call TOOL [ARGUMENTS]", Short: "Call a server's tool with a JSON object, or with - to read one from stdin", Args: requireArgCount(1, 2)}
	cmd.ValidArgsFunction = completeTool
	org := cmd.Flags().String("org", "", "the `organisation`, if you have several")
	return withClient(cmd, func(ctx context.Context, client *remote.Client, args []string) (printed, error) {
		arguments, err := readArguments(cmd.InOrStdin(), append(args, "{}")[1], *org)
		if err != nil {
			return printed{}, &remote.Failure{Status: remote.Invalid, Message: err.Error()}
		}
		result, err := client.Call(ctx, args[0], arguments)
		if result.More != "" && cmd.Flag("json").Changed { // only the text says so
			fmt.Fprintf(cmd.ErrOrStderr(), "This result was cut for its length. For the rest, call read_more with the cursor %q\n", result.More)
		}
		return printed{result.Text, result.JSON}, err
	})
}

func readArguments(stdin io.Reader, provided, org string) (_ map[string]any, err error) {
	text := []byte(provided)
	if provided == "-" {
		if text, err = io.ReadAll(io.LimitReader(source.NewBOMReader(stdin), maxArgumentBytes+1)); err != nil {
			return nil, err
		}
	}
	if len(text) > maxArgumentBytes {
		return nil, fmt.Errorf("the arguments are larger than %d MiB", maxArgumentBytes>>20)
	}
	arguments, err := parseObject(text)
	if err != nil || org == "" {
		return arguments, err
	}
	if named, present := arguments["org"]; present && named != any(org) {
		return nil, errors.New("--org and the arguments name different organisations; give one")
	}
	arguments["org"] = org
	return arguments, nil
}

// completeTool asks the server, and offers nothing if that fails.
func completeTool(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	client, err := remote.New(cmd.Flag("url").Value.String())
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	tools, _ := client.Tools(ctx, "")
	for _, tool := range tools {
		if shown := audit.Printable(tool.Name, tool.Title); strings.HasPrefix(tool.Name, prefix) {
			names = append(names, cobra.CompletionWithDesc(shown[0], shown[1]))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func orgsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "orgs", Short: "List the organisations that your sign-in reaches", Args: requireArgCount(0, 0)}
	return withClient(cmd, func(ctx context.Context, client *remote.Client, _ []string) (printed, error) {
		result, err := client.Call(ctx, "list_orgs", nil)
		var orgs struct {
			Items []struct {
				ID, Name string
				Active   bool
				Roles    []string
			}
		}
		if err == nil {
			err = json.Unmarshal(result.JSON, &orgs)
		}
		if err != nil {
			return printed{}, err
		}
		var rows [][]string
		for _, org := range orgs.Items {
			rows = append(rows, []string{org.ID, org.Name, strconv.FormatBool(org.Active), strings.Join(org.Roles, ", ")})
		}
		return asTable("ID NAME ACTIVE ROLES", rows, result.JSON)
	})
}

func stdioCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stdio", Short: "Forward a local MCP host's messages to a server, as you or with a key", Args: requireArgCount(0, 0)}
	address := urlFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := remote.New(*address)
		if err != nil {
			return err
		}
		return client.Relay(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}
