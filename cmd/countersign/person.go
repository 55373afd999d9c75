package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

func personCommand() *cobra.Command {
	list := withLedger(&cobra.Command{Use: "list", Short: "List everyone who has been invited or has signed in", Args: requireArgCount(0, 0)}, requireValidConfig, listPeople)
	return group("person", "Invite, list, confirm and disable people", inviteCommand(), list, confirmCommand(),
		disableCommand("disable", "Shut a person out everywhere, and end their connections and keys", true),
		disableCommand("enable", "Let a disabled person sign in again", false))
}

func inviteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "invite EMAIL", Short: "Print a link that sets a local account's password, also a forgotten one", Args: requireArgCount(1, 1)}
	name := cmd.Flags().String("name", "", "a new person's `name`")
	org := cmd.Flags().String("org", "", "an `organisation` to put them in")
	roles := cmd.Flags().StringSlice("role", nil, "their `role` there; repeat for several")
	cmd.MarkFlagsRequiredTogether("org", "role")
	return withLedger(cmd, requireValidConfig, withCheckpoint(func(_ context.Context, a admin, args []string) error {
		addressed, err := config.LoadForLinks(a.config.Path)
		if err != nil {
			return err
		}
		if addressed.BaseURL("") == "" {
			return errors.New("the link needs the proxy's address; set public_url")
		}
		if !addressed.SignIn.Local {
			return errors.New("sign_in.local is false, so nobody can set a password; people sign in through the provider, and need no invitation")
		}
		var granted []string
		if *org != "" {
			if granted, err = a.checkOrgAndRoles(*org, *roles); err != nil {
				return err
			}
		}
		person, path, err := identity.Invite(a.ledger, a.actor, args[0], *name)
		if err == nil && granted != nil {
			err = a.setMembership(person, *org, ledger.MembershipChange{Roles: &granted})
		}
		if err = errors.Join(err, a.noteSponsor(person, *org)); err != nil {
			return err
		}
		if !person.Disabled.IsZero() {
			fmt.Fprintf(a.notes, "%s is disabled; the link works after: countersign person enable %[1]s\n", person.Email)
		}
		_, err = fmt.Fprintln(a.out, addressed.BaseURL("")+path)
		return err
	}))
}

func confirmCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "confirm PERSON", Short: "Let an account that was invited in the console count as a person of its own in approvals", Args: requireArgCount(1, 1)}
	return withLedger(cmd, existingLedger, withCheckpoint(func(_ context.Context, a admin, args []string) error {
		person, err := a.person(args[0])
		if err != nil {
			return err
		}
		if person.State() == "invited" {
			return fmt.Errorf("%s has not set a password, so whoever saw the invitation can still take the account; confirm it once its holder has signed in", args[0])
		}
		if err := a.ledger.ConfirmPerson(a.actor, person.ID); err != nil {
			return err
		}
		_, err = fmt.Fprintf(a.notes, "%s now counts apart from whoever invited them.\n", args[0])
		return err
	}))
}

// noteSponsor warns that an account which is given a place in one organisation may be in the hands of another.
func (a admin) noteSponsor(person ledger.Person, org string) error {
	sponsor, err := a.ledger.GetSponsor(person.ID)
	if sponsor != "" && org != "" && sponsor != org {
		fmt.Fprintf(a.notes, "An administrator of %s made the account of %s, and saw the link that sets its password. Make sure whose it is.\n", sponsor, person.Email)
	}
	return err
}

func (a admin) checkOrgAndRoles(org string, roles []string) ([]string, error) {
	if err := a.checkOrg(org); err != nil {
		return nil, err
	}
	return a.config.CheckRoles(org, roles)
}

// person finds the one person with this address or id.
func (a admin) person(emailOrID string) (ledger.Person, error) {
	people, err := a.ledger.ListUsers(cmp.Or(identity.NormalizeEmail(emailOrID), "-"))
	switch {
	case err != nil:
		return ledger.Person{}, err
	case len(people) == 0:
		return ledger.Person{}, fmt.Errorf("nobody has the address or id %q; a person exists once invited, or after their first sign-in", emailOrID)
	case len(people) > 1:
		var ids []string
		for _, person := range people {
			ids = append(ids, fmt.Sprintf("%s (%s)", person.ID, cmp.Or(person.Issuer, "local")))
		}
		return ledger.Person{}, fmt.Errorf("%d people have the address %s; give an id: %s", len(people), emailOrID, strings.Join(ids, ", "))
	}
	return people[0], nil
}

func listPeople(_ context.Context, a admin, _ []string) error {
	people, err := a.ledger.ListUsers("")
	if err != nil {
		return err
	}
	var rows [][]string
	for _, person := range people {
		callers, err := identity.AsCaller(person).ListMemberships(a.ledger, a.config)
		if err != nil {
			return err
		}
		var orgs []string
		for _, caller := range callers {
			orgs = append(orgs, caller.Org)
		}
		rows = append(rows, []string{cmp.Or(person.Email, "-"), person.State(), cmp.Or(strings.Join(orgs, ","), "-"), cmp.Or(person.Issuer, "local"), person.ID, person.Name})
	}
	return printTable(a.out, "EMAIL STATE ORGS ACCOUNT ID NAME", rows)
}

func disableCommand(verb, short string, disabled bool) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " PERSON", Short: short, Args: requireArgCount(1, 1)}
	return withLedger(cmd, existingLedger, withCheckpoint(func(_ context.Context, a admin, args []string) error {
		person, err := a.person(args[0])
		if err == nil {
			err = a.changeAccess(person, func() error { return a.ledger.SetDisabled(a.actor, person.ID, disabled) })
		}
		if err == nil {
			a.noteIfNoServer()
			fmt.Fprintf(a.notes, "%s is %sd.\n", args[0], verb)
		}
		return err
	}))
}
