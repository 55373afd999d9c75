package policies

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

// subjectKey is all of a caller that a gate can depend on, so a cached gate is never stale.
type subjectKey struct {
	id, name, owner, client, kind, org, roles, scopes string
	use, send                                         ledger.Override
	access                                            ledger.Access
}

// Subject is one caller in one organisation, as the policy sees them.
type Subject struct {
	Roles            []string // with the inherited ones
	Permissions      []string
	Use, Send        AccessDecision
	Closed           string            // why the caller has no access to the organisation, or empty
	CallerAttributes jsonvalue.Encoded // for the audit log

	policy             *Policy
	ruleSets           []*compiledRules
	orgID              string
	caller, org        [2]*ast.Term
	budgets            []configuredBudget
	toolDecisions      *sync.Map // *adapters.Tool to *Gate
	partialEvalResults sync.Map  // *Gate to []*plan, from its first call on

	// These are computed on first use.
	authorMasks       func() Masks
	chargeProvenances func() []chargeProvenance
}

// NewSubject prepares the judgement of a caller whose organisation is in the configuration.
func (p *Policy) NewSubject(caller Caller) (*Subject, error) {
	key := subjectKey{
		caller.ID, caller.Name, caller.Owner, caller.Client, caller.Kind, caller.Org, strings.Join(caller.Roles, " "), strings.Join(caller.Scopes, " "),
		caller.Use, caller.Send, caller.Access,
	}
	if subject, ok := p.subjects.Get(key); ok {
		return subject, nil
	}
	granted := p.roles[caller.Org].resolveGrants(caller.Roles)
	s := &Subject{Roles: granted.roles, Permissions: granted.permissions, policy: p, ruleSets: p.listRuleSets(caller), orgID: caller.Org, budgets: selectCallerBudgets(p.config, caller, granted.roles)}
	s.caller = newInputField("caller", buildCallerInput(caller, granted))
	s.org = newInputField("org", buildOrgInput(caller, p.config.Orgs[caller.Org], s.budgets))
	rules, err := p.accessQuery.evaluate(nil, s.caller, s.org)
	if err != nil {
		return nil, err
	}
	s.readAccessDecisions(rules)
	s.toolDecisions = p.getToolDecisionCache(key, s)
	s.authorMasks = sync.OnceValue(s.computeAuthorMasks)
	s.chargeProvenances = sync.OnceValue(s.analyzeCharges)
	s.CallerAttributes, _ = json.Marshal(getCallerAttributes(caller)) // texts and switches always encode
	p.subjects.Add(key, s)
	return s, nil
}

// Input is a call as policy judges it.
type Input struct {
	Args, Facts    map[string]any
	ResponseBodies []any // all that the ERP said; policy never reads it
	Now            time.Time
	RepeatOf       string
	History        []ledger.Write
}

// Approval is a person's agreement that a call needs.
type Approval struct {
	Reason string `json:"reason"`
	By     string `json:"by"` // "self", or a permission
}

// Decision allows a call if it has neither denials nor approvals.
type Decision struct {
	Denials   []string
	Approvals []Approval
	Spends    []ledger.Charge
	Credits   money.Decimal
}

// Decide judges a call that has passed the gate. An error refuses it. payer, if there is one, is a key whose budgets it also spends.
func (s *Subject) Decide(gate *ToolDecision, call Input, payer *Subject) (decision Decision, err error) {
	plans, err := s.getPartialEvalResults(gate)
	if err != nil {
		return decision, err
	}
	rules, err := mergeResults(plans, func(p *partialEvalResult) ([][]any, error) {
		return p.evaluate(func() [][2]*ast.Term { return s.buildInput(gate, call) })
	})
	if err != nil {
		return decision, err
	}
	decision.Denials = readMessages(rules[0])
	if decision.Denials != nil {
		return decision, nil
	}
	if decision.Approvals, err = readApprovals(rules[1]); err != nil {
		return Decision{}, err
	}
	if decision.Spends, decision.Credits, err = s.computeCharges(rules[2], call); err != nil {
		return Decision{}, err
	}
	if payer != nil {
		err = payer.addPayerCharges(&decision, gate, call)
	}
	return decision, err
}

// addPayerCharges adds to another caller's decision what the call would spend of this one's budgets.
// A budget that both have is charged once, and one that cannot count the call denies it.
func (s *Subject) addPayerCharges(decision *Decision, gate *ToolDecision, call Input) error {
	rules, err := s.evaluateQuery(getPayerQuery, nil, s.buildInput(gate, call)...)
	if err != nil {
		return err
	}
	if denials := readMessages(rules[0]); denials != nil {
		*decision = Decision{Denials: denials}
		return nil
	}
	spends, _, err := s.computeCharges(rules[1], call)
	for _, spend := range spends {
		i := slices.IndexFunc(decision.Spends, func(existing ledger.Charge) bool { return existing.Budget == spend.Budget })
		if i < 0 {
			decision.Spends = append(decision.Spends, spend)
			continue
		}
		shared := &decision.Spends[i]
		if spend.Amount.Cmp(shared.Amount) > 0 {
			shared.Amount = spend.Amount
		}
		for _, limit := range spend.Limits {
			addLimit(shared, limit)
		}
	}
	return err
}

func (s *Subject) buildInput(gate *ToolDecision, call Input) [][2]*ast.Term {
	input := append(make([][2]*ast.Term, 0, 8), s.caller, s.org, gate.toolTerm, newInputField("args", call.Args), newInputField("facts", call.Facts), newInputField("now", formatUnixNano(call.Now)))
	if s.policy.readsHistory {
		input = append(input, newInputField("history", buildHistoryInput(call.History)))
	}
	if call.RepeatOf != "" {
		input = append(input, newInputField("repeat_of", call.RepeatOf))
	}
	return input
}

func (s *Subject) computeCharges(elements []any, call Input) ([]ledger.Charge, money.Decimal, error) {
	spends, credits, err := readCharges(elements)
	for i := range spends {
		var countedPath string
		if index := slices.IndexFunc(s.budgets, func(b configuredBudget) bool { return b.name == spends[i].Name }); index >= 0 {
			spends[i].Configured, countedPath = true, s.budgets[index].Amount
		}
		spends[i].Sources = findBudgetSources(spends[i], call, countedPath)
		if !spends[i].Configured {
			s.addDerivedSources(spends[i].Budget, spends[i].Sources, call)
		}
	}
	return spends, credits, err
}
