package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters/importer"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import DESCRIPTION --out F", Short: "Write an adapter from an OpenAPI, Swagger or OData description, in a file or at a URL", Args: requireArgCount(1, 1),
	}
	var options importer.Options
	flags := cmd.Flags()
	out := flags.String("out", "", "the adapter's `file`")
	force := flags.Bool("force", false, "replace that file if it exists")
	headers := flags.StringArray("header", nil, "send this `'Name: value'` when fetching the description")
	flags.StringSliceVar(&options.Tags, "tag", nil, "take the operations with this `tag`")
	flags.StringArrayVar(&options.Paths, "path", nil, "take the operations at or below this `path`")
	flags.StringSliceVar(&options.EntitySets, "entity-set", nil, "take the operations of this entity `set`")
	flags.StringSliceVar(&options.Bind, "bind", nil, "take a parameter or field from the organisation's vars: `NAME[=VARIABLE]`")
	flags.StringSliceVar(&options.Keep, "keep", nil, "keep this `name` an argument, though it looks like a company or a raw filter")
	requireFlags(cmd, "out")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkOut(*out, args[0], *force); err != nil {
			return err
		}
		description, err := importer.ReadDescription(cmd.Context(), args[0], *headers)
		if err != nil {
			return err
		}
		result, err := importer.Import(description, options)
		if err != nil {
			return fmt.Errorf("%s: %w", importer.FormatLocation(args[0]), err)
		}
		if err := writeOut(*out, result.Text, *force); err != nil {
			return fmt.Errorf("%s cannot be written: %w", *out, cmp.Or(errors.Unwrap(err), err))
		}
		return reportImport(cmd.OutOrStdout(), *out, cmp.Or(importer.ResolveServerURL(args[0], result), "THE_ERP'S_ADDRESS"), result)
	}
	return cmd
}

func checkOut(out, description string, force bool) error {
	existing, err := os.Stat(out)
	if err != nil {
		return nil
	}
	switch source, _ := os.Stat(description); {
	case existing.IsDir():
		return fmt.Errorf("%s is a folder; give --out a file, such as %s", out, filepath.Join(out, "adapter.yaml"))
	case os.SameFile(existing, source):
		return fmt.Errorf("%s is the description itself; give --out another file", out)
	case !force:
		return fmt.Errorf("%s exists; give --out another file, or add --force to replace it and lose its edits", out)
	}
	return nil
}

func writeOut(path, text string, force bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return cmp.Or(err, file.Close())
}

func reportImport(out io.Writer, path, server string, result *importer.Result) error {
	var report strings.Builder
	adapter := result.Adapter
	fmt.Fprintf(&report, "Wrote %s: %s, %d skipped.\n", path, formatCount(int64(len(adapter.Tools)), "tool"), len(result.Skipped))
	for _, skipped := range result.Skipped {
		fmt.Fprintf(&report, "Skipped %s: %s.\n", skipped.Operation, skipped.Reason)
	}
	for _, note := range result.Notes {
		fmt.Fprintf(&report, "Note: %s.\n", note)
	}
	fmt.Fprintf(&report, "\nName it in the configuration:\n\nerps:\n  %s:\n    adapter: %q\n    url: %s\n", adapter.Name, path, server)
	for i, secret := range adapter.Secrets {
		if i == 0 {
			report.WriteString("    secrets:\n")
		}
		fmt.Fprintf(&report, "      %s: ${ERP_%s}\n", secret, strings.ToUpper(secret))
	}
	if adapter.Vars != nil {
		fmt.Fprintf(&report, "\nGive each of its organisations these vars: %s.", strings.Join(adapter.Vars, ", "))
	}
	fmt.Fprintf(&report, "\nNo role holds these tools. Review one, then grant its permission, imported.%s.TOOL.\n", adapter.Name)
	_, err := io.WriteString(out, report.String())
	return err
}
