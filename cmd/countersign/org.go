package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

func orgCommand() *cobra.Command {
	show := withLedger(&cobra.Command{Use: "show ORG", Short: "Show an organisation's switches", Args: requireArgCount(1, 1)}, anyLedger,
		func(_ context.Context, a admin, args []string) error {
			if err := a.checkOrg(args[0]); err != nil {
				return err
			}
			return a.printOrgs(args)
		})
	list := withLedger(&cobra.Command{Use: "list", Short: "List the organisations and their switches", Args: requireArgCount(0, 0)}, anyLedger,
		func(_ context.Context, a admin, _ []string) error {
			if a.basics.OrgsErr != nil {
				return a.basics.OrgsErr
			}
			return a.printOrgs(config.SortedKeys(a.basics.Orgs))
		})
	return group("org", "Open and block organisations", orgSetCommand(), show, list)
}

func orgSetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set ORG", Short: "Change the switches that are given, from the next request", Args: requireArgCount(1, 1)}
	toggle := func(name, usage string) func() *bool {
		value := cmd.Flags().Bool(name, false, usage)
		return func() *bool {
			if cmd.Flags().Changed(name) {
				return value
			}
			return nil
		}
	}
	access := toggle("default-access", "let the organisation's callers in")
	send := toggle("default-send", "let its people use tools that send")
	blocked := toggle("blocked", "refuse all its callers, whatever they were granted")
	sendBlocked := toggle("send-blocked", "refuse all its sending, whatever was granted")
	events := toggle("events", "let its people use list_events")
	configPath := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change := ledger.AccessChange{DefaultAccess: access(), DefaultSend: send(), Blocked: blocked(), SendBlocked: sendBlocked(), Events: events()}
		need := anyLedger
		if grants(change) {
			need = requireValidConfig
		}
		return runOnLedger(cmd, *configPath, need, args, withCheckpoint(func(_ context.Context, a admin, args []string) error {
			return a.setOrg(args[0], change)
		}))
	}
	return cmd
}

func isSetTo(toggle *bool, value bool) bool { return toggle != nil && *toggle == value }

// grants is false for any change that blocks, since a block beats every grant.
func grants(c ledger.AccessChange) bool {
	return !isSetTo(c.Blocked, true) && (isSetTo(c.DefaultAccess, true) || isSetTo(c.DefaultSend, true) || isSetTo(c.Blocked, false) || isSetTo(c.SendBlocked, false))
}

func restricts(c ledger.AccessChange) bool {
	return isSetTo(c.DefaultAccess, false) || isSetTo(c.DefaultSend, false) || isSetTo(c.Blocked, true) || isSetTo(c.SendBlocked, true)
}

func (a admin) setOrg(org string, change ledger.AccessChange) error {
	if err := a.checkOrg(org); err != nil {
		return err
	}
	if change != (ledger.AccessChange{}) {
		if _, err := a.ledger.SetOrgSettings(a.actor, org, change); err != nil {
			return err
		}
	}
	if restricts(change) {
		a.noteIfNoServer()
	}
	return a.printOrgs([]string{org})
}

func (a admin) printOrgs(orgs []string) error {
	var rows [][]string
	for _, org := range orgs {
		access, err := a.ledger.GetOrgSettings(org)
		if err != nil {
			return err
		}
		rows = append(rows, []string{
			org, strconv.FormatBool(access.DefaultAccess), strconv.FormatBool(access.DefaultSend),
			strconv.FormatBool(access.Blocked), strconv.FormatBool(access.SendBlocked), strconv.FormatBool(access.Events), cmp.Or(a.basics.Orgs[org], org),
		})
	}
	return printTable(a.out, "ORG DEFAULT-ACCESS DEFAULT-SEND BLOCKED SEND-BLOCKED EVENTS NAME", rows)
}
