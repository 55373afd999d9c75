package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init DIR", Short: "Write a commented configuration and policy for the sample ERP", Args: requireArgCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			paths, err := starter.Write(args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `Wrote %s. Next:

  countersign sample-erp &
  countersign check --config %[2]s
  countersign policy test --config %[2]s
  countersign org set %[3]s --config %[2]s --default-access=true
  countersign person invite you@example.com --config %[2]s --org %[3]s --role clerk
  countersign key create --config %[2]s --org %[3]s --role clerk --name my-agent --owner you@example.com
  countersign serve --config %[2]s

Then point an MCP client at http://%[4]s/mcp, with the key as its bearer token.
To sign in as a person instead, open the link that person invite prints, and give the client no key.
`, strings.Join(paths, ", "), starter.QuoteShellArgument(paths[0]), starter.Org, starter.Listen)
			return err
		},
	}
}
