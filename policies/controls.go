package policies

import (
	"embed"
	"path"
	"strings"

	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/source"
)

const (
	controlsKey    = "controls"
	controlsPrefix = "countersign:controls/"
)

//go:embed controls
var controlsFS embed.FS

// control is the settings of one control of the pack, as a data file gives them. docs/controls.md describes each.
type control interface {
	// validateAgainstTools checks them against the adapters, and returns the data that the control's rules read.
	validateAgainstTools(*controlValidator) map[string]any
}

// newControls has each control with its defaults, by the name of its file.
func newControls() map[string]control {
	payments := []string{"recordPayment"}
	return map[string]control{
		"creator_may_not_approve": &creatorMayNotApprove{Create: []string{"createInvoice"}, Approve: []string{"approveInvoice"}},
		"bank_details_hold":       &bankDetailsHold{Change: []string{"changeBankDetails"}, Pay: payments, Days: 7},
		"approval_tiers":          &approvalTiers{Amounts: map[string]string{"approveInvoice": "facts.total", "recordPayment": "args.amount"}},
		"split_payments":          &splitPayments{Amounts: map[string]string{"recordPayment": "args.amount"}, Party: "customer"},
		"closed_periods":          &closedPeriods{Tools: append([]string{"approveInvoice"}, payments...)},
		"working_hours":           &workingHours{Days: listWeekdays()[:5], From: "09:00", Until: "17:00"},
		"allowed_recipients":      &allowedRecipients{},
		"masked_data":             &maskedData{},
	}
}

// findControls notes where a data file sets data.controls, so that a fault there has its line.
func (s *policySources) findControls(file File, directory string, object map[string]any) {
	if directory != "." {
		object = map[string]any{directory: object}
	}
	controlNames := config.SortedKeys(newControls())
	for key, value := range object {
		getNode := func() source.Node {
			root := source.Parse(file.Path, file.Text, &s.diagnostics)
			if directory == "." {
				return root.Key(key)
			}
			return root
		}
		names, _ := value.(map[string]any)
		switch _, isSimilar := source.FindNearest(path.Base(key), []string{controlsKey}); {
		case key == controlsKey:
			s.controls = append(s.controls, getNode())
		case strings.HasPrefix(key, controlsKey+"/"):
			getNode().Errorf("a control is set in %s/data.yaml, not in a folder below it", controlsKey)
		case isSimilar:
			for _, name := range controlNames {
				if _, isPresent := names[name]; isPresent {
					getNode().Key(name).Errorf("%s has no effect here; set it in %s/data.yaml, at the top of the policy's folder", name, controlsKey)
				}
			}
		}
	}
}

// addControls adds the rules of the controls that are on. They are then checked like a company's own.
func (s *policySources) addControls(c *config.Config, tools Catalogue) {
	controls, data, seen := newControls(), map[string]any{}, map[string]source.Node{}
	for _, list := range s.controls {
		list.Decode(new(map[string]any))
		for _, name := range list.Keys() {
			node := list.Key(name)
			if strings.HasPrefix(name, "x-") || !node.RequireOneOf("control", name, config.SortedKeys(controls)) {
				continue
			}
			if first, isDuplicate := seen[name]; isDuplicate {
				node.Errorf("%s is already set at %s; keep one of them", name, first)
			}
			seen[name] = node
			isEnabled, before := true, len(s.diagnostics)
			if node.IsScalar() {
				node.Decode(&isEnabled)
			} else {
				node.Decode(controls[name])
			}
			if !isEnabled || len(s.diagnostics) > before {
				continue
			}
			f := &controlValidator{name: name, node: node, config: c, catalogue: tools}
			data[name] = controls[name].validateAgainstTools(f)
			s.controlFacts = append(s.controlFacts, f.facts...)
			text, _ := controlsFS.ReadFile(path.Join(controlsKey, companyPackage, name+".rego"))
			s.revisionInputs = append(s.revisionInputs, string(text))
			s.parseModule(s.company, controlsPrefix+name+".rego", string(text))
		}
	}
	if s.controls != nil {
		s.data[controlsKey] = data
	}
}
