package ledger

import "slices"

// Bundle identifies a signed policy bundle that a server has activated.
type Bundle struct {
	Signer   string
	Digest   string
	Revision string
	IssuedAt int64
}

// ListBundles returns the bundles of one signer in the order of their first activation.
func (l *Ledger) ListBundles(signer string) (bundles []Bundle, err error) {
	err = l.read(func(q *query) {
		bundle := Bundle{Signer: signer}
		for range q.rows(`SELECT digest, revision, issued_at FROM bundles WHERE signer = ? ORDER BY position`, args(signer),
			&bundle.Digest, &bundle.Revision, &bundle.IssuedAt) {
			bundles = append(bundles, bundle)
		}
	})
	return bundles, err
}

// SaveBundle appends bundle to its signer's history, unless it is already there.
func (l *Ledger) SaveBundle(bundle Bundle) error {
	if saved, err := l.ListBundles(bundle.Signer); err != nil || slices.Contains(saved, bundle) {
		return err
	}
	return l.write(func(tx *transaction) error {
		var count int64
		tx.row(`SELECT count(*) FROM bundles WHERE signer = ?`, args(bundle.Signer), &count)
		tx.exec(`INSERT INTO bundles VALUES (?, ?, ?, ?, ?) ON CONFLICT (signer, digest) DO NOTHING`,
			bundle.Signer, bundle.Digest, count, bundle.Revision, bundle.IssuedAt)
		return nil
	})
}
