package ledger

import (
	"strings"
	"time"
)

// Override is a person's own setting for using or sending.
type Override string

// The overrides.
const (
	Inherit Override = "inherit"
	Allow   Override = "allow"
	Block   Override = "block"
)

// Valid reports whether it is one of the three.
func (o Override) Valid() bool { return o == Inherit || o == Allow || o == Block }

// Membership is what the ledger holds of one person in one organisation, with that organisation's switches.
// The provider's groups may give more roles.
type Membership struct {
	Org       string
	Roles     []string
	Use, Send Override
	Removed   time.Time // when the person was last removed from Org, or zero
	Access    Access
}

// MembershipChange sets what is not nil. No roles ends the part of a membership that was given by hand.
type MembershipChange struct {
	Roles     *[]string
	Use, Send *Override
}

const (
	accessColumns = `coalesce(default_access, FALSE), coalesce(default_send, FALSE), coalesce(blocked, FALSE), coalesce(send_blocked, FALSE),
		coalesce(events, FALSE), coalesce(apps, '')`
	membershipColumns = `coalesce(memberships.roles, ''), coalesce(use_mcp, 'inherit'), coalesce(send_mcp, 'inherit'), removed_at, ` + accessColumns
)

func (m *Membership) columns() []any {
	return append([]any{wordsScanner{&m.Roles}, &m.Use, &m.Send, timeScanner{&m.Removed}}, m.Access.columns()...)
}

func (q *query) getMembership(person, org string) Membership {
	m := Membership{Org: org}
	q.row(`SELECT `+membershipColumns+` FROM (SELECT 1) AS one LEFT JOIN memberships ON person = ?1 AND memberships.org = ?2
		LEFT JOIN access ON access.org = ?2`, args(person, org), m.columns()...)
	return m
}

// GetMembership reads a person's place in an organisation. It has no roles if they were given none.
func (l *Ledger) GetMembership(person, org string) (m Membership, err error) {
	err = l.read(func(q *query) { m = q.getMembership(person, org) })
	return m, err
}

// ListUserOrgs lists the organisations in which a person was given roles.
func (l *Ledger) ListUserOrgs(person string) (orgs []string, err error) {
	err = l.read(func(q *query) {
		var org string
		for range q.rows(`SELECT org FROM memberships WHERE person = ? AND roles != '' ORDER BY org`, args(person), &org) {
			orgs = append(orgs, org)
		}
	})
	return orgs, err
}

// SetMembership changes a person's roles or overrides on behalf of an administrator.
// A removal or a block also revokes what depended on the person's access.
func (l *Ledger) SetMembership(actor, id, org string, change MembershipChange) error {
	return l.write(func(tx *transaction) error { return l.changeMembership(tx, actor, id, org, change) })
}

// changeMembership is SetMembership within tx. It returns ErrNotFound if no person has this id.
func (l *Ledger) changeMembership(tx *transaction, actor, id, org string, change MembershipChange) error {
	person, missing := tx.getPerson(`WHERE id = ?`, id)
	if missing != nil {
		return missing
	}
	before := tx.getMembership(id, org)
	wasMember := l.isMember(org, before.Roles, person.Groups)
	if wasMember && change.Roles != nil && !l.isMember(org, *change.Roles, person.Groups) {
		change.Use, change.Send = resetOverride(before.Use, change.Use), resetOverride(before.Send, change.Send)
	}
	after := tx.storeMembership(actor, person, before, change)
	l.applyMembershipChange(tx, actor, person, after, wasMember, before.Use)
	return nil
}

// resetOverride returns the change to an override that accompanies a removal. Only a Block requested with the removal is kept.
func resetOverride(current Override, requested *Override) *Override {
	if requested == nil && current == Inherit || requested != nil && *requested == Block {
		return requested
	}
	return new(Inherit)
}

// storeMembership applies change to m, stores and returns the result, and appends an access.set record.
func (tx *transaction) storeMembership(actor string, person Person, m Membership, change MembershipChange) Membership {
	changed := map[string]string{}
	if change.Roles != nil {
		m.Roles, changed["roles"] = *change.Roles, strings.Join(*change.Roles, " ")
	}
	if change.Use != nil {
		m.Use, changed["use_mcp"] = *change.Use, string(*change.Use)
	}
	if change.Send != nil {
		m.Send, changed["send_mcp"] = *change.Send, string(*change.Send)
	}
	tx.exec(`INSERT INTO memberships VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT (person, org) DO UPDATE
		SET roles = excluded.roles, use_mcp = excluded.use_mcp, send_mcp = excluded.send_mcp`,
		person.ID, m.Org, strings.Join(m.Roles, " "), string(m.Use), string(m.Send))
	tx.exec(`UPDATE people SET version = version + 1 WHERE id = ?`, person.ID)
	tx.recordUserEvent(person, actor, m.Org, "access.set", changed)
	return m
}
