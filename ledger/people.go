package ledger

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/audit"
)

// Person is someone who can sign in.
type Person struct {
	ID, Issuer, Subject, Email, Name string // Issuer is empty for a local account
	Groups                           []string
	Version                          int64
	Created, Disabled, Checked       time.Time
	Secret                           []byte // a password's hash, or the provider's refresh token, encrypted
}

const personColumns = `people.id, issuer, subject, email, people.name, groups, version, people.created_at, disabled_at, checked_at, secret`

func (p *Person) columns() []any {
	return []any{
		&p.ID, &p.Issuer, &p.Subject, &p.Email, &p.Name, jsonScanner{&p.Groups}, &p.Version,
		timeScanner{&p.Created}, timeScanner{&p.Disabled}, timeScanner{&p.Checked}, &p.Secret,
	}
}

// jsonScanner scans a stored JSON text.
type jsonScanner struct{ into any }

func (j jsonScanner) Scan(stored any) error {
	return json.Unmarshal(fmt.Appendf(nil, "%s", stored), j.into)
}

func (q *query) listPeople(where string, values ...any) (people []Person) {
	var person Person
	for range q.rows(`SELECT `+personColumns+` FROM people `+where, values, person.columns()...) {
		people, person = append(people, person), Person{}
	}
	return people
}

func (q *query) getPerson(where string, values ...any) (person Person, err error) {
	if !q.row(`SELECT `+personColumns+` FROM people `+where, values, person.columns()...) {
		err = ErrNotFound
	}
	return person, err
}

// find runs a read that may find nothing.
func find[T any](l *Ledger, run func(*query) (T, error)) (found T, err error) {
	if failed := l.read(func(q *query) { found, err = run(q) }); failed != nil {
		return found, failed
	}
	return found, err
}

// GetUser finds someone by id.
func (l *Ledger) GetUser(id string) (Person, error) {
	return find(l, func(q *query) (Person, error) { return q.getPerson(`WHERE id = ?`, id) })
}

// GetUserBySubject finds someone as their provider names them, or a local account by its address.
func (l *Ledger) GetUserBySubject(issuer, subject string) (Person, error) {
	return find(l, func(q *query) (Person, error) {
		return q.getPerson(`WHERE issuer = ? AND subject = ?`, issuer, subject)
	})
}

// ListUsers lists those with this address or id, or everyone if it is empty.
func (l *Ledger) ListUsers(emailOrID string) (people []Person, err error) {
	err = l.read(func(q *query) {
		if emailOrID == "" {
			people = q.listPeople(`ORDER BY email, id`)
		} else if people = q.listPeople(`WHERE id = ?`, emailOrID); people == nil { // a provider may give someone another's id as their address
			people = q.listPeople(`WHERE email = ? ORDER BY id`, emailOrID)
		}
	})
	return people, err
}

func (tx *transaction) insertPerson(p Person) {
	tx.exec(`INSERT INTO people VALUES (?, ?, ?, ?, ?, '[]', 1, ?, 0, 0, NULL)`, p.ID, p.Issuer, p.Subject, p.Email, p.Name, toMicros(tx.now))
}

// recordUserEvent keeps a person's address and name in the details, where they can be erased.
func (tx *transaction) recordUserEvent(person Person, actor, org, action string, change map[string]string) {
	if change == nil {
		change = map[string]string{}
	}
	change["person"] = person.ID
	details := map[string]any{"email": person.Email, "name": person.Name}
	if action == "person.groups" { // a restore recreates a provider's person from their first such record
		details["issuer"], details["subject"] = person.Issuer, person.Subject
	}
	tx.append(audit.Record{Time: tx.now, Kind: audit.Admin, Org: org, Caller: actor, Action: action, Change: change, Details: details}.Draft())
}

// Invite makes a local account unless its address has one, and replaces any earlier invitation to it.
func (l *Ledger) Invite(actor string, invited Person, invitation Token) (person Person, err error) {
	err = l.write(func(tx *transaction) error {
		var missing error
		person, missing = tx.getPerson(`WHERE issuer = '' AND subject = ?`, invited.Subject)
		if missing != nil {
			person = invited
			tx.insertPerson(person)
		}
		tx.exec(`DELETE FROM tokens WHERE owner = ? AND kind = ?`, person.ID, string(Invitation))
		invitation.Data = actor // so that it can end with its creator's access
		tx.issue(person.ID, invitation)
		tx.recordUserEvent(person, actor, "", "person.invite", nil)
		return nil
	})
	return person, err
}

// AcceptInvitation sets a password, and ends all that an earlier one had opened.
func (l *Ledger) AcceptInvitation(invitation, passwordHash []byte) (person Person, err error) {
	err = l.write(func(tx *transaction) (missing error) {
		token, _ := tx.getToken(Invitation, invitation)
		person, missing = tx.getPerson(`WHERE id = ? AND disabled_at = 0`, token.Owner)
		if missing != nil {
			return missing
		}
		tx.exec(`UPDATE people SET secret = ? WHERE id = ?`, passwordHash, person.ID)
		tx.deleteUserSessions(person.ID)
		tx.recordUserEvent(person, person.ID, "", "person.password", nil)
		return nil
	})
	return person, err
}

func (tx *transaction) deleteUserSessions(person string) {
	tx.exec(`DELETE FROM tokens WHERE owner = ?1 OR owner IN (SELECT id FROM connections WHERE person = ?1)`, person)
	tx.exec(`UPDATE connections SET revoked_at = ?2 WHERE person = ?1 AND revoked_at = 0 AND expires_at > ?2`, person, toMicros(tx.now))
}

// UpsertOIDCUser stores what the company's provider says of someone, as of said.Checked, unless it has since said more.
// It keeps the earlier refresh token where said has none.
func (l *Ledger) UpsertOIDCUser(reported Person) (person Person, err error) {
	err = l.write(func(tx *transaction) error {
		existing, missing := tx.getPerson(`WHERE issuer = ? AND subject = ?`, reported.Issuer, reported.Subject)
		if missing != nil {
			existing = Person{ID: reported.ID}
			tx.insertPerson(reported)
		}
		person = existing
		if reported.Checked.Before(existing.Checked) {
			return nil
		}
		reported.ID = existing.ID
		if missing != nil || !slices.Equal(reported.Groups, existing.Groups) {
			tx.exec(`UPDATE people SET groups = ?, version = version + 1 WHERE id = ?`, string(tx.encode(reported.Groups)), reported.ID)
			tx.recordUserEvent(reported, "provider", "", "person.groups", map[string]string{"groups": strings.Join(reported.Groups, ",")})
			l.applyGroupChange(tx, reported, existing.Groups)
		}
		tx.exec(`UPDATE people SET email = coalesce(nullif(?, ''), email), name = coalesce(nullif(?, ''), name), checked_at = ?,
			secret = coalesce(?, secret) WHERE id = ?`, reported.Email, reported.Name, toMicros(reported.Checked), orNull(reported.Secret), reported.ID)
		person, _ = tx.getPerson(`WHERE id = ?`, reported.ID)
		return nil
	})
	return person, err
}

// RevokeUserSessions ends all that a person has open, because their provider refused this refresh token.
// It does nothing if the token has been replaced meanwhile.
func (l *Ledger) RevokeUserSessions(id string, refused []byte) error {
	return l.write(func(tx *transaction) error {
		if person, _ := tx.getPerson(`WHERE id = ?`, id); person.ID != "" && bytes.Equal(person.Secret, refused) {
			tx.exec(`UPDATE people SET secret = NULL, checked_at = 0, groups = '[]', version = version + 1 WHERE id = ?`, id)
			tx.deleteUserSessions(id)
			tx.recordUserEvent(person, "provider", "", "person.refused", nil)
			tx.revokeDelegatedAccess("provider", id, reasonRefused)
			previousGroups := person.Groups
			person.Groups = nil
			l.applyGroupChange(tx, person, previousGroups)
		}
		return nil
	})
}

// SetDisabled shuts someone out everywhere and ends their connections, keys and invitations, or lets them sign in again.
func (l *Ledger) SetDisabled(actor, id string, disabled bool) error {
	return l.write(func(tx *transaction) error {
		person, missing := tx.getPerson(`WHERE id = ?`, id)
		if missing != nil {
			return missing
		}
		var since time.Time
		if disabled {
			since = tx.now
			tx.deleteUserSessions(id)
		}
		tx.exec(`UPDATE people SET disabled_at = ?, version = version + 1 WHERE id = ?`, toMicros(since), id)
		tx.recordUserEvent(person, actor, "", "person.disable", map[string]string{"disabled": strconv.FormatBool(disabled)})
		// Enabling revokes too: a ledger of an earlier schema has disabled people whose keys were not revoked.
		if disabled || !person.Disabled.IsZero() {
			tx.revokeDelegatedAccess(actor, id, reasonDisabled)
		}
		return nil
	})
}
