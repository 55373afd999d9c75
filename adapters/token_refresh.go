package adapters

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"golang.org/x/oauth2"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// TokenStore keeps the latest of each line of refresh tokens, and lets one process at a time renew it.
// renew is given the stored token, which is empty at first, and returns the one to store.
type TokenStore func(ctx context.Context, person, line string, renew func(stored string) (string, error)) error

// SetTokenStore must come before e is used.
func (e *ERP) SetTokenStore(store TokenStore) { e.tokenStore = store }

// refreshTokenChain is the latest of a line of refresh tokens. A provider may take each only once,
// so all sessions that start from the same one share it, also across a reload.
type refreshTokenChain struct {
	mutex  sync.Mutex
	latest string
	stored string // as it was last seen there; if storing failed, latest is newer
}

// refreshAccessToken fetches with the latest of the line of refresh tokens that begins with the configured one.
func (e *ERP) refreshAccessToken(ctx context.Context, person string, outgoing tokenRequest, fetch func() (*oauth2.Token, error)) (token *oauth2.Token, err error) {
	name := sha256.Sum256(jsonvalue.Encode([]string{outgoing.url, outgoing.clientID, outgoing.refreshToken}))
	shared, _ := e.refreshTokenChains.LoadOrStore(name, &refreshTokenChain{latest: outgoing.refreshToken})
	chain := shared.(*refreshTokenChain)
	chain.mutex.Lock()
	defer chain.mutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*e.settings.Timeout) // for another process's turn, and ours
	defer cancel()
	next := func(stored string) (string, error) {
		if stored != "" && stored != chain.stored {
			chain.latest, chain.stored = stored, stored
		}
		outgoing.fields["grant_type"], outgoing.fields["refresh_token"] = "refresh_token", chain.latest
		if token, err = fetch(); err != nil {
			return "", err
		}
		chain.latest = token.RefreshToken // the library keeps the old one if none came
		return chain.latest, nil
	}
	if e.tokenStore == nil {
		_, err = next("")
	} else {
		err = e.tokenStore(ctx, person, hex.EncodeToString(name[:16]), next)
	}
	return token, err
}
