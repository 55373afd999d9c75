package identity

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestCodeLastsFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		early, late := r.code("ours"), r.code("ours")
		time.Sleep(5*time.Minute - time.Second)
		assertEqual(t, "just in time", r.exchange("ours", early).Error, "")
		time.Sleep(time.Second)
		assertEqual(t, "too late", r.exchange("ours", late).Error, "invalid_grant")
	})
}

func TestConnectionEndsAfter90DaysHoweverOftenItRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		tokens := r.connect("ours")
		for range 3 {
			time.Sleep(30*24*time.Hour - time.Second)
			assertEqual(t, "the old access token", r.isTokenAccepted(tokens.Access), false)
			testenv.RequireNoError(t, r.ledger.DeleteExpired())
			tokens = r.renew("ours", tokens.Refresh)
			assertEqual(t, "the new one", r.isTokenAccepted(tokens.Access), true)
		}
		time.Sleep(3 * time.Second)
		assertEqual(t, "its access token at the end", r.isTokenAccepted(tokens.Access), false)
		assertEqual(t, "its refresh token", r.renew("ours", tokens.Refresh).Error, "invalid_grant")
	})
}

func TestReuseOfARefreshTokenShowsAfterASweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		first := r.connect("ours")
		second := r.renew("ours", first.Refresh)
		time.Sleep(time.Minute)
		testenv.RequireNoError(t, r.ledger.DeleteExpired())
		assertEqual(t, "before", r.isTokenAccepted(second.Access), true)
		assertEqual(t, "the reuse", r.renew("ours", first.Refresh).Error, "invalid_grant")
		assertEqual(t, "after", r.isTokenAccepted(second.Access), false)
	})
}

func TestPagesAndInvitationsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t)
		sealed := r.box.Seal("consent", r.consent("ours", callback))
		session, err := r.openSession(r.person, time.Now())
		testenv.RequireNoError(t, err)
		_, path, err := Invite(r.ledger, "test", "new@example.com", "")
		testenv.RequireNoError(t, err)
		began := time.Now()
		for _, c := range []struct {
			name string
			ttl  time.Duration
			open func() error
		}{
			{"a consent page", 30 * time.Minute, func() error { _, err := r.OpenConsent(sealed); return err }},
			{"a session", 12 * time.Hour, func() error { _, err := r.GetSession(t.Context(), session); return err }},
			{"an invitation", 7 * 24 * time.Hour, func() error { _, err := r.GetInvitedUser(path[len("/invitation?token="):]); return err }},
		} {
			time.Sleep(time.Until(began.Add(c.ttl - time.Second)))
			testenv.RequireNoError(t, c.open())
			time.Sleep(2 * time.Second)
			assertEqual(t, c.name+" has expired", c.open() != nil, true)
		}
	})
}
