package workbench

import (
	"math"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/identity"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/ledger"
	"github.com/countersign-mcp/countersign/policies"
)

// Matrix says which callers of one organisation may list which tools.
type Matrix struct {
	Callers []string
	Rows    []Row
}

// Row is one tool, for each caller.
type Row struct {
	Tool  string
	Lists []bool
}

// CallerLister finds the columns of a matrix.
type CallerLister func(c *config.Config, org string) ([]policies.Caller, error)

// ListRoleCallers has a person with each role, in an organisation that is open for use and sending, and has every app.
func ListRoleCallers(c *config.Config, org string) (callers []policies.Caller, _ error) {
	for _, role := range config.SortedKeys(c.GetOrgRoles(org)) {
		caller := policies.NewSyntheticCaller(identity.KindPerson, role, org, role)
		caller.Access.Apps = strings.Join(c.ListOrgApps(org), " ")
		callers = append(callers, caller)
	}
	return callers, nil
}

// NewPersonLister has the members who are not disabled, with their rights and the switches as they are now.
func NewPersonLister(store *ledger.Ledger) CallerLister {
	return func(c *config.Config, org string) (callers []policies.Caller, _ error) {
		people, err := store.ListMembers(org, config.SortedKeys(c.Orgs[org].Groups), "", 0, math.MaxInt32)
		for i := 0; i < len(people) && err == nil; i++ {
			var caller policies.Caller
			caller, err = identity.AsCaller(people[i]).ForOrg(store, c, org)
			if caller.Org != "" && people[i].Disabled.IsZero() {
				callers = append(callers, caller)
			}
		}
		return callers, err
	}
}

// NewKeyLister has the keys that work now.
func NewKeyLister(store *ledger.Ledger) CallerLister {
	return func(_ *config.Config, org string) (callers []policies.Caller, _ error) {
		keys, err := store.ListKeys(org)
		for _, key := range keys {
			if caller, err := identity.KeyByID(store, key.ID); err == nil {
				callers = append(callers, caller)
			}
		}
		return callers, err
	}
}

// BuildMatrix asks the gate that filters tools/list. It is empty for an organisation that the policy does not have.
func BuildMatrix(policy *policies.Policy, org string, listCallers CallerLister) (m Matrix, err error) {
	if _, exists := policy.Config().Orgs[org]; !exists {
		return m, nil
	}
	callers, err := listCallers(policy.Config(), org)
	return BuildMatrixForCallers(policy, org, callers), err
}

// BuildMatrixForCallers has a column for each caller.
func BuildMatrixForCallers(policy *policies.Policy, org string, callers []policies.Caller) (m Matrix) {
	tools := policy.Tools(org)
	for _, name := range config.SortedKeys(tools) {
		m.Rows = append(m.Rows, Row{Tool: name})
	}
	for _, caller := range callers {
		m.Callers = append(m.Callers, caller.Name)
		for i, row := range m.Rows {
			m.Rows[i].Lists = append(m.Rows[i].Lists, EvalRequest{Policy: policy, Caller: caller, Tool: tools[row.Tool]}.evaluate().Effect == policies.NotEvaluated)
		}
	}
	return m
}

// Cell is a caller and a tool.
type Cell struct{ Caller, Tool string }

// Without lists the cells in which this matrix says yes and the other does not.
func (m Matrix) Without(other Matrix) []Cell {
	otherCells := map[Cell]bool{}
	for _, cell := range other.listCells() {
		otherCells[cell] = true
	}
	return slices.DeleteFunc(m.listCells(), func(cell Cell) bool { return otherCells[cell] })
}

func (m Matrix) listCells() (listed []Cell) {
	for i, caller := range m.Callers {
		for _, row := range m.Rows {
			if row.Lists[i] {
				listed = append(listed, Cell{caller, row.Tool})
			}
		}
	}
	return listed
}
