package policies

import (
	"github.com/countersign-mcp/countersign/adapters"
)

// NegativeChargeMessage is the denial for ErrNegativeCharge.
const NegativeChargeMessage = "A negative amount cannot be charged to a budget."

// Verdict is Forbid if a rule forbids the tool. Otherwise the decision depends on the call.
func (g *ToolDecision) Verdict() Effect {
	if g.Forbidden != nil {
		return Forbid
	}
	return NotEvaluated
}

// ForbidsScripts reports whether policy forbids the subject to run scripts. A policy error forbids them.
func (s *Subject) ForbidsScripts() bool {
	gate, err := s.EvaluateTool(adapters.BuiltInTools()["execute"])
	return err != nil || gate.Forbidden != nil
}

// EvaluateCall decides a call that gate permits. billingKey, if not nil, is a key whose budgets the call also spends.
// The pipeline and the workbench both evaluate calls through it.
func (s *Subject) EvaluateCall(gate *ToolDecision, call Input, billingKey *Caller) (Decision, error) {
	if billingKey == nil {
		return s.Decide(gate, call, nil)
	}
	billed, err := s.policy.NewSubject(*billingKey)
	if err != nil {
		return Decision{}, err
	}
	return s.Decide(gate, call, billed)
}
