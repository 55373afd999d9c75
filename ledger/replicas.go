package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/keyfile"
)

// ErrKeyMismatch reports a key file that lacks the key which the other replicas use.
var ErrKeyMismatch = errors.New("it does not hold the key that this ledger's servers use; copy data_dir/keys from one of them")

// ReplicaPolicy is the policy revision that one server enforces.
type ReplicaPolicy struct{ Host, Revision string }

// PublishPolicy stores the policy of this server, and deletes the rows of dead servers.
func (l *Ledger) PublishPolicy(policy ReplicaPolicy) error {
	_, dead, err := l.readPolicies()
	if err != nil {
		return err
	}
	return l.write(func(tx *transaction) error {
		for _, server := range dead {
			tx.exec(`DELETE FROM replica_policies WHERE server = ?`, server)
		}
		tx.exec(`INSERT INTO replica_policies VALUES (?, ?, ?) ON CONFLICT (server) DO UPDATE SET revision = excluded.revision`, l.replica.id, policy.Host, policy.Revision)
		return nil
	})
}

// ListPolicies returns what this server has published, and what all live servers have, ordered by revision and host.
func (l *Ledger) ListPolicies() (own ReplicaPolicy, items []ReplicaPolicy, err error) {
	live, _, err := l.readPolicies()
	for _, row := range live {
		if row.server == l.replica.id {
			own = row.ReplicaPolicy
		}
		items = append(items, row.ReplicaPolicy)
	}
	return own, items, err
}

type policyRow struct {
	server string
	ReplicaPolicy
}

func (l *Ledger) readPolicies() (live []policyRow, dead []string, err error) {
	var rows []policyRow
	err = l.read(func(q *query) {
		var row policyRow
		for range q.rows(`SELECT server, host, revision FROM replica_policies ORDER BY revision, host`, nil, &row.server, &row.Host, &row.Revision) {
			rows = append(rows, row)
		}
	})
	for _, row := range rows {
		if row.server == l.replica.id || l.store.isReplicaAlive(row.server) {
			live = append(live, row)
		} else {
			dead = append(dead, row.server)
		}
	}
	return live, dead, err
}

// CheckKeys compares the signing key, and the encryption key files that boxNames lists, with those of the other replicas.
// It stores the fingerprint of each key that has none yet. It fails with audit.ErrOtherKey or ErrKeyMismatch.
func (l *Ledger) CheckKeys(ctx context.Context, boxNames ...string) error {
	if _, err := l.SignCheckpoint(ctx); errors.Is(err, audit.ErrOtherKey) { // the sealing job reports any other failure
		return err
	}
	fingerprints, err := l.readFingerprints(boxNames)
	if err != nil {
		return err
	}
	return l.write(func(tx *transaction) error {
		// Once there is a checkpoint, its signature identifies the signing key, also after a rotation.
		if !tx.row(`SELECT 1 FROM checkpoint`, nil, new(int)) {
			sum := sha256.Sum256([]byte(l.Signer.String()))
			fingerprints["audit.key"] = []string{hex.EncodeToString(sum[:])}
		}
		for name, accepted := range fingerprints {
			var stored string
			if tx.row(`SELECT fingerprint FROM key_fingerprints WHERE name = ?`, args(name), &stored) && !slices.Contains(accepted, stored) {
				return fmt.Errorf("%s: %w", keyfile.Path(l.dir, name), ErrKeyMismatch)
			}
		}
		for name, accepted := range fingerprints {
			tx.exec(`INSERT INTO key_fingerprints VALUES (?, ?) ON CONFLICT (name) DO NOTHING`, name, accepted[0])
		}
		return nil
	})
}

// PublishKeys follows a rotation. It makes the newest key in each file of boxNames the one that CheckKeys requires.
func (l *Ledger) PublishKeys(boxNames ...string) error {
	fingerprints, err := l.readFingerprints(boxNames)
	if err = errors.Join(err, l.checkKey()); err != nil {
		return err
	}
	return l.write(func(tx *transaction) error {
		for name, accepted := range fingerprints {
			tx.exec(`INSERT INTO key_fingerprints VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET fingerprint = excluded.fingerprint`, name, accepted[0])
		}
		return nil
	})
}

func (l *Ledger) readFingerprints(boxNames []string) (map[string][]string, error) {
	byName := map[string][]string{}
	for _, name := range boxNames {
		fingerprints, err := keyfile.ReadBoxFingerprints(l.dir, name)
		if err != nil {
			return nil, err
		}
		byName[name] = fingerprints
	}
	return byName, nil
}
