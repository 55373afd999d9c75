package policies

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/ledger"
)

// amountSuffix ends the path of a number from which a budget's figures may come.
const amountSuffix = ".#"

// findBudgetSources finds the fields that a budget may give away, so that the masks of any later day can judge it.
// A rule may compute its figures from any number among the facts. counted names the one that a configured budget adds.
func findBudgetSources(spend ledger.Charge, call Input, countedPath string) map[string]string {
	sources, suffixes := map[string]string{}, map[string]string{} // marks: a fact's spelling to the end of its path
	addSource := func(path []string, value any, isAmount bool) {
		for _, representation := range listValueFormats(value) {
			if strings.Contains(spend.Name, representation) || representation == spend.Unit {
				sources[strings.Join(path, ".")], suffixes[representation] = representation, ""
			}
			if isAmount {
				sources[strings.Join(path, ".")+amountSuffix], suffixes[representation] = "", amountSuffix
			}
		}
	}
	jsonvalue.Walk(call.Args, func(path []string, value any) { addSource(path, value, countedPath == "args."+path[0]) })
	jsonvalue.Walk(call.Facts, func(path []string, value any) {
		_, isNumber := value.(json.Number)
		addSource(path, value, isNumber && (!spend.Configured || countedPath == "facts."+path[0]))
	})
	if len(suffixes) == 0 || len(call.Facts) == 0 {
		return sources
	}
	// The ERP may have another name for a fact, and a mask may use that one.
	jsonvalue.Walk(call.ResponseBodies, func(path []string, value any) {
		for _, representation := range listValueFormats(value) {
			if mark, isFact := suffixes[representation]; isFact && len(path) > 0 {
				addSource(path, representation, mark != "")
			}
		}
	})
	return sources
}

// RedactBudget is a budget as the caller may see it, and whether its figures may be shown.
func (m Masks) RedactBudget(budget ledger.Budget, sources map[string]string) (visible ledger.Budget, showAmounts bool) {
	showAmounts = true
	original := budget
	var hidden []string
	var derivedName, derivedUnit string // the longest suffixes that were computed from a masked field
	for path, value := range sources {
		if !m.coversPathOrAncestor(strings.Split(path, ".")) {
			continue
		}
		switch {
		case strings.HasSuffix(path, amountSuffix):
			showAmounts = false
		case strings.HasSuffix(path, derivedNameMark):
			derivedName = slices.MinFunc([]string{derivedName, value}, compareLongestFirst)
		case strings.HasSuffix(path, derivedUnitMark):
			derivedUnit = slices.MinFunc([]string{derivedUnit, value}, compareLongestFirst)
		default:
			hidden = append(hidden, value)
		}
	}
	for _, value := range slices.SortedFunc(slices.Values(hidden), compareLongestFirst) {
		budget.Name, budget.Unit = strings.ReplaceAll(budget.Name, value, MaskPlaceholder), strings.ReplaceAll(budget.Unit, value, MaskPlaceholder)
	}
	if derivedName != "" {
		budget.Name = strings.TrimSuffix(original.Name, derivedName) + MaskPlaceholder
	}
	if derivedUnit != "" {
		budget.Unit = strings.TrimSuffix(original.Unit, derivedUnit) + MaskPlaceholder
	}
	return budget, showAmounts
}

// FindBudgetSources is findBudgetSources for a charge in the audit log, which does not record its source fields.
func (s *Subject) FindBudgetSources(budget ledger.Budget, call Input) map[string]string {
	sources := findBudgetSources(ledger.Charge{Budget: budget}, call, "")
	if !s.isConfiguredBudget(budget) {
		s.addDerivedSources(budget, sources, call)
	}
	return sources
}

// RedactBudgetForOthers is RedactBudget for a viewer who did not call tools, and so does not know the arguments.
func (m Masks) RedactBudgetForOthers(budget ledger.Budget, sources map[string]string, tools ...*adapters.Tool) (visible ledger.Budget, showAmounts bool) {
	visible, showAmounts = slices.Concat(m, m.listSuspectSources(sources)).RedactBudget(budget, sources)
	for _, tool := range tools {
		if tool == nil { // the adapter has lost it
			showAmounts = showAmounts && len(m) == 0
		} else if slices.ContainsFunc(tool.ListArgumentNames(), func(name string) bool { return tool.IsNumber(name) && m.Covers(name) }) {
			showAmounts = false
		}
	}
	return visible, showAmounts
}

// listSuspectSources returns masks for the fields in sources that are not masked themselves, but whose text appears
// to hold a masked value, such as an IBAN in a description.
func (m Masks) listSuspectSources(sources map[string]string) (suspect Masks) {
	for path, value := range sources {
		if m.MayOccurIn(value) {
			suspect = append(suspect, strings.TrimSuffix(strings.TrimSuffix(path, derivedNameMark), derivedUnitMark))
		}
	}
	return suspect
}
