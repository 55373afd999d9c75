package ledger

import "strconv"

// SetERPLogin stores a person's own login for an ERP, or removes it if it is nil.
func (l *Ledger) SetERPLogin(person Person, erp string, encrypted []byte) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`DELETE FROM erp_logins WHERE person = ? AND erp = ?`, person.ID, erp)
		if encrypted != nil {
			tx.exec(`INSERT INTO erp_logins VALUES (?, ?, ?)`, person.ID, erp, encrypted)
		} else {
			tx.exec(`DELETE FROM erp_logins WHERE person = ? AND instr(erp, ?) = 1`, person.ID, TokenChain{ERP: erp}.Name())
		}
		tx.exec(`UPDATE people SET version = version + 1 WHERE id = ?`, person.ID)
		tx.recordUserEvent(person, person.ID, "", "person.erp_login", map[string]string{"erp": erp, "linked": strconv.FormatBool(encrypted != nil)})
		return nil
	})
}

// GetERPLogin is nil if the person has linked none.
func (l *Ledger) GetERPLogin(person, erp string) (encrypted []byte, err error) {
	err = l.read(func(q *query) {
		q.row(`SELECT encrypted FROM erp_logins WHERE person = ? AND erp = ?`, args(person, erp), &encrypted)
	})
	return encrypted, err
}

// TokenChain is the refresh tokens that an ERP has issued, each in place of the last. Person is empty for the shared account.
type TokenChain struct{ Person, ERP, ID string }

// Name is what ERPLogin finds the latest by. No ERP's own name has a space.
func (t TokenChain) Name() string { return t.ERP + " " + t.ID }

// SetERPToken stores the latest of a line.
func (l *Ledger) SetERPToken(of TokenChain, encrypted []byte) error {
	return l.write(func(tx *transaction) error {
		tx.exec(`INSERT INTO erp_logins VALUES (?, ?, ?) ON CONFLICT (person, erp) DO UPDATE SET encrypted = excluded.encrypted`, of.Person, of.Name(), encrypted)
		return nil
	})
}
