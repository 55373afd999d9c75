package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/proxy"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check (--config F | --adapter F)", Short: "Report each fault in the files, with its line", Args: requireArgCount(0, 0)}
	configPath := configFlag(cmd)
	adapter := cmd.Flags().String("adapter", "", "an adapter's `file`, or the name of a shipped one, to check alone")
	cmd.MarkFlagsMutuallyExclusive("config", "adapter")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		check, path := proxy.Check, *configPath
		if *adapter != "" {
			check, path = checkAdapter, *adapter
		}
		summary, err := check(path)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(summary))
		}
		return err
	}
	return cmd
}

func checkAdapter(path string) (summary string, err error) {
	adapter, err := adapters.Load(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s is valid: %s.", path, formatCount(int64(len(adapter.Tools)), "tool")), nil
}
