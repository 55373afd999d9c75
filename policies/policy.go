// Package policies decides, in Rego, what a caller sees and may do. docs/policy.md describes the rules.
package policies

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/countersign-mcp/countersign/adapters"
	"github.com/countersign-mcp/countersign/internal/config"
)

const maxCachedSubjects = 10_000

// Policy is the base policy and a company's files, compiled. It never changes, and is safe for concurrent use.
type Policy struct {
	Revision string // of the rules, their data, and the setting

	*evalConfig
	*compiledRules
	encodedConfig       []byte // the setting
	subjects            *lru.Cache[subjectKey, *Subject]
	sharedToolDecisions *lru.Cache[subjectKey, *sync.Map]
	toolTerms           sync.Map // *adapters.Tool to its part of the input
}

// compiledRules is the rules, apart from the setting that they were checked against.
type compiledRules struct {
	files                                             []File
	modules                                           map[string]*ast.Module // as the compiler was given them
	apps                                              map[string]*compiledRules
	compiler                                          *ast.Compiler
	store                                             storage.Store
	readTransaction                                   storage.Transaction // never ends, since the data never changes
	splits                                            map[*ast.Rule]splitBody
	controlFacts                                      []string
	approverReferences                                []approverReference
	data                                              map[string]any
	accessQuery, gateQuery, decisionQuery, payerQuery query
	readsHistory, isGateCallerSpecific                bool
}

// Load compiles a company's files, and checks them against the configuration and the tools. Its error lists every fault.
func Load(c *config.Config, tools Catalogue, files []File) (*Policy, error) {
	p, err := compilePolicy(c, tools, files)
	if err != nil {
		return nil, err
	}
	if err := p.checkApprovers(); err != nil {
		return nil, err
	}
	return p, nil
}

// compilePolicy is Load without the checks that an archived revision may fail, although it was once in force.
func compilePolicy(c *config.Config, tools Catalogue, files []File) (*Policy, error) {
	s, all := readSources(filterFilesByApp("", files)), tools.listTools()
	s.addControls(c, tools)
	rules, err := s.buildRules(c, all)
	s.checkBudgets(c, all)
	if len(s.diagnostics) > 0 {
		err = s.diagnostics.Err()
	}
	apps, errApps := compileApps(c, all, files)
	setting, errConfig := newEvalConfig(c, tools)
	if err := errors.Join(err, errApps, errConfig); err != nil {
		return nil, err
	}
	rules.files, rules.apps = files, apps
	for _, file := range files {
		if file.App != "" {
			s.revisionInputs, rules.readsHistory = append(s.revisionInputs, file.App, file.Name, file.Text), rules.readsHistory || apps[file.App].readsHistory
		}
	}
	p := newPolicy(setting, rules)
	p.encodedConfig = setting.encode()
	p.Revision = computeRevision(append(s.revisionInputs, string(p.encodedConfig)))
	return p, nil
}

func (s *policySources) buildRules(c *config.Config, tools []*adapters.Tool) (*compiledRules, error) {
	compiler := s.compile(c, tools)
	if err := s.diagnostics.Err(); err != nil {
		return nil, err
	}
	rules := &compiledRules{
		modules: s.mergeModules(), compiler: compiler, controlFacts: s.controlFacts, readsHistory: s.mayReadInputField(compiler, "history"),
		isGateCallerSpecific: s.isGateCallerSpecific(compiler), data: s.data, store: inmem.NewFromObjectWithOpts(s.data, inmem.OptReturnASTValuesOnRead(true)),
	}
	rules.approverReferences = s.approverReferences
	rules.accessQuery = rules.prepareQuery(buildRulePaths(helperPackage, accessRules...))
	rules.gateQuery = rules.prepareQuery(append(buildRulePaths(companyPackage, gateRules...), buildRulePaths(helperPackage, "missing_scope")...))
	rules.decisionQuery, rules.splits = rules.prepareQuery(buildRulePaths(companyPackage, decisionRules...)), splitRules(compiler)
	rules.payerQuery = rules.prepareQuery(append(buildRulePaths(helperPackage, "uncountable"), buildRulePaths(companyPackage, "charge")...))
	var err error
	rules.readTransaction, err = rules.store.NewTransaction(context.Background())
	return rules, err
}

func newPolicy(setting *evalConfig, rules *compiledRules) *Policy {
	subjects, _ := lru.New[subjectKey, *Subject](maxCachedSubjects) // fails only for a size below 1
	gates, _ := lru.New[subjectKey, *sync.Map](maxCachedSubjects)
	return &Policy{evalConfig: setting, compiledRules: rules, subjects: subjects, sharedToolDecisions: gates}
}

// WithConfigOf is these rules with the roles, budgets, tools and variables of an earlier policy.
// A variable that was added since has today's value, since the rules may rely on it.
func (p *Policy) WithConfigOf(earlier *Policy) *Policy {
	c, setting := config.Config{Orgs: maps.Clone(earlier.config.Orgs), Roles: earlier.config.Roles, Budgets: earlier.config.Budgets}, *earlier.evalConfig
	for id, org := range c.Orgs {
		vars := map[string]any{}
		maps.Copy(vars, p.config.Orgs[id].Vars)
		maps.Copy(vars, org.Vars)
		org.Vars = vars
		c.Orgs[id] = org
	}
	setting.config = &c
	result := newPolicy(&setting, p.compiledRules)
	result.Revision = p.Revision
	return result
}

// ReadsHistory reports whether any rule may read input.history, which is looked up only then.
func (p *Policy) ReadsHistory() bool { return p.readsHistory }

// ReferencesFact reports whether a company's rules or controls name a fact anywhere.
func (p *Policy) ReferencesFact(fact string) (found bool) {
	found = slices.Contains(p.controlFacts, fact)
	for file, module := range p.compiler.Modules {
		ast.WalkTerms(module, func(term *ast.Term) bool {
			found = found || term.Value.Compare(ast.String(fact)) == 0 && !strings.HasPrefix(file, basePrefix)
			return found
		})
	}
	return found
}
