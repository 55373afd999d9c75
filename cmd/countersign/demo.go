package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/countersign-mcp/countersign/cmd/countersign/internal/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Start the sample ERP and the proxy, and tour them", Args: requireArgCount(0, 0)}
	exit := cmd.Flags().Bool("exit", false, "stop after the tour")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilInterrupted(cmd.Context())
		defer stop()
		return demo.Run(ctx, cmd.OutOrStdout(), newLogger(cmd.ErrOrStderr(), zap.WarnLevel), !*exit)
	}
	return cmd
}
