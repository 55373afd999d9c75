package identity

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
)

var (
	// ErrUnauthenticated reports a credential that is missing, unknown, expired or revoked.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrNoScope reports a good token that has none of the proxy's scopes.
	ErrNoScope = errors.New("the token has none of the scopes")
)

// The kinds of caller.
const (
	KindKey    = "key"
	KindPerson = "person"
)

// PersonPrefix starts every person's id.
const PersonPrefix = "per_"

// Caller is who makes a request, as the ledger holds it at that moment.
type Caller struct {
	ID, Kind   string
	Name       string // a key's name, or a person's address
	Connection string // one key, or one authorization
	Client     string
	Owner      string // the person who answers for a key, if anyone does
	Scopes     []string
	AllOrgs    bool
	Version    int64

	// The caller's place in one organisation. Org is empty where there is none.
	ledger.Membership

	groups    []string
	consented time.Time // when the person consented to the connection; zero if the caller has no such connection
}

// Authenticate reads an Authorization header. The caller is in its connection's organisation, if it has one and is still a member.
func (s *Service) Authenticate(ctx context.Context, c *config.Config, authorization string) (Caller, error) {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	switch {
	case !strings.EqualFold(scheme, "Bearer"):
		return Caller{}, ErrUnauthenticated
	case strings.HasPrefix(token, keyPrefix):
		return s.AuthenticateKey(ctx, c, token)
	case strings.HasPrefix(token, accessPrefix):
		authContext, err := s.ledger.GetAuthContextByToken(hashToken(token))
		return s.resolveCaller(ctx, c, authContext, err)
	default:
		return s.authenticateProviderToken(ctx, c, token)
	}
}

// AuthenticateKey authenticates an API key.
func (s *Service) AuthenticateKey(ctx context.Context, c *config.Config, token string) (Caller, error) {
	key, access, err := s.ledger.GetActiveKey(hashToken(token))
	return s.authenticateKey(ctx, c, key, access, err)
}

// Resume is the caller of a connection that was authenticated before, with its present rights.
func (s *Service) Resume(ctx context.Context, c *config.Config, connection string) (Caller, error) {
	if !strings.HasPrefix(connection, connectionPrefix) {
		key, access, err := s.ledger.GetActiveKeyByID(connection)
		return s.authenticateKey(ctx, c, key, access, err)
	}
	authContext, err := s.ledger.GetAuthContext(connection)
	return s.resolveCaller(ctx, c, authContext, err)
}

// KeyByID is the caller of a key that works now.
func KeyByID(store *ledger.Ledger, id string) (Caller, error) {
	return newKeyCaller(store.GetActiveKeyByID(id))
}

func newKeyCaller(key ledger.Key, access ledger.Access, err error) (Caller, error) {
	if errors.Is(err, ledger.ErrKeySuspended) {
		return Caller{}, errors.Join(ErrUnauthenticated, err)
	}
	if err != nil {
		return Caller{}, orUnauthenticated(err)
	}
	membership := ledger.Membership{Org: key.Org, Roles: key.Roles, Access: access, Use: ledger.Inherit, Send: ledger.Inherit}
	return Caller{ID: key.ID, Name: key.Name, Kind: KindKey, Connection: key.ID, Owner: key.Owner, Scopes: Scopes, Membership: membership}, nil
}

func orUnauthenticated(err error) error {
	if errors.Is(err, ledger.ErrNotFound) {
		return ErrUnauthenticated
	}
	return err
}

func (s *Service) resolveCaller(ctx context.Context, c *config.Config, authContext ledger.AuthContext, err error) (Caller, error) {
	if err != nil {
		return Caller{}, orUnauthenticated(err)
	}
	connection := authContext.Connection
	if connection.Audience != "" && (!isClientAllowed(&c.OAuth, connection.ClientID) || connection.Audience != c.BaseURL(s.port)+"/mcp") {
		return Caller{}, ErrUnauthenticated
	}
	person, err := s.revalidateWithProvider(ctx, c, authContext.Person)
	if err != nil {
		return Caller{}, err
	}
	caller := AsCaller(person)
	caller.Connection, caller.Client, caller.Scopes, caller.AllOrgs = connection.ID, connection.ClientID, connection.Scopes, connection.AllOrgs
	if connection.Audience != "" {
		caller.consented = connection.Created
	}
	return caller.withMembership(c, authContext.Membership), nil
}

// Person is who answers for the caller's calls: itself, or a key's owner. It is empty for a key that has none.
func (caller Caller) Person() string {
	if caller.Kind == KindKey {
		return caller.Owner
	}
	return caller.ID
}

// AsCaller is a person apart from any connection, and in no organisation yet.
func AsCaller(person ledger.Person) Caller {
	return Caller{
		ID: person.ID, Kind: KindPerson, Name: cmp.Or(person.Email, person.Subject), Scopes: Scopes, AllOrgs: true,
		Version: person.Version, groups: person.Groups,
	}
}

// withMembership puts a person in an organisation. Whoever has a role in it, by hand or by a group, is a member.
// A connection that predates the person's last removal from the organisation does not reach it.
func (caller Caller) withMembership(c *config.Config, m ledger.Membership) Caller {
	org, configured := c.Orgs[m.Org]
	m.Roles = slices.DeleteFunc(append(m.Roles, org.ListRolesForGroups(caller.groups)...), func(role string) bool {
		_, shared := c.Roles[role]
		_, own := org.Roles[role]
		return !shared && !own
	})
	predatesRemoval := !caller.consented.IsZero() && caller.consented.Before(m.Removed)
	caller.Membership = m
	if !configured || len(m.Roles) == 0 || predatesRemoval {
		caller.Membership = ledger.Membership{}
	}
	return caller
}

// ForOrg is the caller in an organisation. Its Org is empty if the caller is no member, or the connection does not reach it.
func (caller Caller) ForOrg(store *ledger.Ledger, c *config.Config, org string) (Caller, error) {
	if org == caller.Org {
		return caller, nil
	}
	if !caller.AllOrgs {
		caller.Membership = ledger.Membership{}
		return caller, nil
	}
	m, err := store.GetMembership(caller.ID, org)
	return caller.withMembership(c, m), err
}

// Memberships yields the caller in each organisation that it is a member of and its connection reaches, in order.
func (caller Caller) Memberships(store *ledger.Ledger, c *config.Config) iter.Seq2[Caller, error] {
	return func(yield func(Caller, error) bool) {
		orgs := []string{caller.Org}
		if caller.AllOrgs {
			provided, err := store.ListUserOrgs(caller.ID)
			if err != nil {
				yield(Caller{}, err)
				return
			}
			orgs = slices.Concat(provided, c.ListOrgsForGroups(caller.groups))
			slices.Sort(orgs)
		}
		for _, org := range slices.Compact(orgs) {
			member, err := caller.ForOrg(store, c, org)
			if _, configured := c.Orgs[member.Org]; (configured || err != nil) && !yield(member, err) {
				return
			}
		}
	}
}

// ListMemberships lists the Memberships.
func (caller Caller) ListMemberships(store *ledger.Ledger, c *config.Config) (each []Caller, err error) {
	for member, err := range caller.Memberships(store, c) {
		if err != nil {
			return nil, err
		}
		each = append(each, member)
	}
	return each, nil
}
