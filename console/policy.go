package console

import (
	"errors"
	"path"
	"strings"

	"github.com/countersign-mcp/countersign/audit"
	"github.com/countersign-mcp/countersign/internal/jsonvalue"
	"github.com/countersign-mcp/countersign/policies"
	"github.com/countersign-mcp/countersign/workbench"
)

const columnsPerPage = 12

// explanation is why policy decided a call as it did, under the viewer's masks.
type explanation struct {
	Access, Permission string
	Rules              []ruleMatchView
}

type ruleMatchView struct {
	Rule, Place, Element string
	Read                 []field
}

// buildExplanation is nil for a call that policy never judged.
func (v *pageRequest) buildExplanation(r *detailsReader) (*explanation, error) {
	e, err := v.revisions.ExplainCall(v.r.Context(), r.record.CallID, nil)
	if errors.As(err, new(workbench.NotReplayableError)) || err != nil && ignoreNotFound(err) == nil {
		return nil, nil
	}
	display := &explanation{Access: e.Access, Permission: e.Permission}
	for _, match := range e.RuleMatches {
		display.Rules = append(display.Rules, r.describeRule(match))
	}
	return display, err
}

// describeRule hides an element that was made from a masked value, since that could be worked back.
func (r *detailsReader) describeRule(match policies.RuleMatch) ruleMatchView {
	display := ruleMatchView{Rule: match.Rule, Place: path.Base(match.Position()), Element: r.redactMessage(jsonvalue.Text(match.Element))}
	for _, read := range match.Read {
		unredacted := string(jsonvalue.Encode(read.Value))
		value := field{Label: r.redactMessage(read.Path), Value: r.redactMessage(string(jsonvalue.Encode(r.redactor.RedactValue(read.Value))))}
		if value.Label != escapeInvisible(read.Path) || r.masks.IsNamedIn(strings.TrimPrefix(read.Path, "input.")) {
			value.Value = policies.MaskPlaceholder
		}
		display.Read = append(display.Read, value)
		if value.Value != escapeInvisible(unredacted) {
			display.Element = policies.MaskPlaceholder
		}
	}
	return display
}

func (v *pageRequest) showMatrix() error {
	page := struct {
		workbench.Matrix
		Revision string
		ByPerson bool
		Pages    pager
	}{Revision: v.snapshot.Policy.Revision, ByPerson: v.r.Form.Get("by") == "person"}
	listCallers := workbench.ListRoleCallers
	if page.ByPerson {
		listCallers = workbench.NewPersonLister(v.ledger)
	}
	callers, err := listCallers(v.snapshot.Config, v.org.ID)
	if err != nil {
		return err
	}
	callers, page.Pages = paginate(v, callers[min(v.getPageOffset(columnsPerPage), len(callers)):], columnsPerPage)
	page.Matrix = workbench.BuildMatrixForCallers(v.snapshot.Policy, v.org.ID, callers)
	return v.renderPage(view{Name: "matrix", Title: "Who lists which tool", Data: page})
}

// showShadow leaves out what the rules said, which may hold business data.
func (v *pageRequest) showShadow() error {
	type difference struct {
		workbench.Change
		Title, Draft string
	}
	page := struct {
		Draft       string
		Faulty      bool
		Differences []difference
	}{Faulty: v.snapshot.ShadowErr != nil}
	if v.snapshot.Shadow != nil {
		page.Draft = v.snapshot.Shadow.Revision
	}
	err := v.ledger.ListDifferences(v.r.Context(), v.org.ID, 2*rowsPerPage, func(entry audit.Entry) error {
		change, draft, err := workbench.ParseChange(entry)
		for i, rule := range change.Rules {
			change.Rules[i] = path.Base(rule)
		}
		page.Differences = append(page.Differences, difference{change, v.getToolTitle(change.Tool), draft})
		return err
	})
	if err != nil {
		return err
	}
	return v.renderPage(view{Name: "shadow", Title: "Shadow policy", Data: page})
}
