package ledger

import (
	"errors"
	"strings"
	"time"
)

// ErrNameTaken refuses a second key of one name in an organisation, until the first is revoked.
var ErrNameTaken = errors.New("name taken")

// Key is an organisation's API key. The ledger holds only the hash of its secret.
type Key struct {
	ID, Org, Name             string
	Owner                     string // a person's id, or empty
	Roles                     []string
	Created, Expires, Revoked time.Time // the last two may be zero
	Suspended                 bool      // by a restore; the key does not authenticate until Reopen allows keys

	OwnerStatus      OwnerStatus // set by reads
	OwnerHasNoAccess bool        // set by Keys; such a key does not authenticate
}

// Live reports whether the key is neither revoked nor expired at the given time.
func (k Key) Live(now time.Time) bool {
	return k.Revoked.IsZero() && (k.Expires.IsZero() || now.Before(k.Expires))
}

// State is revoked, expired, suspended or live.
func (k Key) State(now time.Time) string {
	switch {
	case k.Live(now) && (k.Suspended || k.OwnerHasNoAccess):
		return "suspended"
	case k.Live(now):
		return "live"
	case k.Revoked.IsZero():
		return "expired"
	default:
		return "revoked"
	}
}

type wordsScanner struct{ into *[]string }

func (w wordsScanner) Scan(stored any) error {
	text, _ := stored.(string)
	*w.into = strings.Fields(text)
	return nil
}

const (
	keyColumns    = `keys.id, keys.org, keys.name, owner, keys.roles, keys.created_at, expires_at, revoked_at, suspended, ` + ownerColumns
	keyWithAccess = `SELECT ` + keyColumns + `, ` + accessColumns + ` FROM keys` + joinOwner + `LEFT JOIN access ON access.org = keys.org `
)

func (k *Key) columns() []any {
	columns := []any{&k.ID, &k.Org, &k.Name, &k.Owner, wordsScanner{&k.Roles}, timeScanner{&k.Created}, timeScanner{&k.Expires}, timeScanner{&k.Revoked}, &k.Suspended}
	return append(columns, k.OwnerStatus.columns()...)
}

// CreateKey stores a key on behalf of an administrator. It refuses with ErrNameTaken or ErrOwnerHasNoAccess.
func (l *Ledger) CreateKey(actor string, key Key, hash []byte) error {
	return l.write(func(tx *transaction) error {
		if _, taken := tx.getUnrevokedKey(key.Org, key.Name); taken {
			return ErrNameTaken
		}
		if key.Owner != "" {
			if err := l.checkOwner(tx, key.Org, key.Owner); err != nil {
				return err
			}
		}
		roles := strings.Join(key.Roles, " ")
		tx.exec(`INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, FALSE)`, key.ID, hash, key.Org, key.Name, roles, toMicros(tx.now), toMicros(key.Expires), key.Owner)
		change := map[string]string{"key": key.ID, "name": key.Name, "roles": roles}
		if key.Owner != "" {
			change["owner"] = key.Owner
		}
		if !key.Expires.IsZero() {
			change["expires"] = key.Expires.UTC().Format(time.RFC3339)
		}
		tx.recordAdmin(actor, key.Org, "key.create", change)
		return nil
	})
}

func (q *query) getUnrevokedKey(org, name string) (id string, found bool) {
	found = q.row(`SELECT id FROM keys WHERE org = ? AND name = ? AND revoked_at = 0`, args(org, name), &id)
	return id, found
}

// RevokeKey ends a key on behalf of an administrator. Revoking it again changes nothing.
func (l *Ledger) RevokeKey(actor, org, name string) error {
	return l.write(func(tx *transaction) error {
		id, found := tx.getUnrevokedKey(org, name)
		if found {
			tx.exec(`UPDATE keys SET revoked_at = ? WHERE id = ?`, toMicros(tx.now), id)
			tx.recordAdmin(actor, org, "key.revoke", map[string]string{"key": id, "name": name})
		} else if !tx.row(`SELECT id FROM keys WHERE org = ? AND name = ?`, args(org, name), &id) {
			return ErrNotFound
		}
		return nil
	})
}

// ListKeys lists an organisation's keys, ended ones too, or those of all organisations if org is empty.
func (l *Ledger) ListKeys(org string) (keys []Key, err error) {
	err = l.read(func(q *query) { keys = q.listKeys(`WHERE ? IN (keys.org, '')`, org) })
	for i, key := range keys {
		keys[i].OwnerHasNoAccess = key.Owner != "" && !l.hasAccess(key.Org, key.OwnerStatus)
	}
	return keys, err
}

func (q *query) listKeys(where string, values ...any) (keys []Key) {
	var key Key
	for range q.rows(`SELECT `+keyColumns+` FROM keys`+joinOwner+where+` ORDER BY keys.org, keys.created_at`, values, key.columns()...) {
		keys, key = append(keys, key), Key{}
	}
	return keys
}

// GetActiveKey finds a key by its hash, with its organisation's switches. Nothing is cached,
// so that a revocation or a block holds from the next request. It returns ErrNotFound if the key's owner has no access.
func (l *Ledger) GetActiveKey(hash []byte) (Key, Access, error) {
	return l.getActiveKey(keyWithAccess+`WHERE hash = ?`, string(hash), hash)
}

// GetActiveKeyByID is LiveKey for a key that has been authenticated before.
func (l *Ledger) GetActiveKeyByID(id string) (Key, Access, error) {
	return l.getActiveKey(keyWithAccess+`WHERE keys.id = ?`, id, id)
}

type keyAndAccess struct {
	key    Key
	access Access
}

func (l *Ledger) getActiveKey(text, name string, value any) (Key, Access, error) {
	found, err := readShared(l, readKey{text, name}, func(q *query) *keyAndAccess {
		found := &keyAndAccess{}
		q.row(text, args(value), append(found.key.columns(), found.access.columns()...)...)
		return found
	})
	if err != nil {
		return Key{}, Access{}, err
	}
	ownerHasNoAccess := found.key.Owner != "" && !l.hasAccess(found.key.Org, found.key.OwnerStatus)
	if found.key.ID == "" || !found.key.Live(l.now()) || ownerHasNoAccess {
		err = ErrNotFound
	} else if found.key.Suspended {
		err = ErrKeySuspended
	}
	return found.key, found.access, err
}
