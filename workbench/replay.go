package workbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

const replayBatchSize = 2048

// OverBudget is the decision on a call that policy allows, and a budget refuses.
const OverBudget policies.Effect = "over_budget"

// Replay puts recorded calls to a draft, in the log's order. It only reads the ledger.
type Replay struct {
	Since, Until     time.Time
	Org              string
	UseCurrentConfig bool // in place of the roles, budgets and variables of each call's time
	Workers          int
	CountedUntil     time.Time // budgets start with what the ledger had charged by then

	EvaluatedCount int
	SkippedCounts  map[NotReplayableError]int

	draft            *policies.Policy
	revisions        *Revisions
	revisionContexts *lru.Cache[string, func() (*revisionContext, error)]
	budgets          budgetSimulator
}

// revisionContext is one recorded revision, and the draft in its setting.
type revisionContext struct {
	original, draft *policies.Policy
	missingFacts    map[[2]string]string // by organisation and tool, a fact that the draft reads and that was not looked up then
}

// NewReplay starts with no calls counted.
func NewReplay(store *ledger.Ledger, draft *policies.Policy) *Replay {
	revisionContexts, _ := lru.New[string, func() (*revisionContext, error)](8) // fails only for a size below 1
	return &Replay{
		Workers: runtime.GOMAXPROCS(0), SkippedCounts: map[NotReplayableError]int{}, draft: draft, revisions: NewRevisions(store), revisionContexts: revisionContexts,
		budgets: budgetSimulator{store: store, counters: map[counterKey]*counter{}},
	}
}

func (r *Replay) getRevisionContext(revision string) (*revisionContext, error) {
	return getOrCompute(r.revisionContexts, revision, func() (*revisionContext, error) {
		previous, err := r.revisions.Get(revision)
		if err != nil {
			return nil, errRevision
		}
		e := &revisionContext{previous, r.draft, map[[2]string]string{}}
		if !r.UseCurrentConfig {
			e.draft = r.draft.WithConfigOf(previous)
		}
		for org := range previous.Config().Orgs {
			for name, currentTool := range r.draft.Tools(org) {
				for fact := range currentTool.Facts {
					if originalTool := previous.Tools(org)[name]; originalTool != nil && originalTool.Facts[fact].Type != currentTool.Facts[fact].Type && r.draft.ReferencesFact(fact) {
						e.missingFacts[[2]string{org, name}] = fact
					}
				}
			}
		}
		return e, nil
	})
}

// replayItem is one call on its way through a replay.
type replayItem struct {
	*recordedCall
	revision   *revisionContext
	request    EvalRequest
	draft      policies.EvalResult
	skipReason error
	overBudget *ledger.OverBudget
	change     *Change
}

// Run replays the records after one position, up to and with another. progress is told how many it has passed.
func (r *Replay) Run(ctx context.Context, after, through int64, onChange func(Change) error, progress func(int)) error {
	for r.budgets.start = r.CountedUntil; after < through && ctx.Err() == nil; after += replayBatchSize {
		entries, err := r.revisions.store.ListCallsBetween(after, min(after+replayBatchSize, through))
		items := make([]replayItem, len(entries))
		err = errors.Join(err, r.forEachParallel(items, func(i int, t *replayItem) error { return r.evaluateEntry(entries[i], t) }))
		for i := 0; i < len(items) && err == nil; i++ {
			err = r.applyBudgetsAndCompare(&items[i])
		}
		if err = cmp.Or(err, r.forEachParallel(items, func(_ int, t *replayItem) error { return t.attributeChange(r.revisions.store) })); err != nil {
			return err
		}
		for _, t := range items {
			if t.change == nil {
				continue
			}
			if err := onChange(*t.change); err != nil {
				return err
			}
		}
		progress(int(min(replayBatchSize, through-after)))
	}
	return ctx.Err()
}

func (r *Replay) forEachParallel(items []replayItem, work func(int, *replayItem) error) error {
	var workers errgroup.Group
	for first := range r.Workers {
		workers.Go(func() (err error) {
			for i := first; i < len(items) && err == nil; i += r.Workers {
				err = work(i, &items[i])
			}
			return err
		})
	}
	return workers.Wait()
}

var errFilteredOut = errors.New("the call is outside the filters")

func (r *Replay) evaluateEntry(entry audit.Entry, t *replayItem) (err error) {
	t.recordedCall, err = readRecorded(entry)
	if t.Time.Before(r.Since) || !r.Until.IsZero() && !t.Time.Before(r.Until) || r.Org != "" && t.Org != r.Org {
		t.skipReason = errFilteredOut
		return nil
	}
	if err == nil {
		t.revision, err = r.getRevisionContext(t.Policy)
	}
	if err == nil {
		t.request, err = t.buildEvalRequest(t.revision.draft, r.revisions.store)
	}
	if err == nil {
		t.draft = t.request.evaluate()
		if fact := t.revision.missingFacts[[2]string{t.Org, t.Tool}]; fact != "" && t.request.Input != nil && t.draft.Effect != policies.Forbid {
			err = NotReplayableError(fmt.Sprintf("the draft reads the fact %s, which %s did not have then", fact, t.Tool))
		}
	}
	if errors.As(err, new(NotReplayableError)) {
		t.skipReason, err = err, nil
	}
	return err
}

// getRecordedEffect is the recorded decision, with the budgets' answer.
func (t *replayItem) getRecordedEffect() policies.Effect {
	switch {
	case t.Reason == "budget_exceeded":
		return OverBudget
	case t.Reason == "approval_required":
		return policies.RequireApproval
	case t.Verdict == policies.NotEvaluated && t.Outcome == "done": // a built-in tool, which meets only the gate
		return policies.Allow
	}
	return t.Verdict
}

// applyBudgetsAndCompare applies the budgets, which must see the calls in order, and compares the decisions.
func (r *Replay) applyBudgetsAndCompare(t *replayItem) (err error) {
	before, after := t.getRecordedEffect(), t.draft.Effect
	if t.skipReason == nil && before == policies.NotEvaluated {
		t.skipReason = errUndecided
	}
	if t.skipReason != nil {
		if reason, isNotReplayable := errors.AsType[NotReplayableError](t.skipReason); isNotReplayable {
			r.SkippedCounts[reason]++
		}
		return nil
	}
	if after == policies.NotEvaluated && before == policies.Allow {
		after = policies.Allow
	}
	now, spends := t.EvaluatedAt.In(t.revision.draft.Config().Orgs[t.Org].Timezone.Location), t.draft.Spends
	exceedsBudget := false
	if (after == policies.Allow || after == policies.RequireApproval) && t.request.Input != nil {
		t.overBudget, err = r.budgets.checkLimits(t.Org, spends, now)
		if !r.budgets.diverges(t.Org, spends, t.budgetCharges) {
			t.overBudget, exceedsBudget = nil, t.IsOverBudget
			if before == OverBudget || before == policies.RequireApproval && t.IsOverBudget {
				after = before
			}
		}
	}
	if t.overBudget != nil {
		exceedsBudget = t.overBudget.Limit.AskApproval
		after = map[bool]policies.Effect{true: policies.RequireApproval, false: OverBudget}[exceedsBudget]
	}
	wasExecuted := slices.Contains([]string{"done", "partial", "unknown"}, t.Outcome)
	isExecuted := rankEffect(after) > 0 && wasExecuted || after == policies.Allow && rankEffect(before) == 0
	r.budgets.applyCharges(t.Org, spends, t.budgetCharges, now, isExecuted, wasExecuted)
	if t.Change["approved_by"] != "" {
		return err // it was compared when it asked
	}
	r.EvaluatedCount++
	t.compareEffects(before, after, exceedsBudget)
	return err
}
