package ledger

import (
	"time"
)

// TokenKind says what a token opens.
type TokenKind string

// The kinds of token. The first three belong to a person, and the others to a connection.
const (
	Invitation   TokenKind = "invitation"
	Session      TokenKind = "session"
	Code         TokenKind = "code"
	AccessToken  TokenKind = "access"
	RefreshToken TokenKind = "refresh"
)

const (
	// MaxUnusedClients bounds what strangers can make the ledger store. The oldest make room.
	MaxUnusedClients = 10_000
	// maxRefreshTokens bounds a connection's unused ones, since each use within the grace period leaves one more.
	maxRefreshTokens = 100
	idleClientTTL    = 365 * 24 * time.Hour
	sweepBatchSize   = 1000
)

// Token is a secret that the ledger knows only by its hash.
type Token struct {
	Hash                  []byte
	Kind                  TokenKind
	Owner, Data           string
	Issued, Expires, Used time.Time
}

func (tx *transaction) issue(owner string, tokens ...Token) {
	for _, t := range tokens {
		tx.exec(`INSERT INTO tokens VALUES (?, ?, ?, ?, ?, 0, ?)`, t.Hash, string(t.Kind), owner, toMicros(t.Issued), toMicros(t.Expires), t.Data)
	}
}

func (q *query) getTokenAt(now time.Time, kind TokenKind, hash []byte) (Token, error) {
	t := Token{Hash: hash, Kind: kind}
	if !q.row(`SELECT owner, data, issued_at, expires_at, used_at FROM tokens WHERE hash = ? AND kind = ? AND expires_at > ?`,
		args(hash, string(kind), toMicros(now)), &t.Owner, &t.Data, timeScanner{&t.Issued}, timeScanner{&t.Expires}, timeScanner{&t.Used}) {
		return Token{}, ErrNotFound
	}
	return t, nil
}

func (tx *transaction) getToken(kind TokenKind, hash []byte) (Token, error) {
	return tx.getTokenAt(tx.now, kind, hash)
}

// GetToken finds a token that has not expired.
func (l *Ledger) GetToken(kind TokenKind, hash []byte) (Token, error) {
	return find(l, func(q *query) (Token, error) { return q.getTokenAt(l.now(), kind, hash) })
}

// Issue stores a code or a session of a person who is not disabled. A session is audited as a sign-in.
func (l *Ledger) Issue(id string, token Token) error {
	return l.write(func(tx *transaction) error {
		person, missing := tx.getPerson(`WHERE id = ? AND disabled_at = 0`, id)
		if missing != nil {
			return missing
		}
		tx.issue(id, token)
		if token.Kind == Session {
			tx.recordUserEvent(person, id, "", "person.sign_in", nil)
		}
		return nil
	})
}

// EndSession signs one browser out.
func (l *Ledger) EndSession(hash []byte) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`DELETE FROM tokens WHERE hash = ? AND kind = ?`, hash, string(Session))
		return nil
	})
}

// RegisterClient stores the metadata of a client that registers itself.
func (l *Ledger) RegisterClient(id string, metadata []byte) error {
	// Anyone can register, so this is queued like a call's operation, which may not use the disk's reserve.
	return l.writeWithPrefetch(func(*query) {}, func(tx *transaction) error {
		tx.exec(`INSERT INTO clients VALUES (?, ?, ?, 0)`, id, metadata, toMicros(tx.now))
		tx.exec(`DELETE FROM clients WHERE id IN (SELECT id FROM clients WHERE used_at = 0 ORDER BY created_at DESC `+offsetClause+`)`, MaxUnusedClients)
		return nil
	})
}

// GetClient finds a registered client's metadata.
func (l *Ledger) GetClient(id string) ([]byte, error) {
	return find(l, func(q *query) (metadata []byte, err error) {
		if !q.row(`SELECT metadata FROM clients WHERE id = ?`, args(id), &metadata) {
			err = ErrNotFound
		}
		return metadata, err
	})
}

// DeleteExpired drops expired tokens, and the clients that have made no connection for a year.
func (l *Ledger) DeleteExpired() (err error) {
	for more := true; more && err == nil; {
		err = l.write(func(tx *transaction) error {
			tx.exec(`DELETE FROM clients WHERE used_at BETWEEN 1 AND ?`, toMicros(tx.now.Add(-idleClientTTL)))
			tx.exec(`DELETE FROM tokens WHERE hash IN (SELECT hash FROM tokens WHERE expires_at <= ? LIMIT ?)`, toMicros(tx.now), sweepBatchSize)
			more = tx.row(`SELECT 1 FROM tokens WHERE expires_at <= ? LIMIT 1`, args(toMicros(tx.now)), new(int))
			return nil
		})
	}
	return err
}
