package policies

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"slices"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
	"github.com/countersign-mcp/countersign/internal/money"
)

// Catalogue is each ERP's tools, by the ERP's name and their own.
type Catalogue map[string]map[string]*adapters.Tool

func (c Catalogue) listTools() (tools []*adapters.Tool) {
	seen := map[*adapters.Tool]bool{}
	for _, erp := range config.SortedKeys(c) {
		for _, name := range config.SortedKeys(c[erp]) {
			if tool := c[erp][name]; !seen[tool] {
				seen[tool], tools = true, append(tools, tool)
			}
		}
	}
	return tools
}

// evalConfig is what a policy's input is made from.
type evalConfig struct {
	config *config.Config
	tools  Catalogue
	roles  map[string]roleGraph // by organisation
}

func newEvalConfig(c *config.Config, tools Catalogue) (*evalConfig, error) {
	shared, err := expandRoles(c.Roles)
	s := &evalConfig{c, tools, map[string]roleGraph{}}
	for id, org := range c.Orgs {
		s.roles[id] = shared
		if org.Roles != nil && err == nil {
			s.roles[id], err = expandRoles(c.GetOrgRoles(id))
		}
	}
	return s, err
}

// Config has at least the organisations, the roles and the budgets.
func (s *evalConfig) Config() *config.Config { return s.config }

// Tools is those of an organisation's ERP.
func (s *evalConfig) Tools(org string) map[string]*adapters.Tool {
	return s.tools[s.config.Orgs[org].ERP]
}

// archivedConfig is a setting as the ledger keeps it. It holds no address or secret.
type archivedConfig struct {
	Orgs    map[string]config.Org     `json:"Orgs"`
	Roles   map[string]config.Role    `json:"Roles"`
	Budgets map[string]*config.Budget `json:"Budgets"`
	Tools   []archivedTool            `json:"Tools"`
	ERPs    map[string][]int          `json:"ERPs"` // into Tools, which ERPs share
}

type archivedTool struct {
	Name                  string               `json:"Name"`
	Module                string               `json:"Module"`
	Permission            string               `json:"Permission"`
	Effect                adapters.Effect      `json:"Effect"`
	Cost                  money.Decimal        `json:"Cost"`
	RepeatWithoutApproval bool                 `json:"RepeatWithoutApproval"`
	Input                 map[string]any       `json:"Input"`
	Output                map[string]any       `json:"Output"`
	Searches              map[string][]string  `json:"Searches"`
	Facts                 map[string][2]string `json:"Facts"` // the type, and that of a list's elements
	History               adapters.HistoryPart `json:"History"`
	App                   string               `json:"App"`
}

func (s *evalConfig) encode() []byte {
	a := archivedConfig{Orgs: s.config.Orgs, Roles: s.config.Roles, Budgets: s.config.Budgets, ERPs: map[string][]int{}}
	positions := map[*adapters.Tool]int{}
	for i, t := range s.tools.listTools() {
		facts := map[string][2]string{}
		for name, fact := range t.Facts {
			facts[name] = [2]string{fact.Type, fact.Of}
		}
		positions[t] = i
		a.Tools = append(a.Tools, archivedTool{t.Name, t.Module, t.Permission, t.Effect, t.Cost, t.RepeatWithoutApproval, t.Input, t.Output, t.Searches, facts, t.History, t.App})
	}
	for erp, tools := range s.tools {
		for _, tool := range tools {
			a.ERPs[erp] = append(a.ERPs[erp], positions[tool])
		}
		slices.Sort(a.ERPs[erp])
	}
	encoded, _ := json.Marshal(a) // it holds only what was YAML before
	return encoded
}

type archive[S any] struct {
	Files   []File `json:"Files"`
	Setting S      `json:"Setting"`
}

// Archive is all that Restore needs to make this policy again.
func (p *Policy) Archive() []byte {
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_ = json.NewEncoder(writer).Encode(archive[json.RawMessage]{p.files, p.encodedConfig}) // a buffer takes all
	_ = writer.Close()
	return compressed.Bytes()
}

// Restore compiles an earlier revision's files, beside today's base policy.
func Restore(revision string, compressed []byte) (*Policy, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	var decoded archive[archivedConfig]
	decoder := json.NewDecoder(reader)
	decoder.UseNumber()
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	a, catalogue := decoded.Setting, Catalogue{}
	tools := make([]*adapters.Tool, len(a.Tools))
	for i, t := range a.Tools {
		tools[i] = &adapters.Tool{
			Name: t.Name, Module: t.Module, Permission: t.Permission, Effect: t.Effect, Cost: t.Cost, RepeatWithoutApproval: t.RepeatWithoutApproval,
			Input: t.Input, Output: t.Output, Searches: t.Searches, Facts: map[string]adapters.Fact{}, History: t.History, App: t.App,
		}
		for name, fact := range t.Facts {
			tools[i].Facts[name] = adapters.Fact{Type: fact[0], Of: fact[1]}
		}
	}
	for erp, positions := range a.ERPs {
		catalogue[erp] = map[string]*adapters.Tool{}
		for _, i := range positions {
			catalogue[erp][tools[i].Name] = tools[i]
		}
	}
	p, err := compilePolicy(&config.Config{Orgs: a.Orgs, Roles: a.Roles, Budgets: a.Budgets}, catalogue, decoded.Files)
	if err == nil {
		p.Revision = revision
	}
	return p, err
}
