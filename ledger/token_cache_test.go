package ledger

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// One process remembers a token while another changes things. It must answer as one that has never seen the token.
func TestPromise8ARememberedTokenMissesNoChange(t *testing.T) {
	server := newFixture(t, t.TempDir())
	admin, round := server.openReplica(), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		id := fmt.Sprint("id", round)
		code, access := admin.newToken(Code, "code"+id, time.Minute), admin.newToken(AccessToken, "access"+id, 3*time.Hour)
		access.Data = "erp.read"
		vouch := func(groups ...string) error {
			_, err := admin.UpsertOIDCUser(Person{ID: id, Issuer: "provider", Subject: id, Groups: groups, Checked: admin.now(), Secret: []byte("secret")})
			return err
		}
		ttl := time.Duration(rapid.IntRange(2, 4).Draw(t, "hours")) * time.Hour
		connection := Connection{ID: id, Person: id, AllOrgs: true, Org: "acme", Expires: admin.now().Add(ttl)}
		admin.must(errors.Join(vouch(), admin.Issue(id, code), admin.Redeem(code.Hash, connection, access)))

		word := func() string { return rapid.SampledFrom([]string{"acme", "globex"}).Draw(t, "word") }
		changes := []func() error{
			func() error {
				return admin.SetMembership("admin", id, word(), MembershipChange{Roles: &[]string{word()}})
			},
			func() error { return admin.SetMembership("admin", id, word(), MembershipChange{Use: new(Block)}) },
			func() error {
				_, err := admin.SetOrgSettings("admin", word(), AccessChange{Blocked: new(rapid.Bool().Draw(t, "blocked"))})
				return err
			},
			func() error { return admin.SwitchOrg(id, word()) },
			func() error { return vouch(word()) },
			func() error { admin.setTime(admin.now().Add(time.Hour)); return nil },
			func() error { return admin.SetDisabled("admin", id, rapid.Bool().Draw(t, "disabled")) },
			func() error { return admin.RevokeUserSessions(id, []byte("secret")) },
			func() error { _, err := admin.RevokeConnection(id, id, id); return err },
		}
		for _, change := range rapid.SliceOfN(rapid.IntRange(0, len(changes)-1), 1, 6).Draw(t, "changes") {
			prior, _ := server.GetAuthContextByToken(access.Hash)
			clear(prior.Membership.Roles) // a caller may do with its copy as it likes
			admin.must(changes[change]())
			admin.tokenCache.Purge()
			expected, expectedErr := admin.GetAuthContextByToken(access.Hash)
			if actual, err := server.GetAuthContextByToken(access.Hash); !errors.Is(err, expectedErr) || !reflect.DeepEqual(actual, expected) {
				t.Fatalf("got %+v, %v; want %+v, %v", actual, err, expected, expectedErr)
			}
		}
	})
}
