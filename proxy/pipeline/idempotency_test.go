package pipeline

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/snapshot"
)

func newTestCall(args arguments) *erpCall {
	org := &snapshot.Org{Org: adapters.Org{ID: "acme", Location: time.UTC}}
	tool := &adapters.Tool{Name: "recordPayment", Effect: adapters.Write, DuplicateWindow: 24 * time.Hour}
	access := &toolAccess{toolTarget: &toolTarget{RequestContext: RequestContext{Org: org}, tool: tool}, gate: &policies.ToolDecision{}}
	return &erpCall{toolAccess: access, args: args, claim: newClaim("acme", "key_1", tool.Name, args.idempotencyKey, args.values)}
}

func getReason(err error) Reason {
	if err == nil {
		return ""
	}
	return AsCallError(err).Reason
}

func TestCheckDuplicate(t *testing.T) {
	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)
	newPrior := func(state ledger.State, age time.Duration) ledger.Call {
		return ledger.Call{ID: "first", State: state, Changed: now.Add(-age)}
	}
	for name, test := range map[string]struct {
		identical      ledger.Call
		repeatOf       string
		expectedID     string
		expectedReason Reason
	}{
		"no identical write":         {},
		"within the window":          {identical: newPrior(ledger.Done, time.Hour), expectedReason: Duplicate},
		"after the window":           {identical: newPrior(ledger.Done, 24*time.Hour)},
		"unknown after the window":   {identical: newPrior(ledger.Unknown, 48*time.Hour), expectedReason: Duplicate},
		"deliberate repeat":          {identical: newPrior(ledger.Done, time.Hour), repeatOf: "first", expectedID: "first"},
		"repeat of an unknown write": {identical: newPrior(ledger.Unknown, time.Hour), repeatOf: "first", expectedReason: Duplicate},
		"repeat of nothing":          {repeatOf: "other", expectedReason: InvalidArguments},
	} {
		id, err := checkDuplicate(newTestCall(arguments{repeatOf: test.repeatOf}), test.identical, now)
		if id != test.expectedID || getReason(err) != test.expectedReason {
			t.Errorf("%s: actual %q, %v; expected %q, %q", name, id, err, test.expectedID, test.expectedReason)
		}
	}
}

func TestCheckRetryComparesArgumentsByValue(t *testing.T) {
	newPayment := func(amount string) *erpCall {
		return newTestCall(arguments{values: map[string]any{"amount": json.Number(amount)}, idempotencyKey: "k"})
	}
	original := ledger.Call{ID: "first", Digest: newPayment("5.0").claim.Digest}
	if err := checkRetry(newPayment("5.00"), original); err != nil {
		t.Errorf("an equal amount: %v", err)
	}
	if err := checkRetry(newPayment("6"), original); getReason(err) != InvalidArguments {
		t.Errorf("another amount: %v", err)
	}
}

func TestReplayResponseAppliesMasksAddedSince(t *testing.T) {
	stored := storedResponse{Result: map[string]any{"id": "1", "iban": "NL91ABNA0417164300"}}.encode()
	result, err := replayResponse(ledger.Call{ID: "first", State: ledger.Done, Reply: stored}, policies.Masks{"iban"})
	if err != nil || result.ReplayOf != "first" || result.Value["iban"] != nil || !slices.Contains(result.MaskedFields, "iban") {
		t.Errorf("actual %+v, %v", result, err)
	}
}

func TestReplayResponseNeverReportsAnUnknownWriteAsUnwritten(t *testing.T) {
	for state, expected := range map[ledger.State]Reason{
		ledger.Unknown: OutcomeUnknown, ledger.Partial: PartiallyWritten, ledger.Rejected: ERPRejected, ledger.NotSent: ERPUnavailable,
	} {
		if _, err := replayResponse(ledger.Call{ID: "first", State: state}, nil); getReason(err) != expected {
			t.Errorf("%s: actual %v, expected %s", state, err, expected)
		}
	}
}

func TestKeyedMutexSerializesWritesAndFreesItsEntries(t *testing.T) {
	var locks keyedMutex
	first, second := locks.newLock(newTestCall(arguments{})), locks.newLock(newTestCall(arguments{}))
	if !first.tryLock() || second.tryLock() {
		t.Fatal("expected only the first handle to acquire the lock")
	}
	first.release()
	if !second.wait(t.Context()) || !second.isHeld {
		t.Fatal("the second handle did not acquire the released lock")
	}
	second.release()
	if len(locks.entries) != 0 {
		t.Errorf("%d entries remain", len(locks.entries))
	}
}
