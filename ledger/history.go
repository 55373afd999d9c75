package ledger

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

// recentWrites is how many of a resource's writes its history has in full.
const recentWrites = 100

// Write is an earlier call that wrote to a resource, or may have.
type Write struct {
	CallID     string    `json:"call_id"`
	Tool       string    `json:"tool"`
	Resource   string    `json:"resource"` // empty for an open call, which may have created any
	State      State     `json:"state"`
	Time       time.Time `json:"time"`
	Caller     string    `json:"caller"`
	CallerName string    `json:"caller_name"`
	Person     string    `json:"person"`
	// Aliases are the further people and keys that count as the write's author because a key's owner was changed:
	// every owner that Caller has had, and every transferred key that one of those or Person has owned.
	Aliases []string `json:"aliases,omitempty"`

	seq int64
}

// isBy reports whether caller, for whom person answers, counts as the write's author. The base policy's by_caller must agree.
func (w Write) isBy(caller, person string) bool {
	return w.Caller == caller || w.Person == person || slices.Contains(w.Aliases, caller) || slices.Contains(w.Aliases, person)
}

// History is the writes to some resources, oldest first. Beyond a resource's latest hundred it has only the last
// of each caller with each tool, so that it stays small, and no flood of writes hides who did what.
type History struct {
	Writes []Write

	resources [][]byte
	through   int64 // the last call that had been admitted
}

// Resource is how the ledger names a record of an organisation.
func Resource(org, name string) []byte {
	if name == "" {
		return nil
	}
	return Fingerprint(org, name)
}

const selectWrite = `SELECT calls.seq, id, calls.tool, calls.caller, caller_name, person, state, admitted_at FROM `

func (h *History) add(q *query, resource, from string, values ...any) {
	w := Write{Resource: resource}
	for range q.rows(selectWrite+from, values, &w.seq, &w.CallID, &w.Tool, &w.Caller, &w.CallerName, &w.Person, &w.State, timeScanner{&w.Time}) {
		if w.State != Rejected && w.State != NotSent {
			h.Writes = append(h.Writes, w)
		}
	}
}

func (h *History) read(q *query, org string, names []string, before int64) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		resource := Resource(org, name)
		h.resources = append(h.resources, resource)
		h.add(q, name, `calls WHERE created = ? AND admitted_at < ?`, resource, before)
		h.add(q, name, `old_writes JOIN calls ON calls.seq = old_writes.seq WHERE old_writes.resource = ? AND admitted_at < ?`, resource, before)
		h.add(q, name, `calls WHERE resource = ? AND admitted_at < ? ORDER BY seq DESC LIMIT ?`, resource, before, recentWrites)
	}
	slices.SortFunc(h.Writes, func(a, b Write) int { return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.Resource, b.Resource)) })
	h.Writes = slices.CompactFunc(h.Writes, func(a, b Write) bool { return a.seq == b.seq && a.Resource == b.Resource })
	transfers := q.readKeyTransfers(org)
	for i, write := range h.Writes {
		h.Writes[i].Aliases = transfers.listAliases(write)
	}
}

// GetHistory reads the writes to the named resources. Admit checks that no other has been added.
// It includes the open calls of the caller and its person, since one of them may have created a resource that it has not named yet.
// An empty person stands for all keys without an owner.
func (l *Ledger) GetHistory(ctx context.Context, org string, names []string, caller, person string) (*History, error) {
	read := func(q *query, h *History) {
		q.row(`SELECT coalesce(max(seq), 0) FROM calls`, nil, &h.through)
		h.add(q, "", `calls `+unsettled+` AND org = ?1 AND (caller = ?2 OR person = ?3 OR EXISTS (SELECT 1 FROM key_owners WHERE org = ?1))`, org, caller, person)
		h.read(q, org, names, math.MaxInt64)
		h.Writes = slices.DeleteFunc(h.Writes, func(w Write) bool { return w.Resource == "" && !w.isBy(caller, person) })
	}
	h := &History{}
	return h, l.snapshot(ctx, func(q *query) {
		q.prefetchReads(func(q *query) { read(q, &History{}) })
		read(q, h)
	})
}

// GetHistoryBefore is the writes that had been admitted at an earlier time, with what has become of them since.
func (l *Ledger) GetHistoryBefore(org string, names []string, before time.Time) ([]Write, error) {
	h := &History{}
	err := l.read(func(q *query) { h.read(q, org, names, toMicros(before)) })
	return h.Writes, err
}

func (q *query) isHistoryStale(h *History) bool {
	return h != nil && slices.ContainsFunc(h.resources, func(resource []byte) bool {
		return q.row(`SELECT 1 FROM calls WHERE resource = ? AND seq > ? LIMIT 1`, args(resource, h.through), new(int))
	})
}

// keepOldWrite notes the write that a new one has pushed out of the resource's latest.
func (tx *transaction) keepOldWrite(resource []byte) {
	tx.exec(`INSERT INTO old_writes SELECT resource, tool, caller, seq FROM calls
		WHERE seq = (SELECT seq FROM calls WHERE resource = ? ORDER BY seq DESC LIMIT 1 OFFSET ?) AND state NOT IN ('rejected', 'not_sent')
		ON CONFLICT (resource, tool, caller) DO UPDATE SET seq = excluded.seq`, resource, recentWrites)
}
