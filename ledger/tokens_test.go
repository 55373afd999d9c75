package ledger

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

const day = 24 * time.Hour

func (r *fixture) count(from string) (rows int) {
	r.must(r.read(func(q *query) { q.row(`SELECT count(*) FROM `+from, nil, &rows) }))
	return rows
}

func (r *fixture) newToken(kind TokenKind, name string, ttl time.Duration) Token {
	return Token{Hash: []byte(name), Kind: kind, Issued: r.now(), Expires: r.now().Add(ttl)}
}

// connectClient makes a connection whose id, and whose refresh token, are the client's id.
func (r *fixture) connectClient(client string) {
	person := must(r.Invite("admin", Person{ID: "per_1", Subject: "a@example.com"}, r.newToken(Invitation, "invitation", time.Hour)))
	code := r.newToken(Code, "code of "+client, time.Minute)
	r.must(r.Issue(person.ID, code))
	connection := Connection{ID: client, Person: person.ID, ClientID: client, Expires: r.now().Add(90 * day)}
	r.must(r.Redeem(code.Hash, connection, r.newToken(RefreshToken, client, 90*day)))
}

func (r *fixture) assertClients(expected map[string]bool) {
	r.t.Helper()
	for id, retained := range expected {
		if _, err := r.GetClient(id); (err == nil) != retained {
			r.t.Fatalf("the client %s: %v; want it kept: %t", id, err, retained)
		}
	}
}

func TestOldestUnusedRegistrationsMakeRoom(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.must(r.RegisterClient("used", []byte("{}")))
	r.connectClient("used")
	r.execSQL(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
		INSERT INTO clients SELECT 'unused' || i, ?, CAST(? AS BIGINT) + i, 0 FROM n`, MaxUnusedClients, []byte("{}"), toMicros(noon))
	r.setTime(noon.Add(time.Hour))
	r.must(r.RegisterClient("new", []byte("{}")))
	r.assertClients(map[string]bool{"used": true, "unused1": false, "unused2": true, "new": true})
	if actual := r.count("clients"); actual != MaxUnusedClients+1 {
		t.Errorf("%d clients are stored", actual)
	}
}

func TestSweepDropsWhatHasExpiredAndNothingElse(t *testing.T) {
	r := newFixture(t, t.TempDir())
	for _, client := range []string{"idle", "recent", "unused"} {
		r.must(r.RegisterClient(client, []byte("{}")))
	}
	r.connectClient("idle")
	r.setTime(noon.Add(300 * day))
	r.connectClient("recent")
	r.must(r.write(func(tx *transaction) error {
		for i := range 2*sweepBatchSize + 1 {
			tx.issue("recent", r.newToken(AccessToken, fmt.Sprint(i), 0))
		}
		return nil
	}))

	r.setTime(noon.Add(365 * day))
	r.must(r.DeleteExpired())
	r.assertClients(map[string]bool{"idle": false, "recent": true, "unused": true})
	if _, err := r.GetToken(RefreshToken, []byte("recent")); err != nil || r.count("tokens") != 1 {
		t.Errorf("%d tokens are left, and the live one: %v", r.count("tokens"), err)
	}
	if _, total, err := r.ListConnections("per_1", "", 10); err != nil || total != 2 {
		t.Errorf("%d connections are listed: %v", total, err)
	}
}

func TestReuseWithinTheGracePeriodIsBoundedInStorage(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.connectClient("agent")
	rotate := func(old, fresh string) error {
		return r.Rotate("agent", []byte(old), time.Hour, r.newToken(RefreshToken, fresh, day))
	}
	for i := range maxRefreshTokens + 5 {
		r.setTime(noon.Add(time.Duration(i) * time.Second))
		r.must(rotate("agent", fmt.Sprint(i)))
	}
	if actual := r.count(`tokens WHERE kind = 'refresh' AND used_at = 0`); actual != maxRefreshTokens {
		t.Errorf("%d unused refresh tokens are stored", actual)
	}
	r.must(rotate("5", "after the oldest that is kept"))
	if err := rotate("4", "after one that is dropped"); !errors.Is(err, ErrReused) {
		t.Errorf("a dropped token: %v", err)
	}
}
