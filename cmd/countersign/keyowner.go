package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

const ownerlessKeyNote = `This key has no owner, so anyone might hold it. A call of its that needs approval needs one more approver,
it counts as one with all such keys in the controls and in budgets with each: person, and it does not end when its holder leaves.
Give it an owner with: countersign key set --org %s --name %s --owner PERSON
`

func keySetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set --org ORG --name NAME [--owner PERSON]", Short: "Give a key to another owner, from the next request", Args: requireArgCount(0, 0)}
	org := cmd.Flags().String("org", "", "the `organisation` that it belongs to")
	name := cmd.Flags().String("name", "", "its `name`")
	ownedBy := cmd.Flags().String("owner", "", "the `person` who answers for it from now on; they must have access to the organisation")
	requireFlags(cmd, "org", "name")
	cmd.MarkFlagsOneRequired("owner")
	return withLedger(cmd, requireValidConfig, withCheckpoint(func(_ context.Context, a admin, _ []string) error {
		owner, err := a.person(*ownedBy)
		if err = errors.Join(a.checkOrg(*org), err); err != nil {
			return err
		}
		a.setGroupMapping()
		err = a.ledger.SetKeyOwner(a.actor, *org, *name, owner.ID)
		if errors.Is(err, ledger.ErrNotFound) {
			return fmt.Errorf("%s has no key named %q, or it is revoked; `countersign key list` shows them", *org, *name)
		}
		if err != nil {
			return explainOwnerError(err, *ownedBy, *org)
		}
		_, err = fmt.Fprintf(a.out, "The key %q of %s belongs to %s. Its secret is the same, so replace the key if an earlier holder must not use it.\n", *name, *org, *ownedBy)
		return err
	}))
}

// explainOwnerError adds the owner and the remedy to ledger.ErrOwnerHasNoAccess, and returns any other err unchanged.
func explainOwnerError(err error, owner, org string) error {
	if errors.Is(err, ledger.ErrOwnerHasNoAccess) {
		return fmt.Errorf("%s cannot own a key of %s: an owner needs a role there, and must not be blocked or disabled; see `countersign access show %[1]s --org %[2]s`", owner, org)
	}
	return err
}

// setGroupMapping gives the ledger the configuration's groups, unless the configuration has faults.
func (a admin) setGroupMapping() {
	loaded := a.config
	if loaded == nil {
		loaded, _ = config.LoadForAdmin(a.basics.Path) // runOnLedger has reported its faults
	}
	if loaded != nil {
		a.ledger.SetGroupMapping(loaded.ListOrgsForGroups)
	}
}

// changeAccess runs change, which alters person's access, and prints each key that it revoked.
func (a admin) changeAccess(person ledger.Person, change func() error) error {
	a.setGroupMapping()
	revoked, err := a.ledger.CollectRevokedKeys(person.ID, change)
	for _, key := range revoked {
		fmt.Fprintf(a.notes, "The key %q of %s is revoked, since it ends with its owner's access.\n", key.Name, key.Org)
	}
	return err
}

// setMembership is Ledger.SetMembership through changeAccess.
func (a admin) setMembership(person ledger.Person, org string, change ledger.MembershipChange) error {
	return a.changeAccess(person, func() error { return a.ledger.SetMembership(a.actor, person.ID, org, change) })
}
