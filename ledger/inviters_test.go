package ledger

import (
	"errors"
	"testing"
	"time"
)

func TestInvitationEndsWithItsCreatorsAccess(t *testing.T) {
	for _, change := range []string{"none", "block", "disable"} {
		t.Run(change, func(t *testing.T) {
			r := newGroupFixture(t)
			r.vouchGroups("per_1", "acme")
			must(r.Invite("per_1", Person{ID: "per_2", Subject: "b@example.com"}, r.newToken(Invitation, "invitation", time.Hour)))
			r.must(r.ClaimInvited("per_1", "acme", "per_2"))
			var expected error
			switch change {
			case "block":
				r.must(r.SetMembership("admin", "per_1", "acme", MembershipChange{Use: new(Block)}))
				r.must(r.SetMembership("admin", "per_1", "acme", MembershipChange{Use: new(Inherit)}))
				expected = ErrNotFound
			case "disable":
				r.must(r.SetDisabled("admin", "per_1", true))
				r.must(r.SetDisabled("admin", "per_1", false))
				expected = ErrNotFound
			}
			if _, err := r.AcceptInvitation([]byte("invitation"), []byte("hash")); !errors.Is(err, expected) {
				t.Errorf("AcceptInvitation returned %v, expected %v", err, expected)
			}
		})
	}
}
