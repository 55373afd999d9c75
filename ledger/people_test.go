package ledger

import (
	"errors"
	"testing"
	"time"
)

func TestAnIDNamesOnePersonWhateverAddressOthersClaim(t *testing.T) {
	r := newFixture(t, t.TempDir())
	must(r.UpsertOIDCUser(Person{ID: "per_1", Issuer: "provider", Subject: "1", Email: "a@example.com"}))
	must(r.UpsertOIDCUser(Person{ID: "per_2", Issuer: "provider", Subject: "2", Email: "per_1"}))
	if people := must(r.ListUsers("per_1")); len(people) != 1 || people[0].Subject != "1" {
		t.Errorf("found %v", people)
	}
}

func TestNewPasswordEndsAllThatTheOldOneOpened(t *testing.T) {
	r := newFixture(t, t.TempDir())
	r.connectClient("agent")
	r.must(r.Issue("per_1", r.newToken(Session, "session", time.Hour)))
	r.must(r.Issue("per_1", r.newToken(Code, "code", time.Hour)))
	must(r.AcceptInvitation([]byte("invitation"), []byte("hash")))
	if _, err := r.GetAuthContext("agent"); !errors.Is(err, ErrNotFound) || r.count("tokens") != 0 {
		t.Errorf("%d tokens are left, and the connection: %v", r.count("tokens"), err)
	}
}
