package main

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
)

func sampleERPCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sample-erp", Short: "Run the sample ERP alone, with fresh fictional books", Args: requireArgCount(0, 0)}
	address := cmd.Flags().String("listen", starter.ERPListen, "the `address` to listen on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The sample ERP listens on http://%s\n", listener.Addr())
		return starter.ServeERP(ctx, listener)
	}
	return cmd
}
