package ledger

import (
	"errors"
	"testing"
)

// createOwnedKey stores a key of acme whose id, name and hash are all name.
func (r *fixture) createOwnedKey(name, owner string) {
	r.must(r.CreateKey("admin", Key{ID: name, Org: "acme", Name: name, Owner: owner}, []byte(name)))
}

func (r *fixture) isKeyUsable(name string) bool {
	_, _, err := r.GetActiveKey([]byte(name))
	if !errors.Is(err, ErrNotFound) {
		r.must(err)
	}
	return err == nil
}

func (r *fixture) vouchGroups(id string, groups ...string) {
	must(r.UpsertOIDCUser(Person{ID: id, Issuer: "provider", Subject: id, Groups: groups, Checked: r.now()}))
}

// newGroupFixture maps each group to the organisation of the same name.
func newGroupFixture(t *testing.T) *fixture {
	r := newFixture(t, t.TempDir())
	r.SetGroupMapping(func(groups []string) []string { return groups })
	return r
}

func TestKeyLastsWhileItsOwnerHasARoleFromAnySource(t *testing.T) {
	r := newGroupFixture(t)
	r.vouchGroups("per_1", "acme")
	r.must(r.SetMembership("admin", "per_1", "acme", MembershipChange{Roles: &[]string{"clerk"}, Use: new(Allow), Send: new(Block)}))
	r.createOwnedKey("nightly", "per_1")
	r.must(r.SetMembership("admin", "per_1", "acme", MembershipChange{Roles: new([]string)}))
	if !r.isKeyUsable("nightly") {
		t.Error("the key ended although a group still gives its owner a role")
	}
	r.vouchGroups("per_1", "globex")
	r.vouchGroups("per_1", "acme")
	if r.isKeyUsable("nightly") {
		t.Error("the key works after its owner left the group and joined it again")
	}
	if m := must(r.GetMembership("per_1", "acme")); m.Use != Inherit || m.Send != Block {
		t.Errorf("overrides are use=%s send=%s, expected use=inherit send=block", m.Use, m.Send)
	}
}

// Schema 6 stored these changes without revoking any key.
func TestKeysOfEarlierLeaversNeitherWorkNorRevive(t *testing.T) {
	r := newGroupFixture(t)
	for id, formerMember := range map[string]struct {
		statement string
		restore   func(id string) error
	}{
		"removed": {`UPDATE memberships SET roles = '' WHERE person = ?`, func(id string) error {
			return r.SetMembership("admin", id, "acme", MembershipChange{Roles: &[]string{"clerk"}})
		}},
		"blocked": {`UPDATE memberships SET use_mcp = 'block' WHERE person = ?`, func(id string) error {
			return r.SetMembership("admin", id, "acme", MembershipChange{Use: new(Inherit)})
		}},
		"disabled": {`UPDATE people SET disabled_at = 1 WHERE id = ?`, func(id string) error { return r.SetDisabled("admin", id, false) }},
		"joins a group": {`UPDATE memberships SET roles = '' WHERE person = ?`, func(id string) error {
			r.vouchGroups(id, "acme")
			return nil
		}},
	} {
		r.vouchGroups(id, "globex")
		r.must(r.SetMembership("admin", id, "acme", MembershipChange{Roles: &[]string{"clerk"}}))
		r.createOwnedKey(id, id)
		r.must(r.write(func(tx *transaction) error { tx.exec(formerMember.statement, id); return nil }))
		if r.isKeyUsable(id) {
			t.Errorf("%s: the key works", id)
		}
		r.must(formerMember.restore(id))
		if r.isKeyUsable(id) {
			t.Errorf("%s: the key works after access was restored", id)
		}
	}
}

func TestUnsettledWriteIsInTheHistoryOfAllWhoCountAsItsAuthor(t *testing.T) {
	r := newGroupFixture(t)
	r.vouchGroups("per_1", "acme")
	r.run(r.newPayment(), Unknown) // by the ownerless key bot
	countWrites := func(caller, person string) int {
		return len(must(r.GetHistory(t.Context(), "acme", nil, caller, person)).Writes)
	}
	if count := countWrites("another ownerless key", ""); count != 1 {
		t.Errorf("another ownerless key has %d writes, expected 1", count)
	}
	r.must(r.SetKeyOwner("admin", "acme", "The bot", "per_1"))
	if owner, other := countWrites("per_1", "per_1"), countWrites("per_2", "per_2"); owner != 1 || other != 0 {
		t.Errorf("the new owner has %d writes and another person %d, expected 1 and 0", owner, other)
	}
}
