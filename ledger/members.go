package ledger

import "errors"

// ErrInUse refuses one organisation the means to enter an account that is not its alone.
var ErrInUse = errors.New("the account is in use")

// State is disabled, invited or active.
func (p Person) State() string {
	switch {
	case !p.Disabled.IsZero():
		return "disabled"
	case p.Issuer == "" && p.Secret == nil:
		return "invited"
	default:
		return "active"
	}
}

// ListMembers lists, by address, those who were given roles in an organisation or are in one of the groups.
// If part is not empty, their address or name must contain it.
func (l *Ledger) ListMembers(org string, groups []string, part string, offset, limit int) (people []Person, err error) {
	err = l.read(func(q *query) {
		people = q.listPeople(`WHERE (EXISTS (SELECT 1 FROM memberships WHERE person = people.id AND org = ?1 AND roles != '')
			OR groups != '[]' AND EXISTS (SELECT 1 FROM json_each(groups) WHERE value IN (SELECT value FROM json_each(?2))))
			AND instr(lower(email || ' ' || name), lower(?3 COLLATE BINARY)) > 0 ORDER BY email, id LIMIT ?4 OFFSET ?5`, org, string(q.encode(groups)), part, limit, offset)
	})
	return people, err
}

// ClaimInvited lets inviter, an administrator of org, be shown a person's invitation, whose link sets the password.
// It is ErrInUse unless the account has never been used, and no other organisation has a part in it.
func (l *Ledger) ClaimInvited(inviter, org, person string) error {
	return l.write(func(tx *transaction) error {
		if !tx.row(`SELECT 1 FROM people WHERE id = ?1 AND issuer = '' AND secret IS NULL
			AND NOT EXISTS (SELECT 1 FROM memberships WHERE person = ?1 AND org != ?2)
			AND NOT EXISTS (SELECT 1 FROM sponsors WHERE person = ?1 AND org != ?2)`, args(person, org), new(int)) {
			return ErrInUse
		}
		tx.exec(`INSERT INTO sponsors VALUES (?, ?) ON CONFLICT DO NOTHING`, person, org)
		tx.addInviter(person, inviter)
		return nil
	})
}

// GetSponsor is the organisation whose administrators were shown a person's invitation, or empty.
func (l *Ledger) GetSponsor(person string) (org string, err error) {
	err = l.read(func(q *query) { q.row(`SELECT org FROM sponsors WHERE person = ?`, args(person), &org) })
	return org, err
}
