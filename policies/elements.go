package policies

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/internal/budget"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/internal/source"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/ratelimit"
)

const (
	maxBudgetsPerCall = 1000
	maxNameBytes      = 500
)

// ErrNegativeCharge refuses a call that would refill a budget.
var ErrNegativeCharge = errors.New("a charge has a negative amount")

// readMessages takes an element of any shape, since each one refuses.
func readMessages(elements []any) (texts []string) {
	for _, element := range elements {
		texts = append(texts, jsonvalue.Text(element))
	}
	return sortUnique(texts)
}

// elementReader reads one object of a rule, and keeps the first fault. No fault quotes a value.
type elementReader struct {
	rule   string
	fields map[string]any
	err    error
}

func readElement(rule string, value any, keys ...string) *elementReader {
	e := &elementReader{rule: rule}
	e.fields, _ = value.(map[string]any)
	if e.fields == nil {
		e.setError("must be an object with %s", strings.Join(keys, ", "))
	}
	for key := range e.fields {
		if !slices.Contains(keys, key) {
			e.setError("has an unknown key; %s", source.SuggestName(key, keys))
		}
	}
	return e
}

func (e *elementReader) setError(format string, values ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf("an element of %s %s", e.rule, fmt.Sprintf(format, values...)))
}

func (e *elementReader) readString(key string) string {
	text, _ := e.fields[key].(string)
	if text == "" {
		e.setError("needs text in %q", key)
	}
	return text
}

func (e *elementReader) readName(key string) string {
	name := e.readString(key)
	if len(name) > maxNameBytes {
		e.setError("has more than %d bytes in %q", maxNameBytes, key)
	}
	return name
}

func (e *elementReader) readNumber(key string) money.Decimal {
	text, _ := e.fields[key].(json.Number)
	number, err := money.ParseComputed(string(text))
	// Room for a quotient's places, and far from the ledger's own bound on a sum.
	if err != nil || len(number.String()) > 2*money.MaxDigits+2 {
		e.setError("needs a number in %q", key)
	}
	return number
}

func readMasks(elements []any) (Masks, error) {
	var paths []string
	for _, value := range elements {
		path, _ := value.(string)
		if slices.Contains(strings.Split(path, "."), "") || strings.ContainsAny(path, "*[]") {
			return nil, errors.New("an element of mask must be a field's name or a dotted path, with no * or [ ]")
		}
		paths = append(paths, strings.ToLower(strings.TrimSpace(path)))
	}
	return sortUnique(paths), nil
}

func readBuckets(org string, elements []any) (buckets []ratelimit.Bucket, err error) {
	for _, value := range elements {
		e := readElement("rate", value, "bucket", "per_second", "burst")
		perSecond, _ := e.readNumber("per_second").Number().Float64()
		burst, _ := e.readNumber("burst").Reduced().Number().Int64()
		if perSecond <= 0 || burst < 1 {
			e.setError("needs a per_second above 0 and a whole burst of 1 or more")
		}
		bucket := ratelimit.Bucket{Kind: "bucket " + e.readName("bucket"), Owner: org, Rate: ratelimit.Rate{PerSecond: perSecond, Burst: int(burst)}}
		if e.err != nil {
			return nil, e.err
		}
		if !slices.Contains(buckets, bucket) {
			buckets = append(buckets, bucket)
		}
	}
	return buckets, nil
}

func readApprovals(elements []any) (approvals []Approval, err error) {
	for _, value := range elements {
		e := readElement("approval", value, "reason", "by")
		approvals = append(approvals, Approval{e.readString("reason"), e.readName("by")})
		if e.err != nil {
			return nil, e.err
		}
	}
	slices.SortFunc(approvals, func(a, b Approval) int { return cmp.Or(cmp.Compare(a.By, b.By), cmp.Compare(a.Reason, b.Reason)) })
	return slices.Compact(approvals), nil
}

// readCharges makes one spend for each budget. Elements that differ only in their limits are one
// amount under several limits, as when a budget has both a daily and a monthly one.
func readCharges(elements []any) (spends []ledger.Charge, credits money.Decimal, err error) {
	type line struct {
		ledger.Budget
		key, amount string
	}
	seenLines, positions := map[line]bool{}, map[ledger.Budget]int{}
	for _, value := range elements {
		e := readElement("charge", value, "budget", "amount", "unit", "limit", "per", "over", "key", "credits")
		if _, prepaid := e.fields["credits"]; prepaid {
			amount := e.readNumber("credits")
			if len(e.fields) > 2 || len(e.fields) == 2 && e.fields["key"] == nil {
				e.setError("with credits takes only a key")
			}
			if err := checkAmount(e, amount); err != nil {
				return nil, credits, err
			}
			credits = credits.Add(amount)
			continue
		}
		budget, amount, limit := ledger.Budget{Name: e.readName("budget"), Unit: e.readName("unit")}, e.readNumber("amount"), readLimit(e)
		if err := checkAmount(e, amount); err != nil {
			return nil, credits, err
		}
		if _, isSeen := positions[budget]; !isSeen {
			positions[budget], spends = len(spends), append(spends, ledger.Charge{Budget: budget})
		}
		spend := &spends[positions[budget]]
		if charged := (line{budget, string(jsonvalue.Encode(e.fields["key"])), amount.Reduced().String()}); !seenLines[charged] {
			seenLines[charged], spend.Amount = true, spend.Amount.Add(amount)
		}
		addLimit(spend, limit)
	}
	if len(spends) > maxBudgetsPerCall {
		return nil, credits, fmt.Errorf("the call charges more than %d budgets", maxBudgetsPerCall)
	}
	slices.SortFunc(spends, func(a, b ledger.Charge) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Unit, b.Unit)) })
	return spends, credits, nil
}

func checkAmount(e *elementReader, amount money.Decimal) error {
	if e.err == nil && amount.Sign() < 0 {
		return ErrNegativeCharge
	}
	return e.err
}

func readLimit(e *elementReader) ledger.Limit {
	per, err := budget.ParseWindow(e.readString("per"))
	if err != nil {
		e.setError("has a per that is %v", err)
	}
	over, isSet := e.fields["over"]
	if isSet && over != "approval" && over != "refuse" {
		e.setError(`must have "approval" or "refuse" in "over"`)
	}
	return ledger.Limit{Amount: e.readNumber("limit"), Per: per, AskApproval: over == "approval"}
}

func addLimit(spend *ledger.Charge, limit ledger.Limit) {
	isSame := func(existing ledger.Limit) bool {
		return existing.Amount.Cmp(limit.Amount) == 0 && existing.Per == limit.Per && existing.AskApproval == limit.AskApproval
	}
	if !slices.ContainsFunc(spend.Limits, isSame) {
		spend.Limits = append(spend.Limits, limit)
	}
}
