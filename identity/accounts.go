package identity

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"github.com/countersign-mcp/countersign/ledger"
)

const (
	// MinPasswordLength is in characters.
	MinPasswordLength   = 12
	maxPasswordBytes    = 1024
	invitationTTL       = 7 * 24 * time.Hour
	maxConcurrentHashes = 2

	// The PHC string format, at OWASP's least recommended cost.
	hashFormat = "$argon2id$v=19$m=%d,t=%d,p=1$%s"
	hashKiB    = 19 << 10
	hashPasses = 2
)

const (
	errWrongPassword = UserError("The address or the password is wrong.")
	errNoInvitation  = UserError("This invitation has been used, has expired, or was replaced. Ask your administrator for a new one.")
)

// NormalizeEmail is an email address in the one spelling by which an account is known.
func NormalizeEmail(input string) string { return strings.ToLower(strings.TrimSpace(input)) }

// Invite makes a local account unless the address has one, and returns the path of the page on which its password is set.
func Invite(store *ledger.Ledger, actor, email, name string) (person ledger.Person, path string, err error) {
	email, name = NormalizeEmail(email), strings.TrimSpace(name)
	if parsed, err := mail.ParseAddress(email); err != nil || parsed.Address != email || len(email) > 254 {
		return person, "", UserError(fmt.Sprintf("%.100q is not an email address such as name@example.com", email))
	}
	if name != sanitizeDisplayName(name) {
		return person, "", UserError(fmt.Sprintf("a name is up to %d bytes of printable characters", maxNameBytes))
	}
	secret, token := newToken(store.Now(), "", ledger.Invitation, invitationTTL, "")
	person, err = store.Invite(actor, ledger.Person{ID: newID(PersonPrefix), Subject: email, Email: email, Name: name}, token)
	return person, "/invitation?token=" + secret, err
}

// sanitizeDisplayName makes text that others chose safe to show on one line.
func sanitizeDisplayName(text string) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, text))
	return strings.ToValidUTF8(text[:min(len(text), maxNameBytes)], "")
}

func newToken(now time.Time, prefix string, kind ledger.TokenKind, ttl time.Duration, data string) (string, ledger.Token) {
	secret := newSecret(prefix)
	return secret, ledger.Token{Hash: hashToken(secret), Kind: kind, Issued: now, Expires: now.Add(ttl), Data: data}
}

// GetInvitedUser is whom an invitation is for.
func (s *Service) GetInvitedUser(invitation string) (person ledger.Person, err error) {
	token, err := s.ledger.GetToken(ledger.Invitation, hashToken(invitation))
	if err == nil {
		person, err = s.ledger.GetUser(token.Owner)
	}
	if errors.Is(err, ledger.ErrNotFound) || err == nil && (!person.Disabled.IsZero() || !s.config().SignIn.Local) {
		err = errNoInvitation
	}
	return person, err
}

// AcceptInvitation sets the password, and returns a session's secret.
func (s *Service) AcceptInvitation(ctx context.Context, invitation, password string) (string, error) {
	person, err := s.GetInvitedUser(invitation)
	if err != nil {
		return "", err
	}
	if utf8.RuneCountInString(password) < MinPasswordLength || len(password) > maxPasswordBytes || NormalizeEmail(password) == person.Email {
		return "", UserError(fmt.Sprintf("Choose a password of %d characters or more that is not your address.", MinPasswordLength))
	}
	hash, err := s.hashPassword(ctx, password, []byte(rand.Text()), hashKiB, hashPasses)
	if err != nil {
		return "", err
	}
	person, err = s.ledger.AcceptInvitation(hashToken(invitation), hash)
	if errors.Is(err, ledger.ErrNotFound) {
		return "", errNoInvitation
	} else if err != nil {
		return "", err
	}
	return s.openSession(person, time.Now())
}

// SignIn checks a local account's password, and returns a session's secret. It takes as long whether or not the account exists.
func (s *Service) SignIn(ctx context.Context, origin, email, password string) (string, error) {
	email = NormalizeEmail(email)
	if !s.config().SignIn.Local || len(password) > maxPasswordBytes {
		return "", errWrongPassword
	}
	// The tightest limit is on one address from one place, so that a stranger cannot easily lock its owner out.
	account := string(hashToken(email))
	if err := s.throttle(newBucket("sign-in", origin+account, 10, time.Minute), newBucket("account", account, 50, 20*time.Second),
		newBucket("origin", origin, 100, 500*time.Millisecond)); err != nil {
		return "", err
	}
	person, err := s.ledger.GetUserBySubject("", email)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return "", err
	}
	memory, passes, rest := uint32(hashKiB), uint32(hashPasses), ""
	_, _ = fmt.Sscanf(string(person.Secret), hashFormat, &memory, &passes, &rest) // no hash keeps the usual cost, and matches nothing
	encodedSalt, _, _ := strings.Cut(rest, "$")
	salt, _ := base64.RawStdEncoding.DecodeString(encodedSalt)
	hash, err := s.hashPassword(ctx, password, salt, memory, passes)
	if err != nil {
		return "", err
	}
	if subtle.ConstantTimeCompare(hash, person.Secret) != 1 || !person.Disabled.IsZero() {
		return "", errWrongPassword
	}
	return s.openSession(person, time.Now())
}

func (s *Service) hashPassword(ctx context.Context, password string, salt []byte, memory, passes uint32) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	select {
	case s.hashing <- struct{}{}:
		defer func() { <-s.hashing }()
	case <-ctx.Done():
		return nil, &Throttled{10 * time.Second}
	}
	// Keyboards differ in how they compose one letter.
	key := argon2.IDKey([]byte(norm.NFKC.String(password)), salt, passes, memory, 1, 32)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Appendf(nil, hashFormat, memory, passes, encode(salt)+"$"+encode(key)), nil
}
