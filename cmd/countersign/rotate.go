package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/proxy"
)

func rotateCommand() *cobra.Command {
	signing := &cobra.Command{Use: "signing-key", Short: "Sign the audit log with a new key, and print the public key", Args: requireArgCount(0, 0)}
	withLedger(signing, existingLedger, func(_ context.Context, a admin, _ []string) error {
		next, err := a.ledger.RotateSigningKey(a.actor)
		if err == nil {
			_, err = fmt.Fprintln(a.out, next.PublicKey)
		}
		return err
	})

	encryption := &cobra.Command{Use: "encryption-keys", Short: "Encrypt tokens, stored logins and cursors under new keys", Args: requireArgCount(0, 0)}
	dropOld := encryption.Flags().Bool("drop-old", false, "forget the earlier keys, which ends the refresh tokens and cursors that clients hold")
	withLedger(encryption, existingLedger, withCheckpoint(func(_ context.Context, a admin, _ []string) error {
		dir := a.basics.DataDir
		err := errors.Join(keyfile.AddBoxKey(dir, identity.KeyFile), keyfile.AddBoxKey(dir, proxy.CursorKeyFile))
		if err == nil {
			err = identity.Reencrypt(a.ledger, a.actor, dir)
		}
		if err == nil {
			err = a.ledger.PublishKeys(identity.KeyFile, proxy.CursorKeyFile)
		}
		result := "The earlier keys still open what clients hold."
		if err == nil && *dropOld {
			result = "The earlier keys are gone."
			err = errors.Join(keyfile.DropOldBoxKeys(dir, identity.KeyFile), keyfile.DropOldBoxKeys(dir, proxy.CursorKeyFile))
		}
		if err == nil {
			fmt.Fprintln(a.out, "New keys are in use.", result)
		}
		return err
	}))
	return group("rotate", "Replace the keys in data_dir, also while servers run", signing, encryption)
}
