package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/adapters/recorded"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

func schemas() map[string]map[string]any {
	return map[string]map[string]any{
		"adapter": source.BuildSchema[adapters.Adapter]("Countersign adapter"),
		"config":  source.BuildSchema[config.Config]("Countersign configuration"),
		"tests":   source.BuildSchema[recorded.Suite]("Countersign adapter tests"),
	}
}

func schemaCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "schema (adapter | config | tests)", Short: "Print the JSON Schema of a kind of file, for editors", Args: requireArgCount(1, 1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		all := schemas()
		if all[args[0]] == nil {
			return fmt.Errorf("unknown kind of file %q; %s", args[0], source.SuggestName(args[0], config.SortedKeys(all)))
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(all[args[0]])
	}
	return cmd
}
