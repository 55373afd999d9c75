package identity

import (
	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/ledger"
)

// KeyFile holds the keys of refresh tokens, sign-ins under way and stored logins.
const KeyFile = "identity.key"

// Reencrypt puts what the ledger stores under the newest key in dataDir, on behalf of an administrator.
func Reencrypt(store *ledger.Ledger, actor, dataDir string) error {
	box, err := keyfile.LoadBox(dataDir, KeyFile)
	if err != nil {
		return err
	}
	return store.Reencrypt(actor,
		func(person ledger.Person) []byte {
			return []byte(box.Reseal(upstreamPurpose(person), string(person.Secret)))
		},
		func(person, erp string, encrypted []byte) []byte {
			return []byte(box.Reseal(erpLoginPurpose(person, erp), string(encrypted)))
		})
}
