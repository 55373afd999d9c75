package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/cmd/countersign/starter"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
)

func keyCommand() *cobra.Command {
	return group("key", "Create, list, transfer and revoke API keys", keyCreateCommand(), keyListCommand(), keySetCommand(), keyRevokeCommand())
}

func keyCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create --org ORG --role ROLE --name NAME", Short: "Create a key, and print it this once", Args: requireArgCount(0, 0)}
	org := cmd.Flags().String("org", "", "the `organisation` that it belongs to")
	name := cmd.Flags().String("name", "", "its `name` in the audit log, unique in the organisation")
	roles := cmd.Flags().StringSlice("role", nil, "a `role` of the organisation; repeat for several")
	expiry := cmd.Flags().String("expires", "", "the `time` at which it ends: a duration such as 90d, or a date in the organisation's time zone")
	ownedBy := cmd.Flags().String("owner", "", "the `person` who answers for it, and so can never approve its calls; it ends with their access")
	requireFlags(cmd, "org", "name", "role")
	return withLedger(cmd, requireValidConfig, withCheckpoint(func(_ context.Context, a admin, _ []string) error {
		if err := a.checkOrg(*org); err != nil {
			return err
		}
		granted, err := a.config.CheckRoles(*org, *roles)
		if err != nil {
			return err
		}
		expires, err := parseTime("expires", *expiry, ahead, a.config.Orgs[*org].Timezone.Location)
		if err != nil {
			return err
		}
		access, err := a.ledger.GetOrgSettings(*org)
		if err != nil {
			return err
		}
		var owner ledger.Person
		if *ownedBy != "" {
			if owner, err = a.person(*ownedBy); err != nil {
				return err
			}
		}
		a.setGroupMapping()
		key, err := identity.CreateKey(a.ledger, a.actor, ledger.Key{Org: *org, Name: *name, Owner: owner.ID, Roles: granted, Expires: expires})
		if err != nil {
			return explainOwnerError(err, *ownedBy, *org)
		}
		if owner.ID == "" {
			fmt.Fprintf(a.notes, ownerlessKeyNote, *org, starter.QuoteShellArgument(*name))
		}
		if !access.DefaultAccess {
			fmt.Fprintf(a.notes, "%s has no access yet; open it with: countersign org set %[1]s --config %s --default-access=true\n", *org, a.config.Path)
		}
		_, err = fmt.Fprintln(a.out, key)
		return err
	}))
}

// keysOf also serves an organisation that has left the configuration, so that its keys can still be revoked.
func (a admin) keysOf(org string) ([]ledger.Key, error) {
	keys, err := a.ledger.ListKeys(org)
	if err == nil && len(keys) == 0 && org != "" {
		err = a.checkOrg(org)
	}
	return keys, err
}

func keyListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the keys, ended ones too", Args: requireArgCount(0, 0)}
	org := cmd.Flags().String("org", "", "only those of this `organisation`")
	return withLedger(cmd, anyLedger, func(_ context.Context, a admin, _ []string) error {
		a.setGroupMapping()
		keys, err := a.keysOf(*org)
		if err != nil {
			return err
		}
		var rows [][]string
		for _, key := range keys {
			owner, err := a.ledger.GetUser(key.Owner)
			if err != nil && !errors.Is(err, ledger.ErrNotFound) {
				return err
			}
			rows = append(rows, []string{key.Org, key.Name, strings.Join(key.Roles, ","), key.State(time.Now()), formatTime(key.Created), formatTime(key.Expires), key.ID, cmp.Or(owner.Email, key.Owner, "-")})
		}
		return printTable(a.out, "ORG NAME ROLES STATE CREATED EXPIRES ID OWNER", rows)
	})
}

func keyRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke --org ORG --name NAME", Short: "End a key, from the next request", Args: requireArgCount(0, 0)}
	org := cmd.Flags().String("org", "", "the `organisation` that it belongs to")
	name := cmd.Flags().String("name", "", "its `name`")
	requireFlags(cmd, "org", "name")
	return withLedger(cmd, existingLedger, withCheckpoint(func(_ context.Context, a admin, _ []string) error {
		keys, err := a.keysOf(*org)
		if err != nil {
			return err
		}
		err = a.ledger.RevokeKey(a.actor, *org, *name)
		if errors.Is(err, ledger.ErrNotFound) {
			var names []string
			for _, key := range keys {
				if key.Revoked.IsZero() {
					names = append(names, key.Name)
				}
			}
			return fmt.Errorf("%s has no key named %q; %s", *org, *name, source.SuggestName(*name, names))
		}
		if err == nil {
			a.noteIfNoServer()
			_, err = fmt.Fprintf(a.out, "The key %q of %s is revoked.\n", *name, *org)
		}
		return err
	}))
}
