package identity

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/countersign-mcp/countersign/ledger"
)

// SessionTTL is how long a browser stays signed in.
const SessionTTL = 12 * time.Hour

const errDisabled = UserError("Your account is disabled. Ask your administrator.")

// Session is a person in a browser. No bearer token or key is ever one.
type Session struct {
	ledger.Person
	Proved    time.Time // when they last gave a password, here or at the provider; zero if that is not known
	FormToken string    // shows that a form came from a page of this session
}

func (s *Service) openSession(person ledger.Person, verified time.Time) (string, error) {
	secret, token := newToken(s.ledger.Now(), "", ledger.Session, SessionTTL, "")
	token.Issued = verified
	err := s.ledger.Issue(person.ID, token)
	if errors.Is(err, ledger.ErrNotFound) {
		err = errDisabled
	}
	return secret, err
}

// GetSession finds the person behind a browser's cookie.
func (s *Service) GetSession(ctx context.Context, secret string) (Session, error) {
	token, err := s.ledger.GetToken(ledger.Session, hashToken(secret))
	if err != nil {
		return Session{}, orUnauthenticated(err)
	}
	person, err := s.ledger.GetUser(token.Owner)
	if err == nil {
		person, err = s.revalidateWithProvider(ctx, s.config(), person)
	}
	return Session{Person: person, Proved: token.Issued, FormToken: hex.EncodeToString(hashToken("form " + secret))}, err
}

// SignOut ends a browser's session.
func (s *Service) SignOut(secret string) error { return s.ledger.EndSession(hashToken(secret)) }

// NewRevalidator returns a check that a person may still act, which asks their provider when that is due.
func (s *Service) NewRevalidator(ctx context.Context) func(ledger.Person) (ledger.Person, error) {
	return func(person ledger.Person) (ledger.Person, error) {
		return s.revalidateWithProvider(ctx, s.config(), person)
	}
}
