package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

func appCommand() *cobra.Command {
	var org string
	command := func(use, short string, args int, need prerequisite, run adminFunc) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: requireArgCount(args, args)}
		cmd.Flags().StringVar(&org, "org", "", "the `organisation`")
		requireFlags(cmd, "org")
		return withLedger(cmd, need, func(ctx context.Context, a admin, args []string) error {
			if err := a.checkOrg(org); err != nil {
				return err
			}
			return run(ctx, a, args)
		})
	}
	return group("app", "Install and remove an organisation's apps",
		command("install APP", "Add an app's tools, rules and skills, from the next request", 1, requireValidConfig,
			withCheckpoint(func(_ context.Context, a admin, args []string) error { return a.installApp(org, args[0]) })),
		command("remove APP", "Take them away again", 1, existingLedger,
			withCheckpoint(func(_ context.Context, a admin, args []string) error { return a.removeApp(org, args[0]) })),
		command("list", "List the apps that are offered or installed", 0, requireValidConfig,
			func(_ context.Context, a admin, _ []string) error { return a.listApps(org) }))
}

func (a admin) installedApps(org string) ([]string, error) {
	access, err := a.ledger.GetOrgSettings(org)
	return strings.Fields(access.Apps), err
}

func (a admin) installApp(org, app string) error {
	if offered := a.config.ListOrgApps(org); !slices.Contains(offered, app) {
		return fmt.Errorf("%s names no app %q for the ERP of %s; %s", a.config.Path, app, org, source.SuggestName(app, offered))
	}
	if err := a.ledger.SetApp(a.actor, org, app, true); err != nil {
		return err
	}
	fmt.Fprintf(a.notes, "Installed %s for %s. A caller lists its tools once a role grants their permissions, which start with %q.\n", app, org, app+".")
	return nil
}

func (a admin) removeApp(org, app string) error {
	installed, err := a.installedApps(org)
	if err == nil && !slices.Contains(installed, app) {
		err = fmt.Errorf("%s has not installed %q; %s", org, app, source.SuggestName(app, installed))
	}
	if err != nil {
		return err
	}
	a.noteIfNoServer()
	return a.ledger.SetApp(a.actor, org, app, false)
}

func (a admin) listApps(org string) error {
	installed, err := a.installedApps(org)
	if err != nil {
		return err
	}
	directories := map[string]string{}
	for _, app := range installed {
		directories[app] = "(no longer in the configuration)"
	}
	for _, app := range a.config.ListOrgApps(org) {
		directories[app] = a.config.Apps[app].Directory
	}
	var rows [][]string
	for _, app := range config.SortedKeys(directories) {
		rows = append(rows, []string{app, strconv.FormatBool(slices.Contains(installed, app)), directories[app]})
	}
	return printTable(a.out, "APP INSTALLED FOLDER", rows)
}
