package ledger

import (
	"slices"
)

// The reasons that audit records give for a revocation that follows from a change to a person's access.
const (
	reasonRemoved  = "the person was removed"
	reasonBlocked  = "the person's use was blocked"
	reasonDisabled = "the person was disabled"
	reasonRefused  = "the identity provider refused the person"
)

// GroupMapping returns the organisations in which the configuration gives a role to one of groups.
type GroupMapping func(groups []string) (orgs []string)

// SetGroupMapping tells the ledger which memberships follow from a provider's groups.
// Without a mapping, a person who has any group is assumed to be a member, so that nothing is revoked by mistake.
func (l *Ledger) SetGroupMapping(mapping GroupMapping) { l.groupMapping.Store(&mapping) }

// isMember reports whether a person with these assigned roles and provider groups is a member of org.
func (l *Ledger) isMember(org string, roles, groups []string) bool {
	if len(roles) > 0 || len(groups) == 0 {
		return len(roles) > 0
	}
	mapping := l.groupMapping.Load()
	return mapping == nil || slices.Contains((*mapping)(groups), org)
}

// listGroupOrgs returns the organisations that the mapping gives to groups, sorted. It is empty without a mapping.
func (l *Ledger) listGroupOrgs(groups []string) []string {
	mapping := l.groupMapping.Load()
	if mapping == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values((*mapping)(groups))))
}

// applyMembershipChange revokes what depends on a membership that has just been stored as after.
// person has the current groups. wasMember and previousUse describe the state before the change.
//
// Keys are also revoked when access begins. Any that exist then belong to an earlier period of access whose end
// the ledger did not see, such as a change to the configuration's groups, and must not start to work again.
func (l *Ledger) applyMembershipChange(tx *transaction, actor string, person Person, after Membership, wasMember bool, previousUse Override) {
	isMember := l.isMember(after.Org, after.Roles, person.Groups)
	switch {
	case wasMember && !isMember:
		tx.removeMember(actor, person.ID, after.Org)
		if !l.hasAnyMembership(tx, person) {
			tx.revokeConnections(actor, `person = ? AND all_orgs AND audience != ''`, person.ID)
		}
	case !wasMember && isMember:
		tx.revokeOwnedKeys(actor, person.ID, after.Org, reasonRemoved)
		tx.revokeConnections(actor, `person = ? AND org = ? AND NOT all_orgs`, person.ID, after.Org)
	case after.Use == Block || previousUse == Block:
		tx.revokeOwnedKeys(actor, person.ID, after.Org, reasonBlocked)
		if after.Use == Block {
			tx.revokeCreatedInvitations(person.ID, after.Org)
		}
	}
}

// revokeCreatedInvitations deletes the invitations that inviter created for people sponsored by org.
func (tx *transaction) revokeCreatedInvitations(inviter, org string) {
	tx.exec(`DELETE FROM tokens WHERE kind = 'invitation' AND data = ? AND owner IN (SELECT person FROM sponsors WHERE org = ?)`, inviter, org)
}

func (l *Ledger) hasAnyMembership(tx *transaction, person Person) bool {
	if len(person.Groups) > 0 && (l.groupMapping.Load() == nil || len(l.listGroupOrgs(person.Groups)) > 0) {
		return true
	}
	return tx.row(`SELECT 1 FROM memberships WHERE person = ? AND roles != '' LIMIT 1`, args(person.ID), new(int))
}

// applyGroupChange applies the memberships that began or ended when person's groups replaced previousGroups.
// A Block override outlives such a removal, since a person can often cause one at the provider.
func (l *Ledger) applyGroupChange(tx *transaction, person Person, previousGroups []string) {
	for _, org := range l.listGroupOrgs(slices.Concat(previousGroups, person.Groups)) {
		membership := tx.getMembership(person.ID, org)
		wasMember := l.isMember(org, membership.Roles, previousGroups)
		if wasMember == l.isMember(org, membership.Roles, person.Groups) {
			continue
		}
		var change MembershipChange
		if wasMember && membership.Use == Allow {
			change.Use = new(Inherit)
		}
		if wasMember && membership.Send == Allow {
			change.Send = new(Inherit)
		}
		if change != (MembershipChange{}) {
			tx.storeMembership("provider", person, membership, change)
		}
		l.applyMembershipChange(tx, "provider", person, membership, wasMember, membership.Use)
	}
}

// removeMember ends all that person has in org, other than roles and overrides.
func (tx *transaction) removeMember(actor, person, org string) {
	tx.exec(`INSERT INTO memberships VALUES (?, ?, '', 'inherit', 'inherit', ?)
		ON CONFLICT (person, org) DO UPDATE SET removed_at = excluded.removed_at`, person, org, toMicros(tx.now))
	tx.revokeOwnedKeys(actor, person, org, reasonRemoved)
	tx.revokeConnections(actor, `person = ? AND org = ? AND NOT all_orgs`, person, org)
	tx.exec(`DELETE FROM tokens WHERE kind = 'invitation'
		AND (owner = ?1 OR data = ?1 AND owner IN (SELECT person FROM sponsors WHERE org = ?2))`, person, org)
	tx.exec(`DELETE FROM signatures WHERE person = ? AND approval IN (SELECT id FROM approvals WHERE state = 'pending' AND org = ?)`, person, org)
}

// revokeDelegatedAccess ends, in every organisation, person's keys, the invitations that they created
// and their signatures on pending requests.
func (tx *transaction) revokeDelegatedAccess(actor, person, reason string) {
	tx.revokeOwnedKeys(actor, person, "", reason)
	tx.exec(`DELETE FROM tokens WHERE kind = 'invitation' AND data = ?`, person)
	tx.exec(`DELETE FROM signatures WHERE person = ? AND approval IN (SELECT id FROM approvals WHERE state = 'pending')`, person)
}

// revokeOwnedKeys revokes owner's keys in org, or in every organisation if org is empty. Each gets a key.revoke record.
func (tx *transaction) revokeOwnedKeys(actor, owner, org, reason string) {
	for _, key := range tx.listKeys(`WHERE owner = ? AND ? IN (keys.org, '') AND revoked_at = 0`, owner, org) {
		tx.exec(`UPDATE keys SET revoked_at = ? WHERE id = ?`, toMicros(tx.now), key.ID)
		tx.recordAdmin(actor, key.Org, "key.revoke", map[string]string{"key": key.ID, "name": key.Name, "owner": owner, "why": reason})
	}
}

// revokeConnections revokes the live connections that match the SQL condition.
func (tx *transaction) revokeConnections(actor, condition string, values ...any) {
	var ids []string
	var id string
	for range tx.rows(`SELECT id FROM connections WHERE `+condition+` AND revoked_at = 0 AND expires_at > ?`, append(values, toMicros(tx.now)), &id) {
		ids = append(ids, id)
	}
	for _, id := range ids {
		tx.revoke(actor, id, reasonRemoved)
	}
}

// ListOwnedKeys returns owner's unrevoked keys in org, or in every organisation if org is empty.
func (l *Ledger) ListOwnedKeys(owner, org string) ([]Key, error) {
	return find(l, func(q *query) ([]Key, error) {
		return q.listKeys(`WHERE owner = ? AND ? IN (keys.org, '') AND revoked_at = 0`, owner, org), nil
	})
}

// CollectRevokedKeys runs change, and returns those of owner's keys that it revoked.
func (l *Ledger) CollectRevokedKeys(owner string, change func() error) ([]Key, error) {
	before, err := l.ListOwnedKeys(owner, "")
	if err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	after, err := l.ListOwnedKeys(owner, "")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(before, func(key Key) bool {
		return slices.ContainsFunc(after, func(remaining Key) bool { return remaining.ID == key.ID })
	}), nil
}
