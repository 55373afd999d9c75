package ledger

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

const tokenCacheSize = 10_000

// AuthContext is a live connection, its person, and their membership in its organisation.
type AuthContext struct {
	Connection Connection
	Person     Person
	Membership Membership
}

const (
	selectAuthContext = `SELECT ` + connectionColumns + `, ` + personColumns + `, ` + membershipColumns
	joinAuthContext   = ` JOIN people ON people.id = connections.person
		LEFT JOIN memberships ON memberships.person = people.id AND memberships.org = connections.org
		LEFT JOIN access ON access.org = connections.org `
	authContextByID    = selectAuthContext + ` FROM connections` + joinAuthContext + `WHERE connections.id = ?`
	authContextByToken = selectAuthContext + `, data, tokens.expires_at, stamp FROM tokens JOIN connections ON connections.id = owner` + joinAuthContext +
		`JOIN stamps ON stamps.person = people.id WHERE hash = ? AND kind = 'access'`
)

func (q *query) getAuthContext(now time.Time, text string, values []any, more ...any) (p AuthContext, err error) {
	found := q.row(text, values, slices.Concat(p.Connection.columns(), p.Person.columns(), p.Membership.columns(), more)...)
	p.Membership.Org = p.Connection.Org
	if !found || !p.Connection.Live(now) || !p.Person.Disabled.IsZero() {
		return AuthContext{}, ErrNotFound
	}
	return p, nil
}

// tokenCacheEntry is what an access token stood for while its person had this stamp.
type tokenCacheEntry struct {
	AuthContext
	stamp   int64
	expires time.Time // of the token
}

// GetAuthContextByToken reads all that a request needs. The connection has the token's scopes, which may be fewer than its own.
//
// Every commit empties the readers' page caches, and the whole join costs three times a key's look-up. So a token that was
// seen before reads only its person's stamp and the switches. A change still holds from the next request, whichever process makes it.
func (l *Ledger) GetAuthContextByToken(hash []byte) (AuthContext, error) {
	token, now := string(hash), l.now()
	if existing, observed := l.tokenCache.Get(token); observed && now.Before(existing.expires) && existing.Connection.Live(now) {
		// The key has the stamp, so that no request takes an answer to another's question for its own.
		access, err := readShared(l, readKey{"stamp", token + strconv.FormatInt(existing.stamp, 10)}, func(q *query) *Access {
			access := &Access{}
			if !q.row(`SELECT `+accessColumns+` FROM stamps LEFT JOIN access ON org = ? WHERE person = ? AND stamp = ?`,
				args(existing.Connection.Org, existing.Person.ID, existing.stamp), access.columns()...) {
				return nil
			}
			return access
		})
		if err != nil {
			return AuthContext{}, err
		}
		if access != nil {
			authContext := existing.clone()
			authContext.Membership.Access = *access
			return authContext, nil
		}
	}
	read, err := readShared(l, readKey{"token", token}, func(q *query) *tokenCacheEntry {
		var scopes []string
		var err error
		read, now := &tokenCacheEntry{}, l.now()
		read.AuthContext, err = q.getAuthContext(now, authContextByToken, args(hash), wordsScanner{&scopes}, timeScanner{&read.expires}, &read.stamp)
		if err != nil || !now.Before(read.expires) {
			return nil
		}
		read.Connection.Scopes = scopes
		return read
	})
	if err != nil || read == nil {
		return AuthContext{}, cmp.Or(err, ErrNotFound)
	}
	l.tokenCache.Add(token, read)
	return read.clone(), nil
}

func (v AuthContext) clone() AuthContext {
	v.Connection.Scopes, v.Membership.Roles = slices.Clone(v.Connection.Scopes), slices.Clone(v.Membership.Roles)
	v.Person.Groups, v.Person.Secret = slices.Clone(v.Person.Groups), slices.Clone(v.Person.Secret)
	return v
}

// GetAuthContext finds a connection that is live.
func (l *Ledger) GetAuthContext(connection string) (AuthContext, error) {
	read, err := readShared(l, readKey{"connection", connection}, func(q *query) *AuthContext {
		if authContext, err := q.getAuthContext(l.now(), authContextByID, args(connection)); err == nil {
			return &authContext
		}
		return nil
	})
	if err != nil || read == nil {
		return AuthContext{}, cmp.Or(err, ErrNotFound)
	}
	return read.clone(), nil
}
