// Countersign puts AI agents on a company's ERP under Rego policy. docs/commands.md lists its commands.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/cmd/countersign/internal/remote"
	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/proxy/script"
)

func main() {
	script.RunWorkerIfRequested()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a library logs every bad OAuth request there
	if err := rootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(int(remote.AsFailure(err).Status))
	}
}

func rootCommand() *cobra.Command {
	root := group("countersign", "An MCP proxy that puts AI agents on an ERP under Rego policy",
		demoCommand(), initCommand(), importCommand(), checkCommand(), serveCommand(), sampleERPCommand(),
		loginCommand(), logoutCommand(), toolsCommand(), callCommand(), orgsCommand(), stdioCommand(),
		adapterCommand(), doctorCommand(), schemaCommand(),
		orgCommand(), keyCommand(), personCommand(), accessCommand(), connectionCommand(), creditsCommand(), auditCommand(), policyCommand(), appCommand(), callsCommand(),
		backupCommand(), restoreCommand(), reopenCommand(), moveCommand(), rotateCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	countFlagUses(root)
	root.PersistentPreRunE = validateFlags
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	return root
}

// group holds commands. Left to itself, cobra answers a misspelt one with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, DisableFlagsInUseLine: true}
	cmd.FParseErrWhitelist.UnknownFlags = true // they belong to the command that was meant
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, command := range commands {
			names = append(names, command.Name())
		}
		return fmt.Errorf("%s has no command %q; %s", cmd.CommandPath(), args[0], source.SuggestName(args[0], names))
	}
	cmd.AddCommand(commands...)
	return cmd
}

// requireArgCount is cobra.RangeArgs with a message that shows the right form.
func requireArgCount(minimum, maximum int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < minimum:
			return fmt.Errorf("an argument is missing; use %s", cmd.UseLine())
		case len(args) <= maximum:
			return nil
		case args[maximum] == "true" || args[maximum] == "false":
			return fmt.Errorf("unexpected argument %q; join a switch to its value, as in --name=%[1]s", args[maximum])
		default:
			return fmt.Errorf("unexpected argument %q; use %s", args[maximum], cmd.UseLine())
		}
	}
}

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", starter.ConfigFile, "the configuration `file`")
}

func requireFlags(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

// untilInterrupted ends at the first SIGINT or SIGTERM. A second one kills the process as usual.
func untilInterrupted(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
