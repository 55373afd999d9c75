package ledger

// GetCheckpointSize is how many records the stored checkpoint covers.
func (l *Ledger) GetCheckpointSize() (size int64, err error) {
	err = l.read(func(q *query) { q.row(`SELECT size FROM checkpoint`, nil, &size) })
	return size, err
}

// CountUnsettled counts the calls in one of the states that Unsettled lists.
func (l *Ledger) CountUnsettled(state State) (count int64, err error) {
	calls, err := l.ListUnsettled()
	for _, call := range calls {
		if call.State == state {
			count++
		}
	}
	return count, err
}
