package ledger

import (
	"crypto/sha256"
	"strconv"
	"time"
)

// State is what has become of an admitted call.
type State string

// A call starts as Sending. Rejected and NotSent wrote nothing.
const (
	Sending  State = "sending"
	Done     State = "done"
	Rejected State = "rejected"
	NotSent  State = "not_sent"
	Partial  State = "partial"
	Unknown  State = "unknown"
)

// IsPending reports whether the call's fate is yet to be learnt.
func (s State) IsPending() bool { return s == Sending || s == Unknown }

// Call is an admitted call.
type Call struct {
	ID, Org, Caller, Tool string
	CallerName            string
	State                 State
	Admitted, Changed     time.Time
	Digest                []byte
	Pending               []byte // what recovery needs, while a write is open
	Reply                 []byte // a write's masked result, until it is erased
	Message               string // what its caller was told of a failure

	server string
	holds  []byte
}

const selectCall = `SELECT id, org, caller, caller_name, tool, state, admitted_at, changed_at, digest, pending, reply, message, server, holds FROM calls `

// unsettled repeats its index's condition, which is how SQLite knows that it may use it.
const unsettled = `INDEXED BY calls_unsettled WHERE (state = 'sending' OR state = 'unknown' OR state = 'partial')`

func (c *Call) columns() []any {
	return []any{
		&c.ID, &c.Org, &c.Caller, &c.CallerName, &c.Tool, &c.State, timeScanner{&c.Admitted}, timeScanner{&c.Changed},
		&c.Digest, &c.Pending, &c.Reply, &c.Message, &c.server, &c.holds,
	}
}

func (q *query) getCall(where string, value any) (call Call) {
	q.row(selectCall+where, args(value), call.columns()...)
	return call
}

// GetCall finds an admitted call.
func (l *Ledger) GetCall(id string) (call Call, err error) {
	err = l.read(func(q *query) { call = q.getCall(`WHERE id = ?`, id) })
	if err == nil && call.ID == "" {
		err = ErrNotFound
	}
	return call, err
}

// ListUnsettled lists the calls that are being sent, unknown or partial, oldest first.
func (l *Ledger) ListUnsettled() (calls []Call, err error) {
	err = l.read(func(q *query) {
		var call Call
		for range q.rows(selectCall+unsettled+` ORDER BY seq`, nil, call.columns()...) {
			calls = append(calls, call)
		}
	})
	return calls, err
}

// DedupKeys is the three ways in which a write can meet an earlier one. Each is a Fingerprint, or nil.
type DedupKeys struct {
	IdempotencyKey []byte // of the caller and its idempotency key
	Digest         []byte // of the organisation, the tool and the arguments
	Resource       []byte // of the organisation and the record
}

// Fingerprint is a short name for a list of texts.
func Fingerprint(parts ...string) []byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(text)
	return sum[:20]
}

// PriorCalls is the latest call that a claim meets in each way. A call's ID is empty where there is none.
// Only a call that wrote, or may have, holds a key or a digest.
type PriorCalls struct {
	SameKey, SameWrite, SameResource Call
}

// FindPriorCalls looks for the calls that a claim meets. Admit checks that they are still the same.
func (l *Ledger) FindPriorCalls(claim DedupKeys) (PriorCalls, error) {
	of := Fingerprint(string(claim.IdempotencyKey), string(claim.Digest), string(claim.Resource))
	return readShared(l, readKey{"earlier", string(of)}, func(q *query) (prior PriorCalls) {
		for i, call := range prior.each() {
			if actor := claim.each()[i]; actor != nil {
				*call = q.getCall(dedupPredicates[i], actor)
			}
		}
		return prior
	})
}

// dedupPredicates finds the latest call in each of a claim's ways.
var dedupPredicates = [...]string{`WHERE retry_key = ?`, `WHERE digest = ? ORDER BY seq DESC LIMIT 1`, `WHERE resource = ? ORDER BY seq DESC LIMIT 1`}

func (c *DedupKeys) each() [len(dedupPredicates)][]byte {
	return [...][]byte{c.IdempotencyKey, c.Digest, c.Resource}
}

func (e *PriorCalls) each() [len(dedupPredicates)]*Call {
	return [...]*Call{&e.SameKey, &e.SameWrite, &e.SameResource}
}

// priorCallsUnchanged reports whether a claim meets the same calls as before, in the same states.
func (q *query) priorCallsUnchanged(claim DedupKeys, before *PriorCalls) bool {
	same := true
	for i, call := range before.each() {
		var id, state string
		if actor := claim.each()[i]; actor != nil {
			q.row(`SELECT id, state FROM calls `+dedupPredicates[i], args(actor), &id, &state)
		}
		same = same && id == call.ID && State(state) == call.State
	}
	return same
}
