package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/ledger"
)

func connectionCommand() *cobra.Command {
	return group("connection", "List and revoke a person's connections",
		withLedger(&cobra.Command{Use: "list PERSON", Short: "List them, ended ones too", Args: requireArgCount(1, 1)}, existingLedger, listConnections),
		withLedger(&cobra.Command{Use: "revoke ID", Short: "End one, from the next request", Args: requireArgCount(1, 1)}, existingLedger, withCheckpoint(revokeConnection)))
}

func listConnections(_ context.Context, a admin, args []string) error {
	person, err := a.person(args[0])
	if err != nil {
		return err
	}
	connections, _, err := a.ledger.ListConnections(person.ID, "", math.MaxInt32)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, c := range connections {
		if c.AllOrgs {
			c.Org = "(all)"
		}
		rows = append(rows, []string{c.ID, c.Org, strings.Join(c.Scopes, ","), formatTime(c.Created), formatTime(c.Expires), formatTime(c.Revoked), c.ClientName})
	}
	return printTable(a.out, "ID ORG SCOPES CREATED EXPIRES REVOKED CLIENT", rows)
}

func revokeConnection(_ context.Context, a admin, args []string) error {
	connection, err := a.ledger.GetConnection(args[0])
	if errors.Is(err, ledger.ErrNotFound) {
		return fmt.Errorf("there is no connection %q; `countersign connection list PERSON` shows the ids", args[0])
	}
	if err == nil {
		connection, err = a.ledger.RevokeConnection(a.actor, connection.Person, connection.ID)
	}
	if err == nil {
		a.noteIfNoServer()
		fmt.Fprintf(a.notes, "Revoked at %s.\n", formatTime(connection.Revoked))
	}
	return err
}
