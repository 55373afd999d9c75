package ledger

import "slices"

// addInviter records that inviter, and whoever may control inviter's account, can set person's password.
func (tx *transaction) addInviter(person, inviter string) {
	for _, holder := range tx.listPossibleHolders(inviter) {
		tx.exec(`INSERT INTO inviters VALUES (?, ?) ON CONFLICT DO NOTHING`, person, holder)
	}
}

// listPossibleHolders returns person, followed by the people who may control their account.
func (q *query) listPossibleHolders(person string) []string {
	holders := []string{person}
	var inviter string
	for range q.rows(`SELECT inviter FROM inviters WHERE person = ?`, args(person), &inviter) {
		holders = append(holders, inviter)
	}
	return holders
}

// ListPossibleHolders returns the ids of everyone who may control one of these accounts or keys of org: the people
// themselves, every owner that a transferred key has had, and whoever was shown the invitation of any of those.
// Empty ids are ignored.
func (l *Ledger) ListPossibleHolders(org string, people, keys []string) (holders []string, err error) {
	people = slices.Clone(people)
	err = l.read(func(q *query) {
		var owner string
		for _, key := range keys {
			for range q.rows(`SELECT person FROM key_owners WHERE org = ? AND key_id = ?`, args(org, key), &owner) {
				people = append(people, owner)
			}
		}
		for _, person := range people {
			if person != "" {
				holders = append(holders, q.listPossibleHolders(person)...)
			}
		}
	})
	return holders, err
}

// ConfirmPerson records, on behalf of the operator by, that the account with this id is not controlled by anyone who
// was shown its invitation. It returns ErrNotFound if there is no such person.
func (l *Ledger) ConfirmPerson(actor, id string) error {
	return l.write(func(tx *transaction) error {
		person, missing := tx.getPerson(`WHERE id = ?`, id)
		if missing != nil {
			return missing
		}
		tx.exec(`DELETE FROM inviters WHERE person = ?`, id)
		tx.recordUserEvent(person, actor, "", "person.confirm", nil)
		return nil
	})
}
