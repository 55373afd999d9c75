package main

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/snapshot"
)

// openForERP loads the files for a command that signs in to an ERP. It opens the ledger only for the sign-in state
// that it shares with the server: refresh tokens and rejected credentials.
func openForERP(configPath string) (*snapshot.Snapshot, error) {
	files, err := snapshot.Open(configPath)
	if err != nil {
		return nil, err
	}
	files.SetTokenStores(func(erp string) adapters.TokenStore {
		return func(ctx context.Context, person, line string, renew func(string) (string, error)) error {
			store, err := ledger.Open(ctx, files.Config.DataDir, files.Config.Database)
			if err != nil {
				return err
			}
			return errors.Join(identity.RenewERPToken(ctx, store, ledger.TokenChain{Person: person, ERP: erp, ID: line}, renew), store.Close())
		}
	})
	return files, nil
}
