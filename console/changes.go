package console

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/approvals"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
)

// absentValue is displayed for a value that a version of a request does not have.
const absentValue = "nothing"

// markVersionChanges marks all that differs from any earlier version of the request, since the viewer may have seen any of them.
func (p *approvalPageData) markVersionChanges() {
	p.Changed = true
	sources, currentPlan := p.request.Sources(), slices.Clone(p.Plan)
	var facts, args [][]field
	var credits []string
	for _, version := range p.request.EarlierVersions() {
		facts = append(facts, flattenFields(p.masks.RedactValue(version.Facts, sources...)))
		args = append(args, flattenFields(p.masks.RedactValue(version.Args, sources...)))
		credits = append(credits, version.Credits)
		for i, requirement := range p.request.Needs {
			isSame := func(earlier approvals.Requirement) bool {
				return jsonvalue.Text(earlier) == jsonvalue.Text(requirement)
			}
			if !slices.ContainsFunc(version.Needs, isSame) {
				p.Needs[i].IsNew = true
			}
		}
		plan := p.renderPlan(version.Plan)
		for i, planned := range currentPlan {
			if !slices.Contains(plan, planned) {
				p.Plan[i].IsChanged = true
			}
		}
		for _, planned := range plan {
			if !slices.Contains(currentPlan, planned) && !slices.Contains(p.EarlierPlan, planned) {
				p.EarlierPlan = append(p.EarlierPlan, planned)
			}
		}
	}
	p.Facts, p.Args = markChanges(p.Facts, facts...), markChanges(p.Args, args...)
	p.CreditsWas = joinEarlierValues(p.request.Credits, credits)
}

// markChanges sets Was on each field of current whose value differed in any of versions, and appends the fields that only versions have.
func markChanges(current []field, versions ...[]field) []field {
	isListed := map[string]bool{}
	for _, f := range current {
		isListed[f.Label] = true
	}
	valuesByLabel := make([]map[string]string, len(versions))
	for i, version := range versions {
		valuesByLabel[i] = map[string]string{}
		for _, f := range version {
			valuesByLabel[i][f.Label] = f.Value
			if !isListed[f.Label] && f.Value != "" {
				isListed[f.Label] = true
				current = append(current, field{Label: f.Label})
			}
		}
	}
	for i, f := range current {
		var earlier []string
		for _, values := range valuesByLabel {
			earlier = append(earlier, values[f.Label])
		}
		current[i].Was = joinEarlierValues(f.Value, earlier)
		if current[i].Was != "" {
			current[i].Value = cmp.Or(f.Value, absentValue)
		}
	}
	return current
}

// describeEarlierAmounts returns what earlier versions of request charged to the budget of charge, or "" if that never changed.
func describeEarlierAmounts(request *approvals.Request, charge approvals.Charge) string {
	format := func(amount string) string { return groupThousands(jsonvalue.Canonicalize(json.Number(amount))) }
	var amounts []string
	for _, version := range request.EarlierVersions() {
		var amount string
		if index := slices.IndexFunc(version.Charges, func(c approvals.Charge) bool { return c.Budget == charge.Budget }); index >= 0 {
			amount = format(version.Charges[index].Amount)
		}
		amounts = append(amounts, amount)
	}
	return joinEarlierValues(format(charge.Amount), amounts)
}

// joinEarlierValues lists the distinct values in earlier that differ from current, oldest first.
func joinEarlierValues(current string, earlier []string) string {
	var different []string
	for _, value := range earlier {
		displayed := cmp.Or(value, absentValue)
		if value != current && !slices.Contains(different, displayed) {
			different = append(different, displayed)
		}
	}
	return strings.Join(different, ", then ")
}
