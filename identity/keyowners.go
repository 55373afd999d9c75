package identity

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

// authenticateKey turns the result of a key's look-up into a caller, if the key's owner still has access under c.
// A person who has left makes no request of their own, so their key's requests trigger the provider's recheck.
func (s *Service) authenticateKey(ctx context.Context, c *config.Config, key ledger.Key, access ledger.Access, err error) (Caller, error) {
	if err != nil || key.Owner == "" {
		return newKeyCaller(key, access, err)
	}
	if s.isOwnerCheckDue(c, key.OwnerStatus) {
		owner, err := s.ledger.GetUser(key.Owner)
		if err == nil {
			_, err = s.revalidateWithProvider(ctx, c, owner)
		}
		if err != nil {
			return Caller{}, err
		}
		// The recheck may have changed the owner's groups, and so revoked the key.
		key, access, err = s.ledger.GetActiveKeyByID(key.ID)
		if err != nil {
			return newKeyCaller(key, access, err)
		}
	}
	if !hasConfiguredRole(c, key) {
		return Caller{}, ErrUnauthenticated
	}
	return newKeyCaller(key, access, nil)
}

// isOwnerCheckDue is false only if stillVouchedFor would accept the owner without asking the provider.
func (s *Service) isOwnerCheckDue(c *config.Config, owner ledger.OwnerStatus) bool {
	if owner.Issuer == "" {
		return !c.SignIn.Local
	}
	provider := c.SignIn.Provider
	return provider == nil || provider.Issuer != owner.Issuer || s.ledger.Now().Sub(owner.Checked) >= provider.Recheck
}

// hasConfiguredRole reports whether key's owner has a role in its organisation that c still defines.
func hasConfiguredRole(c *config.Config, key ledger.Key) bool {
	// Concurrent requests share key's slices, and with modifies Roles in place.
	membership := ledger.Membership{Org: key.Org, Roles: slices.Clone(key.OwnerStatus.Roles)}
	return Caller{groups: key.OwnerStatus.Groups}.withMembership(c, membership).Org != ""
}
