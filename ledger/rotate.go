package ledger

import "github.com/countersign-mcp/countersign/audit"

// RotateSigningKey retires the log's key at the log's present size, and seals the log with a new one.
func (l *Ledger) RotateSigningKey(actor string) (next *audit.Signer, err error) {
	err = l.write(func(tx *transaction) (err error) {
		current, tree, _ := tx.getTree(l.Signer)
		if tx.err != nil {
			return nil
		}
		// The file changes before the commit, so whoever sees a longer log also finds the new key.
		if next, err = current.Rotate(tree.Size()); err != nil {
			return err
		}
		endorsement, err := current.Endorse(next.PublicKey)
		tx.fail(err)
		tx.recordAdmin(actor, "", "rotate.signing_key", map[string]string{"key": next.String(), "endorsement": endorsement})
		_, tree, _ = tx.getTree(next)
		signed, err := next.Sign(tree)
		tx.fail(err)
		tx.storeCheckpoint(tree, signed)
		return nil
	})
	return next, err
}

// Reencrypt rewrites each provider's refresh token and each personal ERP login, on behalf of an administrator.
func (l *Ledger) Reencrypt(actor string, token func(Person) []byte, login func(person, erp string, encrypted []byte) []byte) error {
	if err := l.checkKey(); err != nil {
		return err
	}
	return l.write(func(tx *transaction) error {
		for _, person := range tx.listPeople(`WHERE issuer != '' AND secret IS NOT NULL`) {
			tx.exec(`UPDATE people SET secret = ? WHERE id = ?`, token(person), person.ID)
		}
		var person, erp string
		var encrypted []byte
		var updates [][]any
		for range tx.rows(`SELECT person, erp, encrypted FROM erp_logins`, nil, &person, &erp, &encrypted) {
			updates = append(updates, args(login(person, erp, encrypted), person, erp))
		}
		for _, values := range updates {
			tx.exec(`UPDATE erp_logins SET encrypted = ? WHERE person = ? AND erp = ?`, values...)
		}
		tx.recordAdmin(actor, "", "rotate.encryption_keys", nil)
		return nil
	})
}
