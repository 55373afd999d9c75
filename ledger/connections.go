package ledger

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ErrReused reports a code or a refresh token that was used before. Its connection has been revoked.
var ErrReused = errors.New("used before")

// Connection is one person's authorization of one client.
type Connection struct {
	ID         string    `json:"ID"`
	Person     string    `json:"Person"`
	ClientID   string    `json:"ClientID"`
	ClientName string    `json:"ClientName"`
	AllOrgs    bool      `json:"AllOrgs"`
	Org        string    `json:"Org"` // the one, or the active one of all, which may be none
	Scopes     []string  `json:"Scopes"`
	Audience   string    `json:"Audience"` // empty where the tokens are the provider's own
	Created    time.Time `json:"Created"`
	Expires    time.Time `json:"Expires"`
	Revoked    time.Time `json:"Revoked"`
}

// Live reports whether the connection serves at the given time.
func (c Connection) Live(now time.Time) bool { return c.Revoked.IsZero() && now.Before(c.Expires) }

const connectionColumns = `connections.id, connections.person, client_id, client_name, all_orgs, connections.org, scopes, audience,
	connections.created_at, connections.expires_at, revoked_at`

func (c *Connection) columns() []any {
	return []any{
		&c.ID, &c.Person, &c.ClientID, &c.ClientName, &c.AllOrgs, &c.Org, wordsScanner{&c.Scopes}, &c.Audience,
		timeScanner{&c.Created}, timeScanner{&c.Expires}, timeScanner{&c.Revoked},
	}
}

func (q *query) getConnection(where string, values ...any) (c Connection, err error) {
	if !q.row(`SELECT `+connectionColumns+` FROM connections `+where, values, c.columns()...) {
		err = ErrNotFound
	}
	return c, err
}

// GetConnection finds a connection, also one that has ended.
func (l *Ledger) GetConnection(id string) (Connection, error) {
	return find(l, func(q *query) (Connection, error) { return q.getConnection(`WHERE id = ?`, id) })
}

func (tx *transaction) connect(c Connection) {
	scopes := strings.Join(c.Scopes, " ")
	tx.exec(`INSERT INTO connections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)`,
		c.ID, c.Person, c.ClientID, c.ClientName, c.AllOrgs, c.Org, scopes, c.Audience, toMicros(tx.now), toMicros(c.Expires))
	tx.exec(`UPDATE clients SET used_at = ? WHERE id = ?`, toMicros(tx.now), c.ClientID)
	tx.recordAdmin(c.Person, c.Org, "connection.create",
		map[string]string{"connection": c.ID, "client": c.ClientID, "scopes": scopes, "all_orgs": strconv.FormatBool(c.AllOrgs)})
}

// Redeem uses up a code, and makes the connection that it stands for. A second use revokes that connection.
func (l *Ledger) Redeem(code []byte, c Connection, tokens ...Token) error {
	return l.write(func(tx *transaction) error {
		token, missing := tx.getToken(Code, code)
		if missing != nil {
			return missing
		}
		if !token.Used.IsZero() {
			tx.revoke("oauth", c.ID, "its code was used again")
			return ErrReused
		}
		tx.exec(`UPDATE tokens SET used_at = ? WHERE hash = ?`, toMicros(tx.now), code)
		tx.connect(c)
		tx.issue(c.ID, tokens...)
		return nil
	})
}

// Rotate trades a refresh token that the connection was once given for new tokens. The old one serves on for the
// grace period. After that it is gone, so whoever still presents it revokes the connection.
func (l *Ledger) Rotate(connection string, old []byte, grace time.Duration, tokens ...Token) error {
	return l.write(func(tx *transaction) error {
		if _, ended := tx.getAuthContext(tx.now, authContextByID, args(connection)); ended != nil {
			return ended
		}
		if _, missing := tx.getToken(RefreshToken, old); missing != nil {
			tx.revoke("oauth", connection, "a refresh token was used again")
			return ErrReused
		}
		tx.exec(`UPDATE tokens SET used_at = ?, expires_at = ? WHERE hash = ? AND used_at = 0`, toMicros(tx.now), toMicros(tx.now.Add(grace)), old)
		tx.issue(connection, tokens...)
		tx.exec(`DELETE FROM tokens WHERE hash IN (SELECT hash FROM tokens WHERE owner = ? AND kind = ? AND used_at = 0
			ORDER BY issued_at DESC `+offsetClause+`)`, connection, string(RefreshToken), maxRefreshTokens)
		return nil
	})
}

// ProviderConnection finds the connection that a client's tokens from the provider share, and makes it the first time.
// A token that was issued before the last one was revoked gets none.
func (l *Ledger) ProviderConnection(fresh Connection, issued time.Time) (id string, err error) {
	latest := func(q *query) (Connection, error) {
		return q.getConnection(`WHERE person = ? AND client_id = ? AND audience = '' ORDER BY id DESC LIMIT 1`, fresh.Person, fresh.ClientID)
	}
	evaluate := func(q *query) (bool, error) {
		var revoked time.Time
		q.row(`SELECT max(revoked_at) FROM connections WHERE person = ? AND client_id = ? AND audience = ''`, args(fresh.Person, fresh.ClientID), timeScanner{&revoked})
		if !issued.After(revoked) {
			return false, ErrNotFound
		}
		c, _ := latest(q)
		id = c.ID
		return c.Live(l.now()), nil
	}
	if live, err := find(l, evaluate); live || err != nil {
		return id, err
	}
	err = l.write(func(tx *transaction) error {
		live, err := evaluate(&tx.query)
		if !live && err == nil {
			id = fresh.ID
			tx.connect(fresh)
		}
		return err
	})
	return id, err
}

func (tx *transaction) revoke(actor, id, reasonText string) Connection {
	c, missing := tx.getConnection(`WHERE id = ?`, id)
	if missing != nil || !c.Revoked.IsZero() {
		return c
	}
	c.Revoked = time.UnixMicro(toMicros(tx.now)).UTC()
	tx.exec(`UPDATE connections SET revoked_at = ? WHERE id = ?`, toMicros(tx.now), id)
	tx.exec(`DELETE FROM tokens WHERE owner = ?`, id)
	tx.recordAdmin(actor, c.Org, "connection.revoke", map[string]string{"connection": id, "person": c.Person, "why": reasonText})
	return c
}

// RevokeConnection ends one of a person's connections. A repeat changes nothing, and returns the same.
func (l *Ledger) RevokeConnection(actor, person, id string) (c Connection, err error) {
	err = l.write(func(tx *transaction) error {
		if _, missing := tx.getConnection(`WHERE id = ? AND person = ?`, id, person); missing != nil {
			return missing
		}
		c = tx.revoke(actor, id, "asked")
		return nil
	})
	return c, err
}

// SwitchOrg sets the active organisation of a connection to all.
func (l *Ledger) SwitchOrg(connection, org string) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`UPDATE connections SET org = ? WHERE id = ? AND all_orgs`, org, connection)
		return nil
	})
}

// ListConnections lists a person's connections, ended ones too, newest first. It starts below the id before, if there is one.
func (l *Ledger) ListConnections(person, before string, limit int) (page []Connection, total int, err error) {
	err = l.read(func(q *query) {
		var c Connection
		for range q.rows(`SELECT `+connectionColumns+` FROM connections WHERE person = ? AND id < coalesce(nullif(?, ''), '~') ORDER BY id DESC LIMIT ?`,
			args(person, before, limit), c.columns()...) {
			page, c = append(page, c), Connection{}
		}
		q.row(`SELECT count(*) FROM connections WHERE person = ?`, args(person), &total)
	})
	return page, total, err
}
