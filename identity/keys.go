package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-mcp/countersign/ledger"
)

const (
	keyPrefix    = "csk_"
	maxNameBytes = 100
)

// hashToken needs no salt or stretching: every token has 260 random bits.
func hashToken(token string) []byte {
	hash := sha256.Sum256([]byte(token))
	return hash[:]
}

func newSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()+rand.Text()) }

// CreateKey makes an organisation's key on behalf of an administrator, and returns the secret, which is kept nowhere.
func CreateKey(store *ledger.Ledger, actor string, key ledger.Key) (string, error) {
	org, name, expires := key.Org, key.Name, key.Expires
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if name == "" || name != strings.TrimSpace(name) || len(name) > maxNameBytes || strings.ContainsFunc(name, unprintable) {
		return "", fmt.Errorf("a key's name is 1 to %d printable characters, with no space at either end", maxNameBytes)
	}
	if !expires.IsZero() && !expires.After(time.Now()) {
		return "", errors.New("the key's expiry has already passed")
	}
	token := newSecret(keyPrefix)
	key.ID = "key_" + strings.ToLower(rand.Text()[:16])
	err := store.CreateKey(actor, key, hashToken(token))
	if errors.Is(err, ledger.ErrNameTaken) {
		err = fmt.Errorf("%s already has a key named %q; revoke it first, or choose another name", org, name)
	}
	if err != nil {
		return "", err
	}
	return token, nil
}
