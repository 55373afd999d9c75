package ledger

import (
	"errors"
	"slices"
	"time"
)

// ErrOwnerHasNoAccess refuses as a key's owner a person who is disabled, is blocked, or is not a member of the key's organisation.
var ErrOwnerHasNoAccess = errors.New("the owner has no access to the organisation")

// OwnerStatus is the state of a key's owner in the key's organisation. It is zero for a key without an owner.
type OwnerStatus struct {
	Issuer            string
	Roles, Groups     []string
	Use               Override
	Disabled, Checked time.Time
}

const (
	ownerColumns = `coalesce(issuer, ''), coalesce(memberships.roles, ''), coalesce(groups, '[]'), coalesce(use_mcp, ''), disabled_at, checked_at`
	joinOwner    = ` LEFT JOIN people ON people.id = owner LEFT JOIN memberships ON memberships.person = people.id AND memberships.org = keys.org `
)

func (s *OwnerStatus) columns() []any {
	return []any{&s.Issuer, wordsScanner{&s.Roles}, groupList{&s.Groups}, &s.Use, timeScanner{&s.Disabled}, timeScanner{&s.Checked}}
}

// groupList scans a JSON array of groups, and skips the decoder for an empty one, which most key look-ups read.
type groupList struct{ into *[]string }

func (g groupList) Scan(stored any) error {
	if stored == "[]" {
		return nil
	}
	return jsonScanner{g.into}.Scan(stored)
}

func (l *Ledger) hasAccess(org string, status OwnerStatus) bool {
	return status.Disabled.IsZero() && status.Use != Block && l.isMember(org, status.Roles, status.Groups)
}

// checkOwner returns ErrOwnerHasNoAccess unless the person with the id owner may own a key in org.
func (l *Ledger) checkOwner(tx *transaction, org, owner string) error {
	person, err := tx.getPerson(`WHERE id = ?`, owner)
	membership := tx.getMembership(owner, org)
	status := OwnerStatus{Roles: membership.Roles, Groups: person.Groups, Use: membership.Use, Disabled: person.Disabled}
	if err != nil || !l.hasAccess(org, status) {
		return ErrOwnerHasNoAccess
	}
	return nil
}

// SetKeyOwner gives the unrevoked key of this name to owner, on behalf of the administrator by.
// It returns ErrNotFound if there is no such key, or ErrOwnerHasNoAccess.
func (l *Ledger) SetKeyOwner(actor, org, name, owner string) error {
	return l.write(func(tx *transaction) error {
		id, found := tx.getUnrevokedKey(org, name)
		if !found {
			return ErrNotFound
		}
		if err := l.checkOwner(tx, org, owner); err != nil {
			return err
		}
		tx.setKeyOwner(actor, id, owner)
		return nil
	})
}

// setKeyOwner changes the owner of the key with this id, and appends a key.set record. It does nothing if there is no
// such key, or owner already owns it.
func (tx *transaction) setKeyOwner(actor, id, owner string) {
	var org, name, previous string
	found := tx.row(`SELECT org, name, owner FROM keys WHERE id = ?`, args(id), &org, &name, &previous)
	if !found || previous == owner {
		return
	}
	const insertOwner = `INSERT INTO key_owners VALUES (?, ?, ?) ON CONFLICT DO NOTHING`
	change := map[string]string{"key": id, "name": name, "owner": owner}
	if previous != "" {
		change["previous_owner"] = previous
		tx.exec(insertOwner, org, previous, id)
	}
	tx.exec(insertOwner, org, owner, id)
	tx.exec(`UPDATE keys SET owner = ? WHERE id = ?`, owner, id)
	// Admit then rejects a grant that counted the new owner's signature before this change.
	tx.exec(`UPDATE people SET version = version + 1 WHERE id = ?`, owner)
	tx.recordAdmin(actor, org, "key.set", change)
}

// keyTransfers indexes an organisation's rows of key_owners in both directions.
type keyTransfers struct {
	ownersByKey, keysByOwner map[string][]string
}

func (q *query) readKeyTransfers(org string) keyTransfers {
	transfers := keyTransfers{map[string][]string{}, map[string][]string{}}
	var person, key string
	for range q.rows(`SELECT person, key_id FROM key_owners WHERE org = ?`, args(org), &person, &key) {
		transfers.ownersByKey[key] = append(transfers.ownersByKey[key], person)
		transfers.keysByOwner[person] = append(transfers.keysByOwner[person], key)
	}
	return transfers
}

// listAliases returns the value of write.Aliases.
func (t keyTransfers) listAliases(write Write) []string {
	owners := t.ownersByKey[write.Caller]
	aliases := slices.Concat(owners, t.keysByOwner[write.Person])
	for _, owner := range owners {
		aliases = append(aliases, t.keysByOwner[owner]...)
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}
