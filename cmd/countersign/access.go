package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

func accessCommand() *cobra.Command {
	return group("access", "Set and show a person's roles and access", accessSetCommand(), accessShowCommand())
}

func accessSetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set PERSON --org ORG", Short: "Change what is given, from the next request", Args: requireArgCount(1, 1)}
	org := cmd.Flags().String("org", "", "the `organisation`")
	roles := cmd.Flags().StringSlice("role", nil, "a `role`, in place of those given before; repeat for several")
	noRoles := cmd.Flags().Bool("no-roles", false, "take away the roles that were given here; those from the provider's groups stay")
	use := cmd.Flags().String("use", "", "the person's own `setting` for using MCP: inherit, allow or block")
	send := cmd.Flags().String("send", "", "the same `setting` for sending")
	requireFlags(cmd, "org")
	cmd.MarkFlagsMutuallyExclusive("role", "no-roles")
	configPath := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var change ledger.MembershipChange
		var errUse, errSend error
		change.Use, errUse = parseOverride("use", *use)
		change.Send, errSend = parseOverride("send", *send)
		if err := errors.Join(errUse, errSend); err != nil {
			return err
		}
		givesRoles := cmd.Flags().Changed("role")
		if givesRoles || *noRoles {
			change.Roles = roles
		}
		need := existingLedger
		if givesRoles || isGrantOverride(change.Use) || isGrantOverride(change.Send) {
			need = requireValidConfig
		}
		return runOnLedger(cmd, *configPath, need, args, withCheckpoint(func(_ context.Context, a admin, args []string) (err error) {
			if givesRoles {
				if *roles, err = a.checkOrgAndRoles(*org, *roles); err != nil {
					return err
				}
			}
			return a.setAccess(args[0], *org, change)
		}))
	}
	return cmd
}

func isGrantOverride(override *ledger.Override) bool {
	return override != nil && *override != ledger.Block
}

func (a admin) setAccess(emailOrID, org string, change ledger.MembershipChange) error {
	person, err := a.person(emailOrID)
	if err := errors.Join(a.checkOrg(org), err); err != nil {
		return err
	}
	if change != (ledger.MembershipChange{}) {
		if err := errors.Join(a.setMembership(person, org, change), a.noteSponsor(person, org)); err != nil {
			return err
		}
	}
	if a.config == nil {
		a.noteIfNoServer()
		a.config, _ = config.LoadForAdmin(a.basics.Path) // its faults have been noted
	}
	if a.config == nil {
		_, err := fmt.Fprintln(a.notes, "The change is made. `countersign access show` tells its effect once the faults are mended.")
		return err
	}
	return a.printAccess(person, org, false)
}

func parseOverride(flag, text string) (*ledger.Override, error) {
	override := ledger.Override(strings.ToLower(text))
	if text == "" {
		return nil, nil
	}
	if !override.Valid() {
		return nil, fmt.Errorf("--%s takes inherit, allow or block", flag)
	}
	return &override, nil
}

func accessShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show PERSON", Short: "Show a person's effective useMcp and sendMcp, and why", Args: requireArgCount(1, 1)}
	org := cmd.Flags().String("org", "", "only in this `organisation`")
	asJSON := cmd.Flags().Bool("json", false, "a line of JSON for each organisation")
	return withLedger(cmd, requireValidConfig, func(_ context.Context, a admin, args []string) error {
		person, err := a.person(args[0])
		if err == nil && *org != "" {
			err = a.checkOrg(*org)
		}
		if err != nil {
			return err
		}
		return a.printAccess(person, *org, *asJSON)
	})
}

// effectiveAccess is in one organisation, or in all of the person's if org is empty.
func (a admin) effectiveAccess(person ledger.Person, org string) (all []policies.EffectiveAccess, err error) {
	policy, err := policies.LoadBase(a.config)
	if err != nil {
		return nil, err
	}
	if org != "" {
		access, err := policy.GetEffectiveAccess(a.ledger, person, org)
		return []policies.EffectiveAccess{access}, err
	}
	callers, err := identity.AsCaller(person).ListMemberships(a.ledger, a.config)
	for i := 0; i < len(callers) && err == nil; i++ {
		var access policies.EffectiveAccess
		access, err = policy.GetEffectiveAccess(a.ledger, person, callers[i].Org)
		all = append(all, access)
	}
	return all, err
}

func (a admin) printAccess(person ledger.Person, org string, asJSON bool) error {
	all, err := a.effectiveAccess(person, org)
	if err == nil && all == nil {
		fmt.Fprintln(a.notes, "This person is in no organisation.")
	}
	for i := 0; i < len(all) && err == nil; i++ {
		if e := all[i]; asJSON {
			err = json.NewEncoder(a.out).Encode(e)
		} else {
			_, err = fmt.Fprintf(a.out, "%s\n  roles:   %s\n  useMcp:  %t (%s)\n  sendMcp: %t (%s)\n", e.Org, strings.Join(e.Roles, ", "), e.Use, e.UseWhy, e.Send, e.SendWhy)
		}
	}
	return err
}
