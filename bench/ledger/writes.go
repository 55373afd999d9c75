package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const (
	rounds   = 20
	benchKey = "key_benchbenchbench2"
)

// ledgerFixture is a ledger that takes payments as the proxy makes them.
type ledgerFixture struct {
	*ledger.Ledger
	spend    ledger.Charge
	state    ledger.State // in which each call ends
	calls    atomic.Int64
	revision string // of the policy
}

func openLedgerFixture(ctx context.Context, dir string) (*ledgerFixture, error) {
	window, err := budget.ParseWindow("24h")
	if err != nil {
		return nil, err
	}
	store, err := ledger.Open(ctx, dir, "")
	if err != nil {
		return nil, err
	}
	key := ledger.Key{ID: benchKey, Org: "acme", Name: "bench", Roles: []string{"clerk"}}
	if err := errors.Join(store.RegisterReplica(), store.CreateKey("bench", key, []byte("unused"))); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	// One budget, with every charge in its window: the worst case for adding them up.
	return &ledgerFixture{Ledger: store, state: ledger.Done, revision: "0123456789ab", spend: ledger.Charge{
		Budget: ledger.Budget{Name: "payments", Unit: "EUR"}, Amount: money.FromInt(125),
		BudgetTerms: ledger.BudgetTerms{Limits: []ledger.Limit{{Amount: money.FromInt(1e15), Per: window}}},
	}}, nil
}

// pay is one write, with a key, arguments and a resource that no other has.
func (b *ledgerFixture) pay() error {
	const caller = benchKey
	now, invoice, idempotencyKey := time.Now(), fmt.Sprint(b.calls.Add(1)), rand.Text()
	id := ulid.MustNew(ulid.Timestamp(now), rand.Reader).String()
	claim := ledger.DedupKeys{
		IdempotencyKey: ledger.Fingerprint(caller, idempotencyKey), Digest: ledger.Fingerprint("acme", "recordPayment", invoice), Resource: ledger.Fingerprint("acme", invoice),
	}
	earlier, err := b.FindPriorCalls(claim)
	if err != nil {
		return err
	}
	record := audit.Record{
		Time: now, Kind: audit.Intent, CallID: id, Org: "acme", Caller: caller, CallerName: "bench", Client: "bench 1.0.0",
		Tool: "recordPayment", Policy: b.revision, Decision: "allow",
		Details: map[string]any{
			"args":            map[string]any{"invoice": invoice, "amount": json.Number("125.00")},
			"facts":           map[string]any{"id": invoice, "state": "posted", "customer": "7", "currency": "EUR", "total": json.Number("605.00"), "due": json.Number("605.00"), "date": now.Format(time.DateOnly)},
			"charges":         []any{map[string]any{"budget": "payments", "unit": "EUR", "amount": "125", "limits": b.spend.DescribeLimits()}},
			"roles":           []any{"clerk", "viewer"},
			"idempotency_key": idempotencyKey,
		},
	}
	result := fmt.Appendf(nil, `{"result":{"id":%[1]q,"invoice":%[1]q,"amount":"125.00","due":"480.00","state":"posted"}}`, invoice)
	if err := b.Admit(ledger.Admission{
		CallID: id, Org: "acme", Caller: caller, Connection: caller, Tool: record.Tool, DedupKeys: claim, PriorCalls: earlier,
		Charges: []ledger.Charge{b.spend}, Location: time.UTC, Pending: result, Intent: record,
	}); err != nil {
		return err
	}
	record.Details = maps.Clone(record.Details)
	maps.Copy(record.Details, map[string]any{
		"verdict": string(policies.Allow), "rights": policies.CallerAttributes{Scopes: identity.Scopes, DefaultAccess: true},
		"judged": now.UTC().Format(time.RFC3339Nano), "resources": []string{"contact:7", "invoice:" + invoice},
	})
	record.Kind, record.Outcome, record.ReplyBytes, record.DurationUS = audit.Call, string(b.state), new(len(result)), time.Since(now).Microseconds()
	return b.Finish(ledger.CallOutcome{CallID: id, State: b.state, Reply: result, Record: record})
}

func (b *ledgerFixture) payMany(ctx context.Context, callers, writes int) (time.Duration, error) {
	var started atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	startedAt := time.Now()
	for range callers {
		group.Go(func() (err error) {
			for err == nil && started.Add(1) <= int64(writes) {
				err = errors.Join(ctx.Err(), b.pay())
			}
			return err
		})
	}
	err := group.Wait()
	return time.Since(startedAt), err
}

// fill brings the ledger to that many calls, and seals it as a server would have.
func (b *ledgerFixture) fill(ctx context.Context, calls int) error {
	log.Printf("filling the ledger to %d calls", calls)
	if _, err := b.payMany(ctx, 512, calls-int(b.calls.Load())); err != nil {
		return err
	}
	_, err := b.SignCheckpoint(ctx)
	return err
}

// cost is the mean time that a write takes, checkpoints of the database included.
type cost struct {
	callers     int
	empty, full time.Duration
	ratios      []float64 // of each round, in order of size
}

// compareWrites alternates between the ledgers, so that other load on the machine falls on both.
func compareWrites(ctx context.Context, full *ledgerFixture, emptyDir string, callers, writes int) (cost, error) {
	log.Printf("timing %d writes on each ledger, %d at once", writes, callers)
	c := cost{callers: callers}
	empty, err := openLedgerFixture(ctx, emptyDir)
	if err != nil {
		return c, err
	}
	defer empty.Close()
	each := writes / rounds
	for round := range rounds {
		var elapsedTime [2]time.Duration
		for _, side := range []int{round % 2, 1 - round%2} {
			if elapsedTime[side], err = []*ledgerFixture{empty, full}[side].payMany(ctx, callers, each); err != nil {
				return c, err
			}
		}
		c.empty, c.full, c.ratios = c.empty+elapsedTime[0], c.full+elapsedTime[1], append(c.ratios, float64(elapsedTime[1])/float64(elapsedTime[0]))
	}
	c.empty, c.full = c.empty/time.Duration(each*rounds), c.full/time.Duration(each*rounds)
	slices.Sort(c.ratios)
	return c, nil
}
